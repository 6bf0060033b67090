"""scikit-learn estimators and their kin, from skops files and pickles."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from registry.formats.base import Description, Predictor, Refusal

TRUSTED_TYPES = (
    "builtins.object",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
)
"""Trusted beside skops' own defaults. Trees are indexed without bounds checks, which the child process contains."""


def load_skops(path: Path, trusted_types: tuple[str, ...]) -> Predictor:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    trusted = [*TRUSTED_TYPES, *trusted_types]
    try:
        return Estimator(skops.io.load(path, trusted=trusted))
    except UntrustedTypesFoundException:
        found = skops.io.get_untrusted_types(file=path)
        raise Refusal("untrusted", *(name for name in found if name not in trusted)) from None


def load_pickle(path: Path) -> Predictor:
    import joblib

    return Estimator(joblib.load(path))


class Estimator:
    def __init__(self, model: Any) -> None:
        if not hasattr(model, "predict_proba"):
            raise Refusal("no_probabilities")
        if not hasattr(model, "classes_"):
            raise Refusal("no_classes")
        self._model = model
        names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
        self.description = Description(
            classes=tuple(np.asarray(model.classes_).tolist()),
            features=None if names is None else tuple(map(str, names)),
            width=None if width is None else int(width),
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        return np.asarray(self._model.predict_proba(self._input(rows)))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return np.asarray(self._model.predict(self._input(rows))) if hasattr(self._model, "predict") else None

    def _input(self, rows: pd.DataFrame) -> Any:
        fitted_on_matrix = self.description.features is None and self.description.width is not None
        return rows.to_numpy() if fitted_on_matrix else rows
