"""API tokens, for pipelines. One acts for its owner, never with more than the owner's role of the moment."""

import secrets
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection

from evidence.errors import InputError, NotFound
from evidence.records import Record
from evidence.records.versions import clean_name
from evidence.stores.database import now
from evidence.stores.schema.accounts import tokens
from flows.installation import Installation
from vigil.accounts import directory
from vigil.accounts.credentials import Refused
from vigil.accounts.directory import Account, hashed, new_secret
from vigil.accounts.events import FailedAttempt, TokenChange
from vigil.accounts.policy import LoginPolicy, enter_stray
from vigil.accounts.roles import GRANTS, Permission, Person, Role, role_named

TOKEN_ROLES: tuple[Role, ...] = ("viewer", "engineer")  # the others add only what must be done in person
DAYS, MOST_DAYS, MOST_TOKENS = 90, 366, 20


class Token(Record):
    id: str
    hash: str
    username: str
    label: str
    role: Role
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None = None
    created_by: str | None = None
    suspended: bool = False
    """Whether its owner must first log in at the provider, or set up a second factor. Only `list_tokens` says."""

    @property
    def in_words(self) -> str:
        """The operator can make one for anybody, and is then named beside whatever it does."""
        return f"token {self.id}" + ("" if self.created_by in (None, self.username) else f", made by {self.created_by}")

    @property
    def state(self) -> Literal["active", "suspended", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at <= now() else "suspended" if self.suspended else "active"


def create_token(installation: Installation, username: str, label: str, role: str, days: int = DAYS, *, by: str) -> str:
    """Make a token, and give its secret, which cannot be had again."""
    granted = role_named(role)
    if not 1 <= days <= MOST_DAYS:
        raise InputError("Days", "a token cannot last that long or that little", f"Give 1 to {MOST_DAYS} days.")
    try:
        label = clean_name(label)
    except ValueError:
        raise InputError("Label", "this is not a label", "Say in a few words what the token is for.") from None
    identifier = secrets.token_hex(4)
    secret = f"vigil_{identifier}_{new_secret()}"
    with installation.database.writing() as connection:
        owner = directory.named(connection, username)
        if (person := _acting_for(owner, by)) is None:
            raise InputError(owner.username, "the account is disabled or has no role", "Choose another owner.")
        if granted == "engineer" and not person.confirmed:
            raise InputError(owner.username, *person.refusal(Permission.SUBMIT))
        if granted not in (open_to := roles_open_to(person)):
            cause = "a token cannot sign, administer or do more than its owner"
            raise InputError("Role", cause, f"Choose {' or '.join(open_to)}.")
        if len(_active(connection, owner)) >= MOST_TOKENS:
            raise InputError(owner.username, f"the account has its limit of {MOST_TOKENS} tokens", "Revoke one.")
        row = {"id": identifier, "hash": hashed(secret), "username": owner.username, "label": label, "role": granted}
        times = {"created_at": now().isoformat(), "expires_at": (now() + timedelta(days=days)).isoformat()}
        row["created_by"] = by
        connection.execute(tokens.insert().values(row | times))
        _change(Token.model_validate(row | times), "created", by).report(connection)
    return secret


def roles_open_to(owner: Person) -> list[Role]:
    return [role for role in TOKEN_ROLES if all(map(owner.may, GRANTS[role]))]


def bearer_of(installation: Installation, secret: str) -> Person | None:
    """Whom a token acts for, if it is still valid."""
    with installation.database.reading() as connection:
        token = next(iter(_matching(connection, hash=hashed(secret))), None)
        if token is None or token.state != "active":
            return None
        account = directory.named(connection, token.username)
    owner = _acting_for(account, token.created_by)
    if owner is None or _is_suspended(token, account, LoginPolicy.of(installation.settings)):
        return None
    role = token.role if token.role in roles_open_to(owner) else owner.role
    return owner.model_copy(update={"role": role, "via": "token", "token": token.in_words})


def confirm_token(installation: Installation, secret: str, *, purpose: str) -> Person:
    """As `bearer_of`, for a command. A refusal is entered in the ledger."""
    if bearer := bearer_of(installation, secret):
        return bearer
    cause = "the token is unknown, expired, suspended or revoked"
    with installation.database.writing() as connection:
        enter_stray(connection, FailedAttempt(purpose=purpose, cause=cause))
    raise Refused("VIGIL_TOKEN", cause, "See `vigil token list`.")


def list_tokens(installation: Installation, username: str | None = None) -> list[Token]:
    policy = LoginPolicy.of(installation.settings)
    with installation.database.reading() as connection:
        whose = {} if username is None else {"username": directory.named(connection, username).username}
        owners = {each.username: each for each in directory.matching(connection, **whose)}
        found = _matching(connection, **whose)
    return [each.model_copy(update={"suspended": _is_suspended(each, owners[each.username], policy)}) for each in found]


def revoke_token(installation: Installation, identifier: str, *, by: str, owner: str | None = None) -> None:
    """End a token. With `owner`, only that account's tokens can be found."""
    with installation.database.writing() as connection:
        found = _matching(connection, id=identifier) if identifier.isascii() and identifier.isalnum() else []
        if not found or owner not in (None, found[0].username):
            raise NotFound("Token", "there is no token with this id", "See the list of tokens.")
        if not found[0].revoked_at:
            _revoke(connection, found[0], by).report(connection)


def revoke_all(connection: Connection, owner: Account, by: str) -> None:
    for token in _active(connection, owner):
        _revoke(connection, token, by).enter(connection)


def _is_suspended(token: Token, owner: Account, policy: LoginPolicy) -> bool:
    """A token that the operator made did not come of the owner's password, and a pipeline has no phone."""
    own = token.created_by in (None, owner.username)
    return owner.lapsed(policy.provider_recheck) or (own and policy.must_enrol(owner))


def _acting_for(owner: Account, maker: str | None) -> Person | None:
    """A token that the operator made says so wherever it acts. It passes for nobody, and so needs no confirmation."""
    if owner.person and maker not in (None, owner.username):
        return owner.person.model_copy(update={"confirmed": True})
    return owner.person


def _matching(connection: Connection, **equal: str) -> list[Token]:
    rows = connection.execute(tokens.select().filter_by(**equal).order_by(tokens.c.created_at.desc(), tokens.c.id))
    return [Token(**row) for row in rows.mappings()]


def _active(connection: Connection, owner: Account) -> list[Token]:
    return [token for token in _matching(connection, username=owner.username) if token.state == "active"]


def _revoke(connection: Connection, token: Token, by: str) -> TokenChange:
    connection.execute(tokens.update().filter_by(id=token.id).values(revoked_at=now().isoformat()))
    return _change(token, "revoked", by)


def _change(token: Token, action: Literal["created", "revoked"], by: str) -> TokenChange:
    facts = token.model_dump(include={"label", "role", "expires_at"})
    return TokenChange(action=action, by=by, account=token.username, token=token.id, **facts)
