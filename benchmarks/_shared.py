"""What several benchmarks need: a rival's own environment, a fresh process, and one way to word a result."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evidence import NO_TELEMETRY

ROOT = Path(__file__).parents[1]


def rival_python(variable: str, requirements: Sequence[str], folder: Path) -> str:
    """The interpreter that the variable names, or else that of a new environment in the folder."""
    if python := os.environ.get(variable):
        return python
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    python = str(folder / "venv/bin/python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    return python


def printed_by(*command: object, folder: Path, **settings: str) -> Any:
    """The JSON on the last line of a process's output. It inherits no setting that could send it elsewhere."""
    theirs = ("VIGIL_", "PREFECT_", "OPENAI_", "INSPECT_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    environment = inherited | NO_TELEMETRY | {"PYTHONPATH": str(ROOT), "no_proxy": "127.0.0.1"} | settings
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, env=environment, cwd=folder)
    return json.loads(done.stdout.splitlines()[-1])


def peak_memory() -> int:
    """This process's so far, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def report(work: str, ratio: float, *, at_most: float | None = None, at_least: float | None = None) -> None:
    if at_most is not None:
        target, met = f"at most {at_most:g}", ratio <= at_most
    else:
        assert at_least is not None
        target, met = f"at least {at_least:g}", ratio >= at_least
    print(f"{work:<76}{ratio:6.2f} times (target {target}): {'met' if met else 'missed'}", flush=True)
