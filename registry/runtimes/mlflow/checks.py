"""What a loaded model must agree with in its MLflow folder. None of it shows sameness: MLflow stores no outputs."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evidence.data.files import MEGABYTE
from evidence.errors import ModelError
from evidence.records.column_names import match_column
from registry.runtimes.mlflow.manifest import Manifest
from registry.runtimes.tabular import BATCH_ROWS, SAMPLE_ROWS, ChildModel

EXAMPLE_LIMIT = 16 * MEGABYTE
PLATT_SLACK = 0.01
"""A support-vector machine's probabilities are found by iteration, and may be this far out of its labels' order."""

_DIFFERS = "The model is not the one that was logged"


def check_example(model: ChildModel, folder: Path, manifest: Manifest) -> bool:
    """Whether the folder has an input example that is a table. Raises `ModelError` if the model cannot score it."""
    if (rows := _example(folder, manifest.example, model.own_names)) is None:
        return False
    # JSON has no type for categories.
    fed = model.feed(model.cohort.columns[:1]).select_dtypes("category")
    rows = rows.assign(
        **{
            name: rows[name].where(rows[name].isin(each.cat.categories)).astype(each.dtype)
            for name, each in fed.items()
        }
    )
    try:
        if not np.isnan(model.risks_of_inputs(rows)).all():
            return True
        cause = "no answer is a probability"
    except ModelError as error:
        if model.child.has_ended:
            raise
        cause = str(error).partition(": ")[2].rstrip(".")
    raise ModelError(f"The model cannot score the input example that was logged with it: {cause}. Log it again.")


def check_outputs(manifest: Manifest, widths: Collection[int]) -> None:
    """`widths` are how many values the model can give for a row."""
    if (declared := manifest.signature.output_width) is not None and declared not in widths:
        raise ModelError(
            f"{_DIFFERS}: its MLflow signature declares {declared} outputs for each row, and it gives {max(widths)}. "
            "Log it again with the right signature."
        )


def check_labels(model: ChildModel, rows: pd.DataFrame) -> None:
    """MLflow serves this binary model's labels, so its risks stand for it only if some threshold gives those."""
    rows = rows[:: -(-len(rows) // BATCH_ROWS)]
    risks, called = model.risks(rows), model.calls(rows)
    known = ~np.isnan(risks)
    if risks[known & ~called].max(initial=0) > risks[known & called].min(initial=1) + PLATT_SLACK:
        raise ModelError(
            "The model gave no prediction: MLflow serves its labels, and no threshold on its `predict_proba` gives "
            'them. Serve the risks, with `pyfunc_predict_fn="predict_proba"`, or hand in a file of predictions.'
        )


def _example(folder: Path, name: str, names: Sequence[str]) -> pd.DataFrame | None:
    """In the model's columns. None for one in another form, which says nothing against the model."""
    if name not in {path.name for path in folder.iterdir() if path.is_file() and path.stat().st_size <= EXAMPLE_LIMIT}:
        return None
    try:
        stored = json.loads((folder / name).read_bytes())
        stored = stored if isinstance(stored, dict) else {"data": stored}
        cells = stored["data"] if "data" in stored else stored["inputs"]
        rows = pd.DataFrame(cells[:SAMPLE_ROWS], columns=stored.get("columns")).rename(columns=str)
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    found = [match_column(name, list(rows)) for name in names]
    if all(found):
        rows = rows[found]
    elif "columns" in stored or not all(column.isdecimal() for column in rows):
        return None
    if rows.empty or rows.shape[1] != len(names) or not rows.map(pd.api.types.is_scalar).all(axis=None):
        return None
    return rows.set_axis(list(names), axis="columns").map(lambda cell: np.nan if cell is None else cell)
