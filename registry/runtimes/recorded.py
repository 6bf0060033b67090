"""A file of predictions as a `Predictor`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from evidence.errors import ModelError
from evidence.tasks.base import Outputs


@dataclass
class RecordedModel:
    """A model that cannot be called. It answers for rows of the test table, known by their index, and no others."""

    test: pd.DataFrame
    outputs: Outputs
    features: Sequence[str] = ()

    def predict(self, batch: pd.DataFrame) -> Outputs:
        # Answering an altered row with the original's prediction would make the model look perfectly robust.
        positions = self.test.index.get_indexer(batch.index)
        if (positions < 0).any() or not batch.equals(self.test.iloc[positions].reindex(columns=batch.columns)):
            raise ModelError("The model gave no prediction: a file of predictions covers only the test rows.")
        return {name: values[positions] for name, values in self.outputs.items()}
