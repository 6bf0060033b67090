"""JSON that a plan adds to requests. It is stored as written and typed when sent, so storing it changes nothing."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, JsonValue

from evidence.errors import suggest

PLACEHOLDERS = ("prompt", "system", "messages", "history", "images", "model", "uuid")

_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LITERAL = re.compile(r'true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?|"[^"\\\n]*"')
_SECRET_KEY = re.compile(r"api.?key|secret|password|authorization|(access|auth).?token|^token$", re.IGNORECASE)
_RESERVED = ("model", "messages", "stream", "n", "temperature", "max_tokens", "response_format")


def as_json(written: JsonValue) -> dict[str, JsonValue]:
    """The typed object in a YAML mapping, whose scalars all arrive as text, or in a block of JSON text."""
    try:
        value = json.loads(written) if isinstance(written, str) else _each_text(written, _typed)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("this is not a JSON object. Give `key: value` pairs, or a block of JSON text after `|`.")
    return value


def placeholders(template: JsonValue) -> set[str]:
    return {name for _, value in _entries(template) if isinstance(value, str) for name in _PLACEHOLDER.findall(value)}


def fill(template: JsonValue, values: Mapping[str, JsonValue]) -> JsonValue:
    """The template with its placeholders filled, in one pass, so that nothing in a value is taken for one."""

    def filled(text: str) -> JsonValue:
        if whole := _PLACEHOLDER.fullmatch(text):
            return values[whole[1]]
        return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)

    return _each_text(template, filled)


def _typed(text: str) -> JsonValue:
    value: JsonValue = json.loads(text) if _LITERAL.fullmatch(text) else text
    return value


def _each_text(value: JsonValue, change: Callable[[str], JsonValue]) -> JsonValue:
    if isinstance(value, dict):
        return {key: _each_text(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _entries(value: JsonValue, key: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Every scalar, with the key that it stands under."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _entries(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _entries(each, key)
    else:
        yield key, value


def _without_secrets(written: JsonValue) -> dict[str, JsonValue]:
    parsed = as_json(written)
    for key, _ in _entries(parsed):
        if _SECRET_KEY.search(key):
            raise ValueError(f"`{key}` looks like a secret, and a plan is stored for good. Send it in `headers_env`.")
    return parsed


def _parameters(written: JsonValue) -> JsonValue:
    for name in _without_secrets(written):
        if name in _RESERVED:
            raise ValueError(
                f"vigil sets `{name}` itself. Remove it; `temperature` and `max_tokens` go beside the endpoint's `url`."
            )
    return written


def _template(written: JsonValue) -> JsonValue:
    template = _without_secrets(written)
    used = placeholders(template)
    if unknown := sorted(used.difference(PLACEHOLDERS)):
        raise ValueError(f"unknown placeholder `{unknown[0]}`. {suggest(unknown[0], PLACEHOLDERS)}")
    if not used & {"prompt", "messages"}:
        raise ValueError("the request has no place for the question. Put '{{prompt}}' or '{{messages}}' in it.")
    for _, value in _entries(template):
        if (
            isinstance(value, str)
            and placeholders(value) & {"messages", "history", "images"}
            and not _PLACEHOLDER.fullmatch(value)
        ):
            raise ValueError("`messages`, `history` and `images` are lists. Give each a value to itself, with no text.")
    return written


Parameters = Annotated[JsonValue, AfterValidator(_parameters)]
Template = Annotated[JsonValue, AfterValidator(_template)]
