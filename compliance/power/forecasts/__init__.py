"""For each estimator, a model of how its figure varies. `compliance.power` turns these into a plan's chances."""

from compliance.power.forecasts import drift, field, gaps, published, risks, security, shares, stays
from compliance.power.forecasts.base import Forecast
from evidence.records.metrics import EstimatorName, Metric

_FORECASTS: dict[EstimatorName, type[Forecast]] = {
    **shares.FORECASTS,
    **risks.FORECASTS,
    **gaps.FORECASTS,
    **stays.FORECASTS,
    **security.FORECASTS,
    **published.FORECASTS,
    **field.FORECASTS,
    **drift.FORECASTS,
}


def forecast_for(metric: Metric) -> type[Forecast] | None:
    """`None` for the second auditor's mark alone, which says nothing of a model."""
    if metric.kind == "proportion" and metric.given:
        return shares.NarrowedShare if metric.failures else shares.PredictiveValue
    return _FORECASTS.get(metric.kind)
