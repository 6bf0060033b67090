"""What a loaded model offers, whatever its format."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike, NDArray

    from registry.runtimes.formats.splits import Trees

Class = bool | int | float | str

FAULTS = {
    "format": "the file is in none of the formats that vigil reads: skops, XGBoost, LightGBM, ONNX, pickle",
    "raised": "it raised an exception",
    "memory": "it ran out of memory",
    "untrusted": "it holds types that are not among the plan's `trusted_types`",
    "no_probabilities": "it is not a classifier that gives probabilities",
    "no_classes": "it does not say which class each probability belongs to",
    "no_categories": "it holds no categories for a column of text; XGBoost saves them from release 3.1 on",
    "unplaced_categories": "it does not say which columns its categories belong to; train it on unordered ones",
    "cut_off": "its file is cut off",
    "external_data": "it keeps its weights in another file; save it as one file, without external data",
    "inputs": "its inputs are neither one matrix nor one for each column",
    "gaps": "it takes whole numbers in a column where values are missing",
    "shape": "its answer has the wrong shape",
    "class": "it named a class that is not among its own",
}
"""All that a dossier can say of a failure. The child process sends only the key."""


class Refusal(Exception):
    """A fault that a loader recognises, with the names of any types behind it."""

    def __init__(self, fault: str, *types: str) -> None:
        super().__init__(fault, *types)
        self.fault, self.types = fault, types


@dataclass(frozen=True)
class Description:
    """What a model's file says of its classes and inputs."""

    classes: tuple[Class, ...]
    """In the order of the columns of probabilities."""
    features: tuple[str, ...] | None
    width: int | None
    """How many columns the model reads, where it says."""
    underscored: bool = False
    """Its library writes the spaces in a feature's name as underscores."""


class LoadedModel(Protocol):
    """A classifier in the child process. It takes exactly its own columns, in its order and under its names."""

    @property
    def description(self) -> Description: ...

    def probabilities(self, rows: "pd.DataFrame") -> "ArrayLike":
        """One row for each row, one column for each class."""

    def labels(self, rows: "pd.DataFrame") -> "ArrayLike | None":
        """The class that the model itself picks for each row, or None if it picks none."""


@runtime_checkable
class Inspectable(Protocol):
    """A predictor whose inside can be seen."""

    def trees(self) -> "list[Trees]":
        """Empty unless trees make all of the prediction."""

    def refitted(self, rows: "pd.DataFrame", labels: "NDArray[Any]") -> LoadedModel | None:
        """The same recipe fitted afresh, if the file holds the recipe."""


def fresh_copy(model: Any) -> Any | None:
    """An unfitted, seeded copy of an estimator. None if a part is frozen: it would remember its training rows."""
    from sklearn.base import clone

    copy = clone(model)
    settings = copy.get_params(deep=True)
    if any(type(part).__name__ == "FrozenEstimator" for part in (copy, *settings.values())):
        return None
    unseeded = (name for name, value in settings.items() if name.endswith("random_state") and value is None)
    return copy.set_params(**dict.fromkeys(unseeded, 0))
