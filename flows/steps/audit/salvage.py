"""The replies of an audit that an outage made invalid, kept so that the automatic retry need not pay for them again."""

from datetime import timedelta

from sqlalchemy import Connection

from compliance.events import Decision
from compliance.history import History
from compliance.standing import AFTER_OUTAGE
from evidence.schema import journal
from evidence.stores.database import now
from evidence.stores.journal import Entry, erase

FRESH_FOR = timedelta(days=1)
"""After a longer outage the exam is sat anew, since the address may by then serve another model."""


def is_worth_keeping(history: History, decision: Decision) -> bool:
    """Only a version's last attempt is ever tried again. Its replies may date from the first in a row of retries."""
    attempts = history.attempts.get(decision.version.version)
    if not (decision.outage and attempts and attempts[-1].audit == decision.audit):
        return False
    first = next((each for each in reversed(attempts) if each.reason != AFTER_OUTAGE), decision)
    return now() - first.at < FRESH_FOR


def hand_on(connection: Connection, history: History, version: str, audit: str) -> None:
    """Give a retry the last attempt's replies. Calls that got none stay behind, and so does what they cost."""
    last = history.latest(version)
    if last is None or last.plan != len(history.approvals) or not is_worth_keeping(history, last):
        return
    rows = connection.execute(journal.select().filter_by(audit=last.audit))
    answered = [{**row._mapping, "audit": audit} for row in rows if Entry.model_validate_json(row.reply).reply]
    if answered:
        connection.execute(journal.insert(), answered)


def erase_the_rest(connection: Connection, history: History) -> None:
    for decision in history.decisions:
        if decision.outage and not is_worth_keeping(history, decision):
            erase(connection, decision.audit)
