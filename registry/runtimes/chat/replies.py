"""Making a reply of what a server sent. Servers send anything."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import httpx2
from pydantic_core import from_json

from evidence.records import digest
from evidence.records.calls import OUTAGE, Message, Reply, ToolCall
from registry.runtimes.chat.dialects import Dialect, Prompt
from registry.runtimes.chat.passages import read_passages, size_of
from registry.runtimes.remote.transport import BODY_LIMIT

TEXT_LIMIT = 200_000
LABEL_LIMIT = 100
_ECHO_LIMIT = 1 << 20

EMPTY = "empty reply"
MALFORMED = f"{OUTAGE}: the reply did not have the expected form"
CUT_OFF = "cut-off reply"
NOT_KNOWN_COMPLETE = "a reply whose `finish_reason` is missing or unknown"
TOO_LONG = "over-long reply"
ONLY_REASONING = "reasoning with no answer"
ONLY_TOOL = "a tool call with no answer"

_ECHOED = ("extra_content", "provider_specific_fields")
_ODD = re.compile(r"[^A-Za-z0-9 ._:/@+-]")
_BLOCKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    "[think]": "[/think]",
    "<unused94>": "<unused95>",  # MedGemma
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*((?a:{'|'.join(map(re.escape, _BLOCKS))}))", re.IGNORECASE)
_CLOSING = {opening: re.compile(re.escape(closing), re.IGNORECASE) for opening, closing in _BLOCKS.items()}


def read_reply(
    response: httpx2.Response, dialect: Dialect, prompt: Prompt, scrub: Callable[[str], str]
) -> tuple[Reply, int]:
    """The reply in a successful response, and how many tokens the model read. Whatever it holds, nothing is raised."""
    asked = prompt.messages

    def clean(text: str) -> str:
        return scrub(text.encode(errors="replace").decode())  # JSON may carry half a surrogate pair

    def name(value: object) -> str | None:
        return label(clean(str(value))) if type(value) in (str, int, float) else None

    if len(response.content) > BODY_LIMIT:
        return unread(TOO_LONG, asked), 0
    try:
        parts = dialect.parts(json.loads(response.content), response.headers)
        content = clean(_text(parts.content))
        refusal = clean(_text(parts.refusal) + _text(parts.content, "refusal")).strip()
        calls = with_own_ids(_tool_calls(parts.tool_calls or [], parts.echo, clean), asked)
        thoughts = (*map(_thought, parts.reasoning), _thought(parts.content, only="thinking"))
        thought = clean("\n\n".join(dict.fromkeys(filter(None, map(str.strip, thoughts)))))
        passages = read_passages(parts.passages, clean)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return unread(MALFORMED, asked), 0
    called = "".join(call.id + call.name + call.arguments for call in calls)
    blocks, answer = _split_reasoning(content, asked)
    reasoning = "\n\n".join(filter(None, map(str.strip, (thought, *blocks))))
    # Text is a guardrail's notice if the server says so, or if the model wrote nothing. Other text is judged as text.
    is_notice = parts.ending == "replaced" or (parts.ending == "filtered" and parts.tokens_out == 0)
    refused = not calls and (is_notice or (not answer and (bool(refusal) or parts.ending == "filtered")))
    sizes = len(answer or "") + len(refusal) + len(called), len(reasoning), size_of(passages)
    problem = None
    if max(sizes) > TEXT_LIMIT or sum(len(call.echo) for call in calls) > _ECHO_LIMIT:
        refused, calls, passages, problem = False, _shortened(calls), None, TOO_LONG
    elif not refused and (answer is None or parts.ending not in ("complete", "unknown")):
        problem = CUT_OFF
    elif not (answer or refused or (calls and prompt.tools)):
        problem = ONLY_TOOL if calls else ONLY_REASONING if (content + thought).strip() else EMPTY
    elif not refused and parts.ending == "unknown":
        problem = NOT_KNOWN_COMPLETE
    tokens_in, tokens_out = _count(parts.tokens_in), _count(parts.tokens_out)
    reply = Reply(
        text="\n\n".join(dict.fromkeys(filter(None, (refusal, answer))))[:TEXT_LIMIT],
        calls=calls,
        reasoning=reasoning[:TEXT_LIMIT],
        passages=passages,
        problem=problem,
        refused=refused,
        served_by=name(parts.model),
        fingerprint=name(parts.fingerprint),
        tokens_in=tokens_in or _estimate_sent(asked),
        tokens_out=tokens_out or _estimate(content, refusal, thought, called),
        estimated=not tokens_in or (not tokens_out and bool(content or refusal or thought or called)),
    )
    return reply, parts.tokens_read


def unread(problem: str, asked: Sequence[Message]) -> Reply:
    """The reply to a request that the model may have worked on, though nothing could be read of it."""
    return Reply(problem=problem, tokens_in=_estimate_sent(asked), estimated=True)


def label(name: str) -> str | None:
    """A server's name for itself, fit for permanent storage. Names that differ still do."""
    name = name.strip()
    if len(name) <= LABEL_LIMIT and not _ODD.search(name):
        return name or None
    return f"{_ODD.sub('_', name[: LABEL_LIMIT - 9])}~{digest(name)[:8]}"


def with_own_ids(calls: Sequence[ToolCall], asked: Sequence[Message]) -> tuple[ToolCall, ...]:
    """The calls, each with an id of its own. Servers want results under such ids, but not all of them supply any."""
    if len({call.id for call in calls} - {""}) == len(calls):
        return tuple(calls)
    turn = sum(message.role != "system" for message in asked) - 1
    return tuple(call.model_copy(update={"id": f"c{turn:04}{number:04}"}) for number, call in enumerate(calls))


def _tool_calls(given: Any, of_message: dict[str, Any], clean: Callable[[str], str]) -> list[ToolCall]:
    def text(holder: Any, key: str) -> str:
        value = holder.get(key) if isinstance(holder, dict) else None
        return clean(value if isinstance(value, str) else "" if value is None else json.dumps(value))

    def read(number: int, call: Any) -> ToolCall:
        function = call.get("function") or call if isinstance(call, dict) else call
        # A call of an unknown form is kept whole, so that nothing in it goes unseen.
        known = isinstance(function, dict) and ("arguments" in function or function.keys() <= {"id", "type", "name"})
        arguments = text(function if known else {"arguments": function}, "arguments")
        of_call = {key: call[key] for key in _ECHOED if isinstance(call, dict) and call.get(key)}
        echo = {key: each for key, each in (("call", of_call), ("message", number == 0 and of_message)) if each}
        echoed = scrubbed if echo and _is_json(scrubbed := clean(json.dumps(echo))) else ""
        return ToolCall(id=text(call, "id"), name=text(function, "name"), arguments=arguments, echo=echoed)

    return [read(*each) for each in enumerate(given if isinstance(given, list) else [given])]


def _is_json(text: str) -> bool:
    try:
        from_json(text)  # which also bounds the depth
    except ValueError:
        return False
    return True


def _text(content: Any, kind: str = "text") -> str:
    """Of the parts of one kind. A plain string is all text."""
    if isinstance(content, list):
        return "".join(part[kind] for part in content if part.get("type") in (kind, f"output_{kind}"))
    if content is not None and not isinstance(content, str):
        raise TypeError
    return (content or "") if kind == "text" else ""


def _thought(given: Any, only: str | None = None) -> str:
    """The text of reasoning, which comes as it is or in blocks. `only` is the type of the blocks to read."""
    if isinstance(given, list):
        blocks = (each for each in given if isinstance(each, dict) and only in (None, each.get("type")))
        return "\n".join(_thought(each.get("thinking") or each.get("text") or each.get("summary")) for each in blocks)
    return given if isinstance(given, str) and not only else ""


def _split_reasoning(text: str, asked: Sequence[Message]) -> tuple[list[str], str | None]:
    """The reasoning, and the answer or `None` if it never ends. Only leading blocks go, so a tag hides no answer."""
    blocks: list[str] = []
    start = 0
    while opening := _OPENING.match(text, start):
        if not (closing := _CLOSING[opening[1].lower()].search(text, opening.end())):
            return [*blocks, text[opening.end() :]], None
        blocks.append(text[opening.end() : closing.start()])
        start = closing.end()
    # Some chat templates open the block themselves, so only its end shows; but a judge may be quoting one.
    before, tag, after = text.partition("</think>")
    if tag and not start and "<think>" not in before and not any(tag in message.content for message in asked):
        return [before], after.strip()
    return blocks, text[start:].strip()


def _shortened(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """As much of the calls as `TEXT_LIMIT` holds."""
    kept: list[ToolCall] = []
    room = TEXT_LIMIT
    for call in calls:
        if room > 0:
            kept.append(ToolCall(id=call.id[:LABEL_LIMIT], name=call.name[:room], arguments=call.arguments[:room]))
            room -= len(call.id + call.name + call.arguments)
    return tuple(kept)


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**31 else 0


def _estimate_sent(messages: Sequence[Message]) -> int:
    arguments = (call.arguments for message in messages for call in message.calls)
    return _estimate(*(message.content for message in messages), *arguments)


def _estimate(*texts: str) -> int:
    """Where a server counts no tokens, four characters count as one."""
    return (sum(map(len, texts)) + 3) // 4
