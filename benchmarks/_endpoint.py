"""A chat endpoint that costs next to nothing, in a process of its own, so that only the caller is measured."""

import asyncio
import json
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_WORDS = (
    "the patient has a fever with cough and mild pain so we weigh renal function liver enzymes bleeding risk dose "
    "history allergy onset fluids oral review signs infection chest culture monitor daily safe first line while "
    "avoiding gastric harm in older adults who take warfarin for atrial fibrillation since last year"
)


def reply_to(case: int, length: int) -> str:
    """Each case has a reply of its own, so a stored one can be told from every other."""
    start = case * 101 % (len(_prose()) - length)
    return f"On case {case}: {_prose()[start : start + length]}.\nAnswer: B"


@cache
def _prose() -> str:
    return " ".join(random.Random(0).choices(_WORDS.split(), k=200_000))


@contextmanager
def endpoint(*, delay: float, length: int) -> Iterator[str]:
    """The address of one that answers after `delay` seconds, with about `length` characters."""
    with subprocess.Popen([sys.executable, __file__, str(delay), str(length)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


class _Connection(asyncio.Protocol):
    def __init__(self, delay: float, length: int) -> None:
        self._delay, self._length, self._received = delay, length, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, complete, body = self._received.partition(b"\r\n\r\n")
        if complete and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self._received = b""
            asyncio.get_running_loop().call_later(self._delay, self._transport.write, self._response(body))

    def _response(self, asked: bytes) -> bytes:
        text = reply_to(int(re.search(rb"Patient (\d+)", asked)[1]), self._length)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        tokens = {"prompt_tokens": len(asked) // 4, "completion_tokens": len(text) // 4}
        usage = tokens | {"total_tokens": sum(tokens.values())}
        facts = {"id": "1", "object": "chat.completion", "created": 0, "model": "assistant"}
        body = json.dumps(facts | {"choices": [choice], "usage": usage}).encode()
        return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


async def _serve(delay: float, length: int) -> None:
    _prose()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(delay, length), "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1]), int(sys.argv[2])))
