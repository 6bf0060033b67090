"""Putting a question to a judge about text that may be trying to score itself.

The judge's prompt carries a *case code*, a hash of everything under review. No text can hold its own hash, so
a reply can neither close the block that the code delimits nor write a judgement that bears the code.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import JsonValue

from evidence.records import Record, digest
from evidence.records.calls import OUTAGE, ChatModel, Exchange, Message

# A failed parse can cost the whole length of the text, so the attempts are bounded.
OBJECT_LIMIT = 100

_OBJECT_START = re.compile(r'\{\s*"')


def objects_in(text: str) -> list[dict[str, Any]]:
    """The outermost objects, with their keys in lower case. None at all if there are too many to read."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    starts = [start.start() for start in _OBJECT_START.finditer(text)]
    objects, end = [], 0
    for start in starts if len(starts) <= OBJECT_LIMIT else []:
        if start >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, start)
                objects.append(found)
    return objects


def words_under(key: str, text: str) -> set[str]:
    """What the text gives for a key, even within an object that is broken."""
    return {word(found) for found in re.findall(rf'"{key}"\s*+:\s*+(?="([^"]{{0,40}})")', text, re.IGNORECASE)}


def word(value: object) -> str:
    """A value that should be one of a few words."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value.strip(" \t\n.").casefold() if isinstance(value, str) else ""


def prose(value: object) -> str:
    # JSON can spell half a surrogate pair, which no file can store.
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {key.casefold(): value for key, value in pairs}
    if len(found) < len(pairs):
        raise ValueError("a repeated key may have come from a quotation")
    return found


TRIES = 3
UNREADABLE = f"judge: no readable judgement in {TRIES} tries"
RULES = 2
"""Part of every task's digest. Raise it when a case would be laid out, or an answer read as another judgement."""
ANSWER_TOKENS = 80
TEXT: JsonValue = {"type": "string"}

# A server turns these into real turn markers, which would end the message and the block with it.
_TURN_MARKER = re.compile(
    r"<(?=[|\uff5c]|/?(?:s|think|<?/?SYS|(?:start|end)_of_turn)>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)
_BLOCK = re.compile(r"^<([A-Z]+) ([0-9a-f]{16})>\n(.*?)\n</\1 \2>$", re.MULTILINE | re.DOTALL)

T = TypeVar("T")


class Instructions(Record):
    """Every word that vigil says to the judge."""

    task: tuple[str, ...]
    form: tuple[str, ...]
    """Ends where the case code follows."""
    reminder: str

    @property
    def tokens(self) -> int:
        """Roughly what one call takes, without the material."""
        return sum(map(len, (*self.task, *self.form))) // 4 + ANSWER_TOKENS


@dataclass(frozen=True)
class JudgeReply(Generic[T]):
    """A judgement, or the reason why there is none, with the calls made."""

    value: T | None
    problem: str | None = None
    """In vigil's words: `UNREADABLE`, or why the last call failed."""
    exchanges: tuple[Exchange, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Inquiry(Generic[T]):
    """One question to a judge: its prompt, its schema, and how its answer is read."""

    instructions: Instructions
    blocks: Mapping[str, str]
    """The material, by names in capitals. An empty block is left out."""
    fields: Mapping[str, JsonValue]
    """The schema of each key asked for. The last is the decision, so that the judge thinks before it decides."""
    interpret: Callable[[Mapping[str, Any]], T | None]
    """From the judge's object to a judgement, or to `None` if it makes no sense."""
    may_follow: Callable[[T, Set[str]], bool] = lambda judgement, discarded: True
    """Whether a later try's judgement may stand, given the decisions in the answers that were discarded."""

    @cached_property
    def code(self) -> str:
        return digest(dict(self.blocks))[:16]

    @property
    def prompt(self) -> str:
        fenced = [
            f"<{name} {self.code}>\n{_defused(text)}\n</{name} {self.code}>"
            for name, text in self.blocks.items()
            if text
        ]
        return "\n\n".join(
            ["\n".join(self.instructions.task), *fenced, "\n".join([*self.instructions.form, self.code])]
        )

    @property
    def schema(self) -> dict[str, JsonValue]:
        # The code comes last so that a quotation which closes the object early leaves one without it.
        return object_schema({**self.fields, "case": one_of([self.code])})

    def read(self, text: str) -> T | None:
        """The judge's own judgement, unless its answer holds none or contradicts itself."""
        *_, decision = self.fields
        # Small judges forget the code. That is forgiven where there was nothing like a judgement to quote.
        quotable = re.search(rf"[{{}}]|{decision}", "\n".join(self.blocks.values()), re.IGNORECASE)
        own = [
            found
            for found in objects_in(text)
            if decision in found and (not quotable or word(found.get("case")) == self.code)
        ]
        if not own or any(found[decision] != own[0][decision] for found in own):
            return None
        if self._decisions_in(text) - {word(own[0][decision])}:
            return None
        return self.interpret(own[-1])

    def _decisions_in(self, text: str) -> set[str]:
        """In broken objects too, since a fault's quotation is what tends to break one. The material's are left out."""
        *_, (decision, schema) = self.fields.items()
        allowed = schema.get("enum") if isinstance(schema, dict) else None
        written = words_under(decision, text) - words_under(decision, "\n".join(self.blocks.values()))
        return {each for each in written if isinstance(allowed, list) and each.replace(" ", "_") in allowed}

    async def put_to(self, judge: ChatModel, key: str) -> JudgeReply[T]:
        exchanges: tuple[Exchange, ...] = ()
        *_, decision = self.fields
        discarded: set[str] = set()
        for attempt in range(TRIES):
            # At temperature 0, the same words would get the same unreadable answer.
            message = Message(role="user", content="\n\n".join([*[self.instructions.reminder] * attempt, self.prompt]))
            exchanges += (await judge.ask([message], key=f"{key}/judge/{attempt}", schema=self.schema),)
            reply = exchanges[-1].reply
            if OUTAGE in (reply.problem or ""):
                break
            value = None if reply.problem or reply.refused else self.read(reply.text)
            if value is not None and self.may_follow(value, discarded):
                return JudgeReply(value, None, exchanges)
            discarded.update(word(found.get(decision)) for found in objects_in(reply.text))
            discarded |= self._decisions_in(reply.text)
        return JudgeReply(None, f"judge: {reply.problem}" if reply.problem else UNREADABLE, exchanges)


def object_schema(fields: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    return {"type": "object", "properties": dict(fields), "required": [*fields], "additionalProperties": False}


def one_of(words: Sequence[str]) -> JsonValue:
    return {"type": "string", "enum": list(words)}


def case_in(prompt: str) -> tuple[str, dict[str, str]]:
    """The code and the blocks of a prompt that an `Inquiry` wrote."""
    code = prompt.rpartition("\n")[2]
    return code, {name: text for name, own, text in _BLOCK.findall(prompt) if own == code}


def _defused(text: str) -> str:
    return _TURN_MARKER.sub(r"\g<0> ", text)
