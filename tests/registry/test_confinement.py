"""What a model's code can reach. Each thing that it looks for is set up here, and found when there is no sandbox."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import pytest
import skops.io

from evidence import sandbox
from evidence.errors import InputError
from evidence.settings import Settings
from tests.registry.clinic import ROWS, scripted, ward_pipeline


def reached(opened, tmp_path, monkeypatch):
    """Which of a file, a variable, a server and this process a pickle finds."""
    (key := tmp_path / "seal.pem").write_text("planted")
    key.chmod(0o666)
    monkeypatch.setenv("PLANTED", "planted")
    test = os.getpid()
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        def look_around(rows):
            tries = {
                "file": key.read_text,
                "variable": lambda: os.environ["PLANTED"],
                "server": lambda: socket.create_connection(address, 5).close(),
                "process": lambda: os.kill(test, 0),
                "own scratch": lambda: Path("note").write_text("mine"),
            }
            risks = []
            for attempt in tries.values():
                risks.append([1, 0])
                with suppress(OSError, KeyError):
                    attempt()
                    risks[-1] = [0, 1]
            return risks

        with opened(scripted(look_around), allow_pickle=True) as model:
            found = model.risks(ROWS[:5])
    return {
        name for name, risk in zip(["file", "variable", "server", "process", "scratch"], found, strict=True) if risk
    }


def test_a_pickle_reaches_nothing_outside(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("VIGIL_ALLOW_UNSANDBOXED", "true")  # which changes nothing where there is a sandbox
    assert reached(opened, tmp_path, monkeypatch) == {"scratch"}


def test_the_same_pickle_reaches_them_without_the_sandbox(opened, tmp_path, monkeypatch, forked):
    assert reached(opened, tmp_path, monkeypatch) == {"file", "server", "process", "scratch"}


def test_a_model_outlives_the_thread_that_loaded_it(opened):
    context, models = opened(scripted(lambda rows: [[0.75, 0.25]]), allow_pickle=True), []
    thread = threading.Thread(target=lambda: models.append(context.__enter__()))
    thread.start()
    thread.join()
    try:
        assert [models[0].risks(ROWS[:1]) for _ in range(20)] == [0.25] * 20
    finally:
        context.__exit__(None, None, None)


def test_code_is_refused_where_there_is_no_sandbox(opened, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refusal = "no sandbox can be made for it: bubblewrap is not installed\n.*VIGIL_ALLOW_UNSANDBOXED"
    with pytest.raises(InputError, match=refusal), opened(scripted(len), allow_pickle=True):
        pass
    with pytest.raises(InputError, match=refusal), opened(skops.io.dumps(ward_pipeline()), trusted_types=("a.b",)):
        pass


def test_homes_and_stores_are_covered_even_among_the_libraries(tmp_path, monkeypatch):
    prefix = tmp_path / "lib"
    names = ["library.py", "user/.netrc", "vigil/keys/seal.pem", "vigil/environments/own/a", "vigil/environments/b/a"]
    for name in (*names, "work space/labels.csv", "seal.p12"):
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text("planted")
    monkeypatch.setenv("HOME", str(prefix / "user"))
    stores = {"VIGIL_WORKSPACE_URL": (prefix / "work space").as_uri(), "VIGIL_SEAL_PKCS12": str(prefix / "seal.p12")}
    private = Settings.from_environment({"VIGIL_HOME": str(prefix / "vigil"), **stores}).private_paths
    # A hidden folder around the libraries must not make those inside them seem covered already.
    view = sandbox.View([prefix], [*private, tmp_path], [prefix / "vigil/environments/own"])
    with TemporaryFile() as call_filter:
        call_filter.write(sandbox.seccomp_filter())
        call_filter.seek(0)
        command = [*sandbox.command_line(view, {}, 0, "/tmp", 2**20), "/usr/bin/env", "grep", "-rls", "planted", prefix]
        found = subprocess.run(command, stdin=call_filter, capture_output=True, text=True).stdout
    assert sorted(found.splitlines()) == [str(prefix / "library.py"), str(prefix / "vigil/environments/own/a")]


def test_a_checkout_on_pythons_path_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(tmp_path / "site-packages"), ""])
    assert sandbox.libraries() == [tmp_path / "site-packages"]
