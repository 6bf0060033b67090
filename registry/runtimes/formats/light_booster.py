"""LightGBM models, from the library's own text files or as objects."""

import re
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from registry.runtimes.formats.base import Class, Description, Intake, Refusal, UnplacedCategories, fresh_copy
from registry.runtimes.formats.columns import as_codes, as_numbers, as_table, numbered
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
        names = booster.feature_name()
        places = range(max(2, head["num_class"]))
        self.description = Description(
            classes=tuple(places if wrapper is None else wrapper.classes_.tolist()),
            features=None if names == [f"Column_{n}" for n in range(len(names))] else tuple(names),
            width=len(names),
            underscored=True,
            intake=Intake(unplaced=unplaced_categories(booster), numbers=tuple(range(len(names)))),
        )

    def probabilities(self, rows: pd.DataFrame) -> ArrayLike:
        numbers = as_codes(rows) if self.description.intake.unplaced else as_numbers(rows)
        return as_table(np.asarray(self._booster.predict(numbers)))

    def labels(self, rows: pd.DataFrame) -> ArrayLike | None:
        return np.asarray(np.take(np.array(self.description.classes), np.argmax(self.probabilities(rows), axis=1)))

    def trees(self) -> list[Trees]:
        thresholds = light_thresholds(self._booster)
        return [] if thresholds is None else [Trees(thresholds)]

    def refitted(self, rows: pd.DataFrame, labels: NDArray[Any]) -> "LightBooster | None":
        if self._wrapper is None:
            return None  # the file does not say how the rows were weighted
        copy = fresh_copy(self._wrapper)
        return copy and from_object(copy.fit(numbered(rows), labels))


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


def unplaced_categories(booster: lightgbm.Booster) -> tuple[UnplacedCategories, ...]:
    """Its `categorical_feature` is no guide: it may list plain codes, and leave out categories that are ordered."""
    if not booster.pandas_categorical:
        return ()
    lists = tuple(tuple(pd.Index(each).tolist()) for each in booster.pandas_categorical)
    if not all(isinstance(value, Class) for each in lists for value in each):
        raise Refusal("unplaced_categories")
    [infos] = re.findall(r"(?m)^feature_infos=(.*)$", booster.model_to_string(num_iteration=1))
    return (UnplacedCategories(lists, tuple(range(booster.num_feature())), tuple(map(_range, infos.split()))),)


def _range(info: str) -> tuple[float, float] | None:
    """From `[least:greatest]`, or the codes of a categorical feature, where -1 is for the rest, or `none`."""
    if info == "none":
        return None
    numbers = [float(each) for each in info.strip("[]").split(":") if info[0] == "[" or each != "-1"] or [0]
    return max(min(numbers), -1e308), min(max(numbers), 1e308)
