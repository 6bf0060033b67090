"""Diabetes-130 replayed as a year of real use. Run with `-s` to see the figures."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from compliance.estimators.sequential import paths
from compliance.records import field_signals
from tests.support.field import START, Rows, day, judge, measure, plan
from tests.support.readmissions import COUNTS

pytestmark = pytest.mark.acceptance

THRESHOLD, YEARS, CHANGE = 0.11, 60, 120
PLAN = plan(
    {"metric": "field.drift", "at_most": 0.2},
    {"metric": "field.sensitivity", "at_least": 0.4},
    label="readmitted",
    features=COUNTS,
    subgroups=["race", "gender"],
    threshold=THRESHOLD,
    one_row_per_patient=True,
)


@pytest.fixture(scope="module")
def stays(real_data):
    """The stays of the seven in ten patients whom the model did not learn from."""
    table = pd.read_csv(real_data / "diabetes-130/diabetic_data.csv.gz", low_memory=False)
    truth, learnt = table.readmitted == "<30", pd.factorize(table.patient_nbr)[0] % 10 < 3
    model = LogisticRegression(max_iter=1000).fit(table[COUNTS][learnt], truth[learnt])
    columns = {f"feature:{name}": table[name].astype(float) for name in COUNTS}
    columns |= {f"group:{name}": table[name] for name in ("race", "gender")}
    columns |= {"score": model.predict_proba(table[COUNTS])[:, 1], "outcome": truth, "patient": table.patient_nbr}
    return pd.DataFrame(columns)[~learnt].reset_index(drop=True)


def shuffled(stays, random):
    """Three in ten patients make the reference. The others' stays are strewn over the year after it."""
    patient = pd.factorize(stays.patient)[0]
    reference = (random.random(patient.max() + 1) < 0.3)[patient]
    days = np.where(reference, 0, random.integers(30, 395, len(stays)))
    return stays.assign(time=pd.Timestamp(START) + pd.to_timedelta(days, "D"))


def test_a_shuffled_stream_raises_no_more_alarms_than_stated(stays):
    alarms, highest, verdicts = 0, 0, Counter()
    for year in range(YEARS):
        rows, peak = Rows(shuffled(stays, np.random.default_rng(year))), 0
        for until in (121, 212, 303, 394):  # each look shows the test as it stood in each of the 26 weeks before
            found, measurement, _ = measure(rows, PLAN, until)
            charts = field_signals.cells(measurement, "cusum")
            peak = max(peak, *(each.max() for each in paths(measurement.metrics[-1], charts).values()))
            verdicts[judge(found, measurement).verdict] += 1
        alarms, highest = alarms + (peak >= 1), max(highest, peak)
    print(f"\n{alarms} of {YEARS} years had an alarm in {len(charts)} charts; highest {highest:.2f}; {dict(verdicts)}")
    assert alarms <= 0.05 * YEARS
    assert verdicts["fail"] == 0


def hours_for_days(frame, late, random):
    frame.loc[late, "feature:time_in_hospital"] *= 24


def cases_missed(frame, late, random):
    frame.loc[late & frame.outcome & (random.random(len(frame)) < 0.4), "score"] = THRESHOLD / 2


def cases_missed_in_one_group(frame, late, random):
    cases_missed(frame, late & (frame["group:race"] == "AfricanAmerican"), random)
    cases_missed(frame, late & (frame["group:race"] == "AfricanAmerican"), random)


@pytest.mark.parametrize(
    ("plant", "signal", "name"),
    [
        (hours_for_days, "field.drift", "time_in_hospital"),
        (cases_missed, "sequential sensitivity", "everyone"),
        (cases_missed_in_one_group, "sequential sensitivity", "race “AfricanAmerican”"),
    ],
)
def test_a_planted_change_is_caught(stays, plant, signal, name):
    def is_told(rows, until):
        found, measurement, window = measure(rows, PLAN, until)
        signals = field_signals.signals(measurement, found.monitoring, window, found.confidence)
        named = [each for each in signals if each.key == signal and name in each.names]
        return bool(named) and (named[0].alerts or judge(found, measurement).verdict == "fail")

    delays = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        frame = shuffled(stays, random)
        late = frame.time >= pd.Timestamp(day(CHANGE))
        plant(frame, late, random)
        rows = Rows(frame)
        assert not is_told(rows, CHANGE - 1)
        week = next(days for days in range(7, 183, 7) if is_told(rows, CHANGE + days - 1))
        delays.append(next(days for days in range(week - 6, week + 1) if is_told(rows, CHANGE + days - 1)))
    cases = frame[frame.outcome & (frame["group:race"].eq("AfricanAmerican") | ("race" not in name))]
    before, after = (cases.score >= THRESHOLD).groupby(late).mean()
    print(f"\n{plant.__name__}: caught after {sorted(delays)} days; sensitivity {before:.2f} to {after:.2f}")
    assert np.median(delays) <= 120
