"""Performance in one window of real use. Unlike an exam's, its classes fall by chance."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from compliance.estimators import sequential
from compliance.estimators.field import ODDS
from compliance.gate import wording
from compliance.power.forecasts.base import RUNS, Forecast, Sample, Simulated
from compliance.power.forecasts.draws import mean, wilson
from compliance.power.forecasts.risks import Brier, Ece, in_tenths
from compliance.power.shares import Items
from compliance.statistics import Flags
from evidence.records.metrics import EstimatorName

_WEEKS_BEFORE = 8
"""Of evidence from before the window. Longer runs of an unchanged model seldom sound, and only dilute a change."""


def _share(forecast: Forecast, condition: str) -> float:
    return forecast.beliefs.like(forecast.metric, lambda other: other.conditions == (condition,))


class FieldShare(Simulated):
    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        prevalence = self.window.prevalence
        alerts = min(1.0, prevalence * _share(self, "sensitivity") / max(value, 1e-9))
        counted = {"sensitivity": prevalence, "specificity": 1 - prevalence, "ppv": alerts}
        n = random.binomial(sample[0].count, counted.get(self.metric.conditions[0], 1.0), RUNS)
        return self.clears(wilson(random.binomial(n, value) / n, n.astype(float), -self.sign * self.z()))

    def assuming(self) -> list[str]:
        sensitivity = wording.number(_share(self, "sensitivity"))
        return [f"a sensitivity of {sensitivity}"] if self.metric.conditions == ("ppv",) else []


class FieldBrier(Brier):
    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        drawn, z = self.drawn(random, sample, value), self.z()
        errors = mean(drawn.counts, (expit(drawn.ours) - drawn.truth) ** 2)
        return self.clears(errors.value + z * np.sqrt(errors.variance) + z * z / (3 * sample[0].count))


class FieldEce(Ece):
    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        drawn = self.drawn(random, sample, value, binned=True)
        risk = expit(drawn.ours)
        rows, risks, events = (in_tenths(drawn.counts, risk, each) for each in (np.ones_like(risk), risk, drawn.truth))
        share = (events + 1) / (rows + 2)
        reach = self.z() * np.sqrt((rows * share * (1 - share)).sum(axis=1))
        return self.clears((np.abs(events - risks).sum(axis=1) + reach) / sample[0].count)


class Volume(Simulated):
    @property
    def unit(self) -> str:
        return "days"

    def in_window(self, rows: int) -> Sample:
        return (Items(self.window.days, self.window.days),)

    def ideal(self, limit: float) -> float:
        return 2 * limit

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        days = sample[0].count
        return self.clears(random.poisson(min(value * days, 1e18), RUNS) / days)

    def assuming(self) -> list[str]:
        return ["rows that arrive independently, with no quiet spells"]


class Cusum(Simulated):
    """The value is not the statistic's, but the factor on the odds of an error. Only the whole's charts are drawn."""

    remedy = "no window can make up for so few cases in the reference, so give a long `monitoring.reference`"

    def believed(self) -> tuple["Cusum", str]:
        return replace(self, usual=1.0), ""

    @property
    def worse(self) -> float:
        return ODDS

    def needs(self, like: Sample, wanted: float) -> int | None:
        """An unchanged model passes on any number of rows, so this is the number that catches a worse one."""
        return _Catching(self.criterion, self.metric, self.beliefs, self.source, usual=ODDS).needs(like, wanted)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        rows, window = sample[0].count, self.window
        charts = [each for each in window.reference(rows) if each.condition == "cusum"]
        overall, found = [each for each in charts if not each.tags], []
        chance, _ = sequential.shares(self.metric.parameters["false_alarms"], len(overall), len(charts) - len(overall))
        for chart in overall:
            positive, (size,), (repeats,) = chart.item == "sensitivity", chart.sums["rows"], chart.sums["repeats"]
            errs = 1 - _share(self, chart.item)
            wrong = random.binomial(int(size), errs, RUNS)
            odds = np.repeat([1, value if positive else 1], [_WEEKS_BEFORE, self._weeks]) * errs / (1 - errs)
            weekly = rows * 7 / window.days * (window.prevalence if positive else 1 - window.prevalence)
            trials = random.poisson(weekly, (RUNS, len(odds))).astype(float)
            errors = random.binomial(trials.astype(int), odds / (1 + odds)).astype(float)
            found.append(sequential.evidence(wrong / repeats, size / repeats, errors, trials, chance))
        return self.clears(*(found or [np.full(1, np.nan)]))

    def assuming(self) -> list[str]:
        sensitivity, specificity = (wording.number(_share(self, each)) for each in ("sensitivity", "specificity"))
        return [
            f"a sensitivity of {sensitivity} and a specificity of {specificity}, as in the reference",
            f"a worse model has missed cases at {ODDS:g} times the odds for {7 * self._weeks} days",
            f"the rows needed are those that catch it {self.assumed.power:.0%} of the time",
        ]

    @property
    def _weeks(self) -> int:
        return min(max(1, round(self.window.days / 7)), 26)


class _Catching(Cusum):
    def needs(self, like: Sample, wanted: float) -> int | None:
        return Simulated.needs(self, like, wanted)

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        passed = super().passes(random, sample, value)
        return ~passed if len(passed) == RUNS else passed  # with no chart, nothing is caught either


FORECASTS: dict[EstimatorName, type[Forecast]] = {
    "field.share": FieldShare,
    "field.brier": FieldBrier,
    "field.ece": FieldEce,
    "field.volume": Volume,
    "field.cusum": Cusum,
}
