"""The drift figures of a million rows, beside Evidently's, in CPU time.

Evidently runs in a virtual environment of its own: EVIDENTLY_PYTHON names its interpreter, or else one is made.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks._shared import printed_by, rival_python
from compliance.estimators.field import stability
from flows.audits.field.drift import histogram

ROWS, REFERENCE, TARGET = 1_000_000, 100_000, 5
RIVAL = ("evidently==0.7.23", "pandas<3", "pyarrow")  # it does not import with the latest pandas
EVIDENTLY = """
import json, sys, time
import evidently, pandas as pd
from evidently.metrics import ValueDrift

reference, current = (pd.read_parquet(path) for path in sys.argv[1:])
text = [name for name in reference if name.startswith("code")]
definition = evidently.DataDefinition(numerical_columns=list(reference.columns.drop(text)), categorical_columns=text)
report = evidently.Report([ValueDrift(column=name, method="psi") for name in reference])
start = time.process_time()
sets = [evidently.Dataset.from_pandas(each, data_definition=definition) for each in (current, reference)]
found = [each["value"] for each in report.run(*sets).dict()["metrics"]]
print(json.dumps([evidently.__version__, time.process_time() - start, dict(zip(reference, found))]))
"""


def table(rows: int, shift: float, seed: int) -> pa.Table:
    """Sixteen measurements and four codes, of which the first of each moves."""
    random, codes = np.random.default_rng(seed), pa.array(list("ABCDEFGH"))
    columns = {f"value {n}": random.normal(shift * (n == 0), 1, rows) for n in range(16)}
    columns |= {f"code {n}": codes.take(random.binomial(7, 0.4 + 0.2 * shift * (n == 0), rows)) for n in range(4)}
    return pa.table(columns)


def ours(reference: pa.Table, current: pa.Table) -> tuple[float, dict[str, float]]:
    start = time.process_time()
    bins = {name: histogram(reference[name].combine_chunks()) for name in reference.column_names}
    for batch in current.to_batches(250_000):
        for name, each in bins.items():
            each.add(batch[name])
    found = {name: stability(each.cell("drift", name, (1, 1)), 0.95, len(bins)).value for name, each in bins.items()}
    return time.process_time() - start, found


def theirs(reference: pa.Table, current: pa.Table, folder: Path) -> tuple[str, float, dict[str, float]]:
    python = rival_python("EVIDENTLY_PYTHON", RIVAL, folder)
    paths = folder / "reference.parquet", folder / "current.parquet"
    for each, path in zip((reference, current), paths, strict=True):
        pq.write_table(each, path)
    version, seconds, found = printed_by(python, "-c", EVIDENTLY, *paths, folder=folder)
    return version, seconds, found


def main() -> None:
    reference, current = table(REFERENCE, 0, 0), table(ROWS, 0.5, 1)
    ours(reference[:100], current[:100])  # so that neither side's imports are timed
    seconds, found = ours(reference, current)
    with tempfile.TemporaryDirectory() as folder:
        version, their_seconds, their_found = theirs(reference, current, Path(folder))
    print(f"{ROWS:,} rows of {len(found)} inputs against {REFERENCE:,}")
    print(f"vigil {seconds:.2f} s, Evidently {version} {their_seconds:.2f} s")
    print(f"{their_seconds / seconds:.1f} times as fast (target {TARGET})")
    for name in ("value 0", "value 1", "code 0", "code 1"):
        print(f"PSI of {name}: {found[name]:.3f}, and Evidently's {their_found[name]:.3f}")


if __name__ == "__main__":
    main()
