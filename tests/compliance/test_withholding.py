"""No count under ten of a subgroup's patients follows from what is published, and no more is hidden than must be."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from compliance.gate.results import POOLED, Check
from compliance.gate.verdict import Baseline, assess
from compliance.records.withholding.earlier import without_small_counts
from compliance.records.withholding.figures import pooled_assessment
from compliance.records.withholding.pools import to_pool
from evidence.records.rare_labels import safe_labels
from flows.audits import performance
from tests.support.reconstruction import neighbours, possible_counts
from tests.support.rows import measured, plan_of, scored
from tests.support.subgroups import SENSITIVE, patients

BY_WARD = SENSITIVE | {"each": "ward"}
SPECIFIC = {"metric": "performance.specificity", "at_least": 0.5, "each": "ward"}
GAP = {"metric": "performance.sensitivity_gap.ward", "at_most": 0.9}
NO_WORSE = {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.5, "each": "ward"}
METRICS = performance.metrics(performance.Settings(gaps=["ward"]))
QUICK = tuple(each for each in METRICS if each.name.endswith(("tivity", "ficity", "ppv", "tivity_gap.ward")))


@cache
def row(number, died, risk, *tags):
    return scored([died], [risk], first=number, **dict(tags))[0]


def judged(table, *criteria, columns=("ward",), metrics=QUICK):
    """The assessment as measured, and as published."""
    labels = zip(
        *([(name, each) for each in safe_labels(list(table[name]), table.index)] for name in columns), strict=True
    )
    rows = [row(*facts, *tags) for *facts, tags in zip(table.index, table.died, table.risk, labels, strict=True)]
    sat = {"performance": measured(rows[:1], groups=columns).model_copy(update={"metrics": metrics, "rows": rows})}
    plan, baselines = (
        plan_of(*criteria, audit="performance"),
        {"previous": Baseline(version="1", chosen_as="", measurements=sat)},
    )
    found = assess(plan, sat, baselines, [Check(audit="performance", name="", status="passed", detail="")])
    return found, pooled_assessment(plan, found, sat, baselines)


def random_table(seed):
    """Two to five wards, of which one is small in one class or both."""
    random = np.random.default_rng(seed)
    wards = {f"ward {n}": tuple(random.integers(10, 60, 2)) for n in range(random.integers(1, 5))}
    few, other = random.integers(1, 10), random.choice([random.integers(1, 10), random.integers(10, 40)])
    return patients(wards | {"small": (few, other) if seed % 3 else (other, few)}, seed)


def small_counts(table):
    return {
        name: count
        for name, died in (("died", 1), ("lived", 0))
        if (count := ((table.ward == "small") & (table.died == died)).sum()) < 10
    }


@pytest.mark.parametrize("seed", range(40))
def test_the_reconstruction_that_undid_the_earlier_withholding_pins_no_count(seed):
    table = random_table(seed)
    label = "small" if (table.ward == "small").sum() >= 10 else "unnamed group 1"
    found, shown = judged(table, BY_WARD, SPECIFIC, GAP, columns=("ward", "sex"))
    before = possible_counts(without_small_counts(found).model_dump(), "ward", label)
    after = possible_counts(shown.model_dump(), "ward", label)
    for outcome, count in small_counts(table).items():
        assert before[outcome] == {count}
        assert after[outcome] > {count}


@pytest.mark.parametrize("seed", range(12))
def test_a_table_with_another_count_is_published_word_for_word_the_same(seed):
    """So no method tells the two apart, though its user knows all of vigil's rules."""

    def published(table):
        return judged(table, BY_WARD, SPECIFIC, GAP, NO_WORSE, columns=("ward", "sex"))[1]

    table = random_table(seed)
    shown = published(table)
    for outcome in small_counts(table):
        assert any(published(each) == shown for each in neighbours(table, "ward", "small", outcome == "died"))


def test_that_holds_with_every_metric():
    table = patients({"north": (60, 90), "south": (40, 70), "small": (3, 4)})
    shown = judged(table, BY_WARD, GAP, metrics=tuple(METRICS))[1]
    twins = (judged(each, BY_WARD, GAP, metrics=tuple(METRICS))[1] for each in neighbours(table, "ward", "small", 1))
    assert shown in twins


@pytest.mark.parametrize(
    ("wards", "pooled"),
    [
        pytest.param({"a1": 60, "a2": 3, "b1": 15, "b2": 50}, {"a1", "a2"}, id="within its own site"),
        pytest.param({"a1": 15, "a2": 60, "b1": 20, "b2": 25, "c1": 3}, {"b", "b1", "c", "c1"}, id="a site of its own"),
    ],
)
def test_a_small_ward_is_not_its_site_less_the_other_wards(wards, pooled):
    table = patients({name: (died, 40) for name, died in wards.items()})
    _, shown = judged(table.assign(site=table.ward.str[0]), BY_WARD, columns=("ward", "site"))
    hidden = [each for each in shown.groups["performance"] if not each.pooled and each.size is None]
    assert {each.label for each in hidden} == pooled


def test_only_the_class_that_is_small_is_pooled_and_outcomes_are_each_groups_own():
    table = patients({"north": (90, 90), "south": (40, 70), "clinic": (8, 200)})
    table.loc[(table.ward == "south") & (table.died == 1), "risk"] = [0.9] * 12 + [0.1] * 28
    table.loc[(table.ward == "clinic") & (table.died == 1), "risk"] = 0.9
    found, shown = judged(table, BY_WARD, SPECIFIC)
    worst = shown.rulings[0].comparisons[0]
    assert (worst.group, worst.outcome, worst.pooled, worst.estimate.value) == ("south", "fail", True, 20 / 48)
    assert [each.estimate.value for each in shown.rulings[1].comparisons] == [
        each.estimate.value for each in found.rulings[1].comparisons
    ]
    clinic, north, south, pool = (each.metrics for each in shown.groups["performance"])
    assert north == found.groups["performance"][1].metrics
    assert clinic["performance.sensitivity"].reason == south["performance.ppv"].reason == POOLED
    assert (pool["performance.sensitivity"].n, "performance.specificity" in pool) == (48, False)


def test_nothing_is_pooled_without_a_small_count():
    found, shown = judged(patients({"north": (30, 90), "south": (14, 10), "children": (0, 12)}), BY_WARD)
    assert [each.metrics["performance.sensitivity"] for each in shown.groups["performance"][:3]] == [
        each.metrics["performance.sensitivity"] for each in found.groups["performance"]
    ]


def test_knowing_how_the_pool_was_chosen_pins_a_count_only_where_every_group_is_as_large_as_it_could_be():
    """The reader is told which group is small, and sees the total, the shown counts and which were assessed."""
    candidates = {}
    for few, first, second in product(range(10), range(10, 80), range(10, 80)):
        counts = {"small": few, "first": first, "second": second}
        pool = to_pool(counts, (10, 30))
        seen = sum(counts.values()), *((count >= 30, name in pool or count) for name, count in counts.items())
        candidates.setdefault(seen, []).append((few, first, second))
    alone = [tables[0] for tables in candidates.values() if len({table[0] for table in tables}) == 1]
    assert [table for table in alone if table[0] and max(table) < 70] == [(9, 29, 29)]
