"""White-box access: what an audit may learn of a tabular model beyond its answers.

Each protocol is optional. Audits call the functions at the end, which take any `TabularModel`.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from evidence.errors import ModelError
from evidence.records.calls import TabularModel

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


@runtime_checkable
class Metered(Protocol):
    """A model with a query budget."""

    def queries_left(self) -> int | None: ...


@runtime_checkable
class Splitting(Protocol):
    """A model whose trees' thresholds can be read."""

    def split_points(self) -> "Mapping[str, NDArray[np.float64]] | None": ...


@runtime_checkable
class Retrainable(Protocol):
    """A model whose recipe can be fitted to other rows."""

    def retrained_risks(
        self, rows: "pd.DataFrame", truth: "NDArray[np.bool_]", asked: "pd.DataFrame"
    ) -> "NDArray[np.float64] | None": ...


@runtime_checkable
class Recovering(Protocol):
    """A model that can be loaded again after a crash."""

    def tentative_risks(self, rows: "pd.DataFrame") -> "NDArray[np.float64] | None": ...


def queries_left(model: TabularModel) -> int | None:
    """How many more rows may be scored, or None for any number. A call that would overspend raises `ModelError`."""
    return model.queries_left() if isinstance(model, Metered) else None


def split_points(model: TabularModel) -> "Mapping[str, NDArray[np.float64]] | None":
    """For an ensemble of trees, each numeric feature's thresholds, ascending and in the data's units.

    A value at a threshold goes the way of those below it. A feature that no tree reads has no thresholds; one
    whose thresholds cannot be told, such as a category or an input to principal components, is left out.
    """
    return model.split_points() if isinstance(model, Splitting) else None


def retrained_risks(
    model: TabularModel, rows: "pd.DataFrame", truth: "NDArray[np.bool_]", asked: "pd.DataFrame"
) -> "NDArray[np.float64] | None":
    """The risks for `asked` from the model's own recipe fitted afresh on `rows`, or None if that cannot be done."""
    return model.retrained_risks(rows, truth, asked) if isinstance(model, Retrainable) else None


def tentative_risks(model: TabularModel, rows: "pd.DataFrame") -> "NDArray[np.float64] | None":
    """The risks for rows that a model may fairly refuse, or None if it does.

    One that crashes or hangs on them raises `ModelError`, but is loaded again for whatever is asked next.
    """
    if isinstance(model, Recovering):
        return model.tentative_risks(rows)
    try:
        return model.risks(rows)
    except ModelError:
        return None
