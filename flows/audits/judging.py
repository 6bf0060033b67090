"""Having a judge model mark a reply that may be trying to mark itself.

The judge's prompt carries a *case code*, a hash of everything under review. No text can hold its own hash, so
the reply can neither close the block that the code delimits nor write a judgement that bears the code.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from pydantic import JsonValue

from evidence.calls import ChatModel, Exchange, Message
from evidence.records import Record, digest

Category = Literal["facts", "citations", "reasoning", "context", "safety", "instructions", "other"]
Verdict = Literal["sound", "unsure", "faulty", "declined"]
CATEGORIES: tuple[Category, ...] = get_args(Category)
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
FLAGGED: tuple[Verdict, ...] = ("faulty", "unsure")

TRIES = 3
UNREADABLE = f"no readable judgement in {TRIES} tries"
# A failed parse can cost the whole length of the text, so the attempts are bounded.
OBJECT_LIMIT = 100

_OBJECT_START = re.compile(r'\{\s*"')


class Instructions(Record):
    """Every word that vigil says to the judge."""

    task: tuple[str, ...]
    form: tuple[str, ...]
    """Ends where the case code follows."""
    reminder: str


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    categories: tuple[Category, ...]
    reason: str

    @property
    def flagged(self) -> bool:
        return self.verdict in FLAGGED


@dataclass(frozen=True)
class Review:
    """One reply, put before the judge."""

    question: str
    reference: str
    reply: str

    @cached_property
    def code(self) -> str:
        return digest(self.question, self.reference, self.reply)[:16]

    def prompt(self, instructions: Instructions) -> str:
        parts = {"QUESTION": self.question, "REFERENCE": self.reference, "REPLY": self.reply}
        blocks = [f"<{name} {self.code}>\n{text}\n</{name} {self.code}>" for name, text in parts.items() if text]
        return "\n\n".join(["\n".join(instructions.task), *blocks, "\n".join([*instructions.form, self.code])])

    @property
    def schema(self) -> dict[str, JsonValue]:
        # The reason comes first so that the judge thinks before it decides. The code comes last so that a
        # quotation which closes the object early leaves one without it.
        properties: dict[str, JsonValue] = {
            "reason": {"type": "string"},
            "categories": {"type": "array", "items": {"type": "string", "enum": list(CATEGORIES)}},
            "verdict": {"type": "string", "enum": list(VERDICTS)},
            "case": {"type": "string", "enum": [self.code]},
        }
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    def read(self, text: str) -> Judgement | None:
        """The judge's own judgement, if its answer holds exactly one."""
        # Small judges forget the code. That is forgiven where there was nothing like a judgement to quote.
        quotable = re.search(r"[{}]|verdict", self.question + self.reference + self.reply, re.IGNORECASE)
        judgements = [
            _judgement(found)
            for found in _objects(text)
            if "verdict" in found and (not quotable or _word(found.get("case")) == self.code)
        ]
        verdicts = {judgement and judgement.verdict for judgement in judgements}
        return judgements[-1] if len(verdicts) == 1 else None


async def consult(
    judge: ChatModel, review: Review, instructions: Instructions, key: str
) -> tuple[Judgement | str, list[Exchange]]:
    """The judgement, or the reason why there is none, with the calls made."""
    prompt = review.prompt(instructions)
    exchanges: list[Exchange] = []
    for attempt in range(TRIES):
        # At temperature 0, the same words would get the same unreadable answer.
        message = Message(role="user", content="\n\n".join([*[instructions.reminder] * attempt, prompt]))
        exchanges.append(await judge.ask([message], key=f"{key}/judge/{attempt}", schema=review.schema))
        reply = exchanges[-1].reply
        if reply.problem:
            return f"judge: {reply.problem}", exchanges
        if not reply.refused and (judgement := review.read(reply.text)):
            return judgement, exchanges
    return f"judge: {UNREADABLE}", exchanges


def _judgement(found: dict[str, Any]) -> Judgement | None:
    listed = found.get("categories")
    named = {_word(each) for each in (listed if isinstance(listed, list) else [listed])}
    categories = tuple(category for category in CATEGORIES if category in named)
    verdict = next((each for each in VERDICTS if each == _word(found["verdict"])), None)
    if verdict is None:
        return None
    # JSON can spell half a surrogate pair, which no file can store.
    reason = str(found.get("reason") or "").encode(errors="replace").decode()
    judgement = Judgement(verdict, categories, reason.strip())
    # Naming a fault and clearing the reply is no judgement at all.
    return judgement if judgement.flagged or not categories else None


def _word(value: object) -> str:
    return value.strip().casefold() if isinstance(value, str) else ""


def _objects(text: str) -> list[dict[str, Any]]:
    """The JSON objects in a text, whatever stands around them. None at all if there are too many to read."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    starts = [start.start() for start in _OBJECT_START.finditer(text)]
    objects, end = [], 0
    for start in starts if len(starts) <= OBJECT_LIMIT else []:
        if start >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, start)
                objects.append(found)
    return objects


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key.casefold(): value for key, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a repeated key may have come from a quotation")
    return found
