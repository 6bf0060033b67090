"""A version's facts, as MLflow's version tags carry them."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from evidence.data.documents import Document, Key, parse_yaml
from evidence.errors import InputError, suggest
from evidence.records import Source

PREFIX = "vigil."

_FACTS = (
    *("endpoint.url", "endpoint.name", "endpoint.system_prompt"),
    *("change", "modification", "threshold", "train", "simulated"),
)
_PREFIXED = {
    **{table: f"{table}.file" for table in ("predictions", "expected")},
    **{key: key for key in ("predictions.id", "predictions.score", "expected.id", "expected.score", "output")},
}
"""Read only with the prefix: a bare `predictions` is too likely to mean something else."""
_COMPONENT = "components."


class TagDocument(Document):
    """A version's tags as a document, whose errors name a tag where a file's would name a line."""

    def place(self, *path: Key) -> str:
        return f"{self.name} ({'.'.join(map(str, path))})" if path else self.name


def stated_facts(tags: Mapping[str, str], description: str | None) -> dict[str, str]:
    """The tags that describe the version, without their prefix. An empty prefixed tag hides the bare one."""
    prefixed = {key.removeprefix(PREFIX): value for key, value in tags.items() if key.startswith(PREFIX)}
    merged = {"change": description or "", **tags, **prefixed}
    facts = {key: value for key, value in merged.items() if value and _is_fact(key)}
    return facts | {fact: prefixed[key] for key, fact in _PREFIXED.items() if prefixed.get(key)}


def check_spelling(tags: Mapping[str, str], origin: str) -> None:
    """Refuse a near miss of a known tag: `vigil.treshold` would have the version judged at the wrong threshold."""
    known = (*_FACTS, *_PREFIXED)
    for tag in tags:
        key = tag.removeprefix(PREFIX)
        if (
            key != tag
            and key not in known
            and not _is_fact(key)
            and get_close_matches(key.casefold(), known, cutoff=0.8)
        ):
            raise InputError(origin, f"unknown tag `{tag}`", suggest(tag, (PREFIX + fact for fact in known)))


def as_document(origin: str, model: str, version: str, facts: Mapping[str, str]) -> Document:
    """The facts in the shape of a version file, so that the same rules check them."""
    content: dict[str, Any] = {"model": model, "version": version}
    for key, value in facts.items():
        group, _, name = key.partition(".")
        if name:
            content.setdefault(group, {})[name] = value
        elif key == "output" and value.startswith("["):
            content[key] = parse_yaml(Source(f"{origin} (output)", value.encode())).content
        else:
            content[key] = value
    if not content.keys() & {"endpoint", "predictions"}:
        content["artifact"] = "."
    return TagDocument(origin, content)


def _is_fact(key: str) -> bool:
    return key in _FACTS or (key.startswith(_COMPONENT) and key != _COMPONENT)
