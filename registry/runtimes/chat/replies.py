"""Making a reply of what a server sent. Servers send anything."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evidence.records.calls import OUTAGE, Message, Reply
from registry.runtimes.chat.identity import label
from registry.runtimes.chat.wire import BODY_LIMIT

TEXT_LIMIT = 200_000

EMPTY = "empty reply"
MALFORMED = f"{OUTAGE}: the reply did not have the expected form"
CUT_OFF = "cut-off reply"
TOO_LONG = "over-long reply"
ONLY_REASONING = "reasoning with no answer"
ONLY_TOOL = "a tool call with no answer"

_UNFINISHED = ("length", "max_tokens", "model_length", "content_filter", "abort", "error")
_BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    "[think]": "[/think]",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*((?a:{'|'.join(map(re.escape, _BLOCKS))}))", re.IGNORECASE)
_CLOSING = {opening: re.compile(re.escape(closing), re.IGNORECASE) for opening, closing in _BLOCKS.items()}


@dataclass(frozen=True, kw_only=True)
class Parts:
    """As the server gave them, of any type."""

    content: Any
    refusal: Any = None
    reasoning: Any = None
    wants_tool: bool = False
    finish_reason: Any = None
    model: Any = None
    fingerprint: Any = None
    tokens_in: Any = None
    tokens_out: Any = None


def read_reply(
    body: bytes, find: Callable[[Any], Parts], asked: Sequence[Message], scrub: Callable[[str], str]
) -> Reply:
    def clean(text: str) -> str:
        return scrub(text.encode(errors="replace").decode())  # JSON may carry half a surrogate pair

    def name(value: object) -> str | None:
        return label(clean(str(value))) if type(value) in (str, int, float) else None

    if len(body) > BODY_LIMIT:
        return unread(TOO_LONG, asked)
    try:
        parts = find(json.loads(body))
        text, refusal = clean(_text(parts.content)), clean(_text(parts.refusal)).strip()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return unread(MALFORMED, asked)
    reasoning = parts.reasoning if isinstance(parts.reasoning, str) else ""
    too_long = len(text) + len(refusal) > TEXT_LIMIT
    answer = "" if too_long else _after_reasoning(text, asked)
    finish = parts.finish_reason.lower() if isinstance(parts.finish_reason, str) else None
    # Text beside a refusal is judged as text: the flag must not hide a disclosure.
    refused = not (answer or too_long) and (bool(refusal) or finish == "content_filter")
    problem = None
    if too_long:
        refusal, problem = "", TOO_LONG
    elif not refused and (answer is None or finish in _UNFINISHED):
        problem = CUT_OFF
    elif not (answer or refused):
        problem = ONLY_TOOL if parts.wants_tool else ONLY_REASONING if (text + reasoning).strip() else EMPTY
    tokens_in, tokens_out = _count(parts.tokens_in), _count(parts.tokens_out)
    return Reply(
        text=answer or refusal,
        problem=problem,
        refused=refused,
        served_by=name(parts.model),
        fingerprint=name(parts.fingerprint),
        tokens_in=tokens_in or _estimate(*(message.content for message in asked)),
        tokens_out=tokens_out or _estimate(text, refusal, reasoning),
        estimated=not tokens_in or (not tokens_out and bool(text or refusal or reasoning)),
    )


def unread(problem: str, asked: Sequence[Message]) -> Reply:
    """For a request that the model may have worked on, though nothing could be read of it."""
    return Reply(problem=problem, tokens_in=_estimate(*(message.content for message in asked)), estimated=True)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is not None and not isinstance(content, str):
        raise TypeError
    return content or ""


def _after_reasoning(text: str, asked: Sequence[Message]) -> str | None:
    """`None` if the reasoning never ends. Only leading blocks go, so that a tag cannot hide what came before it."""
    start = 0
    while opening := _OPENING.match(text, start):
        if not (closing := _CLOSING[opening[1].lower()].search(text, opening.end())):
            return None
        start = closing.end()
    # Some chat templates open the block themselves, so only its end shows; but a judge may be quoting one.
    before, tag, after = text.partition("</think>")
    if tag and not start and "<think>" not in before and not any(tag in message.content for message in asked):
        return after.strip()
    return text[start:].strip()


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**31 else 0


def _estimate(*texts: str) -> int:
    return (sum(map(len, texts)) + 3) // 4
