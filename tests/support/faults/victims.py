"""Running vigil's commands in a process of their own, which can be held at a point and then killed or let go."""

import io
import multiprocessing
import os
import signal
import tempfile
import threading
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace

import psutil

from flows import orchestration
from flows.pipeline import publish, stages
from tests.support.faults.points import Tracer
from tests.support.follow_up import WithoutPrefect
from tests.support.processes import wait_for
from vigil.cli import main

_HUNG = 600  # seconds

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.faults.warm"])


@dataclass
class Ending:
    reached: list = field(default_factory=list)
    """The points at which it was held."""
    codes: list = field(default_factory=list)
    said: str = ""
    course: list = field(default_factory=list)
    """Every point passed, if that was asked for."""


def kill(process):
    """SIGKILL. What it had started must end by itself."""
    children = psutil.Process(process.pid).children(recursive=True)
    os.kill(process.pid, signal.SIGKILL)
    process.join()
    assert process.exitcode == -signal.SIGKILL
    try:
        wait_for(lambda: not any(map(_lives, children)), "the killed process's children to end")
    finally:
        for child in filter(_lives, children):
            child.kill()


def run(commands, environment, stops, *, survey=False, prefect=False):
    """Run the commands, as a pipeline would until one gives no verdict.

    `stops` gives, for each point, what to do with the process while it is held there.
    """
    if not prefect:
        return _run(commands, environment, stops, survey, prefect)
    # Prefect reads its server's address once in a process, and each command starts a server of its own.
    whole = Ending()
    for command in commands:
        part = _run([command], environment, stops, survey, prefect)
        whole = Ending(*(so_far + more for so_far, more in zip(vars(whole).values(), vars(part).values(), strict=True)))
        if part.codes not in ([0], [3]):
            break
    return whole


def _run(commands, environment, stops, survey, prefect):
    ours, theirs = _forks.Pipe()
    process = _forks.Process(target=_serve, args=(theirs, commands, environment, set(stops), survey, prefect))
    process.start()
    theirs.close()
    reached = []
    try:
        while ours.poll(_HUNG):
            if isinstance(news := ours.recv(), Ending):
                return replace(news, reached=reached)
            reached.append(news)
            stops[news](process)
            if not process.is_alive():
                return Ending(reached)
            ours.send("go on")
        raise AssertionError(f"{commands} hangs")
    finally:
        process.kill()
        process.join()
        ours.close()


def _serve(pipe, commands, environment, stops, survey, prefect):
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = environment["TMPDIR"]
    if not prefect:
        orchestration.Orchestrator = WithoutPrefect
    ending, said, one_thread = Ending(), io.StringIO(), threading.Lock()

    def reached(here):
        if survey:
            ending.course.append(here)
        elif here in stops:
            with one_thread:
                pipe.send(here)
                pipe.recv()

    if stops or survey:
        tracer = Tracer(reached)
        publish.render, stages.check_quality = map(tracer.blind_to, (publish.render, stages.check_quality))
        tracer.start()
    with redirect_stdout(said), redirect_stderr(said):
        for command in commands:
            try:
                main(command)
            except SystemExit as exit:
                ending.codes.append(exit.code)
            if ending.codes[-1] not in (0, 3):
                break
    ending.said = said.getvalue()
    pipe.send(ending)


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
