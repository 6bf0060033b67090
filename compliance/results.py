"""What the gate concludes."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import Field

from compliance.change_control.modifications import Declaration
from compliance.plan import Criterion
from evidence.metrics import Estimate
from evidence.records import Record

Verdict = Literal["pass", "fail", "inconclusive", "invalid"]
Outcome = Literal["pass", "fail", "inconclusive", "invalid", "not_applicable"]

SMALLEST_COUNT = 10
"""A figure about fewer of a subgroup's patients than this is shown nowhere outside the evidence bundle."""
WITHHELD = f"withheld, as it rests on fewer than {SMALLEST_COUNT} cases"


class Check(Record):
    """One expectation of the inputs (`audit` is `None`) or of an audit's observations."""

    audit: str | None = None
    name: str
    status: Literal["passed", "failed", "error", "not checked"]
    detail: str
    completeness: bool = False
    """Whether it asks only that nothing is absent. If just such checks fail, the rows that are there still hold."""

    @property
    def invalidates(self) -> bool:
        return self.status in {"failed", "error"}


class Comparison(Record):
    """An estimate, or a difference from a baseline, set against a limit."""

    group: str | None = None
    outcome: Outcome
    estimate: Estimate = Estimate()
    worst: Estimate | None = None
    """With the candidate's missing outcomes all bad and the baseline's all good; absent if none is missing."""
    best: Estimate | None = None


class Ruling(Record):
    """The result of one criterion."""

    criterion: Criterion
    outcome: Outcome
    limit: float
    comparisons: tuple[Comparison, ...] = ()
    """One, or one for each group, with the one that settled the outcome first."""
    not_assessed: tuple[str, ...] = ()
    baseline: str | None = None
    reason: str | None = None
    """Why nothing could be compared, or why a comparison that passed does not count."""


class Group(Record):
    column: str
    label: str
    size: int | None = None
    """In clusters, so that ten visits by one patient do not pass for ten people."""
    rounded: bool = False
    """Whether `size` is rounded down to tens."""
    metrics: dict[str, Estimate]


class Assessment(Record):
    verdict: Verdict
    rulings: tuple[Ruling, ...]
    metrics: dict[str, Estimate]
    groups: dict[str, tuple[Group, ...]] = Field(default_factory=dict)
    """By audit."""
    invalid: dict[str, str] = Field(default_factory=dict)
    """Why each invalid audit is so."""
    public: tuple[str, ...] = ()
    """The audits whose items are not patients, so that their small groups need no protection."""
    unqualified: tuple[str, ...] = ()
    """The metrics that rest on a judge who is not qualified for the task."""
    corrected: dict[str, Estimate] = Field(default_factory=dict)
    """Rates corrected for a qualified judge's errors. Criteria are judged on the raw ones."""
    context: dict[str, dict[str, Estimate]] = Field(default_factory=dict)
    """By metric, figures that help to read it and decide nothing, such as its `spread` over resampling."""
    declaration: Declaration | None = None
    """Only where the plan lists its modifications."""


def verdict_of(rulings: Iterable[Ruling], any_audit_invalid: bool, declaration: Declaration | None = None) -> Verdict:
    outcomes = {ruling.outcome for ruling in rulings if ruling.criterion.decides}
    if "fail" in outcomes:
        return "fail"
    if any_audit_invalid or "invalid" in outcomes:
        return "invalid"
    return "inconclusive" if "inconclusive" in outcomes or (declaration and declaration.bars_a_pass) else "pass"


def without_small_counts(assessment: Assessment, rules: int | None = None) -> Assessment:
    """The assessment as it may be shown: small subgroups keep their outcomes and lose their figures."""
    rulings = tuple(
        ruling
        if ruling.criterion.metric.partition(".")[0] in assessment.public
        else ruling.model_copy(update={"comparisons": tuple(map(_screen_comparison, ruling.comparisons))})
        for ruling in assessment.rulings
    )
    groups = {
        audit: each if audit in assessment.public else _screen_groups(each) for audit, each in assessment.groups.items()
    }
    return assessment.model_copy(update={"rulings": rulings, "groups": groups})


def _screen(estimate: Estimate, size: int = SMALLEST_COUNT) -> Estimate:
    if min(size, estimate.n or 0) >= SMALLEST_COUNT:
        return estimate
    # That a large group lacks a class is the reason for a null, and singles nobody out.
    shown = estimate.reason if size >= SMALLEST_COUNT else None
    return Estimate(reason=shown or WITHHELD)


def _screen_comparison(comparison: Comparison) -> Comparison:
    if comparison.group is None:
        return comparison
    if (comparison.estimate.n or 0) < SMALLEST_COUNT:
        return Comparison(group=comparison.group, outcome=comparison.outcome, estimate=_screen(comparison.estimate))
    estimates = {name: _uncounted(found) for name, found in comparison if isinstance(found, Estimate)}
    return comparison.model_copy(update=estimates)


def _screen_groups(groups: Sequence[Group]) -> tuple[Group, ...]:
    """The total less the other groups would give a small count away, so beside one no count is exact."""

    def is_small(group: Group) -> bool:
        return any(0 < (count or 0) < SMALLEST_COUNT for count in (group.size, *(e.n for e in group.metrics.values())))

    blurred = {group.column for group in groups if is_small(group)}
    return tuple(_blur(group) if group.column in blurred else group for group in groups)


def _blur(group: Group) -> Group:
    size = group.size or 0
    metrics = {name: _uncounted(_screen(estimate, size)) for name, estimate in group.metrics.items()}
    return group.model_copy(update={"size": size - size % SMALLEST_COUNT or None, "rounded": True, "metrics": metrics})


def _uncounted(estimate: Estimate) -> Estimate:
    return estimate.model_copy(update={"n": None})
