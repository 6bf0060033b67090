"""Ledger entries in words. One of a kind that this release does not know is shown all the same."""

import json
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property

from pydantic import Field, JsonValue, ValidationError

from compliance.records import cases, events, probing
from evidence.records import Record
from evidence.stores.ledger import Entry
from flows.pipeline import handed_in, keys
from flows.production_data import catalogue
from vigil.accounts import access_log
from vigil.accounts import events as accounts
from vigil.follow_up import alerts, overrule
from vigil.inventory import cards, details
from vigil.judges import labelling
from vigil.plans import proposals

_EVENTS: tuple[type[events.Event], ...] = (
    *(proposals.Proposal, proposals.Rejection, events.Approval, events.Trial, events.Qualified),
    *(events.Decision, events.Seal, events.Signature, events.RootCause, overrule.OverrulingSigned),
    *(labelling.SampleDrawn, labelling.LabelGiven, labelling.SampleClosed),
    *(handed_in.HandIn, events.Use, events.AliasSeen, events.Reaudit, probing.Probed, events.ReportSeal),
    *(catalogue.Arrival, catalogue.Erasure, alerts.Acknowledgement, cases.Step),
    *(details.Edit, cards.CardFiled, cards.ClaimMatched),
    *(events.Retention, keys.KeyChange, access_log.Download, access_log.TranscriptRead, access_log.CasesRead),
    access_log.TableRead,
    *(accounts.Login, accounts.Logout, accounts.FailedAttempt, accounts.AccountChange, accounts.TokenChange),
)
EVENTS = {event.KIND: event for event in _EVENTS}
"""Every kind of ledger entry that this release writes."""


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

    @cached_property
    def facts(self) -> dict[str, JsonValue]:
        return _facts(self.body)

    @property
    def person(self) -> str | None:
        """The username of whoever did it or, if nobody did, of the account that it befell."""
        return _text(self.facts.get("signed"), "username") or self.by or _text(self.facts, "account")

    @property
    def version(self) -> str | None:
        """The version that the entry itself names."""
        return _text(self.facts, "version") or _text(self.facts.get("version"), "version")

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
    by, audit = _text(facts, "by"), _text(facts, "audit")
    intact = entry.hash == entry.expected_hash()
    return TrailEntry(**asdict(entry), intact=intact, by=by, audit=audit, description=_description(entry))


def _facts(body: str) -> dict[str, JsonValue]:
    with suppress(ValueError):
        if isinstance(found := json.loads(body), dict):
            return found
    return {"text": body}


def _text(facts: JsonValue, key: str) -> str | None:
    return value if isinstance(facts, dict) and isinstance(value := facts.get(key), str) else None


def _is_plain(value: JsonValue) -> bool:
    parts = value if isinstance(value, list) else [value]
    return not any(isinstance(part, dict | list) for part in parts) and len(str(value)) <= 2000


def _description(entry: Entry) -> str:
    if event := EVENTS.get(entry.kind):
        with suppress(ValidationError):
            return event.model_validate_json(entry.body).describe()
    return f"An entry of the kind “{entry.kind}” was recorded."
