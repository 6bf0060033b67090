import asyncio
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from compliance.estimators.catalogue import Estimators
from compliance.gate.quality import check_observations
from evidence.data.cohorts import read_cohort
from evidence.errors import InputError, ModelError
from evidence.records import Source
from evidence.records.calls import TabularModel
from evidence.records.measurements import Measurement, exam_digest
from evidence.tasks.binary import BinarySpec
from flows.audits import performance
from flows.audits.base import Observations, TabularContext
from vigil.plans.approve import check_plan


class Model(TabularModel):
    def __init__(self, function, *features):
        self.function, self.features, self.asked = function, features, 0

    def risks(self, rows):
        self.asked += len(rows)
        return np.asarray(self.function(rows), dtype=float)


def sit(table, model, data=None, **settings):
    source = Source("test.csv", table.to_csv(index=False).encode())
    spec, settings = BinarySpec(test="test.csv", label="ill", **data or {}), performance.Settings(**settings)
    inputs = SimpleNamespace(test=read_cohort(source, spec), data=spec, seed=0, file=lambda _: source)
    exam = performance.prepare(settings, inputs)

    async def collect():
        return [part async for part in performance.run(exam, TabularContext(target=model, threshold=0.5))]

    parts = asyncio.run(collect())
    rows = [row for part in parts if isinstance(part, Observations) for row in part.rows]
    assert exam_digest(rows) == exam_digest(exam.slots)
    metrics = {metric.name.partition(".")[2]: metric for metric in performance.metrics(settings)}
    return SimpleNamespace(
        rows=rows,
        metrics=tuple(metrics.values()),
        exhibits={part.title: part for part in parts if not isinstance(part, Observations)},
        caveats=[*exam.caveats, *(c for part in parts if isinstance(part, Observations) for c in part.caveats)],
        found=lambda name, missing="ignored": Estimators().estimate(metrics[name], rows, missing),
    )


def by_glucose(rows):
    return expit(rows.glucose.fillna(0) - 7)


_random = np.random.default_rng(0)
CLINIC = pd.DataFrame({"glucose": _random.normal(6.5, 1.5, 400), "age": _random.integers(20, 90, 400)})
CLINIC = CLINIC.assign(ill=(_random.random(400) < by_glucose(CLINIC)) * 1, site=["north", "south"] * 200)
FLAGGED = CLINIC.glucose >= 7


def test_the_reliability_diagram_is_scikit_learns_with_wilsons_intervals():
    drawn = sit(CLINIC, Model(by_glucose, "glucose")).exhibits["Calibration"].series[0]
    rates, risks = calibration_curve(CLINIC.ill, by_glucose(CLINIC), n_bins=10, strategy="quantile")
    np.testing.assert_allclose(drawn.points, np.column_stack([risks, rates]), atol=1e-4)
    wilson = np.column_stack(proportion_confint(rates * 40, 40, method="wilson"))
    np.testing.assert_allclose(np.array(drawn.band)[:, 1:], wilson, atol=1e-4)


def test_the_decision_curve_passes_through_the_net_benefit():
    sat = sit(CLINIC, Model(by_glucose, "glucose"), net_benefit_at=0.5)
    ours, everybody, _ = (np.array(each.points) for each in sat.exhibits["Decision curve"].series)
    assert np.interp(0.5, *ours.T) == pytest.approx(sat.found("net_benefit").value, abs=0.01)
    assert np.interp(CLINIC.ill.mean(), *everybody.T) == pytest.approx(0, abs=0.001)


def test_blanks_and_slips_show_the_patients_that_would_be_missed():
    exhibits = sit(CLINIC, Model(by_glucose, "glucose", "age")).exhibits
    lost = (str(FLAGGED.sum()), str(CLINIC.ill[FLAGGED].sum()), "0", "0")
    blanks, slips = ({row[0]: row[1:5] for row in exhibits[title].rows} for title in list(exhibits)[-2:])
    assert blanks == {"glucose": lost, "age": ("0",) * 4}
    assert slips["glucose ÷ 18"] == lost
    assert slips["glucose × 18"] == ("0", "0", str((~FLAGGED).sum()), "0")


def test_a_plan_names_features_and_factors():
    exhibits = sit(CLINIC, Model(by_glucose, "glucose", "age"), blanks=[], unit_slips={"Age": 12}).exhibits
    assert [row[0] for row in exhibits["When a value is in the wrong unit"].rows] == ["age × 12"]
    assert "When a value is missing" not in exhibits


def test_a_model_that_refuses_blanks_is_a_finding_and_loses_no_row():
    def strict(rows):
        if rows.glucose.isna().any():
            raise ModelError("no blanks")
        return by_glucose(rows)

    sat = sit(CLINIC, Model(strict, "glucose", "age"))
    assert {row.status for row in sat.rows} == {"ok"}
    assert {row[0]: row[4] for row in sat.exhibits["When a value is missing"].rows} == {"glucose": "400", "age": "0"}
    assert "refuses" in sit(CLINIC, Model(strict, "glucose")).exhibits["When a value is missing"].rows[0][0]


def test_a_model_that_cannot_be_asked_freely_is_not_and_page_one_says_so():
    model = Model(by_glucose, "glucose")
    model.queries_left = lambda: 10**6
    assert "budget" in sit(CLINIC, model).caveats[0]
    assert model.asked == len(CLINIC)
    recorded = SimpleNamespace(features=(), predict=model.predict)
    assert "a model that vigil runs" in sit(CLINIC, recorded).caveats[0]


def ward(*stays):
    """Each stay as (event hour, a mark for each hour): `!` flagged, `.` not, `?` no risk."""
    risks = {"!": 0.9, ".": 0.1, "?": np.nan}
    rows = [
        {"stay": f"s{n}", "hour": hour, "onset": onset, "ill": int(onset is not None), "risk": risks[mark]}
        for n, (onset, marks) in enumerate(stays)
        for hour, mark in enumerate(marks)
    ]
    return pd.DataFrame(rows)


def watch(table, data=None, **changes):
    repeated = {"unit": "stay", "time": "hour", "event_time": "onset", "window": 3} | changes
    return sit(table, Model(lambda rows: rows.risk, "risk"), data, repeated=repeated)


WARD = ward((6, "!..!!.!!"), (6, "..!...!!"), (4, "...!"), (None, ".!!!...."))


def test_stays_are_counted_as_a_ward_would_count_them():
    sat = watch(WARD)
    assert sat.found("stay_sensitivity").value == pytest.approx(2 / 3)  # too early, or after the event, is no catch
    assert sat.found("lead_time").value == pytest.approx((3 + 1) / 2)
    assert sat.found("false_alerts").value == pytest.approx(100 * (1 + 1 + 3) / ((6 + 6 + 4 + 8) / 24))
    assert len({row.cluster for row in sat.rows}) == 4


def test_gaps_and_net_benefit_say_that_they_count_rows():
    repeated = {"unit": "stay", "time": "hour", "event_time": "onset", "window": 3}
    found = performance.metrics(performance.Settings(gaps=["site"], net_benefit_at=0.2, repeated=repeated))
    assert {"Gap in sensitivity by row, by site", "Net benefit by row"} <= {each.title for each in found}


def test_rows_from_the_event_on_count_in_no_figure_and_the_others_are_called_rows():
    sat = watch(WARD)
    assert (sat.found("sensitivity").value, sat.found("ppv").value) == pytest.approx((5 / 16, 5 / 8))
    assert [each.rows[0] for title, each in sat.exhibits.items() if "Decisions" in title] == [("Positive", "5", "11")]
    assert {"Sensitivity by row", "Sensitivity by stay"} <= {each.title for each in sat.metrics}
    assert ("4 of 28 rows" in sat.caveats[0], "In 7 rows" in sat.caveats[1]) == (True, True)
    with pytest.raises(InputError, match="all of one class"):
        watch(WARD.assign(ill=(WARD.hour >= WARD.onset).astype(int)))


def test_figures_on_many_rows_of_few_patients_say_that_they_count_rows():
    sat = sit(WARD, Model(lambda rows: rows.risk, "risk"), {"patient": "stay"})
    assert sat.caveats[0] == "Figures count rows, not patients: the 28 rows are those of 4."


@pytest.mark.parametrize(("condition", "value", "fit"), [("event", 3, True), ("event", 4, False), ("test", 2, False)])
def test_hours_and_counts_pass_the_quality_check_and_risks_are_still_held_to_one(condition, value, fit):
    sat = watch(WARD)
    rows = tuple(row.model_copy(update={"value": value}) if row.condition == condition else row for row in sat.rows)
    named = {"audit": "performance", "title": "", "method": "", "exam": ""}
    checks = check_observations(Measurement(**named, planned=len(rows), metrics=sat.metrics, rows=rows), 0)
    assert all(check.status == "passed" for check in checks) == fit


def test_a_snooze_silences_true_alerts_as_well_as_false_ones():
    sat = watch(WARD, snooze=4)
    assert sat.found("false_alerts").value == pytest.approx(300)
    assert sat.found("lead_time").value == pytest.approx((2 + 1) / 2)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"])
def test_dates_in_any_order_of_rows_give_what_hours_do(spelling):
    def dates(hours):
        return (pd.Timestamp("2150-01-12 18:00") + pd.to_timedelta(hours, unit="h")).dt.strftime(spelling)

    dated = watch(WARD.assign(hour=dates(WARD.hour), onset=dates(WARD.onset)).sample(frac=1, random_state=0))
    for name in ("stay_sensitivity", "lead_time", "false_alerts"):
        assert dated.found(name).model_dump() == pytest.approx(watch(WARD).found(name).model_dump())


def test_an_hour_without_a_risk_is_not_taken_for_a_quiet_one():
    sat = watch(ward((6, "....?."), (6, "....!?"), (None, "..?!........")))
    assert [sat.found("stay_sensitivity", missing).value for missing in ("bad", "good")] == [0.5, 1]
    assert sat.found("false_alerts", "bad").value == pytest.approx(200)


def test_an_event_that_no_prediction_could_catch_is_missed_and_declared():
    sat = watch(ward((20, "!!!!"), (3, "..!."), (None, "....")))
    assert sat.found("stay_sensitivity").value == 0.5
    assert "Some of the 2 events have no prediction" in sat.caveats[0]


def test_no_false_alerts_leave_the_doubt_of_a_few_stays_that_alert_throughout():
    found = watch(ward((24, "." * 24), *[(None, "." * 24)] * 99)).found("false_alerts")
    # 99 stays could have had 24 false alerts in their day, and Wilson's bound for none in 99 is 3.74%.
    assert (found.value, found.low, found.high) == pytest.approx((0, 0, 0.0374 * 99 * 24), rel=0.01)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("hour", 0, "already has a row"), ("onset", 7, "another event time"), ("patient", "q", "two patients")],
)
def test_a_stay_that_contradicts_itself_is_refused_at_its_line(column, value, cause):
    table = WARD.assign(patient="p")
    table.loc[1, column] = value
    with pytest.raises(InputError, match=cause) as refusal:
        watch(table, {"patient": "patient"})
    assert "line 3" in refusal.value.place


def test_hours_and_dates_are_not_mixed_and_the_event_is_no_feature():
    with pytest.raises(InputError, match="holds dates"):
        watch(WARD.assign(onset="2024-01-01 10:00"))
    repeated = {"unit": "stay", "time": "hour", "event_time": "onset", "window": 3}
    with pytest.raises(ModelError, match="reads `onset`"):
        sit(WARD, Model(lambda rows: rows.risk, "risk", "onset"), repeated=repeated)


@pytest.fixture
def check(tmp_path):
    def checked(*criteria, audits=None, table=CLINIC, **data):
        table.to_csv(tmp_path / "test.csv", index=False)
        data = {"test": "test.csv", "label": "ill", "threshold": 0.3, "subgroups": ["site"]} | data
        plan = {"model": "m", "intended_use": "Tests.", "data": data, "audits": audits, "criteria": criteria}
        (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
        return check_plan(tmp_path / "plan.yaml")

    return checked


def test_approval_writes_out_the_gaps_and_the_threshold_of_net_benefit(check):
    plan = check(
        {"metric": "performance.sensitivity_gap.site", "at_most": 0.2},
        {"metric": "performance.net_benefit", "at_least": 0.1},
        {"metric": "performance.calibration_slope", "at_least": 0.2, "each": "site"},
        {"metric": "performance.calibration_slope", "no_worse_than": "previous", "margin": 0.6},
        {"metric": "performance.calibration_intercept", "at_least": -0.4},
    ).plan
    assert plan.audits["performance"].items() >= {"net_benefit_at": 0.3, "gaps": ["site"]}.items()


@pytest.mark.parametrize(
    ("metric", "limit", "cause"),
    [
        ("calibration_slope", {"at_least": 1.1}, "best at 1"),
        ("calibration_intercept", {"at_most": 0}, "best at 0"),
        ("calibration_slope", {"at_least": 0.97}, "even a perfect model"),
        ("net_benefit", {"at_least": 0.6}, "even a perfect model"),
        ("sensitivity_gap.site", {"at_most": 0.01}, "even a perfect model"),
        ("sensitivity_gap.site", {"at_most": 0.2, "each": "site"}, "not broken down"),
    ],
)
def test_a_limit_that_no_model_could_meet_is_refused(check, metric, limit, cause):
    with pytest.raises(InputError, match=cause):
        check({"metric": f"performance.{metric}", **limit})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gaps": ["age"]}, "not in `data.subgroups`"),
        ({"blanks": ["glucoze"]}, "no feature `glucoze`"),
        ({"unit_slips": {"site": 10}}, "not a quantity"),
    ],
)
def test_a_setting_that_names_the_wrong_column_is_refused(check, settings, cause):
    with pytest.raises(InputError, match=cause):
        check({"metric": "performance.auroc", "at_least": 0.6}, audits={"performance": settings})


def test_a_gap_alone_is_no_guard_since_a_constant_model_has_none(check):
    warnings = check({"metric": "performance.sensitivity_gap.site", "at_most": 0.2}).warnings
    assert any("would pass a constant model" in warning for warning in warnings)


def test_a_plan_guarded_by_the_posture_score_alone_is_warned_about(check, tmp_path):
    CLINIC.assign(glucose=CLINIC.glucose + 1).to_csv(tmp_path / "train.csv", index=False)
    score, area = {"metric": "sps.score", "at_least": 65}, {"metric": "performance.auroc", "at_least": 0.7}
    for other, warned in ((area | {"action": "warn"}, True), (area, False)):
        warnings = check(score, other, audits={"performance": {}, "sps": {}}, train="train.csv").warnings
        assert any("only guard" in warning for warning in warnings) == warned


def test_the_columns_of_repeated_predictions_are_not_features(check):
    repeated = {"unit": "stay", "time": "hour", "event_time": "onset", "window": 3}
    checked = check(
        {"metric": "performance.stay_sensitivity", "at_least": 0.6},
        {"metric": "performance.lead_time", "at_least": 1.5},
        {"metric": "performance.false_alerts", "at_most": 200},
        audits={"performance": {"repeated": repeated}},
        table=ward(*[(4, "...."), (None, "....")] * 20),
        subgroups=[],
    )
    assert checked.exams["performance"].test.default_features == ("risk",)


def test_a_model_that_crashes_on_altered_rows_is_a_finding_too():
    def crash(rows):
        raise ModelError("it ended")

    model = Model(by_glucose, "glucose")
    model.tentative_risks = crash
    sat = sit(CLINIC, model)
    assert {row.status for row in sat.rows} == {"ok"}
    assert "crashed" in sat.exhibits["When a value is missing"].rows[0][0]
