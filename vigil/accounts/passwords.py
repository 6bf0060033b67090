"""Choosing and hashing passwords. As NIST SP 800-63B advises, length counts and composition does not."""

import re
import threading
import unicodedata
from itertools import pairwise

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from evidence.errors import InputError
from vigil.accounts.directory import Account

SHORTEST, LONGEST = 15, 256

HASHER = PasswordHasher()  # Argon2id, with the 64 MiB profile of RFC 9106
_at_once = threading.Semaphore(2)  # which bounds the memory that a burst of logins takes

_OBVIOUS = ("correcthorsebatterystaple", "password", "passw0rd", "changeme", "letmein", "welcome", "admin", "vigil")
_RUNS = ("abcdefghijklmnopqrstuvwxyz", "01234567890", "qwertyuiopasdfghjklzxcvbnm")
_NEIGHBOURS = {pair for run in _RUNS for pair in (*pairwise(run), *pairwise(reversed(run)))}


def hash_new(password: str, account: Account) -> str:
    """The hash of a password that its owner has just chosen, if it will do."""
    if cause := _weakness(_normal(password), account):
        remedy = f"Use {SHORTEST} characters or more; a few unrelated words do well."
        raise InputError("New password", cause, remedy)
    if account.password_hash and matches(password, account.password_hash):
        raise InputError("New password", "it is the same as the old one", "Choose another.")
    return hash_of(password)


def hash_of(password: str) -> str:
    with _at_once:
        return HASHER.hash(_normal(password))


def matches(password: str, stored: str | None) -> bool:
    """Whether a password is right. It takes as long with no hash, so that time does not tell which accounts exist."""
    if stored is None:
        hash_of(password)
        return False
    try:
        with _at_once:
            return HASHER.verify(stored, _normal(password))
    except (VerificationError, InvalidHashError):
        return False


def _normal(password: str) -> str:
    """Keyboards differ in how they spell an accent."""
    return unicodedata.normalize("NFKC", password.encode(errors="replace").decode())


def _weakness(password: str, account: Account) -> str | None:
    if len(password) < SHORTEST:
        return "it is too short"
    if len(password) > LONGEST:
        return f"it is over the limit of {LONGEST} characters"
    rest = re.sub(r"\s", "", password.casefold())
    own = (account.username, *re.findall(r"\w+", f"{account.username} {account.name}".casefold()))
    for word in sorted((word for word in (*own, *_OBVIOUS) if len(word) > 2), key=len, reverse=True):
        rest = rest.replace(word, "")
    if len(rest) < 8:
        return "it is mostly your name, your username or a word that is tried first"
    surprises = {pair for pair in pairwise(rest) if pair[0] != pair[1]} - _NEIGHBOURS
    return "it is mostly a repetition or a run of keys" if len(surprises) < 6 else None
