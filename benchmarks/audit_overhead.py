"""What an audit costs beside an empty Prefect flow, and a quick command beside importing Prefect.

Each figure is a median of wall times. With `--cpu`, for a busy machine, only the audit is measured, by the CPU time of
its processes. Both sides run once beforehand, so neither pays for making its databases.

The plan has `performance` and `sps`. Under `vigil serve` there is no pause between polls.
"""

import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import yaml

from benchmarks._shared import report
from benchmarks.demo import EMPTY_FLOW, EMPTY_FLOW_SETTINGS
from evidence import NO_TELEMETRY
from evidence.settings import Settings
from flows.installation import Installation
from tests.support.processes import free_port, wait_for
from vigil.demo import biopsies
from vigil.plans.approve import approve, check_plan

ROUNDS = 3
MODEL = "biopsy-triage"
AUDITS = ("performance", "sps")
VIGIL = [sys.executable, "-m", "vigil"]
PLAN = Path(biopsies.__file__).with_name(f"{MODEL}.yaml")
_PR_SET_CHILD_SUBREAPER = 36


class Bench:
    """An installation that has approved the demo's plan for WDBC, with `performance` and `sps`."""

    def __init__(self, folder: Path, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.folder, self._numbers = folder, count(1)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "VIGIL_"))}
        self._environment = inherited | NO_TELEMETRY | {"VIGIL_HOME": str(folder / "home")}
        self._recipe = biopsies.write_data(folder)[1]
        self._installation = Installation(Settings.from_environment(self._environment))
        plan = yaml.safe_load(PLAN.read_text())
        plan["audits"] = {name: plan["audits"][name] for name in AUDITS}
        plan["criteria"] = [each for each in plan["criteria"] if each["metric"].partition(".")[0] in AUDITS]
        (folder / PLAN.name).write_text(yaml.safe_dump(plan))
        approve(self._installation, check_plan(folder / PLAN.name), by="the benchmark")

    def seconds(self, *command: str, **settings: str) -> float:
        start = self._clock()
        done = subprocess.run(command, cwd=self.folder, env=self._environment | settings, capture_output=True)
        if done.returncode:
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stderr.decode()}")
        return self._clock() - start

    def empty_flow(self) -> float:
        home = str(self.folder / "prefect")
        return self.seconds(sys.executable, "-c", EMPTY_FLOW, PREFECT_HOME=home, **EMPTY_FLOW_SETTINGS)

    def audit(self) -> float:
        return self.seconds(*VIGIL, "audit", str(self._new_version() / "version.yaml"))

    def registered_to_sealed(self) -> float:
        version, sealed = self._new_version(), self._seals()
        shelf = Path(self._installation.settings.registry_url) / MODEL
        shelf.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        version.rename(shelf / version.name)
        wait_for(lambda: self._seals() > sealed, "the dossier", seconds=600)
        return time.monotonic() - start

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Polling so often that the pause does not count, as when the registry sends a webhook."""
        command = [*VIGIL, "serve", "--port", str(free_port()), "--every", "0.2"]
        with (
            (self.folder / "serve.log").open("wb") as log,
            subprocess.Popen(command, cwd=self.folder, env=self._environment, stdout=log, stderr=log) as service,
        ):
            try:
                yield
            finally:
                service.terminate()

    def _seals(self) -> int:
        return len(self._installation.history(MODEL).seals)

    def _new_version(self) -> Path:
        folder = self.folder / "versions" / str(next(self._numbers))
        folder.mkdir(parents=True)
        self._recipe.train(folder)
        facts = {"model": MODEL, "version": folder.name, "artifact": "model.skops", "train": "train.csv"}
        (folder / "version.yaml").write_text(yaml.safe_dump(facts))
        return folder


def cpu_of_descendants() -> float:
    """The CPU seconds of all that this process has started, once they have ended. On Linux, orphans count too."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def usual(measure: Callable[[], float]) -> float:
    measure()
    return median(measure() for _ in range(ROUNDS))


def compare(work: str, seconds: float, beside: float, target: float) -> None:
    report(f"{work}: {seconds:.2f} s", seconds / beside, at_most=target)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        if by_cpu := "--cpu" in sys.argv:
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        bench = Bench(Path(folder), cpu_of_descendants if by_cpu else time.monotonic)
        empty = usual(bench.empty_flow)
        print(f"An empty Prefect flow takes {empty:.2f} s.")
        compare("vigil audit", usual(bench.audit), empty, 0.6)
        if by_cpu:
            return
        with bench.serving():
            compare("registered to sealed, under vigil serve", usual(bench.registered_to_sealed), empty, 0.5)
        importing = usual(partial(bench.seconds, sys.executable, "-c", "from prefect import flow"))
        print(f"Importing Prefect's `flow` takes {importing:.2f} s.")
        for command in (["--help"], ["status", MODEL, "1"], ["history", MODEL]):
            compare(f"vigil {command[0]}", usual(partial(bench.seconds, *VIGIL, *command)), importing, 0.5)


if __name__ == "__main__":
    main()
