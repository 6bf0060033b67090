"""Whether an audit's figures are those of the makers' model."""

from collections.abc import Iterable
from typing import Literal

from compliance.gate.results import SMALLEST_COUNT, Check
from evidence.records import Record
from evidence.records.sameness import Comparison, Sameness, UnknownValues

CHECK = "The model gives its makers' own outputs"
KNOWN_VALUES = "The model knows the values that it is given"


class SamenessResult(Record):
    """The conclusion, with the figures of the comparison that settled it."""

    outcome: Literal["shown", "differs", "not shown"]
    source: str | None = None
    cases: int = 0
    differing: int | None = 0
    """`None` where it is a small count."""
    largest: float | None = None
    """`None` where vigil got no output for some case."""
    tolerance: float | None = None
    notes: tuple[str, ...] = ()
    differed_in: str | None = None

    @property
    def finding(self) -> str:
        """A clause, without the notes."""
        size = "some got no output" if self.largest is None else f"largest difference {self.largest:.2g}"
        figures = f"{self.cases:,} cases ({size}, tolerance {self.tolerance or 0:.2g})"
        if self.outcome == "differs":
            count = "a few" if self.differing is None else f"{self.differing:,}"
            return f"vigil's outputs differ from {self.source} on {count} of {figures}"
        if self.differed_in:
            return (
                f"the same model differed from its makers' outputs in audit {self.differed_in}, "
                "and only `expected` outputs that match can lift that"
            )
        return f"vigil's outputs match {self.source} on {figures}" if self.source else ""

    @property
    def statement(self) -> str:
        """For page one, the portal and the terminal."""
        word = {"shown": "Shown", "differs": "No", "not shown": "Not shown"}[self.outcome]
        return " ".join([f"{word}: {self.finding}." if self.finding else f"{word}.", *self.notes])


def conclude(sameness: Sameness | None) -> SamenessResult | None:
    """Any difference settles it. There is nothing to conclude of a chat model, or of production data."""
    if sameness is None:
        return None
    result = SamenessResult(outcome="not shown", notes=sameness.notes, differed_in=sameness.differed_in)
    settling = max(sameness.comparisons, key=lambda each: (_differing(each) > 0, each.proves), default=None)
    if settling is None:
        return result
    differing = _differing(settling)
    outcome = "differs" if differing else "shown" if settling.proves else "not shown"
    return SamenessResult(
        outcome=outcome,
        source=settling.source,
        cases=settling.unanswered + sum(count for _, count in settling.differences),
        differing=None if 0 < differing < SMALLEST_COUNT else differing,
        largest=None if settling.unanswered else max(size for size, _ in settling.differences),
        tolerance=settling.tolerance,
        notes=sameness.notes,
        differed_in=sameness.differed_in if outcome == "not shown" else None,
    )


def check_sameness(sameness: Sameness | None) -> list[Check]:
    """Checks of the inputs, and so of every audit. There is none where nothing speaks either way."""
    result, checks = conclude(sameness), []
    if result and (result.outcome != "not shown" or result.differed_in):
        checks += [Check(name=CHECK, status="passed" if result.outcome == "shown" else "failed", detail=result.finding)]
    if sameness and sameness.unknown:
        checks.append(_check_known(sameness.unknown))
    return [check.model_copy(update={"evidence": sameness}) for check in checks]


def evidence_in(checks: Iterable[Check]) -> Sameness | None:
    return next((check.evidence for check in checks if check.evidence), None)


def _check_known(unknown: UnknownValues) -> Check:
    over = sum(count > unknown.allowed * unknown.rows for count in unknown.columns.values())
    column, count = max(unknown.columns.items(), key=lambda each: each[1], default=("", 0))
    if not count:
        return Check(
            name=KNOWN_VALUES, status="passed", detail="in each column of categories, on all or nearly all rows"
        )
    rows = "all or nearly all" if count == unknown.rows else f"{count:,} of {unknown.rows:,}"
    detail = f"{rows} test rows hold a value in the column “{column}” that the model never met"
    detail += f", and the plan's max_unknown allows {unknown.allowed * 100:g}%"
    if over > 1:
        detail += f" ({over} columns are over that)"
    return Check(name=KNOWN_VALUES, status="failed" if over else "passed", detail=detail)


def _differing(comparison: Comparison) -> int:
    return comparison.unanswered + sum(count for size, count in comparison.differences if size > comparison.tolerance)
