import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, mean_absolute_error, root_mean_squared_error
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from compliance.estimators.base import Sampling
from compliance.estimators.bootstrap import Bootstrap, weighted_means
from compliance.estimators.catalogue import Estimators
from evidence.errors import IntegrityError
from evidence.records.measurements import exam_digest
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot


def metric(estimator, largest=10.0, **more):
    named = {"name": "a.b", "title": "", "meaning": "", "better": "lower", "conditions": ("test",)}
    ends = {"minimum": None, "maximum": None, "parameters": {"largest": largest}}
    return Metric(**named | ends | more, estimator=estimator)


def slot(n, per=1, **more):
    return Slot(item=str(n), cluster=str(n // per), condition="test", probe=str(n), **more)


def rows(values, per=1):
    return [
        slot(n, per).missing("lost") if np.isnan(value) else slot(n, per).seen(value=value)
        for n, value in enumerate(np.asarray(values, float).tolist())
    ]


ERRORS = np.random.default_rng(0).normal(0.4, 1, 400)
DESCRIBED = DescrStatsW(ERRORS, ddof=1)
MAE, BIAS = metric("error.mean_absolute"), metric("error.mean", target=0)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        ("error.mean", DESCRIBED.mean),
        ("error.mean_absolute", mean_absolute_error(0 * ERRORS, ERRORS)),
        ("error.root_mean_square", root_mean_squared_error(0 * ERRORS, ERRORS)),
        ("error.lower_limit", stats.norm.ppf(0.025, DESCRIBED.mean, DESCRIBED.std)),
        ("error.upper_limit", stats.norm.ppf(0.975, DESCRIBED.mean, DESCRIBED.std)),
    ],
)
@pytest.mark.parametrize("per", [1, 4])
def test_each_statistic_of_errors_agrees_with_a_library(estimator, expected, per):
    found = Estimators().estimate(metric(estimator), rows(ERRORS, per))
    assert (found.value, found.n) == (pytest.approx(expected, abs=1e-12), 400)
    assert found.low < expected < found.high


def test_where_no_larger_error_is_allowed_for_the_interval_of_the_bias_is_close_to_students():
    found = Estimators().estimate(metric("error.mean", largest=0), rows(ERRORS))
    assert (found.low, found.high) == pytest.approx(DESCRIBED.tconfint_mean(), abs=0.015)


@pytest.mark.parametrize("bad", [0, 1, 3, 20])
def test_for_a_proportion_the_upper_end_is_close_to_clopper_and_pearsons(bad):
    found = Estimators().estimate(metric("error.mean_absolute", largest=1), rows(np.arange(200) < bad))
    assert found.high == pytest.approx(proportion_confint(bad, 200, method="beta")[1], rel=0.06)


def test_copies_of_a_patients_rows_narrow_nothing():
    once, fivefold = (Estimators().estimate(MAE, rows(np.repeat(ERRORS[:80], per), per)) for per in (1, 5))
    assert (fivefold.low, fivefold.high) == pytest.approx((once.low, once.high))


def test_an_unchanged_version_may_still_hold_a_rare_large_loss_and_no_sampling_noise():
    change = Estimators().compare(MAE, rows(ERRORS), rows(ERRORS))
    assert (change.value, change.high) == (0, pytest.approx(10 * -np.log(0.025) / 404, rel=0.02))


def test_biases_are_compared_by_their_size():
    change = Estimators().compare(metric("error.mean", largest=0, target=0), rows(ERRORS - 2), rows(ERRORS))
    assert change.value == pytest.approx(2 - 2 * ERRORS.mean())
    assert 0.9 < change.low < change.value < change.high < 1.5


@pytest.mark.parametrize(
    ("estimator", "formula"),
    [
        ("error.mean_absolute", lambda errors: np.abs(errors).mean()),
        ("error.upper_limit", lambda errors: errors.mean() + stats.norm.ppf(0.975) * errors.std(ddof=1)),
    ],
)
def test_a_missing_error_has_no_worst_case_and_its_best_is_the_best_there_is(estimator, formula):
    given = rows([*ERRORS, *[np.nan] * 100])
    assert Estimators().estimate(metric(estimator), given, "bad").value is None
    best = min(formula(np.append(ERRORS, [fill] * 100)) for fill in np.linspace(-2, 2, 401))
    assert Estimators().estimate(metric(estimator), given, "good").value == pytest.approx(best, abs=1e-4)


def test_what_a_baseline_lacks_is_taken_to_have_been_perfect():
    theirs = rows([*[np.nan] * 20, *ERRORS[20:]])
    assert Estimators().compare(MAE, rows(ERRORS), theirs, "bad").value == pytest.approx(abs(ERRORS[:20]).sum() / 400)
    assert Estimators().compare(BIAS, rows(ERRORS), theirs, "bad").value == pytest.approx(ERRORS.mean())


class QuadraticKappa(Bootstrap):
    """A statistic that is no mean, of rows with a target and a prediction."""

    def statistic(self, metric, sample):
        x, y = sample.target[:, 0], sample.prediction.argmax(axis=1)
        means = weighted_means(sample.cluster, (x - y) ** 2, x, y, x**2 + y**2)

        def kappa(draws):
            observed, first, second, squares = means(draws)
            return 1 - observed / (squares - 2 * first * second)

        return kappa

    def perfect(self, metric, slot):
        return slot.seen(prediction=tuple(np.eye(4)[int(slot.target[0])]))

    def extremes(self, metric, sample):
        grades = sample.target[:, 0].astype(int)
        return [sample.having(prediction=np.eye(4)[each]) for each in (grades, np.where(grades < 2, 3, 0))]


def test_any_statistic_of_vectors_gets_an_interval_a_comparison_and_a_worst_case():
    random = np.random.default_rng(0)
    grades = random.integers(0, 4, 300)
    good, poor = (np.eye(4)[grades] + random.normal(0, noise, (300, 4)) for noise in (0.3, 0.8))
    slots = [slot(n, target=(grade,)) for n, grade in enumerate(grades.tolist())]
    ours, theirs = (
        [each.seen(prediction=tuple(row)) for each, row in zip(slots, scores.tolist(), strict=True)]
        for scores in (good, poor)
    )
    assert [Observation.model_validate_json(row.model_dump_json(exclude_defaults=True)) for row in ours] == ours
    assert exam_digest(ours) == exam_digest(slots) != exam_digest(map(slot, range(300)))

    def kappa(called):
        return cohen_kappa_score(grades, called, weights="quadratic")

    higher = metric("mean", better="higher")
    change = QuadraticKappa().compare(higher, ours, theirs, "ignored", Sampling())
    assert change.value == pytest.approx(kappa(good.argmax(axis=1)) - kappa(poor.argmax(axis=1)))
    assert 0 < change.low < change.value < change.high
    worst = QuadraticKappa().estimate(higher, [slots[0].missing("lost"), *ours[1:]], "bad", Sampling())
    assert worst.value == pytest.approx(kappa([3 if grades[0] < 2 else 0, *good.argmax(axis=1)[1:]]))


def test_a_plain_mean_of_zeros_and_ones_has_wilsons_interval_on_its_own_scale():
    mean = metric("mean", minimum=1, maximum=5)
    found = Estimators().estimate(mean, rows(np.where(np.arange(500) < 40, 5, 1)))
    wilson = 1 + 4 * np.array(proportion_confint(40, 500, method="wilson"))
    assert (found.value, found.low, found.high) == pytest.approx((1.32, *wilson), abs=1e-3)
    assert [Estimators().estimate(mean, rows([2, 2, np.nan]), each).value for each in ("bad", "good")] == [3, 5 / 3]


def test_a_metric_of_a_later_releases_estimator_asks_for_an_upgrade():
    with pytest.raises(IntegrityError, match=r"no estimator called `dice`\. Upgrade vigil"):
        Estimators().estimate(metric("dice"), rows(ERRORS))
