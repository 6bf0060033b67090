from itertools import product

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

from compliance.estimators.catalogue import Estimators
from tests.support.grades import METRICS, rows_of

REFERENCES = {
    "balanced_accuracy": balanced_accuracy_score,
    "kappa": lambda true, chosen: cohen_kappa_score(true, chosen, labels=range(4), weights="quadratic"),
}
ESTIMATORS = Estimators(resamples=200)


def sample(seed, size):
    random = np.random.default_rng(seed)
    true = np.append(np.arange(4), random.choice(4, size - 4, p=random.dirichlet(np.ones(4))))
    return true, np.rint(true + random.normal(random.normal(), random.uniform(0.2, 3), size)).clip(0, 3).astype(int)


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("seed", range(6))
def test_missing_grades_are_taken_at_their_exact_worst_and_best(name, seed):
    true, chosen = sample(seed, 14)
    rows = rows_of(true, chosen)
    assert ESTIMATORS.estimate(METRICS[name], rows).value == pytest.approx(REFERENCES[name](true, chosen))

    rows[2:4] = [row.missing("no answer") for row in rows[2:4]]
    possible = [REFERENCES[name](true, [*chosen[:2], *two, *chosen[4:]]) for two in product(range(4), repeat=2)]
    found = [ESTIMATORS.estimate(METRICS[name], rows, assumed).value for assumed in ("bad", "good")]
    assert found == pytest.approx([min(possible), max(possible)])


def test_a_rare_class_without_a_miss_still_leaves_room_for_misses():
    true = np.repeat(range(4), [1000, 1000, 1000, 10])
    found = Estimators().estimate(METRICS["balanced_accuracy"], rows_of(true, true))
    clopper_pearson = 0.025 ** (1 / 10)
    assert found.low == pytest.approx((3 + clopper_pearson) / 4, abs=0.015)


def test_a_group_that_lacks_a_class_has_no_balanced_accuracy():
    true = np.repeat(range(3), 50)
    assert ESTIMATORS.estimate(METRICS["balanced_accuracy"], rows_of(true, true)).value is None


@pytest.mark.parametrize("name", REFERENCES)
def test_copies_of_a_patients_row_narrow_no_interval(name):
    true, chosen = sample(7, 120)
    once = ESTIMATORS.estimate(METRICS[name], rows_of(true, chosen))
    often = ESTIMATORS.estimate(METRICS[name], rows_of(true.repeat(5), chosen.repeat(5), per=5))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))
