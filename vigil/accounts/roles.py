"""Roles, and what each permits."""

from enum import StrEnum, auto
from typing import Literal, get_args

from evidence.errors import InputError, suggest
from evidence.records import Record

Role = Literal["viewer", "engineer", "officer", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


class Permission(StrEnum):
    READ = auto()
    TRANSCRIPTS = auto()
    ACKNOWLEDGE = auto()
    SUBMIT = auto()
    """Author a plan, record a release, send data."""
    SIGN = auto()
    ADMINISTER = auto()


_IN_PERSON = frozenset({Permission.SIGN, Permission.ADMINISTER})
_WORK = frozenset(Permission) - _IN_PERSON

# Whoever manages accounts cannot sign, and whoever signs cannot manage accounts.
GRANTS: dict[Role, frozenset[Permission]] = {
    "viewer": frozenset({Permission.READ}),
    "engineer": _WORK,
    "officer": _WORK | {Permission.SIGN},
    "admin": _WORK | {Permission.ADMINISTER},
}


class Person(Record):
    """Someone whose identity has been checked."""

    username: str
    name: str
    """As it is printed beside a signature."""
    role: Role
    via: Literal["password", "oidc", "token"]
    confirmed: bool = True
    """Until a second person has confirmed the account, it only reads."""
    token: str | None = None
    """Which token, in words."""

    @property
    def recorded_as(self) -> str:
        """What a token does is never put down to its owner alone."""
        return f"{self.username} ({self.token})" if self.token else self.username

    def may(self, permission: Permission) -> bool:
        granted = GRANTS[self.role if self.confirmed else "viewer"]
        return permission in granted and not (self.via == "token" and permission in _IN_PERSON)

    def refusal(self, permission: Permission) -> tuple[str, str]:
        """The cause and the remedy, for something that this person may not do."""
        if not self.confirmed and permission in GRANTS[self.role]:
            remedy = "Ask an officer to confirm it, under Approvals in the portal or with `vigil account confirm`."
            return "the account can only read until a second person has confirmed it", remedy
        asker = "this token" if self.via == "token" else f"the role {self.role}"
        return f"{asker} does not allow this", f"It takes the role {holders(permission)}."


def role_named(word: str, place: str = "Role") -> Role:
    for role in ROLES:
        if role == word:
            return role
    raise InputError(place, "there is no such role", suggest(word[:100], ROLES), found=word)


def holders(permission: Permission) -> str:
    """The roles that have a permission, in words."""
    *others, last = (role for role in ROLES if permission in GRANTS[role])
    return f"{', '.join(others)} or {last}" if others else last
