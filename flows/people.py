"""Who the ledger says did something, and the reason that they gave."""

from unicodedata import category

from sqlalchemy import Connection, select

from compliance.records.events import one_line
from evidence.errors import InputError
from evidence.records.versions import clean_name
from evidence.stores import ledger
from evidence.stores.schema.accounts import accounts
from flows.installation import Installation

REASON_LIMIT = 2000
ACCOUNT_CHANGE = "account"
"""The kind of ledger entry."""


def person(name: str) -> str:
    """A person's name, as the ledger may hold it."""
    try:
        return clean_name(name)
    except ValueError:
        raise InputError("--by", "this is not a name", "Give the person's name, on one line.") from None


def first_account(connection: Connection) -> int | None:
    """Its position in the ledger. Until then nobody could sign."""
    return min((each.position for each in ledger.entries(connection, kind=ACCOUNT_CHANGE)), default=None)


def any_accounts(installation: Installation) -> bool:
    with installation.database.reading() as connection:
        return connection.scalar(select(accounts.c.username).limit(1)) is not None


def stated_text(text: str | None, place: str) -> str | None:
    """What someone wrote, with its line breaks, or `None` if it is empty."""
    lines = _within_limit(text, place).splitlines()
    printable = ("".join(" " if category(each) == "Cc" else each for each in line) for line in lines)
    return "\n".join(map(one_line, printable)).strip() or None


def stated_reason(text: str | None, place: str = "--reason") -> str | None:
    """A reason on one line, or `None` if it is empty."""
    return one_line(_within_limit(text, place)) or None


def _within_limit(text: str | None, place: str) -> str:
    text = (text or "").replace("\r\n", "\n")  # a browser counts a line break as one character, and sends two
    if len(text) > REASON_LIMIT:
        raise InputError(place, f"over the limit of {REASON_LIMIT:,} characters", "Shorten it, or cite a document.")
    return text.encode(errors="replace").decode()
