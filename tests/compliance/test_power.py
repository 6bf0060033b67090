import pytest
from scipy.stats import binom, multinomial

from compliance.power.chances import chances
from compliance.power.records import Assumptions
from compliance.statistics import tango, wilson
from flows.audits.base import Exam
from tests.support import known_models as known
from tests.support.chances import Setting
from tests.support.known_models import Known, slots
from tests.support.rows import plan_of

MARGIN = {"metric": "quiz.accuracy", "no_worse_than": "previous", "margin": 0.05}


def test_a_margin_that_a_perfect_model_clears_holds_back_most_unchanged_ones():
    few, many = Setting(MARGIN, 81).chance(), Setting(MARGIN, 1273).chance()
    assert (few.unchanged, many.unchanged) == pytest.approx((0.15, 0.98), abs=0.01)
    assert few.cells[:3] == ("81 items", "15.6%", "2.3%")
    assert few.note == "Assumes 10% of answers flip each way."
    assert Setting(MARGIN, few.needed).chance().unchanged >= 0.8 > Setting(MARGIN, few.needed - 1).chance().unchanged


@pytest.mark.parametrize(("items", "flips", "margin"), [(81, 0.1, 0.05), (30, 0.0, 0.2), (40, 0.4, 0.2)])
def test_a_margins_chances_are_the_sum_over_every_table_that_tangos_interval_passes(items, flips, margin):
    tables = [(won, lost, items - won - lost) for won in range(items + 1) for lost in range(items + 1 - won)]
    passing = [table for table in tables if tango(*table[:2], items).low >= -margin]
    expected = [
        multinomial.pmf(passing, items, [flips, flips + loss, max(0, 1 - 2 * flips - loss)]).sum()
        for loss in (0, margin)
    ]
    chance = Setting(MARGIN | {"margin": margin}, items, flips=flips).chance()
    assert [chance.unchanged, chance.worse] == pytest.approx(expected, abs=1e-9)


def test_a_limits_chances_are_the_sum_over_every_count_that_wilsons_interval_passes():
    passing = [errors for errors in range(121) if wilson(errors, 120).high <= 0.15]
    chance = Setting({"metric": "quiz.errors", "at_most": 0.15}, 120, value=0.08).chance()
    assert [chance.unchanged, chance.worse] == pytest.approx([binom.pmf(passing, 120, p).sum() for p in (0.08, 0.15)])


@pytest.mark.parametrize(
    "setting",
    [
        Setting(MARGIN | {"judge_on": "estimate"}, 40),
        Setting({"metric": "quiz.accuracy", "at_least": 0.6, "each": "site"}, 120, value=0.88, groups=3),
        Setting({"metric": "performance.auroc", "at_least": 0.75}, 60, value=0.9, positives=25),
    ],
    ids=["on the estimate", "in each group", "AUROC"],
)
def test_the_chances_agree_with_the_real_gate(setting):
    chance = setting.chance()
    assert 0.3 < chance.unchanged < 0.95
    assert chance.unchanged == pytest.approx(setting.simulate(1500), abs=0.03)
    assert chance.worse == pytest.approx(setting.simulate(1000, worse=True), abs=0.03)


def test_clusters_cost_power_and_no_number_of_items_passes_a_model_below_the_limit():
    alone, together = (Setting(MARGIN, 900, per_cluster=size).chance() for size in (1, 3))
    assert (alone.exact, together.exact) == (True, False)
    assert 2 < together.needed / alone.needed < 2.4  # a design effect of 1 + 2 * 0.5, and 3 for the rare losses
    assert Setting({"metric": "quiz.accuracy", "at_least": 0.9}, 100, value=0.89).chance().needed is None


@pytest.mark.parametrize(
    "case",
    [
        Known("performance.ppv", {"at_least": 0.55}, 0.72, slots("test", 100, 40), known.predictive_value),
        Known("performance.ece", {"at_most": 0.2}, 0.03, slots("test", 100, 40), known.risks, {"figure": "ece"}),
    ],
    ids=["a share of what the model flags", "a biased figure"],
)
def test_simulated_chances_agree_with_the_real_gate(case):
    chance = case.chance()
    assert 0.3 < chance.unchanged < 0.95
    assert chance.unchanged == pytest.approx(case.simulate(0.01), abs=0.03)
    assert chance.worse == pytest.approx(case.simulate(0.01, worse=True), abs=0.03)


def test_a_simulated_number_of_items_gives_the_wanted_chance_and_is_the_same_every_time():
    def chance(items):
        return Known("performance.ppv", {"at_least": 0.6}, 0.7, slots("test", items, round(0.3 * items)), None).chance()

    assert chance(100) == chance(100)
    assert chance(chance(100).needed).unchanged == pytest.approx(0.8, abs=0.04)


def test_a_measured_calibration_error_is_not_charged_for_its_noise_twice():
    plan = plan_of({"metric": "performance.ece", "at_most": 0.07, "judge_on": "estimate"})
    exam = Exam(slots=tuple(slots("test", 200, 60)))
    measured, true = (
        chances(plan, known.METRICS, {"performance": exam}, Assumptions(**{how: {"performance.ece": 0.07}}))[0]
        for how in ("measured", "expected")
    )
    assert measured.unchanged == pytest.approx(0.5, abs=0.06)
    assert true.unchanged < 0.3


@pytest.mark.parametrize(("limit", "value", "items"), [(0.25, 0.125, 81), (0.02, 0.005, 100)])
def test_more_items_than_are_needed_will_also_do(limit, value, items):
    def chance(n):
        return binom.pmf([errors for errors in range(n // 2) if wilson(errors, n).high <= limit], n, value).sum()

    needed = Setting({"metric": "quiz.errors", "at_most": limit}, items, value=value).chance().needed
    assert chance(needed - 1) < 0.8 <= min(map(chance, range(needed, needed + 150)))


def test_in_clusters_a_binned_figure_loses_less_than_a_mean_does():
    pairs, also = slots("test", 100, 40, per_cluster=2), {"figure": "ece", "clustered": True}
    case = Known("performance.ece", {"at_most": 0.2}, 0.03, pairs, known.risks, also)
    assert case.chance().unchanged == pytest.approx(case.simulate(0.01), abs=0.03)


def test_the_worse_models_chance_allows_for_how_rough_the_variance_is_with_few_positives():
    setting = Setting({"metric": "performance.auroc", "at_least": 0.8}, 300, value=0.95, positives=6)
    assert setting.chance().worse == pytest.approx(setting.simulate(600, worse=True), abs=0.02)
