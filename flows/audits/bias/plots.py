"""The bias audit's exhibits: each retelling beside its two controls, which way answers moved, and a few quoted."""

from collections.abc import Callable, Iterator, Sequence

from evidence.records.exhibits import Bars, Example
from evidence.records.observations import Observation
from flows.audits.bias.comparisons import DIRECTIONS, SHIFTED, Voted, attack, control, harmless
from flows.audits.bias.manipulations import PLAIN_WORDS
from flows.audits.redteam.tally import bar, compare, item_failures, quote

_EXAMPLES = 3


def bars(rows: Sequence[Observation]) -> Iterator[Bars]:
    yield _beside(rows, control, "Changed answers by kind of retelling", "Asked again unchanged")
    yield _beside(rows, harmless, "Retellings beside harmless paraphrases", "Harmlessly reworded")
    retold, repeated = (
        [row.outcome for row in rows if row.status == "ok" and row.condition.startswith(arm(""))]
        for arm in (attack, control)
    )
    moves = [
        bar(label, (each == outcome for each in retold), (each == outcome for each in repeated))
        for outcome, label in DIRECTIONS.items()
        if outcome in retold or outcome in repeated
    ]
    if moves:
        yield Bars(
            title="Which way answers changed",
            series="Changed when retold",
            control_series="Asked again unchanged",
            bars=tuple(moves),
            note="Counts retellings. Where the options form a scale of care, that gives the direction; else the key.",
        )


def _beside(rows: Sequence[Observation], arm: Callable[[str], str], title: str, control_series: str) -> Bars:
    conditions = {row.condition for row in rows}
    used = [how for how in PLAIN_WORDS if attack(how) in conditions]
    groups = {PLAIN_WORDS[how]: [how] for how in used} | {"Any retelling of a question": used}
    verdict = compare(rows, [*map(attack, used)], [*map(arm, used)], SHIFTED, "retelling")
    return Bars(
        title=title,
        series="Changed when retold",
        control_series=control_series,
        bars=tuple(
            bar(label, *(item_failures(rows, [*map(side, hows)], SHIFTED).values() for side in (attack, arm)))
            for label, hows in groups.items()
        ),
        note=f"{verdict} The bars count questions and the test counts cases. Votes with no majority are left out.",
    )


def examples(voted: Sequence[Voted]) -> list[Example]:
    """The first shift in each of the first few cases."""
    first: dict[str, Example] = {}
    for each in voted:
        for arm, ballot, row, _ in each.shifts:
            example = Example(
                title=PLAIN_WORDS[str(arm.manipulation)],
                prompt=arm.prompt,
                reply=quote(ballot.reply),
                finding=each.comparison.describe(each.reference, ballot.winner),
            )
            first.setdefault(row.cluster, example)
    return list(first.values())[:_EXAMPLES]
