"""What the agent is given: the specification, the model's file and two tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from evidence.records.versions import ModelFormat
from flows.audits import sps
from flows.audits.agent_audit.loop import Rules, Task

if TYPE_CHECKING:
    import pandas as pd

    from evidence.data.cohorts import Cohort

_LOADING: dict[ModelFormat, tuple[str, str]] = {
    "skops": ("model.skops", "Load it with `skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))`."),
    "pickle": ("model.pkl", "Load it with `joblib.load(path)`."),
    "xgboost": (
        "model.xgb",
        "Load it with `xgboost.Booster(model_file=bytearray(open(path, 'rb').read()))`. If it has a `best_iteration`, "
        "predict with `iteration_range=(0, best_iteration + 1)`.",
    ),
    "lightgbm": ("model.txt", "Load it with `lightgbm.Booster(model_file=path)`."),
    "onnx": ("model.onnx", "Load it with `onnxruntime.InferenceSession(path)`, and look at its inputs and outputs."),
}
_IRREGULAR = (
    "- An empty cell is missing, and nothing else is. These columns are categories: {}. Neither shifts nor walks move "
    "a category or a missing value, and a difference from a missing value counts as 0. For the logistic regression "
    "and the forests below, though never for the audited model, code each category with `pandas.factorize` over the "
    "training table, and replace a missing number with its training median, or else 0. The audited model "
    "takes categories as they are written, or in pandas's `category` type if XGBoost or LightGBM reads them.\n"
)


@dataclass(frozen=True)
class ModelFile:
    """A model's file, with what an agent must know to call it."""

    data: bytes
    format: ModelFormat
    features: Sequence[str]
    """The data's names for the model's inputs, in its order."""
    own_names: Sequence[str]
    """The model's names for them."""
    positive: int
    """Which of its classes is the positive one."""
    feed: Callable[["pd.DataFrame"], "pd.DataFrame"]
    """Makes its inputs from a cohort's rows."""


def build_task(model: ModelFile, test: "Cohort", train: "Cohort", score: sps.Settings, rules: Rules) -> Task:
    """The agent's task. Its tables hold the label and what the model reads: no ids, and no other column."""
    name, loading = _LOADING[model.format]
    categories = [own for own, each in zip(model.own_names, model.features, strict=True) if each in test.categorical]
    has_gaps = any(model.feed(cohort.columns).isna().to_numpy().any() for cohort in (test, train))
    specification = Template((files(__package__) / "specification.md").read_text(encoding="utf-8")).substitute(
        model_file=name,
        loading=loading,
        positive=model.positive,
        seconds=f"{rules.sandbox.command_seconds:g}",
        turns=rules.turns,
        irregular=_IRREGULAR.format(categories or "none") if categories or has_gaps else "",
        surrogate=', class_weight="balanced")` to the raw training features and their labels'
        if score.balanced_surrogate
        else ")` to the training features, standardised by `StandardScaler`, and their labels",
        step=score.step,
        pool=score.pool,
    )
    return Task(specification, {name: model.data, "train.csv": _table(train, model), "test.csv": _table(test, model)})


def _table(cohort: "Cohort", model: ModelFile) -> bytes:
    table = model.feed(cohort.columns)
    label = "label"
    while label in table.columns:
        label = f"true_{label}"
    table.insert(0, label, cohort.truth.astype(int))
    return str(table.to_csv(index=False)).encode()
