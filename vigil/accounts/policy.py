"""The settings that govern logins."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from evidence.settings import Settings


@dataclass(frozen=True)
class Policy:
    idle: timedelta
    longest_session: timedelta
    failures_to_lock: int
    lock: timedelta
    password_life: timedelta | None
    link_life: timedelta
    provider_recheck: timedelta
    """How long a login at the identity provider keeps that person's tokens and signing password working."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            idle=timedelta(minutes=settings.number("IDLE_MINUTES", 30, least=2)),
            longest_session=timedelta(hours=settings.number("SESSION_HOURS", 12, least=1, most=720)),
            failures_to_lock=int(settings.number("LOCKOUT_FAILURES", 5, least=1, most=100)),
            lock=timedelta(minutes=settings.number("LOCKOUT_MINUTES", 30, least=1)),
            password_life=timedelta(days=settings.number("PASSWORD_DAYS", 0, most=3650)) or None,
            link_life=timedelta(hours=settings.number("INVITATION_HOURS", 72, least=1, most=720)),
            provider_recheck=timedelta(hours=settings.number("OIDC_RECHECK_HOURS", 24, least=1, most=720)),
        )
