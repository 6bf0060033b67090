"""XGBoost models, from the library's own JSON and UBJSON files or as objects."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from numpy.typing import ArrayLike

from registry.formats.base import Description, Refusal
from registry.formats.columns import as_table, as_text

PROBABILITY_OBJECTIVES = {"binary:logistic", "reg:logistic", "multi:softprob"}


def load_booster(path: Path) -> "Booster":
    # Given a path, XGBoost would pick its parser by the extension.
    return Booster(xgboost.Booster(model_file=bytearray(path.read_bytes())))


def from_object(model: Any) -> "Booster":
    """XGBoost's scikit-learn wrapper takes no text columns and would pass margins off as probabilities."""
    if isinstance(model, xgboost.Booster):
        return Booster(model)
    return Booster(model.get_booster(), model.missing)


class Booster:
    def __init__(self, booster: xgboost.Booster, missing: float = np.nan) -> None:
        learner = json.loads(booster.save_config())["learner"]
        if learner["objective"]["name"] not in PROBABILITY_OBJECTIVES:
            raise Refusal("no_probabilities")
        sizes = learner["learner_model_param"]
        if int(sizes["num_target"]) > 1:
            raise Refusal("no_classes")
        # After early stopping the file keeps the later, overfitted rounds too.
        best, linear = booster.attr("best_iteration"), learner["gradient_booster"]["name"] == "gblinear"
        self._rounds = 0 if best is None or linear else int(best) + 1
        self._booster, self._missing = booster, missing
        self._categories = {} if linear else _categories(booster)
        self.description = Description(
            classes=tuple(range(max(2, int(sizes["num_class"])))),
            features=tuple(booster.feature_names) if booster.feature_names else None,
            width=booster.num_features(),
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        # By position, since XGBoost refuses some characters in names, and the order is the model's already.
        frame = pd.DataFrame({position: self._column(position, rows[name]) for position, name in enumerate(rows)})
        matrix = xgboost.DMatrix(frame, missing=self._missing, enable_categorical=True)
        return as_table(self._booster.predict(matrix, iteration_range=(0, self._rounds), validate_features=False))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return None if len(self.description.classes) == 2 else np.argmax(self.probabilities(rows), axis=1)

    def _column(self, position: int, values: pd.Series) -> Any:
        if (known := self._categories.get(position)) is not None:
            # A value that the model never met counts as missing, as it does under the training frame's own dtype.
            codes = pd.Index(as_text(known)).get_indexer(as_text(values))
            return pd.Categorical.from_codes(codes, known)
        try:
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        except ValueError:
            raise Refusal("no_categories") from None


def _categories(booster: xgboost.Booster) -> dict[int, pd.Index]:
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        return {}
    columns = enumerate(values for _, values in stored.to_arrow())
    return {position: pd.Index(values.to_pandas()) for position, values in columns if values is not None}
