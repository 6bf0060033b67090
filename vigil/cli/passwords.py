"""Proving who one is at a terminal. A password is asked for, or read from standard input, and is never an argument."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from evidence.errors import InputError
from vigil.cli.options import login_name
from vigil.cli.site import drain_outbox

if TYPE_CHECKING:
    from flows.steps.accounts import Permission, Person
    from flows.steps.site import Site


def ask_password(username: str) -> str:
    return getpass.getpass(f"Password of {username}: ") if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


@contextmanager
def password_of(site: "Site", username: str) -> Iterator[str]:
    """Ask for it. A refusal may lock the account, and that alert goes out even with no service running."""
    from flows.steps.accounts import Refused

    try:
        yield ask_password(username)
    except Refused:
        drain_outbox(site)
        raise


def identified(site: "Site", by: str | None, *, needs: "Permission", purpose: str) -> "Person | str":
    """Whoever `by` names, by their password; with no `by`, the pipeline. Until there are accounts, a name does."""
    from flows.steps.accounts import any_accounts, confirm_identity
    from flows.steps.accounts.tokens import confirm_token

    if not any_accounts(site):
        return login_name() if by is None else by
    if by is not None:
        with password_of(site, by) as password:
            return confirm_identity(site, by, password, needs=needs, purpose=purpose)
    if token := site.settings.text("TOKEN"):
        return confirm_token(site, token, purpose=purpose)
    remedy = "Give `--by USERNAME` and its password, or in a pipeline set VIGIL_TOKEN."
    raise InputError("--by", "there are accounts, so vigil must know who does this", remedy)


def attributed(site: "Site", by: str) -> str:
    """The name to record for an operator's command, which asks for no password. It cannot pass for an account's."""
    from flows.steps.accounts import any_accounts
    from flows.steps.accounts.tokens import confirm_token
    from flows.steps.people import person

    if not any_accounts(site):
        return by
    if token := site.settings.text("TOKEN"):
        return confirm_token(site, token, purpose="run a command").recorded_as
    return f"{person(by)} (unverified)"
