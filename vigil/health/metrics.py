"""The installation's state in figures, for those who monitor the monitor."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, func, select

from evidence.settings import Settings
from evidence.stores import marks
from evidence.stores.schema import alerts, ledger
from flows.alerts import incidents
from flows.alerts.delivery import unheard
from flows.installation import Installation
from flows.pipeline import runs


@dataclass(frozen=True)
class ServiceMetrics:
    decisions: int
    dossiers: int
    alerts: int
    undelivered: int
    unacknowledged: int
    under_way: list[datetime]
    """When each unfinished audit was taken in."""
    troubles: Counter[str]
    last_poll: datetime | None
    certificate_expires: datetime | None


def troubles(connection: Connection, settings: Settings) -> Counter[str]:
    """How many there are of each kind. Each alert that has reached nobody is one."""
    return Counter(incidents.lasting(connection)) + Counter(delivery=len(unheard(connection, settings)))


def read_metrics(installation: Installation) -> ServiceMetrics:
    with installation.database.reading() as connection:

        def count(condition: ColumnElement[bool]) -> int:
            return connection.scalar(select(func.count()).where(condition)) or 0

        poll, certificate = marks.get(connection, "poll"), marks.get(connection, "certificate")
        return ServiceMetrics(
            decisions=count(ledger.c.kind == "decision"),
            dossiers=count(ledger.c.kind == "seal"),
            alerts=count(alerts.c.id.is_not(None)),
            undelivered=count(alerts.c.delivered_at.is_(None)),
            unacknowledged=count(alerts.c.acknowledged_at.is_(None)),
            under_way=[run.at for run in runs.under_way(connection)],
            troubles=troubles(connection, installation.settings),
            last_poll=poll.at if poll else None,
            certificate_expires=datetime.fromisoformat(certificate.value) if certificate else None,
        )
