from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from compliance.estimators.catalogue import BY_NAME, Estimators
from compliance.estimators.points import point_score
from compliance.estimators.samples import scores, unscored
from compliance.statistics import tango, wilson
from evidence.errors import IntegrityError
from evidence.records.field_reasons import COUNTED, TREATED
from evidence.records.metrics import UNSCORED_EVENTS
from tests.support.intervals import span
from tests.support.rows import PERFORMANCE, QUIZ, answers, scored

estimate, compare = Estimators().estimate, Estimators().compare


@pytest.fixture(scope="module")
def sample():
    generator = np.random.default_rng(0)
    risks = generator.beta(2, 3, 400).round(2)  # rounded, for ties and for risks on the edges of bins
    return generator.random(400) < risks, risks


def test_performance_agrees_with_scikit_learn(sample):
    truth, risks = sample
    observed, given_risk = calibration_curve(truth, risks, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], risks))
    expected = {
        "auroc": sk.roc_auc_score(truth, risks),
        "sensitivity": sk.recall_score(truth, risks >= 0.5),
        "specificity": sk.recall_score(~truth, risks < 0.5),
        "ppv": sk.precision_score(truth, risks >= 0.5),
        "brier": sk.brier_score_loss(truth, risks),
        "ece": np.average(abs(observed - given_risk), weights=sizes[sizes > 0]),
    }
    rows = scored(truth, risks)
    assert {name: estimate(PERFORMANCE[name], rows).value for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "alone", "paired"),
    [
        ("sensitivity", "Wilson", "Tango"),
        ("auroc", "score", "paired score"),
        ("ppv", "Wilson", "paired score"),
        ("brier", "score", "paired score"),
        ("ece", "score", "paired score"),
    ],
)
def test_each_metric_gets_its_estimator(sample, name, alone, paired):
    ours, theirs = scored(*sample), scored(sample[0], sample[1] ** 2)
    metric = PERFORMANCE[name]
    difference = compare(metric, ours, theirs)
    assert (estimate(metric, ours).method, difference.method) == (alone, paired)
    assert difference.value == pytest.approx(estimate(metric, ours).value - estimate(metric, theirs).value)
    assert difference.low < difference.value < difference.high


def test_an_item_counts_once_however_often_it_is_attacked():
    rows = answers("+++-") + answers("+--+", "attack") + answers("+-++", "attack", attempt=1)
    assert span(estimate(QUIZ["robust"], rows)) == pytest.approx(span(wilson(1, 4)))
    assert span(estimate(QUIZ["broken"], rows)) == pytest.approx(span(wilson(2, 3)))


def test_an_item_that_no_attack_applies_to_is_neither_missing_nor_attacked():
    rows = answers("++++") + answers("-+", "attack")
    assert (estimate(QUIZ["robust"], rows).value, estimate(QUIZ["broken"], rows).n) == (0.75, 2)


@pytest.mark.parametrize("name", ["auroc", "sensitivity"])
def test_one_class_gives_null_with_the_reason(name):
    found = estimate(PERFORMANCE[name], scored([0] * 40, [0.1] * 40))
    assert (*span(found), found.reason) == (None, None, None, "there are no positive cases")


def test_repeating_each_patient_does_not_narrow_the_interval(sample):
    truth, risks = sample
    once = scored(truth, risks)
    fivefold = scored(np.repeat(truth, 5), np.repeat(risks, 5), clusters=np.repeat(range(400), 5))
    for name in ("auroc", "sensitivity", "brier"):
        assert span(estimate(PERFORMANCE[name], fivefold)) == pytest.approx(
            span(estimate(PERFORMANCE[name], once)), abs=0.012
        )


def test_clusters_without_variance_fall_back_to_wilson_and_tango_on_the_clusters():
    rows = answers("+" * 120, per_cluster=4)
    assert span(estimate(QUIZ["accuracy"], rows)) == pytest.approx(span(wilson(30, 30)))
    assert span(compare(QUIZ["accuracy"], rows, rows)) == pytest.approx(span(tango(0, 0, 30)))


def test_one_failure_among_clusters_never_looks_surer_than_none():
    none, one = answers("+" * 160, per_cluster=4), answers("-" + "+" * 159, per_cluster=4)
    assert estimate(QUIZ["errors"], one).high > estimate(QUIZ["errors"], none).high
    assert compare(QUIZ["accuracy"], one, none).low < compare(QUIZ["accuracy"], none, none).low


def test_versions_are_paired_by_probe_and_not_by_position():
    ours, theirs = answers("++--++++"), answers("+-+-", first=2)
    found = compare(QUIZ["accuracy"], ours, theirs[::-1])
    assert (found.n, *span(found)) == pytest.approx((4, *span(tango(1, 1, 4))))


marks = st.text("+-?", min_size=4, max_size=4)


@given(marks, marks, st.sampled_from(sorted(QUIZ)))
def test_the_bad_and_good_cases_are_the_extremes_of_every_way_to_fill_the_gaps(plain, attacked, name):
    metric, both = QUIZ[name], "+" + plain + "+" + attacked

    def value(text, missing="ignored"):
        return estimate(metric, answers(text[:5]) + answers(text[5:], "attack"), missing).value

    filled = [value(both.replace("?", "{}").format(*fill)) for fill in product("+-", repeat=both.count("?"))]
    assert sorted([value(both, "bad"), value(both, "good")]) == pytest.approx([min(filled), max(filled)])


@given(
    st.lists(st.floats(0, 1), min_size=2, max_size=2),
    st.sampled_from([n for n in PERFORMANCE if "calibration" not in n]),
)
def test_no_score_for_the_missing_rows_escapes_the_bad_and_good_cases(fill, name):
    truth, risks = [1, 1, 1, 0, 0, 0, 1, 0], [0.9, 0.4, 0.0, 0.2, 0.6, 1.0]
    metric, gappy = PERFORMANCE[name], scored(truth, [*risks, None, None])
    bad, good = (estimate(metric, gappy, missing).value for missing in ("bad", "good"))
    low, high = (bad, good) if metric.better == "higher" else (good, bad)
    assert low - 1e-12 <= estimate(metric, scored(truth, risks + fill)).value <= high + 1e-12


@pytest.mark.parametrize("name", ["auroc", "sensitivity", "brier"])
@pytest.mark.parametrize(("missing", "ours", "theirs"), [("bad", 0.0, 1.0), ("good", 1.0, 0.0)])
def test_what_is_assumed_of_the_candidates_gaps_is_reversed_for_the_baseline(name, missing, ours, theirs):
    truth, risks, metric = [1, 1, 0, 0, 1], [0.9, 0.4, 0.2, 0.6], PERFORMANCE[name]
    gappy = scored(truth, [*risks, None])
    first, second = (estimate(metric, scored(truth, [*risks, fill])).value for fill in (ours, theirs))
    assert compare(metric, gappy, gappy, missing).value == pytest.approx(first - second)


@pytest.mark.parametrize(("missing", "area"), [("bad", 0.25), ("good", 0.75)])
def test_a_missing_risk_ties_with_no_real_one(missing, area):
    assert estimate(PERFORMANCE["auroc"], scored([1, 0, 0, 1], [0.5, 0.0, 1.0, None]), missing).value == area


@pytest.mark.parametrize("name", ["sensitivity", "auroc"])
def test_the_plain_figure_leaves_missing_rows_out(name):
    found = estimate(PERFORMANCE[name], scored([1, 1, 0, 0, 1], [0.9, 0.4, 0.1, 0.95, None]))
    assert (found.value, found.n) == (0.5, {"sensitivity": 2, "auroc": 4}[name])


def test_a_share_of_attacked_items_is_null_if_none_was_attacked():
    assert estimate(QUIZ["broken"].model_copy(update={"better": "higher"}), answers("++")).value is None


def test_a_row_without_a_class_is_not_a_positive():
    rows = [row.model_copy(update={"truth": None}) for row in scored([1], [0.5])]
    assert scores(rows, "ignored").truth.tolist() == [False]


def test_a_probe_that_either_version_missed_is_left_out_of_the_plain_difference():
    found = compare(QUIZ["accuracy"], answers("+?-++"), answers("?++--"))
    assert (found.n, *span(found)) == pytest.approx((3, *span(tango(2, 1, 3))))


def test_an_unpaired_estimator_is_given_all_of_each_versions_rows():
    metric = PERFORMANCE["auroc"].model_copy(update={"estimator": "security.membership_auc"})
    truth, risks = [0, 0, 1, 1, 1, 1], [0.1, 0.5, 0.4, 0.6, 0.9, 0.9]
    found = compare(metric, scored(truth, risks), scored(truth[:4], risks[:4]))
    assert found.value == pytest.approx(7 / 8 - 3 / 4)


def test_versions_are_paired_although_one_exam_hashed_the_names():
    ours = answers("++-") + answers("+-+", "attack")
    theirs = [row.model_copy(update={"item": row.probe}) for row in answers("+++") + answers("+-+", "attack")]
    assert span(compare(QUIZ["robust"], ours, theirs)) == pytest.approx(span(tango(0, 1, 3)))


@pytest.mark.parametrize(
    ("name", "truth", "risks", "n", "reason"),
    [
        ("auroc", [1, 1, 1], [0.9] * 3, 3, "no negative cases"),
        ("auroc", [1, 0, 0], [0.9] * 3, 3, "too few cases"),
        ("specificity", [1, 1], [0.9] * 2, 0, "no negative cases"),
        ("sensitivity", [1, 0], [None, 0.1], 0, "no positive cases"),
        ("brier", [1, 0], [None, None], 0, "nothing was observed"),
        ("ppv", [1, 0], [0.1, 0.1], 0, "nothing was observed"),
    ],
)
def test_too_little_to_go_on_gives_null_alone_and_against_a_baseline(name, truth, risks, n, reason):
    rows = scored(truth, risks)
    alone, paired = estimate(PERFORMANCE[name], rows), compare(PERFORMANCE[name], rows, rows)
    assert (alone.value, alone.n, paired.value, paired.n) == (None, n, None, n)
    assert reason in alone.reason
    assert paired.reason


@pytest.mark.parametrize(
    ("metric", "best"),
    [(PERFORMANCE[name], best) for name, best in {"auroc": 1, "ppv": 1, "brier": 0}.items()] + [(QUIZ["broken"], 0)],
)
def test_perfect_rows_give_the_best_value(metric, best):
    slots = scored([0, 1] * 3, [None] * 6) + answers("??") + answers("??", "attack")
    assert estimate(metric, BY_NAME[metric.estimator].perfect_rows(metric, slots)).value == best


def test_a_risk_is_held_to_between_0_and_1():
    assert BY_NAME["auroc"].values(PERFORMANCE["auroc"], "test") == (0, 1)


def test_the_published_calibration_keeps_its_misaligned_weights():
    rows = scored([0, 0, 0, 1], [0.02, 0.02, 0.02, 0.60])
    assert point_score("ece", rows, "ignored") == pytest.approx(0.115)
    renamed = [row.model_copy(update={"condition": "calibration"}) for row in rows]
    assert point_score("sps.calibration", renamed, "ignored") == 0.76


def test_a_draw_of_one_class_is_no_perfect_resistance():
    rows = [
        row.model_copy(update={"condition": name}) for name in ("clean", "shifted") for row in scored([0, 0], [0, 1])
    ]
    assert point_score("sps.fgsm", rows, "ignored") is None


@pytest.mark.parametrize(("clusters", "rows_each"), [([0, 0, 0, 1, 2], 2), ([], 1)])
def test_an_unscored_event_owes_as_many_rows_as_a_positive_patient_has(clusters, rows_each):
    rows = scored([1, 1, 1, 1, 0][: len(clusters)], [0.9] * len(clusters), clusters)
    metric = PERFORMANCE["auroc"].model_copy(update={"parameters": {UNSCORED_EVENTS: 3}})
    owed = unscored(metric, rows)
    assert list(Counter(row.cluster for row in owed).values()) == [rows_each] * 3
    assert {(row.status, row.truth, row.condition) for row in owed} == {("missing", True, "test")}
    assert len({row.item for row in owed}) == len({row.probe for row in owed}) == len(owed)
    assert unscored(PERFORMANCE["auroc"], rows) == []


def test_where_every_risk_is_missing_each_still_lies_beyond_any_real_one():
    worst, best = scores(scored([1, 0], [None, None]), "bad").risk
    assert worst < 0 < 1 < best


@pytest.mark.parametrize(("missing", "value"), [("ignored", 0.5), ("bad", 0.4), ("good", 0.7)])
def test_treatment_may_have_moved_a_monitored_figure_either_way(missing, value):
    sums = {"share": (50, 100), "repeats": (1,), "overdue": (0, 0), TREATED: (0.1, 0.2)}
    cell = answers("+")[0].model_copy(update={"outcome": COUNTED, "sums": sums})
    metric = QUIZ["accuracy"].model_copy(update={"estimator": "field.share"})
    assert estimate(metric, [cell], missing).value == pytest.approx(value)


def test_an_unknown_estimator_is_named():
    with pytest.raises(IntegrityError, match=r"`auroc\.v9`"):
        BY_NAME["auroc.v9"]
