"""Rows as MLflow's scoring server takes them, and the probabilities in its answer."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import JsonValue

from evidence.data.cohorts import Cohort
from evidence.errors import InputError, ModelError
from evidence.records.endpoints import Scoring
from evidence.records.labels import label_key
from registry.runtimes.binding import positive_class
from registry.runtimes.formats.base import FAULTS

LABELS = 'it answers with labels, not probabilities; with MLflow, log it with `pyfunc_predict_fn="predict_proba"`'


def request(rows: pd.DataFrame, parameters: JsonValue) -> bytes:
    """The body of a request.

    Without the index, which could hold patients' ids. pandas' own JSON would round the numbers.
    """
    known = rows.notna() & ~rows.isin([np.inf, -np.inf])
    table = {"columns": list(rows), "data": rows.astype(object).where(known, None).to_numpy().tolist()}
    return json.dumps({"dataframe_split": table, **({"params": parameters} if parameters else {})}).encode()


def refusal(cause: str) -> ModelError:
    return ModelError(f"The model gave no prediction: {cause}.")


def read_answer(content: bytes, count: int, output: str | None) -> tuple[NDArray[np.float64], Sequence[str] | None]:
    """A row of numbers for each row asked, and the names of their columns if there are several."""
    try:
        answer = json.loads(content, parse_int=float)
    except (ValueError, RecursionError):
        raise refusal("its answer is not JSON") from None
    rows = answer.get("predictions") if isinstance(answer, dict) else answer
    if not isinstance(rows, list):
        raise refusal("its answer has no list of `predictions`")
    if len(rows) != count:
        raise refusal(f"{FAULTS['shape']} ({len(rows):,} predictions for {count:,} rows)")
    names = None
    if first := next((row for row in rows if isinstance(row, dict)), None):
        keys = [output] if output else list(first)
        if not all(row is None or (isinstance(row, dict) and row.keys() >= set(keys)) for row in rows):
            raise refusal("its answer lacks the plan's `scoring.output`" if output else FAULTS["shape"])
        if len(keys) > 1:
            names = keys
        rows = [row and ([row[key] for key in keys] if names else row[keys[0]]) for row in rows]
    return _numbers(rows, named=names is not None), names


def _numbers(rows: list[Any], *, named: bool) -> NDArray[np.float64]:
    lists = [row if isinstance(row, list) else [row] for row in rows if row is not None]
    kinds, widths = {type(cell) for row in lists for cell in row}, set(map(len, lists))
    if kinds & {str, bool}:
        raise refusal("it answers with several fields; name one as the plan's `scoring.output`" if named else LABELS)
    if kinds - {float, type(None)} or len(widths) > 1 or 0 in widths:
        raise refusal(FAULTS["shape"])
    table = np.full((len(rows), max(widths, default=1)), np.nan)
    if lists:
        table[[row is not None for row in rows]] = np.array(lists, dtype=np.float64)
    return table


def positive_risks(
    table: NDArray[np.float64], names: Sequence[str] | None, scoring: Scoring, cohort: Cohort
) -> NDArray[np.float64]:
    """An answer rarely names its classes, and a wrong guess would turn every risk upside down."""
    width, classes = table.shape[1], names or scoring.classes
    if classes is None and width == 1 and label_key(cohort.positive) != "0":
        return table[:, 0]
    if classes is None and width == 2 and cohort.labels == {"0", "1"}:
        classes = ("0", "1")
    if classes is None or (names and not {label_key(name) for name in names} <= {*cohort.labels, "0", "1"}):
        key = "output" if names else "classes"
        remedy = "Name the field that holds it" if names else "List the model's classes, in its own order,"
        cause = "it is not clear which number in the answer is the probability of the positive class"
        raise InputError("the version's endpoint", cause, f"{remedy} as `scoring.{key}` in the plan's endpoint.")
    if width == 1 and len(classes) == 2:
        table = np.hstack([1 - table, table])
    if table.shape[1] != len(classes):
        raise refusal(f"{FAULTS['shape']} ({width:,} numbers for {len(classes):,} classes)")
    # Scores that do not add up to one are something else, such as a label beside its probability.
    return np.where(np.abs(table.sum(axis=1) - 1) <= 0.02, table[:, positive_class(classes, cohort)], np.nan)
