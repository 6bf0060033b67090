"""Real use with a known truth, row by row, put through the real field audit and its gate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from compliance.gate import judge
from compliance.plan import Plan
from compliance.power.chances import chances
from compliance.power.records import Assumptions
from evidence.versions import Version
from flows.audits.field.predictions import count
from flows.steps.monitor.measure import scope_of
from flows.steps.monitor.plan import field_metrics
from flows.steps.plans.window import expected_window
from tests.support.field import START, Rows, day, plan
from tests.support.known_models import USUAL, fitted, risks_of, share_passing

PREVALENCE, DAYS = 0.2, 28
_FEATURES = ("lactate", "age", "pulse")


@dataclass
class Stream:
    """Four weeks of reference, and then a window of four."""

    figure: str
    demand: dict
    value: float | None
    rows: int

    def __post_init__(self):
        self.name, compared = f"field.{self.figure}", self.value is None
        features = _FEATURES if self.figure in {"drift", "missingness"} else ()
        reference = {"since": START, "until": day(DAYS - 1)} if compared else None
        settings = {"window": DAYS, "features": features, "subgroups": [], "reference": reference}
        self.plan = Plan.model_validate(plan({"metric": self.name, **self.demand}, **settings))
        self.metrics = {each.name: each for each in field_metrics(self.plan)}

    def chance(self):
        expected = {} if self.value is None else {self.name: self.value}
        assumed = Assumptions(rows=self.rows, prevalence=PREVALENCE, expected=expected)
        window, _ = expected_window(self.plan.monitoring, None, assumed)
        return chances(self.plan, self.metrics, {"field": window}, assumed)[0]

    def simulate(self, error, *, worse=False):
        random, monitoring = np.random.default_rng(7), self.plan.monitoring
        (criterion,), period = monitoring.criteria, monitoring.reference
        scope = scope_of(self.plan, monitoring, Version(model="sepsis", version="1"), day(2 * DAYS - 1))
        value = criterion.limit("higher") if worse else self.value

        def passes():
            parts = [self._rows(random, None, 0)] if period else []
            frame = pd.concat([*parts, self._rows(random, value, DAYS)])
            cells = count(Rows(frame), scope, period and (period.since, period.until))
            return judge(self.plan, criterion, self.metrics[self.name], cells).outcome == "pass"

        return share_passing(passes, error)

    def _rows(self, random, value, first_day):
        n = random.poisson(value * DAYS) if self.figure == "volume" else self.rows
        truth, inputs = random.random(n) < PREVALENCE, random.standard_normal((len(_FEATURES), n))
        caught, false = USUAL, 1 - USUAL
        if value is not None:
            caught = {"sensitivity": value, "cusum": 1 / (1 + 2 * (1 - USUAL) / USUAL)}.get(self.figure, USUAL)
            false = USUAL * PREVALENCE * (1 / value - 1) / (1 - PREVALENCE) if self.figure == "ppv" else false
        score = 1.0 * (random.random(n) < np.where(truth, caught, false))
        if self.figure in {"auroc", "brier", "ece"}:
            how = fitted("area" if self.figure == "auroc" else self.figure, PREVALENCE, value)
            score = risks_of(PREVALENCE, inputs[0], truth, **how)
        if self.figure == "drift" and value:
            inputs[0] += _shift(value, 10 if n >= 500 else 5)
        if self.figure == "missingness" and value:
            inputs[0, random.random(n) < value] = np.nan
        time = np.datetime64(day(first_day), "s") + random.integers(DAYS * 86_400, size=n)
        features = {f"feature:{name}": each for name, each in zip(_FEATURES, inputs, strict=True)}
        return pd.DataFrame({"time": time, "score": score, "outcome": truth, **features})


def _shift(index, bins):
    """The shift of a normal input that gives this stability index in so many equal bins."""

    def stability(shift):
        shares = np.diff(ndtr(ndtri(np.linspace(0, 1, bins + 1)) - shift))
        return (shares - 1 / bins) @ np.log(shares * bins)

    return brentq(lambda shift: stability(shift) - index, 0, 3)
