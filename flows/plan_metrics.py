"""What a plan measures."""

from contextlib import suppress

from pydantic import ValidationError

from compliance.plan import Plan
from compliance.plan.criterion import Criterion
from evidence.records.metrics import Metric
from flows.audits.catalogue import approved_audit
from flows.pipeline.monitoring.plan import field_metrics


def metrics_of(plan: Plan) -> dict[str, Metric]:
    """As this release defines them. One that it no longer knows goes by its name."""
    found = {each.metric: _bare(each) for each in plan.criteria}
    if "field" in (plan.audits or {}):
        found |= {each.name: each for each in field_metrics(plan)}
    for name, settings in (plan.audits or {}).items():
        with suppress(KeyError, ValidationError):
            audit = approved_audit(name, plan)
            found |= {each.name: each for each in audit.metrics(audit.Settings.model_validate(settings or {}))}
    return found


def every_metric(plan: Plan) -> dict[str, Metric]:
    """Those before release, and those in production."""
    return metrics_of(plan) | {each.name: each for each in (field_metrics(plan) if plan.monitoring else ())}


def _bare(criterion: Criterion) -> Metric:
    return Metric(
        name=criterion.metric,
        title=criterion.metric,
        meaning="",
        better="higher" if criterion.at_most is None else "lower",
        estimator="proportion",
        conditions=(),
        minimum=None,
        maximum=None,
    )
