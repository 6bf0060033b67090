"""JSON Lines as people save it: also one array, one object keyed by numeric id, indented objects, or gzip."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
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
_MEMBER = re.compile(r'"((?:[^"\\]++|\\.)*+)"\s*+:\s*+')
_KEYED = re.compile(r'\{\s*+"\d++"\s*+:\s*+\{')
_OPENING = re.compile(r"\{|\[\s*+(?:[{\]/]|\Z)|\Z")
# A table doubles the quotes inside a cell.
_OBJECT_LINE = re.compile(r'^\{"[^"]', re.MULTILINE)
_BINARY = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.DOTALL)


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
    text = _text(source)
    position = _skip(text, 0)
    closer = ""
    line, counted = 1, 0
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if closer and text[position] == closer:
            closer, end = "", position + 1
        elif closer == "}":
            content, end = _member(text, position, source.name, line)
            yield line, content
        elif not closer and (text[position] == "[" or _KEYED.match(text, position)):
            closer, end = "]" if text[position] == "[" else "}", position + 1
        else:
            content, end = _object(text, position, source.name, line)
            yield line, content
        position = _skip(text, end)
    if closer:
        cause = f"the {'array' if closer == ']' else 'outer object'} is never closed"
        raise InputError(f"{source.name}, line {line}", cause, "Check that the file is whole.")


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _text(source: Source) -> str:
    data = _unpacked(source)
    if data.startswith(_BINARY):
        raise InputError(source.name, "this is not a text file", "Unpack or export it as JSON Lines in UTF-8.")
    return decode(replace(source, data=data))


def _unpacked(source: Source) -> bytes:
    with unpacked(source.name, io.BytesIO(source.data)) as file:
        data = file.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise InputError(source.name, f"the file is over the limit of {SIZE_LIMIT // MEGABYTE} MB", "Use fewer items.")
    return data


def _member(text: str, start: int, name: str, line: int) -> tuple[dict[str, Any], int]:
    """Read apart from its neighbours, so that the limits hold for each and a repeated key is not lost."""
    key = _MEMBER.match(text, start)
    if not key or not text.startswith("{", key.end()):
        remedy = 'Write each entry as "123": {"key": "value"}, and check that the file is whole.'
        raise InputError(f"{name}, line {line}", "expected an id and its object", remedy, found=_excerpt(text, start))
    content, end = _object(text, key.end(), name, line)
    return {"id": key[1]} | content, end


def _object(text: str, start: int, name: str, line: int) -> tuple[dict[str, Any], int]:
    place = f"{name}, line {line}"
    if text[start] != "{":
        raise InputError(place, "expected a JSON object", _FORM, found=_excerpt(text, start))
    end = _end_of_object(text, start)
    try:
        # Not strict, so that a tab or line break typed into a string is read as meant.
        content = json.loads(text[start:end], strict=False, object_pairs_hook=_without_repeats)
        json.dumps(content, ensure_ascii=False).encode()
    except _RepeatedKey as error:
        raise InputError(place, "a key is given twice", "Keep one of the two.", found=str(error)) from None
    except json.JSONDecodeError as error:
        if error.pos >= end - start or error.msg.startswith("Unterminated"):
            raise _unfinished(place, ended=end == len(text)) from None
        found = _excerpt(text, start + max(error.pos - 20, 0))
        place += f" to {line + error.lineno - 1}" if error.lineno > 1 else ""
        raise InputError(place, f"this is not JSON: {error.msg.removesuffix(' at')}", _FORM, found=found) from None
    except UnicodeEncodeError:
        raise InputError(place, "a `\\u` escape is half of a character", "Remove it, or give both halves.") from None
    except ValueError:
        raise InputError(place, "a number has too many digits", "Write it as text, in double quotes.") from None
    return content, end


def _end_of_object(text: str, start: int) -> int:
    """Where the brackets balance or a limit is met, so that the parser never sees more than the limits allow."""
    depth, stop = 0, min(start + OBJECT_LIMIT, len(text))
    for token in _STRING_OR_BRACKET.finditer(text, start, stop):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth == 0:
            return token.end()
        if depth > DEPTH_LIMIT:
            return token.start()
    return stop


def _unfinished(place: str, *, ended: bool) -> InputError:
    if ended:
        return InputError(
            place, "the object is never closed", "Check its quotes and brackets, and that the file is whole."
        )
    cause = f"the object is over the limit of {OBJECT_LIMIT:,} characters or {DEPTH_LIMIT} levels"
    return InputError(place, cause, "Give each item as an object of its own, and check its quotes and brackets.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise _RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return content


def _excerpt(text: str, start: int) -> str:
    return text[start : start + 60].partition("\n")[0]
