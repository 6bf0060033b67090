"""Finding JSON in whatever a judge wrote, since many servers ignore the schema."""

import json
import re
from contextlib import suppress
from typing import Any

# A failed parse can cost the whole length of the text, so the attempts are bounded.
OBJECT_LIMIT = 100

_OBJECT_START = re.compile(r'\{\s*"')


def objects_in(text: str) -> list[dict[str, Any]]:
    """The outermost objects, with their keys in lower case. None at all if there are too many to read."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    starts = [start.start() for start in _OBJECT_START.finditer(text)]
    objects, end = [], 0
    for start in starts if len(starts) <= OBJECT_LIMIT else []:
        if start >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, start)
                objects.append(found)
    return objects


def words_under(key: str, text: str) -> set[str]:
    """What the text gives for a key, even within an object that is broken."""
    return {word(found) for found in re.findall(rf'"{key}"\s*+:\s*+(?="([^"]{{0,40}})")', text, re.IGNORECASE)}


def word(value: object) -> str:
    """A value that should be one of a few words."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value.strip(" \t\n.").casefold() if isinstance(value, str) else ""


def prose(value: object) -> str:
    # JSON can spell half a surrogate pair, which no file can store.
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key.casefold(): value for key, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a repeated key may have come from a quotation")
    return found
