"""What one of an agent's turns costs beyond the model and the command. The limit is 100 ms.

Run it from the repository's root: python -m benchmarks.agent_turn
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from evidence.records.endpoints import Endpoint
from evidence.records.versions import ServedModel
from evidence.stores.database import Database
from evidence.stores.journal import Journal
from flows.audits.agent_audit.loop import Rules, Task
from flows.pipeline.agent_audit import attempt
from tests.support.auditors import agent
from tests.support.endpoint import Raw, Request, serving

TURNS, LIMIT = 40, 0.100
COMMAND = "printf '%04000d' 0"  # as much output as the agent is ever shown


def bare_command() -> float:
    began = time.perf_counter()
    subprocess.run(["bash", "-c", COMMAND], capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> int:
    script, arrivals = agent(*[COMMAND] * TURNS), []

    def timed(request: Request) -> Raw:
        arrivals.append((time.perf_counter(), time.process_time()))
        reply = script(request)
        # A count that stood still would show that the server had cut the prompt.
        reply.body["usage"]["prompt_tokens"] = 1000 * len(arrivals)
        return reply

    with tempfile.TemporaryDirectory() as folder, serving(timed) as server:
        journal = Journal(Database(f"sqlite:///{folder}/vigil.db", Path(folder)), "audit", "agent")
        model = ServedModel(url=server.url, name="instant")
        run = asyncio.run(attempt(model, Endpoint(url=server.url), Task("x" * 5000, {}), Rules(), journal))
    assert len(run.commands) == TURNS, run.detail
    turn, cpu = (statistics.median(b - a for a, b in pairwise(clock)) for clock in zip(*arrivals, strict=True))
    command = statistics.median(bare_command() for _ in range(TURNS))
    print(f"Median of {TURNS} journalled turns with an instant model: {turn * 1000:.1f} ms")
    print(f"The command alone: {command * 1000:.1f} ms. CPU time outside the sandbox: {cpu * 1000:.1f} ms")
    print(f"A turn costs {(turn - command) * 1000:.1f} ms, {(turn - command) / LIMIT:.2f} of the limit")
    return int(turn - command >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
