"""A model that cannot be called, known only by its predictions for the test table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evidence.errors import ModelError


@dataclass(frozen=True)
class RecordedModel:
    test: pd.DataFrame
    recorded: NDArray[np.float64]
    features: Sequence[str] = ()

    def recorded_risks(self) -> NDArray[np.float64]:
        return self.recorded

    def risks(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        # Answering an altered row with the original's risk would make the model look perfectly robust.
        positions = self.test.index.get_indexer(rows.index)
        if (positions < 0).any() or not rows.equals(self.test.iloc[positions].reindex(columns=rows.columns)):
            raise ModelError("The model gave no prediction: a file of predictions covers only the test rows.")
        return np.asarray(self.recorded[positions])

    def calls(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return self.risks(rows) > 0.5
