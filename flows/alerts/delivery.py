"""Draining the outbox, and saying which alerts have reached nobody."""

from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import Connection, exists, select

from compliance.alerts import service_notices
from compliance.alerts.sending import AlertAddress, mailbox
from evidence.errors import InputError
from evidence.settings import Settings
from evidence.stores import marks, outbox
from evidence.stores.database import now
from evidence.stores.outbox import Alert
from evidence.stores.schema.accounts import accounts
from evidence.stores.schema.outbox import alerts, deliveries, reminders
from flows.alerts import incidents
from flows.installation import Installation

_STILL_SERVED = timedelta(minutes=10)


def alert_targets(settings: Settings) -> list[AlertAddress]:
    return [AlertAddress(url, number) for number, url in enumerate(settings.alert_urls, 1)]


def escalation_targets(settings: Settings) -> list[AlertAddress]:
    numbered = enumerate(settings.escalation_urls, 1)
    return [AlertAddress(url, number, "VIGIL_ESCALATION_URLS") for number, url in numbered]


def portal_address(installation: Installation) -> str | None:
    """Where links lead: the public address, or else that of a service that is running."""
    with installation.database.reading() as connection:
        served = marks.get(connection, "portal")
    address = installation.settings.public_url or (
        served.value if served and now() - served.at < _STILL_SERVED else None
    )
    return address and address.rstrip("/")


def deliver_alerts(installation: Installation) -> list[str]:
    """Send each open alert to each target that has not had it, and describe what is still undelivered."""
    if not (undelivered := _undelivered(installation)):
        return []
    usual, further = alert_targets(installation.settings), escalation_targets(installation.settings)
    if not usual and not any(_in_person(installation, alert) for alert in undelivered):
        return [f"{_count(len(undelivered))} recorded but not sent, as VIGIL_ALERT_URLS is not set."]
    waiting: dict[str, int] = {}
    portal = portal_address(installation)
    with installation.leases.hold("outbox"):
        for alert in (tried := _undelivered(installation)):
            targets = [*usual, *(further if usual and alert.urgent else ()), *_in_person(installation, alert)]
            if not targets:
                continue
            with installation.database.reading() as connection:
                reached = set(outbox.reached(connection, alert))
            for target in targets:
                identity = installation.pseudonyms.of(target.url)  # an address may hold a token
                if identity in reached:
                    continue
                # A dead target costs a few time-outs, and one alert that it rejects does not block the rest.
                if waiting.get(target.name, 0) < 3 and target.send(service_notices.as_sent(alert, portal)):
                    reached.add(identity)
                    with installation.database.writing() as connection:
                        outbox.note_delivery(connection, alert, identity)
                else:
                    waiting[target.name] = waiting.get(target.name, 0) + 1
            if all(installation.pseudonyms.of(target.url) in reached for target in targets):
                with installation.database.writing() as connection:
                    outbox.close(connection, alert)
        if waiting:
            with installation.database.writing() as connection:
                marks.put(connection, "last alert tried", str(tried[-1].id))
    return [f"{_count(count)} undelivered to {name}, and will be sent again." for name, count in waiting.items()]


def unheard(connection: Connection, settings: Settings) -> list[datetime]:
    """When each alert that could reach nobody was raised, oldest first.

    This is worked out and not recorded as an incident, whose own alert would reach nobody either. It ends when
    each alert has reached one address, has been acknowledged, or tells of an incident that is over.
    """
    waiting = select(alerts.c.raised_at).filter_by(delivered_at=None, acknowledged_at=None, resolved_at=None)
    waiting = waiting.where(*(~exists().where(table.c.alert == alerts.c.id) for table in (deliveries, reminders)))
    if settings.alert_urls:  # one that was raised a moment ago is on its way
        tried = int(mark.value) if (mark := marks.get(connection, "last alert tried")) else 0
        overdue = alerts.c.raised_at <= (now() - incidents.blip(settings)).isoformat()
        waiting = waiting.where((alerts.c.id <= tried) | overdue)
    return list(map(datetime.fromisoformat, connection.scalars(waiting.order_by(alerts.c.id)).all()))


def of_unheard(count: int, settings: Settings) -> str:
    """The sentence which says that so many alerts have reached nobody."""
    why = "no alert address has taken " + ("it" if count == 1 else "them")
    have = "1 alert has" if count == 1 else f"{count:,} alerts have"
    return f"{have} reached nobody: {why if settings.alert_urls else 'no alert address is set'}."


def _in_person(installation: Installation, alert: Alert) -> list[AlertAddress]:
    """The mailbox of whom it is for, as their account now gives it."""
    if not (alert.recipient and (url := installation.settings.mail_url)):
        return []
    with installation.database.reading() as connection:
        email = connection.scalar(select(accounts.c.email).filter_by(username=alert.recipient, disabled=False))
    with suppress(InputError):  # which `vigil doctor` reports, and must not hold up the other addresses
        return [mailbox(url, email)] if email else []
    return []


def _undelivered(installation: Installation) -> list[Alert]:
    with installation.database.reading() as connection:
        return outbox.listed(connection, undelivered=True)


def _count(alerts: int) -> str:
    return "1 alert is" if alerts == 1 else f"{alerts} alerts are"
