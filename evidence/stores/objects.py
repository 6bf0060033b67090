"""Write-once storage of bytes under keys. The vault and the workspace's files are both such a store."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Protocol

from evidence.errors import InputError, IntegrityError
from evidence.records import Record, sha256

STAGING = ".incoming"  # where a folder store keeps unfinished writes, and so no key's first part

_PART = re.compile(r"[^\x00-\x1f\x7f\\\ud800-\udfff]+")


class Stored(Record):
    """The receipt for one object: enough to find those very bytes again, and to know them."""

    key: str
    sha256: str
    size: int
    version_id: str | None = None
    retained_until: datetime | None = None  # only where the store itself refuses deletion until then

    def checked(self, data: bytes | None, location: str) -> bytes:
        """The data, provided that it is what this receipt was given for."""
        if data is None:
            raise IntegrityError(f"{location} is missing")
        if sha256(data) != self.sha256:
            raise IntegrityError(f"{location} has changed since it was stored")
        return data


class ObjectStore(Protocol):
    """A key means the first bytes put under it, until it is deleted.

    A store that is out of reach, full or refusing raises `ServiceError`. It never passes for an empty one.
    """

    def put(self, key: str, data: bytes, *, retain_until: datetime | None = None) -> Stored:
        """Store durably, whole or not at all. The same bytes again are adopted; others raise `IntegrityError`."""

    def get(self, key: str) -> bytes | None:
        """The bytes under a key, if there are any."""

    def read(self, stored: Stored) -> bytes:
        """The bytes that a receipt was given for; `IntegrityError` if they are gone or changed."""

    def exists(self, key: str) -> bool:
        """Whether `get` would find something."""

    def keys(self, prefix: str = "") -> Iterator[str]:
        """Every key that starts with the prefix."""

    def location(self, key: str) -> str:
        """An absolute path or an s3:// URL, worked out without asking the store."""

    def extend(self, stored: Stored, until: datetime) -> Stored:
        """Lock an object until at least that time, where the store can. Retention never gets shorter."""

    def replace(self, key: str, pieces: Iterable[bytes]) -> None:
        """Store durably over whatever is there, holding one piece at a time. For the workspace only."""

    def delete(self, key: str) -> None:
        """Erase every version of a key, if it has any. For the workspace only."""


def check_key(key: str) -> str:
    """The key, provided that it means the same in a folder and in a bucket, and stays inside both."""
    if not is_key(key):
        raise InputError(
            "storage key",
            "it is not a plain relative path",
            "Use names of up to 255 bytes joined by `/`, with no `.` or `..`, backslash or control character.",
            found=key,
        )
    return key


def check_prefix(prefix: str) -> str:
    """The prefix, provided that a key could start with it."""
    if not is_key(prefix):
        check_key(prefix + "x")
    return prefix


def already_taken(location: str) -> IntegrityError:
    return IntegrityError(f"{location} already holds other bytes, and nothing stored is ever replaced")


def is_key(key: str) -> bool:
    parts = key.split("/")
    return parts[0] != STAGING and all(
        _PART.fullmatch(part) and part not in (".", "..") and len(part.encode()) <= 255 for part in parts
    )
