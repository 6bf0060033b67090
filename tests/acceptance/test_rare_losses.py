"""A version that is truly at its limit must pass about one time in forty at most, however its loss comes about."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

from tests.support import rare_losses as loss

pytestmark = pytest.mark.acceptance

RUNS, MOST = 1000, 0.035
EVEN, UNEVEN = [4] * 100, [20] * 10 + [1] * 200

WORLDS = {
    "AUROC near 1": partial(loss.ranked, 0.998, 0.02, 85, 143),
    "AUROC": partial(loss.ranked, 0.95, 0.04, 40, 160),
    "AUROC, clusters": partial(loss.ranked, 0.99, 0.04, 150, 150, per=3),
    "share": partial(loss.shares, "performance.sensitivity", [1] * 200, 0.99, 0.025, flips=0.005),
    "share, clusters": partial(loss.shares, "performance.sensitivity", EVEN, 0.99, 0.055, flips=0.005),
    "share, uneven clusters": partial(loss.shares, "performance.sensitivity", UNEVEN, 0.99, 0.04),
    "balanced": partial(loss.shares, "security.robust_accuracy", [1] * 200, 0.99, 0.03, condition="attacked"),
    "balanced, clusters": partial(loss.shares, "security.robust_accuracy", UNEVEN, 0.99, 0.05, condition="attacked"),
    "Brier": partial(loss.risks, "brier", 228, 0.02, spread=12),
    "PPV": partial(loss.risks, "ppv", 300, 0.04, among=False, spread=12),
    "slope": partial(loss.risks, "calibration_slope", 400, 0.015),
    "intercept": partial(loss.risks, "calibration_intercept", 400, 0.025, lift=-0.4, spread=4),
    "net benefit": partial(loss.risks, "net_benefit", 300, 0.05),
    "net benefit, clusters": partial(loss.risks, "net_benefit", 400, 0.05, per=10, spread=4),
    "ECE": partial(loss.risks, "ece", 400, 0.02, spread=12),
    "ECE, all risks high": partial(loss.risks, "ece", 1000, 0, shift=0.3),
    "ECE, all risks high in both": partial(loss.risks, "ece", 2000, 0, lift=0.8, shift=0.2),
    "sensitivity gap": partial(loss.gaps, "sensitivity", (60, 340), 0.99, 0.08, lag=0.1),
    "sensitivity gap, clusters": partial(loss.gaps, "sensitivity", (160, 240), 0.98, 0.06, per=4, lag=0.08),
    "AUROC gap": partial(loss.gaps, "auroc", (120, 280), 0.995, 0.03, lag=0.02),
    "lead time": partial(loss.lead_times, 90, 0.06),
    "false alerts": partial(loss.false_alerts, 150, 0.01),
    "membership AUC": partial(loss.members, "auc", 100, 0.3),
    "membership TPR": partial(loss.members, "tpr", 150, 0.04),
    "boundary distance": partial(loss.distances, 100, 0.06),
    "image gain": partial(loss.image_gain, 150, 0.02),
    "image gain, clusters": partial(loss.image_gain, 200, 0.05, per=4),
    "stress score": partial(loss.stress_score, 80, 0.03),
    "stress score, fragile": partial(loss.stress_score, 150, 0.1, drop=0.2, flips=0.2),
    **{f"sps.{name}": partial(loss.posture, name, 0.03, level=0.8) for name in ("fgsm", "membership", "boundary")},
    "sps.calibration": partial(loss.posture, "calibration", 0.03, level=0.6),
    "sps.calibration, empty bins": partial(loss.posture, "calibration", 0.03, level=0.6, tested=60, spread=8),
    "sps.score": partial(loss.posture, "score", 0.03, level=0.8),
}


def holds(share, runs):
    """Allowing for the simulation's own noise."""
    return share * runs <= binom.ppf(0.99, runs, MOST)


@pytest.mark.parametrize("paired", [False, True], ids=["alone", "paired"])
@pytest.mark.parametrize("name", WORLDS)
def test_a_version_at_its_limit_seldom_passes(name, paired):
    version = WORLDS[name](paired=paired)
    now, before = version.passing(RUNS // 2), version.passing(RUNS // 5, released=True)
    print(f"\n{name}, {'paired' if paired else 'alone'}: {now:.1%}; its first estimator gave {before:.0%}")
    assert holds(now, RUNS // 2)


@pytest.mark.parametrize(
    ("area", "margin", "positives", "negatives"),
    [(0.85, 0.02, 40, 68), (0.998, 0.01, 85, 143), (0.998, 0.01, 370, 630), (0.998, 0.01, 400, 400)],
)
def test_a_few_outright_misses_do_not_clear_a_margin_on_an_auroc(area, margin, positives, negatives):
    version = loss.ranked(area, margin, positives, negatives)
    now, before = version.passing(RUNS), version.passing(RUNS, released=True)
    print(f"\n{area}, {margin}, {positives}: {now:.1%}; paired DeLong gave {before:.0%}")
    assert holds(now, RUNS)


@pytest.mark.parametrize("among", ["positives", "negatives", "easiest", None])
def test_a_margin_on_an_auroc_holds_at_points_drawn_by_lot(among):
    """Below 3.84 over the size of the rarer class nothing passes, so the margins lie from there to four times that."""
    random, found = np.random.default_rng(len(str(among))), {}
    for _ in range(16):
        area, together = round(1 - 0.35 * 0.005 ** random.random(), 3), random.choice([0.5, 0.9, 0.99, 1.0])
        rarer = int(60 * 5 ** random.random())
        sizes, margin = (rarer, int(rarer * random.uniform(1, 2))), round(3.84 / rarer * 4 ** random.random(), 3)
        margin = min(margin, 0.15)
        version = loss.ranked(
            area, margin, *sizes[:: -1 if among == "negatives" else 1], among=among, correlation=together
        )
        found[area, margin, sizes, float(together)] = version.passing(RUNS, seed=len(found))
    rates = list(found.values())
    print(f"\n{among}: {np.mean(rates):.1%} on average, and {max(rates):.1%} at {max(found, key=found.get)}")
    assert holds(max(rates), RUNS)


def test_an_equal_version_mostly_passes_a_margin_on_an_auroc():
    passed = loss.ranked(0.85, 0, 370, 630, among=None, correlation=0.9).passing(2000, margin=0.02)
    print(f"\n{passed:.1%}")
    assert passed >= 0.6
