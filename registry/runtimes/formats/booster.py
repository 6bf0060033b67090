"""XGBoost models, from the library's own JSON and UBJSON files or as objects."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import ArrayLike, NDArray

from registry.runtimes.formats.base import Description, Refusal, fresh_copy
from registry.runtimes.formats.columns import as_numbers, as_table, category_codes
from registry.runtimes.formats.splits import Numbers, Trees, by_column, in_single_precision

PROBABILITY_OBJECTIVES = {"binary:logistic", "reg:logistic", "multi:softprob"}


def load_booster(path: Path) -> "Booster":
    # Given a path, XGBoost would pick its parser by the extension.
    return Booster(xgboost.Booster(model_file=bytearray(path.read_bytes())))


def from_object(model: Any) -> "Booster":
    """The native booster of a loaded object.

    XGBoost's scikit-learn wrapper takes no text columns and would pass margins off as probabilities.
    """
    if isinstance(model, xgboost.Booster):
        return Booster(model)
    return Booster(model.get_booster(), model)


class Booster:
    """An XGBoost model."""

    def __init__(self, booster: xgboost.Booster, wrapper: Any = None) -> None:
        learner = json.loads(booster.save_config())["learner"]
        if learner["objective"]["name"] not in PROBABILITY_OBJECTIVES:
            raise Refusal("no_probabilities")
        sizes = learner["learner_model_param"]
        if int(sizes["num_target"]) > 1:
            raise Refusal("no_classes")
        # After early stopping the file keeps the later, overfitted rounds too.
        best, linear = booster.attr("best_iteration"), learner["gradient_booster"]["name"] == "gblinear"
        self._rounds = 0 if best is None or linear else int(best) + 1
        self._booster, self._wrapper = booster, wrapper
        self._missing = np.nan if wrapper is None else wrapper.missing
        self._categories = {} if linear else _categories(booster)
        self.description = Description(
            classes=tuple(range(max(2, int(sizes["num_class"])))),
            features=tuple(booster.feature_names) if booster.feature_names else None,
            width=booster.num_features(),
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        matrix = xgboost.DMatrix(self._input(rows), missing=self._missing, enable_categorical=True)
        return as_table(self._booster.predict(matrix, iteration_range=(0, self._rounds), validate_features=False))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return None if len(self.description.classes) == 2 else np.argmax(self.probabilities(rows), axis=1)

    def trees(self) -> list[Trees]:
        thresholds = booster_thresholds(self._booster)
        return [] if thresholds is None else [Trees(thresholds)]

    def refitted(self, rows: pd.DataFrame, labels: NDArray[Any]) -> "Booster | None":
        if self._wrapper is None:
            return None  # XGBoost's own files do not keep the training settings
        copy = fresh_copy(self._wrapper)
        return copy and from_object(copy.fit(self._input(rows), labels))

    def _input(self, rows: pd.DataFrame) -> Any:
        if not self._categories:
            return as_numbers(rows)
        # By position, since XGBoost refuses some characters in names, and the order is the model's already.
        return pd.DataFrame({position: self._column(position, rows[name]) for position, name in enumerate(rows)})

    def _column(self, position: int, values: pd.Series) -> Any:
        if (known := self._categories.get(position)) is not None:
            return pd.Categorical.from_codes(category_codes(values, known), known)
        return as_numbers(values)


def booster_thresholds(booster: xgboost.Booster) -> dict[int, Numbers] | None:
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = stored.get("gbtree", stored)["model"].get("trees")
    if not trees:
        return None
    columns, values, children, kinds = (
        np.concatenate([tree[key] for tree in trees])
        for key in ("split_indices", "split_conditions", "left_children", "split_type")
    )
    numeric = (children >= 0) & (kinds == 0)
    return by_column(columns[numeric], in_single_precision(values[numeric].astype(np.float32), strict=True))


def _categories(booster: xgboost.Booster) -> dict[int, pd.Index]:
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        return {}
    columns = enumerate(values for _, values in stored.to_arrow())
    return {position: pd.Index(values.to_pandas()) for position, values in columns if values is not None}
