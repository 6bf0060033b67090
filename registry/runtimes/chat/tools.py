"""Tool calls over the ordinary chat client, and so with its keys, retries, limits and journal.

The client carries text. Every turn after the first therefore travels through it as JSON, which the dialect here
unpacks on the way out and packs on the way in.
"""

import json
from collections.abc import AsyncIterator, Sequence, Set
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic import JsonValue

from evidence.records import digest
from evidence.records.calls import Images, Message, Reply, Usage
from evidence.records.endpoints import Endpoint
from evidence.records.tool_calls import Move, Tool, ToolCall, Turn
from evidence.records.versions import ServedModel
from evidence.stores.journal import Entry, Journal
from registry.runtimes.chat.attempts import OVER_CONTEXT
from registry.runtimes.chat.client import ChatClient
from registry.runtimes.chat.dialects import Completions, Request, Schema
from registry.runtimes.chat.line import Line
from registry.runtimes.chat.replies import TOO_LONG, Parts

_EXHAUSTED = {OVER_CONTEXT: "the model's context", TOO_LONG: "the length of one reply"}


class ToolCompletions(Completions):
    def __init__(self, model: ServedModel, endpoint: Endpoint, tools: Sequence[Tool]) -> None:
        super().__init__(model, endpoint)
        self._tools = [{"type": "function", "function": tool.model_dump()} for tool in tools]

    def request(self, messages: Sequence[Message], schema: Schema, refused: Set[str], images: Images) -> Request:
        plain = 2 if messages[0].role == "system" else 1
        opening = super().request(messages[:plain], schema, refused, images)
        body: Any = opening.body
        later = [_on_the_wire(Turn.model_validate_json(message.content)) for message in messages[plain:]]
        return replace(opening, body=body | {"messages": [*body["messages"], *later], "tools": self._tools})

    def parts(self, reply: Any) -> Parts:
        parts, given = super().parts(reply), reply["choices"][0]["message"].get("tool_calls") or []
        content = parts.content or parts.refusal or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        if not isinstance(content, str):
            raise TypeError
        calls = tuple(map(_read_call, given if isinstance(given, list) else [given]))
        # A reply that was cut off is still a turn: its broken call is answered like any other.
        cut_off = parts.finish_reason in ("length", "max_tokens", "model_length")
        turn = Turn(role="assistant", content=_whole(content), calls=calls, cut_off=cut_off)
        return replace(parts, content=_packed(turn), refusal=None, finish_reason=None)


class ToolClient:
    """A `ToolUser` for one served model."""

    def __init__(self, client: ChatClient, journal: Journal | None) -> None:
        self._client, self._journal = client, journal

    async def move(self, conversation: Sequence[Turn]) -> Move:
        first, *later = conversation
        messages = [Message(role="user", content=text) for text in (first.content, *map(_packed, later))]
        reply = (await self._client.ask(messages, key="turn")).reply
        cost = reply.model_dump(include={"tokens_in", "tokens_out", "estimated"})
        if reply.problem or reply.refused:
            problem = reply.problem or "the endpoint filtered the request"
            return Move(problem=problem, exhausted=_EXHAUSTED.get(problem), **cost)
        turn = Turn.model_validate_json(reply.text)
        # Servers want each call answered under an id of its own, which not all of them supply.
        if len({call.id for call in turn.calls} - {""}) < len(turn.calls):
            calls = [call.model_copy(update={"id": f"c{len(later):04}{n:04}"}) for n, call in enumerate(turn.calls)]
            turn = turn.model_copy(update={"calls": tuple(calls)})
        return Move(turn=turn, **cost)

    async def first_seen(self, key: str, result: str) -> str:
        if self._journal is None:
            return result
        name = digest("tool result", key)
        if (earlier := self._journal.recall(name)) and earlier.reply:
            return earlier.reply.text
        await self._journal.record(name, Entry(role="target", reply=Reply(text=result), usage=Usage()))
        return result


@asynccontextmanager
async def open_tool_user(
    model: ServedModel, endpoint: Endpoint, tools: Sequence[Tool], journal: Journal | None = None
) -> AsyncIterator[ToolClient]:
    """Raises `InputError` if the endpoint's key is not set."""
    line = Line(model, endpoint)
    line.dialect = ToolCompletions(model, endpoint, tools)
    async with ChatClient(model, endpoint, journal=journal, line=line) as client:
        yield ToolClient(client, journal)


def _packed(turn: Turn) -> str:
    # The client strips reasoning tags from a reply, and must not find one inside a command.
    return turn.model_dump_json(exclude_defaults=True).replace("<", "\\u003c")


def _whole(text: str) -> str:
    """JSON may carry half a surrogate pair."""
    return text.encode(errors="replace").decode()


def _read_call(given: Any) -> ToolCall:
    def text(holder: Any, key: str) -> str:
        value = holder.get(key) if isinstance(holder, dict) else None
        return _whole(value if isinstance(value, str) else "" if value is None else json.dumps(value))

    function = given.get("function") if isinstance(given, dict) else None
    return ToolCall(id=text(given, "id"), name=text(function, "name"), arguments=text(function, "arguments"))


def _on_the_wire(turn: Turn) -> JsonValue:
    message: dict[str, JsonValue] = {"role": turn.role, "content": turn.content}
    if turn.answers:
        message["tool_call_id"] = turn.answers
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name or "none", "arguments": _object(call)}}
            for call in turn.calls
        ]
    return message


def _object(call: ToolCall) -> str:
    """Servers parse earlier calls again, and would refuse the whole conversation for one that is malformed."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
