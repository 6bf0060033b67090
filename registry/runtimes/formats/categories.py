"""Finding the categories that a scikit-learn object learned, and the columns that they belong to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

from registry.runtimes.formats.base import Categories, Class, Intake, Splits, UnplacedCategories
from registry.runtimes.formats.trees import wrapped_models

Found = Categories | UnplacedCategories | Splits | int
"""A number is the position of an input that a booster reads, which is a number unless it is a category."""


@dataclass(frozen=True)
class _Column:
    """One of the model's inputs, on its way through the steps with its values unchanged."""

    position: int
    imputed: tuple[Any, ...] = ()
    """The values that imputers have replaced."""
    filled: tuple[str, ...] = ()
    """The words that they were told to put there."""


Columns = Sequence[_Column | None]
"""What a step is given. None stands for a column that an earlier step made."""


def find_intake(model: Any, width: int) -> Intake:
    """Only steps that are known to leave values alone are looked past, so custom code hides what follows it."""
    found: list[Found] = []
    with suppress(AttributeError):  # objects of another release may lack a part, and still predict
        _follow(model, [_Column(position) for position in range(width)], found)
    return Intake(
        categories=tuple(dict.fromkeys(each for each in found if isinstance(each, Categories))),
        unplaced=tuple(each for each in found if isinstance(each, UnplacedCategories))[:1],  # the rest are its folds
        splits=tuple(each for each in found if isinstance(each, Splits)),
        states_missing=True,
        numbers=tuple(sorted({each for each in found if isinstance(each, int)})),
    )


def _follow(step: Any, columns: Columns, found: list[Found]) -> Columns | None:
    """Note the categories in a step. Returns the columns that it passes on, if that is known."""
    if step in ("passthrough", None) or (isinstance(step, FunctionTransformer) and step.func is None):
        return columns
    if isinstance(step, Pipeline):
        passed: Columns | None = columns
        for _, part in step.steps:
            passed = passed and _follow(part, passed, found)
        return passed
    if type(step) is ColumnTransformer:
        return _follow_branches(step, columns, found)
    if type(step) is SimpleImputer:
        return _imputed(step, columns)
    if type(step) in {OneHotEncoder, OrdinalEncoder, TargetEncoder}:  # a subclass may change the values first
        found.extend(_of_encoder(step, columns))
    elif type(step).__module__.startswith(("xgboost.", "lightgbm.")):
        found.extend(_of_booster(step, columns))
    else:
        for part in _parts(step):
            _follow(part, columns, found)
    return None


def _parts(model: Any) -> list[Any]:
    """The fitted objects that are each given all of a model's columns."""
    if isinstance(model, FeatureUnion):
        return [part for _, part in model.transformer_list]
    if hasattr(model, "named_estimators_"):
        return list(model.named_estimators_.values())
    if type(model).__name__ == "HistGradientBoostingClassifier":
        return [model._preprocessor]
    return wrapped_models(model)


def _follow_branches(step: ColumnTransformer, columns: Columns, found: list[Found]) -> Columns:
    places = pd.DataFrame([range(len(columns))], columns=getattr(step, "feature_names_in_", None))
    passed: list[_Column | None] = []
    for name, branch, selection in step.transformers_:
        span = step.output_indices_[name]
        if count := span.stop - span.start:
            taken = [columns[position] for position in np.ravel(_safe_indexing(places, selection, axis=1))]
            passed += [*(_follow(branch, taken, found) or ()), *[None] * count][:count]
    return passed


def _imputed(imputer: SimpleImputer, columns: Columns) -> Columns:
    kept = [each for each, fill in zip(columns, imputer.statistics_, strict=True) if not pd.isna(fill)]
    flags = len(imputer.indicator_.features_) if imputer.add_indicator else 0
    word = (imputer.fill_value,) if imputer.strategy == "constant" and isinstance(imputer.fill_value, str) else ()
    marked = [
        each and _Column(each.position, (*each.imputed, imputer.missing_values), each.filled + word) for each in kept
    ]
    return [*marked, *[None] * flags]


def _of_encoder(encoder: Any, columns: Columns) -> Iterator[Categories]:
    is_chosen = not isinstance(encoder.categories, str)
    for column, learned in zip(columns, encoder.categories_, strict=True):
        if column is None:
            continue
        known = [*learned.tolist(), *column.imputed]
        values, gaps = [each for each in known if not pd.isna(each)], [each for each in known if pd.isna(each)]
        if all(isinstance(each, Class) for each in values):
            yield Categories(
                column.position,
                tuple(each.item() if isinstance(each, np.generic) else each for each in values),
                gap=None if not gaps else "None" if all(each is None for each in gaps) else "NaN",
                is_chosen=is_chosen,
                filled=column.filled,
            )


def _of_booster(model: Any, columns: Columns) -> Iterator[Found]:
    if not any(columns):
        return
    yield from (each.position for each in columns if each)
    if type(model).__module__.startswith("xgboost."):
        from registry.runtimes.formats.booster import learned_categories, learned_splits

        is_first = columns == [_Column(position) for position in range(len(columns))]
        if is_first and not model.get_booster().feature_names:  # it may have been given a sparse matrix
            yield from learned_splits(model.get_booster())
        for categories in learned_categories(model.get_booster()):
            if column := columns[categories.column]:
                yield replace(categories, column=column.position)
    else:
        from registry.runtimes.formats.light_booster import unplaced_categories

        for unplaced in unplaced_categories(model.booster_):
            yield replace(unplaced, columns=tuple(each.position if each else None for each in columns))
