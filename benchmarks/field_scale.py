"""Ten million field rows, taken in from CSV and audited, against limits of 5 minutes and 2 GB.

Each step is the real command, in a process of its own. Outcomes come in a second file, in no order, and all rows
fall in the audited window. An argument gives another number of rows.
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path

SECONDS, MEMORY = 300, 2e9
DAYS, PIECE, DAILY = 28, 500_000, 1000
PLAN = """
model: sepsis
intended_use: Measures scale.
data: {test: test.csv, label: sepsis, patient: patient, subgroups: [sex, ward], not_features: [id, time, score]}
monitoring:
  criteria:
    - {metric: field.drift, at_most: 0.2}
    - {metric: field.auroc, at_least: 0.7}
    - {metric: field.sensitivity, at_least: 0.2, each: ward}
"""


def write_files(folder: Path, count: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    random, present = np.random.default_rng(0), int(datetime.now(UTC).timestamp())

    def draw(first: int, size: int, total: int) -> pa.Table:
        numbers, signs = np.arange(first, first + size), random.normal(size=(8, size))
        risk = 1 / (1 + np.exp(2 - signs[0] - signs[1]))
        columns = {
            "id": numbers + 10**9,
            "time": pa.array(present - (total - numbers) * DAYS * 86_400 // total, pa.timestamp("s", "UTC")),
            "score": risk.round(6),
            "patient": numbers // 2 + 10**8,
            "sex": pa.array(["F", "M"]).take(random.integers(2, size=size)),
            "ward": pa.array(list("ABCDEF")).take(random.integers(6, size=size)),
            **{f"sign_{n}": (50 + 10 * each).round(n % 4 * 2) for n, each in enumerate(signs)},
            "sepsis": (random.random(size) < risk).astype(np.int8),
        }
        return pa.table(columns)

    test, outcomes = draw(0, 5000, 5000), []
    csv.write_csv(test, folder / "test.csv")
    with csv.CSVWriter(folder / "predictions.csv", test.drop_columns("sepsis").schema) as writer:
        for first in range(0, count, PIECE):
            rows = draw(first, min(PIECE, count - first), count)
            writer.write_table(rows.drop_columns("sepsis"))
            outcomes.append(rows.select(["id", "sepsis"]))
    csv.write_csv(pa.concat_tables(outcomes).take(random.permutation(count)), folder / "outcomes.csv")
    csv.write_csv(draw(count, DAILY, count + DAILY), folder / "daily.csv")


def run(folder: Path, *arguments: str) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU, and the peak of memory in bytes."""
    started, environment = time.monotonic(), {k: v for k, v in os.environ.items() if not k.startswith("VIGIL_")}
    environment |= {"VIGIL_HOME": str(folder / "home")}
    with subprocess.Popen([sys.executable, "-m", "vigil", *arguments], env=environment) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`vigil {arguments[0]}` ended with {os.waitstatus_to_exitcode(status)}.")
    wall, cpu, peak = time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
    print(f"=> {wall:.0f} s, {cpu:.1f} s of CPU, peak {peak / 1e6:,.0f} MB\n", flush=True)
    return wall, cpu, peak


def main(count: int) -> None:
    with tempfile.TemporaryDirectory(prefix="vigil-field-") as name:
        folder = Path(name)
        # Apart, since a child's peak of memory starts from its parent's.
        writer = get_context("spawn").Process(target=write_files, args=(folder, count))
        writer.start()
        writer.join()
        (folder / "plan.yaml").write_text(PLAN)
        print(f"{count:,} predictions in {(folder / 'predictions.csv').stat().st_size / 1e6:,.0f} MB", flush=True)
        run(folder, "plan", "approve", f"{folder}/plan.yaml", "--by", "the benchmark")
        steps = [run(folder, "ingest", "sepsis", "1", f"{folder}/{each}.csv") for each in ("predictions", "outcomes")]
        steps.append(run(folder, "monitor", "sepsis", "1"))
        _, daily, _ = run(folder, "ingest", "sepsis", "1", f"{folder}/daily.csv")
    walls, cpus, peaks = zip(*steps, strict=True)
    print(f"Taken in and audited: {sum(walls):.0f} s, {sum(cpus):.0f} s of CPU, peak {max(peaks) / 1e6:,.0f} MB")
    print(f"{DAILY:,} more rows: {daily:.1f} s of CPU")
    if sum(walls) >= SECONDS or max(peaks) >= MEMORY:
        sys.exit("Over a limit.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
