"""Writing a model's periodic report, on request or when the plan's schedule says."""

from datetime import date, timedelta
from pathlib import PurePosixPath

from compliance.events import ReportSeal
from compliance.history import History
from compliance.monitoring import Period
from evidence.errors import InputError, NotFound
from evidence.records import sha256
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.stores.objects import Stored
from flows.steps import people
from flows.steps.custody.keys import sealer_of
from flows.steps.lookup import known_history
from flows.steps.names import new_id, slug
from flows.steps.periodic.filing import file_pending, is_pending, set_aside
from flows.steps.site import Site
from flows.steps.watching.alias_use import note_alias

LONGEST = 3660
"""Days."""


def period_of(since: str, until: str) -> Period:
    first, last = _day(since, "From"), _day(until, "To")
    if last < first:
        raise InputError("The period", "it ends before it begins", "Give the first day, and then the last.")
    if last > now().date():
        raise InputError("The period", "it ends in the future", f"End it on {now():%Y-%m-%d} (UTC) at the latest.")
    if (last - first).days >= LONGEST:
        raise InputError("The period", f"it is longer than the limit of {LONGEST:,} days", "Write several reports.")
    return Period(since=first, until=last)


def write_report(site: Site, model: str, period: Period, *, by: str) -> ReportSeal:
    by = people.person(by)
    known_history(site, model)
    with site.leases.hold(f"report {model}") as lease:
        resumed = file_pending(site, lease, model)
        if resumed and (resumed.period, resumed.by) == (period, by):
            return resumed
        return _write(site, lease, model, period, by)


def report_if_due(site: Site, model: str) -> ReportSeal | None:
    if not (is_pending(site, model) or due_period(site.history(model), now().date())):
        return None
    with site.leases.hold(f"report {model}") as lease:
        resumed = file_pending(site, lease, model)
        period = due_period(site.history(model), now().date())
        return _write(site, lease, model, period, None) if period else resumed


def due_period(history: History, today: date) -> Period | None:
    """Periods follow each other from the first plan that asked for them. Those that were missed become one."""
    plan = history.approvals[-1].plan
    if (length := plan.schedule.report) is None:
        return None
    ends = [each.period.until for each in history.reports if each.by is None]
    began = next(each.at.date() for each in history.approvals if each.plan.schedule.report)
    since = ends[-1] + timedelta(1) if ends else began
    # The last days' field audit comes after them, and without it they would be reported as a gap.
    grace = plan.monitoring.every if plan.monitoring else 0
    whole = min((today - since).days - grace, LONGEST) // length
    return Period(since=since, until=since + timedelta(whole * length - 1)) if whole > 0 else None


def fetch_report(site: Site, history: History, report: str) -> tuple[str, bytes]:
    """Its file's name, and its bytes as checked against the ledger."""
    for each in history.reports:
        if each.report == report:
            return PurePosixPath(each.file.key).name, site.vault.read(each.file)
    raise NotFound(report[:60], "this model has no such report", "The model's page and `vigil reports` list them.")


def _write(site: Site, lease: Lease, model: str, period: Period, by: str | None) -> ReportSeal:
    from compliance.periodic.rendering import render_report  # slow to import, and most often nothing is due
    from compliance.seal.sealing import seal
    from flows.steps.periodic.facts import compile_report

    sealer, name = sealer_of(site), new_id()
    note_alias(site, site.history(model))
    report = compile_report(site, model, period, name=name, by=by, sealer=sealer)
    sealed = seal(render_report(report), sealer, site.settings.timestamp_url)
    key = f"{slug(model)}/reports/{slug(model)}-report-{period.since}-to-{period.until}-{name}.pdf"
    file = Stored(key=key, sha256=sha256(sealed), size=len(sealed))
    entry = ReportSeal(report=name, period=period, at=now(), by=by, headline=report.headline, file=file)
    set_aside(site, model, entry, sealed)
    filed = file_pending(site, lease, model)
    assert filed
    return filed


def _day(text: str, place: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(place, "this is not a day", "Write it as year, month and day, like 2026-03-31.") from None
    if day.year < 2000:
        raise InputError(place, "it lies before the year 2000", "Check the year.")
    return day
