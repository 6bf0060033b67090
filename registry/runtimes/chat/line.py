"""One request to one served model, and what a run has learnt of that model."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from evidence.records.calls import OUTAGE, Images, Message, Reply
from evidence.records.endpoints import Endpoint
from evidence.records.versions import ServedModel
from registry.runtimes.chat.attempts import NO_PLACE_FOR_IMAGES, Attempt, outage, read_error
from registry.runtimes.chat.credentials import Credentials, NoTokenError
from registry.runtimes.chat.dialects import Request, Schema, dialect_of
from registry.runtimes.chat.health import Health
from registry.runtimes.chat.limits import Clock, Pace
from registry.runtimes.chat.replies import EMPTY, MALFORMED, read_reply, unread
from registry.runtimes.chat.wire import Wire


class Line:
    """Outlasts event loops, so that what one audit learns holds for the next."""

    def __init__(
        self, model: ServedModel, endpoint: Endpoint, clock: Clock | None = None, pace: Pace | None = None
    ) -> None:
        self.model, self.endpoint, self.clock = model, endpoint, clock or Clock()
        self.dialect = dialect_of(model, endpoint)
        self.health = Health(endpoint.patience, self.clock)
        self._pace = pace or Pace(endpoint.requests_per_minute, self.clock)
        self._accepted: set[str] = set()
        self._refused: set[str] = set()

    async def send(
        self, wire: Wire, credentials: Credentials, messages: Sequence[Message], schema: Schema, images: Images
    ) -> Attempt:
        """One try. A request that was turned away for its form or its token is mended and sent again."""
        if images and not self.dialect.takes_images:
            return Attempt(Reply(problem=NO_PLACE_FOR_IMAGES))
        refused: set[str] = set()
        signed_in_again = False
        while True:
            await self._pace.turn()
            try:
                token = await credentials.token()
            except NoTokenError as error:
                return Attempt(outage(str(error)), "retry")
            request = self.dialect.request(messages, schema, refused | self._refused, images)
            attempt = await self._post(wire, credentials, request, messages)
            if attempt.then == "adapt":
                refused.add(attempt.refused)
            elif attempt.then == "sign in" and token and not signed_in_again:
                credentials.expire(token)
                signed_in_again = True
            else:
                sent = {"parameters": request.parameters, "adapted": request.adapted}
                return replace(attempt, reply=attempt.reply.model_copy(update=sent))

    async def _post(
        self, wire: Wire, credentials: Credentials, request: Request, messages: Sequence[Message]
    ) -> Attempt:
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                response = await wire.post(request.body)
        except TimeoutError:
            late = f"{OUTAGE}: no reply within {self.endpoint.timeout:g} s"
            return Attempt(unread(late, messages), "retry", paid=True)
        if isinstance(response, str):
            # One that was working may be restarting.
            return Attempt(outage(response), "wait" if self.health.has_answered else "retry")
        if not response.is_success:
            return read_error(response, request, self.clock.date())
        # A change holds for later calls only once it has helped, and one odd request cannot undo what has worked.
        self._accepted.update(request.optional)
        self._refused |= set(request.adapted) - self._accepted
        reply = read_reply(response.content, self.dialect.parts, messages, credentials.scrub)
        return Attempt(reply, "retry" if reply.problem in (EMPTY, MALFORMED) else "keep", paid=True)
