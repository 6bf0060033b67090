"""A scoring endpoint as a `TabularModel`, within the plan's budget."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
from anyio.from_thread import start_blocking_portal
from numpy.typing import NDArray

from evidence.data.cohorts import Cohort
from evidence.data.predictions import are_labels
from evidence.errors import ModelError
from evidence.records.calls import BUDGET_SPENT, TabularModel, Usage
from evidence.records.data_spec import DataSpec
from evidence.records.endpoints import Endpoint
from registry.runtimes.remote.limits import Clock
from registry.runtimes.remote.session import Failure
from registry.runtimes.scoring.client import ScoringClient
from registry.runtimes.scoring.messages import LABELS, positive_risks, read_answer, refusal, request
from registry.runtimes.tabular import as_risks


class ScoredModel(TabularModel):
    """A model behind a scoring endpoint."""

    def __init__(self, post: Callable[[bytes], bytes], endpoint: Endpoint, budget: int, cohort: Cohort) -> None:
        self.features = cohort.default_features
        """The plan alone says which columns leave."""
        self.usage = Usage()
        self.over_budget: str | None = None
        self._post, self._endpoint, self._cohort = post, endpoint, cohort
        self._budget, self._spent = budget, 0
        self._gives_probabilities = False

    def queries_left(self) -> int:
        return self._budget - self._spent

    def start_audit(self) -> None:
        """The budget is the whole evaluation's; what is reported is each audit's own."""
        self.usage, self.over_budget = Usage(), None

    def risks(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        if len(rows) > self.queries_left():
            self.over_budget = f"{BUDGET_SPENT} {self._budget:,} calls, one for each row scored, was used up"
            raise ModelError(self.over_budget)
        inputs, size = rows[list(self.features)], self._endpoint.scoring.batch_rows
        batches = [self._score(inputs.iloc[start : start + size]) for start in range(0, len(inputs), size)]
        risks = np.concatenate([np.empty(0), *batches])
        # A sound model may be certain of a few rows, but not of all that it is first asked.
        if not self._gives_probabilities and np.isfinite(risks).any():
            raise refusal(LABELS)
        return as_risks(risks)

    def calls(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        return self.risks(rows) > 0.5

    def _score(self, rows: pd.DataFrame) -> NDArray[np.float64]:
        self._spent += len(rows)
        self.usage = Usage(calls=self.usage.calls + len(rows))
        scoring = self._endpoint.scoring
        table, names = read_answer(self._post(request(rows, self._endpoint.parameters)), len(rows), scoring.output)
        if np.isnan(table).all():
            return table[:, 0]
        # One number for each class is no label, even from a single tree, where each is 0 or 1.
        self._gives_probabilities |= table.shape[1] > 1 or not are_labels(table)
        return positive_risks(table, names, scoring, self._cohort)


@contextmanager
def open_endpoint(
    endpoint: Endpoint, budget: int, cohort: Cohort, spec: DataSpec, clock: Clock | None = None
) -> Iterator[ScoredModel]:
    """The model at an endpoint. Nothing is sent yet. Raises `InputError` if a key that the plan names is not set."""
    client = ScoringClient(endpoint, clock or Clock())
    # Audits call a tabular model from within their own event loop, so requests need another thread's.
    with start_blocking_portal() as portal:
        try:
            yield ScoredModel(partial(portal.call, client.post), endpoint, budget, cohort)
        finally:
            portal.call(client.close)


def is_reachable(endpoint: Endpoint) -> bool:
    """One request with no rows. A server that rejects it is there to do so."""

    async def answers() -> bool:
        client = ScoringClient(endpoint, Clock())
        try:
            return not isinstance(await client.try_once(request(pd.DataFrame(), {})), Failure)
        finally:
            await client.close()

    return asyncio.run(answers())
