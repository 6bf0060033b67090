"""How often a grading model that is worse by exactly the margin passes, and how often an equal one does."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

from compliance.estimators.catalogue import Estimators
from compliance.gate.verdict import outcome_of
from compliance.plan import Criterion
from tests.support.grades import METRICS, rows_of

pytestmark = pytest.mark.acceptance

RUNS, CASES, MIX = 600, 300, [0.55, 0.25, 0.12, 0.08]
FORMULAS = {
    "balanced_accuracy": balanced_accuracy_score,
    "kappa": lambda true, chosen: cohen_kappa_score(true, chosen, weights="quadratic"),
}


def grades(loss, random, size, per):
    """The true ones, the candidate's and the baseline's, with `per` rows to a patient."""

    def by_patient(draw):
        return np.repeat(draw(size // per), per)

    true = by_patient(lambda n: random.choice(4, n, p=MIX))
    noise = 0.8 * by_patient(random.standard_normal) + 0.6 * random.standard_normal(size)

    def graded(errors):
        return np.rint(true + errors).clip(0, 3).astype(int)

    baseline = graded(0.35 * noise)
    if loss == "spread":
        return true, graded(0.45 * noise + 0.15 * random.standard_normal(size)), baseline
    # This share of the patients with the most severe grade are called healthy.
    return true, np.where((true == 3) & (by_patient(random.random) < loss), 0, baseline), baseline


@pytest.mark.parametrize(("loss", "per"), [("spread", 1), ("spread", 2), (0.12, 1), (0.2, 1), (0.4, 1), (0.4, 2)])
def test_a_version_that_is_worse_by_the_margin_seldom_passes(loss, per):
    random = np.random.default_rng(0)
    true, worse, usual = grades(loss, random, 1_000_000, per)
    margins = {name: formula(true, usual) - formula(true, worse) for name, formula in FORMULAS.items()}
    passed = dict.fromkeys(FORMULAS, 0)
    for _ in range(RUNS):
        true, *versions = grades(loss, random, CASES, per)
        ours, theirs = (rows_of(true, each, per) for each in versions)
        for name, margin in margins.items():
            criterion = Criterion(metric=METRICS[name].name, no_worse_than="previous", margin=margin)
            change = Estimators().compare(METRICS[name], ours, theirs)
            passed[name] += outcome_of(criterion, METRICS[name], change, change) == "pass"
    print(loss, per, {name: (round(margins[name], 3), 100 * count / RUNS) for name, count in passed.items()})
    assert max(passed.values()) <= 0.035 * RUNS
