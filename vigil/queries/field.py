"""A model in real use: what has arrived, and what the field audits found."""

from datetime import date, datetime
from typing import Self

from pydantic import Field
from sqlalchemy import select

from compliance.gate.results import Verdict
from compliance.plan.monitoring import Period, Waiting
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.reports.drawing.charts import TREND_LIMIT
from evidence.errors import NotFound
from evidence.records import Record
from evidence.records.metrics import Estimate, Metric
from evidence.records.versions import natural_key
from evidence.stores.schema.field import batches
from flows.installation import Installation
from flows.pipeline.monitoring.plan import field_metrics
from flows.production_data.catalogue import Arrival, Holdings, live_parts
from vigil.queries.paging import Page, Paging
from vigil.queries.plans import strictest_limits


class FieldAudit(Record):
    audit: str
    verdict: Verdict
    waiting: Waiting | None = Field(description="Set where the verdict is inconclusive, and that is no alarm.")
    time: datetime
    plan: int
    window: Period
    predictions: int
    unmet: list[str] = Field(description="The metrics whose criteria failed or could not be settled.")
    signals: list[str]

    @classmethod
    def of(cls, decision: Decision) -> Self:
        look = decision.look
        assert look, "only a field audit has a window"
        unmet = (each for each in decision.assessment.rulings if each.outcome in {"fail", "inconclusive"})
        return cls(
            audit=decision.audit,
            verdict=decision.verdict,
            waiting=look.waiting,
            time=decision.at,
            plan=decision.plan,
            window=look.window,
            predictions=look.predictions,
            unmet=list(dict.fromkeys(each.criterion.metric for each in unmet)),
            signals=[signal.text for signal in look.signals],
        )


class Deployment(Record):
    version: str
    in_use: bool
    holdings: Holdings
    latest: FieldAudit | None


class FieldPoint(Record):
    audit: str
    until: date
    verdict: Verdict
    estimate: Estimate


class FieldTrend(Record):
    metric: Metric
    at_least: float | None = Field(description="The strictest such limit in the plan in force.")
    at_most: float | None
    points: list[FieldPoint] = Field(description=f"The last {TREND_LIMIT} windows, oldest first.")

    @property
    def drawn(self) -> list[tuple[str, Estimate, bool]]:
        """As `charts.trend` takes them."""
        return [(f"{each.until.day} {each.until:%b}", each.estimate, each.verdict == "pass") for each in self.points]


def deployments(installation: Installation, history: History) -> list[Deployment]:
    """The versions that have field data or should have: those in use first, and then the newest."""
    in_use = set(history.in_use_since())
    with installation.database.reading() as connection:
        fed = connection.scalars(select(batches.c.version).filter_by(model=history.model).distinct())
        versions = {*fed, *(each.version.version for each in history.field_decisions)}
        versions |= in_use if history.approvals[-1].plan.monitoring else set()
        found = [
            Deployment(
                version=version,
                in_use=version in in_use,
                holdings=Holdings.of(live_parts(connection, history.model, version)),
                latest=next(map(FieldAudit.of, reversed(history.looks(version))), None),
            )
            for version in versions
        ]
    return sorted(found, key=lambda each: (each.in_use, natural_key(each.version)), reverse=True)


def deployment(installation: Installation, history: History, version: str) -> Deployment:
    for each in deployments(installation, history):
        if each.version == version:
            return each
    raise NotFound(
        f"{history.model} version {version}", "it has no field data", "The model's page lists those that do."
    )


def field_audits(history: History, version: str, paging: Paging) -> Page[FieldAudit]:
    """The latest window first."""
    return paging.of(history.looks(version)[::-1]).map(FieldAudit.of)


def arrivals(installation: Installation, model: str, version: str, paging: Paging) -> Page[Arrival]:
    """Newest first."""
    query = select(batches.c.body).filter_by(model=model, version=version).order_by(batches.c.number.desc())
    with installation.database.reading() as connection:
        return paging.select(connection, query, lambda row: Arrival.model_validate_json(row.body))


def titles(history: History) -> dict[str, str]:
    return {name: metric.title for name, metric in _metrics(history).items()}


def _metrics(history: History) -> dict[str, Metric]:
    plan = history.approvals[-1].plan
    return {metric.name: metric for metric in field_metrics(plan)} if plan.monitoring else {}


def trends(history: History, version: str) -> list[FieldTrend]:
    """One for each metric that the plan in force limits. Of a window that was audited twice, the last audit counts."""
    plan = history.approvals[-1].plan.in_the_field()
    by_day = {each.look.window.until: each for each in history.looks(version) if each.look}
    metrics, found = _metrics(history), []
    for name in dict.fromkeys(criterion.metric for criterion in plan.criteria):
        points = [
            FieldPoint(audit=each.audit, until=until, verdict=each.verdict, estimate=each.assessment.metrics[name])
            for until, each in list(by_day.items())[-TREND_LIMIT:]
            if name in each.assessment.metrics
        ]
        at_least, at_most = strictest_limits(plan, name)
        if any(point.estimate.value is not None for point in points):
            found.append(FieldTrend(metric=metrics[name], at_least=at_least, at_most=at_most, points=points))
    return found
