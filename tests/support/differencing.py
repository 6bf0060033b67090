"""Learning of single patients from a run of monitoring audits, as a reader who holds them all could."""

import numpy as np
import pandas as pd

from compliance.records.withholding.monitoring import rounded_assessment
from evidence.records import digest
from tests.support import field
from tests.support.reconstruction import counts_behind

WARDS = {"north": 0.55, "south": 0.3, "rural": 0.15}
KINDS = ("caught", "missed", "cleared", "false alert")


def quiet_feed(seed, days, daily):
    """Patients who come at random, each once. About a third die, and a third of those are missed."""
    random = np.random.default_rng([seed, 1])
    rows = field.stream(days * daily, days, seed)
    came = np.sort(random.integers(0, days, len(rows)))
    ward = random.choice(list(WARDS), len(rows), p=list(WARDS.values()))
    return rows.assign(time=pd.Timestamp(field.START) + pd.to_timedelta(came, "D"), day=came, **{"group:site": ward})


def kinds_of(rows):
    died, flagged = rows.outcome.to_numpy(bool), rows.score.to_numpy() >= 0.5
    return np.array(KINDS)[2 * ~died + (died != flagged)]


def audits(rows, plan, days, secret):
    """For each day, the assessment as measured and as published."""
    stored = field.Rows(rows)
    for day in days:
        found, measurement, _ = field.measure(stored, plan, day)
        exact = field.judge(found, measurement)
        yield exact, rounded_assessment(exact, measurement, digest(secret, measurement.rows))


def table_of(assessment, ward):
    """A ward's patients of each kind, from its rates and intervals, or `None` where these do not give them away."""
    (group,) = (each for each in assessment.groups["field"] if each.label == ward)
    found = [counts_behind(group.metrics[f"field.{name}"].model_dump()) for name in ("sensitivity", "specificity")]
    return np.array([count for right, of in found for count in (right, of - right)]) if all(found) else None


def numbers_of(assessment, ward):
    """All that an assessment says of a ward, of the other wards and of everyone. What is withheld is NaN."""
    groups = sorted(assessment.groups["field"], key=lambda each: (each.label != ward, each.label))
    numbers = [each.size for each in groups]
    for estimates in (*(each.metrics for each in groups), assessment.metrics):
        for each in estimates.values():
            width = None if each.low is None else each.high - each.low
            numbers += [each.value, width, each.n, each.value is None]
    for ruling in assessment.rulings:
        outcomes = {each.group: each.outcome for each in ruling.comparisons}
        numbers += [ruling.outcome == "pass", ward in outcomes, outcomes.get(ward) == "pass"]
    return np.array(numbers, float)
