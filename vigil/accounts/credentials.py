"""Checking a username, password and code. Logging in, signing and changing a password all come through `check`."""

from typing import Literal

from sqlalchemy import Connection

from evidence.errors import InputError
from evidence.stores import outbox
from evidence.stores.database import now
from flows.installation import Installation
from flows.people import any_accounts, person
from vigil.accounts import directory, passwords, totp
from vigil.accounts.directory import Account
from vigil.accounts.events import AccountChange, FailedAttempt
from vigil.accounts.policy import LoginPolicy, enter_stray
from vigil.accounts.roles import Permission, Person

LOGIN = "login"


class Refused(InputError):
    """Someone is not who they say, or may not do what they ask."""


def confirm_identity(
    installation: Installation, username: str, password: str, *, needs: Permission, purpose: str
) -> Person:
    """Ask for both components again, as each signature does. Call it outside any transaction."""
    account = check(installation, username, password, None, purpose=purpose)
    person, policy = account.person, LoginPolicy.of(installation.settings)
    assert person is not None  # `check` admits no other
    if not person.may(needs):
        cause, remedy = person.refusal(needs)
    elif policy.must_enrol(account):
        cause, remedy = "the account has no second factor, and one is required", "Log in to the portal and set one up."
    elif account.lapsed(policy.provider_recheck):
        cause, remedy = "the last single sign-on was refused, or too long ago", "Log in to the portal again first."
    elif password_expired(installation, account):
        cause, remedy = "the password has expired", "Set a new one on your account's page in the portal."
    else:
        return person.model_copy(update={"via": "password"})
    with installation.database.writing() as connection:
        FailedAttempt(account=account.username, purpose=purpose, cause=cause).enter(connection)
    raise Refused(account.username, cause, remedy)


def own_username(installation: Installation, person: Person, typed: str) -> str:
    """In a session one signs only as oneself. The other name is not kept: it may be a password in the wrong field."""
    if typed.strip().casefold() == person.username:
        return person.username
    with installation.database.writing() as connection:
        cause = "another username than their own was typed"
        enter_stray(connection, FailedAttempt(account=person.username, purpose="signing", cause=cause))
    raise Refused("Username", "it is not that of the person who is logged in", "Each signs in their own login.")


def check(
    installation: Installation,
    username: str,
    password: str,
    code: str | None,
    *,
    purpose: str,
    address: str | None = None,
) -> Account:
    """The account that these open. Every failure costs one hash and one write, and gets the same words.

    `code` is None only for someone who has already given one: in their session, or a moment ago at the terminal.
    """
    policy = LoginPolicy.of(installation.settings)
    with installation.database.reading() as connection:
        before = directory.find(connection, username)
    compared = before.password_hash if before else None
    right = passwords.matches(password, compared)
    with installation.database.writing() as connection:
        # Read again, or guesses sent together would all be judged against an account not yet locked.
        account = directory.find(connection, username)
        attempt = FailedAttempt(
            account=account.username if account else None,
            purpose=purpose,
            # Viewers read the ledger, which must not tell them that a guess at a password was right.
            cause=(obstacle := _obstacle(account, purpose)) or f"the {_asked_for(account, code)} was wrong",
            address=address,
        )
        if account is None or obstacle:
            enter_stray(connection, attempt)
        elif not right or account.password_hash != compared:
            _count_failure(connection, account, attempt, policy, "failures")
        elif code is None or _spend(connection, account, code, attempt, policy):
            directory.update(connection, account, failures=0, locked_until=None)
            return account
    place = "Username and password" if code is None else "Username, password and any code"
    raise Refused(place, "these were not accepted", _try_again(policy))


def check_code(installation: Installation, username: str, code: str, *, purpose: str, address: str) -> None:
    """For the holder of a one-time link, which takes the place of the password and not of the second factor."""
    policy = LoginPolicy.of(installation.settings)
    attempt = FailedAttempt(account=username, purpose=purpose, cause="the code was wrong", address=address)
    with installation.database.writing() as connection:
        account = directory.named(connection, username)
        if account.totp_key and account.locked:
            enter_stray(connection, attempt.model_copy(update={"cause": "the account is locked"}))
        elif _spend(connection, account, code, attempt, policy):
            return
    raise Refused("Code", "it was not accepted", _try_again(policy))


def require_unchanged(connection: Connection, checked: Account) -> None:
    """For acting on a check that was made before this transaction."""
    current = directory.named(connection, checked.username)
    if current.disabled or (current.password_hash, current.totp_key) != (checked.password_hash, checked.totp_key):
        raise Refused(checked.username, "the account was reset or disabled just now", "Ask an admin.")


def password_expired(installation: Installation, account: Account) -> bool:
    life = LoginPolicy.of(installation.settings).password_life
    return bool(life and account.password_set_at and account.password_set_at + life <= now())


def _obstacle(account: Account | None, purpose: str) -> str | None:
    if account is None:
        return "there is no such account"
    if account.person is None:
        return "the account is disabled or has no role"
    if account.locked:
        return "the account is locked"
    if account.password_hash is None:
        return "the account has no password"
    if account.issuer and purpose == LOGIN:  # or someone whom the provider has dropped could still come in
        return "the account logs in through the identity provider"
    return None


def _asked_for(account: Account | None, code: str | None) -> str:
    return "password or the code" if account and account.totp_key and code is not None else "password"


def _spend(connection: Connection, account: Account, code: str, attempt: FailedAttempt, policy: LoginPolicy) -> bool:
    """Whether the code is right and unused, or the account has no second factor. A wrong one is counted."""
    if account.totp_key is None:
        return True
    if (step := totp.step_of(account.totp_key, code, now()) or 0) > account.totp_step:
        directory.update(connection, account, totp_step=step, wrong_codes=0)
        return True
    _count_failure(connection, account, attempt, policy, "wrong_codes")
    return False


def _try_again(policy: LoginPolicy) -> str:
    return (
        f"Try again; a code works only once. {policy.failures_to_lock} wrong passwords or codes in a row lock an "
        f"account for {policy.lock.total_seconds() / 60:g} minutes; an admin can unlock or reset it."
    )


def _count_failure(
    connection: Connection,
    account: Account,
    attempt: FailedAttempt,
    policy: LoginPolicy,
    count: Literal["failures", "wrong_codes"],
) -> None:
    attempt.enter(connection)
    failures = account.failures + account.wrong_codes + 1
    if failures < policy.failures_to_lock:
        directory.update(connection, account, **{count: getattr(account, count) + 1})
        return
    until = now() + policy.lock
    directory.update(connection, account, **directory.UNLOCKED | {"locked_until": until})
    entry = AccountChange(action="locked", account=account.username).enter(connection)
    body = (
        f"{failures} wrong {'passwords or codes' if account.totp_key else 'passwords'} in a row locked the account of "
        f"{account.name} until {until:%Y-%m-%d %H:%M} UTC.\n"
        f"{attempt.describe()}\n"
        "Ask its owner whether the attempts were theirs. If not, have an admin reset the password."
    )
    notice = outbox.Notice(f"The account {account.username} is locked", body)
    outbox.raise_once(connection, f"locked:{entry.position}", entry.model, notice)


def actor(installation: Installation, by: Person | str, needs: Permission) -> str:
    """The name to record for an act that takes a permission. A bare name does only until there are accounts."""
    if isinstance(by, str):
        if any_accounts(installation):
            remedy = "Give a username and its password, or set VIGIL_TOKEN."
            raise InputError("--by", "a name alone does not do once there are accounts", remedy)
        return person(by)
    if not by.may(needs):
        raise InputError(by.recorded_as, *by.refusal(needs))
    return by.recorded_as
