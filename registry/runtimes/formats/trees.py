"""Finding the trees inside scikit-learn's objects."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from registry.runtimes.formats.splits import Numbers, Trees, by_column, in_single_precision

_FORESTS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier, ensemble.AdaBoostClassifier)
_WRAPPED = {
    "GridSearchCV": "best_estimator_",
    "RandomizedSearchCV": "best_estimator_",
    "HalvingGridSearchCV": "best_estimator_",
    "HalvingRandomSearchCV": "best_estimator_",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
    "FrozenEstimator": "estimator",
}


def find_trees(model: Any, steps: Sequence[Callable[[Any], Any]]) -> list[Trees]:
    """The tree ensembles in a model.

    Empty unless trees make all of the prediction. `steps` lead from the raw columns to this model.
    """
    if isinstance(model, Pipeline):
        before = [step.transform for _, step in model.steps[:-1] if step not in ("passthrough", None)]
        return find_trees(model.steps[-1][1], [*steps, *before])
    if parts := [find_trees(each, steps) for each in wrapped_models(model)]:
        return [trees for part in parts for trees in part] if all(parts) else []
    if isinstance(model, ensemble.HistGradientBoostingClassifier) and model._preprocessor is not None:
        steps = [*steps, model._preprocessor.transform]  # it moves the categories to the front
    thresholds = _thresholds(model)
    if thresholds is None:
        return []
    return [Trees(thresholds, (lambda rows: reduce(lambda x, step: step(x), steps, rows)) if steps else None)]


def wrapped_models(model: Any) -> list[Any]:
    """The fitted models inside a search, a calibration or the like, whose order of risks it keeps."""
    if isinstance(model, CalibratedClassifierCV):
        return [each.estimator for each in model.calibrated_classifiers_]
    return [getattr(model, inner)] if (inner := _WRAPPED.get(type(model).__name__)) else []


def _thresholds(model: Any) -> dict[int, Numbers] | None:
    match type(model).__module__.partition(".")[0]:
        case "xgboost":
            from registry.runtimes.formats.booster import booster_thresholds

            return booster_thresholds(model.get_booster())
        case "lightgbm":
            from registry.runtimes.formats.light_booster import light_thresholds

            return light_thresholds(model.booster_)
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        nodes = np.concatenate([tree.nodes for stage in model._predictors for tree in stage])
        nodes = nodes[(nodes["is_leaf"] == 0) & (nodes["is_categorical"] == 0)]
        return by_column(nodes["feature_idx"], nodes["num_threshold"])
    if isinstance(model, DecisionTreeClassifier):
        members = [model]
    elif isinstance(model, _FORESTS):
        members = model.estimators_
    elif isinstance(model, ensemble.GradientBoostingClassifier) and model.init in {None, "zero"}:
        members = model.estimators_.ravel().tolist()
    else:
        return None
    if not all(hasattr(member, "tree_") for member in members):
        return None
    columns = np.concatenate([member.tree_.feature for member in members])
    values = np.concatenate([member.tree_.threshold for member in members])
    return by_column(columns[columns >= 0], in_single_precision(values[columns >= 0]))
