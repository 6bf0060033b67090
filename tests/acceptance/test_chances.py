"""The power that `plan check` prints, against the real gate on rows from other generators. Run with -s to see it."""

import math

import pytest

from evidence.records.fragilities import CONDITIONS
from tests.support import known_models as known
from tests.support.chances import Setting
from tests.support.known_models import Known, slots
from tests.support.known_streams import Stream

pytestmark = pytest.mark.acceptance

SHARE, AREA = {"metric": "quiz.accuracy"}, {"metric": "performance.auroc"}
MARGIN = {"no_worse_than": "previous", "margin": 0.05}

SETTINGS = {
    "margin, 400 items": (SHARE | MARGIN, {"items": 400}),
    "AUROC, 85 of 228": (AREA | {"at_least": 0.9}, {"items": 228, "positives": 85, "value": 0.95}),
    "AUROC, 30 of 400": (AREA | {"at_least": 0.7}, {"items": 400, "positives": 30, "value": 0.82}),
    "AUROC, 240 of 500": (AREA | {"at_least": 0.8}, {"items": 500, "positives": 240, "value": 0.84}),
    "AUROC margin, 40 of 120": (AREA | MARGIN | {"margin": 0.11}, {"items": 120, "positives": 40, "value": 0.8}),
    "AUROC margin, 240 of 500": (AREA | MARGIN | {"margin": 0.022}, {"items": 500, "positives": 240, "value": 0.9}),
    "AUROC margin, 370 of 1,000": (AREA | MARGIN | {"margin": 0.02}, {"items": 1000, "positives": 370, "value": 0.85}),
    "AUROC margin near 1": (AREA | MARGIN | {"margin": 0.0435}, {"items": 228, "positives": 85, "value": 0.99}),
    "share, 100 clusters": (SHARE | {"at_least": 0.72}, {"items": 300, "per_cluster": 3}),
    "margin, 100 clusters": (SHARE | MARGIN | {"margin": 0.08}, {"items": 300, "per_cluster": 3}),
    "AUROC, 100 clusters": (AREA | {"at_least": 0.7}, {"items": 200, "positives": 80, "per_cluster": 2}),
    "AUROC margin, 100 clusters": (AREA | MARGIN | {"margin": 0.11}, {"items": 200, "positives": 80, "per_cluster": 2}),
}


def _both(metric, limit, margin, value, exam, model, label="", **also):
    """An absolute criterion and a relative one."""
    side = "at_least" if limit < value else "at_most"
    name = label or metric.partition(".")[2]
    return {
        name: Known(metric, {side: limit}, value, exam, model, also),
        f"{name}, margin": Known(metric, MARGIN | {"margin": margin}, value, exam, model, also),
    }


def _in_pairs(name, demand, value, n=400):
    also = {"figure": name.removeprefix("calibration_"), "clustered": True}
    return Known(
        f"performance.{name}", demand, value, slots("test", n, round(0.3 * n), per_cluster=2), known.risks, also
    )


def _under(conditions, items, positives=0):
    return [slot for condition in conditions for slot in slots(condition, items, positives)]


CASES, SITES = slots("test", 300, 90), (2, 3, 4)
MEASURED = slots("test", 300, None)
LARGE = slots("test", 5000, 1500)
BY_SITE = slots("test", 480, 150, sites=(1, 1))
MEMBERS = [*slots("membership, positive", 240, 150, name="p"), *slots("membership, negative", 400, 250, name="n")]
POSTURE = {
    "fgsm": _under(("clean", "shifted"), 100, 37),
    "membership": slots("membership", 400, 200, name="m"),
    "calibration": slots("calibration", 228, 85),
    "boundary": slots("boundary", 50, 20),
}
IMAGES = _under(("plain", "text_only"), 200)
STRESSED = [*_under(CONDITIONS[:-1], 80), *slots("substituted", 30)]
ESTIMATE = {"judge_on": "estimate"}

KNOWN = {
    **_both("performance.ppv", 0.6, 0.12, 0.7, CASES, known.predictive_value),
    **_both("quiz.broken", 0.27, 0.07, 0.2, _under(("plain", "attack"), 250), known.broken),
    **_both("performance.net_benefit", 0.15, 0.035, 0.2, CASES, known.net_benefit),
    **_both("performance.brier", 0.17, 0.018, 0.14, CASES, known.risks, figure="brier"),
    **_both("performance.ece", 0.115, 0.125, 0.03, CASES, known.risks, figure="ece"),
    **_both("performance.calibration_slope", 0.6, 0.35, 0.9, slots("test", 1200, 360), known.risks, figure="slope"),
    **_both("performance.calibration_intercept", 0.45, 0.16, 0.1, CASES, known.risks, figure="intercept"),
    **_both(
        "performance.sensitivity_gap.site",
        0.22,
        0.18,
        0.05,
        slots("test", 360, 360, sites=SITES),
        known.sensitivity_gap,
    ),
    **_both("performance.auroc_gap.site", 0.19, 0.17, 0.03, slots("test", 450, 180, sites=SITES), known.auroc_gap),
    **_both("performance.lead_time", 6.0, 1.0, 7.0, slots("event", 90, None), known.lead_times),
    **_both("performance.false_alerts", 31, 9, 20, _under(("false alerts", "days"), 200, None), known.false_alerts),
    **_both("security.robust_accuracy", 0.62, 0.08, 0.7, slots("attacked", 228, 85), known.balanced),
    **_both("security.membership_auc", 0.63, 0.085, 0.53, MEMBERS, known.ranked),
    **_both("security.membership_tpr", 0.2, 0.15, 0.02, MEMBERS, known.membership_tpr),
    "membership_tpr, margin, other sizes": Known(
        "security.membership_tpr",
        MARGIN | {"margin": 0.11},
        0.02,
        [*slots("membership, positive", 420, 260, name="p"), *slots("membership, negative", 560, 310, name="n")],
        known.membership_tpr,
    ),
    "membership_tpr, margin, a leakier model": Known(
        "security.membership_tpr",
        MARGIN | {"margin": 0.22},
        0.05,
        [*slots("membership, positive", 330, 200, name="p"), *slots("membership, negative", 480, 290, name="n")],
        known.membership_tpr,
    ),
    **_both("security.boundary_distance", 0.85, 0.13, 1.0, slots("boundary", 228), known.distances),
    "boundary_distance, close versions": Known(
        "security.boundary_distance",
        MARGIN | {"margin": 0.15},
        1.0,
        slots("boundary", 120),
        known.distances,
        {"correlation": 0.98},
    ),
    **_both("sps.score", 48, 40, 80, [slot for part in POSTURE.values() for slot in part], known.posture),
    "fgsm": Known("sps.fgsm", {"at_least": 0.77}, 0.9, POSTURE["fgsm"], known.posture),
    "calibration": Known("sps.calibration", {"at_least": 0.2}, 0.8, slots("calibration", 1000, 370), known.posture),
    "image_gain": Known("stress.image_gain", {"at_least": 0.2}, 0.3, IMAGES, known.gain),
    "image_gain, margin": Known("stress.image_gain", MARGIN | {"margin": 0.1}, 0.3, IMAGES, known.gain),
    "stress": Known("stress.score", {"at_least": 0.71}, 0.8, STRESSED, known.stress_score),
    "stress, margin": Known("stress.score", MARGIN | {"margin": 0.12}, 0.8, STRESSED, known.stress_score),
    **_both("performance.auroc", 0.78, 0.012, 0.8, LARGE, known.ranked, label="auroc, 5,000 rows"),
    **_both("performance.brier", 0.149, 0.004, 0.14, LARGE, known.risks, label="brier, 5,000 rows", figure="brier"),
    **_both("performance.ppv", 0.67, 0.025, 0.7, LARGE, known.predictive_value, label="ppv, 5,000 rows"),
    "ece, 5,000 rows": Known("performance.ece", {"at_most": 0.046}, 0.03, LARGE, known.risks, {"figure": "ece"}),
    **_both("performance.mae", 0.92, 0.125, 0.8, MEASURED, known.errors, per_deviation=(2 / math.pi) ** 0.5),
    "bias": Known("performance.bias", {"at_most": 0.25}, 0.08, MEASURED, known.errors, {"spread": 1}),
    "agreement_low": Known(
        "performance.agreement_low", {"at_least": -2.45}, -1.96, MEASURED, known.errors, {"per_deviation": -1.96}
    ),
    "ppv, estimate": Known("performance.ppv", {"at_least": 0.67} | ESTIMATE, 0.7, CASES, known.predictive_value),
    "ppv, each": Known("performance.ppv", {"at_least": 0.55, "each": "site"}, 0.7, BY_SITE, known.ppv_in_one_site),
    "brier, clusters": _in_pairs("brier", {"at_most": 0.175}, 0.14),
    "ece, clusters": _in_pairs("ece", {"at_most": 0.115}, 0.03),
    "slope, clusters": _in_pairs("calibration_slope", {"at_least": 0.4}, 0.9, 1200),
    "slope, margin, clusters": _in_pairs("calibration_slope", MARGIN | {"margin": 0.6}, 0.9, 1200),
    "intercept, clusters": _in_pairs("calibration_intercept", {"at_most": 0.52}, 0.1),
    "monitoring, sensitivity": Stream("sensitivity", {"at_least": 0.7}, 0.8, 500),
    "monitoring, ppv": Stream("ppv", {"at_least": 0.42}, 0.5, 500),
    "monitoring, auroc": Stream("auroc", {"at_least": 0.72}, 0.8, 300),
    "monitoring, brier": Stream("brier", {"at_most": 0.145}, 0.12, 500),
    "monitoring, ece": Stream("ece", {"at_most": 0.08}, 0.02, 500),
    "monitoring, drift": Stream("drift", {"at_most": 0.2}, None, 200),
    "monitoring, missingness": Stream("missingness", {"at_most": 0.03}, None, 200),
    "monitoring, volume": Stream("volume", {"at_least": 9.7}, 10, 280),
    "monitoring, cusum": Stream("cusum", {"at_most": 1}, None, 4000),
    "monitoring, sensitivity, each": Stream("sensitivity", {"at_least": 0.65, "each": "site"}, 0.8, 2000),
    "monitoring, auroc, rare outcome": Stream("auroc", {"at_least": 0.62}, 0.8, 1000, prevalence=0.012),
    "against test data, drift": Stream("drift", {"at_most": 0.13}, None, 1000, tested=228),
    "against test data, score drift": Stream("score_drift", {"at_most": 0.1}, None, 1000, tested=228),
    "against test data, new categories": Stream("new_categories", {"at_most": 0.05}, None, 500, tested=228),
}


@pytest.mark.parametrize("name", [*SETTINGS, *KNOWN])
def test_power_and_the_false_pass_rate_are_within_three_points_of_the_gate(name):
    case = KNOWN.get(name) or Setting(SETTINGS[name][0], **SETTINGS[name][1])
    said, power, false_pass = case.analysis(), case.simulate(0.011), case.simulate(0.008, worse=True)
    if abs(said.unchanged - power.rate) > 0.02:  # too close to the bound for so rough a measurement
        power = case.simulate(0.005)
    print(f"\n{name}: power {said.unchanged:.3f}, {power}; false-pass rate {said.worse:.3f}, {false_pass}")
    assert (said.unchanged, said.worse) == pytest.approx((power.rate, false_pass.rate), abs=0.03)
