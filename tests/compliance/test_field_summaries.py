"""A summary must give what the estimator gives on the rows, and bound whatever an overdue case turns out to be."""

from itertools import product

import numpy as np
import pytest

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.field_cases import can_be_monitored, in_production, summarise
from compliance.estimators.samples import select
from compliance.records.withholding.rounding import Rounding
from evidence.records.observations import Slot
from evidence.tasks import task_in_production
from flows.audits.field.scope import cell

GRADES = task_in_production({"task": "ordinal", "label": "grade", "classes": ["a", "b", "c"]})
ERRORS = task_in_production({"task": "regression", "label": "y", "tolerance": 2, "largest_error": 12})
FINDINGS = task_in_production({"task": "multilabel", "labels": ["x", "y"]})
SAMPLING = Estimators(resamples=400)


def observed(task, cases, per=1):
    slots = (Slot(item=str(n), cluster=str(n // per), condition="test", probe=str(n)) for n in range(len(cases)))
    return [row for slot, case in zip(slots, cases, strict=True) for row in task.observe(slot, *case)]


def cells_of(metric, rows, overdue=0):
    sums = summarise(metric, BY_NAME[metric.estimator], select(metric, rows), SAMPLING)
    sums["overdue"] = (overdue,) * (1 + (metric.kind == "proportion"))
    return [cell(in_production(metric).conditions[0], sums)]


def from_sums(metric, rows, overdue=0, missing="ignored"):
    return SAMPLING.estimate(in_production(metric), cells_of(metric, rows, overdue), missing)


def graded(random, size):
    true = random.choice(3, size, p=[0.6, 0.3, 0.1])
    chosen = np.where(random.random(size) < 0.8, true, random.integers(3, size=size))
    return [(int(each), {"prediction": float(other)}) for each, other in zip(true, chosen, strict=True)]


def measured(random, size):
    return [(0.0, {"prediction": error}) for error in random.normal(0.3, 1.5, size).tolist()]


def flagged(random, size):
    risks = random.beta(1, 2, (size, 2))
    return [((random.random(2) < each).tolist(), {"score_x": each[0], "score_y": each[1]}) for each in risks]


KINDS = {
    "grades": (GRADES, graded, [0, 1, 2]),
    "errors": (ERRORS, measured, [-9.0, 0.0, 9.0]),
    "findings": (FINDINGS, flagged, [[False, False], [True, True]]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_metric_keeps_its_value_and_nearly_its_interval(kind):
    task, draw, _ = KINDS[kind]
    rows = observed(task, draw(np.random.default_rng(0), 600))
    for metric in task.metrics():
        assert can_be_monitored(metric, BY_NAME[metric.estimator])
        ours, theirs = from_sums(metric, rows), SAMPLING.estimate(metric, rows)
        assert (ours.value, ours.n) == pytest.approx((theirs.value, theirs.n)), metric.name
        assert 0.9 < (ours.high - ours.low) / (theirs.high - theirs.low) < 1.7, metric.name


@pytest.mark.parametrize("kind", KINDS)
def test_no_one_patient_moves_a_figure_by_half_the_step_that_it_is_published_in(kind):
    task, draw, possible = KINDS[kind]
    cases = draw(np.random.default_rng(3), 400)
    known, newcomers = observed(task, cases[1:]), [observed(task, [(each, cases[0][1])]) for each in possible]
    newcomers = [[row.model_copy(update={"item": "new", "cluster": "new"}) for row in rows] for rows in newcomers]
    for metric in task.metrics():
        before = from_sums(metric, known)
        step = Rounding("key").step_of(metric, cells_of(metric, known), before)
        after = [Estimators(resamples=2).estimate(metric, known + rows).value for rows in newcomers]
        assert max(abs(each - before.value) for each in after) < step / 2, metric.name


def test_ten_equal_rows_of_each_patient_are_no_surer_than_one():
    cases = measured(np.random.default_rng(1), 80)
    once, repeated = observed(ERRORS, cases), observed(ERRORS, [each for each in cases for _ in range(10)], per=10)
    for metric in ERRORS.metrics():
        first, second = from_sums(metric, once), from_sums(metric, repeated)
        assert second.high - second.low == pytest.approx(first.high - first.low, rel=0.03), metric.name


@pytest.mark.parametrize("kind", KINDS)
def test_no_outcomes_of_the_overdue_cases_lie_beyond_the_worst_and_the_best(kind):
    task, draw, possible = KINDS[kind]
    cases = draw(np.random.default_rng(2), 122)
    known, waiting = observed(task, cases[2:]), [prediction for _, prediction in cases[:2]]
    every = [observed(task, [*cases[2:], *zip(each, waiting, strict=True)]) for each in product(possible, repeat=2)]
    for metric in task.metrics():
        worst, best = (from_sums(metric, known, 2, missing).value for missing in ("bad", "good"))
        assert (worst is None) == metric.estimator.startswith("error."), "an error could be of any size"
        either = from_sums(metric, known, 2)
        low, high = (either.low, either.high) if worst is None else sorted([worst, best])
        values = [Estimators(resamples=2).estimate(metric, rows).value for rows in every]
        assert low - 1e-9 <= min(values) <= max(values) <= high + 1e-9, metric.name
