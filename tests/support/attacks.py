"""The `security` audit run in this process, on tables and a model given as objects."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd

from compliance.estimators.catalogue import Estimators
from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.tasks.binary import BinarySpec
from flows.audits import security
from flows.audits.base import Observations, TabularContext


class Scripted:
    """A model given as a function from a frame to risks. It keeps what it was asked if told to."""

    def __init__(self, features, function, *, keep=False, **powers):
        self.features, self.function, self.keep, self.frames, self.asked = list(features), function, keep, [], 0
        vars(self).update(powers)

    def risks(self, rows):
        self.asked += len(rows)
        if self.keep:
            self.frames.append(rows)
        return np.asarray(self.function(rows[self.features]), dtype=float)

    @property
    def seen(self):
        return pd.concat(self.frames)


def fitted(model, **powers):
    return Scripted(model.feature_names_in_, lambda rows: model.predict_proba(rows)[:, 1], **powers)


def exam_for(train, test, settings=None, *, own_train=None, label="y", **data):
    spec = BinarySpec(test="test", train="train", label=label, **data)

    def source(table):
        return Source("table.csv", table.to_csv(index=False).encode())

    tested = read_cohort(source(test), spec)
    trained = read_cohort(source(train if own_train is None else own_train), spec, like=tested)
    inputs = SimpleNamespace(test=tested, train=trained, data=spec, seed=0, file=lambda _: source(train))
    return security.prepare(security.Settings.model_validate(settings or {}), inputs)


@dataclass(repr=False)
class Paper:
    rows: list
    exhibits: list
    caveats: list

    def __getitem__(self, name):
        return Estimators().estimate(METRICS[name], self.rows)

    def values(self, condition):
        return np.array([row.value for row in self.rows if row.condition == condition], dtype=float)

    def exhibit(self, title):
        return next(each for each in self.exhibits if each.title.startswith(title))


METRICS = {metric.name.partition(".")[2]: metric for metric in security.metrics(security.Settings())}


def sit(exam, model, threshold=0.5):
    async def collect():
        return [part async for part in security.run(exam, TabularContext(target=model, threshold=threshold))]

    parts = asyncio.run(collect())
    results = [part for part in parts if isinstance(part, Observations)]
    rows = [row for part in results for row in part.rows]
    assert [row.probe for row in rows] == [slot.probe for slot in exam.slots]
    exhibits = [part for part in parts if not isinstance(part, Observations)]
    return Paper(rows, exhibits, [caveat for part in results for caveat in part.caveats])
