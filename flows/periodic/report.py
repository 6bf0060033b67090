"""Writing and filing a model's periodic report, on request or when the plan's schedule says."""

from datetime import date, timedelta
from pathlib import PurePosixPath

from compliance.plan.monitoring import Period
from compliance.records.events import ReportSeal
from compliance.records.history import History
from evidence.errors import InputError, NotFound
from evidence.records import digest, sha256
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.stores.objects import Stored
from flows import people
from flows.installation import Installation
from flows.lookup import known_history
from flows.names import new_id, slug
from flows.pipeline.clearance import note_alias
from flows.pipeline.keys import sealer_of

LONGEST = 3660
"""Days."""
_PENDING = "reporting/"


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
    with installation.leases.hold(f"report {model}") as lease:
        resumed = file_pending(installation, lease, model)
        if resumed and (resumed.period, resumed.by) == (period, by):
            return resumed
        return _write(installation, lease, model, period, by)


def is_due(installation: Installation, model: str) -> bool:
    """Whether a report's period has ended, or a sealed report waits to be filed."""
    return is_pending(installation, model) or due_period(installation.history(model), now().date()) is not None


def report_if_due(installation: Installation, model: str) -> ReportSeal | None:
    if not is_due(installation, model):
        return None
    with installation.leases.hold(f"report {model}") as lease:
        resumed = file_pending(installation, lease, model)
        period = due_period(installation.history(model), now().date())
        return _write(installation, lease, model, period, None) if period else resumed


def due_period(history: History, today: date) -> Period | None:
    """The period whose report is due. They follow on from the first plan that asked, and missed ones become one."""
    plan = history.approvals[-1].plan
    if (length := plan.schedule.report) is None:
        return None
    ends = [each.period.until for each in history.reports if each.by is None]
    began = next(each.at.date() for each in history.approvals if each.plan.schedule.report)
    since = ends[-1] + timedelta(1) if ends else began
    # The last days' monitoring audit comes after them, and without it they would be reported as a gap.
    grace = plan.monitoring.every if plan.monitoring else 0
    whole = min((today - since).days - grace, LONGEST) // length
    return Period(since=since, until=since + timedelta(whole * length - 1)) if whole > 0 else None


def fetch_report(installation: Installation, history: History, report: str) -> tuple[str, bytes]:
    """A report's file name, and its bytes as checked against the ledger."""
    for each in history.reports:
        if each.report == report:
            return PurePosixPath(each.file.key).name, installation.vault.read(each.file)
    raise NotFound(report[:60], "this model has no such report", "The model's page and `vigil reports` list them.")


def _write(installation: Installation, lease: Lease, model: str, period: Period, by: str | None) -> ReportSeal:
    from compliance.reports.drawing.rendering import render_report  # slow to import, and most often nothing is due
    from compliance.seal.sealing import seal
    from flows.periodic.facts import compile_report

    sealer, name = sealer_of(installation), new_id()
    note_alias(installation, installation.history(model))
    report = compile_report(installation, model, period, name=name, by=by, sealer=sealer)
    sealed = seal(render_report(report), sealer, installation.settings.timestamp_url)
    key = f"{slug(model)}/reports/{slug(model)}-report-{period.since}-to-{period.until}-{name}.pdf"
    file = Stored(key=key, sha256=sha256(sealed), size=len(sealed))
    entry = ReportSeal(report=name, period=period, at=now(), by=by, headline=report.headline, file=file)
    set_aside(installation, model, entry, sealed)
    filed = file_pending(installation, lease, model)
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


def set_aside(installation: Installation, model: str, entry: ReportSeal, sealed: bytes) -> None:
    """Keep a sealed report until it is filed: a file in the vault that the ledger lacks looks like a cut ledger."""
    installation.keep(sealed)
    installation.workspace.put(_key(model), entry.model_dump_json().encode())


def is_pending(installation: Installation, model: str) -> bool:
    return installation.workspace.get(_key(model)) is not None


def file_pending(installation: Installation, lease: Lease, model: str) -> ReportSeal | None:
    """File the model's report that was set aside, if there is one. It can be repeated."""
    if (data := installation.workspace.get(_key(model))) is None:
        return None
    pending = ReportSeal.model_validate_json(data)
    filed = next((each for each in installation.history(model).reports if each.report == pending.report), None)
    if filed is None:
        sealed = installation.kept(pending.file.sha256, f"the periodic report {pending.report}")
        stored = installation.vault.put(pending.file.key, sealed, retain_until=installation.retain_until())
        filed = pending.model_copy(update={"file": stored})
        with installation.database.writing() as connection:
            lease.confirm(connection)
            filed.append(connection, model, subject=filed.report)
    installation.workspace.delete(_key(model))
    installation.discard(pending.file.sha256)
    return filed


def pending_reports(installation: Installation) -> set[str]:
    """The vault's keys for reports that were sealed, and cut short before they reached the ledger."""
    found = (installation.workspace.get(key) for key in installation.workspace.keys(_PENDING))
    return {ReportSeal.model_validate_json(data).file.key for data in found if data}


def _key(model: str) -> str:
    return _PENDING + digest(model)
