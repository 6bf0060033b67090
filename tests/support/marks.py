"""A simulated detector, as scores and as tables."""

import numpy as np
import pandas as pd

from evidence.curves import UNMARKED
from evidence.records.observations import Slot
from evidence.tasks.detection import Detection, DetectionSpec

TASK = Detection(DetectionSpec(task="detection", test="", id="scan", findings=""))
METRICS = {each.name.partition(".")[2]: each for each in TASK.metrics()}


def rows_of(found, false, per=1):
    """From each case's scores of findings and of false marks, or None for the latter where it has no result."""
    rows = []
    for n, (hits, others) in enumerate(zip(found, false, strict=True)):
        case = Slot(item=str(n), cluster=str(n // per), condition="test", probe=str(n))
        slots = TASK.slots(case, (len(hits), None))
        rows += [each.missing("none") for each in slots] if others is None else TASK.rows(slots, hits, others)
    return rows


def scores(random, cases):
    """Of a fair detector, on cases of which about half have findings."""
    found = [random.beta(4, 1.5, count) for count in random.negative_binomial(1, 0.5, cases)]
    found = [np.where(random.random(len(each)) < 0.05, UNMARKED, each) for each in found]
    return found, [random.beta(1, 4, count) for count in random.negative_binomial(3, 0.25, cases)]


def marks_for(findings, ids, random, *, blind_below=0.0):
    """Model-written marks for a table laid out as LUNA16's: near most findings, and far from any elsewhere."""
    axes = ["coordX", "coordY", "coordZ"]
    near = findings[(random.random(len(findings)) < 0.95) & (findings.diameter_mm >= blind_below)]
    moved = near[axes] + random.uniform(-0.2, 0.2, (len(near), 3)) * near[["diameter_mm"]].to_numpy()
    hits = moved.assign(seriesuid=near.seriesuid, probability=random.beta(5, 1.3, len(near)))
    counts = random.negative_binomial(3, 0.25, len(ids))
    false = pd.DataFrame(random.uniform(2000, 3000, (counts.sum(), 3)), columns=axes)
    false = false.assign(seriesuid=np.repeat(ids, counts), probability=random.beta(1, 4, counts.sum()))
    quiet = pd.DataFrame({"seriesuid": sorted({*ids} - {*hits.seriesuid, *false.seriesuid}), "probability": 0.0})
    return pd.concat([hits, false, quiet])[["seriesuid", *axes, "probability"]].round(4)


def boxes(seed, cases=40):
    """Findings and marks as boxes of whole voxels, in cubes of 24. No two marks touch."""
    random, findings, marks = np.random.RandomState(seed), [], []
    for case in range(cases):
        for corner in np.ndindex(2, 2, 2):
            low, size = 12 * np.array(corner) + random.randint(1, 5, (2, 3)), random.randint(3, 7, (2, 3))
            if is_finding := random.random() < 0.15:
                findings.append((case, *low[0], *low[0] + size[0]))
            if random.random() < (0.9 if is_finding else 0.3):
                marks.append((case, *low[1], *low[1] + size[1], random.beta(2 + 2 * is_finding, 2)))
    columns = ["scan", *(f"{axis}_{end}" for end in ("min", "max") for axis in "xyz")]
    return pd.DataFrame(findings, columns=columns), pd.DataFrame(marks, columns=[*columns, "score"])
