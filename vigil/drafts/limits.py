"""A draft's criteria: the starter's examples, and the metrics that there are to choose from."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError

from compliance.plan import Plan
from evidence.data.documents import parse_yaml
from evidence.records import Record, Source
from evidence.records.metrics import Metric
from flows.audits.base import Completing
from flows.audits.catalogue import ADVISORY, audits_for
from flows.pipeline.monitoring.plan import field_metrics
from vigil.drafts.content import Content, put, value_at
from vigil.drafts.store import Draft
from vigil.starter import starter_text

Section = Literal["limits", "monitoring"]
CRITERIA: dict[Section, str] = {"limits": "criteria", "monitoring": "monitoring.criteria"}

_ANY_LIMIT = [{"metric": "", "at_least": 0}]


class Limit(Record):
    """A criterion as a form shows it, whether or not it is sound yet."""

    criterion: dict[str, Any]
    title: str
    meaning: str = ""
    expected: str | None = None
    """The true value that its power assumes. Only the first limit on a metric has one."""

    @property
    def key(self) -> str:
        """That of its number."""
        return next((key for key in ("at_least", "at_most") if key in self.criterion), "margin")


def limits_of(criteria: Iterable[Content], metrics: Mapping[str, Metric], expected: Mapping[str, Any]) -> list[Limit]:
    limits, seen = [], set()
    for each in criteria:
        metric = metrics.get(name := str(each.get("metric")))
        words = {"title": metric.title, "meaning": metric.meaning} if metric else {"title": name}
        limits.append(Limit(criterion=each, expected=None if name in seen else str(expected.get(name, "")), **words))
        seen.add(name)
    return limits


def offered(content: Content, section: Section) -> dict[str, Metric]:
    """The metrics that a criterion may name. Where the rest of the plan is faulty, its check says so."""
    monitoring = (content.get("monitoring") or {}) | {"criteria": _ANY_LIMIT}
    stand_in = {"monitoring": monitoring} if section == "monitoring" else {"monitoring": None, "criteria": _ANY_LIMIT}
    found: list[Metric] = []
    with suppress(ValueError):
        plan = Plan.model_validate(content | stand_in | {"modifications": ()})
        if section == "monitoring":
            assert plan.monitoring
            found = field_metrics(plan.model_copy(update={"monitoring": plan.monitoring.completed(plan.data)}))
        else:
            found = _before_release(plan)
    return {each.name: each for each in found}


def _before_release(plan: Plan) -> list[Metric]:
    found: list[Metric] = []
    for name, audit in audits_for(plan).items():
        runs = plan.capabilities.issuperset(audit.REQUIRES) and (plan.audits is None or name in plan.audits)
        with suppress(ValidationError):
            if runs and name not in ADVISORY:
                settings = audit.Settings.model_validate((plan.audits or {}).get(name) or {})
                found += audit.metrics(
                    settings.completed(plan.data) if plan.data and isinstance(settings, Completing) else settings
                )
    return found


def add_examples(draft: Draft, content: Content, section: Section) -> None:
    """Give a section what `vigil init` writes there, less the limits on what this model cannot be measured by."""
    starter = _starter(draft, content)
    if section == "limits":
        criteria = starter["criteria"]
        put(content, "audits", content.get("audits") or starter.get("audits"))
    else:
        usual = starter.get("monitoring") or {}
        criteria = usual.get("criteria") or _as_before_release(content)
        content["monitoring"] = {key: usual[key] for key in ("window", "outcomes_within") if key in usual}
        put(content, "monitoring.columns.id", value_at(content, "data.id"))
        put(content, "monitoring.columns.score", draft.score)
        put(content, "schedule", content.get("schedule") or starter.get("schedule"))
    metrics = offered(content, section)
    put(content, CRITERIA[section], [each for each in criteria if each["metric"] in metrics])
    if section == "monitoring" and not value_at(content, CRITERIA[section]):
        content.pop("monitoring", None)


def _starter(draft: Draft, content: Content) -> Content:
    data = content.get("data") or {}
    is_validation = content.get("role") == "deployer" and draft.task == "binary"
    template = "deployer" if not data else "validation" if is_validation else f"tasks/{draft.task}"
    facts = dict.fromkeys(("model", "test", "label", "positive", "score"), "unused") | {
        "task": draft.task,
        "labels": data.get("labels"),
        "proposed": {"classes": data.get("classes")},
    }
    return dict(parse_yaml(Source(template, starter_text(template, facts).encode())).content)


def _as_before_release(content: Content) -> list[dict[str, Any]]:
    """For a starter that has no monitoring: in use, the model is to meet the limits that it was released under."""
    absolute = (each for each in content.get("criteria") or () if not each.get("no_worse_than"))
    return [
        {key: value for key, value in each.items() if key != "id"}
        | {"metric": each["metric"].replace("performance.", "field.", 1)}
        for each in absolute
    ]
