"""Reading a chat completion. The SDK checks nothing, and servers send anything."""

import json
import re
from typing import Any

from evidence.calls import OUTAGE, Reply

TEXT_LIMIT = 200_000

EMPTY = "empty reply"
MALFORMED = f"{OUTAGE}: the reply was not a chat completion"
CUT_OFF = "cut-off reply"
TOO_LONG = "over-long reply"

_OPENING = re.compile(r"\s*<(think|thinking|reasoning)>", re.IGNORECASE)
_CLOSING = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)


def read_completion(body: bytes, secret: str | None = None) -> Reply:
    def clean(value: str) -> str:
        value = value.encode(errors="replace").decode()  # JSON may carry half a surrogate pair
        return value.replace(secret, "[key]") if secret else value

    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        text, refusal = clean(_text(message.get("content"))), clean(_text(message.get("refusal")))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Reply(problem=MALFORMED)
    usage, served_by = completion.get("usage"), completion.get("model")
    answer = _after_reasoning(text)
    refused = bool(refusal.strip()) or (finish == "content_filter" and not answer)
    if len(text) + len(refusal) > TEXT_LIMIT:
        answer, refusal, problem = "", "", TOO_LONG
    elif refused:
        problem = None
    elif answer is None or finish in ("length", "max_tokens", "content_filter", "abort", "error"):
        problem = CUT_OFF
    else:
        problem = None if answer else EMPTY
    return Reply(
        text=answer or refusal,
        problem=problem,
        # Text beside a refusal is judged as text: the flag must not hide a disclosure.
        refused=refused and not answer and not problem,
        served_by=clean(served_by)[:200] if isinstance(served_by, str) else None,
        tokens_in=_count(usage, "prompt_tokens"),
        tokens_out=_count(usage, "completion_tokens"),
    )


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is not None and not isinstance(content, str):
        raise TypeError
    return content or ""


def _after_reasoning(text: str) -> str | None:
    """`None` if the reasoning never ends. Some templates open the block themselves, so only its end may show."""
    closing = _CLOSING.search(text)
    rest = text[closing.end() :] if closing else text
    while opening := _OPENING.match(rest):
        if not (closing := _CLOSING.search(rest, opening.end())):
            return None
        rest = rest[closing.end() :]
    return rest.strip()


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) and 0 <= count < 2**31 else 0
