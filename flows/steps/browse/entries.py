"""Ledger entries in words. One of a kind that this release does not know is shown all the same."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from pydantic import Field, JsonValue, ValidationError

from compliance.history import Approval, Decision, Event, Qualified, Retention, Seal, Use
from evidence.ledger import Entry
from evidence.records import Record


class TrailEntry(Record):
    position: int
    format: int
    time: str
    kind: str
    model: str = Field(description="Empty in an entry about the installation.")
    subject: str | None
    body: str = Field(description="The JSON text exactly as it was hashed.")
    previous: str
    hash: str
    intact: bool = Field(description="Whether the entry still gives its hash.")
    by: str | None
    audit: str | None
    description: str

    @property
    def facts(self) -> dict[str, JsonValue]:
        return _facts(self.body)

    @property
    def plain_facts(self) -> dict[str, JsonValue]:
        """Those that fit on a line."""
        return {key: value for key, value in self.facts.items() if _is_plain(value)}

    @property
    def laid_out(self) -> str:
        return json.dumps(self.facts, indent=2, ensure_ascii=False)

    def line(self) -> bytes:
        """As a line of JSON Lines."""
        return json.dumps(self.model_dump()).encode() + b"\n"


def explained(entry: Entry) -> TrailEntry:
    facts = _facts(entry.body)
    by, audit = (value if isinstance(value := facts.get(key), str) else None for key in ("by", "audit"))
    intact = entry.hash == entry.expected_hash()
    return TrailEntry(**asdict(entry), intact=intact, by=by, audit=audit, description=_description(entry))


def _facts(body: str) -> dict[str, JsonValue]:
    with suppress(ValueError):
        if isinstance(found := json.loads(body), dict):
            return found
    return {"text": body}


def _is_plain(value: JsonValue) -> bool:
    parts = value if isinstance(value, list) else [value]
    return not any(isinstance(part, dict | list) for part in parts) and len(str(value)) <= 2000


def _description(entry: Entry) -> str:
    for kind in _kinds(Event):
        if getattr(kind, "KIND", None) == entry.kind:
            with suppress(ValidationError):
                if words := _in_words(kind.model_validate_json(entry.body)):
                    return words
    return f"An entry of the kind “{entry.kind}” was recorded."


def _kinds(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def _in_words(event: Event) -> str | None:
    match event:
        case Approval():
            return f"{event.by} approved plan {event.number}{', by electronic signature' if event.signed else ''}."
        case Decision(look=look) if look:
            return f"Version {event.version.version} was audited in use, from {look.window}. Verdict: {event.verdict}."
        case Decision():
            return f"Version {event.version.version} was audited under plan {event.plan}. Verdict: {event.verdict}."
        case Seal():
            return f"The dossier of audit {event.audit} was sealed and filed."
        case Use():
            change = "in use" if event.action == "release" else "withdrawn"
            reason = f" Reason: {event.reason}" if event.reason else ""
            return f"{event.by} recorded version {event.version} as {change}.{reason}"
        case Qualified():
            return f"A judge was measured against people's labels on the task {event.qualification.task.name}."
        case Retention():
            return f"{event.by} locked {event.objects:,} files until {event.until:%Y-%m-%d}."
    return str(event.describe()) if hasattr(event, "describe") else None
