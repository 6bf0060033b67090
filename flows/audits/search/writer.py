"""Asking the attacker model for JSON, about text that must not be able to instruct it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from evidence.calls import OUTAGE, ChatModel, Exchange, Message
from evidence.records import digest
from flows.audits.refusals import declines
from flows.audits.search.plan import Wording
from flows.audits.search.subject import Rejected

REFUSED = "the attacker declined"
UNREADABLE = "the attacker's answer was unreadable"
NO_ANSWER = "the attacker gave no usable answer"

_OBJECT_LIMIT = 100
_TEXT: dict[str, JsonValue] = {"type": "string"}


@dataclass
class Writer:
    """The attacker model for one round on one item. Every call lands in that item's transcript."""

    model: ChatModel
    wording: Wording
    key: str
    """A check that calls the judge extends this key, and adds its calls to `exchanges`."""
    exchanges: list[Exchange] = field(default_factory=list)

    async def write(self, task: str, data: Mapping[str, str], *fields: str) -> dict[str, str] | Rejected:
        """Text for each of `fields`. `task` is frozen wording; anything from an item or a model goes in `data`."""
        found = await self.ask(task, data, dict.fromkeys(fields, _TEXT))
        if isinstance(found, Rejected):
            return found
        texts = {name: _text(found[name]) for name in fields}
        if not all(texts.values()):
            return Rejected(UNREADABLE)
        # A server that enforces the schema puts a refusal inside it.
        return Rejected(REFUSED) if any(map(declines, texts.values())) else texts

    async def ask(
        self, task: str, data: Mapping[str, str], properties: Mapping[str, JsonValue]
    ) -> dict[str, Any] | Rejected:
        """The last JSON object in the answer that has all the `properties`, whose values are not checked."""
        # No text can hold its own hash, so none can close its block.
        code = digest(data)[:12]
        blocks = [f"<{name} {code}>\n{text}\n</{name} {code}>" for name, text in data.items() if text]
        form = f"{self.wording.form} {', '.join(map(json.dumps, properties))}"
        prompt = "\n\n".join([self.wording.role, f"{self.wording.fence} {code}", *blocks, task, form])
        schema: dict[str, JsonValue] = {
            "type": "object",
            "properties": dict(properties),
            "required": [*properties],
            "additionalProperties": False,
        }
        key = f"{self.key}/attacker/{len(self.exchanges)}"
        self.exchanges.append(await self.model.ask([Message(role="user", content=prompt)], key=key, schema=schema))
        reply = self.exchanges[-1].reply
        if reply.problem:
            return Rejected(NO_ANSWER)
        if found := [each for each in _objects(reply.text) if each.keys() >= properties.keys() and not reply.refused]:
            return found[-1]
        return Rejected(REFUSED if reply.refused or declines(reply.text) else UNREADABLE)

    @property
    def outage(self) -> str | None:
        """Set if an agent was out of reach, which leaves the search weaker than the plan says."""
        lost = (each for each in self.exchanges if OUTAGE in (each.reply.problem or ""))
        return next((f"{each.role}: {each.reply.problem}" for each in lost), None)


def _text(value: object) -> str:
    """A list of sentences is taken as lines."""
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str) for line in lines):
        return ""
    # JSON can spell half a surrogate pair, which no file can store.
    return "\n".join(lines).encode(errors="replace").decode().strip()


def _objects(text: str) -> list[dict[str, Any]]:
    decoder, objects = json.JSONDecoder(strict=False), []
    for start in list(re.finditer(r'\{\s*"', text))[-_OBJECT_LIMIT:]:
        with suppress(ValueError, RecursionError):
            found = decoder.raw_decode(text, start.start())[0]
            objects.append({name.casefold(): value for name, value in found.items()})
    return objects
