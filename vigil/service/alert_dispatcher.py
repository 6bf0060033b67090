"""Sending alerts as soon as they are raised, and the one alert that cannot wait in the database."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from compliance.alerts import service_notices
from evidence.errors import VigilError
from evidence.stores import outbox
from evidence.stores.database import now
from evidence.stores.ledger import NO_MODEL
from evidence.stores.outbox import Notice
from flows.alerts import incidents
from flows.alerts.delivery import alert_targets, deliver_alerts
from flows.installation import Installation
from vigil.service.log import log

_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 300.0


@dataclass
class _Outage:
    since: datetime
    notice: Notice
    lasted: bool = False
    told: set[str] = field(default_factory=set)


class AlertDispatcher:
    """Drains the outbox, with a growing pause while an address fails."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._newest, self._retry_at, self._pause = 0, 0.0, _FIRST_PAUSE
        self._complaints: list[str] = []
        self._outage: _Outage | None = None

    def round(self) -> None:
        """Cheap enough to call every second."""
        try:
            self._record_outage()
            self._deliver()
        except VigilError as error:
            self._tell_of_outage(error)

    def _deliver(self) -> None:
        with self._installation.database.reading() as connection:
            newest = outbox.newest(connection)
        if newest == self._newest and time.monotonic() < self._retry_at:
            return
        complaints = deliver_alerts(self._installation)
        for complaint in complaints:
            if complaint not in self._complaints:
                log.warning(complaint)
        self._newest, self._complaints = newest, complaints
        self._back_off(failing=bool(complaints))

    def _back_off(self, *, failing: bool) -> None:
        self._pause = min(2 * self._pause, _LONGEST_PAUSE) if failing else _FIRST_PAUSE
        self._retry_at = time.monotonic() + self._pause

    def _tell_of_outage(self, error: VigilError) -> None:
        if self._outage is None:
            log.warning("%s", error)
            self._outage, self._retry_at = _Outage(now(), service_notices.of_database(now(), str(error))), 0.0
        outage = self._outage
        if now() - outage.since < incidents.blip(self._installation.settings) or time.monotonic() < self._retry_at:
            return
        outage.lasted = True
        untold = [target for target in alert_targets(self._installation.settings) if target.url not in outage.told]
        outage.told |= {target.url for target in untold if target.send(outage.notice)}
        self._back_off(failing=bool(untold))

    def _record_outage(self) -> None:
        """Once the database is back it gets the alert too, as delivered to those who have had it."""
        if (outage := self._outage) is None:
            return
        told = [self._installation.pseudonyms.of(url) for url in outage.told]
        key = f"database {outage.since.isoformat()}"
        with self._installation.database.writing() as connection:
            if outage.lasted and outbox.raise_once(connection, key, NO_MODEL, outage.notice):
                alert = outbox.by_key(connection, key)
                outbox.amend(connection, alert, raised_at=outage.since.isoformat(), resolved_at=now().isoformat())
                for identity in told:
                    outbox.note_delivery(connection, alert, identity)
        log.info("The database is back.")
        self._outage = None
