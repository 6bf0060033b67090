"""A real `vigil serve`, and the servers around it."""

import email
import email.policy
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.request import urlopen

import psutil
from aiosmtpd.controller import Controller

from tests.support.processes import ROOT, free_port, program, server


@contextmanager
def vigil_serving(world, *options, port=None, **variables):
    port, log = port or free_port(), world.folder / "serve.log"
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
def prefect_server(home, **variables):
    port = free_port()
    command = [program("prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    url = f"http://127.0.0.1:{port}/api"
    environment = os.environ | {"PREFECT_HOME": str(home)} | variables
    with server(command, port, home / "server.log", cwd=home, env=environment):
        urlopen(f"{url}/health", timeout=120).close()
        yield SimpleNamespace(url=url, home=home)


def deploy(prefect):
    """The first two commands for workers in docs/operations.md."""
    environment = os.environ | {"PREFECT_API_URL": prefect.url, "PREFECT_HOME": str(prefect.home / "deployer")}
    everything = ["--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "deployments/prefect.yaml"]
    for command in (["work-pool", "create", "vigil", "--type", "process"], everything):
        subprocess.run([program("prefect"), *command], check=True, env=environment, cwd=prefect.home)


@contextmanager
def prefect_worker(prefect, world, home, limit=1):
    """A worker with the world's settings and a home of its own."""
    command = [program("prefect"), "worker", "start", "--pool", "vigil", "--type", "process", "--limit", str(limit)]
    ours = {"PREFECT_API_URL": prefect.url, "PREFECT_WORKER_QUERY_SECONDS": "2"}
    ours |= {"VIGIL_HOME": str(home), "PREFECT_HOME": str(home / "prefect")}
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            command,
            env=os.environ | world.environment | ours,
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        yield process
    finally:
        kill_with_children(process)


def kill_with_children(process):
    """As a power cut would: nothing gets to say goodbye."""
    if process.poll() is not None:
        return
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for ending in (signal.SIGSTOP, signal.SIGKILL):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(ending)
    process.wait()


@contextmanager
def mail_sink(tls=None):
    """An SMTP server that keeps what it gets, with `tls` only encrypted. `address(to)` is an Apprise URL for it."""
    received = []

    class Keeper:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    options = {"tls_context": tls, "require_starttls": True} if tls else {}
    controller = Controller(Keeper(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost", **options)
    controller.start()

    def address(to="safety@example.org"):
        scheme, mode = ("mailtos", "starttls") if tls else ("mailto", "insecure")
        return f"{scheme}://127.0.0.1:{controller.port}?from=vigil@example.org{f'&to={to}' if to else ''}&mode={mode}"

    try:
        yield SimpleNamespace(received=received, address=address)
    finally:
        controller.stop()


def text_of(message):
    return message.get_body(("plain",)).get_content()
