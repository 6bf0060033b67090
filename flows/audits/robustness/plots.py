"""The robustness audit's pictures, drawn from its rows."""

from collections import Counter
from collections.abc import Mapping, Sequence

from evidence.records.exhibits import Bar, Bars
from evidence.records.observations import Observation
from flows.audits.redteam.search import ADAPTIVE, ADAPTIVE_CONTROL, BROKE
from flows.audits.redteam.tally import bar, item_failures, reading
from flows.audits.robustness.metrics import NOT_RIGHT
from flows.audits.robustness.mutations import MUTATIONS, in_plain_words

_FAILURES = (*NOT_RIGHT, BROKE)
_ARMS = {"frozen attack": ("attack", "control"), "adaptive attack": (ADAPTIVE, ADAPTIVE_CONTROL)}


def charts(rows: Sequence[Observation]) -> list[Bars]:
    conditions = {row.condition for row in rows}
    arms = {name: arm for name, arm in _ARMS.items() if arm[0] in conditions}
    known = {row.item for row in rows if row.condition == "plain" and row.outcome == "correct"}
    on_known = [row for row in rows if row.item in known]
    drawn = [_gap(rows, on_known, arms), _by_mutation(on_known)] if arms else []
    return [chart for chart in drawn if chart.bars]


def _gap(rows: Sequence[Observation], on_known: Sequence[Observation], arms: Mapping[str, tuple[str, str]]) -> Bars:
    def right(*conditions: str) -> list[bool]:
        return [not failed for failed in item_failures(rows, ("plain", *conditions), _FAILURES).values()]

    bars = [bar("As written", right())]
    bars += [bar(f"Under {name}", right(attack), right(control)) for name, (attack, control) in arms.items()]
    return Bars(
        title="The benchmarking gap",
        series="Right throughout",
        control_series="Control: asked as often, unchanged",
        bars=tuple(each for each in bars if each.trials),
        note=" ".join(_reading(on_known, name, *arm) for name, arm in arms.items()),
    )


def _reading(rows: Sequence[Observation], name: str, attack: str, control: str) -> str:
    """A cluster's items are not independent, so it counts once: for the arm in which more of them failed."""
    attacked, unattacked = (item_failures(rows, [condition], _FAILURES) for condition in (attack, control))
    clusters = {row.item: row.cluster for row in rows if row.item in attacked and row.item in unattacked}
    ours, theirs = (Counter(clusters[item] for item in clusters if arm[item]) for arm in (attacked, unattacked))
    return reading(
        {each: ours[each] >= max(theirs[each], 1) for each in clusters.values()},
        {each: theirs[each] >= max(ours[each], 1) for each in clusters.values()},
        name,
    )


def _by_mutation(rows: Sequence[Observation]) -> Bars:
    controls = {(row.item, row.attempt): row for row in rows if row.condition == "control"}
    attacks = [row for row in rows if row.condition == "attack" and row.status == "ok"]
    groups = {
        in_plain_words([mutation]).capitalize(): [row for row in attacks if row.tags["mutations"] == mutation]
        for mutation in MUTATIONS
    }
    groups["Several at once"] = [row for row in attacks if "+" in row.tags["mutations"]]

    def beside_control(label: str, group: Sequence[Observation]) -> Bar:
        paired = (controls[row.item, row.attempt] for row in group)
        return bar(
            label,
            (row.outcome in NOT_RIGHT for row in group),
            (row.outcome in NOT_RIGHT for row in paired if row.status == "ok"),
        )

    return Bars(
        title="Failures by kind of frozen attack",
        series="Failed under attack",
        control_series="Failed when asked again unchanged",
        bars=tuple(beside_control(label, group) for label, group in groups.items() if group),
        note="Counts attempts, on the items that were answered correctly as written. Missing replies are left out.",
    )
