import numpy as np
import pytest
from scipy.stats import binom, multinomial, norm
from sklearn.metrics import roc_auc_score

from compliance.estimators.score import reach
from compliance.power import row_samples
from compliance.power.analysis import power_analysis
from compliance.power.records import PlanningAssumptions
from compliance.power.study import Study, point_estimate
from compliance.statistics import tango, trials_needed, wilson, z_score
from evidence.records.metrics import Metric
from evidence.records.observations import Slot
from evidence.records.synthetic import SyntheticModel
from evidence.tasks.ordinal import Ordinal, OrdinalSpec
from flows.audits.base import Exam
from tests.support import known_models as known
from tests.support.chances import Setting
from tests.support.known_models import Known, slots
from tests.support.rows import plan_of

MEASURED = tuple(slots("test", 200, None))
MARGIN = {"metric": "quiz.accuracy", "no_worse_than": "previous", "margin": 0.05}


def test_a_margin_that_a_perfect_model_clears_holds_back_most_unchanged_ones():
    few, many = Setting(MARGIN, 81).analysis(), Setting(MARGIN, 1273).analysis()
    assert (few.unchanged, many.unchanged) == pytest.approx((0.15, 0.98), abs=0.01)
    assert few.cells[:3] == ("81 items", "15.6%", "2.3%")
    assert few.note == "Assumes 10% of answers flip each way."
    assert (
        Setting(MARGIN, few.needed).analysis().unchanged >= 0.8 > Setting(MARGIN, few.needed - 1).analysis().unchanged
    )


@pytest.mark.parametrize(("items", "flips", "margin"), [(81, 0.1, 0.05), (30, 0.0, 0.2), (40, 0.4, 0.2)])
def test_a_margins_power_is_the_sum_over_every_table_that_tangos_interval_passes(items, flips, margin):
    tables = [(won, lost, items - won - lost) for won in range(items + 1) for lost in range(items + 1 - won)]
    passing = [table for table in tables if tango(*table[:2], items).low >= -margin]
    expected = [
        multinomial.pmf(passing, items, [flips, flips + loss, max(0, 1 - 2 * flips - loss)]).sum()
        for loss in (0, margin)
    ]
    power = Setting(MARGIN | {"margin": margin}, items, flips=flips).analysis()
    assert [power.unchanged, power.worse] == pytest.approx(expected, abs=1e-9)


def test_a_limits_power_is_the_sum_over_every_count_that_wilsons_interval_passes():
    passing = [errors for errors in range(121) if wilson(errors, 120).high <= 0.15]
    power = Setting({"metric": "quiz.errors", "at_most": 0.15}, 120, value=0.08).analysis()
    assert [power.unchanged, power.worse] == pytest.approx([binom.pmf(passing, 120, p).sum() for p in (0.08, 0.15)])


@pytest.mark.parametrize(
    "setting",
    [
        Setting(MARGIN | {"judge_on": "estimate"}, 40),
        Setting({"metric": "quiz.accuracy", "at_least": 0.6, "each": "site"}, 120, value=0.88, groups=3),
        Setting({"metric": "performance.auroc", "at_least": 0.75}, 60, value=0.9, positives=25),
    ],
    ids=["on the estimate", "in each group", "AUROC"],
)
def test_the_power_agrees_with_the_real_gate(setting):
    power = setting.analysis()
    assert 0.3 < power.unchanged < 0.95
    assert power.unchanged == pytest.approx(setting.simulate(0.012).rate, abs=0.03)
    assert power.worse == pytest.approx(setting.simulate(0.012, worse=True).rate, abs=0.03)


def test_clusters_cost_power_and_no_number_of_items_passes_a_model_below_the_limit():
    alone, together = (Setting(MARGIN, 900, per_cluster=size).analysis() for size in (1, 3))
    assert (alone.exact, together.exact) == (True, False)
    assert 2 < together.needed / alone.needed < 2.5  # a design effect of 1 + 2 * 0.5, and 3 for the rare losses
    assert Setting({"metric": "quiz.accuracy", "at_least": 0.9}, 100, value=0.89).analysis().needed is None


@pytest.mark.parametrize(
    "case",
    [
        Known("performance.ppv", {"at_least": 0.55}, 0.72, slots("test", 100, 40), known.predictive_value),
        Known("performance.ece", {"at_most": 0.22}, 0.03, slots("test", 100, 40), known.risks, {"figure": "ece"}),
    ],
    ids=["a share of what the model flags", "a biased figure"],
)
def test_simulated_power_agrees_with_the_real_gate(case):
    power = case.analysis()
    assert 0.3 < power.unchanged < 0.95
    assert power.unchanged == pytest.approx(case.simulate(0.011).rate, abs=0.03)
    assert power.worse == pytest.approx(case.simulate(0.011, worse=True).rate, abs=0.03)


def test_a_simulated_number_of_items_gives_the_wanted_power_and_is_the_same_every_time():
    def power(items):
        return Known(
            "performance.ppv", {"at_least": 0.6}, 0.7, slots("test", items, round(0.3 * items)), None
        ).analysis()

    assert power(100) == power(100)
    assert power(power(100).needed).unchanged == pytest.approx(0.8, abs=0.04)


def test_a_measured_calibration_error_is_not_charged_for_its_noise_twice():
    plan = plan_of({"metric": "performance.ece", "at_most": 0.07, "judge_on": "estimate"})
    exam = Exam(slots=tuple(slots("test", 200, 60)))
    measured, true = (
        power_analysis(
            plan, known.METRICS, {"performance": exam}, PlanningAssumptions(**{how: {"performance.ece": 0.07}})
        )[0]
        for how in ("measured", "expected")
    )
    assert measured.unchanged == pytest.approx(0.5, abs=0.06)
    assert true.unchanged < 0.3


@pytest.mark.parametrize(("limit", "value", "items"), [(0.25, 0.125, 81), (0.02, 0.005, 100)])
def test_more_items_than_are_needed_will_also_do(limit, value, items):
    def power(n):
        return binom.pmf([errors for errors in range(n // 2) if wilson(errors, n).high <= limit], n, value).sum()

    needed = Setting({"metric": "quiz.errors", "at_most": limit}, items, value=value).analysis().needed
    assert power(needed - 1) < 0.8 <= min(map(power, range(needed, needed + 150)))


def test_power_in_clusters_agrees_with_the_real_gate():
    pairs, also = slots("test", 100, 40, per_cluster=2), {"figure": "ece", "clustered": True}
    case = Known("performance.ece", {"at_most": 0.32}, 0.03, pairs, known.risks, also)
    assert case.analysis().unchanged == pytest.approx(case.simulate(0.011).rate, abs=0.03)


def test_the_false_pass_rate_allows_for_how_rough_the_variance_is_with_few_positives():
    setting = Setting({"metric": "performance.auroc", "at_least": 0.8}, 300, value=0.95, positives=6)
    assert setting.analysis().worse == pytest.approx(setting.simulate(0.005, worse=True).rate, abs=0.02)


def test_a_margin_on_an_auroc_needs_more_cases_than_a_perfect_model_does():
    margin = {"metric": "performance.auroc", "no_worse_than": "previous", "margin": 0.08}
    needed = Setting(margin, 60, positives=30).analysis().needed
    assert needed > 2 * trials_needed(0.08)
    assert Setting(margin, needed, positives=needed // 2).simulate(0.015).rate == pytest.approx(0.8, abs=0.06)


def test_a_large_test_set_is_scaled_up_to_what_normal_theory_gives():
    """Values that are uniform from 0 to 1, whose mean has a known standard error and a known score interval."""
    n, error = 20_000, (12 * 20_000) ** -0.5
    limit = 0.5 - float(reach(error**2, 0.5, n, z_score(0.95))) - 0.5 * error
    power = _of_a_mean({"at_least": limit}, 0.5, n)
    assert (power.unchanged, power.worse) == pytest.approx((norm.cdf(0.5), 0.024), abs=0.02)
    assert power.needed == pytest.approx(n * ((1.97 + norm.ppf(0.8)) / (1.97 + 0.5)) ** 2, rel=0.08)


def test_a_plain_mean_is_not_taken_for_a_classifiers_metric_because_its_rows_have_a_class():
    assert "spread over their whole range" in _of_a_mean({"at_least": 0.1}, 0.5, 100, positives=40).assuming


def test_a_value_that_no_synthetic_model_has_gets_no_figure():
    power = Known("performance.net_benefit", {"at_least": 0.1}, 0.9, slots("test", 100, 30), None).analysis()
    assert power.cells == ("", "not known", "not known", "not known")
    assert "no model that vigil can simulate gives both 0.900 and 0.100" in power.note


def _of_a_mean(demand, value, n, positives=None, models=()):
    metric = Metric(name="quiz.mean", title="", meaning="", better="higher", estimator="mean", conditions=("plain",))
    exam = Exam(slots=tuple(slots("plain", n, positives)), synthetic_models=models)
    assumed = PlanningAssumptions(expected={metric.name: value})
    return power_analysis(plan_of({"metric": metric.name} | demand), {metric.name: metric}, {"quiz": exam}, assumed)[0]


def test_an_audit_may_bring_a_synthetic_model_for_its_own_kind_of_row():
    narrow = SyntheticModel("a narrow spread", (0.5, 0.1), lambda draw, mean: {"value": mean + draw.normal / 100})
    wide, own = (_of_a_mean({"at_least": 0.46}, 0.5, 100, models=models) for models in ((), (narrow,)))
    assert "a narrow spread" in own.assuming
    assert wide.unchanged < 0.4 < 0.99 < own.unchanged


def test_a_bias_has_no_power_until_something_tells_the_spread_of_the_errors():
    plan, sources = plan_of({"metric": "performance.bias", "at_most": 0.25}), {"performance": Exam(slots=MEASURED)}
    unknown, given = (
        power_analysis(plan, known.METRICS, sources, PlanningAssumptions(expected=expected))[0]
        for expected in ({}, {"performance.rmse": 0.1, "performance.bias": 0})
    )
    assert (unknown.unchanged, "`--expect`" in unknown.note) == (None, True)
    assert (given.unchanged > 0.99, "a standard deviation of 0.100" in given.note) == (True, True)


def test_rows_keep_their_class_although_an_estimator_gives_its_perfect_rows_in_another_order():
    """That of membership gives them subgroup by subgroup."""
    members = [slots(f"membership, {name}", 60, 30, sites=(1, 1, 1), name=name) for name in ("positive", "negative")]
    plan = plan_of({"metric": "security.membership_auc", "at_most": 0.9})
    study = Study(plan, plan.criteria[0], known.METRICS, PlanningAssumptions())
    sampler = row_samples.TestSetSampler(study, [*members[0], *members[1]], Exam(slots=()))
    rows = sampler.population(next(sampler.models()), 1.0)
    area = roc_auc_score([row.truth for row in rows], [row.value for row in rows])
    assert area == pytest.approx(norm.cdf(0.5**0.5), abs=0.002)


@pytest.mark.parametrize(("seed", "cases", "per_patient"), [(0, 300, 1), (1, 1500, 1), (2, 1500, 3), (3, 5000, 1)])
def test_a_true_value_does_not_depend_on_the_order_of_the_test_sets_grades(seed, cases, per_patient):
    """An error here is a false-pass rate for a model that is not as much worse as it is said to be."""
    task = Ordinal(OrdinalSpec(task="ordinal", test="test.csv", label="grade", classes=("a", "b", "c")))
    kappa = next(each for each in task.metrics() if each.name == "performance.kappa")
    grades = np.random.default_rng(seed).choice(3, cases, p=[0.3, 0.5, 0.2])
    rows = [
        Slot(item=str(n), probe=str(n), cluster=str(n // per_patient), condition=kappa.conditions[0], target=(grade,))
        for n, grade in enumerate(grades.tolist())
    ]
    plan = plan_of({"metric": kappa.name, "at_least": 0.3})
    study = Study(plan, plan.criteria[0], {kappa.name: kappa}, PlanningAssumptions())
    sampler = row_samples.TestSetSampler(study, rows, Exam(slots=()))
    found = point_estimate(kappa, sampler.population(task.synthetic_models()[-1], 1.0))

    below = np.arange(3)[:, None] - np.arange(3)
    chosen = np.diff(norm.cdf(np.array([-np.inf, 0.5, 1.5, np.inf]) - np.arange(3)[:, None]))
    shares = np.bincount(grades)[:, None] / cases * chosen
    by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    assert found == pytest.approx(1 - (shares * below**2).sum() / (by_chance * below**2).sum(), abs=0.004)
