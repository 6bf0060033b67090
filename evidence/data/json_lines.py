"""JSON Lines as people save it: also one array, one object keyed by numeric id, indented objects, or gzip."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from evidence.data.files import MEGABYTE, unpacked
from evidence.data.text import decode
from evidence.errors import InputError
from evidence.records import Source

SIZE_LIMIT = 64 * MEGABYTE
"""Of the file, once unpacked."""
OBJECT_LIMIT = 256 * 1024
"""Characters in one object."""
DEPTH_LIMIT = 20

_FORM = 'Write one JSON object to a line, as {"key": "value"}, with double quotes and no trailing comma.'
# Between objects, nothing is lost by passing over commas, the marks of joined files, comments and Markdown fences.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a\x1e]++|(?://|#).*+|```\w*+)*+")
_MEMBER = re.compile(r'"((?:[^"\\]++|\\.)*+)"\s*+:\s*+(?=\{)')
_KEYED = re.compile(r'\{\s*+"\d++"\s*+:\s*+\{')
_OPENING = re.compile(r"\{|\[\s*+(?:[{\]/]|\Z)|\Z")
# A table doubles the quotes inside a cell.
_OBJECT_LINE = re.compile(r'^\{"[^"]', re.MULTILINE)
_BINARY = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")


class _RepeatedKey(Exception):
    pass


def is_json(source: Source) -> bool:
    """Whether the file is meant for `read_objects`, however broken, and is not a table."""
    data = _unpacked(source)
    if data.startswith(_BINARY):
        return False
    text = decode(replace(source, data=data))
    return bool(_OPENING.match(text, _skip(text, 0)) or _OBJECT_LINE.search(text, 0, 1000))


def read_objects(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object in the file, with the line that it starts on. One that is filed under a key has that as its `id`."""
    if (data := _unpacked(source)).startswith(_BINARY):
        raise InputError(source.name, "this is not a text file", "Unpack or export it as JSON Lines in UTF-8.")
    text = decode(replace(source, data=data))
    # `json` is shown only as much as an object may take up, and one slice serves many objects.
    window = lru_cache(1)(lambda offset: text[offset : offset + 2 * OBJECT_LIMIT])
    position, closer, line, counted = _skip(text, 0), "", 1, 0
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        place = f"{source.name}, line {line}"
        if text[position] == closer:
            closer, end = "", position + 1
        elif not closer and (text[position] == "[" or _KEYED.match(text, position)):
            closer, end = "]" if text[position] == "[" else "}", position + 1
        else:
            named, start = _key(text, position, place) if closer == "}" else ({}, position)
            offset = start - start % OBJECT_LIMIT
            content, end = _object(window(offset), start - offset, place, line)
            end += offset
            yield line, named | content
        position = _skip(text, end)
    if closer:
        cause = f"the {'array' if closer == ']' else 'outer object'} is never closed"
        raise InputError(place, cause, "Check that the file is whole.")


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _unpacked(source: Source) -> bytes:
    with unpacked(source.name, io.BytesIO(source.data)) as file:
        data = file.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise InputError(source.name, f"the file is over the limit of {SIZE_LIMIT // MEGABYTE} MB", "Use fewer items.")
    return data


def _key(text: str, start: int, place: str) -> tuple[dict[str, str], int]:
    """Each entry is read apart from its neighbours, so that the limits hold for each and a repeated key is not lost."""
    if not (key := _MEMBER.match(text, start)):
        remedy = 'Write each entry as "123": {"key": "value"}, and check that the file is whole.'
        raise InputError(place, "expected an id and its object", remedy, found=_excerpt(text, start))
    return {"id": key[1]}, key.end()


def _object(text: str, start: int, place: str, line: int) -> tuple[dict[str, Any], int]:
    if text[start] != "{":
        raise InputError(place, "expected a JSON object", _FORM, found=_excerpt(text, start))
    try:
        content, end = _DECODER.raw_decode(text, start)
        json.dumps(content, ensure_ascii=False).encode()
    except _RepeatedKey as error:
        raise InputError(place, "a key is given twice", "Keep one of the two.", found=str(error)) from None
    except json.JSONDecodeError as error:
        stop = len(text) if error.msg.startswith("Unterminated") else error.pos
        if stop - start >= OBJECT_LIMIT:
            raise _too_large(place) from None
        if stop >= len(text):
            remedy = "Check its quotes and brackets, and that the file is whole."
            raise InputError(place, "the object is never closed", remedy) from None
        found = _excerpt(text, max(error.pos - 20, start))
        place += f" to {line + more}" if (more := text.count("\n", start, error.pos)) else ""
        raise InputError(place, f"this is not JSON: {error.msg.removesuffix(' at')}", _FORM, found=found) from None
    except RecursionError:
        raise _too_large(place) from None
    except UnicodeEncodeError:
        raise InputError(place, "a `\\u` escape is half of a character", "Remove it, or give both halves.") from None
    except ValueError:
        raise InputError(place, "a number has too many digits", "Write it as text, in double quotes.") from None
    if end - start > OBJECT_LIMIT or _is_deeper(content, DEPTH_LIMIT):
        raise _too_large(place)
    return content, end


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return not levels or any(
        _is_deeper(each, levels - 1) for each in (value.values() if isinstance(value, dict) else value)
    )


def _too_large(place: str) -> InputError:
    cause = f"the object is over the limit of {OBJECT_LIMIT:,} characters or {DEPTH_LIMIT} levels"
    return InputError(place, cause, "Give each item as an object of its own, and check its quotes and brackets.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return content


# Not strict, so that a tab or line break typed into a string is read as meant.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)


def _excerpt(text: str, start: int) -> str:
    return text[start : start + 60].partition("\n")[0]
