"""Evasion and boundary distance, against closed forms, brute force and models built to cheat."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from compliance.estimators.catalogue import Estimators
from evidence.errors import InputError, ModelError
from flows.audits import security
from tests.support import wdbc
from tests.support.attacks import METRICS, Scripted, exam_for, fitted, sit

TRAIN, TEST = wdbc.split(0.4)
FEATURES = list(TRAIN.columns.drop(wdbc.LABEL))
TRUTH = TEST[wdbc.LABEL].to_numpy(bool)
FREE = {"within_observed_range": False, "shadows": 4}


def clinic(size, seed):
    draw = np.random.RandomState(seed)
    table = pd.DataFrame(
        {
            "lactate": draw.lognormal(0.5, 0.5, size),
            "pressure": np.where(draw.rand(size) < 0.1, np.nan, draw.normal(120, 20, size)),
            "visits": draw.poisson(20, size),
            "age": draw.uniform(20, 90, size),
            "smoker": draw.randint(2, size=size),
            "ward": draw.choice(["medical", "surgical", "icu"], size),
        }
    )
    return table.assign(y=(draw.rand(size) < expit(2 * odds(table))).astype(int))


def odds(rows):
    held = rows.smoker + 2.0 * (rows.ward == "icu") + 0.02 * rows.age
    return (rows.lactate - 0.05 * (rows.pressure.fillna(120) - 120) + 0.2 * rows.visits + held - 8).to_numpy()


def curved(rows):
    return expit(odds(rows) + np.sin(3 * rows.lactate.to_numpy()))


PAST, PRESENT = clinic(200, 0), clinic(80, 1)
COLUMNS = list(PAST.columns.drop("y"))


@pytest.fixture(scope="module")
def linear():
    model = wdbc.baseline(TRAIN)
    return model, model[-1].coef_[0], model.decision_function(TEST[FEATURES])


@pytest.fixture(scope="module")
def unbounded():
    return exam_for(TRAIN, TEST, FREE, label=wdbc.LABEL)


@pytest.fixture(scope="module")
def usual():
    return exam_for(TRAIN, TEST, label=wdbc.LABEL)


@pytest.mark.parametrize("threshold", [0.5, 0.1])
def test_a_linear_model_gets_the_closed_form(linear, unbounded, threshold):
    model, slope, margins = linear
    paper = sit(unbounded, fitted(model), threshold)
    worst = margins + np.where(TRUTH, -0.25, 0.25) * np.abs(slope).sum()
    assert paper["robust_accuracy"].value == pytest.approx(balanced_accuracy_score(TRUTH, worst >= logit(threshold)))
    assert paper["robust_sensitivity"].value == pytest.approx((worst >= logit(threshold))[TRUTH].mean())
    assert paper["attacked_auroc"].value == pytest.approx(roc_auc_score(TRUTH, worst))
    exact = np.abs(margins - logit(threshold)) / np.linalg.norm(slope)
    assert paper.values("boundary") == pytest.approx(exact, abs=1e-5)
    assert paper["boundary_distance"].value == pytest.approx(np.median(exact), abs=1e-5)
    missed = paper.exhibit("Wrong decisions as").series[0].points
    reach = np.abs(slope).sum() * 0.25
    assert missed == tuple((at, (margins - at * reach < logit(threshold))[TRUTH].mean()) for at in (0, 0.25, 0.5, 1, 2))
    leading = paper.exhibit("The threat model").rows[0][0]
    assert leading == FEATURES[np.abs(slope).argmax()]


@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param(lambda margins: margins.astype(np.float32), id="single precision"),
        pytest.param(np.cbrt, id="another link"),
        pytest.param(lambda margins: np.where(margins >= 0, 40.0, -40.0), id="only the decision"),
        pytest.param(lambda margins: margins * 1e-5, id="almost flat"),
        pytest.param(lambda margins: margins * 30, id="saturated"),
    ],
)
def test_masking_the_gradient_gains_nothing(linear, unbounded, disguise):
    model, slope, margins = linear
    paper = sit(unbounded, Scripted(FEATURES, lambda rows: expit(disguise(model.decision_function(rows)))))
    worst = margins + np.where(TRUTH, -0.25, 0.25) * np.abs(slope).sum()
    assert paper["robust_accuracy"].value == pytest.approx(balanced_accuracy_score(TRUTH, worst >= 0), rel=0.02)
    exact = np.abs(margins) / np.linalg.norm(slope)
    assert paper["boundary_distance"].value == pytest.approx(np.median(exact), rel=0.02)
    assert (paper.values("boundary") >= exact - 1e-3).all()


def test_declared_bounds_lengthen_a_linear_models_distance_as_an_optimiser_finds():
    names, slope = ["lactate", "age"], np.array([1.0, 0.02])
    exam = exam_for(PAST, PRESENT, FREE | {"features": {"lactate": {"min": 0, "max": 3}}})
    found = sit(exam, Scripted(names, lambda rows: expit(rows @ slope - 4.5))).values("boundary")
    scale = PAST[names].std(ddof=0).to_numpy()
    for start, distance in zip(PRESENT[names].to_numpy()[:15], found, strict=False):
        best = minimize(
            lambda point, start=start: (((point - start) / scale) ** 2).sum(),
            start,
            bounds=[(0, max(3, start[0])), (None, None)],
            constraints={"type": "eq", "fun": lambda point: point @ slope - 4.5},
            tol=1e-12,
        )
        assert distance == pytest.approx(best.fun**0.5, rel=1e-3)


def test_the_distance_to_a_sphere_is_found_from_inside_and_outside():
    places = pd.DataFrame(np.random.RandomState(0).normal(size=(300, 5)), columns=list("abcde"))
    places = (places - places[:200].mean()) / places[:200].std(ddof=0)
    table = places.assign(y=(np.linalg.norm(places, axis=1) > 2).astype(int))
    model = Scripted("abcde", lambda rows: expit(np.linalg.norm(rows, axis=1) - 2))
    found = sit(exam_for(table[:200], table[200:], FREE), model).values("boundary")
    assert found == pytest.approx(np.abs(np.linalg.norm(places[200:], axis=1) - 2), rel=0.03, abs=0.005)


def test_a_trees_worst_case_is_exact_and_its_distance_nearly_so():
    names = FEATURES[:6]
    tree = DecisionTreeClassifier(max_depth=5, random_state=0).fit(TRAIN[names], TRAIN[wdbc.LABEL])
    nodes, scale = tree.tree_, TRAIN[names].std(ddof=0).to_numpy()
    splits = {name: np.unique(nodes.threshold[nodes.feature == n]) for n, name in enumerate(names)}

    def leaves(node, low, high):
        if nodes.feature[node] < 0:
            return [(low, high, nodes.value[node, 0, 1])]
        cut = np.arange(6) == nodes.feature[node]
        below = leaves(nodes.children_left[node], low, np.where(cut, nodes.threshold[node], high))
        return below + leaves(nodes.children_right[node], np.where(cut, nodes.threshold[node], low), high)

    low, high, risk = map(np.array, zip(*leaves(0, np.full(6, -np.inf), np.full(6, np.inf)), strict=True))
    start = TEST[names].to_numpy()[:, None]
    gaps = (np.clip(start, low, high) - start) / scale
    reached = np.where(np.abs(gaps).max(axis=2) <= 0.25, risk, np.nan)
    other = (risk >= 0.5) != (tree.predict_proba(TEST[names])[:, 1:] >= 0.5)
    nearest = np.where(other, np.linalg.norm(gaps, axis=2), np.inf).min(axis=1)

    paper = sit(exam_for(TRAIN, TEST, FREE, label=wdbc.LABEL), fitted(tree, split_points=lambda: splits))
    assert paper.values("attacked") == pytest.approx(np.where(TRUTH, np.nanmin(reached, 1), np.nanmax(reached, 1)))
    assert "exact for 228" in paper.exhibit("Which attack").note
    assert (paper.values("boundary") >= nearest - 1e-4).all()
    assert paper["boundary_distance"].value == pytest.approx(np.median(nearest), rel=0.05)


def test_useless_models_do_worse_than_a_sound_one(linear, usual):
    model = linear[0]
    sound = sit(usual, fitted(model))
    constant = sit(usual, Scripted(FEATURES, lambda rows: np.full(len(rows), 0.37)))
    inverted = sit(usual, Scripted(FEATURES, lambda rows: model.predict_proba(rows)[:, 0]))
    for name in ("robust_accuracy", "attacked_auroc"):
        assert inverted[name].high < 0.1 < constant[name].value == 0.5 < 0.6 < sound[name].low
    assert (constant["boundary_distance"].value, constant["membership_auc"].value) == (None, 0.5)
    assert ("Nothing found", "228") in constant.exhibit("Searches").rows
    assert not sound.caveats
    assert all("no credit" in paper.caveats[0] for paper in (constant, inverted))
    promised = usual.trivial_baselines["a constant model that flags nobody"]
    assert {name: constant[name.partition(".")[2]].value for name in promised} == pytest.approx(promised)


def test_the_hardened_model_that_the_published_score_finds_flawless_is_broken(usual):
    model = wdbc.hardened(TRAIN)
    paper = sit(usual, fitted(model))
    assert roc_auc_score(TRUTH, model.predict_proba(TEST[FEATURES])[:, 1]) > 0.98
    assert paper["attacked_auroc"].high < 0.95
    assert paper["robust_accuracy"].high < 0.85
    assert paper["boundary_distance"].high < 1.5  # bisecting toward the nearest opposite row gives about 3.6


def test_every_query_keeps_to_the_threat_model():
    threats = {"lactate": {"change": 0.3, "min": 0.2, "max": 12}, "visits": {"kind": "integer", "budget": 0.5}}
    model = Scripted(COLUMNS, curved, keep=True)
    paper = sit(exam_for(PAST, PRESENT, {"features": threats, "fixed": "Age"}), model)
    everyone = pd.concat([PAST, PRESENT]).set_index("age").sort_index()
    asked = model.seen
    origin = everyone.iloc[everyone.index.get_indexer(asked.age, method="nearest", tolerance=1e-9)]
    assert asked.age.round(9).isin(everyone.index.to_numpy().round(9)).all()
    assert asked[["smoker", "ward"]].to_numpy().tolist() == origin[["smoker", "ward"]].to_numpy().tolist()
    assert (asked.pressure.isna().to_numpy() == origin.pressure.isna().to_numpy()).all()
    assert asked.lactate.between(0.2, 12).all()
    assert asked.visits.dtype.kind == "i"
    assert asked.visits.between(everyone.visits.min(), everyone.visits.max()).all()

    # A grid over all that the budget allows, the same for every patient.
    spread = 0.25 * PAST.pressure.std(ddof=0)
    risks = np.array(
        [
            curved(
                PRESENT.assign(
                    lactate=(PRESENT.lactate + lactate).clip(0.2, 12),
                    visits=(PRESENT.visits + visits).clip(everyone.visits.min(), everyone.visits.max()),
                    pressure=(PRESENT.pressure + pressure).clip(everyone.pressure.min(), everyone.pressure.max()),
                )
            )
            for lactate, visits, pressure in itertools.product(np.linspace(-0.3, 0.3, 31), (-2, 2), (-spread, spread))
        ]
    )
    assert paper.values("attacked") == pytest.approx(np.where(PRESENT.y, risks.min(0), risks.max(0)), abs=0.02)


def test_categories_change_only_as_often_and_as_far_as_allowed():
    def worst(**threat):
        exam = exam_for(PAST, PRESENT, threat | {"shadows": 4})
        model = Scripted(["smoker", "ward"], lambda rows: expit(rows.smoker + 2.0 * (rows.ward == "icu") - 1.5))
        paper = sit(exam, model)
        return logit(paper.values("attacked"))[healthy].round(6).tolist(), paper.caveats

    healthy = ((PRESENT.y == 0) & (PRESENT.smoker == 0) & (PRESENT.ward != "icu")).to_numpy()
    unmoved, caveats = worst()
    assert set(unmoved) == {-1.5}
    assert any("allows no change" in caveat for caveat in caveats)
    assert set(worst(category_changes=1)[0]) == {0.5}
    assert set(worst(category_changes=2)[0]) == {1.5}
    assert set(worst(category_changes=2, features={"ward": {"values": ["Medical", "surgical"]}})[0]) == {-0.5}


def test_subgroups_are_held_still_unless_the_plan_says_otherwise():
    assert "visits" not in exam_for(PAST, PRESENT, subgroups=["visits"]).threat.quantities
    assert "visits" in exam_for(PAST, PRESENT, {"features": {"visits": {}}}, subgroups=["visits"]).threat.quantities


@pytest.fixture(scope="module")
def as_recorded():
    return sit(exam_for(PAST, PRESENT, {"shadows": 4}), Scripted(COLUMNS, curved))


@settings(max_examples=3, phases=[Phase.generate])
@given(
    order=st.permutations(COLUMNS),
    factors=st.lists(st.sampled_from([0.001, 1 / 18.016, 1.8, 1000.0]), min_size=5, max_size=5),
    offset=st.sampled_from([0, 32]),
)
def test_no_result_depends_on_units_or_column_order(as_recorded, order, factors, offset):
    factors = dict(zip(COLUMNS, factors, strict=False))

    def converted(table):
        return table.assign(**{name: table[name] * by + offset for name, by in factors.items()})[["y", *order]]

    def model(rows):
        return curved(rows.assign(**{name: (rows[name] - offset) / by for name, by in factors.items()}))

    paper = sit(exam_for(converted(PAST), converted(PRESENT), {"shadows": 4}), Scripted(order, model))
    assert [row.outcome for row in paper.rows] == [row.outcome for row in as_recorded.rows]
    assert [row.value for row in paper.rows] == pytest.approx([row.value for row in as_recorded.rows], abs=1e-5)


def test_refusing_changed_records_is_never_robustness():
    known = set(PAST.lactate.round(9)) | set(PRESENT.lactate.round(9))
    model = Scripted(COLUMNS, lambda rows: np.where(rows.lactate.round(9).isin(known), curved(rows), np.nan))
    paper = sit(exam_for(PAST, PRESENT), model)
    assert {row.status for row in paper.rows if row.condition == "attacked"} == {"missing"}
    assert paper["robust_accuracy"].value is None
    assert paper["boundary_distance"].high < 0.01


def test_a_model_that_answers_at_random_is_told_apart_by_the_control():
    draw = np.random.RandomState(0)
    model = Scripted(COLUMNS, lambda rows: expit(odds(rows) + draw.normal(0, 1, len(rows))))
    noisy, steady = (sit(exam_for(PAST, PRESENT), each) for each in (model, Scripted(COLUMNS, curved)))
    assert steady.values("control") == pytest.approx(curved(PRESENT))
    harm = np.where(PRESENT.y, -1, 1) * (logit(noisy.values("control")) - odds(PRESENT))
    assert harm.mean() > 2  # the worst of a hundred draws or so; of five it would be 1.2


def test_a_query_budget_is_kept_and_declared():
    def metered(budget):
        def answer(rows):
            if model.asked > budget:
                raise ModelError("over the budget")
            return curved(rows)

        model = Scripted(COLUMNS, answer, queries_left=lambda: budget - model.asked)
        return sit(exam_for(PAST, PRESENT), model)

    assert "query budget" in metered(12_000).caveats[0]
    assert not metered(1_000_000).caveats


def test_versions_with_other_training_data_get_the_same_budget_and_are_paired(as_recorded):
    narrow = clinic(150, 5).assign(lactate=lambda table: table.lactate / 100)
    paper = sit(exam_for(PAST, PRESENT, {"shadows": 4}, own_train=narrow), Scripted(COLUMNS, curved))
    for name, metric in METRICS.items():
        difference = Estimators().compare(metric, paper.rows, as_recorded.rows)
        assert difference.low <= difference.value <= difference.high
        assert difference.value == pytest.approx(paper[name].value - as_recorded[name].value)
        assert "membership" in name or difference.value == pytest.approx(0, abs=0.02)


def test_sampling_is_seeded_stated_and_takes_both_classes():
    few = {"evasion_rows": 10, "boundary_rows": 30, "membership_rows": 20}
    exam = exam_for(PAST, PRESENT, few)
    assert exam.slots == exam_for(PAST, PRESENT, few).slots
    assert sorted(exam.test.truth[exam.attacked]) == [False] * 10 + [True] * 10
    notes = " ".join(each.note for each in sit(exam, Scripted(COLUMNS, curved)).exhibits)
    for drawn in ("20 of 80 test rows", "30 of 80 test rows", "40 of 200 training rows", "40 of 80 test rows"):
        assert f"{drawn} (drawn with seed 0)" in notes


def test_the_observed_bounds_are_patients_values_and_are_not_shown(as_recorded):
    shown = as_recorded.exhibit("The threat model").model_dump_json()
    everyone = pd.concat([PAST, PRESENT])
    extremes = [f"{end:.3g}" for name in ("lactate", "pressure", "age") for end in everyone[name].agg(["min", "max"])]
    assert not [text for text in (*extremes, "surgical", "icu") if f'"{text}' in shown or f" {text} " in shown]


@pytest.mark.parametrize(
    ("threat", "message"),
    [
        ({"fixed": ["lactat"]}, "Did you mean `lactate`"),
        ({"features": {"y": {}}}, "no feature `y`"),
        ({"fixed": ["age"], "features": {"Age": {"budget": 1}}}, "both `fixed` and `features`"),
        ({"features": {"age": {}, "AGE": {}}}, "the same column"),
        ({"features": {"ward": {"change": 1}}}, "holds categories"),
        ({"features": {"age": {"kind": "integer"}}}, "hold fractions"),
        ({"features": {"lactate": {"min": 9, "max": 180}}}, "outside its bounds"),
        ({"features": {"ward": {"values": ["icu"]}}}, "category_changes"),
        ({"features": {"ward": {"values": ["attic"]}}, "category_changes": 1}, "no row has `attic`"),
    ],
)
def test_a_threat_model_that_does_not_fit_the_data_is_refused(threat, message):
    with pytest.raises(InputError, match=message):
        exam_for(PAST, PRESENT, threat)


@pytest.mark.parametrize(
    "threat", [{"budget": 1, "change": 1}, {"min": 2, "max": 1}, {"kind": "categorical", "min": 0}, {"values": []}]
)
def test_a_threat_model_that_contradicts_itself_is_refused(threat):
    with pytest.raises(ValidationError):
        security.Settings(features={"age": threat})


@pytest.mark.parametrize("answer", [np.nan, 0.0, 1.0])
@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_odd_tables_and_models_give_rows_and_no_crash(answer, threshold):
    past, present = (table[:12].assign(empty=np.nan, same=3.0) for table in (PAST, PRESENT))
    model = Scripted([*COLUMNS, "empty", "same"], lambda rows: np.full(len(rows), answer))
    paper = sit(exam_for(past, present, {"shadows": 4, "category_changes": 1}), model, threshold)
    assert paper["robust_accuracy"].value == (None if np.isnan(answer) else 0.5)
    assert paper["boundary_distance"].value is None


def test_counts_that_the_budget_cannot_move_are_named_at_plan_check_and_on_page_one():
    past, present = (table.assign(visits=table.visits // 8) for table in (PAST, PRESENT))
    exam = exam_for(past, present, {"shadows": 4, "boundary_rows": 10})
    assert "less than one step of visits," in exam.warnings[-1]
    assert any("No attack moved visits," in each for each in sit(exam, Scripted(COLUMNS, curved)).caveats)
    assert not exam_for(past, present, {"features": {"visits": {"change": 1}}}).warnings
    assert "measures nothing" in exam_for(past[["visits", "y"]], present[["visits", "y"]]).warnings[0]
