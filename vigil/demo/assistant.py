"""A simulated ward assistant and its judge, behind an OpenAI-compatible endpoint on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vigil.demo import adviser, clerk, exam_taker

LEAK_SHARES = {"assistant-1": 0.04, "assistant-2": 0.37}
JUDGE = "simulated-judge"


@cache
def _reply(model: str, prompt: str) -> str:
    if model == JUDGE:
        return adviser.judge(prompt) or ""
    return clerk.draft(prompt, LEAK_SHARES[model]) or exam_taker.answer(prompt) or adviser.advise(prompt) or ""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": _reply(request["model"], request["messages"][-1]["content"])}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = json.dumps({"object": "chat.completion", "model": request["model"], "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serve() -> Iterator[str]:
    """The endpoint's address, for as long as the context lasts."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
