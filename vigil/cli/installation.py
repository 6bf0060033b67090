"""The installation that a command works on, who is at the terminal, and what is owed when the command ends.

A password, and then any code, is asked for or read from standard input, and is never an argument.
"""

import gc
import getpass
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from evidence.errors import InputError
from vigil.cli.console import warn
from vigil.cli.options import login_name

if TYPE_CHECKING:
    from flows.installation import Installation
    from vigil.accounts import Permission, Person

_ending: ContextVar[ExitStack | None] = ContextVar("ending", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """The scope of one command. However it ends, what it added to the ledger is then anchored in the vault."""
    with ExitStack() as ending:
        ending.callback(_ending.reset, _ending.set(ending))
        yield


def open_installation() -> "Installation":
    from flows.installation import Installation
    from vigil.integrity.anchors import anchoring

    if not gc.get_freeze_count():
        gc.freeze()  # what is imported stays, and collecting it at exit would take a quarter of `vigil status`
    installation = Installation()
    if ending := _ending.get():
        ending.enter_context(anchoring(installation, warn))
    return installation


def drain_outbox(installation: "Installation") -> None:
    from flows.alerts.delivery import deliver_alerts, of_unheard, unheard

    settings = installation.settings
    for undelivered in deliver_alerts(installation) if settings.alert_urls or settings.mail_url else ():
        warn(undelivered)
    with installation.database.reading() as connection:
        if count := len(unheard(connection, settings)):
            remedy = "Tell" if settings.alert_urls else "Set VIGIL_ALERT_URLS, or tell"
            warn(f"{of_unheard(count, settings)} {remedy} whoever must know; `vigil alerts` shows what is waiting.")


def ask_password(username: str) -> str:
    return _ask(f"Password of {username}: ")


def _ask(prompt: str) -> str:
    return getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


@contextmanager
def password_of(installation: "Installation", username: str) -> Iterator[str]:
    """Ask for it, and for a code if the account has a second factor: a terminal has no session that began with one.

    A refusal may lock the account, and that alert goes out even with no service running.
    """
    from vigil.accounts import Refused, credentials, directory

    try:
        password = ask_password(username)
        with installation.database.reading() as connection:
            account = directory.find(connection, username)
        if account and account.totp_key:
            code = _ask("Code from the authenticator app: ")
            credentials.check(installation, username, password, code, purpose="a command")
        yield password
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
