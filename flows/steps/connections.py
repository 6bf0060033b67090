"""The chat models of one audit run: the target, and the plan's judge and attacker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from compliance.plan import Plan
from evidence.calls import ChatModel, Role, Usage
from evidence.journal import Journal
from evidence.versions import ServedModel
from flows.audits.base import ChatContext
from registry.health import Health


class Connections:
    """Lasts for the whole run, so that what one audit learns of an endpoint holds for the next."""

    def __init__(self, plan: Plan, target: ServedModel) -> None:
        self._plan, self._target = plan, target
        self._health: dict[Role, Health] = {}

    @asynccontextmanager
    async def open(self, journal: Journal | None) -> AsyncIterator[ChatContext]:
        """Clients for one audit, in the running event loop."""
        from registry.chat import ChatClient  # the SDK takes a second to import

        plan, slots = self._plan, asyncio.Semaphore(self._plan.concurrency)
        async with AsyncExitStack() as clients:

            async def connect(model: ServedModel, role: Role) -> ChatModel:
                endpoint = plan.endpoint(model.url)
                assert endpoint, "intake and the plan both refuse an address that is not listed"
                health = self._health.setdefault(role, Health(endpoint.patience))
                client = ChatClient(model, endpoint, role=role, slots=slots, health=health, journal=journal)
                return await clients.enter_async_context(client)

            judge, attacker = plan.agents.judge, plan.agents.attacker
            yield ChatContext(
                target=await connect(self._target, "target"),
                judge=await connect(judge, "judge") if judge else None,
                attacker=await connect(attacker, "attacker") if attacker else None,
                concurrency=plan.concurrency,
            )

    def usage(self) -> dict[Role, Usage]:
        """What the audit opened last has used."""
        return {}

    def faults(self) -> tuple[str, ...]:
        """Why the audit opened last is invalid whatever its rows say."""
        return ()
