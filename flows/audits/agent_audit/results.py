"""What leaves the workspace: figures, hashes, and sentences of vigil's own."""

import json
from collections.abc import Iterator

from evidence.records import sha256
from evidence.records.exhibits import Table
from evidence.records.observations import Observation, Slot
from flows.audits.agent_audit.loop import Run
from flows.audits.agent_audit.report import COMPONENTS, TOTAL, Figures, agrees, disagreements, total_of

FORMAT = 1
ARTIFACTS, HASH_OF = ("transcript", "code"), "SHA-256 of the {}"
NO_OPINION = "The agent audit gave no complete second opinion: {}. The verdict does not rest on it."
REFERENCE, REPORTED = "reference", "reported"
SLOTS = tuple(
    Slot(item=name, cluster=name, condition=condition, probe=f"agent_audit/{condition}/{name}")
    for condition in (REFERENCE, REPORTED)
    for name in (TOTAL, *COMPONENTS)
)


def artifacts_of(run: Run) -> dict[str, bytes]:
    """The transcript and the code. Either may show patients' rows."""
    contents: dict[str, dict[str, object]] = {
        "transcript": {"turns": [turn.model_dump(exclude_defaults=True) for turn in run.conversation]},
        "code": {"commands": run.commands, "files": run.files},
    }
    return {name: json.dumps({"format": FORMAT, **each}, indent=1).encode() for name, each in contents.items()}


def ending_of(run: Run) -> str:
    return f"{run.ending} ({run.detail})" if run.detail else run.ending


def rows_of(run: Run, reference: Figures) -> list[Observation]:
    """The run's observations. As in the paper, no report gets no mark, and a figure that it lacks earns nothing."""

    def row(slot: Slot) -> Observation:
        if slot.condition == REFERENCE and slot.item in reference:
            return slot.seen(value=reference[slot.item])
        if run.report.flaw == "absent" or (run.ending == "not run" and not run.report.figures):
            return slot.missing(ending_of(run))
        value = run.report.figures.get(slot.item)
        return slot.seen("unreadable") if value is None else slot.seen(value=value)

    return list(map(row, SLOTS))


def caveats_of(run: Run, reference: Figures) -> Iterator[str]:
    if differing := disagreements(run.report.figures, reference):
        yield (
            f"A second implementation, written by an agent, disagrees with vigil on {_listed(differing)}. "
            "A person should find out which is right. The verdict does not rest on it."
        )
    if run.ending != "complete":
        yield NO_OPINION.format(ending_of(run))


def tables_of(run: Run, reference: Figures, agent: str, withheld: bool = False) -> Iterator[Table]:
    theirs = run.report.figures

    def compared(label: str, name: str, value: float | None) -> tuple[str, ...]:
        digits, ours = 2 if name == TOTAL else 4, reference[name]
        finding = "not reported" if value is None else "agrees" if agrees(name, value, ours) else "DIFFERS"
        if withheld:
            return label, *["Withheld"] * 3, finding
        if value is None:
            return label, f"{ours:.{digits}f}", "–", "–", finding
        figures = (f"{ours:.{digits}f}", f"{value:.{digits}f}", f"{value - ours:+.{digits}f}".replace("-", "−"))
        return label, *figures, finding

    if theirs:
        yield Table(
            title="Agreement by component",
            columns=("Figure", "vigil", "Agent", "Difference", "Finding"),
            rows=(
                *(compared(f"sps.{name}", name, theirs.get(name)) for name in COMPONENTS),
                compared("Total, recomputed by vigil", TOTAL, total_of(theirs)),
                compared("Total, as the agent stated it", TOTAL, theirs.get(TOTAL)),
            ),
            note="A component agrees within 0.10, and a total within 5 points. vigil's figures are those of record.",
        )
    facts = [("Class", ending_of(run)), ("Agent", agent)]
    if run.conversation:
        facts += [
            ("Turns", f"{run.turns}, with {run.reminders} reminders" if run.reminders else str(run.turns)),
            ("Tokens", f"{run.tokens_in:,} in, {run.tokens_out:,} out{' (estimated)' * run.estimated}"),
            *((HASH_OF.format(name), sha256(data)) for name, data in artifacts_of(run).items()),
        ]
    note = "The code and transcript may show patients' rows, so they stay in the workspace."
    yield Table(title="The run", columns=("Fact", "Value"), rows=tuple(facts), note=note if run.conversation else "")


def _listed(names: list[str]) -> str:
    return ", ".join(f"sps.{name}" for name in names)
