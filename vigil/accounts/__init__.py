"""Who may do what: accounts, their passwords, sessions and tokens."""

from vigil.accounts.administration import invite
from vigil.accounts.credentials import Refused, actor, confirm_identity
from vigil.accounts.roles import ROLES, Permission, Person, Role

__all__ = ["ROLES", "Permission", "Person", "Refused", "Role", "actor", "confirm_identity", "invite"]
