"""Row by row, models whose true value of each kind of figure is known. They share no code with the analysis.

Each is written from the assumption that `plan check` prints. It takes the slots and the true values of our version
and of the baseline, and returns a function that gives each version's column of outcomes or of values.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr, ndtri

from compliance.gate.verdict import judge
from compliance.power.analysis import power_analysis
from compliance.power.records import PlanningAssumptions
from evidence.records import fragilities
from evidence.records.metrics import POSSIBLE_ALERTS
from evidence.records.observations import Slot
from evidence.tasks.regression import Regression, RegressionSpec
from flows.audits import performance, security, sps, stress
from flows.audits.base import Exam
from tests.support.rows import QUIZ, plan_of

FLIPS, CORRELATION, USUAL, DAYS, WINDOW, THRESHOLD = 0.1, 0.9, 0.8, 3.0, 12.0, 0.2
POSSIBLE = 12.0

_REPEATED = {"unit": "stay", "time": "hour", "event_time": "onset", "window": WINDOW}
METRICS = {
    metric.name: metric
    for metric in (
        *performance.metrics(performance.Settings(net_benefit_at=THRESHOLD, gaps=["site"], repeated=_REPEATED)),
        *security.metrics(security.Settings()),
        *sps.metrics(sps.Settings()),
        *stress.metrics(stress.Settings()),
        *QUIZ.values(),
        *Regression(RegressionSpec(task="regression", test="t.csv", label="y", largest_error=6)).metrics(),
    )
}


def slots(condition, items, positives=0, *, sites=(1,), per_cluster=1, name=""):
    """`sites` are the groups' relative sizes. Stays have no class, so `positives` is `None`."""
    site = np.repeat(range(len(sites)), sites)
    return [
        Slot(
            item=f"{name}{n}",
            cluster=f"{name}{n // per_cluster}",
            condition=condition,
            probe=f"{condition}/{n}",
            truth=None if positives is None else n < positives,
            tags={"site": str(site[n % len(site)]), "options": "4"},
        )
        for n in range(items)
    ]


class Found(NamedTuple):
    rate: float
    runs: int


def share_passing(passes, error):
    """Runs until the share has this standard error."""
    results = []
    while len(results) < 200 or np.var(results) > error**2 * len(results):
        results += [passes() for _ in range(100)]
    return Found(float(np.mean(results)), len(results))


@dataclass
class Known:
    metric: str
    demand: dict
    value: float
    slots: list
    model: object
    also: dict = field(default_factory=dict)

    def __post_init__(self):
        self.plan = plan_of({"metric": self.metric, **self.demand})

    def analysis(self):
        sources = {
            METRICS[self.metric].audit: Exam(slots=tuple(self.slots), means={"days": DAYS, POSSIBLE_ALERTS: POSSIBLE})
        }
        assumed = PlanningAssumptions(
            expected={"performance.rmse": 1.0, self.metric: self.value},
            correlation=self.also.get("correlation", CORRELATION),
        )
        return power_analysis(self.plan, METRICS, sources, assumed)[0]

    def simulate(self, error, *, worse=False):
        random, metric, (criterion,) = np.random.default_rng(7), METRICS[self.metric], self.plan.criteria
        value, limit = self.value, criterion.limit(metric.better)
        if worse and criterion.margin is None:
            value = limit
        elif worse:
            value += -limit if metric.target is not None and value <= metric.target else limit
        columns = self.model(self.slots, value, self.value, **self.also)
        blank = [slot.seen("seen").model_copy(update={"sums": {POSSIBLE_ALERTS: (POSSIBLE,)}}) for slot in self.slots]
        versions = [[row.model_copy() for row in blank] for _ in range(1 + (criterion.margin is not None))]

        def passes():
            for rows, column in zip(versions, columns(random), strict=False):
                key = "outcome" if column.dtype.kind == "U" else "value"
                for row, result in zip(rows, column.tolist(), strict=True):
                    vars(row)[key] = result  # making new rows would take most of the time
            return judge(self.plan, criterion, metric, *versions).outcome == "pass"

        return share_passing(passes, error)


def _column(slots, name):
    return np.array([slot.tags[name] if name == "site" else getattr(slot, name) for slot in slots])


def _events(random, ours, theirs):
    """Two versions' events at these rates, one for each row, with as many as can flipping each way."""
    ours, theirs = np.broadcast_arrays(ours, theirs)
    luck, flips = random.random(len(ours)), np.min([ours, theirs, 1 - ours, 1 - theirs], axis=0).clip(max=FLIPS)
    start = np.maximum(ours - theirs, 0) + flips
    return luck < ours, (start <= luck) & (luck < start + theirs)


def _noises(random, n, cluster=None, correlation=CORRELATION):
    """In a cluster, each row repeats the cluster's own luck often enough for a correlation of one half."""
    repeats = random.random(n) ** 2 < 0.5

    def noise():
        own = random.standard_normal(n)
        return own if cluster is None else np.where(repeats, random.standard_normal(n)[cluster], own)

    first = noise()
    return first, correlation * first + (1 - correlation**2) ** 0.5 * noise()


def _flags(rates):
    return lambda random: [np.where(each, "flagged", "cleared") for each in _events(random, *rates)]


def predictive_value(slots, *values):
    truth = _column(slots, "truth")
    return _flags([np.where(truth, USUAL, USUAL * truth.sum() * (1 / each - 1) / (~truth).sum()) for each in values])


def ppv_in_one_site(slots, ours, theirs):
    return predictive_value(slots, np.where(_column(slots, "site") == "0", ours, theirs), theirs)


def net_benefit(slots, *values):
    truth, odds = _column(slots, "truth"), THRESHOLD / (1 - THRESHOLD)
    harm = odds * (1 - truth.mean())
    return _flags([np.where(truth, right, 1 - right) for right in (np.array(values) + harm) / (truth.mean() + harm)])


def sensitivity_gap(slots, *values):
    return _flags([USUAL - gap * (_column(slots, "site") == "0") for gap in values])


def answers(accuracies, right="correct"):
    """From a true value to the accuracy under each condition."""

    def model(slots, *values):
        rates = [np.array([accuracies(each)[slot.condition] for slot in slots]) for each in values]
        return lambda random: [np.where(each, right, "wrong") for each in _events(random, *rates)]

    return model


balanced = answers(lambda value: {"attacked": value})
broken = answers(lambda value: {"plain": USUAL, "attack": 1 - value}, "right")


@answers
def gain(value):
    """The accuracy with the image is 0.8 + 0.2 f, and a share f of that is lost without it."""
    plain = (USUAL + (USUAL**2 + 4 * (1 - USUAL) * value) ** 0.5) / 2
    return {"plain": plain, "text_only": plain - value}


@cache
def _equally_fragile(score):
    def accuracies(by):
        plain = USUAL + (1 - USUAL) * by
        blind = plain * (1 - by)
        worst = {"text_reordered": blind * (1 - by), "text_replaced": blind * (1 - by), "needs_image": (1 + 3 * by) / 4}
        return dict.fromkeys(fragilities.CONDITIONS, blind) | worst | {"plain": plain, "replaced": plain}

    def scored(by):
        drop = accuracies(by)["plain"] * by
        return 1 - (2 * drop + 2 * by + accuracies(by)["text_only"] * by / 2) / 5

    return accuracies(brentq(lambda by: scored(by) - score, 0, 1))


stress_score = answers(_equally_fragile)


def risks_of(prevalence, noise, truth, area=USUAL, slope=1.0, intercept=0.0):
    """By Bayes' rule from a normal score, and then miscalibrated."""
    apart = 2**0.5 * ndtri(area)
    score = noise + apart * truth
    return expit(logit(prevalence) + (score**2 - (score - apart) ** 2) / 2 / slope - intercept)


@cache
def fitted(figure, prevalence, value):
    """The arguments of `risks_of` that give a population this Brier score or calibration error."""
    if figure not in {"brier", "ece"}:
        return {figure: value}
    noise = ndtri((np.arange(20_000) + 0.5) / 20_000)

    def population(**how):
        errors = [risks_of(prevalence, noise, truth, **how) - truth for truth in (1, 0)]
        return np.dot([prevalence, 1 - prevalence], np.mean(np.power(errors, 1 + (figure == "brier")), axis=1))

    name, ends = ("area", (0.51, 0.9999)) if figure == "brier" else ("intercept", (-9, 1))
    return {name: brentq(lambda at: population(**{name: at}) - value, *ends)}


def risks(slots, *values, figure, clustered=False):
    truth = _column(slots, "truth")
    cluster = _column(slots, "cluster").astype(int) if clustered else None
    return lambda random: [
        risks_of(truth.mean(), noise, truth, **fitted(figure, truth.mean(), value))
        for noise, value in zip(_noises(random, len(slots), cluster), values, strict=True)
    ]


def _ranked(slots, areas):
    apart = [2**0.5 * ndtri(each) * _column(slots, "truth") for each in areas]
    return lambda random: [ndtr((a + b) / 3) for a, b in zip(_noises(random, len(slots)), apart, strict=True)]


def auroc_gap(slots, *values):
    return _ranked(slots, [USUAL - gap * (_column(slots, "site") == "0") for gap in values])


def ranked(slots, *values):
    return _ranked(slots, values)


def membership_tpr(slots, *values):
    return _ranked(slots, [ndtr((ndtri(each) - ndtri(0.01)) / 2**0.5) for each in values])


def distances(slots, *values, correlation=CORRELATION):
    return lambda random: (
        np.array(values)[:, None] * np.exp(0.8 * np.array(_noises(random, len(slots), None, correlation)))
    )


def errors(slots, *values, spread=None, per_deviation=1.0):
    """Normal errors. The values are biases at this `spread`, or else so many standard deviations of unbiased ones."""

    def columns(random):
        pairs = zip(values, _noises(random, len(slots)), strict=True)
        return [value + spread * noise if spread else value / per_deviation * noise for value, noise in pairs]

    return columns


def _spread(random, n, means):
    pairs = zip(_noises(random, n), means, strict=True)
    return [stats.beta.ppf(ndtr(noise), 2 * mean, 2 - 2 * mean) for noise, mean in pairs]


def lead_times(slots, *values):
    def columns(random):
        caught = _events(random, np.full(len(slots), USUAL), USUAL)
        times = _spread(random, len(slots), np.array(values) / WINDOW)
        return [np.where(seen, WINDOW * each, None) for seen, each in zip(caught, times, strict=True)]

    return columns


def false_alerts(slots, *values):
    def columns(random):
        for noise, rate in zip(_noises(random, len(slots) // 2), values, strict=True):
            yield np.append(stats.geom.ppf(ndtr(noise), 1 / (1 + rate * DAYS / 100)) - 1, np.full(len(noise), DAYS))

    return columns


def posture(slots, *values):
    """Slots come in the order of the parts, and all parts have the same true value."""
    values, condition = np.array(values) / (100 if max(values) > 1 else 1), _column(slots, "condition")
    drawn, member, tested = (
        _column(slots, "truth")[condition == each] for each in ("clean", "membership", "calibration")
    )

    def columns(random):
        both = np.array([_noises(random, len(drawn)) for _ in range(2)]).transpose(1, 0, 2)
        wrong = _events(random, *(np.full(len(member), each / 2) for each in values))
        walks, noises = _spread(random, (condition == "boundary").sum(), values), _noises(random, len(tested))
        for n, value in enumerate(values):
            clean, shifted = both[n][0], CORRELATION * both[n][0] + (1 - CORRELATION**2) ** 0.5 * both[n][1]
            ranked = [a + 2**0.5 * ndtri(b) * drawn for a, b in ((clean, USUAL), (shifted, USUAL - 1 + value))]
            how = fitted("ece", tested.mean(), (1 - value) / 12) if len(tested) else None
            risk = risks_of(tested.mean(), noises[n], tested, **how) if how else []
            yield np.concatenate([*ranked, member ^ wrong[n], risk, walks[n]])

    return columns
