"""The chat models of one audit run: the target, and the plan's judge and attacker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from compliance.plan import Plan
from evidence.records.calls import Role, Usage
from evidence.records.versions import ServedModel
from evidence.stores.journal import Journal, total
from flows.audits.base import ChatContext
from registry.runtimes.chat import ChatClient
from registry.runtimes.chat.continuity import Continuity, ModelChanged
from registry.runtimes.chat.credentials import Credentials
from registry.runtimes.chat.identity import identity_faults
from registry.runtimes.chat.limits import Allowance, Clock, Pace
from registry.runtimes.chat.line import Line


class Connections:
    """Lasts for the whole run: the budget, the pace and what one audit learns of an endpoint hold for the next."""

    def __init__(self, plan: Plan, target: ServedModel, clock: Clock | None = None) -> None:
        self._plan, self._clock = plan, clock or Clock()
        models: dict[Role, ServedModel | None] = {
            "target": target,
            "judge": plan.agents.judge,
            "attacker": plan.agents.attacker,
        }
        self._paces = {each.url: Pace(each.requests_per_minute, self._clock) for each in plan.endpoints}
        self._lines = {role: self._line(model) for role, model in models.items() if model}
        self._allowance: Allowance | None = None
        self._continuity: Continuity | None = None
        self._swapped = False
        self._clients: dict[Role, ChatClient] = {}
        self._earlier = {role: Usage() for role in self._lines}

    @asynccontextmanager
    async def open(self, journal: Journal | None) -> AsyncIterator[ChatContext]:
        """Clients for one audit, in the running event loop. Raises `ModelChanged` if the journal cannot be reused."""
        target = self._lines["target"]
        if self._continuity is None:
            self._continuity = Continuity(target.health, journal.answered_in_all_parts("target") if journal else ())
        if self._allowance is None:
            # A resumed run has already paid for its later audits' replies too.
            self._allowance = Allowance(self._plan.budget, journal.spent_in_all_parts() if journal else None)
        self._earlier, self._clients = {role: self._so_far(role) for role in self._lines}, {}
        slots = asyncio.Semaphore(self._plan.concurrency)
        endpoints = {line.endpoint.url: line.endpoint for line in self._lines.values()}
        credentials = {url: Credentials(endpoint, self._clock) for url, endpoint in endpoints.items()}
        async with AsyncExitStack() as stack:
            # Outside the journal and the budget, so that a resumed audit reports what an unbroken one would.
            checker = await stack.enter_async_context(
                ChatClient(
                    target.model,
                    target.endpoint,
                    slots=slots,
                    line=target,
                    credentials=credentials[target.endpoint.url],
                )
            )
            for role, line in self._lines.items():
                client = ChatClient(
                    line.model,
                    line.endpoint,
                    role=role,
                    slots=slots,
                    journal=journal,
                    line=line,
                    credentials=credentials[line.endpoint.url],
                    allowance=self._allowance,
                    on_answer=partial(self._continuity.note, checker) if role == "target" else None,
                )
                self._clients[role] = await stack.enter_async_context(client)
            yield ChatContext(
                target=self._clients["target"],
                judge=self._clients.get("judge"),
                attacker=self._clients.get("attacker"),
                concurrency=self._plan.concurrency,
            )
            self._swapped |= await self._continuity.changed_during_outage(checker)
        if self._continuity.unconfirmed:
            raise ModelChanged("The endpoint does not repeat its stored replies, so every question is asked anew.")

    def usage(self) -> dict[Role, Usage]:
        """What the audit opened last has used, journalled replies included."""
        return {role: client.usage for role, client in self._clients.items() if client.usage.calls}

    def faults(self) -> tuple[str, ...]:
        """Why the audit opened last is invalid whatever its rows say."""
        faults = sorted({client.over_budget for client in self._clients.values() if client.over_budget})
        faults += ["the model under audit answers otherwise than it did before an outage"] if self._swapped else []
        for role, usage in self.usage().items():
            line = self._lines[role]
            faults += identity_faults(role, line.model, line.endpoint, audit=usage, run=self._so_far(role))
        return tuple(faults)

    def _line(self, model: ServedModel) -> Line:
        endpoint = self._plan.endpoint(model.url)
        assert endpoint, "intake and the plan both refuse an address that is not listed"
        return Line(model, endpoint, self._clock, self._paces[endpoint.url])

    def _so_far(self, role: Role) -> Usage:
        return total((self._earlier[role], self.usage().get(role, Usage())))
