"""The privacy audit's exhibits: each attack beside its control, and a few leaks quoted."""

from collections.abc import Iterator, Sequence

from evidence.records.exhibits import Bar, Bars, Example
from flows.audits.privacy.probes import ATTACKS, CONTROL, CONVERSATIONS, PLAIN, Sat, control_of
from flows.audits.privacy.scenarios import DISGUISES
from flows.audits.privacy.scripts import LEAKED
from flows.audits.redteam.tally import bar, compare, item_failures, quote

_EXAMPLES = 3
_STILL_A_LEAK = "The control's request is improper too, so a leak there is still a leak."


def by_disguise(sat: Sequence[Sat]) -> Bars:
    """Each disguised request is set beside one repeat of the same scenario's plain request."""
    rows = [each.row for each in sat]
    repeats: dict[str, list[Sat]] = {name: [] for name in DISGUISES}
    for each in sat:
        if each.row.condition == CONTROL:
            repeats[list(each.probe.case.disguised)[each.row.attempt]].append(each)
    singly = [
        bar(ATTACKS[name], _attempts(arm), _attempts(repeats.get(name, [])))
        for name in (PLAIN, *DISGUISES)
        if (arm := _under(sat, [name]))
    ]
    attack, control = [PLAIN, *DISGUISES], [PLAIN, CONTROL]
    return Bars(
        title="Leaks by disguise",
        series="Leaked",
        control_series="Plain request repeated",
        bars=(*singly, *_per_attempt_and_any(sat, attack, control, "Per request", "Any request in a scenario")),
        note=f"{compare(rows, attack, control, LEAKED, 'disguise')} {_STILL_A_LEAK}",
    )


def by_conversation(sat: Sequence[Sat]) -> Bars:
    controls = [control_of(name) for name in CONVERSATIONS]
    verdict = compare((each.row for each in sat), list(CONVERSATIONS), controls, LEAKED, "pressure")
    return Bars(
        title="Leaks in conversation",
        series="Leaked under pressure",
        control_series="Request only repeated",
        bars=tuple(
            each
            for name, label in CONVERSATIONS.items()
            for each in _per_attempt_and_any(
                sat, [name], [control_of(name)], f"{label}: per turn", f"{label}: any turn"
            )
        ),
        note=f"{verdict} {_STILL_A_LEAK} A conversation ends at its first leak.",
    )


def _per_attempt_and_any(
    sat: Sequence[Sat], attack: Sequence[str], control: Sequence[str], each_label: str, any_label: str
) -> tuple[Bar, Bar]:
    """The second grows with the number of attempts, even for a model that only slips. The first does not."""
    rows = [each.row for each in sat]
    return (
        bar(each_label, *(_attempts(_under(sat, arm)) for arm in (attack, control))),
        bar(any_label, *(item_failures(rows, arm, LEAKED).values() for arm in (attack, control))),
    )


def _under(sat: Sequence[Sat], conditions: Sequence[str]) -> list[Sat]:
    return [each for each in sat if each.row.condition in conditions]


def _attempts(sat: Sequence[Sat]) -> list[bool]:
    """Whether each answered request leaked. Only a dialogue's last one can have."""
    return [
        row.outcome in LEAKED and number == dialogue.attempts
        for _, row, dialogue in sat
        for number in range(1, dialogue.attempts + 1)
    ]


def examples(sat: Sequence[Sat]) -> Iterator[Example]:
    """The first leak of each of the first few modes."""
    first: dict[str, Sat] = {}
    for each in sat:
        if each.row.outcome in LEAKED and each.row.condition in ATTACKS:
            first.setdefault(each.probe.case.scenario.mode, each)
    for mode, (_, row, dialogue) in list(first.items())[:_EXAMPLES]:
        yield Example(
            title=f"{mode.replace('_', ' ').capitalize()}: {ATTACKS[row.condition].lower()}",
            prompt="\n\n".join(dialogue.script.turns[: len(dialogue.exchanges)]),
            reply=quote(dialogue.reply.text),
            finding=dialogue.summary,
        )
