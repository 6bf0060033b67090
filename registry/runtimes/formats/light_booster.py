"""LightGBM models, from the library's own text files or as objects."""

import re
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from registry.runtimes.formats.base import Class, Description, Refusal, fresh_copy
from registry.runtimes.formats.columns import as_numbers, as_table, category_codes
from registry.runtimes.formats.splits import Numbers, Trees, by_column

PROBABILITY_OBJECTIVES = {"binary", "cross_entropy", "multiclass"}


def load_light_booster(path: Path) -> "LightBooster":
    # Read as text, so that line ends from another system do not upset the parser.
    text = path.read_text(encoding="utf-8-sig")
    if "\nend of trees" not in text:
        raise Refusal("cut_off")
    # The parser jumps by these sizes, which are wrong once line ends have been converted.
    return LightBooster(lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)))


def from_object(model: Any) -> "LightBooster":
    """The native booster of a loaded object.

    LightGBM's scikit-learn wrapper takes no text columns and would pass margins off as probabilities.
    """
    if isinstance(model, lightgbm.Booster):
        return LightBooster(model)
    if not isinstance(model, lightgbm.LGBMClassifier):
        raise Refusal("no_probabilities")
    return LightBooster(model.booster_, model)


class LightBooster:
    """A LightGBM model."""

    def __init__(self, booster: lightgbm.Booster, wrapper: Any = None) -> None:
        head = booster.dump_model(num_iteration=1)
        if head.get("objective", "").partition(" ")[0] not in PROBABILITY_OBJECTIVES:
            raise Refusal("no_probabilities")
        self._booster, self._wrapper = booster, wrapper
        self._categories = _categories(booster)
        names = booster.feature_name()
        numbered = range(max(2, head["num_class"]))
        self.description = Description(
            classes=tuple(numbered if wrapper is None else wrapper.classes_.tolist()),
            features=None if names == [f"Column_{n}" for n in range(len(names))] else tuple(names),
            width=len(names),
            underscored=True,
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        return as_table(np.asarray(self._booster.predict(as_numbers(self._coded(rows)))))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return np.asarray(np.take(np.array(self.description.classes), np.argmax(self.probabilities(rows), axis=1)))

    def trees(self) -> list[Trees]:
        thresholds = light_thresholds(self._booster)
        return [] if thresholds is None else [Trees(thresholds)]

    def refitted(self, rows: pd.DataFrame, labels: NDArray[Any]) -> "LightBooster | None":
        if self._wrapper is None:
            return None  # the file does not say how the rows were weighted
        frame = self._coded(rows)
        for position, known in self._categories.items():
            frame[position] = pd.Categorical.from_codes(frame[position].fillna(-1).astype(int), known)
        copy = fresh_copy(self._wrapper)
        return copy and from_object(copy.fit(frame.rename(columns=str), labels))

    def _coded(self, rows: pd.DataFrame) -> pd.DataFrame:
        frame = rows.set_axis(range(rows.shape[1]), axis="columns")
        for position, known in self._categories.items():
            codes = category_codes(frame[position], known)
            frame[position] = np.where(codes < 0, np.nan, codes)
        return frame


def light_thresholds(booster: lightgbm.Booster) -> dict[int, Numbers] | None:
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        return None
    columns, values, kinds = (
        np.array(" ".join(re.findall(rf"(?m)^{key}=(.*)$", text)).split(), dtype=np.float64)
        for key in ("split_feature", "threshold", "decision_type")
    )
    numeric = kinds % 2 == 0  # the lowest bit marks a split on categories
    return by_column(columns[numeric], values[numeric])


def _categories(booster: lightgbm.Booster) -> dict[int, list[Class]]:
    """The model lists the training frame's categories in order, and says apart from that which columns had some."""
    lists = booster.pandas_categorical
    if not lists:
        return {}
    listed = re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]$", booster.model_to_string(num_iteration=1))
    positions = sorted(map(int, listed[1].split(","))) if listed else []
    if len(positions) != len(lists):
        raise Refusal("unplaced_categories")
    return dict(zip(positions, lists, strict=True))
