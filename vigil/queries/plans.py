"""A plan in words. A key that has no words here is shown under its own name, so none is ever left out."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import Field, JsonValue

from compliance.gate import wording
from compliance.gate.results import CriterionResult
from compliance.plan import Criterion, Plan
from compliance.plan.labels import OF_MONITORING
from compliance.plan.monitoring import Monitoring
from compliance.records.change_control.amendments import Difference
from compliance.records.history import History
from evidence.errors import NotFound
from evidence.records import Record
from evidence.records.metrics import Metric
from flows.audits.catalogue import approved_audit
from flows.pipeline.monitoring.plan import field_metrics
from flows.plan_metrics import every_metric, metrics_of

_SECTIONS = {
    "The product": "model title intended_use revision manufacturer device_class authorisation frameworks",
    "Change control": "modifications retraining update impact",
    "How results are judged": "confidence sample_size_rationale max_error_rate min_group original judging seed",
    "Which versions are audited, and their release": "watch in_use_alias release",
    "Running the model": "endpoints tools agents budget concurrency time_limit memory_limit allow_pickle allow_code "
    "trusted_types",
}
_SCORES = {
    "probability": "A probability",
    "any": "A score on any scale",
    "flag": "Yes or no",
    "text": "A reply",
    "outputs": "The outputs of its task",
}
_FRAMEWORKS = {"fda": "FDA", "eu-ai-act": "EU AI Act", "eu-mdr": "EU MDR", "hipaa": "HIPAA", "gdpr": "GDPR"}
_IN_THE_SENTENCE = {"metric", "at_least", "at_most", "no_worse_than", "margin", "each", "action", "id", "rationale"}


class ApprovedPlan(Record):
    number: int
    in_force: bool
    approved_by: str
    approved_at: datetime
    author: str | None = Field(description="Null unless it was approved by electronic signature.")
    digest: str
    files: dict[str, str] = Field(description="The SHA-256 of each file that was frozen with it.")
    plan: Plan

    @property
    def documents(self) -> dict[str, str]:
        """The files by their plain names, less the images, of which there may be thousands."""
        kept = (key for key in self.files if not key.startswith("bulky:") and not key.endswith(".png"))
        return {key.removeprefix("file:").replace("bundled:", "vigil's own ", 1): self.files[key] for key in kept}


@dataclass(frozen=True)
class ReadableCriterion:
    criterion: Criterion
    metric: Metric
    words: str
    more: dict[str, JsonValue]


@dataclass(frozen=True)
class ReadablePlan:
    requirements: dict[str, list[ReadableCriterion]]
    """By heading: those before release, and those in production."""
    audits: dict[str, JsonValue]
    """The settings, by the audit's title."""
    sections: dict[str, dict[str, JsonValue]]


def approved_plan(history: History, number: int) -> ApprovedPlan:
    if not 0 < number <= len(history.approvals):
        remedy = f"Its latest plan is number {len(history.approvals)}."
        raise NotFound(f"{history.model}, plan {number}", "there is no such plan", remedy)
    approval = history.approval(number)
    return ApprovedPlan(
        number=number,
        in_force=number == len(history.approvals),
        approved_by=approval.by,
        approved_at=approval.at,
        author=approval.signed.author if approval.signed else None,
        digest=approval.digest,
        files=approval.files,
        plan=approval.plan,
    )


def strictest_limits(plan: Plan, metric: str) -> tuple[float | None, float | None]:
    """The least and the most that its overall figure may be. Those that only warn count where none decides."""
    limits = [each for each in plan.criteria if each.metric == metric and each.margin is None and not each.each]
    limits = [each for each in limits if each.decides] or limits
    return (
        max((each.at_least for each in limits if each.at_least is not None), default=None),
        min((each.at_most for each in limits if each.at_most is not None), default=None),
    )


def readable(plan: Plan) -> ReadablePlan:
    metrics, rest = metrics_of(plan), plan.model_dump(mode="json", exclude={"criteria", "format", "plugins"})
    rest["allow_code"] = plan.allow_code  # a stored plan leaves it out unless it is set
    rest["frameworks"] = [_FRAMEWORKS.get(name, name) for name in plan.frameworks]
    audits = {_title(plan, name): settings or {} for name, settings in (rest.pop("audits") or {}).items()}
    packages = {
        _title(plan, name): {
            "Package": str(each.package),
            "SHA-256 of its code": each.package.code,
            "method": each.method,
        }
        for name, each in plan.plugins.items()
    }
    watched = {each.name: each for each in field_metrics(plan)} if plan.monitoring else {}
    requirements = {
        "What a version must show": [_requirement(each, metrics[each.metric]) for each in plan.criteria],
        "What it must show in production": [
            _requirement(each, watched[each.metric]) for each in (plan.monitoring.criteria if plan.monitoring else ())
        ],
    }
    data = {"Test data": rest.pop("data")}
    if plan.monitoring:
        data["Monitoring"] = _monitoring(plan.monitoring, rest.pop("monitoring"), tested=bool(plan.data))
    sections = {heading: {key: rest.pop(key, None) for key in keys.split()} for heading, keys in _SECTIONS.items()}
    product = {"The product": sections.pop("The product")}
    sections = product | {"Audits that are not vigil's own": packages} | data | sections | {"Further settings": rest}
    return ReadablePlan(
        requirements={heading: each for heading, each in requirements.items() if each},
        audits=audits,
        sections={heading: keys for heading, keys in sections.items() if keys},
    )


def _monitoring(monitoring: Monitoring, settings: dict[str, JsonValue], *, tested: bool) -> dict[str, JsonValue]:
    """Under their labels, since some of these keys mean other things elsewhere in a plan."""
    period, chat = monitoring.reference, monitoring.scores == "text"
    worded = settings | {"scores": _SCORES[monitoring.scores]}
    worded["reference"] = f"Production data from {period}" if period else "The test data" if tested else None
    unused = {"criteria"} if chat else {"criteria", "sample"}
    return {OF_MONITORING.get(key, key): each for key, each in worded.items() if key not in unused}


def _title(plan: Plan, audit: str) -> str:
    with suppress(KeyError):
        return approved_audit(audit, plan).TITLE
    return audit


def difference_words(plan: Plan, difference: Difference) -> tuple[str, str | None, str | None]:
    """What an amendment changed, from what and to what, in the words of the plan's own page."""
    worded = difference.for_readers(every_metric(plan))
    return worded.what, worded.before, worded.after


def _requirement(criterion: Criterion, metric: Metric) -> ReadableCriterion:
    unjudged = CriterionResult(criterion=criterion, outcome="not_applicable", limit=criterion.limit(metric.better))
    more = criterion.model_dump(mode="json", exclude=_IN_THE_SENTENCE, exclude_defaults=True)
    return ReadableCriterion(criterion, metric, wording.requirement(unjudged), more)
