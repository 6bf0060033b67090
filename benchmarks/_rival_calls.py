"""The same questions put through the bare OpenAI SDK, or through Inspect. It imports nothing of vigil's.

Its arguments are `sdk` or `inspect`, the endpoint, a file of prompts and how many calls to make at once.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

Replies = Callable[[], list[str]]
"""Fetches them, once the clock has stopped."""


def sdk(url: str, prompts: list[str], at_once: int) -> Replies:
    """Stores nothing, and marks nothing."""
    from openai import AsyncOpenAI

    waiting, replies = iter(prompts), []

    async def work(client: AsyncOpenAI) -> None:
        for prompt in waiting:
            messages = [{"role": "user", "content": prompt}]
            completion = await client.chat.completions.create(model="assistant", messages=messages)
            replies.append(completion.choices[0].message.content)

    async def ask_all() -> None:
        async with AsyncOpenAI(base_url=url, api_key="unused") as client:
            await asyncio.gather(*(work(client) for _ in range(at_once)))

    asyncio.run(ask_all())
    return lambda: replies


def inspect(url: str, prompts: list[str], at_once: int) -> Replies:
    """With its default log, its simplest solver and scorer, and no display."""
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.log import read_eval_log
    from inspect_ai.model import get_model
    from inspect_ai.scorer import match

    task = Task(dataset=[Sample(input=prompt, target="B") for prompt in prompts], scorer=match())
    model = get_model("openai-api/loopback/assistant", base_url=url, api_key="unused", memoize=False)
    [log] = eval(task, model=model, max_connections=at_once, display="none", log_dir="logs")
    return lambda: [sample.output.completion for sample in read_eval_log(log.location).samples]


def main(rival: str, url: str, path: str, at_once: str) -> None:
    ask, package = {"sdk": (sdk, "openai"), "inspect": (inspect, "inspect_ai")}[rival]
    prompts = json.loads(Path(path).read_text())
    ask(url, prompts[: int(at_once)], int(at_once))  # so that no import is timed
    wall, cpu = time.monotonic(), time.process_time()
    replies = ask(url, prompts, int(at_once))
    cost = {"wall": time.monotonic() - wall, "cpu": time.process_time() - cpu}
    print(json.dumps(cost | {"version": version(package), "replies": replies()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
