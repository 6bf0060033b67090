import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.points import point_score, resampled_score
from compliance.gate.results import Assessment
from evidence.data.cohorts import read_cohort
from evidence.records import Source
from evidence.tasks.binary import BinarySpec
from flows.audits import sps
from flows.audits.base import TabularContext
from tests.support import wdbc
from tests.support.rows import as_first_released

TRAIN, TEST = wdbc.split(0.2)


class InProcess:
    def __init__(self, model):
        self.model, self.features, self.batches = model, list(model.feature_names_in_), 0

    def risks(self, rows):
        self.batches += 1
        return self.model.predict_proba(rows[self.features])[:, 1].astype(float)

    def calls(self, rows):
        self.batches += 1
        return self.model.predict(rows[self.features]) == 1


def observations(target, test=TEST):
    spec, settings = BinarySpec(test="", label=wdbc.LABEL), sps.Settings()
    tested = read_cohort(Source("test", test.to_csv(index=False).encode()), spec)
    trained = read_cohort(Source("train", TRAIN.to_csv(index=False).encode()), spec, like=tested)
    exam = sps.prepare(settings, SimpleNamespace(test=tested, train=trained, data=spec))

    async def collect():
        return [row async for part in sps.run(exam, TabularContext(target=target, threshold=0.5)) for row in part.rows]

    rows = asyncio.run(collect())
    assert sorted(row.probe for row in rows) == sorted({slot.probe for slot in exam.slots})
    return rows


def score(target, test=TEST):
    rows, settings = observations(target, test), sps.Settings()
    return {
        metric.name.partition(".")[2]: Estimators().estimate(metric, rows).value for metric in sps.metrics(settings)
    }


# The published figures. Membership moves with scikit-learn's bootstrap, and the booster does not rebuild exactly.
@pytest.mark.parametrize(
    ("build", "published", "exact"),
    [
        (wdbc.baseline, 56.84, {"fgsm": 0.0043, "calibration": 0.6219, "boundary": 0.9738}),
        (wdbc.calibrated, 71.21, {"fgsm": 0.5208, "calibration": 0.3990, "boundary": 1.0}),
        (wdbc.hardened, 90.41, {"fgsm": 1.0, "boundary": 0.9988}),
    ],
)
def test_the_three_published_models_score_as_published(build, published, exact):
    target = InProcess(build(TRAIN))
    found = score(target)
    assert {name: found[name] for name in exact} == exact
    assert found["score"] == pytest.approx(published, abs=2)
    assert target.batches == 5


@pytest.mark.parametrize(
    ("build", "membership", "total"), [(wdbc.baseline, 1.0, 57.06), (wdbc.calibrated, 0.9737, 70.55)]
)
def test_the_pinned_libraries_give_every_digit_of_an_independent_implementation(build, membership, total):
    found = score(InProcess(build(TRAIN)), TEST[TEST.columns[::-1]])  # and the file's column order changes nothing
    assert (found["membership"], found["score"]) == (membership, total)


def test_a_constant_model_scores_full_marks_as_the_dossier_warns():
    assert score(InProcess(wdbc.fitted(DummyClassifier(), TRAIN)))["score"] == 100


def test_the_shift_has_the_published_signs():
    signs = sps.harmful_direction(TRAIN.iloc[:, :-1].to_numpy(), TRAIN[wdbc.LABEL].to_numpy(bool), sps.Settings())
    assert "".join(np.where(signs > 0, "+", "-")) == "+++++-++--+-+++--+--+++++-++++"


SCORE = sps.metrics(sps.Settings())[0]


def in_context(rows, metric=SCORE):
    figures = {metric.name: BY_NAME[metric.estimator].context(metric, rows, Estimators())}
    metrics = {metric.name: Estimators().estimate(metric, rows)}
    return Assessment(verdict="pass", rulings=(), metrics=metrics, context=figures)


def caveats(found):
    return BY_NAME[SCORE.estimator].caveats(found.metrics["sps.score"], found.context["sps.score"])


def test_the_spread_is_that_of_the_published_formula_on_resampled_patients():
    rows = observations(InProcess(wdbc.baseline(TRAIN)))
    statistic, cluster = resampled_score(rows)
    size = cluster.max() + 1
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), 30)
    copies = [[row for row, n in zip(rows, each[cluster], strict=True) for _ in range(n)] for each in draws]
    expected = [point_score("sps.score", each, "ignored") for each in copies]
    assert statistic(draws.astype(float)) == pytest.approx(expected, abs=0.011)
    found = in_context(rows, as_first_released(SCORE))
    spread, published = found.context["sps.score"]["spread"], found.metrics["sps.score"]
    assert spread.low < published.value - 2 < published.value + 2 < spread.high
    assert not caveats(found)
    current = in_context(rows).metrics["sps.score"]
    assert current.low < spread.low < current.value == published.value < spread.high < current.high


def test_a_high_score_from_a_model_that_tells_nobody_apart_is_flagged():
    constant = DummyClassifier().fit(TRAIN.drop(columns=wdbc.LABEL), TRAIN[wdbc.LABEL])
    (flag,) = caveats(in_context(observations(InProcess(constant))))
    assert "barely discriminates: its AUROC is 0.500" in flag
