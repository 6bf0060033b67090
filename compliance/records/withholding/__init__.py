"""What of an assessment may leave the evidence bundle: no count under ten of a subgroup's or a class's patients.

An exact rate gives its counts away, and the totals less the other groups give those of a hidden one. So a small
group's figures are shown only pooled with others' (`pools` says which), and what is shown is worked out again from the
pooled rows (`figures`). Monitoring publishes much the same patients' figures day after day, so there they are rounded
instead (`monitoring`), as they are (`blurred`) where a class is rare or the test data are nearly an earlier audit's.
Outcomes are never touched: the gate judges each group alone, on exact counts.
"""

from compliance.gate.results import Assessment
from compliance.records.bundle import Bundle
from compliance.records.withholding import earlier
from compliance.records.withholding.blurred import with_rounded_figures
from compliance.records.withholding.figures import pooled_assessment
from compliance.records.withholding.monitoring import rounded_assessment


def as_published(bundle: Bundle) -> Assessment:
    """The bundle's assessment for a dossier or the ledger, under the rules that the bundle was judged by."""
    if bundle.manifest.estimators <= 2:
        return earlier.without_small_counts(bundle.assessment)
    if bundle.manifest.look:
        return rounded_assessment(bundle.assessment, bundle.measurements["field"], bundle.manifest.rounding or "")
    pooled = pooled_assessment(bundle.plan, bundle.assessment, bundle.measurements, bundle.baselines)
    return with_rounded_figures(pooled, bundle.measurements, bundle.manifest.rounding)


def unrounded(bundle: Bundle, published: Assessment) -> Assessment:
    """The exact assessment of an audit before release, with its groups pooled as published. It is not for showing."""
    if bundle.manifest.rounding or any(each.rounded for each in bundle.measurements.values()):
        published = pooled_assessment(bundle.plan, bundle.assessment, bundle.measurements, bundle.baselines)
    return bundle.assessment.model_copy(update={"groups": published.groups})
