"""scikit-learn estimators and their kin, from skops files and pickles."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from registry.runtimes.formats.base import Description, LoadedModel, Refusal, fresh_copy
from registry.runtimes.formats.splits import Trees
from registry.runtimes.formats.trusted import TRUSTED_TYPES


def load_skops(path: Path, trusted_types: tuple[str, ...]) -> LoadedModel:
    import skops.io
    from skops.io.exceptions import UntrustedTypesFoundException

    trusted = [*TRUSTED_TYPES, *trusted_types]
    try:
        return _classifier(skops.io.load(path, trusted=trusted))
    except UntrustedTypesFoundException:
        found = skops.io.get_untrusted_types(file=path)
        raise Refusal("untrusted", *(name for name in found if name not in trusted)) from None


def load_pickle(path: Path) -> LoadedModel:
    import joblib

    return _classifier(joblib.load(path))


def _classifier(model: Any) -> LoadedModel:
    if type(model).__module__.startswith("xgboost."):
        from registry.runtimes.formats import booster

        return booster.from_object(model)
    if type(model).__module__.startswith("lightgbm."):
        from registry.runtimes.formats import light_booster

        return light_booster.from_object(model)
    return ScikitModel(model)


class ScikitModel:
    def __init__(self, model: Any) -> None:
        if not hasattr(model, "predict_proba"):
            raise Refusal("no_probabilities")
        if not hasattr(model, "classes_"):
            raise Refusal("no_classes")
        self._model = model
        # A pipeline asks its first step for the names, even where that step is switched off.
        steps = [step for _, step in getattr(model, "steps", ()) if step not in ("passthrough", None)]
        entrance = steps[0] if steps else model
        names, width = getattr(entrance, "feature_names_in_", None), getattr(entrance, "n_features_in_", None)
        self.description = Description(
            classes=tuple(np.asarray(model.classes_).tolist()),
            features=None if names is None else tuple(map(str, names)),
            width=None if width is None else int(width),
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        return np.asarray(self._model.predict_proba(self._input(rows)))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return np.asarray(self._model.predict(self._input(rows))) if hasattr(self._model, "predict") else None

    def trees(self) -> list[Trees]:
        from registry.runtimes.formats.trees import find_trees

        return find_trees(self._model, [self._input] if self._takes_matrix else [])

    def refitted(self, rows: pd.DataFrame, labels: NDArray[Any]) -> "ScikitModel | None":
        copy = fresh_copy(self._model)
        return None if copy is None else ScikitModel(copy.fit(self._input(rows), labels))

    @property
    def _takes_matrix(self) -> bool:
        return self.description.features is None and self.description.width is not None

    def _input(self, rows: pd.DataFrame) -> Any:
        return rows.to_numpy() if self._takes_matrix else rows
