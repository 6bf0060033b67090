"""How often a version that is worse by exactly the margin passes the gate, and how often an equal one does.

Each run draws its patients from one population, in which the margin is the exact loss.
"""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from compliance.estimators.catalogue import Estimators
from compliance.gate.verdict import judge
from compliance.plan import Criterion
from evidence.curves import UNMARKED
from tests.support import marks, survival

pytestmark = pytest.mark.acceptance

RUNS, EQUAL_RUNS, POPULATION = 600, 100, 20_000
PLAN = SimpleNamespace(confidence=0.95, seed=0)


def prognoses(loss, random, size, per):
    """The rows of a worse version, of an equal one and of the baseline."""
    event, time, hazard, due = survival.cohort(random, size, per)
    shared, *own = random.standard_normal((3, size))
    equal, usual = (survival.risk_of(0.85 * hazard + 0.3 * shared + 0.15 * each) for each in own)
    struck = np.repeat(random.random(size // per), per)
    worse = {
        "noise": survival.risk_of(0.85 * hazard + 0.3 * shared + 0.6 * own[0] - 0.4),
        "earliest missed": np.where((due < 60) & (struck < 0.15), 0, usual),
        "events missed": np.where((due < survival.HORIZON) & (struck < 0.03), 0, usual),
        "healthy flagged": np.where((due > 1100) & (struck < 0.025), 1, usual),
    }[loss]
    slots = survival.slots_of(event, time, per)
    return [survival.rows_of(slots, each) for each in (worse, equal, usual)]


def detections(loss, random, size, per):
    found, false = marks.scores(random, size)
    struck = np.repeat(random.random(size // per), per)

    def blurred(kind, spread, shift=0.0):
        moved = (np.clip(each + random.normal(shift, spread, len(each)), 0, 1) for each in kind)
        return [np.where(each == UNMARKED, UNMARKED, new) for each, new in zip(kind, moved, strict=True)]

    usual = blurred(found, 0.03), blurred(false, 0.03)

    def worse():
        if loss == "noise":
            return blurred(found, 0.08, -0.05), blurred(false, 0.08, 0.03)
        if loss == "cases missed":
            return [
                np.full(len(e), UNMARKED) if s < 0.025 else e for e, s in zip(usual[0], struck, strict=True)
            ], usual[1]
        flood = np.ones(marks.TASK.spec.most_false_positives)
        return usual[0], [np.append(e, flood) if s < 0.01 else e for e, s in zip(usual[1], struck, strict=True)]

    versions = worse(), (blurred(found, 0.03), blurred(false, 0.03)), usual
    return [marks.rows_of(*each, per) for each in versions]


@pytest.mark.parametrize(
    ("versions", "loss", "size", "per"),
    [
        (detections, "noise", 400, 2),
        (detections, "noise", 900, 1),
        (detections, "cases missed", 400, 1),
        (detections, "flood", 400, 1),
        (prognoses, "noise", 600, 2),
        (prognoses, "earliest missed", 600, 1),
        (prognoses, "events missed", 600, 1),
        (prognoses, "events missed", 1200, 1),
        (prognoses, "healthy flagged", 600, 1),
    ],
)
def test_a_version_that_is_worse_by_the_margin_seldom_passes(versions, loss, size, per):
    random, metrics = np.random.default_rng(0), (survival if versions is prognoses else marks).METRICS
    (worse, equal, usual), criteria = versions(loss, random, POPULATION, per), {}
    for name, metric in metrics.items():
        change = Estimators(resamples=2).compare(metric, worse, usual).value
        if (margin := change if metric.better == "lower" else -change) > 1e-3:
            criteria[name] = Criterion(metric=metric.name, no_worse_than="previous", margin=margin)
    passed, patients = Counter(), [[] for _ in range(POPULATION // per)]
    for position, row in enumerate(usual):
        patients[int(row.cluster)].append(position)
    for run in range(RUNS):
        drawn = [each for n in random.choice(len(patients), size // per, replace=False) for each in patients[n]]
        baseline = [usual[each] for each in drawn]
        for kind, version in {"worse": worse, **({"equal": equal} if run < EQUAL_RUNS else {})}.items():
            rows = [version[each] for each in drawn]
            for name, criterion in criteria.items():
                passed[name, kind] += judge(PLAN, criterion, metrics[name], rows, baseline).outcome == "pass"
    for name, criterion in criteria.items():
        shares = f"worse {passed[name, 'worse'] / RUNS:.1%}, equal {passed[name, 'equal'] / EQUAL_RUNS:.0%}"
        print(f"\n{loss}, {per} to a patient: {name}, margin {criterion.margin:.3f}: {shares}", end="")
    assert max(passed[name, "worse"] for name in criteria) <= 0.035 * RUNS
