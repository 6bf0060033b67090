"""Keeping the summary tables level with the ledger.

Whoever reads them first catches them up, so a write by any process shows at once and no writer need know of them.
They serve lists alone: a verdict that anything rests on is read from the ledger.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

from sqlalchemy import Connection, select

from compliance.records.events import Decision
from compliance.records.history import History
from evidence.errors import IntegrityError
from evidence.stores import ledger, marks
from evidence.stores.ledger import NO_MODEL, Entry
from evidence.stores.schema import ledger as chain
from evidence.stores.schema import summaries
from flows.installation import Installation
from vigil.accounts import access_log
from vigil.plans import proposals
from vigil.queries.entries import TrailEntry, explained
from vigil.queries.field import field_concerns
from vigil.queries.paging import searchable
from vigil.queries.standings import Concern, ModelRow, model_row_of

FORMAT = 8
"""Raise it when a summary's content changes, and each installation builds its own again."""

_BATCH = 1000
_catching_up = threading.Lock()


@contextmanager
def current(installation: Installation) -> Iterator[Connection]:
    """A connection on which the summaries cover all that the ledger held when it was asked for."""
    with installation.database.reading() as connection:
        head = connection.scalar(select(chain.c.position).order_by(chain.c.position.desc()).limit(1)) or 0
        behind = _level(connection) < head
    if behind:
        with _catching_up:  # other threads would only do the same work
            while _advance(installation, head):
                pass
    with installation.database.reading() as connection:
        yield connection


def check_ledger(installation: Installation) -> None:
    """Note what is damaged in the ledger. The summaries were made of it as it was, so any change starts them anew."""
    with installation.database.reading() as connection:
        damage = "\n".join(islice(ledger.broken_links(connection), _BATCH))
        noted = marks.get(connection, "ledger damage")
    if damage != (noted.value if noted else ""):
        with _catching_up, installation.database.writing() as connection:
            marks.put(connection, "ledger damage", damage)
            connection.execute(summaries.mark.delete())


def model_rows(connection: Connection, **equal: str) -> list[ModelRow]:
    return list(map(_parsed, connection.scalars(select(summaries.models.c.body).filter_by(**equal)).all()))


@lru_cache(maxsize=1024)
def _parsed(body: str) -> ModelRow:
    return ModelRow.model_validate_json(body)


def entry_at(connection: Connection, position: int) -> Entry | None:
    row = connection.execute(chain.select().filter_by(position=position)).first()
    return Entry(*row) if row else None


def _level(connection: Connection) -> int:
    """The last entry that is summarised; 0 if the summaries are another release's or another ledger's."""
    mark = summaries.mark
    same = (mark.c.position == chain.c.position) & (mark.c.hash == chain.c.hash) & (mark.c.format == FORMAT)
    return connection.scalar(select(mark.c.position).join(chain, same)) or 0


def _advance(installation: Installation, head: int) -> bool:
    """Summarise one batch, and say whether there may be more. Audits wait for the writing, not for the reading."""
    with installation.database.reading() as connection:
        if (level := _level(connection)) >= head:
            return False
        unread = chain.select().where(chain.c.position > level).order_by(chain.c.position).limit(_BATCH)
        batch = [explained(Entry(*row)) for row in connection.execute(unread)]
        touched = {each.model for each in batch if each.kind not in access_log.KINDS} - {NO_MODEL}
        # A model with entries still to come is summed up then, and so once in a rebuilding.
        to_come = chain.c.position.between(batch[-1].position + 1, head) & chain.c.kind.not_in(access_log.KINDS)
        later = select(chain.c.position).where(to_come).limit(1)
        touched = {name for name in touched if not connection.scalar(later.where(chain.c.model == name))}
    models = [
        {"model": name, "body": row.model_dump_json()} for name in touched if (row := _model_row(installation, name))
    ]
    entries, audits = [_entry_row(each) for each in batch], list(filter(None, map(_audit_row, batch)))
    with installation.database.writing() as connection:
        if _level(connection) != level:
            return True
        for table in (summaries.entries, summaries.audits, summaries.models) if level == 0 else ():
            connection.execute(table.delete())
        connection.execute(summaries.models.delete().where(summaries.models.c.model.in_(touched)))
        for table, rows in ((summaries.entries, entries), (summaries.audits, audits), (summaries.models, models)):
            if rows:
                connection.execute(table.insert(), rows)
        connection.execute(summaries.mark.delete())
        last = batch[-1]
        connection.execute(summaries.mark.insert().values(position=last.position, hash=last.hash, format=FORMAT))
    return True


def _entry_row(entry: TrailEntry) -> dict[str, Any]:
    stated = [value[:200] for value in entry.facts.values() if isinstance(value, str)]
    words = searchable(entry.description, entry.model, entry.kind, *stated)
    return {
        "position": entry.position,
        "day": entry.time[:10],
        "kind": entry.kind,
        "model": entry.model,
        "words": words,
        "person": entry.person,
        "version": entry.version,
        "audit": entry.audit,
    }


def _audit_row(entry: TrailEntry) -> dict[str, Any] | None:
    if entry.kind != Decision.KIND or not entry.intact:
        return None
    try:
        decision = Decision.model_validate_json(entry.body)
    except ValueError:  # its model's row says so
        return None
    if decision.look:  # one a day would bury the audits of versions
        return None
    version = decision.version
    words = searchable(
        decision.audit, entry.model, "version", version.version, decision.verdict, version.change, decision.reason
    )
    return {"position": entry.position, "model": entry.model, "verdict": decision.verdict, "words": words}


def _model_row(installation: Installation, model: str) -> ModelRow | None:
    with installation.database.reading() as connection:
        entries = list(ledger.entries(connection, model=model))
    try:
        history = History.of(model, entries)
        if any(each.plan > len(history.approvals) for each in history.decisions + history.field_decisions):
            raise IntegrityError("The ledger lacks a plan under which it was audited.\nRun `vigil ledger verify`.")
        row = model_row_of(history)
        row = row.model_copy(update={"concerns": (*field_concerns(installation, history), *row.concerns)})
    except IntegrityError as error:  # one model's damage must not hide the others
        return ModelRow(
            model=model, concerns=(Concern(kind="damaged", text=" ".join(str(error).split()), model=model),)
        )
    if proposed := [entry.subject for entry in entries if entry.kind == proposals.Proposal.KIND and entry.subject]:
        proposal, closed = proposals.find(installation, proposed[-1])
        if not closed:
            text = f"Plan {proposal.draft.number}, submitted by {proposal.name}, awaits an officer's approval."
            waiting = Concern(kind="plan", text=text, at=proposal.at, model=model, proposal=proposal.id)
            return row.model_copy(update={"concerns": (*row.concerns, waiting)})
    return row if row.plan else None
