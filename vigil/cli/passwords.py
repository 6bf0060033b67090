"""Proving who one is at a terminal. A password is asked for, or read from standard input, and is never an argument."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from evidence.errors import InputError
from vigil.cli.installation import drain_outbox
from vigil.cli.options import login_name

if TYPE_CHECKING:
    from flows.installation import Installation
    from vigil.accounts import Permission, Person


def ask_password(username: str) -> str:
    return getpass.getpass(f"Password of {username}: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


@contextmanager
def password_of(installation: "Installation", username: str) -> Iterator[str]:
    """Ask for it. A refusal may lock the account, and that alert goes out even with no service running."""
    from vigil.accounts import Refused

    try:
        yield ask_password(username)
    except Refused:
        drain_outbox(installation)
        raise


def identified(installation: "Installation", by: str | None, *, needs: "Permission", purpose: str) -> "Person | str":
    """Whoever `by` names, by their password; with no `by`, the pipeline. Until there are accounts, a name does."""
    from flows.people import any_accounts
    from vigil.accounts import confirm_identity
    from vigil.accounts.tokens import confirm_token

    if not any_accounts(installation):
        return login_name() if by is None else by
    if by is not None:
        with password_of(installation, by) as password:
            return confirm_identity(installation, by, password, needs=needs, purpose=purpose)
    if token := installation.settings.token:
        return confirm_token(installation, token, purpose=purpose)
    remedy = "Give `--by USERNAME` and its password, or in a pipeline set VIGIL_TOKEN."
    raise InputError("--by", "there are accounts, so vigil must know who does this", remedy)


def attributed(installation: "Installation", by: str) -> str:
    """The name to record for an operator's command, which asks for no password. It cannot pass for an account's."""
    from flows.people import any_accounts, person
    from vigil.accounts.tokens import confirm_token

    if not any_accounts(installation):
        return by
    if token := installation.settings.token:
        return confirm_token(installation, token, purpose="run a command").recorded_as
    return f"{person(by)} (unverified)"
