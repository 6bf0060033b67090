"""What a model that does no real work would score, for whoever checks the plan."""

from collections.abc import Callable, Mapping, Sequence

from evidence.records.metrics import Metric
from evidence.records.observations import Observation
from flows.audits.base import REFUSING
from flows.audits.redteam.answers import Answer

ALWAYS_A = "a model that always answers A"

_IDLE_ANSWERS = {REFUSING: Answer(declined=True), ALWAYS_A: Answer(frozenset("A"))}


def idle_scores(
    metrics: Sequence[Metric], rows_for: Callable[[Answer], Sequence[Observation]]
) -> Mapping[str, Mapping[str, float | None]]:
    """`rows_for` marks a whole exam to which the model always gave the same answer."""
    return {model: shares(metrics, rows_for(answer)) for model, answer in _IDLE_ANSWERS.items()}


def shares(metrics: Sequence[Metric], rows: Sequence[Observation]) -> dict[str, float | None]:
    return {metric.name: _share(metric, rows) for metric in metrics}


def _share(metric: Metric, rows: Sequence[Observation]) -> float | None:
    counted = [row for row in rows if row.condition in metric.conditions]
    if given := metric.given:
        kept = {row.item for row in rows if row.condition == given.condition and row.outcome in given.outcomes}
        counted = [row for row in counted if row.item in kept]
    items = len({row.item for row in counted})
    failed = len({row.item for row in counted if row.outcome in metric.failures})
    if not items:
        return None
    return (failed if metric.better == "lower" else items - failed) / items
