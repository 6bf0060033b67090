"""Post-market monitoring of a model: the production data that arrived, what was found, and what needs attention."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

from pydantic import Field
from sqlalchemy import select

from compliance.gate import wording
from compliance.gate.results import Verdict
from compliance.plan.monitoring import FEW, NOT_DUE, Monitoring, Period, Waiting
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.stop_rules import UseStatus
from compliance.reports.drawing.charts import TREND_LIMIT
from evidence.errors import NotFound
from evidence.records import Record
from evidence.records.metrics import Estimate, Metric
from evidence.records.versions import natural_key
from evidence.stores.schema.field import batches
from flows.installation import Installation
from flows.pipeline.monitoring import requests
from flows.pipeline.monitoring.plan import field_metrics
from flows.pipeline.monitoring.status import status_in_use
from flows.production_data.catalogue import Arrival, Holdings, live_parts
from vigil.queries.paging import Page, Paging
from vigil.queries.plans import strictest_limits
from vigil.queries.standings import Concern, ConcernKind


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
        assert look, "only a monitoring audit has a window"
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
    use: UseStatus | None = Field(description="Whether its use should go on. Null if no stop rule applies.")
    asked: list[date] = Field(description="The last day of each audit that was asked for, and has yet to end.")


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
    """The versions that have production data or should have: those in use first, and then the newest."""
    in_use = set(history.in_use_since())
    with installation.database.reading() as connection:
        fed = connection.scalars(select(batches.c.version).filter_by(model=history.model).distinct())
        versions = {*fed, *(each.version.version for each in history.field_decisions)}
        versions |= in_use if history.approvals[-1].plan.monitoring else set()
        asked = [each for each in requests.waiting(connection) if each.model == history.model]
        found = [
            Deployment(
                version=version,
                in_use=version in in_use,
                holdings=Holdings.of(live_parts(connection, history.model, version)),
                latest=next(map(FieldAudit.of, reversed(history.looks(version))), None),
                use=status_in_use(connection, history, version),
                asked=[each.until for each in asked if each.version == version],
            )
            for version in versions
        ]
    return sorted(found, key=lambda each: (each.in_use, natural_key(each.version)), reverse=True)


def deployment(installation: Installation, history: History, version: str) -> Deployment:
    for each in deployments(installation, history):
        if each.version == version:
            return each
    raise NotFound(
        f"{history.model} version {version}", "it has no production data", "The model's page lists those that do."
    )


def field_audits(history: History, version: str, paging: Paging) -> Page[FieldAudit]:
    """A page of a version's monitoring audits, the latest window first."""
    return paging.of(history.looks(version)[::-1]).map(FieldAudit.of)


def arrivals(installation: Installation, model: str, version: str, paging: Paging) -> Page[Arrival]:
    """A page of a version's batches, newest first."""
    query = select(batches.c.body).filter_by(model=model, version=version).order_by(batches.c.number.desc())
    with installation.database.reading() as connection:
        return paging.select(connection, query, lambda row: Arrival.model_validate_json(row.body))


def titles(history: History) -> dict[str, str]:
    return {name: metric.title for name, metric in _metrics(history).items()}


def _metrics(history: History) -> dict[str, Metric]:
    plan = history.approvals[-1].plan
    return {metric.name: metric for metric in field_metrics(plan)} if plan.monitoring else {}


def trends(history: History, version: str) -> list[FieldTrend]:
    """A trend for each metric that the plan in force limits. Of a window audited twice, the last audit counts."""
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


_NO_PASS: dict[str, tuple[ConcernKind, str]] = {
    "fail": ("field", "failed its latest monitoring audit"),
    "invalid": ("monitoring", "could not be judged in use: its production data are absent or not fit to decide on"),
    "inconclusive": ("inconclusive", "has not passed in use: the production data cannot settle every criterion"),
}


def field_concerns(installation: Installation, history: History) -> Iterator[Concern]:
    """What needs attention in use. Silence writes no ledger entry, so its concern is dated to when it will begin."""
    monitoring = history.approvals[-1].plan.monitoring if history.approvals else None
    if monitoring is None:
        return
    for version, since in history.in_use_since().items():
        with installation.database.reading() as connection:
            use = status_in_use(connection, history, version)
        if use and use.answer == "stop":
            reason = wording.with_titles(use.reason, titles(history))
            text, at = f"Version {version} is still in use. {reason}", history.looks(version)[-1].at
            yield Concern(kind="stop", text=text, at=at, model=history.model, audit=use.audit)
        else:
            yield from _findings(history, history.looks(version))
        yield from _silences(installation, history, monitoring, version, since)
    # A version can be in use with nothing on record.
    for last in history.field_decisions[-1:]:
        looks = history.looks(last.version.version)
        if last.version.version not in {each.version for each in history.uses} | {e.version for e in history.aliased}:
            yield from _findings(history, looks)


def _findings(history: History, looks: list[Decision]) -> Iterator[Concern]:
    for latest in looks[-1:]:
        # Waiting for outcomes or cases ends by itself, or in an alert. Lost outcomes do neither.
        if latest.verdict != "pass" and not (latest.look and latest.look.waiting in {NOT_DUE, FEW}):
            kind, words = _NO_PASS[latest.verdict]
            text = f"Version {latest.version.version} {words}."
            yield Concern(kind=kind, text=text, at=latest.at, model=history.model, audit=latest.audit)


def _silences(
    installation: Installation, history: History, monitoring: Monitoring, version: str, since: datetime
) -> Iterator[Concern]:
    def after(day: date, days: int, words: str) -> Concern:
        begins = datetime.combine(day + timedelta(days + 1), time(), UTC)
        text = f"Version {version} is in use, but {words}."
        return Concern(kind="monitoring", text=text, at=begins, model=history.model, foreseen=True)

    watched = max(since, next(each.at for each in history.approvals if each.plan.monitoring)).date()
    with installation.database.reading() as connection:
        last = Holdings.of(live_parts(connection, history.model, version)).last
    if last:
        yield after(last, monitoring.silence, f"its latest prediction on record is from {_day(last)}")
    else:
        yield after(watched, monitoring.silence, "no prediction of it has arrived")
    if audited := next((each.look.window.until for each in reversed(history.looks(version)) if each.look), None):
        yield after(audited, monitoring.every + 1, f"no monitoring audit covers the days after {_day(audited)}")
    elif last:
        yield after(
            watched, max(monitoring.silence, monitoring.every) + 1, "its production data have never been audited"
        )


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
