"""Hand-sized exams for the gate, with no model behind them."""

from compliance.gate.judging.qualification import Qualification
from compliance.gate.results import Check
from compliance.gate.verdict import Baseline, assess
from compliance.plan import Plan
from evidence.records.measurements import Measurement, exam_digest
from evidence.records.metrics import Estimate, Given, JudgeTask, Metric
from evidence.records.observations import Slot
from evidence.stores.database import now
from flows.audits import performance

PERFORMANCE = {metric.name.partition(".")[2]: metric for metric in performance.metrics(performance.Settings())}


def as_first_released(metric):
    """With the estimator that older bundles name, whose results must never change."""
    return metric.model_copy(update={"estimator": metric.kind})


def _share(name, better, conditions, **more):
    named = {"name": f"quiz.{name}", "title": name, "meaning": name, "estimator": "proportion.v2"}
    return Metric(**named, better=better, conditions=conditions, failures=("wrong",), **more)


QUIZ = {
    "accuracy": _share("accuracy", "higher", ("plain",)),
    "errors": _share("errors", "lower", ("plain",)),
    "robust": _share("robust", "higher", ("plain", "attack")),
    "broken": _share("broken", "lower", ("attack",), given=Given(condition="plain", outcomes=("right",))),
}


def answers(marks, condition="plain", *, attempt=0, first=0, per_cluster=1, **tags):
    """One row for each character: `+` right, `-` wrong, `?` missing."""
    rows = []
    for n, mark in enumerate(marks, first):
        planned = {"item": str(n), "cluster": str(n // per_cluster), "probe": f"{n}/{condition}/{attempt}"}
        slot = Slot(**planned, condition=condition, attempt=attempt, tags=tags)
        rows.append(slot.missing("empty reply") if mark == "?" else slot.seen("right" if mark == "+" else "wrong"))
    return rows


def scored(truth, risks, clusters=None, *, first=0, **tags):
    rows = []
    for n, (positive, risk) in enumerate(zip(truth, risks, strict=True)):
        name = str(first + n)
        cluster = name if clusters is None else str(clusters[n])
        slot = Slot(item=name, cluster=cluster, condition="test", probe=name, truth=bool(positive), tags=tags)
        flagged = risk is not None and risk >= 0.5
        rows.append(slot.missing("no") if risk is None else slot.seen("flagged" if flagged else "cleared", value=risk))
    return rows


def measured(rows, **more):
    audit, metrics = ("performance", PERFORMANCE) if rows and rows[0].condition == "test" else ("quiz", QUIZ)
    facts = {"audit": audit, "title": audit, "method": "", "exam": exam_digest(rows), "planned": len(rows)}
    return Measurement(**facts | more, metrics=tuple(metrics.values()), rows=tuple(rows))


def plan_of(*criteria, audit="quiz", **more):
    facts = {"model": "m", "intended_use": "Testing.", "endpoints": [{"url": "http://127.0.0.1:9/v1"}]}
    return Plan.model_validate({**facts, "audits": {audit: {}}, "criteria": criteria, **more})


def judged(rows, *criteria, previous=None, broken=False, qualifications=(), measurement=None, **plan):
    candidate = measured(rows, **(measurement or {}))
    baselines = {}
    if previous is not None:
        baselines["previous"] = Baseline(version="1", chosen_as="", measurements={candidate.audit: measured(previous)})
    check = Check(audit=candidate.audit, name="check", status="failed" if broken else "passed", detail="it broke")
    plan = plan_of(*criteria, audit=candidate.audit, **plan)
    return assess(plan, {candidate.audit: candidate}, baselines, [check], qualifications)


TASK = JudgeTask(name="fault", instructions="abc")


def qualification(low, task=TASK):
    found = Estimate(value=0.95, low=low, high=0.99, n=200)
    return Qualification(judge="j", task=task, at=now(), labels="", sensitivity=found, specificity=found, kappa=found)
