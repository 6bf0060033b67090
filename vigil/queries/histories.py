"""A model's history for a page. Years of audits take a while to parse, so the latest few are kept."""

from functools import lru_cache

from sqlalchemy import select

from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.snapshot import snapshot
from evidence.errors import NotFound
from evidence.records.versions import respell
from evidence.stores import marks
from evidence.stores.schema import ledger
from flows.installation import Installation
from flows.lookup import model_of
from vigil.accounts.access_log import KINDS


def model_history(installation: Installation, model: str, *, afresh: bool = False) -> History:
    """A model's history. It is shared, so leave it as it is. Ask `afresh` where a release rests on it."""
    model = respell(model)
    if model and model.isprintable():
        history = installation.history(model) if afresh else _up_to(installation, model, _state(installation, model))
        if history.approvals:
            return history
    raise NotFound(model, "no plan has been approved for a model of this name", "The first page lists all models.")


def decided(installation: Installation, audit: str, *, afresh: bool = False) -> tuple[History, Decision]:
    model = model_of(installation, audit)
    if model and (decision := (history := model_history(installation, model, afresh=afresh)).decision(audit)):
        return history, decision
    raise NotFound(audit, "no finished audit has this id", "Look for it in the list of audits.")


def _state(installation: Installation, model: str) -> tuple[object, ...]:
    telling = select(ledger.c.hash).where(ledger.c.model == model, ledger.c.kind.not_in(KINDS))
    with installation.database.reading() as connection:
        hashed: str | None = connection.scalar(telling.order_by(ledger.c.position.desc()).limit(1))
        return hashed, marks.get(connection, "ledger damage")


@lru_cache(maxsize=16)
def _up_to(installation: Installation, model: str, state: tuple[object, ...]) -> History:
    """An entry's hash stands for all before it, until damage is found."""
    return snapshot(installation.history(model))
