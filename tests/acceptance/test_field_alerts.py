"""A year of a deployment under the starter plans' limits, and the alerts that it raises."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import ndtr, ndtri

from compliance.plan import Plan
from compliance.plan.monitoring import Period
from compliance.records import field_signals, field_waiting
from flows.audits.field.predictions import count
from flows.pipeline.monitoring.measure import measurement_of, scope_of
from tests.support.field import START, Rows, day, judge

pytestmark = pytest.mark.acceptance

HOSPITAL = [
    {"metric": "field.sensitivity", "at_least": 0.5},
    {"metric": "field.ppv", "at_least": 0.1},
    {"metric": "field.alert_rate", "at_least": 0.01},
    {"metric": "field.alert_rate", "at_most": 0.25},
]
BY_WARD = [*HOSPITAL, {"metric": "field.sensitivity", "at_least": 0.4, "each": "ward"}]
MAKER = [{"metric": "field.sensitivity", "at_least": 0.7}, {"metric": "field.drift", "at_most": 0.25}]
LOOKS = [*range(45), *range(45, 365, 5)]
"""Daily while samples are smallest."""
FEATURES = [f"x{n}" for n in range(8)]


@dataclass(frozen=True)
class Deployment:
    criteria: list
    daily: float
    prevalence: float
    sensitivity: float = 0.9
    lost: float = 0.02
    test_cases: int = 0

    def cases(self, random, size):
        sick = random.random(size) < self.prevalence
        margin = random.normal(size=size) + np.where(sick, ndtri(self.sensitivity), ndtri(0.08))
        return pd.DataFrame(
            {
                "time": pd.Timestamp(START) + pd.to_timedelta(random.integers(365 * 86_400, size=size), "s"),
                "score": ndtr(margin),
                "outcome": pd.array(sick, "boolean"),
                "group:ward": random.choice(list("abcd"), size, p=[0.5, 0.3, 0.17, 0.03]),
                **{f"feature:{name}": random.normal(size=size) for name in FEATURES if self.test_cases},
            }
        )

    def year(self, seed):
        """Each look. Outcomes take up to the 14 days that the starters allow, and some never come."""
        random = np.random.default_rng(seed)
        monitoring = {"label": "sepsis", "outcomes_within": 14, "criteria": self.criteria}
        monitoring |= {"features": FEATURES} if self.test_cases else {}
        monitoring |= {"subgroups": ["ward"]} if self.criteria is BY_WARD else {}
        plan = Plan.model_validate({"model": "m", "intended_use": "x", "monitoring": monitoring}).in_the_field()
        rows = self.cases(random, round(365 * self.daily))
        reference = pa.RecordBatch.from_pandas(self.cases(random, self.test_cases)) if self.test_cases else None
        delay = np.where(random.random(len(rows)) < self.lost, 999, random.integers(15, size=len(rows)))
        known, earlier = rows.time.dt.floor("D") + pd.to_timedelta(delay, "D"), []
        for until in map(day, LOOKS):
            arrived = Rows(rows.assign(outcome=rows.outcome.mask(known > pd.Timestamp(until))))
            scope, window = scope_of(plan.monitoring, 0.5, until, START), Period.ending(until, 30)
            measurement = measurement_of(plan, count(arrived, scope, reference), scope)
            assessment = judge(plan, measurement)
            signals = field_signals.signals(measurement, plan.monitoring, window, plan.confidence)
            signals += field_waiting.explain(plan, measurement, assessment, window, earlier)
            alerted = field_signals.is_news(assessment, signals, window, earlier)
            look = SimpleNamespace(window=window, signals=signals, alerted=alerted)
            earlier.append(SimpleNamespace(assessment=assessment, look=look))
        return earlier


SOUND = {
    "hospital, 200 a day": Deployment(HOSPITAL, 200, 0.05, 0.8),
    "hospital, 20 a day": Deployment(HOSPITAL, 20, 0.05, 0.8),
    "hospital, rare outcome": Deployment(HOSPITAL, 200, 0.02, 0.95),
    "hospital, by ward": Deployment(BY_WARD, 100, 0.05, 0.8),
    "maker, 30 a day": Deployment(MAKER, 30, 0.3, test_cases=1000),
    "maker, 5 a day": Deployment(MAKER, 5, 0.3, test_cases=200),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_deployment_hardly_ever_alerts(name):
    years = [SOUND[name].year(seed) for seed in range(100, 110)]
    alerts = [each for year in years for each in year if each.look.alerted]
    # A window that is too small ever to settle a criterion is announced, and that is no false alarm.
    false = [each for each in alerts if {one.key for one in each.look.signals if one.alerts} != {"unsettled"}]
    print(f"{name}: {len(alerts)} alerts in {len(years)} years, {len(false)} of them false")
    assert len(false) <= 0.3 * len(years)
    assert len(alerts) <= 1.5 * len(years)


@pytest.mark.parametrize("daily", [20, 200])
def test_a_model_beyond_its_limit_is_announced_and_hardly_ever_passes(daily):
    for seed in range(100, 105):
        year = Deployment(HOSPITAL, daily, 0.05, sensitivity=0.35).year(seed)
        first = next(each.look.window.until for each in year if each.look.alerted)
        print(f"{daily} a day: announced on day {(first - START).days}")
        assert first <= day(105)
        assert np.mean([each.assessment.verdict == "pass" for each in year]) <= 0.025
