"""Segmentation's figures beside MONAI's, and how often a version that is worse by exactly the margin passes."""

import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from benchmarks import surfaces
from compliance.gate.verdict import judge
from compliance.plan import Criterion, Plan
from evidence.records.observations import Slot
from tests.support.examples import example

pytestmark = pytest.mark.acceptance

RUNS, CASES, FAR = 2000, 150, 50.0
PLAN = Plan.model_validate(
    {"model": "m", "intended_use": "Outlines.", "criteria": [{"metric": "performance.dice.x", "at_least": 0.1}]}
    | {
        "data": {"task": "segmentation", "test": "t", "id": "id", "label": "mask", "classes": {"x": 1}}
        | {"tolerance": 1, "largest_distance": FAR}
    }
)
METRICS = {each.name.split(".")[1]: each for each in PLAN.task.metrics()}


def test_the_figures_are_monais(tmp_path, real_data):
    random, pairs = np.random.default_rng(0), []
    for shape in [(40, 50), (20, 30, 40)] * 20:
        field, noise = gaussian_filter(random.standard_normal((2, *shape)), (0, *[3] * len(shape)))
        masks = field > field.std(), field + noise / 2 > field.std()
        pairs.append((masks, tuple(random.uniform(0.3, 5, len(shape))), random.uniform(0.5, 4)))
    labels = [nibabel.load(path).get_fdata() for path in sorted((real_data / "hippocampus/labels").iterdir())]
    for one, other in zip(labels[:30], labels[30:], strict=False):
        pairs.append(((one == 2, example("hippocampus").resized(other, one.shape) == 2), (1.0, 1.0, 1.0), 1.0))
    some, none = pairs[1][0][0], np.zeros_like(pairs[1][0][0])
    pairs += [(masks, (1.0, 2.0, 3.0), 1.0) for masks in ((some, ~none), (some, none), (none, some))]
    for index, each in enumerate(pairs):
        surfaces.save(tmp_path / f"{index:03}.npz", *each)
    # With one mask empty MONAI's distance is not a number, and vigil's is the largest.
    theirs = np.nan_to_num(surfaces.theirs(tmp_path)[2], nan=10_000, posinf=10_000)
    assert np.array([surfaces.ours(*each) for each in pairs]) == pytest.approx(theirs, abs=1e-4)


def scores(random, size, per, present, loss, share):
    """Whether each case has the structure, and the scores of the candidate and the baseline."""

    def by_patient(draw):
        return np.repeat(draw(size // per), per)

    there = by_patient(random.random) < present
    level = 2 + 0.5 * by_patient(random.standard_normal) + 0.3 * random.standard_normal(size)
    struck, never = by_patient(random.random) < share, np.zeros(size, bool)

    def version(level, missed, spurious):
        found = there & ~missed
        return {
            "dice.x": found * expit(level),
            "surface_dice.x": found * expit(level + 1),
            "hd95.x": np.where(found, np.minimum(20 * np.exp(-level), FAR), FAR),
            "outlined.x": np.where(there, found, spurious),
        }

    worse = level - share + 0.3 * random.standard_normal(size) if loss == "a little in all" else level
    ours = version(worse, struck if loss == "misses" else never, struck if loss == "false outlines" else never)
    return there, ours, version(level, never, never)


def true_values(there, found):
    means = {name: found[f"{name}.x"][there | found["outlined.x"]].mean() for name in ("dice", "surface_dice", "hd95")}
    return means | {"missed": (found["dice.x"][there] == 0).mean()}


@pytest.mark.parametrize(
    ("loss", "share", "present", "per"),
    [
        ("a little in all", 0.4, 1, 1),
        ("misses", 0.03, 1, 1),
        ("misses", 0.06, 1, 1),
        ("misses", 0.15, 1, 3),
        ("misses", 0.12, 0.4, 1),
        ("false outlines", 0.05, 0.4, 1),
    ],
)
def test_a_version_that_is_worse_by_the_margin_seldom_passes(loss, share, present, per):
    random = np.random.default_rng(0)
    there, *population = scores(random, 3_000_000, per, present, loss, share)
    mine, other = (true_values(there, each) for each in population)
    criteria = {
        name: Criterion(metric=METRICS[name].name, no_worse_than="previous", margin=abs(mine[name] - other[name]))
        for name in mine
        if mine[name] != other[name]
    }
    cases = [Slot(item=str(n), cluster=str(n // per), condition="test", probe=str(n)) for n in range(CASES)]
    passes, task = dict.fromkeys(criteria, 0), PLAN.task
    for _ in range(RUNS):
        there, *versions = scores(random, CASES, per, present, loss, share)
        ours, theirs = (
            [
                row
                for n, case in enumerate(cases)
                for row in task.observe(case, [float(there[n])], {name: float(each[n]) for name, each in found.items()})
            ]
            for found in versions
        )
        for name, criterion in criteria.items():
            passes[name] += judge(PLAN, criterion, METRICS[name], ours, theirs).outcome == "pass"
    print(loss, share, present, per, {name: f"{count / RUNS:.2%}" for name, count in passes.items()})
    assert max(passes.values()) <= 0.035 * RUNS
