"""What a few trial rows show of a model whose inside cannot be read."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from evidence.data.cohorts import Cohort
from registry.runtimes.feeding.inputs import NONSENSE
from registry.runtimes.feeding.settling import Risks, Score, differ, spread

TRIAL_ROWS = 16
SHARES_ITS_BATCH = "a row's risk depends on which rows share its batch"

_ARITHMETIC = 1e-3
"""How far a risk may move with the size of its batch, as it does on a GPU."""
_ALONE = 4
_ROWS_FOR_A_COLUMN = 50
_USUAL_VALUES = 3


def depends_on_batch(table: pd.DataFrame, score: Callable[[pd.DataFrame], Risks], tentatively: Score) -> bool:
    """Whether a model reads a row by its neighbours, as by filling gaps with their mean or coding their categories.

    Some rows are scored together, and then alone or in halves. A model may reject a lone row, which harms nobody.
    """
    gaps = np.argsort(-table.isna().sum(axis=1).to_numpy(), kind="stable")[: TRIAL_ROWS // 2]
    rows = table.iloc[np.union1d(gaps, np.linspace(0, len(table) - 1, TRIAL_ROWS // 2, dtype=np.intp))]
    together = score(rows)
    order = np.argsort(together)
    alone = spread(order, _ALONE)
    for part in filter(len, [*np.array_split(order[~np.isin(order, alone)], 2), *alone[:, None]]):
        apart = (score if len(part) > 1 else tentatively)(rows.iloc[part])
        if apart is not None and not np.allclose(apart, together[part], rtol=0, atol=_ARITHMETIC, equal_nan=True):
            return not differ(score(rows), together)  # a model that samples differs from itself too
    return False


def unknown_values(
    names: list[str], test: Cohort, train: Cohort, allowed: float, score: Score
) -> Iterator[tuple[str, int]]:
    """Each column in which too many test rows hold a value that the model never met, with their number.

    The training table must lack those values, and the model must take them as it takes nonsense, and yet heed the
    column. So a step that tidies or groups them is not blamed, nor is a column that nothing reads.
    """
    for name in (name for name in names if name in train.tidy and train.tidy[name].dtype == object):
        usual, cells = train.tidy[name].value_counts().index, test.tidy[name]
        new = np.flatnonzero(cells.notna() & ~cells.isin(usual))
        if len(new) <= allowed * len(cells):
            continue
        rows = test.columns.iloc[spread(new, _ROWS_FOR_A_COLUMN)]
        real, nonsense = score(rows), score(rows.assign(**{name: NONSENSE}))
        if real is None or nonsense is None or differ(real, nonsense):
            continue
        known = (
            score(rows.assign(**{name: value})) for value in train.columns[name].value_counts().index[:_USUAL_VALUES]
        )
        if any(risks is not None and differ(risks, real) for risks in known):
            yield name, len(new)
