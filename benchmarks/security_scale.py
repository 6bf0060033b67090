"""Time and memory of `performance`, `sps` and `security` on all of Diabetes-130, from intake to the filed dossier.

The model is a boosted pipeline, the plan has three subgroup columns, and Prefect is not used.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SECONDS, MEGABYTES = 120, 2000


def set_up(folder):
    """Every encounter, split by patient, and a gradient-boosted pipeline that reads all 47 features."""
    import skops.io
    import yaml

    from tests.support import readmissions

    train, test = readmissions.split(Path(os.environ["VIGIL_TEST_DATA"]))
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    skops.io.dump(readmissions.boosted(train), folder / "model.skops")
    plan = {
        "model": "readmission",
        "intended_use": "Picks patients for a call after discharge.",
        "data": {"train": "train.csv", "test": "test.csv", "subgroups": ["race", "gender", "age"], **readmissions.DATA},
        "audits": {"performance": {}, "sps": {}, "security": {}},
        "criteria": [
            {"metric": "performance.auroc", "at_least": 0.6},
            {"metric": "security.robust_accuracy", "at_least": 0.52},
            {"metric": "security.membership_auc", "at_most": 0.65},
        ],
    }
    (folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
    (folder / "version.yaml").write_text("{model: readmission, version: '1', artifact: model.skops}")
    subprocess.run(
        [sys.executable, "-m", "vigil", "plan", "approve", folder / "plan.yaml", "--by", "bench"], check=True
    )


def audit(folder):
    from evidence.settings import Settings
    from flows.installation import Installation
    from flows.pipeline.intake import enqueue, fetch
    from flows.pipeline.observer import Observer
    from flows.pipeline.release_audit import run_audit

    class Stopwatch(Observer):
        def stage(self, name, work):
            start = time.monotonic()
            result = work()
            print(f"  {name:<22}{time.monotonic() - start:6.1f} s", flush=True)
            return result

    installation = Installation(Settings.from_environment(os.environ))
    with fetch(installation, str(folder / "version.yaml")) as submission:
        number = enqueue(installation, submission, installation.history("readmission"))
    run_audit(installation, "readmission", number, Stopwatch())
    decision = installation.history("readmission").decision(number)
    metrics = {name: each.value for name, each in decision.assessment.metrics.items() if name.startswith("security")}
    print(decision.verdict, json.dumps(metrics))
    if decision.assessment.invalid:
        sys.exit(f"invalid: {decision.assessment.invalid}")


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(folder):
    os.environ["VIGIL_HOME"] = str(folder / "home")
    set_up(folder)
    start, cpu, peak = time.monotonic(), cpu_of_children(), 0
    with psutil.Popen([sys.executable, __file__, folder]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.2)
    if process.returncode:
        sys.exit(process.returncode)
    print(f"{time.monotonic() - start:.0f} s (target {SECONDS}), {cpu_of_children() - cpu:.0f} s of CPU")
    print(f"{peak / 1e6:.0f} MB with the model's process (target {MEGABYTES})")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        audit(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name))
