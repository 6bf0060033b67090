"""What earlier releases withheld, which `verify` must reproduce for their dossiers."""

import pytest

from compliance.gate.results import WITHHELD, Assessment, Comparison, CriterionResult, Group
from compliance.records.withholding.earlier import without_small_counts
from evidence.records.metrics import Estimate

HIDDEN = Estimate(reason=WITHHELD)


def share(n):
    return Estimate(value=0.5, low=0.1, high=0.9, n=n)


def group(size, estimate, column="site", **more):
    return Group(column=column, label="a", size=size, metrics={"audit.rate": estimate}, **more)


def shown(*groups, comparison=None, public=()):
    criterion = {"metric": "audit.rate.site", "at_least": 0.5}
    rulings = (
        [CriterionResult(criterion=criterion, outcome="fail", limit=0.5, comparisons=[comparison])]
        if comparison
        else []
    )
    found = Assessment(verdict="fail", rulings=rulings, metrics={}, groups={"audit": groups}, public=public)
    return without_small_counts(found)


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        pytest.param(group(10, share(10)), group(10, share(10)), id="ten are shown"),
        pytest.param(group(12, share(0)), group(12, share(0)), id="none is no small count"),
        pytest.param(group(9, share(9)), group(None, HIDDEN, rounded=True), id="nine are not"),
        pytest.param(group(1, share(1)), group(None, HIDDEN, rounded=True), id="nor is one"),
        pytest.param(group(25, share(9)), group(20, HIDDEN, rounded=True), id="nine positives among many"),
        pytest.param(group(3, share(40)), group(None, HIDDEN, rounded=True), id="many visits by three patients"),
        pytest.param(
            group(9, Estimate(n=0, reason="no positives")), group(None, HIDDEN, rounded=True), id="a telling reason"
        ),
    ],
)
def test_a_groups_figures(measured, expected):
    assert shown(measured).groups["audit"] == (expected,)


def test_a_small_group_blurs_the_counts_of_its_own_column_alone():
    lacking, other = Estimate(reason="no positives"), group(19, share(19), "sex")
    _, *rest = shown(group(2, share(2)), group(19, share(10)), group(10, lacking), other).groups["audit"]
    assert rest == [group(10, share(None), rounded=True), group(10, lacking, rounded=True), other]


def compared(group, n):
    return Comparison(group=group, outcome="fail", estimate=share(n), worst=share(n), best=share(n))


@pytest.mark.parametrize(
    ("measured", "expected"),
    [
        pytest.param(compared("a", 9), Comparison(group="a", outcome="fail", estimate=HIDDEN), id="nine"),
        pytest.param(compared("a", 10), compared("a", None), id="ten keep all but their count"),
        pytest.param(compared(None, 9), compared(None, 9), id="the whole is no subgroup"),
    ],
)
def test_a_criterions_figures(measured, expected):
    assert shown(comparison=measured).rulings[0].comparisons == (expected,)


def test_public_items_are_not_patients():
    found = shown(group(2, share(2)), comparison=compared("a", 2), public=["audit"])
    assert (found.groups["audit"], found.rulings[0].comparisons) == ((group(2, share(2)),), (compared("a", 2),))
