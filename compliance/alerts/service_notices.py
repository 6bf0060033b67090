"""What is said when the monitoring itself is in trouble, and around an alert when it is sent or repeated."""

from collections.abc import Sequence
from datetime import datetime

from evidence.stores.outbox import Alert, Notice

_DIGEST_LINES = 20
_UNWATCHED = "New versions are not audited meanwhile."


def as_sent(alert: Alert, portal: str | None) -> Notice:
    """Links are added on sending, since the portal may move."""
    lines = [alert.body]
    if alert.resolved_at and alert.resolved_at != alert.raised_at:
        lines += [f"This was over at {_time(alert.resolved_at)}."]
    if portal:
        lines += ["", f"Read the audit: {portal}/audits/{alert.audit}"] if alert.audit else [""]
        match alert.key.split():
            case ["case", number, *_]:
                lines += [f"Open the case: {portal}/follow-up/{number}"]
            case ["rejection", proposal]:
                lines += [f"Read the reason: {portal}/proposals/{proposal}"]
        lines += [f"Acknowledge: {portal}/alerts/{alert.id}"] if alert.resolved_at != alert.raised_at else []
    return Notice(alert.title, "\n".join(lines), urgent=alert.urgent and not alert.resolved_at)


def of_reminder(alerts: Sequence[Alert], portal: str | None, *, escalated: bool) -> Notice:
    """One message, however many alerts are waiting."""
    word = "Escalated" if escalated else "Reminder"
    if len(alerts) == 1:
        lead = f"Nobody has acknowledged this alert, raised at {_time(alerts[0].raised_at)}."
        return Notice(f"{word}: {alerts[0].title}", f"{lead}\n\n{as_sent(alerts[0], portal).body}")
    lines = [
        f"{alert.title} (raised at {_time(alert.raised_at)})" + (f" {portal}/alerts/{alert.id}" if portal else "")
        for alert in alerts[:_DIGEST_LINES]
    ]
    lines += [f"And {len(alerts) - _DIGEST_LINES} more."] if len(alerts) > _DIGEST_LINES else []
    return Notice(f"{word}: vigil: {len(alerts)} alerts are not acknowledged", "\n".join(lines))


def of_registry(problem: str) -> Notice:
    return _notice("the registry cannot be read", problem, _UNWATCHED)


def of_database(since: datetime, problem: str) -> Notice:
    lost = "Nothing is audited or recorded meanwhile, and the portal is down."
    return _notice("the database is away", f"It has not answered since {_time(since)}.", problem, lost)


def of_watcher(what: str) -> Notice:
    again = "It is being started again, and an unfinished audit resumes. See the service's log."
    return _notice("the watcher stopped", f"The process that polls the registry and runs audits {what}.", again)


def of_idle_workers() -> Notice:
    remedy = "Check that a worker is running, and that the work pool is not paused."
    return _notice("no worker is taking audits", "Audits are waiting, and none is being worked on.", remedy)


def of_lost_worker(model: str, version: str, audit: str) -> Notice:
    lead = f"The worker that had audit {audit} stopped without a word."
    return _notice(f"{model} version {version}: a worker was lost", lead, "The audit is handed out again, and resumes.")


def of_refused_worker(problem: str) -> Notice:
    return _notice("a worker was refused", problem)


def of_overdue(model: str, version: str, audit: str, since: datetime) -> Notice:
    lead = f"Audit {audit} was taken in at {_time(since)} and has no dossier yet."
    remedy = "If it was started with `vigil audit` and stopped, run that command again."
    return _notice(f"{model} version {version}: audit overdue", lead, remedy)


def of_certificate(expires: datetime) -> Notice:
    lead = f"The certificate that seals dossiers, or one above it, expires at {_time(expires)}."
    then = "No audit runs after that. Replace it on every machine; dossiers sealed until then still verify."
    return _notice("the seal's certificate is about to expire", lead, then)


def of_unusable_certificate(problem: str) -> Notice:
    return _notice("the seal's certificate cannot be used", problem, _UNWATCHED)


def of_alias(model: str, problem: str) -> Notice:
    lead = "The plan's release alias may be on a version that is not the latest cleared one."
    return _notice(f"{model}: the release alias could not be set", lead, problem)


def of_job(name: str, problem: str) -> Notice:
    return _notice(f"the job “{name}” keeps failing", problem)


def _notice(title: str, *lines: str) -> Notice:
    return Notice(f"vigil: {title}", "\n".join(lines))


def _time(at: datetime | str) -> str:
    return f"{datetime.fromisoformat(at) if isinstance(at, str) else at:%Y-%m-%d %H:%M} UTC"
