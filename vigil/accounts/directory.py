"""The accounts as they are stored. None is ever deleted, so a username means one person for good."""

import re
import secrets
import unicodedata
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from evidence.errors import InputError, NotFound
from evidence.records import Record, sha256
from evidence.stores.database import now
from evidence.stores.schema.accounts import accounts
from flows.installation import Installation
from vigil.accounts.roles import Person, Role

# ASCII alone, so that no two usernames look alike across alphabets.
USERNAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
UNLOCKED = {"failures": 0, "wrong_codes": 0, "locked_until": None}


class Account(Record):
    """One person's account, as it is stored."""

    username: str
    name: str
    role: Role | None
    """None for someone whom the identity provider knows, but who has been given no role."""
    email: str | None = None
    issuer: str | None = None
    subject: str | None = None
    disabled: bool = False
    password_hash: str | None = Field(default=None, repr=False)
    """With an issuer, the password serves for signing alone."""
    password_set_at: datetime | None = None
    failures: int = 0
    locked_until: datetime | None = None
    link_hash: str | None = Field(default=None, repr=False)
    link_expires_at: datetime | None = None
    unconfirmed: bool = False
    """Whether an admin could be holding it, as no second person has yet said otherwise."""
    unconfirmed_until: datetime | None = None
    """Set while the operator's recovery of it waits to take effect."""
    was_officer: bool = False
    """Whether it could sign before a reset or a change of role."""
    provider_login_at: datetime | None = None
    totp_key: str | None = Field(default=None, repr=False)
    """The second factor. With single sign-on that is the provider's business."""
    totp_step: int = 0
    """Of the last code that was accepted. None up to it works again."""
    wrong_codes: int = 0
    """Kept apart from `failures`, so that a right password alone does not buy more guesses."""

    @property
    def confirmed(self) -> bool:
        return not self.unconfirmed or (self.unconfirmed_until is not None and self.unconfirmed_until <= now())

    def lapsed(self, after: timedelta) -> bool:
        """Whether the identity provider may have dropped this person. It says so only by giving no more logins."""
        return self.issuer is not None and (self.provider_login_at is None or self.provider_login_at + after <= now())

    @property
    def locked(self) -> bool:
        return self.locked_until is not None and self.locked_until > now()

    @property
    def state(self) -> Literal["disabled", "no role", "locked", "invited", "link expired", "unconfirmed", "active"]:
        if self.disabled:
            return "disabled"
        if self.role is None:
            return "no role"
        if self.locked:
            return "locked"
        if self.password_hash or self.issuer:
            return "active" if self.confirmed or self.role == "viewer" else "unconfirmed"
        return "invited" if self.link_expires_at and self.link_expires_at > now() else "link expired"

    @property
    def person(self) -> Person | None:
        """Who this is once logged in, unless the account admits nobody."""
        if self.disabled or self.role is None:
            return None
        return Person(
            username=self.username,
            name=self.name,
            role=self.role,
            via="oidc" if self.issuer else "password",
            confirmed=self.confirmed,
        )


def all_accounts(installation: Installation) -> list[Account]:
    with installation.database.reading() as connection:
        return matching(connection)


def account_named(installation: Installation, username: str) -> Account:
    with installation.database.reading() as connection:
        return named(connection, username)


def matching(connection: Connection, **equal: object) -> list[Account]:
    rows = connection.execute(accounts.select().filter_by(**equal).order_by(accounts.c.username))
    return [Account(**row) for row in rows.mappings()]


def find(connection: Connection, username: str) -> Account | None:
    username = username.strip().lower()
    return next(iter(matching(connection, username=username)), None) if USERNAME.fullmatch(username) else None


def named(connection: Connection, username: str) -> Account:
    if account := find(connection, username):
        return account
    raise NotFound("Username", "there is no such account", "See the list of accounts.", found=username)


def ever_had_an_officer(connection: Connection) -> bool:
    """Whether the first set-up is over. Disabling, resetting or demoting the officers does not bring it back."""
    return any(each.was_officer or (each.role == "officer" and each.confirmed) for each in matching(connection))


def insert(connection: Connection, account: Account) -> None:
    connection.execute(accounts.insert().values(_stored(dict(account))))


def update(connection: Connection, account: Account, **changes: object) -> None:
    connection.execute(accounts.update().filter_by(username=account.username).values(_stored(changes)))


def clean_email(address: str | None) -> str | None:
    address = (address or "").strip()
    if address and not re.fullmatch(r"[\w.+'-]{1,64}@[A-Za-z0-9.-]{1,180}\.[A-Za-z0-9-]{2,63}", address, re.ASCII):
        raise InputError("E-mail", "this is not one e-mail address", "Write it like name@example.org.", found=address)
    return address or None


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def hashed(secret: str) -> str:
    """The digest of a secret. It is enough for 256 random bits; passwords get Argon2."""
    return sha256(secret.encode(errors="replace"))


def _stored(values: dict[str, object]) -> dict[str, object]:
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()}


# Cyrillic and Greek letters, digits and strokes that pass for Latin ones, after Unicode's UTS #39.
_CAPITALS = str.maketrans("АВЕЅІЈКМНОРСТУХΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABESIJKMHOPCTYXABEZHIKMNOPTYX")
_SMALL = str.maketrans("аеѕјорсухԁһԛԝαονρυκ0іιıӏi1|", "aesjopcyxdhqwaovpukolllllll")


def namesake(connection: Connection, name: str) -> Account | None:
    """The account, open or not, whose printed name could be taken for this one on a signature."""
    wanted = _skeletons(name)
    return next((each for each in matching(connection) if _skeletons(each.name) & wanted), None)


def _skeletons(name: str) -> set[str]:
    """The name less case, accents, spaces and punctuation: by the look of its capitals, and by their small letters."""
    plain = unicodedata.normalize("NFKD", name)
    spellings = (each.casefold().translate(_SMALL) for each in (plain, plain.translate(_CAPITALS)))
    return {"".join(filter(str.isalnum, each)).replace("rn", "m").replace("vv", "w") for each in spellings}
