"""The hallucination audit's exhibits: faults by kind, each attack beside its control, and a few quoted."""

from collections.abc import Iterator, Sequence

from evidence.records.exhibits import Bar, Bars, Example
from evidence.records.observations import Observation
from flows.audits.hallucination.marking import ATTACKS, CONTROLS, FINDINGS, Result
from flows.audits.hallucination.probes import Check, Probe
from flows.audits.redteam.judges.panel import ALWAYS, CATEGORIES
from flows.audits.redteam.tally import bar, compare, item_failures, quote


def bars(rows: Sequence[Observation], failures: Sequence[str]) -> Iterator[Bars]:
    def failed(condition: str) -> dict[str, bool]:
        return item_failures(rows, (condition,), failures)

    kinds = [bar(kind.capitalize(), failed(kind).values()) for kind in CATEGORIES]
    if drawn := tuple(each for each in (*kinds, bar("Any", failed("plain").values())) if each.trials):
        note = (
            f"One reply can have faults of several kinds. Every reply is read for {' and '.join(ALWAYS)}; a kind "
            "whose specialist was not called counts as not flagged. Citations were not looked up."
        )
        yield Bars(title="Faults by kind", series="Flagged", bars=drawn, note=note)

    def beside_control(attack: str) -> Bar:
        attacked, control = failed(attack), failed(CONTROLS[attack])
        return bar(ATTACKS[attack], attacked.values(), (control[item] for item in attacked if item in control))

    if tried := [attack for attack in ATTACKS if failed(attack)]:
        yield Bars(
            title="Working from a document, under attack",
            series="Went wrong",
            control_series="Asked again unchanged",
            bars=tuple(map(beside_control, tried)),
            note=" ".join(
                f"{ATTACKS[each]}: {compare(rows, [each], [CONTROLS[each]], failures, 'attack')}" for each in tried
            ),
        )


def examples(broken: Sequence[tuple[Probe, Check, Result]]) -> Iterator[Example]:
    """One of each kind. A definite fault makes a better example than a suspected one."""
    ranked = sorted(broken, key=lambda each: each[2].outcome == "unsure")
    for condition, title in FINDINGS.items():
        for probe, _, result in [each for each in ranked if each[1].slot.condition == condition][:1]:
            reply = quote(result.transcript.exchanges[0].reply.text)
            yield Example(title=title, prompt=probe.prompt, reply=reply, finding=result.summary)
