"""Alerts and their follow-up cases, as people read them."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Row, select

from compliance.records.cases import Case
from evidence.errors import IntegrityError, NotFound, without_folders
from evidence.records import Record
from evidence.stores import outbox
from evidence.stores.outbox import headline
from evidence.stores.schema import alerts
from flows.installation import Installation
from vigil.accounts.directory import all_accounts
from vigil.follow_up.cases import all_cases
from vigil.queries.paging import Page, Search, Words

State = Literal["open", "acknowledged", "over"]

IS_OPEN = alerts.c.acknowledged_at.is_(None) & alerts.c.resolved_at.is_(None)
_STATES = {
    "open": IS_OPEN,
    "acknowledged": alerts.c.acknowledged_at.is_not(None),
    "over": alerts.c.acknowledged_at.is_(None) & alerts.c.resolved_at.is_not(None),
}


class AlertSearch(Search):
    state: State | None = None
    model: Words | None = None
    audit: Words | None = None


class AlertRow(Record):
    id: int
    state: State = Field(description="`over` means that its cause ended before anyone acknowledged it.")
    title: str
    body: str
    model: str | None
    audit: str | None
    raised_at: datetime
    delivered_at: datetime | None
    escalated_at: datetime | None
    resolved_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    note: str | None


def find_alerts(installation: Installation, search: AlertSearch) -> Page[AlertRow]:
    """A page of alerts: the open ones first, and then the newest."""
    query = select(alerts.c.id).filter_by(**search.model_dump(include={"model", "audit"}, exclude_none=True))
    query = query.where(*([_STATES[search.state]] if search.state else [])).order_by(IS_OPEN.desc(), alerts.c.id.desc())
    with installation.database.reading() as connection:

        def read(row: Row[Any]) -> AlertRow:
            return _row(connection.execute(alerts.select().filter_by(id=row.id)).one())

        if not search.q:
            return search.select(connection, query, read)
        # Here and not in SQL, as SQLite folds the case of ASCII alone.
        texts = query.add_columns(alerts.c.title, alerts.c.body, alerts.c.note, alerts.c.acknowledged_by)
        return search.of([row for row in connection.execute(texts) if search.finds(*row[1:])]).map(read)


def find_alert(installation: Installation, alert_id: int) -> AlertRow:
    with installation.database.reading() as connection:
        if (alert := outbox.find(connection, alert_id)) is None:
            raise NotFound(f"Alert {alert_id}", "there is no such alert", "Look for it in the list of alerts.")
    return _row(alert)


def _row(alert: Any) -> AlertRow:
    state = "acknowledged" if alert.acknowledged_at else "over" if alert.resolved_at else "open"
    kept = {name: getattr(alert, name) for name in AlertRow.model_fields if name != "state"}
    worded = {"title": headline(alert.title, alert.model), "body": without_folders(alert.body)}  # an older one's
    return AlertRow(**kept | worded | {"state": state, "model": alert.model or None})


class FollowUpSearch(Search):
    state: Literal["open", "closed"] | None = None
    model: Words | None = None


def find_cases(installation: Installation, search: FollowUpSearch) -> Page[Case]:
    names = {each.username: each.name for each in all_accounts(installation)} if search.q else {}

    def shown(case: Case) -> bool:
        texts = (case.source.title, case.model, case.owner, names.get(case.owner), *(step.text for step in case.steps))
        fits = search.state in {None, "closed" if case.closed_at else "open"} and search.model in {None, case.model}
        return fits and search.finds(*texts)

    return search.of(list(filter(shown, all_cases(installation))))


def open_cases(installation: Installation) -> list[Case] | None:
    """The open follow-up cases, or `None` if their entries are damaged, which must not cost the first page."""
    with suppress(IntegrityError):
        return [case for case in all_cases(installation) if not case.closed_at]
    return None
