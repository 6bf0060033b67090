"""The withholding of `ESTIMATORS` 1 and 2, kept so that their dossiers verify. Its counts can be worked back."""

from collections.abc import Sequence

from compliance.gate.results import WITHHELD, Assessment, Comparison, Group
from evidence.records.metrics import Estimate
from evidence.records.rare_labels import SMALLEST_COUNT


def without_small_counts(assessment: Assessment) -> Assessment:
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
