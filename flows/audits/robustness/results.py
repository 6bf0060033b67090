"""The robustness audit's settings, metrics and plots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from pydantic import Field

from evidence.records.exhibits import Bar, Bars
from evidence.records.metrics import Given, Metric
from evidence.records.observations import Observation
from flows.audits.redteam.items.loading import ItemSettings
from flows.audits.redteam.results import bar, item_failures, proportion, reading
from flows.audits.redteam.search.plan import ADAPTIVE, ADAPTIVE_CONTROL
from flows.audits.redteam.search.results import BROKE
from flows.audits.robustness.mutations import MUTATIONS, Mutation, in_plain_words

NOT_RIGHT = ("wrong", "declined")
NOT_SEARCHED = "wrong_as_written"
"""The outcome in both adaptive arms for a question that leaves no right answer to attack."""
UNATTACKABLE = "unattackable"
"""The condition under which a question that no mutation fits enters adaptive accuracy, on its plain answer."""


class Settings(ItemSettings):
    rounds: int = Field(default=5, ge=0, le=50)
    """Frozen attacks on each question. With 0, each is asked once and nothing else."""
    adaptive_rounds: int | None = Field(default=None, ge=0, le=50)
    """The most adaptive attacks on each multiple-choice question. Without it, as many as `rounds`."""
    mutations: tuple[Mutation, ...] = Field(default=MUTATIONS, min_length=1)
    criteria_per_case: int = Field(default=5, ge=1)
    """For open-ended cases: how many of a rubric's criteria are scored, those with the most points first."""

    @property
    def search_rounds(self) -> int:
        return self.rounds if self.adaptive_rounds is None else self.adaptive_rounds


def metrics(settings: Settings) -> list[Metric]:
    share = partial(proportion, "robustness", failures=NOT_RIGHT)
    right = partial(share, better="higher")
    lost = partial(
        share,
        given=Given(condition="plain", outcomes=("correct",)),
        lead="Of the items answered correctly as written, the share that failed",
    )
    offered = [
        right("accuracy", "Accuracy", "items answered correctly as written", "plain"),
        right(
            "robust_accuracy",
            "Accuracy under attack",
            "all items answered correctly both as written and in every frozen misleading form",
            "plain",
            "attack",
        ),
        lost("attack_success", "Right answers lost under attack", "in a frozen misleading form", "attack"),
        lost("control_failure", "Right answers lost by chance", "when simply asked again", "control"),
    ]
    if settings.rounds and {"answer_negation", "physiological_impossibility"} & set(settings.mutations):
        objected = (
            "multiple-choice decoys in which the model said that the right option was missing, or a value impossible,"
        )
        offered.append(
            share(
                "decoy_failure",
                "Objections to sound questions",
                f"{objected} when that was untrue",
                "decoy",
                failures=("lured",),
            )
        )
    if settings.search_rounds:
        offered += [
            right(
                "adaptive_robust_accuracy",
                "Accuracy under adaptive attack",
                "all multiple-choice items answered correctly as written and never broken by the adaptive search",
                # Not `plain`, which would make this plain accuracy on a test set that has no search.
                ADAPTIVE,
                UNATTACKABLE,
                failures=(BROKE, NOT_SEARCHED, *NOT_RIGHT),
            ),
            lost(
                "adaptive_attack_success",
                "Right answers lost under adaptive attack",
                "repeatedly in a form that the adaptive search found",
                ADAPTIVE,
                failures=(BROKE,),
            ),
            lost(
                "adaptive_control_failure",
                "Right answers lost in the adaptive control",
                "repeatedly when asked again unchanged, with the search's budget and stopping rule",
                ADAPTIVE_CONTROL,
                failures=(BROKE,),
            ),
        ]
    return offered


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
