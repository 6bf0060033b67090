"""Proving who one is at a terminal. A password is asked for, or read from standard input, and is never an argument."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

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


def identified(site: "Site", by: str, *, needs: "Permission", purpose: str) -> "Person | str":
    """Until there are accounts, a name is taken on trust."""
    from flows.steps.accounts import any_accounts, confirm_identity

    if not any_accounts(site):
        return by
    with password_of(site, by) as password:
        return confirm_identity(site, by, password, needs=needs, purpose=purpose)
