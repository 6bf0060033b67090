"""What came of one request, and what to do next. An error's body may repeat a key or a prompt, so none is kept."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import httpx2

from evidence.records.calls import OUTAGE, Reply
from registry.runtimes.chat.dialects import SYSTEM_ROLE, Request
from registry.runtimes.chat.wire import retry_after

OVER_CONTEXT = "the request is too long for the model"
NO_PLACE_FOR_IMAGES = "the service's `request` has no place for images"

_FILTERED = re.compile(r"content_policy_violation|content management policy")
_OVER_CONTEXT = re.compile(r"context_length_exceeded|exceed_context_size|maximum context length|available context size")
_ABOUT_IMAGES = re.compile(r"image[ _](input|url)|support\w* (for )?(image|vision)|multi-?modal|mmproj")
_OBJECTION = re.compile(
    r"unsupported|not support|unknown|unrecogni[sz]ed|not allowed|not permitted|unexpected|unavailable|deprecated"
    r"|must be one of|enabled only"
)
_MENTIONS = {
    "response_format": r"response_format|json_schema",
    SYSTEM_ROLE: r"(system|developer) (role|message|prompt|instruction)|messages\[0\]\.role",
}


@dataclass(frozen=True)
class Attempt:
    reply: Reply
    then: Literal["keep", "give up", "retry", "wait", "adapt", "sign in"] = "keep"
    """`retry` is for a few tries; `wait` goes on while the endpoint's patience lasts."""
    paid: bool = False
    wait: float | None = None
    """The seconds that the server asked for."""
    refused: str = ""
    """What to do without, when adapting."""


def outage(cause: str) -> Reply:
    return Reply(problem=f"{OUTAGE}: {cause}")


def read_error(response: httpx2.Response, request: Request, date: float) -> Attempt:
    status, complaint = response.status_code, _Complaint.of(response)
    # llama.cpp reports a request that it cannot take as its own failure.
    if status in (400, 413, 422, 500) and (attempt := _explained(complaint, request)):
        return attempt
    # It is never sent again without them: that would be another question.
    if request.has_images and (
        status in (400, 413, 415, 422) or (status in (404, 500, 501) and _ABOUT_IMAGES.search(complaint.text))
    ):
        why = " as too large; lower `max_side`" if status == 413 else ""
        return Attempt(Reply(problem=f"the endpoint rejected a request with an image{why} (HTTP {status})"), paid=True)
    if status in (400, 413, 422):
        sent = f", sent with {', '.join(f'`{name}`' for name in request.parameters)}" if request.parameters else ""
        return Attempt(Reply(problem=f"the endpoint rejected the request (HTTP {status}){sent}"), paid=True)
    if status // 100 == 3:
        return Attempt(outage(f"HTTP {status}, a redirect, which vigil never follows"), "give up")
    if "insufficient_quota" in complaint.text:
        return Attempt(outage(f"HTTP {status}, the account's quota is used up"), "give up")
    reply, wait = outage(f"HTTP {status}"), retry_after(response.headers, date)
    if status == 429 or (status == 503 and (wait is not None or "loading" in complaint.text)):
        return Attempt(reply, "wait", wait=wait)
    if status >= 500 or status in (408, 409):
        return Attempt(reply, "retry", wait=wait)
    return Attempt(reply, "sign in" if status == 401 else "give up")


@dataclass(frozen=True)
class _Complaint:
    text: str
    code: object = None
    parameter: object = None

    @staticmethod
    def of(response: httpx2.Response) -> "_Complaint":
        error: Any = response.content[:4000].decode(errors="replace")
        with suppress(ValueError, RecursionError):
            error = response.json()
        if isinstance(error, dict):
            error = error.get("error") or error.get("detail") or error
        if isinstance(error, list):  # FastAPI's, whose `input` repeats the whole request
            error = [(each.get("loc"), each.get("msg")) for each in error[:20] if isinstance(each, dict)]
        if not isinstance(error, dict):
            return _Complaint(str(error)[:4000].lower())
        text = " ".join(str(error.get(key, ""))[:2000] for key in ("code", "type", "message"))
        return _Complaint(text.lower(), error.get("code"), error.get("param"))

    def blames(self, feature: str) -> bool:
        """One that merely quotes a prompt about a patient's temperature does not."""
        if feature == SYSTEM_ROLE and "roles must alternate" in self.text:
            return "optional system message" not in self.text
        mention = re.compile(rf"\b({_MENTIONS.get(feature, re.escape(feature.lower()))})\b")
        if isinstance(self.parameter, str) and mention.match(self.parameter):
            return True
        return bool(mention.search(self.text) and _OBJECTION.search(self.text))


def _explained(complaint: _Complaint, request: Request) -> Attempt | None:
    if complaint.code == "content_filter" or _FILTERED.search(complaint.text):
        return Attempt(Reply(refused=True), paid=True)
    if _OVER_CONTEXT.search(complaint.text):
        return Attempt(Reply(problem=OVER_CONTEXT), paid=True)
    for feature in (*request.optional, *request.parameters):
        if complaint.blames(feature):
            # The plan's own parameters make the model what it is, so they are never left out.
            reply = Reply(problem=f"the endpoint refuses `{feature}`")
            return (
                Attempt(reply, "adapt", refused=feature) if feature in request.optional else Attempt(reply, "give up")
            )
    return None
