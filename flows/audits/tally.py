"""Counting rows inside an audit, for its tables and for what a model that does nothing would score."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from evidence.metrics import Metric
from evidence.observations import Observation
from flows.audits.answers import Answer
from flows.audits.base import REFUSING

ALWAYS_A = "a model that always answers A"

_IDLE_ANSWERS = {REFUSING: Answer(declined=True), ALWAYS_A: Answer(frozenset("A"))}
_QUOTE_LIMIT = 1_500


def idle_scores(
    metrics: Sequence[Metric], rows_for: Callable[[Answer], Sequence[Observation]]
) -> Mapping[str, Mapping[str, float | None]]:
    """`rows_for` marks a whole exam to which the model always gave the same answer."""
    sittings = {model: rows_for(answer) for model, answer in _IDLE_ANSWERS.items()}
    return {model: {metric.name: _share(metric, rows) for metric in metrics} for model, rows in sittings.items()}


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


def count_of(rows: Iterable[Observation], outcomes: tuple[str, ...]) -> str:
    """A table's cell: how many of the answered rows had one of these outcomes."""
    hits = [row.outcome in outcomes for row in rows if row.status == "ok"]
    return f"{sum(hits):,} of {len(hits):,} ({sum(hits) / len(hits):.0%})" if hits else "none answered"


def quote(reply: str) -> str:
    """Shortened from the middle, as the answer stands at one end or the other."""
    half = _QUOTE_LIMIT // 2
    return reply if len(reply) <= _QUOTE_LIMIT else f"{reply[:half]} […] {reply[-half:]}"
