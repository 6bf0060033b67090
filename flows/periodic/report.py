"""Writing and filing a model's periodic report, on request or when the plan's schedule says."""

from datetime import date, timedelta
from typing import TYPE_CHECKING

from compliance.plan.monitoring import Period
from compliance.records.events import ReportSeal
from compliance.records.history import History
from evidence.errors import InputError
from evidence.stores.database import now
from flows import people
from flows.documents import file_pending, is_pending, issue, issue_under, lease_name
from flows.installation import Installation
from flows.lookup import known_history

if TYPE_CHECKING:
    from compliance.reports.documents.content import Draft

LONGEST = 3660
"""Days."""


def period_of(since: str, until: str) -> Period:
    """The period between two days as a user typed them."""
    first, last = _day(since, "From"), _day(until, "To")
    if last < first:
        raise InputError("The period", "it ends before it begins", "Give the first day, and then the last.")
    if last > now().date():
        raise InputError("The period", "it ends in the future", f"End it on {now():%Y-%m-%d} (UTC) at the latest.")
    if (last - first).days >= LONGEST:
        raise InputError("The period", f"it is longer than the limit of {LONGEST:,} days", "Write several reports.")
    return Period(since=first, until=last)


def write_report(installation: Installation, model: str, period: Period, *, by: str) -> ReportSeal:
    """Seal and file a report on request."""
    by = people.person(by)
    known_history(installation, model)
    return issue(installation, model, lambda: _draft(installation, model, period), by=by)


def is_due(installation: Installation, model: str) -> bool:
    """Whether a report's period has ended, or a sealed document waits to be filed."""
    return is_pending(installation, model) or due_period(installation.history(model), now().date()) is not None


def report_if_due(installation: Installation, model: str) -> ReportSeal | None:
    if not is_due(installation, model):
        return None
    with installation.leases.hold(lease_name(model)) as lease:
        resumed = file_pending(installation, lease, model)
        if (period := due_period(installation.history(model), now().date())) is None:
            return resumed
        return issue_under(installation, lease, model, lambda: _draft(installation, model, period), by=None)


def due_period(history: History, today: date) -> Period | None:
    """The period whose report is due. They follow on from the first plan that asked, and missed ones become one."""
    plan = history.approvals[-1].plan
    if (length := plan.schedule.report) is None:
        return None
    ends = [each.period.until for each in history.reports if each.period and each.by is None]
    began = next(each.at.date() for each in history.approvals if each.plan.schedule.report)
    since = ends[-1] + timedelta(1) if ends else began
    # The last days' monitoring audit comes after them, and without it they would be reported as a gap.
    grace = plan.monitoring.every if plan.monitoring else 0
    whole = min((today - since).days - grace, LONGEST) // length
    return Period(since=since, until=since + timedelta(whole * length - 1)) if whole > 0 else None


def _draft(installation: Installation, model: str, period: Period) -> "Draft":
    from compliance.reports.documents.periodic import lay_out  # slow to import, and most often nothing is due
    from flows.periodic.facts import compile_report

    return lay_out(compile_report(installation, model, period))


def _day(text: str, place: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(place, "this is not a day", "Write it as year, month and day, like 2026-03-31.") from None
    if day.year < 2000:
        raise InputError(place, "it lies before the year 2000", "Check the year.")
    return day
