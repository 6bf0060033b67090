"""The base of every record, and the one way to hash data."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A stored value: frozen, finite, and closed to unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Encoding:
    """What a user has declared for text that is not UTF-8 and has no byte-order mark."""

    name: str | None = None
    setting: str | None = None
    """Where it can be declared, in the words of an error message."""


@dataclass(frozen=True)
class Source:
    """A file's bytes, with the name that error messages call it by."""

    name: str
    data: bytes
    encoding: Encoding = Encoding()


@dataclass(frozen=True)
class LazyFile:
    """One of many large files, such as an image, whose bytes are held only while they are used."""

    name: str
    sha256: str
    read: Callable[[], bytes]
    """Raises if the bytes are no longer those that were hashed."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical(value: object) -> str:
    """JSON with one spelling, so that equal values hash alike."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False, default=_plain)


def digest(*parts: object) -> str:
    """The SHA-256 of any JSON-like values and records."""
    return sha256(canonical(parts).encode())


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        # Without the defaults, a field added in a later release leaves earlier digests as they were.
        return value.model_dump(mode="json", exclude_defaults=True)
    raise TypeError(f"{type(value).__name__} has no canonical form")
