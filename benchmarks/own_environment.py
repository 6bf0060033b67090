"""What a cached environment adds to an audit: one MLflow model folder, with and without `allow_code`.

Each figure is the median wall time of a whole `vigil audit`. With `--cpu`, for a busy machine, it is the CPU time of
all its processes. The first audit builds the environment from the package index, and is reported apart.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import mlflow

from benchmarks._installation import new_world
from benchmarks._shared import ROOT, report
from benchmarks.audit_overhead import cpu_of_descendants
from tests.support import wdbc
from tests.support.world import BIOPSY_PLAN, TRAIN

ROUNDS = 3
TARGET = 5
_PR_SET_CHILD_SUBREAPER = 36


def audits(folder: Path, model: Path, clock: Callable[[], float], *, allow_code: bool) -> Callable[[str], float]:
    world = new_world(folder)
    world.approve(BIOPSY_PLAN | {"allow_code": allow_code, "criteria": BIOPSY_PLAN["criteria"][:1]})
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "VIGIL_"))}

    def audit(number: str) -> float:
        command = [sys.executable, "-m", "vigil", "audit", world.register("biopsy", number, artifact=str(model))]
        start = clock()
        subprocess.run(command, cwd=ROOT, env=inherited | world.environment, check=True, stdout=subprocess.DEVNULL)
        return clock() - start

    return audit


def main() -> None:
    if by_cpu := "--cpu" in sys.argv:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    clock = cpu_of_descendants if by_cpu else time.monotonic
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        example = TRAIN.drop(columns=wdbc.LABEL)[:5]
        mlflow.sklearn.save_model(wdbc.baseline(TRAIN), str(model := folder / "model"), input_example=example)
        sides = [audits(folder / str(each), model, clock, allow_code=each) for each in (False, True)]
        first, *rounds = [[audit(str(number)) for audit in sides] for number in range(1, ROUNDS + 2)]
    shared, own = (median(times) for times in zip(*rounds, strict=True))
    print(f"The first audit takes {first[0]:.1f} s in vigil's environment, and {first[1]:.1f} s building its own.")
    print(f"Later ones take {shared:.1f} s and {own:.1f} s.")
    report(f"A cached environment adds {own - shared:.1f} s, beside {TARGET} s", (own - shared) / TARGET, at_most=1)


if __name__ == "__main__":
    main()
