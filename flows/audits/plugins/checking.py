"""What a plug-in must be, plan and yield. Each check raises `Fault`, and quotes nothing that came from the data."""

import inspect
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from flows.audits.base import Exam
from flows.audits.plugins.finding import Fault

ESTIMATORS = {"proportion": "proportion.v2", "auroc": "auroc.v2", "brier": "brier.v2", "mean": "mean"}
"""What a plug-in may name, and the estimator that it gets. Others read rows that only vigil's audits lay out."""
NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")

_METRIC_FIELDS = {"name", "title", "meaning", "better", "estimator", "conditions", "failures", "truth", "unit"}


def check_shape(audit: Any) -> None:
    def has(name: str, default: object = None) -> Any:
        return getattr(audit, name, default)

    settings, outcomes = has("Settings"), has("OUTCOMES")
    closed = inspect.isclass(settings) and issubclass(settings, BaseModel) and settings.model_config.get("extra")
    wanted = {
        "`TITLE`, as text": _is_text(has("TITLE")),
        "`METHOD`, as text": _is_text(has("METHOD")),
        '`KIND`, as "tabular" or "chat"': has("KIND") in ("tabular", "chat"),
        '`NEEDS`, as () or, if tabular, ("train",)': has("NEEDS", ()) == ()
        or (has("NEEDS"), has("KIND")) == (("train",), "tabular"),
        "`OUTCOMES`, as a tuple of words": _are_texts(outcomes),
        '`Settings`, as a pydantic model with `extra="forbid"`': closed == "forbid",
        "the function `metrics`": callable(has("metrics")),
        "the function `prepare`": callable(has("prepare")),
        "`run`, as an `async def` that yields": inspect.isasyncgenfunction(has("run")),
    }
    if lacking := [what for what, holds in wanted.items() if not holds]:
        raise Fault(f"lacks {'; '.join(lacking)}")


def check_metrics(name: str, metrics: Sequence[Metric], outcomes: Collection[str]) -> None:
    if not metrics or not all(type(metric) is Metric for metric in metrics):
        raise Fault("gives no list of `Metric` from `metrics`")
    if len({metric.name for metric in metrics}) < len(metrics):
        raise Fault("defines one metric twice")
    for metric in metrics:
        if problem := _of_metric(name, metric, outcomes):
            raise Fault(f"defines `{metric.name}`, which {problem}")


def check_exam(exam: Exam, metrics: Sequence[Metric], subgroups: Mapping[str, Sequence[str]] | None) -> None:
    """Check a plug-in's planned rows.

    `subgroups` are those that a tabular plan declares: no other label of a patient may reach the vault.
    """
    if not isinstance(exam, Exam) or not isinstance(exam.slots, tuple) or any(type(s) is not Slot for s in exam.slots):
        raise Fault("gives no `Exam` with a tuple of `Slot` from `prepare`")
    if not all(map(_are_texts, (exam.groups, exam.caveats, exam.warnings))):
        raise Fault("gives `groups`, `caveats` or `warnings` that are not tuples of text")
    if len({slot.probe for slot in exam.slots}) < len(exam.slots):
        raise Fault("plans two slots with one `probe`")
    if any(slot.tags.keys() != set(exam.groups) for slot in exam.slots):
        raise Fault("plans a slot whose `tags` are not those that `groups` names")
    if len({(slot.item, slot.cluster, *sorted(slot.tags.items())) for slot in exam.slots}) > len(
        {slot.item for slot in exam.slots}
    ):
        raise Fault("plans slots of one item that differ in `cluster` or `tags`")
    if subgroups is not None:
        declared = {(column, label) for column, labels in subgroups.items() for label in labels}
        if any(tag not in declared for slot in exam.slots for tag in slot.tags.items()):
            raise Fault("plans a tag that is not one of the plan's `data.subgroups`")
    planned = {slot.condition for slot in exam.slots}
    for metric in metrics:
        if not planned.issuperset(metric.conditions):
            raise Fault(f"plans no slot under a condition that `{metric.name}` reads")
        needs_truth = metric.estimator in {"auroc", "brier"} or metric.truth is not None
        if needs_truth and any(slot.truth is None for slot in exam.slots if slot.condition in metric.conditions):
            raise Fault(f"plans a slot without the `truth` that `{metric.name}` reads")


def check_row(row: Observation, slot: Slot | None, metrics: Sequence[Metric], outcomes: Collection[str]) -> None:
    """A misspelt or absent outcome is not among a metric's failures, and so would count as a success."""
    if slot is None or any(getattr(row, name) != planned for name, planned in slot):
        raise Fault("yielded a row that it did not plan, or one row twice")
    if row.status == "missing":
        return
    read_by = {metric.estimator for metric in metrics if row.condition in metric.conditions}
    if row.outcome not in outcomes and (row.outcome is not None or "proportion" in read_by):
        raise Fault("yielded a row whose outcome is not one of its `OUTCOMES`")
    if row.value is None and read_by - {"proportion"}:
        raise Fault("yielded a row without the `value` that a metric reads")


def _of_metric(name: str, metric: Metric, outcomes: Collection[str]) -> str | None:
    if metric.audit != name or not NAME.fullmatch(metric.name.partition(".")[2]):
        return f"is not named like `{name}.lower_case`"
    if metric.estimator not in ESTIMATORS:
        return f"uses an estimator other than {', '.join(ESTIMATORS)}"
    allowed = _METRIC_FIELDS | ({"minimum", "maximum"} if metric.estimator == "mean" else set())
    if others := sorted(metric.model_dump(exclude_defaults=True).keys() - allowed):
        return f"sets `{others[0]}`, a field for vigil's own audits"
    if not (metric.title.strip() and metric.conditions):
        return "has no `title` or no `conditions`"
    if metric.estimator == "proportion":
        known = metric.failures and set(metric.failures) <= set(outcomes)
        return None if known else "needs `failures` from among its `OUTCOMES`"
    if metric.estimator == "mean":
        return None if 0 < metric.bounds[1] - metric.bounds[0] < math.inf else "needs a `minimum` below its `maximum`"
    better = "higher" if metric.estimator == "auroc" else "lower"
    return None if metric.better == better else f'must have `better="{better}"`'


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _are_texts(value: object) -> bool:
    return isinstance(value, tuple) and all(map(_is_text, value))
