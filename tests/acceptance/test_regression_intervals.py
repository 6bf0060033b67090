"""How often a version that is worse by exactly the margin passes, and how often an interval misses the true value."""

import numpy as np
import pytest

from compliance.estimators.catalogue import Estimators
from compliance.gate.verdict import outcome_of
from compliance.plan import Criterion
from evidence.records.observations import Observation
from evidence.tasks.regression import Regression, RegressionSpec

pytestmark = pytest.mark.acceptance

RUNS, CASES, LARGEST = 1000, 200, 10.0
_SPEC = RegressionSpec(task="regression", test="", label="", largest_error=LARGEST)
METRICS = {each.name.partition(".")[2]: each for each in Regression(_SPEC).metrics()}
FORMULAS = {
    "mae": lambda errors: np.abs(errors).mean(),
    "rmse": lambda errors: np.sqrt((errors**2).mean()),
    "bias": np.mean,
    "agreement_high": lambda errors: errors.mean() + 1.959964 * errors.std(),
}


def errors(kind, random, size, per):
    """The candidate's and the baseline's, with `per` rows to a patient."""

    def by_patient(draw):
        return np.repeat(draw(size // per), per)

    usual = 0.8 * by_patient(random.standard_normal) + 0.6 * random.standard_normal(size)
    if isinstance(kind, float):  # the share of patients whose error is as large as the plan allows for
        return np.where(by_patient(random.random) < kind, LARGEST, usual), usual
    if kind == "t3":
        usual /= np.sqrt(by_patient(lambda n: random.chisquare(3, n)) / 3)
    elif kind == "log-normal":
        usual = np.exp(usual) - np.exp(0.5)
    worse = 1.1 * usual + 0.3 * random.standard_normal(size) + 0.1
    return worse.clip(-LARGEST, LARGEST), usual.clip(-LARGEST, LARGEST)


@pytest.mark.parametrize(
    ("kind", "per"), [("normal", 1), ("normal", 5), ("t3", 1), ("log-normal", 1), (0.02, 1), (0.05, 1), (0.12, 5)]
)
def test_within_the_largest_error_a_worse_version_seldom_passes_and_intervals_cover(kind, per):
    random = np.random.default_rng(0)
    population = errors(kind, random, 2_000_000, per)
    true = {name: [formula(each) for each in population] for name, formula in FORMULAS.items()}
    blank = [
        Observation(item=str(n), cluster=str(n // per), condition="test", probe=str(n), status="ok", value=0)
        for n in range(CASES)
    ]
    wrong = {name: np.zeros(3) for name in FORMULAS}
    for _ in range(RUNS):
        ours, theirs = (
            [row.model_copy(update={"value": value}) for row, value in zip(blank, each.tolist(), strict=True)]
            for each in errors(kind, random, CASES, per)
        )
        for name, (mine, other) in true.items():
            metric = METRICS[name]
            criterion = Criterion(metric=metric.name, no_worse_than="previous", margin=abs(mine) - abs(other))
            alone, change = Estimators().estimate(metric, ours), Estimators().compare(metric, ours, theirs)
            wrong[name] += outcome_of(criterion, metric, change, change) == "pass", alone.high < mine, alone.low > mine
    print(kind, per, {name: (100 * each / RUNS).tolist() for name, each in wrong.items()})
    assert max(each[0] for each in wrong.values()) <= 0.035 * RUNS
    assert max(each[1] + each[2] for each in wrong.values()) <= 0.065 * RUNS


def test_beyond_the_largest_error_it_can_pass_as_the_dossier_warns():
    random, metric, share, error = np.random.default_rng(0), METRICS["mae"], 0.005, 5 * LARGEST
    margin = share * (error - np.sqrt(2 / np.pi))
    criterion, passed = Criterion(metric=metric.name, no_worse_than="previous", margin=margin), 0
    for _ in range(RUNS):
        usual = random.standard_normal(CASES)
        ours, theirs = (
            [
                Observation(item=str(n), cluster=str(n), condition="test", probe=str(n), status="ok", value=value)
                for n, value in enumerate(each.tolist())
            ]
            for each in (np.where(random.random(CASES) < share, error, usual), usual)
        )
        change = Estimators().compare(metric, ours, theirs)
        passed += outcome_of(criterion, metric, change, change) == "pass"
    print(f"five times the largest error in {share:.1%} of cases: {passed / RUNS:.0%} passed")
    # Only a test set without any such error passes.
    assert passed / RUNS == pytest.approx((1 - share) ** CASES, abs=0.05)
