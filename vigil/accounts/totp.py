"""Time-based one-time passwords (RFC 6238), with the parameters that every authenticator app takes."""

import re
import secrets
from base64 import b32decode, b32encode
from datetime import datetime

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

DIGITS, SECONDS = 6, 30
_DRIFT = 1  # steps either way, for a phone's clock and for typing


def new_key() -> str:
    """160 random bits, in the Base32 that people type into an app."""
    return b32encode(secrets.token_bytes(20)).decode()


def step_of(key: str, code: str, at: datetime) -> int | None:
    """The time step whose code this is, if that is near enough. Apps show a space in the middle."""
    typed, present = re.sub(r"\s", "", code).encode(errors="replace"), int(at.timestamp()) // SECONDS
    near = range(present - _DRIFT, present + _DRIFT + 1)
    return max(
        (step for step in near if secrets.compare_digest(_of(key).generate(step * SECONDS), typed)), default=None
    )


def app_address(key: str, username: str, host: str) -> str:
    """What the QR code says. The host tells one installation from another in the app."""
    return _of(key).get_provisioning_uri(f"{username} at {host}", "vigil")


def _of(key: str) -> TOTP:
    return TOTP(b32decode(key), DIGITS, SHA1(), SECONDS)
