"""A table of patients, with each column in the role that the plan gives it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from evidence.data_spec import DataSpec
from evidence.records import Source

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Cohort:
    name: str
    digest: str
    """The SHA-256 of the file."""
    columns: "pd.DataFrame"
    """Every column that a model may read, in file order: all but the label and the patient id."""
    default_features: tuple[str, ...]
    """For a model that does not name its inputs: the plan's `features`, else every column with no other role."""
    categorical: frozenset[str]
    """Columns whose values are not quantities: text, true/false, and those that the plan lists."""
    truth: "NDArray[np.bool_]"
    labels: frozenset[str]
    """The distinct labels, as `label_key` spells them."""
    patients: tuple[str, ...] | None
    subgroups: dict[str, tuple[str, ...]]
    """Each row's group, under the plan's spelling of the column's name."""
    warnings: tuple[str, ...] = ()


def read_cohort(source: Source, spec: DataSpec, like: Cohort | None = None) -> Cohort:
    """Read test data or, with the test cohort as `like`, training data with the same names and types."""
    raise NotImplementedError
