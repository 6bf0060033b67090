"""Monitoring the tasks that are not binary, from a feed to the verdict."""

import re

import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sk

from compliance.gate.quality import recompute
from compliance.records.bundle import unpack
from evidence.errors import InputError
from flows.lookup import download
from flows.pipeline.monitoring import cases
from flows.pipeline.monitoring.run import monitor
from flows.production_data.ingest import from_file, ingest
from flows.production_data.options import Options
from flows.production_data.trace import trace
from tests.support.field import day, look
from tests.support.portal import logged_in
from tests.support.task_feeds import GRADES, KEYS, LIMITS, OUTCOMES, feed, judged, plan
from tests.support.world import outcomes
from vigil.integrity.verifying import verify_here
from vigil.plans.approve import check_plan
from vigil.plans.design import assume, review
from vigil.portal.app import create_app
from vigil.release import release

OUTPUTS = {"metric": "field.score_drift", "at_most": 0.15}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """Great Expectations and the earlier weeks would be most of each audit's time. `verify` runs the same rules."""
    monkeypatch.setattr(cases, "_WEEKS", 2)
    monkeypatch.setattr("flows.pipeline.decide.run_rules", recompute)


def send(world, frame, **options):
    frame.to_csv(path := world.folder / "rows.csv", index=False)
    return ingest(world.installation, "vendor", "1", from_file(path), by="the test", options=Options(**options))


def values(bundle):
    return {name.removeprefix("field."): each.value for name, each in bundle.assessment.metrics.items()}


def of_grades(rows):
    scores = rows[[f"score_{name}" for name in GRADES]].to_numpy()
    true, chosen = rows.grade.map(GRADES.index), scores.argmax(axis=1)
    return {
        "accuracy": sk.accuracy_score(true, chosen),
        "balanced_accuracy": sk.balanced_accuracy_score(true, chosen),
        "sensitivity.severe": sk.recall_score(true == 2, chosen == 2),
        "specificity.mild": sk.recall_score(true != 1, chosen != 1),
        "ppv.none": sk.precision_score(true == 0, chosen == 0),
        "auroc.mild": sk.roc_auc_score(true == 1, scores[:, 1]),
    }


def of_order(rows):
    true, chosen = rows.grade.map(GRADES.index), rows.filter(like="score_").to_numpy().argmax(axis=1)
    return {"kappa": sk.cohen_kappa_score(true, chosen, weights="quadratic"), "undergraded": (true - chosen > 1).mean()}


def of_findings(rows):
    return {
        "auroc.nodule": sk.roc_auc_score(rows.nodule, rows.score_nodule),
        "average_precision.nodule": sk.average_precision_score(rows.nodule, rows.score_nodule),
        "brier.effusion": sk.brier_score_loss(rows.effusion, rows.score_effusion),
        "sensitivity.nodule": sk.recall_score(rows.nodule, rows.score_nodule >= 0.3),
        "npv.effusion": sk.precision_score(1 - rows.effusion, rows.score_effusion < 0.4),
    }


def of_errors(rows):
    errors = rows.prediction - rows.volume
    return {
        "mae": sk.mean_absolute_error(rows.volume, rows.prediction),
        "rmse": sk.root_mean_squared_error(rows.volume, rows.prediction),
        "bias": errors.mean(),
        "agreement_high": errors.mean() + 1.959964 * errors.std(),
        "within_tolerance": (errors.abs().round(6) <= 8).mean(),
    }


def of_survival(rows):
    days, died, risk = (rows[name].to_numpy() for name in ("days", "died", "score"))
    observed = stats.ecdf(stats.CensoredData.right_censored(days, died == 0)).cdf.evaluate(20)
    pairs = (died[:, None] == 1) & ((days[:, None] < days) | ((days[:, None] == days) & (died == 0)))
    return {
        "c_index": (risk[:, None] > risk)[pairs].mean(),
        "observed_over_expected": observed / rows.score.mean(),
    }


EXPECTED = {
    "multiclass": of_grades,
    "ordinal": of_order,
    "multilabel": of_findings,
    "regression": of_errors,
    "survival": of_survival,
    "segmentation": lambda rows: {"dice.liver": rows.dice_liver.mean(), "hd95.liver": rows.hd95_liver.mean()},
    "detection": lambda rows: {
        "sensitivity": rows.hit.sum() / (rows.hit + rows.missed).sum(),
        "false_positives": rows.false_marks.mean(),
    },
}


@pytest.mark.parametrize("task", KEYS)
def test_a_window_has_the_figures_of_other_libraries_and_a_decayed_model_fails(world, task):
    world.approve(plan(task, LIMITS[task], LIMITS[task] | {"each": "site"}, OUTPUTS))
    rows = feed(task, 1800, 90, decays_from=60)
    send(world, rows[["id", *OUTCOMES[task]]][::2])  # some outcomes come first, and the others after
    send(world, rows.drop(columns=OUTCOMES[task]))
    receipt = send(world, rows[["id", *OUTCOMES[task]]][::-1])
    assert receipt.counts.model_dump(exclude_defaults=True) == {"rows": 1800, "repeated": 900, "outcomes": 900}
    assert send(world, rows).batch is None

    steady, window = judged(world), rows[600:1200]
    expected = EXPECTED[task](window)
    assert {name: values(steady)[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    south = next(each for each in steady.assessment.groups["field"] if each.label == "south")
    expected = EXPECTED[task](window[window.site == "south"])
    assert {name: south.metrics[f"field.{name}"].value for name in expected} == pytest.approx(expected, rel=1e-6)
    assert outcomes(steady) == ["pass"] * 3
    *decayed, of_outputs = outcomes(judged(world, 89))
    assert (decayed, of_outputs != "pass") == (["fail"] * 2, True)
    assert not any(row.value or row.target or row.prediction for row in steady.measurements["field"].rows)


def test_a_failure_is_announced_and_its_dossier_verifies_and_holds_only_rounded_figures(world):
    world.approve(plan("regression", LIMITS["regression"], LIMITS["regression"] | {"each": "site"}))
    release(world.installation, "vendor", "1", by="the officer")
    send(world, rows := feed("regression", 1200, decays_from=30))
    decision = monitor(world.installation, "vendor", "1", day(59))
    (alert,) = world.alerts()
    assert (decision.verdict, "Fail: Mean absolute error" in alert.body) == ("fail", True)
    pdf, evidence = (path.read_bytes() for path in download(world.installation, decision.audit, world.folder / "out"))
    assert verify_here(world.installation, pdf, evidence).problems == ()
    exact, shown = (each.assessment.metrics["field.mae"] for each in (unpack(evidence), decision))
    assert exact.value == pytest.approx(of_errors(rows[600:])["mae"])
    assert shown.low <= exact.low < exact.high <= shown.high
    assert (shown.value * 2 % 1, shown.n % 10) == (0, 0), "one error of 60 moves the mean of 400 patients by 0.15"
    text = " ".join(world.pages(decision))
    assert all(words in text for words in ("volume in ml", "Mean absolute error in ml by week"))
    assert "Positive class" not in text
    officer = logged_in(create_app(world.installation), "officer")
    for page in (f"/audits/{decision.audit}", "/models/vendor/plans/1", "/models/vendor/versions/1/field"):
        assert "mean absolute error" in officer.get(page).text.lower(), page


@pytest.mark.parametrize("task", ["ordinal", "regression", "survival"])
def test_overdue_outcomes_keep_a_sound_model_from_passing_and_are_announced(world, task):
    world.approve(plan(task))
    rows = feed(task, 1200)
    rows[OUTCOMES[task]] = rows[OUTCOMES[task]].where(rows.id % 3 > 0, axis=0)
    send(world, rows)
    decision = look(world, "vendor", day(59))
    assert (decision.verdict, [each.key for each in decision.look.signals if each.alerts]) == (
        "inconclusive",
        ["overdue"],
    )
    world.approve(plan(task, ignore_overdue="The registry takes two cases in three, by lot."))
    assert judged(world).assessment.verdict == "pass"


def test_one_overdue_error_could_be_of_any_size(world):
    criteria = [{"metric": "field.mae", "at_most": 20}, {"metric": "field.within_tolerance", "at_least": 0.3}]
    world.approve(plan("regression", criteria=criteria))
    rows = feed("regression", 1200)
    rows[OUTCOMES["regression"]] = rows[OUTCOMES["regression"]].where(rows.id != rows.id[700], axis=0)
    send(world, rows)
    assert [each.outcome for each in look(world, "vendor", day(59)).assessment.rulings] == ["inconclusive", "pass"]


def test_a_detector_that_showed_no_mark_hit_nothing_whatever_the_review_says(world):
    world.approve(plan("detection"))
    rows = feed("detection", 900, 90)
    rows.loc[::2, "marks"] = 0
    send(world, rows)
    bundle, window = judged(world), rows[300:600]
    assert values(bundle)["sensitivity"] == pytest.approx(window.hit[1::2].sum() / (window.hit + window.missed).sum())
    assert bundle.assessment.verdict == "fail"


def test_a_reviewed_sample_that_depends_on_the_models_answer_is_no_excuse(world):
    world.approve(plan("detection", ignore_overdue="A random sample is reviewed."))
    rows = feed("detection", 1200)
    rows[OUTCOMES["detection"]] = rows[OUTCOMES["detection"]].where(rows.marks > 0, axis=0)
    send(world, rows)
    bundle = judged(world)
    assert values(bundle)["sensitivity"] > 0.88
    assert bundle.assessment.verdict == "inconclusive"
    assert "depends on the model's answer" in " ".join(bundle.measurements["field"].caveats)


@pytest.mark.parametrize(
    ("task", "alerts"), [("multilabel", "score_nodule >= 0.3 or score_effusion >= 0.4"), ("detection", "marks > 0")]
)
def test_a_log_of_alerts_passes_nothing(world, task, alerts):
    metric = "field.sensitivity.nodule" if task == "multilabel" else "field.sensitivity"
    world.approve(plan(task, {"metric": metric, "at_least": 0.5}))
    send(world, feed(task, 800).query(alerts))
    decision = look(world, "vendor", day(59))
    assert (decision.verdict, decision.look.signals[0].key) == ("inconclusive", "one-sided")


def test_outcomes_without_a_prediction_and_a_vanished_group_keep_a_model_from_passing(world):
    by_site = [{"metric": "field.bias", "at_least": -3, "each": "site"}, LIMITS["regression"] | {"each": "site"}]
    world.approve(plan("regression", LIMITS["regression"], *by_site))
    rows = feed("regression", 1200)
    send(world, rows[(rows.id < 600) | (rows.site == "north")])
    assert outcomes(judged(world)) == ["pass", "inconclusive", "inconclusive"]
    assert look(world, "vendor", day(59)).look.signals[0].key == "vanished"
    send(world, rows[["id", "volume"]])
    assert outcomes(judged(world))[0] == "inconclusive"


def test_a_small_group_that_does_badly_for_months_is_not_passed_over(world):
    world.approve(plan("regression", LIMITS["regression"] | {"each": "site"}))
    rows = feed("regression", 3000, 180)
    rows.loc[rural := rows.id % 120 == 0, "site"] = "rural"
    rows.loc[rural, "prediction"] += 45
    send(world, rows)
    (ruling,) = judged(world, 179).assessment.rulings
    assert (ruling.outcome, "26 weeks" in ruling.reason) == ("inconclusive", True)


def test_follow_up_short_of_the_horizon_is_censored_and_is_extended_in_any_order(world):
    ratio = [{"metric": "field.observed_over_expected", side: at} for side, at in (("at_least", 0.7), ("at_most", 1.4))]
    world.approve(plan("survival", *ratio))
    rows = feed("survival", 1200)
    early = rows.assign(died=rows.died * (rows.days <= 5), days=rows.days.clip(upper=5))
    send(world, early)
    assert (values(bundle := judged(world))["auroc"], outcomes(bundle)) == (None, ["inconclusive"] * 2)
    extended = int((rows.days > 5).sum())
    assert send(world, rows[["id", "died", "days"]]).counts.corrected == extended
    again = send(world, early[["id", "died", "days"]])
    assert (again.batch, again.counts.held_back) == (None, extended)
    assert outcomes(bundle := judged(world)) == ["pass"] * 2
    assert values(bundle)["c_index"] == pytest.approx(of_survival(rows[600:])["c_index"])


def test_a_contrary_outcome_is_refused_unless_it_is_a_correction(world):
    world.approve(plan("ordinal"))
    send(world, feed("ordinal", 30).assign(grade="mild"))
    other = pd.DataFrame({"id": [3, 4], "grade": ["MILD", "severe"]})
    with pytest.raises(InputError, match=r"(?s)line 3: another outcome came.*--revert"):
        send(world, other)
    with pytest.raises(InputError, match="line 3: this id is also on line 2, with another outcome"):
        send(world, other.assign(id=5))
    assert send(world, other, revert=True).holdings.corrections == 1
    assert send(world, other.assign(grade="mild")).counts.held_back == 1, "an old export undoes no correction"
    steps = trace(world.installation, "vendor", "1", "4").outcomes
    assert [(each.batch.number, each.state) for each in steps] == [(1, "superseded"), (2, "stands")]


def test_outcomes_that_were_read_under_another_label_are_missing_until_they_are_sent_again(world):
    world.approve(plan("regression"))
    send(world, rows := feed("regression", 600))
    world.approve(plan("regression", data={"task": "regression"} | KEYS["regression"] | {"label": "by_mri"}))
    assert (values(judged(world))["unknown_outcomes"], values(judged(world))["mae"]) == (1, None)
    send(world, pd.DataFrame({"id": rows.id, "by_mri": rows.prediction - 2}))
    assert values(judged(world))["mae"] == pytest.approx(2)


def test_a_large_window_is_sampled_by_patient_and_says_so(world, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CASES", 300)
    world.approve(plan("regression"))
    send(world, feed("regression", 2000))
    bundle = judged(world)
    found = bundle.assessment.metrics["field.mae"]
    assert (found.n, found.value) == (300, pytest.approx(4, abs=1))
    assert "random sample" in " ".join(bundle.measurements["field"].caveats)


def with_cell(column, value):
    return lambda rows: rows.assign(**{column: rows[column].astype(object).where(rows.id != 7, value)})


@pytest.mark.parametrize(
    ("task", "spoil", "message"),
    [
        ("ordinal", with_cell("grade", "moderate"), "line 9, column `grade`: this is none of the plan's `classes`"),
        ("ordinal", with_cell("score_mild", 1.2), "line 9, column `score_mild`: this is not from 0 to 1"),
        ("ordinal", lambda rows: rows.drop(columns="score_mild"), "there is no column `score_mild`"),
        ("multilabel", with_cell("nodule", ""), "line 9, column `nodule`: this part of the outcome is missing"),
        ("multilabel", with_cell("nodule", -1), "line 9, column `nodule`: this label is neither"),
        ("regression", with_cell("prediction", ""), "line 9, column `prediction`: the prediction is missing"),
        ("regression", with_cell("volume", "<5"), "line 9, column `volume`"),
        ("survival", with_cell("days", -2), "line 9, column `days`: this cannot be negative"),
        ("survival", lambda rows: rows.drop(columns="days"), "there is no column `days`"),
        ("segmentation", with_cell("dice_liver", 85), "line 9, column `dice_liver`: this is not from 0 to 1"),
        ("detection", with_cell("hit", 1.5), "line 9, column `hit`: this is not a count"),
    ],
)
def test_a_bad_batch_is_refused_whole(world, task, spoil, message):
    world.approve(plan(task))
    with pytest.raises(InputError, match=re.escape(message)):
        send(world, spoil(feed(task, 20)))
    assert send(world, feed(task, 20)).counts.predictions == 20


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (plan("ordinal", data={"task": "ordnal"}), "not one that vigil has"),
        (plan("ordinal", data={"task": "ordinal", "label": "grade"}), "`classes`: Field required"),
        (plan("ordinal", data={"label": "grade"}), "for a task other than `binary`"),
        (plan("multilabel", threshold=0.3), "Give it under `monitoring.data`"),
        (plan("regression", data={"task": "regression", "label": "y"}), "`largest_error` has no default"),
        (plan("survival", data={"task": "survival"} | KEYS["survival"] | {"time": "time"}), "{data: {time: …}}"),
        (plan("detection", {"metric": "field.cpm", "at_least": 0.5}), "not measured in production"),
    ],
)
def test_a_plan_that_could_not_be_monitored_is_refused(world, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_plan(world.write("plan.yaml", content))


def test_the_power_analysis_knows_how_many_cases_a_window_needs(world):
    checked = check_plan(world.write("plan.yaml", plan("detection")))
    history = world.installation.history("vendor")
    few, many = (review(checked, history, assume(["field.sensitivity=0.85"], rows=n)).power[0] for n in (100, 2000))
    assert few.unchanged < 0.5 < 0.95 < many.unchanged
    assert many.worse < 0.04


def test_a_manufacturers_version_keeps_its_thresholds_and_its_outputs_are_compared_with_those_on_the_test_data(world):
    test = feed("multilabel", 600, seed=1)
    test[["id", "mrn", "site", "age", "effusion", "nodule"]].to_csv(world.folder / "cases.csv", index=False)
    data = {"task": "multilabel", "test": "cases.csv", "id": "id", "patient": "mrn", "subgroups": ["site"]}
    content = plan("multilabel") | {"role": "manufacturer", "data": data | KEYS["multilabel"]}
    content["criteria"] = [{"metric": "performance.auroc.nodule", "at_least": 0.7}]
    content["monitoring"] = {"criteria": [OUTPUTS, {"metric": "field.drift", "at_most": 0.2}]}
    world.approve(content)
    path = world.register("vendor", "1", predictions="predictions.csv")
    test[["id", "score_effusion", "score_nodule"]].to_csv(path.with_name("predictions.csv"), index=False)
    assert world.audit(path).verdict == "pass"
    send(world, rows := feed("multilabel", 1200, decays_from=30))
    world.approve(content | {"data": content["data"] | {"threshold": 0.9}})
    steady = judged(world, 29)
    assert values(steady)["sensitivity.nodule"] == pytest.approx(of_findings(rows[:600])["sensitivity.nodule"])
    assert (outcomes(steady), outcomes(judged(world))) == (["pass", "pass"], ["fail", "pass"])
