"""Running many calls at once, without holding all their replies in memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from evidence.records.calls import Exchange, Reply, Role

Job = TypeVar("Job")
Result = TypeVar("Result")


async def concurrently(
    work: Callable[[Job], Coroutine[Any, Any, Result]], jobs: Iterable[Job], concurrency: int
) -> AsyncIterator[Result]:
    """Yield results as they finish. The client limits calls; this only bounds how many wait in memory."""
    waiting = iter(jobs)
    finished: asyncio.Queue[asyncio.Task[Result]] = asyncio.Queue()
    running: set[asyncio.Task[Result]] = set()
    try:
        while True:
            for job in islice(waiting, 4 * concurrency - len(running)):
                task = asyncio.create_task(work(job))
                task.add_done_callback(finished.put_nowait)
                running.add(task)
            if not running:
                return
            task = await finished.get()
            running.remove(task)
            yield task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def outline(exchanges: Iterable[Exchange]) -> tuple[Exchange, ...]:
    """Who was asked, and whether they answered. An audit keeps this of what it has yielded, or memory would grow."""
    return tuple(_wordless(exchange.role, exchange.reply.problem) for exchange in exchanges)


@lru_cache
def _wordless(role: Role, problem: str | None) -> Exchange:
    return Exchange(role=role, messages=(), reply=Reply(problem=problem))
