"""Who the ledger says did something, and the reason that they gave."""

from sqlalchemy import select

from evidence.errors import InputError
from evidence.records.versions import clean_name
from evidence.stores.schema.accounts import accounts
from flows.installation import Installation

REASON_LIMIT = 2000


def person(name: str) -> str:
    """A person's name, as the ledger may hold it."""
    try:
        return clean_name(name)
    except ValueError:
        raise InputError("--by", "this is not a name", "Give the person's name, on one line.") from None


def any_accounts(installation: Installation) -> bool:
    with installation.database.reading() as connection:
        return connection.scalar(select(accounts.c.username).limit(1)) is not None


def stated_reason(text: str | None, place: str = "--reason") -> str | None:
    """A reason on one line, or `None` if it is empty."""
    if text and len(text) > REASON_LIMIT:
        raise InputError(place, f"over the limit of {REASON_LIMIT:,} characters", "Shorten it, or cite a document.")
    return " ".join((text or "").encode(errors="replace").decode().split()) or None
