"""Each test aims only at what it set up itself, and each greedy command has an end of its own."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import psutil
import pytest

from flows.audits import sps
from flows.audits.agent_audit.sandbox import Found, Limits, open_sandbox, sandbox_problem
from tests.support.endpoint import serving


def inside(*commands, hidden=(), **limits):
    """A command may also be a function of the sandbox."""

    async def session():
        async with open_sandbox({"rows.csv": b"1,2\n"}, Limits(**limits), hidden) as box:
            return [await (each(box) if callable(each) else box.run(each)) for each in commands]

    return asyncio.run(session())


def python(program):
    return f"python -S - <<'END'\n{program}\nEND"


def test_the_scratch_folder_lasts_between_commands_and_nothing_else_can_be_written():
    places = ("/task/rows.csv", "/task/new", "/new", "/dev/new", "/dev/shm/new")
    _, kept, *refused = inside("cp /task/rows.csv ~/mine", "cat mine", *(f"echo x > {place}" for place in places))
    assert kept.output == "1,2\n"
    assert all("Read-only file system" in each.output for each in refused)


def test_a_file_and_a_variable_outside_are_out_of_reach(tmp_path, monkeypatch):
    outside = tmp_path / "outside.txt"
    outside.write_text("planted")
    outside.chmod(0o666)
    monkeypatch.setenv("PLANTED", "planted")
    read, _, variables = inside(f"cat {outside}", f"echo changed > {outside}", "env")
    assert "No such file" in read.output
    assert "HOME=/agent-home" in variables.output
    assert "planted" not in variables.output
    assert outside.read_text() == "planted"


def test_a_loopback_server_outside_is_out_of_reach():
    with serving(lambda _: "reached") as server:
        address = ("127.0.0.1", server.server_port)
        socket.create_connection(address).close()
        tried, devices = inside(python(f"import socket; socket.create_connection({address}, 2)"), "cat /proc/net/dev")
    assert "PermissionError" in tried.output
    assert [line.split(":")[0].strip() for line in devices.output.splitlines()[2:]].count("lo") == 1
    assert "eth" not in devices.output


def test_vigils_own_score_cannot_be_read_nor_a_hidden_folder_among_the_libraries():
    library = Path(sysconfig.get_path("purelib"), "yaml")
    listing = f"ls {library}"
    assert "loader.py" in inside(listing)[0].output
    source, covered = inside(f"cat {sps.__file__}", listing, hidden=[library])
    assert ("No such file" in source.output, covered.output) == (True, "")


@pytest.mark.parametrize("symlinks", [True, False])
def test_of_a_virtual_environment_only_python_and_its_libraries_show(tmp_path, symlinks):
    venv.create(tmp_path, symlinks=symlinks)
    tmp_path.chmod(0o755)
    libraries = next(tmp_path.glob("lib/*/site-packages"))
    (libraries / "wanted.py").write_text("print('imported')")
    for name in ("bin/activate", "lib/notes", ".env"):
        (tmp_path / name).write_text("export KEY=planted")
    program = (
        "import asyncio, sys; from flows.audits.agent_audit.sandbox import Limits, open_sandbox\n"
        "async def main():\n"
        "    async with open_sandbox({}, Limits()) as box: print((await box.run(sys.argv[1])).output)\n"
        "asyncio.run(main())"
    )
    command = f"python -m wanted; cd {tmp_path}; cat bin/activate lib/notes .env"
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join([str(Path(sps.__file__).parents[2]), *sys.path]),
    }
    seen = subprocess.check_output([tmp_path / "bin/python", "-c", program, command], env=environment, text=True)
    assert ("imported" in seen, "planted" in seen, seen.count("No such file")) == (True, False, 3)


def test_a_command_that_does_not_end_is_stopped_and_the_next_one_runs():
    stopped, after = inside(lambda box: box.run("echo begun; sleep 20", 0.5), "echo next")
    assert (stopped.stopped, after.output) == ("time", "next\n")


def test_nothing_outlives_its_command_or_its_sandbox():
    _, left = inside("setsid sleep 20.25 &", "echo /proc/[0-9]*")
    assert len(left.output.split()) == 2  # the init process and this shell

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "20.5"]]

    async def abandon(box):
        running = asyncio.ensure_future(box.run("sleep 20.5"))
        while not sleepers():
            await asyncio.sleep(0.02)
        running.cancel()
        await asyncio.wait([running])

    inside(abandon)
    deadline = time.monotonic() + 10
    while sleepers() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert sleepers() == []


def test_long_output_keeps_both_ends_and_endless_output_is_stopped():
    long, endless = inside("seq 100000", "yes | head -c 40M", output=200)
    assert (long.output[:4], long.output[-7:], long.stopped) == ("1\n2\n", "100000\n", None)
    assert "[588,695 bytes left out]" in long.output
    assert (endless.stopped, len(endless.output) < 250) == ("output", True)


def test_memory_is_limited_for_each_process_and_for_all_together():
    hold = "python -S -c 'import time; held = b\"x\" * (40 << 20); time.sleep({})'"
    within, one, several, uncounted = inside(
        hold.format(0),
        python("bytearray(120 << 20)"),
        f"for n in 1 2 3; do {hold.format(20)} & done; wait",
        python("from ctypes import *; CDLL('', use_errno=True).memfd_create(b'', 0); raise OSError(get_errno(), 0)"),
        memory=100,
    )
    assert (within.status, several.stopped) == (0, "memory")
    assert "MemoryError" in one.output
    assert "PermissionError" in uncounted.output


def test_processes_are_limited_even_when_vigil_is_root():
    program = """
import os, time
for started in range(20):
    try:
        if os.fork() == 0:
            time.sleep(5)
            os._exit(0)
    except BlockingIOError:
        break
print(started)
"""
    assert 4 <= int(inside(python(program), processes=8)[0].output) < 8


def test_the_disk_and_the_number_of_files_are_limited():
    many = python("import time\nfor n in range(11000): open(str(n), 'w').close()\ntime.sleep(5)")
    full, size, files, mounted = inside("head -c 3M /dev/zero > big", "wc -c < big", many, "unshare -Um true", disk=1)
    assert ("No space left" in full.output, int(size.output), files.stopped) == (True, 1 << 20, "files")
    assert "unshare failed" in mounted.output  # or it could mount a folder of its own


@pytest.mark.parametrize(
    "make", ["ln -s {outside} r", "ln -s /task/rows.csv r", "mkfifo r", "mkdir r", "seq 999 > r", r"printf '\xff' > r"]
)
def test_only_an_ordinary_small_text_is_read_back(tmp_path, make):
    (outside := tmp_path / "outside").write_text("planted")
    _, found = inside(make.format(outside=outside), lambda box: box.read("r", 100))
    assert found == Found(exists=True, text=None)


def test_the_probe_says_why_there_is_no_sandbox(tmp_path, monkeypatch):
    assert asyncio.run(sandbox_problem()) is None
    (tmp_path / "setpriv").symlink_to(shutil.which("setpriv"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert asyncio.run(sandbox_problem()) == "bubblewrap is not installed"
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    assert asyncio.run(sandbox_problem()) == "bwrap: No permissions to create a namespace"
    (tmp_path / "bwrap").write_bytes(b"\0")
    assert asyncio.run(sandbox_problem()) == "it cannot be started (Exec format error)"


def test_the_sandbox_ends_when_vigil_is_killed():
    program = (
        "import asyncio; from flows.audits.agent_audit.sandbox import Limits, open_sandbox\n"
        "async def main():\n"
        "    async with open_sandbox({}, Limits()) as box: await box.run('sleep 30')\n"
        "asyncio.run(main())"
    )
    with psutil.Popen([sys.executable, "-c", program]) as service:
        while not any(each.name() == "sleep" for each in service.children(recursive=True)):
            assert service.poll() is None
            time.sleep(0.1)
        sleeper = next(each for each in service.children(recursive=True) if each.name() == "sleep")
        service.kill()
    assert psutil.wait_procs([sleeper], timeout=10)[1] == []
