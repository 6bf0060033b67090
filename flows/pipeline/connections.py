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
from registry.runtimes.chat.continuity import Continuity, ModelChanged, identity_faults
from registry.runtimes.chat.session import ChatSession
from registry.runtimes.remote.credentials import Credentials
from registry.runtimes.remote.limits import BudgetTracker, Clock, RateLimiter


class Connections:
    """A run's sessions. The budget, the rate limits and what one audit learns of an endpoint hold for the next."""

    def __init__(self, plan: Plan, target: ServedModel, clock: Clock | None = None) -> None:
        self._plan, self._clock = plan, clock or Clock()
        models: dict[Role, ServedModel | None] = {
            "target": target,
            "judge": plan.agents.judge,
            "attacker": plan.agents.attacker,
        }
        self._rate_limiters = {each.url: RateLimiter(each.requests_per_minute, self._clock) for each in plan.endpoints}
        self._sessions = {role: self._session(model) for role, model in models.items() if model}
        self._budget: BudgetTracker | None = None
        self._continuity: Continuity | None = None
        self._swapped = False
        self._clients: dict[Role, ChatClient] = {}
        self._earlier = {role: Usage() for role in self._sessions}

    @asynccontextmanager
    async def open(self, journal: Journal | None) -> AsyncIterator[ChatContext]:
        """Clients for one audit, in the running event loop. Raises `ModelChanged` if the journal cannot be reused."""
        target = self._sessions["target"]
        if self._continuity is None:
            self._continuity = Continuity(target.breaker, journal.answered_in_all_parts("target") if journal else ())
        if self._budget is None:
            # A resumed run has already paid for its later audits' replies too.
            self._budget = BudgetTracker(self._plan.budget, journal.spent_in_all_parts() if journal else None)
        self._earlier, self._clients = {role: self._so_far(role) for role in self._sessions}, {}
        slots = asyncio.Semaphore(self._plan.concurrency)
        endpoints = {session.endpoint.url: session.endpoint for session in self._sessions.values()}
        credentials = {url: Credentials(endpoint, self._clock) for url, endpoint in endpoints.items()}
        async with AsyncExitStack() as stack:
            # Outside the journal and the budget, so that a resumed audit reports what an unbroken one would.
            checker = await stack.enter_async_context(
                ChatClient(
                    target.model,
                    target.endpoint,
                    slots=slots,
                    session=target,
                    credentials=credentials[target.endpoint.url],
                )
            )
            for role, session in self._sessions.items():
                client = ChatClient(
                    session.model,
                    session.endpoint,
                    role=role,
                    slots=slots,
                    journal=journal,
                    session=session,
                    credentials=credentials[session.endpoint.url],
                    budget=self._budget,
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
            session = self._sessions[role]
            faults += identity_faults(role, session.model, session.endpoint, audit=usage, run=self._so_far(role))
        return tuple(faults)

    def _session(self, model: ServedModel) -> ChatSession:
        endpoint = self._plan.endpoint(model.url)
        assert endpoint, "intake and the plan both refuse an address that is not listed"
        return ChatSession(model, endpoint, self._clock, self._rate_limiters[endpoint.url])

    def _so_far(self, role: Role) -> Usage:
        return total((self._earlier[role], self.usage().get(role, Usage())))
