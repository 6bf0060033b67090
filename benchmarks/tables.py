"""Reading Diabetes-130 as a plan's test data, in each format, beside pandas.

Each read has a process of its own. Its memory is read from /proc, so this needs Linux.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks._shared import printed_by
from evidence.data.cohorts import read_cohort
from evidence.data.files import read_file
from evidence.records.data_spec import TABLE_LIMIT
from evidence.tasks.binary import BinarySpec

SPEC = BinarySpec(test="test", label="readmitted", positive="<30", patient="patient_nbr", missing_values=["?"])
EXCEL_ROWS, COPIES = 10_000, 3
PANDAS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".xlsx": pd.read_excel}


def read(path: Path) -> dict[str, float]:
    start = time.process_time()
    rows = len(read_cohort(read_file(path, TABLE_LIMIT), SPEC).targets)
    ours = time.process_time() - start
    # `ru_maxrss` would start from the parent's peak.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    start = time.process_time()
    assert len(PANDAS[path.suffix](path)) == rows
    return {"rows": rows, "ours": ours, "theirs": time.process_time() - start, "peak": int(peak.split()[1]) * 1024}


def main(folder: Path) -> None:
    source = Path(os.environ["VIGIL_TEST_DATA"]) / "diabetes-130/diabetic_data.csv.gz"
    table = pd.read_csv(source, keep_default_na=False)
    table.to_csv(folder / "all.csv", index=False)
    pd.concat([table] * COPIES).to_csv(folder / "copies.csv", index=False)
    table.to_parquet(folder / "all.parquet")
    table[:EXCEL_ROWS].to_excel(folder / "some.xlsx", index=False)
    found = {}
    for name in ("all.csv", "copies.csv", "all.parquet", "some.xlsx"):
        each = found[name] = printed_by(sys.executable, "-m", "benchmarks.tables", name, folder=folder)
        each["size"] = (folder / name).stat().st_size
        print(
            f"{name}: {each['rows']:,} rows, {each['size'] / 1e6:.0f} MB, {each['ours']:.1f} s of CPU, "
            f"{each['ours'] / each['theirs']:.1f} times pandas's"
        )
    memory, size = (found["copies.csv"][key] - found["all.csv"][key] for key in ("peak", "size"))
    print(f"Each further MB of CSV takes {memory / size:.1f} MB of memory")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(read(Path(sys.argv[1]))))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary))
