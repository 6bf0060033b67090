"""Gathering what a periodic report says, from the ledger, the alerts and the production data.

While the registry is down, an alias is taken not to have moved. The service's troubles are forgotten if the workspace
is erased.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta

from sqlalchemy import select

from compliance.gate import wording
from compliance.gate.results import SMALLEST_COUNT
from compliance.plan import Plan
from compliance.plan.modifications import objection
from compliance.plan.monitoring import Monitoring, Period
from compliance.records.cases import cases_of, read_steps
from compliance.records.change_control.record import amendments
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import awaits_second_person
from compliance.reports.clauses import clause_table
from compliance.reports.periodic import (
    AuditLine,
    PeriodicReport,
    PlanLine,
    ReportTrend,
    Trouble,
    days_in_use,
    days_of,
    gaps,
    provisions,
)
from evidence.records import field_rows
from evidence.records.versions import natural_key
from evidence.stores import ledger, outbox
from evidence.stores.database import now
from evidence.stores.outbox import Alert, headline
from evidence.stores.schema.field import batches
from flows.installation import Installation
from flows.people import first_account
from flows.periodic.clearance import uncleared
from flows.periodic.probe import probes_of
from flows.pipeline.monitoring.plan import field_metrics
from flows.plan_metrics import every_metric
from flows.production_data import open_rows

_STOPPAGES = ("registry", "watcher", "workers", "overdue", "job")
"""The kinds of trouble during which monitoring may not have happened."""
_ALWAYS_DRAWN = ("field.volume", "field.drift", "field.auroc", "field.sensitivity")


def compile_report(installation: Installation, model: str, period: Period) -> PeriodicReport:
    def within(at: datetime) -> bool:
        return period.since <= at.date() <= period.until

    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=model))
        accounts_from = first_account(connection)
        steps = [each for each in read_steps(connection, model=model) if each[1].at.date() <= period.until]
        probes = [each for each in probes_of(connection, model) if within(each.at)]
        alerts = [each for each in outbox.listed(connection) if each.model in {model, ledger.NO_MODEL}]
    history, table = History.of(model, entries), clause_table()
    in_force = [each for each in history.approvals if each.at.date() <= period.until]
    plan = (in_force or history.approvals[:1])[-1].plan
    plans = tuple(_plans(history, len(in_force), period))
    audits = [each for each in history.decisions if within(each.at)]
    covering = _looks(history, period)
    # Each counts in one report, that of its last day. A later one shows that days were watched, but not how they went.
    windows = [each for each in covering if each.look and each.look.window.until <= period.until]
    recorded, troubles = days_in_use(history.uses, history.aliased, period), tuple(_troubles(alerts, period))
    kept_since = now().date() - timedelta((history.approvals[-1].plan.monitoring or Monitoring()).retention - 1)
    # A prediction shows use too, or a release that was recorded late would hide the gaps before it.
    fed = days_with_data(installation, model, period)
    in_use = {version: recorded.get(version, set()) | fed.get(version, set()) for version in recorded | fed}
    # Of days whose rows may have been erased, nothing is known, and today's may yet come.
    known = {day for day in days_of(period) if kept_since <= day < now().date()}
    silent = {version: known - fed.get(version, set()) for version in in_use}
    cases = tuple(each for each in cases_of(steps) if not each.closed_at or each.closed_at.date() >= period.since)
    raised = [each for each in alerts if each.model and within(datetime.fromisoformat(each.raised_at))]
    observed = any(each.verdict != "invalid" for each in windows)
    filled = {"plans": plans, "versions": audits, "field": observed, "cases": cases, "gaps": in_use}
    caveats = _caveats(history, period, plans, [*audits, *windows], set(in_use), kept_since, plan.role)
    heading = table.frameworks["eu-ai-act"]
    return PeriodicReport(
        model=model,
        period=period,
        caveats=(
            *_of_unrecorded_use(in_use, recorded),
            *_of_alias(history, period),
            *_of_edges(covering, period),
            *caveats,
        ),
        plan=plan,
        plans=plans,
        titles={each.name: each.title for each in field_metrics(plan)} if plan.monitoring else {},
        days_of_use=len(set().union(*in_use.values())),
        days_in_use={version: len(days) for version, days in in_use.items()},
        uncleared=uncleared(model, entries, in_use, period, accounts_from),
        uses=tuple(each for each in history.uses if within(each.at)),
        aliased=tuple(each for each in history.aliased if within(each.at)),
        audits=tuple(_line(history, each) for each in audits),
        signatures=tuple(
            sorted((e for each in history.signatures.values() for e in each if within(e.at)), key=lambda e: e.at)
        ),
        probes=dict(Counter(each.found for each in probes)),
        changes=tuple(each for each in probes if each.found == "changed"),
        field_audits=tuple(_line(history, each) for each in windows),
        trends=tuple(_trends(history, plan, windows)),
        alerts=sum(not each.key.startswith("over ") for each in raised),
        alerts_unanswered=sum(not (each.acknowledged_at or each.resolved_at) for each in raised),
        cases=cases,
        gaps=tuple(gaps(in_use, covering, silent, troubles, now().date())),
        troubles=troubles,
        provisions=tuple(provisions(plan, [section for section, content in filled.items() if content])),
        provisions_note=heading.until_then if now().date() < (heading.applies_from or date.min) else "",
        provisions_as_of=table.as_of,
    )


def _plans(history: History, count: int, period: Period) -> Iterator[PlanLine]:
    """The one in force when the period began, and those approved in it."""
    approvals = history.approvals[:count]
    metrics = {name: metric for each in approvals for name, metric in every_metric(each.plan).items()}
    decisions = history.decisions + history.field_decisions
    amended = {each.number: each for each in amendments(approvals, decisions, metrics)}
    first = max((each.number for each in approvals if each.at.date() < period.since), default=1)
    for each in approvals[first - 1 :]:
        amendment = amended.get(each.number)
        yield PlanLine(
            **each.model_dump(include={"number", "by", "at", "reason"}),
            signed=each.signed is not None,
            digest=each.digest,
            differences=tuple(
                f"{change.what}: from {change.before or 'none'} to {change.after or 'none'}"
                for change in (row.for_readers(metrics) for row in (amendment.differences if amendment else ()))
            ),
            loosenings=tuple(f"{e.heading}: {e.what}" for e in (amendment.loosenings if amendment else ())),
        )


def _looks(history: History, period: Period) -> list[Decision]:
    """The monitoring audits that covered any of its days, whenever they ran."""
    versions = dict.fromkeys(each.version.version for each in history.field_decisions)
    return [
        each
        for version in versions
        for each in history.looks(version)
        if each.look and each.look.window.since <= period.until and each.look.window.until >= period.since
    ]


def _line(history: History, decision: Decision) -> AuditLine:
    look, seal = decision.look, history.seals.get(decision.audit)
    return AuditLine(
        **decision.model_dump(include={"audit", "kind", "at", "plan"}),
        version=decision.version.version,
        verdict=decision.verdict,
        measured=decision.review.measured if decision.review else None,
        unconfirmed=awaits_second_person(history, decision),
        note=objection(decision.assessment.declaration) or decision.reason or decision.version.change,
        window=look.window if look else None,
        predictions=look.predictions if look and not _is_small(look.predictions) else None,
        signals=tuple(each.text for each in look.signals) if look else (),
        dossier=seal.dossier.sha256 if seal else None,
    )


def _is_small(count: int | None) -> bool:
    return 0 < (count or 0) < SMALLEST_COUNT


def _trends(history: History, plan: Plan, windows: Sequence[Decision]) -> Iterator[ReportTrend]:
    watched = plan.in_the_field()
    plans = (history.approval(number).plan for number in sorted({each.plan for each in windows}))
    metrics = {metric.name: metric for each in plans for metric in field_metrics(each)}
    for version in dict.fromkeys(each.version.version for each in windows):
        # Where a window was audited again, as outcomes came in, the last audit speaks for it.
        by_day = {
            each.look.window.until: {} if _is_small(each.look.predictions) else each.assessment.metrics
            for each in windows
            if each.look and each.version.version == version
        }
        for name in dict.fromkeys((*(each.metric for each in watched.criteria), *_ALWAYS_DRAWN)):
            points = tuple(
                (day, found[name]) for day, found in by_day.items() if name in found and not _is_small(found[name].n)
            )
            if name in metrics and any(estimate.value is not None for _, estimate in points):
                limits = (each.limit(metrics[name].better) for each in watched.criteria if each.metric == name)
                title = metrics[name].title
                yield ReportTrend(
                    version=version, metric=name, title=title, limits=tuple(dict.fromkeys(limits)), points=points
                )


def _troubles(alerts: Sequence[Alert], period: Period) -> Iterator[Trouble]:
    for each in alerts:
        if each.key.partition(" ")[0] in _STOPPAGES:
            since = datetime.fromisoformat(each.raised_at)
            until = datetime.fromisoformat(each.resolved_at) if each.resolved_at else None
            if since.date() <= period.until and (until is None or until.date() >= period.since):
                yield Trouble(title=headline(each.title, each.model), since=since, until=until)


def days_with_data(installation: Installation, model: str, period: Period) -> dict[str, set[date]]:
    """By version."""
    import pyarrow as pa

    with installation.database.reading() as connection:
        versions = connection.scalars(select(batches.c.version).filter_by(model=model).distinct()).all()
    found: dict[str, set[date]] = {}
    for version in sorted(versions, key=natural_key):
        for batch in open_rows(installation, model, version).read([field_rows.TIME], period.since, period.until):
            days = batch.column(field_rows.TIME).cast(pa.date32()).unique().to_pylist()
            found.setdefault(version, set()).update(days)
    return found


def _of_unrecorded_use(in_use: Mapping[str, set[date]], recorded: Mapping[str, set[date]]) -> Iterator[str]:
    extra = {version: len(days - recorded.get(version, set())) for version, days in in_use.items()}
    if named := [f"version {version} on {days:,}" for version, days in extra.items() if days]:
        yield (
            "Predictions were made on days when no use was recorded, and these count as days of use: "
            f"{wording.listing(named, most=5)}."
        )


def _of_edges(windows: Sequence[Decision], period: Period) -> Iterator[str]:
    judged = [(each.verdict, each.look.window, each.look.outcomes or each.look.window) for each in windows if each.look]
    failed = [days for verdict, window, days in judged if verdict == "fail" and window.until <= period.until]
    if early := sum(days.since < period.since for days in failed):
        yield f"Of the monitoring audits that failed, {early:,} also judged days before the period."
    last = max((window.until for _, window, _ in judged if window.until <= period.until), default=None)
    if last and last < period.until and any(window.until > period.until for _, window, _ in judged):
        yield f"The days after {last} were judged together with later ones. Those results are in the next period."


def _of_alias(history: History, period: Period) -> Iterator[str]:
    for first in history.aliased[:1]:
        if first.at.date() > period.since:
            yield (
                f"vigil first saw the registry's alias “{first.alias}” on {first.at:%Y-%m-%d}, on version "
                f"{first.version}. Use that only the alias showed before then is not counted, nor are its gaps."
            )


def _caveats(
    history: History,
    period: Period,
    plans: Sequence[PlanLine],
    decisions: Sequence[Decision],
    in_use: set[str],
    kept_since: date,
    role: str,
) -> Iterator[str]:
    windows = [each for each in decisions if each.look]
    if all(each.verdict == "invalid" for each in windows):
        yield "No production data were audited: no valid monitoring audit ended in this period."
    if not plans:
        yield f"No plan had been approved by the period's end. The first was on {history.approvals[0].at:%Y-%m-%d}."
    if period.until >= now().date():
        yield "The period's last day had not ended when this was written."
    if any(each.version.simulated for each in decisions):
        yield "Some versions are marked as simulated. Their results say nothing about a real product."
    if any(each.look and each.look.simulated for each in windows):
        yield "Some field rows are marked as simulated. The figures that rest on them say nothing about real patients."
    if loosened := [str(each.number) for each in plans if each.loosenings]:
        yield f"Amendments made passing easier, or may have (plan {', '.join(loosened)})."
    if any(each.review for each in decisions):
        yield "Some verdicts follow overrulings or labelling. Each is listed with the verdict that was measured."
    if unrecorded := sorted({each.version.version for each in windows} - in_use):
        yield f"Version {', '.join(unrecorded)} was monitored but not recorded as in use, so its gaps are not counted."
    if in_use and period.since < kept_since:
        yield f"Field rows from before {kept_since} have been erased, so earlier days without data are not known."
    yield "Days of use are those recorded by a release or by the registry's alias, and those with a prediction."
    if role == "deployer":
        yield "This is a deployer's account of its own use. The manufacturer's surveillance and reports are not in it."
    else:
        yield (
            "Complaints, incident reports, the literature, clinical follow-up, sales and the weighing of benefit and "
            "risk are not here. This is input to a surveillance report, and does not replace one."
        )
