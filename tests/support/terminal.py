"""A reader at a terminal, who pastes the manual's shell blocks in one after another."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.manual import block, shell_accounts
from tests.support.portal import PASSWORD
from tests.support.processes import ROOT, free_port, server

TYPING_THE_PASSWORD = f'vigil() {{ command vigil "$@" <<< {shlex.quote(PASSWORD)}; }}'


class Terminal:
    def __init__(self, folder, servers):
        self.folder, self.servers, self.pasted, self.port = folder, servers, set(), free_port()
        self.portal = f"http://127.0.0.1:{self.port}"
        self.variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "XDG_"))
        }
        self.variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        self.variables |= {"HOME": str(folder), "COLUMNS": "200"}

    def paste(self, page, start, changes=None, code=0):
        """Run a block, with `changes` for what a reader would fill in. A last `vigil serve` is left running."""
        shown = block(page, start)
        script = shown.text
        if shown.language == "console":
            script = "\n".join(re.findall(r"(?m)^\$ (.+)", script))
        for old, new in (changes or {}).items():
            assert old in script, f"{shown} no longer shows {old!r}"
            script = script.replace(old, str(new))
        script, serves = re.subn(r"(?m)^vigil serve *(#.*)?\n\Z", "", script)
        said = self.type(script, code)
        if serves:
            self.serve()
        self.pasted.add(shown)
        return said

    def type(self, script, code=0):
        """What it printed. It stops at the first command that fails, and what it exports is kept."""
        hosts = re.findall(r"(?:https?|mailtos?)://([^/:\s]+)", re.sub(r" # .*", "", script))
        assert set(hosts) <= {"127.0.0.1"}, "put a server of the test's own in the place of the page's"
        kept = self.folder / ".variables"
        whole = f"{TYPING_THE_PASSWORD}\ntrap 'env -0 > {shlex.quote(str(kept))}' EXIT\n{script}"
        command = ["bash", "-e", "-o", "pipefail", "-c", whole]
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        print(script, done.stdout, done.stderr, sep="\n")  # pytest shows it if the test fails
        assert done.returncode == code
        self.variables = dict(each.split("=", 1) for each in kept.read_text().split("\0") if each)
        return done.stdout

    def serve(self):
        command, log = ["vigil", "serve", "--port", str(self.port)], self.folder / "serve.log"
        self.servers.enter_context(server(command, self.port, log, cwd=self.folder, env=self.variables))


@pytest.fixture
def terminal(tmp_path):
    with ExitStack() as servers:
        yield Terminal(tmp_path, servers)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test with a terminal must paste the very blocks that shell_blocks.yaml credits it with."""
    result = yield
    if "terminal" in item.fixturenames:
        credited = {shown for shown, account in shell_accounts().items() if account == item.originalname}
        assert sorted(map(str, item.funcargs["terminal"].pasted)) == sorted(map(str, credited))
    return result
