"""A real `vigil serve`, and the servers around it."""

import email
import email.policy
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import urlopen

from aiosmtpd.controller import Controller

from tests.support.processes import free_port, program, server


@contextmanager
def vigil_serving(world, *options, **variables):
    port, log = free_port(), world.folder / "serve.log"
    command = [sys.executable, "-m", "vigil", "serve", "--port", str(port), *options]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    with server(command, port, log, cwd=world.folder, env=inherited | world.environment | variables) as process:
        url = f"http://127.0.0.1:{port}"
        urlopen(f"{url}/healthz", timeout=60).close()
        try:
            yield SimpleNamespace(process=process, url=url, port=port, log=log)
        finally:
            print(log.read_text())  # pytest shows it if the test fails


@contextmanager
def prefect_server(home):
    port = free_port()
    command = [program("prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    url = f"http://127.0.0.1:{port}/api"
    with server(command, port, home / "server.log", cwd=home, env=os.environ | {"PREFECT_HOME": str(home)}):
        urlopen(f"{url}/health", timeout=120).close()
        yield SimpleNamespace(url=url, home=home)


@contextmanager
def mail_sink():
    """An SMTP server that keeps what it gets. `address(to)` is an Apprise URL for it."""
    received = []

    class Keeper:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    controller = Controller(Keeper(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    controller.start()

    def address(to="safety@example.org"):
        return f"mailto://127.0.0.1:{controller.port}?from=vigil@example.org&to={to}&mode=insecure"

    try:
        yield SimpleNamespace(received=received, address=address)
    finally:
        controller.stop()


def text_of(message):
    return message.get_body(("plain",)).get_content()
