"""The settings that govern logins, and how much work and how much of the ledger strangers may take up."""

from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv6Address, ip_network
from typing import Self

from sqlalchemy import Connection, select

from evidence.errors import InputError
from evidence.settings import Settings
from evidence.stores.database import now
from evidence.stores.schema.accounts import tallies
from flows.installation import Installation
from vigil.accounts.directory import Account
from vigil.accounts.events import FailedAttempt


@dataclass(frozen=True)
class LoginPolicy:
    idle: timedelta
    longest_session: timedelta
    failures_to_lock: int
    lock: timedelta
    password_life: timedelta | None
    link_life: timedelta
    provider_recheck: timedelta
    """How long a login at the identity provider keeps that person's tokens and signing password working."""
    second_factor: bool
    """Whether every local account must have one."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            idle=timedelta(minutes=settings.idle_minutes),
            longest_session=timedelta(hours=settings.session_hours),
            failures_to_lock=settings.lockout_failures,
            lock=timedelta(minutes=settings.lockout_minutes),
            password_life=timedelta(days=settings.password_days) or None,
            link_life=timedelta(hours=settings.invitation_hours),
            provider_recheck=timedelta(hours=settings.oidc_recheck_hours),
            second_factor=settings.require_second_factor,
        )

    def must_enrol(self, account: Account) -> bool:
        """Whether the account can do nothing until it has set up a second factor."""
        return self.second_factor and account.issuer is None and account.totp_key is None


ATTEMPTS_FROM_ONE_ADDRESS, ATTEMPTS_IN_ALL = 20, 120  # a minute
STRAY_ENTRIES = 20  # an hour


class TooManyAttempts(InputError):
    pass


def admit_attempt(installation: Installation, address: str) -> None:
    """Count one attempt to log in, or refuse it before it has cost a hash or a write."""
    limits = {f"from {_network(address)}": ATTEMPTS_FROM_ONE_ADDRESS, "in all": ATTEMPTS_IN_ALL}

    def check(connection: Connection) -> None:
        if any(_count(connection, key) >= most for key, most in limits.items()):
            raise TooManyAttempts("Login", "there have been too many attempts", "Wait a minute, and try again.")

    with installation.database.reading() as connection:
        check(connection)
    with installation.database.writing() as connection:
        check(connection)
        for key in limits:
            _add(connection, key, timedelta(minutes=1))


def enter_stray(connection: Connection, attempt: FailedAttempt) -> None:
    """Record a failure that no lockout would put an end to. The ledger is permanent, so these are rationed."""
    count = _add(connection, "stray entries", timedelta(hours=1))
    if count <= STRAY_ENTRIES:
        attempt.model_copy(update={"last_this_hour": count == STRAY_ENTRIES}).enter(connection)


def _count(connection: Connection, key: str) -> int:
    current = select(tallies.c["count"]).where(tallies.c.key == key, tallies.c.until > now().isoformat())
    return connection.scalar(current) or 0


def _add(connection: Connection, key: str, period: timedelta) -> int:
    connection.execute(tallies.delete().where(tallies.c.until <= now().isoformat()))
    raised = tallies.update().filter_by(key=key).values(count=tallies.c["count"] + 1).returning(tallies.c["count"])
    if count := connection.scalar(raised):
        return int(count)
    connection.execute(tallies.insert().values(key=key, count=1, until=(now() + period).isoformat()))
    return 1


def _network(address: str) -> str:
    """With IPv6, one machine has a whole /64 to choose from."""
    try:
        return str(IPv6Address(address).ipv4_mapped or ip_network((address, 64), strict=False))
    except ValueError:
        return address
