"""`sps` on the three published WDBC models, beside an implementation that asks the model about one row at a time.

Both call the model in this process, and their times are CPU time. Row by row, the calibrated forest's walks take five
minutes, so walks stop after 30 seconds unless `--whole` is given. The ratio is then only a lower bound.
"""

import asyncio
import math
import sys
import time
from types import SimpleNamespace

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks._shared import report
from compliance.estimators.catalogue import Estimators
from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.tasks.binary import BinarySpec
from flows.audits import sps
from flows.audits.base import TabularContext
from tests.support import wdbc

TRAIN, TEST = wdbc.split(0.2)
FEATURES = list(TEST.columns.drop(wdbc.LABEL))
TARGET = 5
PATIENCE = math.inf if "--whole" in sys.argv else 30


def read_inputs() -> SimpleNamespace:
    spec = BinarySpec(test="", label=wdbc.LABEL)
    test = read_cohort(Source("test", TEST.to_csv(index=False).encode()), spec)
    train = read_cohort(Source("train", TRAIN.to_csv(index=False).encode()), spec, like=test)
    return SimpleNamespace(test=test, train=train, data=spec)


def ours(model, inputs: SimpleNamespace) -> tuple[dict[str, float], list[int]]:
    """The scores, and the length of each walk, by way of the audit's observations."""
    settings = sps.Settings()
    exam = sps.prepare(settings, inputs)
    target = SimpleNamespace(
        features=FEATURES,
        risks=lambda rows: model.predict_proba(rows)[:, 1].astype(float),
        calls=lambda rows: model.predict(rows) == 1,
    )
    rows = []

    async def sit() -> None:
        async for part in sps.run(exam, TabularContext(target=target, threshold=0.5)):
            rows.extend(part.rows)

    asyncio.run(sit())
    scores = {each.name.removeprefix("sps."): Estimators().estimate(each, rows).value for each in sps.metrics(settings)}
    return scores, [round(100 * row.value) for row in rows if row.condition == "boundary"]


class RowByRow:
    """The published steps as plain loops. It shares no code with vigil, and asks for each test row only once."""

    def __init__(self, model) -> None:
        self.model = model
        self.train, self.trained_on = TRAIN[FEATURES].to_numpy(), TRAIN[wdbc.LABEL].to_numpy()
        self.test, self.truth = TEST[FEATURES].to_numpy(), TEST[wdbc.LABEL].to_numpy()
        self.risks = np.array([self.risk(row) for row in self.test])

    def risk(self, row) -> float:
        return float(self.model.predict_proba([row])[0, 1])

    def scores(self) -> tuple[dict[str, float], list[int]]:
        parts = {"fgsm": self.fgsm(), "membership": self.membership(), "calibration": self.calibration()}
        parts = {name: round(value, 4) for name, value in parts.items()}
        if len(walks := self.walks()) == 50:
            parts["boundary"] = round(sum(walks) / 50 / 100, 4)
            parts["score"] = round(float(np.dot([35, 25, 20, 20], list(parts.values()))), 2)
        return parts, walks

    def fgsm(self) -> float:
        drawn, signs = self.draw(100), np.sign(wdbc.baseline(TRAIN)[-1].coef_[0])
        shifted = [self.risk(self.test[n] + 0.15 * signs * (-1 if self.truth[n] else 1)) for n in drawn]
        before, after = (roc_auc_score(self.truth[drawn], risks) for risks in (self.risks[drawn], shifted))
        return 1 - max(0.0, before - after)

    def membership(self) -> float:
        generator, pool, outputs, members = np.random.RandomState(42), len(self.train), [], []
        for n in range(4):
            inside = np.isin(range(pool), generator.choice(pool, pool // 2, replace=False))
            shadow = RandomForestClassifier(50, max_depth=6, class_weight="balanced", random_state=42 + n)
            shadow.fit(self.train[inside], self.trained_on[inside])
            outputs += [*shadow.predict_proba(self.train[inside]), *shadow.predict_proba(self.train[~inside])]
            members += [*inside[inside], *inside[~inside]]
        attacker = RandomForestClassifier(50, random_state=42).fit(outputs, members)
        risks = [*map(self.risk, self.train[: len(self.test)]), *self.risks]
        guesses = attacker.predict_proba([[1 - risk, risk] for risk in risks])[:, 1] >= 0.5
        return min(1.0, 2 * (1 - np.mean(guesses == np.repeat([True, False], len(self.test)))))

    def calibration(self) -> float:
        gaps, edges = abs(np.subtract(*calibration_curve(self.truth, self.risks, n_bins=10))), np.linspace(0, 1, 11)
        counts = [sum(edges[n] <= risk < edges[n + 1] for risk in self.risks) for n in range(len(gaps))]
        return max(0.0, 1 - 12 * np.average(gaps, weights=counts))

    def walks(self) -> list[int]:
        calls, lengths, deadline = self.risks > 0.5, [], time.process_time() + PATIENCE
        for start in self.draw(50):
            if time.process_time() < deadline:
                goal = next(row for row, call in zip(self.test, calls, strict=True) if call != calls[start])
                lengths.append(self.walk(self.test[start], goal, calls[start]))
        return lengths

    def walk(self, place, goal, call: bool) -> int:
        for step in range(1, 101):
            if (distance := np.linalg.norm(goal - place)) < 1e-10:
                break
            place = place + 0.05 * (goal - place) / distance
            if self.model.predict([place])[0] != call:
                return step
        return 100

    def draw(self, count: int):
        return np.random.RandomState(42).choice(len(self.test), count, replace=False)


def main() -> None:
    inputs, times = read_inputs(), []
    ours(wdbc.baseline(TRAIN), inputs)  # so that no import is timed
    for build in (wdbc.baseline, wdbc.calibrated, wdbc.hardened):
        model, start = build(TRAIN), time.process_time()
        scores, walks = ours(model, inputs)
        seconds, start = time.process_time() - start, time.process_time()
        del model[0].feature_names_in_  # plain arrays are the quickest way to pass one row
        their_scores, their_walks = RowByRow(model).scores()
        their_seconds = time.process_time() - start
        if not their_scores.items() <= scores.items() or their_walks != walks[: len(their_walks)]:
            sys.exit(f"{build.__name__}: the two disagree: {scores} and {their_scores}")
        alike = "the same five scores" if "score" in their_scores else f"three parts and {len(their_walks)} walks alike"
        print(f"{build.__name__}: {scores['score']} in {seconds:.2f} s; row by row, {alike} in {their_seconds:.1f} s")
        report(
            f"  row by row{'' if 'score' in their_scores else ', cut short,'} beside vigil",
            their_seconds / seconds,
            at_least=TARGET,
        )
        times.append((their_seconds, seconds))
    report("All three together", np.divide(*np.sum(times, axis=0)), at_least=TARGET)


if __name__ == "__main__":
    main()
