"""Who may do what: accounts, their passwords, sessions and tokens."""

from flows.steps.accounts.administration import invite
from flows.steps.accounts.credentials import Refused, confirm_identity
from flows.steps.accounts.directory import any_accounts
from flows.steps.accounts.roles import ROLES, Permission, Person, Role

__all__ = ["ROLES", "Permission", "Person", "Refused", "Role", "any_accounts", "confirm_identity", "invite"]
