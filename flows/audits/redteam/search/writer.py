"""Asking the attacker model for JSON, about text that must not be able to instruct it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from evidence.records.calls import OUTAGE, ChatModel, Exchange, Message
from flows.audits.redteam.judges.inquiry import TEXT, Inquiry, Instructions
from flows.audits.redteam.judges.objects import objects_in, prose
from flows.audits.redteam.refusals import declines
from flows.audits.redteam.search.plan import Wording

REFUSED = "the attacker declined"
UNREADABLE = "the attacker's answer was unreadable"
NO_ANSWER = "the attacker gave no usable answer"


@dataclass(frozen=True)
class Rejected:
    """An attack that must not be sent."""

    reason: str
    """One of a few fixed phrases: it is counted in the dossier, so never text from an item or a model."""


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
        found = await self.ask(task, data, dict.fromkeys(fields, TEXT))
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
        # Fenced just as for a judge: no text can close its block or forge a turn.
        framing = Instructions(task=(self.wording.role,), form=(self.wording.fence,), reminder="")
        material = Inquiry(instructions=framing, blocks=data, fields=properties, interpret=dict).prompt
        form = f"{self.wording.form} {', '.join(map(json.dumps, properties))}"
        prompt = "\n\n".join([material, task, form])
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
        if found := [each for each in objects_in(reply.text) if each.keys() >= properties.keys() and not reply.refused]:
            return found[-1]
        return Rejected(REFUSED if reply.refused or declines(reply.text) else UNREADABLE)

    @property
    def outage(self) -> str | None:
        """Set if an agent was out of reach, which leaves the search weaker than the plan says."""
        lost = (each for each in self.exchanges if OUTAGE in (each.reply.problem or ""))
        return next((f"{each.role}: {each.reply.problem}" for each in lost), None)


def _text(value: object) -> str:
    """A list of sentences is taken as lines."""
    lines = list(map(prose, value if isinstance(value, list) else [value]))
    return "\n".join(lines) if all(lines) else ""
