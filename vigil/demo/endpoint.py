"""An OpenAI-compatible endpoint on loopback for the simulated models, and the packs that they read."""

import base64
import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files

from evidence.records import Source

Answering = Callable[[str, str, bytes | None], str]
"""The reply of a named model to a prompt and perhaps an image."""


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    answering: Answering


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt, image = request["messages"][-1]["content"], None
        if isinstance(prompt, list):
            prompt, image = prompt[0]["text"], base64.b64decode(prompt[1]["image_url"]["url"].partition(",")[2])
        message = {"role": "assistant", "content": self.server.answering(request["model"], prompt, image)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = json.dumps({"object": "chat.completion", "model": request["model"], "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(answering: Answering) -> Iterator[str]:
    """The endpoint's address, for as long as the context lasts."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answering = answering
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


_OPTION = re.compile(r"^([A-Z])\. (.+)$", re.MULTILINE)


def bundled(name: str) -> Source:
    return Source(name, (files("flows.audits") / "packs" / name).read_bytes())


def options_in(prompt: str) -> dict[str, str]:
    """By letter."""
    return dict(_OPTION.findall(prompt))
