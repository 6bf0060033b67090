"""The operator's word for the first officer, given in advance, so that setting up takes no second command.

The admin who invites that officer could take the account over, and so cannot confirm it. The operator gets a link with
the first account, and hands it to the officer. It ends once any officer has been confirmed.
"""

import hmac

from sqlalchemy import Connection

from evidence.errors import InputError, NotFound
from evidence.stores import marks
from evidence.stores.database import now
from flows.installation import Installation
from vigil.accounts import confirmation, directory
from vigil.accounts.credentials import confirm_identity
from vigil.accounts.directory import hashed, new_secret
from vigil.accounts.policy import LoginPolicy
from vigil.accounts.roles import Permission


def make_link(installation: Installation, *, by: str) -> str:
    """Its path."""
    secret = new_secret()
    with installation.database.writing() as connection:
        marks.put(connection, "first officer", f"{hashed(secret)} {by}")
    return f"/first-officer/{secret}"


def check_link(installation: Installation, secret: str) -> None:
    with installation.database.reading() as connection:
        _maker(installation, connection, secret)


def use_link(installation: Installation, secret: str, *, username: str, password: str) -> None:
    purpose = "confirm their own account with the operator's link"
    person = confirm_identity(installation, username, password, needs=Permission.READ, purpose=purpose)
    with installation.database.writing() as connection:
        operator, account = _maker(installation, connection, secret), directory.named(connection, person.username)
        if account.role != "officer":
            raise InputError(
                account.username, "this is not an officer's account", "Give the link to the first officer."
            )
        confirmation.record(connection, account, f"{operator} (by a link)")


def _maker(installation: Installation, connection: Connection, secret: str) -> str:
    if (mark := marks.get(connection, "first officer")) and not directory.ever_had_an_officer(connection):
        expected, _, operator = mark.value.partition(" ")
        in_time = now() < mark.at + LoginPolicy.of(installation.settings).link_life
        if in_time and hmac.compare_digest(expected, hashed(secret)):
            return operator
    remedy = "Ask an officer to confirm the account or, if there is none, the operator: `vigil account confirm`."
    raise NotFound("Link", "it has been used, has expired or was never given out", remedy)
