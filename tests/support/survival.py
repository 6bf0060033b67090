"""Simulated follow-up, and its rows as the survival task makes them."""

import numpy as np

from evidence.records.observations import Slot
from evidence.tasks.survival import Survival, SurvivalSpec

HORIZON = 365
TASK = Survival(SurvivalSpec(task="survival", test="", label="died", time="days", horizon=HORIZON))
METRICS = {each.name.partition(".")[2]: each for each in TASK.metrics()}


def cohort(random, size, per=1, grain=None):
    """Events, times, log hazards and the times uncensored, with `per` alike rows to a patient. `grain` makes ties."""
    hazard = np.repeat(random.standard_normal(size // per), per)
    due = np.repeat(random.standard_exponential(size // per), per) * 1200 * np.exp(-hazard)
    due, end = due * np.exp(0.2 * random.standard_normal(size) * (per > 1)), random.uniform(0, 1100, size)
    if grain:
        due, end = (np.ceil(each / grain) * grain for each in (due, end))
    return due <= end, np.minimum(due, end), hazard, due


def risk_of(hazard):
    return 1 - np.exp(-HORIZON / 1200 * np.exp(hazard))


def slots_of(event, time, per=1):
    cases = (Slot(item=str(n), cluster=str(n // per), condition="test", probe=str(n)) for n in range(len(time)))
    return [TASK.slots(case, target)[0] for case, target in zip(cases, TASK.ranked(event, time).tolist(), strict=True)]


def rows_of(slots, risks):
    pairs = zip(slots, np.asarray(risks, float).tolist(), strict=True)
    return [slot.missing("none") if np.isnan(risk) else slot.seen(value=risk) for slot, risk in pairs]


def sample(seed, tied):
    """Events, times and risks. Tied ones fall on a few dozen values, the horizon among them."""
    random = np.random.RandomState(seed)
    event, time, hazard, _ = cohort(random, 300, grain=73 if tied else None)
    risk = risk_of(hazard + 0.5 * random.standard_normal(300))
    return event, time, risk.round(1) if tied else risk
