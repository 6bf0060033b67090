"""One model: its versions, its trends, and whether a version is cleared for release."""

from datetime import date, datetime
from typing import Self

from pydantic import Field

from compliance.gate.results import Verdict
from compliance.records.events import Decision, ReportSeal
from compliance.records.history import History
from compliance.records.standing import as_counted
from compliance.records.version_standing import Standing, State, standing_of
from compliance.reports.drawing.charts import TREND_LIMIT
from evidence.errors import InputError, without_folders
from evidence.records import Record
from evidence.records.metrics import Estimate, Metric
from evidence.records.versions import respell
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.status import present_standing, recorded_standing
from flows.plan_metrics import metrics_of
from vigil.queries.histories import model_history
from vigil.queries.paging import Page, Search
from vigil.queries.plans import strictest_limits
from vigil.queries.standings import AuditRow


class VersionSearch(Search):
    verdict: Verdict | None = None


class VersionRow(Record):
    version: str
    latest: AuditRow
    standing: Standing
    attempts: int
    in_use: bool
    obstacle: str | None = Field(description="Why a pass is not cleared for release.")
    signatures: int


class TrendPoint(Record):
    audit: str
    version: str
    verdict: Verdict
    estimate: Estimate


class Trend(Record):
    metric: Metric
    at_least: float | None = Field(description="The strictest such limit in the plan in force.")
    at_most: float | None
    points: list[TrendPoint] = Field(description=f"The last {TREND_LIMIT} audits, oldest first.")

    @property
    def drawn(self) -> list[tuple[str, Estimate, bool]]:
        """As `charts.trend` takes them."""
        return [(point.version, point.estimate, point.verdict == "pass") for point in self.points]


class Status(Record):
    model: str
    version: str
    cleared: bool = Field(description="True exactly when `vigil status` exits with 0.")
    verdict: Verdict | None = Field(description="Null when none stands, for the reason given.")
    audit: str | None
    reason: str | None
    state: State
    remedy: str | None


def versions(installation: Installation, history: History, search: VersionSearch) -> Page[VersionRow]:
    """A page of a model's versions, the last to arrive first."""
    in_use, counted = history.in_use_since(), as_counted(history).attempts
    with installation.database.reading() as connection:
        under_way = runs.under_way(connection, model=history.model)

    def row(latest: Decision) -> VersionRow:
        version = latest.version.version
        standing = recorded_standing(history, version, under_way)
        return VersionRow(
            standing=standing,
            version=version,
            latest=AuditRow.of(latest),
            attempts=len(history.attempts[version]),
            in_use=version in in_use,
            obstacle=standing.reason if latest.verdict == "pass" else None,
            signatures=len(history.signatures.get(latest.audit, ())),
        )

    newest_first = (attempts[-1] for attempts in reversed(history.attempts.values()))
    found = [
        each
        for each in newest_first
        if search.verdict in {None, counted[each.version.version][-1].verdict}
        and search.finds(
            "version", each.version.version, counted[each.version.version][-1].verdict, each.version.change
        )
    ]
    return search.of(found).map(row)


def trends(history: History) -> list[Trend]:
    """A trend for each metric that the plan in force sets a limit on, once it has been measured."""
    plan = history.approvals[-1].plan
    metrics, found = metrics_of(plan), []
    for name in dict.fromkeys(criterion.metric for criterion in plan.criteria):
        measured = [each for each in history.decisions if name in each.assessment.metrics][-TREND_LIMIT:]
        points = [
            TrendPoint(audit=d.audit, version=d.version.version, verdict=d.verdict, estimate=d.assessment.metrics[name])
            for d in measured
        ]
        at_least, at_most = strictest_limits(plan, name)
        if any(point.estimate.value is not None for point in points):
            found.append(Trend(metric=metrics[name], at_least=at_least, at_most=at_most, points=points))
    return found


def status(installation: Installation, model: str, version: str) -> Status:
    history, version = model_history(installation, model, afresh=True), respell(version)
    try:
        found = present_standing(installation, history, version)
    except InputError as error:  # what has its number now cannot be read
        found = standing_of(history, version, changed=True).model_copy(update={"reason": without_folders(error.cause)})
    stands = found.state in {"cleared", "no pass"}
    return Status(
        model=history.model,
        cleared=found.state == "cleared",
        verdict=found.verdict if stands else None,
        audit=found.audit if stands else found.latest,
        **found.model_dump(include={"version", "reason", "state", "remedy"}),
    )


class ReportRow(Record):
    report: str
    since: date
    until: date
    issued_at: datetime
    by: str | None = Field(description="Null if the plan's schedule asked for it.")
    headline: str
    sha256: str

    @classmethod
    def of(cls, filed: ReportSeal) -> Self:
        assert filed.period, "only a periodic report has such a row"
        named = filed.model_dump(include={"report", "by", "headline"})
        return cls(**named, **filed.period.model_dump(), issued_at=filed.at, sha256=filed.file.sha256)
