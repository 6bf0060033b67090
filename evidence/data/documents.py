"""YAML files, read into records with errors that name the line."""

import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evidence.data.files import MEGABYTE
from evidence.data.text import decode
from evidence.errors import InputError, suggest
from evidence.records import Source

SIZE_LIMIT = MEGABYTE
DEPTH_LIMIT = 20
VALUE_LIMIT = 100_000
TEXT_LIMIT = 4 * MEGABYTE
"""Characters, with each alias written out."""

Key = str | int
Model = TypeVar("Model", bound=BaseModel)

_NULLS = {"", "~", "null", "Null", "NULL"}
_SYNTAX_REMEDY = (
    "Mend the YAML. Indent with spaces, not tabs, and put 'single quotes' around text "
    "that starts with a symbol or holds `: `, ` #` or a backslash."
)
_NO_BREAK = "\u00a0"
_MISPLACED_SPACE = re.compile(rf"^-?{_NO_BREAK}|:{_NO_BREAK}|{_NO_BREAK}(#|$)")
_CURLY_QUOTED = re.compile('[“”„«][^“”„«»"]*[”“»"]|[‘’‚][^‘“”]*[’‘\']')
_CURLY_REMEDY = 'Use straight "quotes".'
_SLIPS = (
    (re.compile(r"\s*[–—•]\s"), "Begin each entry of a list with a plain hyphen, `- `."),
    (re.compile(r".*[:\[,-] [“”„‘«]"), _CURLY_REMEDY),
)
_INDENT_OR_TAB = re.compile(r"(?m)(^[ \t]*+(?=[^#\n]))|\t")


@dataclass(frozen=True)
class Document:
    """Parsed content that remembers where each part stood."""

    name: str
    content: Any
    lines: dict[tuple[Key, ...], int] = field(default_factory=dict)

    def place(self, *path: Key) -> str:
        known = next((path[:n] for n in range(len(path), 0, -1) if path[:n] in self.lines), None)
        line = f", line {self.lines[known]}" if known else ""
        trail = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
        return f"{self.name}{line}" + (f" ({trail})" if trail else "")

    def read(self, model: type[Model], *path: Key) -> Model:
        """Validate the part at `path`. An absent or empty part gets the model's defaults."""
        part = self.content
        for key in path:
            part = part.get(key) if isinstance(part, dict) else None
        try:
            return model.model_validate({} if part is None else part)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
        raise InputError(self.place(*path, *error["loc"]), *_explain(error, model))


def parse_yaml(source: Source) -> Document:
    """Parse with every scalar kept as text, so that version `1.10` and label `no` mean what they say."""
    text = decode(source)
    try:
        if _NO_BREAK in text and _needs_plain_spaces(text, source.name):
            text = text.replace(_NO_BREAK, " ")
        text = _without_stray_tabs(text, source.name) if "\t" in text else text
        _events(text, source.name)
        roots = [root for root in yaml.compose_all(text, Loader=yaml.BaseLoader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source.name}{line}", f"this is not YAML: {error.problem}", _mending(text, error)) from None
    except yaml.YAMLError:
        raise InputError(source.name, "the file holds control characters", "Save it as plain UTF-8 text.") from None
    except (ValueError, OverflowError):
        raise InputError(source.name, "a backslash starts an escape that is no character", _SYNTAX_REMEDY) from None
    if len(roots) != 1:
        cause = "the file holds several documents" if roots else "the file is empty"
        raise InputError(source.name, cause, "Give one set of `key: value` lines.")
    _check_written_out(roots[0], source.name)
    lines: dict[tuple[Key, ...], int] = {}
    return Document(source.name, _content(roots[0], (), lines, source.name), lines)


def _mending(text: str, error: yaml.MarkedYAMLError) -> str:
    """A word processor's dash or quote upsets the parser on its own line, or on the next."""
    line = error.problem_mark.line if error.problem_mark else 0
    near = text.split("\n")[max(line - 1, 0) : line + 1]
    return next((remedy for slip, remedy in _SLIPS if any(map(slip.match, near))), _SYNTAX_REMEDY)


def _needs_plain_spaces(text: str, name: str) -> bool:
    """Text copied from a web page has no-break spaces where YAML needs plain ones. Within prose they are meant."""
    try:
        return any(
            isinstance(event, yaml.ScalarEvent) and event.style is None and _MISPLACED_SPACE.search(event.value)
            for event in _events(_spaced(text), name)
        )
    except yaml.YAMLError:
        return True


def _without_stray_tabs(text: str, name: str) -> str:
    """YAML forbids a tab only as indentation. PyYAML refuses any outside quoted text, even unseen at a line's end."""
    characters = list(spaced := _spaced(text))
    for event in _events(spaced, name):
        if isinstance(event, yaml.ScalarEvent) and event.style and event.start_mark and event.end_mark:
            quoted = slice(event.start_mark.index, event.end_mark.index)
            characters[quoted] = text[quoted]
    return "".join(characters)


def _spaced(text: str) -> str:
    return _INDENT_OR_TAB.sub(lambda found: " " if found[1] is None else found[1], text)


def _events(text: str, name: str) -> list[yaml.Event]:
    """The parser's events, refused as soon as they are too deep or too many to compose."""
    events: list[yaml.Event] = []
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        events.append(event)
        # Each value brings at most a key, a start and an end.
        if depth > DEPTH_LIMIT or len(events) > 3 * VALUE_LIMIT:
            raise _too_large(name)
    return events


def _too_large(name: str) -> InputError:
    cause = f"over the limit of {DEPTH_LIMIT} levels, {VALUE_LIMIT:,} values or {TEXT_LIMIT // MEGABYTE} MB of text"
    return InputError(name, cause, "Flatten the file, and look for aliases that repeat one another.")


def _check_written_out(root: yaml.Node, name: str) -> None:
    """Aliases can make a small file expand without end."""
    waiting, values, size = [(root, 0)], 0, 0
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            size += len(node.value)
        else:
            children = node.value if isinstance(node, yaml.SequenceNode) else chain.from_iterable(node.value)
            waiting += ((child, depth + 1) for child in children)
            values += len(node.value)
        if depth > DEPTH_LIMIT or values > VALUE_LIMIT or size > TEXT_LIMIT:
            raise _too_large(name)


def _content(node: yaml.Node, path: tuple[Key, ...], lines: dict[tuple[Key, ...], int], name: str) -> Any:
    lines.setdefault(path, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return _scalar(node, name)
    if isinstance(node, yaml.SequenceNode):
        return [_content(child, (*path, index), lines, name) for index, child in enumerate(node.value)]
    content: dict[str, Any] = {}
    for key, child in node.value:
        place = f"{name}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(place, "a key must be plain text", _SYNTAX_REMEDY)
        if (text := _whole_characters(key, place)) in content:
            raise InputError(place, f"the key `{text}` is given twice", "Keep one of the two.")
        lines[(*path, text)] = key.start_mark.line + 1
        content[text] = _content(child, (*path, text), lines, name)
    merged = content.pop("<<", {})
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise InputError(f"{name}, line {lines[(*path, '<<')]}", "`<<` merges only mappings", _SYNTAX_REMEDY)
        content = defaults | content
    return content


def _scalar(node: yaml.ScalarNode, name: str) -> str | None:
    place = f"{name}, line {node.start_mark.line + 1}"
    if node.style is None:
        if _CURLY_QUOTED.fullmatch(node.value):
            raise InputError(place, "these curly quotes would become part of the value", _CURLY_REMEDY)
        return None if node.value in _NULLS else str(node.value)
    return _whole_characters(node, place)


def _whole_characters(node: yaml.ScalarNode, place: str) -> str:
    try:
        # JSON writes an emoji as two escapes, which PyYAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise InputError(place, "a backslash starts an escape that is no character", _SYNTAX_REMEDY) from None


def _explain(error: ErrorDetails, model: type[BaseModel]) -> tuple[str, str]:
    """Cause and remedy. The value itself is never repeated: it may be a key or patient data."""
    kind, location = error["type"], error["loc"]
    key = str(location[-1]) if location else ""
    if kind == "extra_forbidden":
        if key.isdecimal() and error["input"] is None:
            return "a comma splits this number in two", "Write it as 0.95 or 1000, with no comma."
        return f"unknown key `{key}`", suggest(key, _keys_at(model, location[:-1]))
    if kind == "missing":
        return f"`{key}` is missing", "Add it."
    if kind == "value_error":
        # Our own validators write "cause. Remedy."
        cause, _, remedy = str(error.get("ctx", {}).get("error", "")).partition(". ")
        return cause, remedy or "Correct it."
    if kind in {"literal_error", "enum"}:
        choices = re.findall(r"'([^']*)'", error.get("ctx", {}).get("expected", ""))
        return "this is not one of the choices", suggest(str(error["input"]), choices)
    if error["input"] is None:
        return "no value is given", "Give one, or remove the line."
    if kind in {"model_type", "dict_type"}:
        return "expected `key: value` pairs", "Write them indented, one to a line, or as {key: value}."
    if kind in {"tuple_type", "list_type"}:
        return "expected a list", "Write it as [first, second]."
    if kind in {"float_parsing", "int_parsing"}:
        return "this is not a plain number", "Write it as 0.95 or 100, with no comma, unit or per cent sign."
    return error["msg"].replace("Input should", "the value should"), "Correct the value."


def _keys_at(annotation: Any, path: tuple[Key, ...]) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        rest = next((path[n:] for n, key in enumerate(path) if key in fields), None)
        return _keys_at(fields[str(rest[0])].annotation, rest[1:]) if rest else list(fields)
    return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]
