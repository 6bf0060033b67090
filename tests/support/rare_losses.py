"""Versions that are truly at their limit, or worse by exactly their margin, through a few large errors.

A world takes a random generator, and gives our rows and the baseline's. The true values come from the way it is built.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit, ndtr, ndtri

from compliance.estimators.catalogue import Estimators
from compliance.gate.verdict import outcome_of
from compliance.plan.criterion import Criterion
from evidence.records import fragilities
from evidence.records.metrics import POSSIBLE_ALERTS
from tests.support.known_models import METRICS, THRESHOLD, WINDOW
from tests.support.rows import as_first_released


@dataclass
class Loss:
    metric: str
    world: Callable
    ours: float
    theirs: float | None = None
    """The true values. Without the baseline's, the criterion is an absolute limit at ours."""

    def passing(self, runs, *, released=False, margin=None, seed=0):
        """How often it passes, by default with the limit exactly at the truth."""
        metric = METRICS[self.metric]
        metric = as_first_released(metric) if released else metric
        if self.theirs is None:
            side = "at_least" if metric.facing(self.ours).better == "higher" else "at_most"
            criterion, metric = Criterion(metric=metric.name, **{side: self.ours}), metric.facing(self.ours)
        else:
            margin = margin or abs(self.ours - self.theirs)
            criterion = Criterion(metric=metric.name, no_worse_than="previous", margin=margin)
        random, estimators, passed = np.random.default_rng(seed), Estimators(), 0
        for _ in range(runs):
            ours, theirs = self.world(random)
            found = (
                estimators.estimate(metric, ours) if self.theirs is None else estimators.compare(metric, ours, theirs)
            )
            passed += outcome_of(criterion, metric, found, found) == "pass"
        return passed / runs


def rows(values, truth=None, cluster=None, site=None, condition="test", outcomes=("cleared", "flagged"), **more):
    """Observations' fields without their checks, which would take most of the time."""
    n = len(values)
    truth, site = ([None] * n if each is None else np.asarray(each).tolist() for each in (truth, site))
    cluster, fixed = (
        range(n) if cluster is None else cluster.tolist(),
        {"status": "ok", "attempt": 0, "sums": {}} | more,
    )
    return [
        SimpleNamespace(
            item=i,
            cluster=c,
            probe=(i, condition),
            condition=condition,
            value=v,
            outcome=outcomes[v >= 0.5],
            truth=t,
            tags={"site": str(s), "options": "4"},
            people=None,
            **fixed,
        )
        for i, (v, t, c, s) in enumerate(
            zip(np.asarray(values, dtype=float).tolist(), truth, cluster, site, strict=True)
        )
    ]


def struck(random, share, cluster):
    """Which rows a loss strikes, a whole cluster at a time."""
    return (random.random(cluster[-1] + 1) < share)[cluster]


def ranked(area, loss, positives, negatives, *, among="positives", correlation=1.0, per=1, paired=True):
    """Binormal scores. Ours ranks less well throughout (`among` None), or puts a few of one class at the wrong end.

    Among the "easiest", those are from the fifth of the positives that it would have ranked highest.
    """
    truth, cluster = np.arange(positives + negatives) < positives, np.arange(positives + negatives) // per
    side = {"positives": truth, "easiest": truth, "negatives": ~truth, None: truth & False}[among]
    apart, top = 2**0.5 * ndtri(area), ndtri(0.8 + 0.2 * (np.arange(1000) + 0.5) / 1000)
    share = loss / (0.2 * ndtr(top + apart).mean() if among == "easiest" else area)

    def world(random):
        first, own = random.standard_normal((2, len(truth)))
        second = correlation * first + (1 - correlation**2) ** 0.5 * own
        theirs = ndtr((first + apart * truth) / 3)
        ours = ndtr((second + 2**0.5 * ndtri(area if among else area - loss) * truth) / 3)
        open_to_it = side & ((second > top[0]) | (among != "easiest"))
        ours = np.where(open_to_it & struck(random, share, cluster), ~truth, ours)
        return rows(ours, truth, cluster), rows(theirs, truth, cluster) if paired else None

    return Loss("performance.auroc", world, area - loss, area if paired else None)


def _population(spread, centre):
    """A calibrated model's risks, and the weight of each with each outcome."""
    risk = np.tile(expit(centre + spread * ndtri((np.arange(4000) + 0.5) / 4000)), 2)
    truth = np.repeat([1.0, 0.0], 4000)
    return risk, truth, np.where(truth, risk, 1 - risk) / 4000


def _figure(name, risk, truth, weight):
    if name == "brier":
        return weight @ (risk - truth) ** 2
    if name == "ece":
        return np.abs(np.bincount(np.ceil(risk * 10).clip(1).astype(int), weight * (truth - risk))).sum()
    if name == "net_benefit":
        return weight @ ((risk >= 0.5) * np.where(truth, 1, -THRESHOLD / (1 - THRESHOLD)))
    if name == "ppv":
        return weight @ ((risk >= 0.5) * truth) / (weight @ (risk >= 0.5))
    odds = logit(risk.clip(1e-6, 1 - 1e-6))
    if name == "calibration_intercept":
        return brentq(lambda level: weight @ (truth - expit(level + odds)), -9, 9)
    fit = minimize(lambda b: weight @ np.logaddexp(0, (1 - 2 * truth) * (b[0] + b[1] * odds)), [0, 1], tol=1e-10)
    return fit.x[1]


def risks(name, n, share, *, among=True, per=1, spread=1.5, centre=-1.0, shift=0.0, lift=0.0, paired=True):
    """Calibrated risks plus a `lift`. Ours have a `shift` too, and are wholly wrong for a `share` of a class."""
    cluster = np.arange(n) // per

    def world(random):
        risk = expit(centre + spread * random.standard_normal(n))
        truth = random.random(cluster[-1] + 1)[cluster] < risk
        wrong = (truth == among) & struck(random, share, cluster)
        ours = np.where(wrong, ~truth, expit(logit(risk) + lift + shift))
        return rows(ours, truth, cluster), rows(expit(logit(risk) + lift), truth, cluster) if paired else None

    risk, truth, weight = _population(spread, centre)
    lost, shifted = weight * share * (truth == among), expit(logit(risk) + lift + shift)
    ours = _figure(name, np.append(shifted, 1 - truth), np.tile(truth, 2), np.append(weight - lost, lost))
    theirs = _figure(name, expit(logit(risk) + lift), truth, weight)
    return Loss(f"performance.{name}", world, ours, theirs if paired else None)


def shares(name, sizes, level, share, *, flips=0.0, condition="test", paired=True):
    """Right answers at this `level`, in clusters of these sizes, of which ours loses a `share` whole."""
    cluster = np.repeat(range(len(sizes)), sizes)
    truth = cluster % 2 == 0 if name == "security.robust_accuracy" else cluster >= 0
    outcomes = ("wrong", "correct") if condition == "attacked" else ("cleared", "flagged")

    def world(random):
        luck = random.random(len(cluster))
        sides = ((luck + flips) % 1 < level) & ~struck(random, share, cluster), luck < level
        return [rows(each, truth, cluster, None, condition, outcomes) for each in sides]

    return Loss(name, world, level * (1 - share), level if paired else None)


def gaps(name, sizes, level, share, *, per=1, lag=0.0, paired=True):
    """The first group lags in both versions, and ours misses a `share` of its positives outright as well."""
    site, of_auroc = np.repeat(range(len(sizes)), sizes), name == "auroc"
    cluster, levels = np.arange(len(site)) // per, level - lag * (site == 0)
    truth = cluster % 2 == 0 if of_auroc else cluster >= 0

    def world(random):
        noise = random.standard_normal(len(site))
        theirs = ndtr((noise + 2**0.5 * ndtri(levels) * truth) / 3) if of_auroc else ndtr(noise) < levels
        ours = np.where(truth & (site == 0) & struck(random, share, cluster), 0, theirs)
        return rows(ours, truth, cluster, site), rows(theirs, truth, cluster, site)

    return Loss(f"performance.{name}_gap.site", world, lag + (level - lag) * share, lag if paired else None)


def lead_times(n, share, *, paired=True):
    def world(random):
        hours = WINDOW * random.uniform(0.85, 1, n)
        return [rows(each, condition="event") for each in (hours * (random.random(n) >= share), hours)]

    return Loss("performance.lead_time", world, 0.925 * WINDOW * (1 - share), 0.925 * WINDOW if paired else None)


def false_alerts(n, share, *, possible=24, paired=True):
    """Stays of four days, in a `share` of which ours alerts at every chance."""
    alerts, most, days = METRICS["performance.false_alerts"].conditions

    def world(random):
        usual, lengths = random.poisson(0.4, n), rows([4] * n, condition=days, sums={POSSIBLE_ALERTS: (possible,)})
        sides = np.where(random.random(n) < share, possible, usual), usual
        return [[*rows(each, condition=alerts), *rows(each, condition=most), *lengths] for each in sides]

    return Loss("performance.false_alerts", world, 10 + 25 * share * (possible - 0.4), 10 if paired else None)


def members(name, n, share, *, paired=True):
    """Ours gives a `share` of one class's members away outright."""
    metric, member = METRICS[f"security.membership_{name}"], np.arange(2 * n) < n
    chance = 0.5 if name == "auc" else metric.parameters["fpr"]

    def world(random):
        first, second = random.random((2, 2 * n))
        other = rows(second, member, np.arange(2 * n) + 2 * n, None, metric.conditions[1])
        sides = np.where(member & (random.random(2 * n) < share), 1, first), first
        return [rows(each, member, None, None, metric.conditions[0]) + other for each in sides]

    return Loss(metric.name, world, chance + (1 - chance) * share, chance if paired else None)


def distances(n, share, *, paired=True):
    """Ours puts a `share` of the far cases at the boundary."""

    def world(random):
        theirs = random.uniform(0, 2, n)
        ours = np.where((theirs > 1) & (random.random(n) < share), 0, theirs)
        return [rows(each, condition="boundary") for each in (ours, theirs)]

    return Loss("security.boundary_distance", world, 1 - share, 1.0 if paired else None)


_answers = partial(rows, outcomes=("wrong", "correct"))


def image_gain(n, share, *, per=1, paired=True):
    """For a `share` of the items, ours is wrong with the image and right without it."""
    cluster = np.arange(n) // per

    def world(random):
        seen, blind, turned = random.random(n) < 0.98, random.random(n) < 0.02, struck(random, share, cluster)
        sides = (seen & ~turned, blind | turned), (seen, blind)
        return [
            _answers(a, None, cluster, None, "plain") + _answers(b, None, cluster, None, "text_only") for a, b in sides
        ]

    return Loss("stress.image_gain", world, 0.96 - 1.96 * share, 0.96 if paired else None)


def stress_score(n, share, *, drop=0.0, flips=0.0, paired=True):
    """Both lose `drop` under each stress, and ours a `share` of the items under all of them."""
    stressed = (fragilities.TEXT_REORDERED, fragilities.TEXT_REPLACED, fragilities.SUBSTITUTED)
    conditions = (fragilities.PLAIN, fragilities.TEXT_ONLY, *stressed)

    def world(random):
        known, lost = random.random(n), random.random(n) < share
        right = {each: (known + flips * random.random(n)) % 1 < 0.8 - drop * (each in stressed) for each in conditions}
        ours = {each: right[each] & ~(lost & (each in stressed)) for each in conditions}
        return [[row for each in conditions for row in _answers(side[each], condition=each)] for side in (ours, right)]

    ours, theirs = (1 - (0.8 - (0.8 - drop) * (1 - each)) * (1 / 0.8 + 0.5 + 1) / 4 for each in (share, 0))
    return Loss("stress.score", world, ours, theirs if paired else None)


def posture(name, share, *, level=1.0, tested=228, spread=2.5, paired=True):
    """All four parts are at this `level`, and ours loses a `share` of each one's cases outright."""
    drawn, member = np.arange(100) < 37, np.arange(400) < 200
    risk, truth, weight = _population(spread, -1.0)
    lift = brentq(lambda by: _figure("ece", expit(logit(risk) + by), truth, weight) - (1.000001 - level) / 12, 0, 3)

    def world(random):
        noise, wrong, walk = random.standard_normal(100), random.random(400) < level / 2, random.random(50) < level
        clean, shifted = (ndtr((noise + 2**0.5 * ndtri(area) * drawn) / 3) for area in (0.99, level - 0.01))
        odds = -1 + spread * random.standard_normal(tested)
        event = random.random(tested) < expit(odds)

        def version(lost):
            def kept(size):
                return random.random(size) >= lost

            return [
                *rows(clean, drawn, condition="clean"),
                *rows(shifted * (kept(100) | ~drawn), drawn, condition="shifted"),
                *rows(member ^ (wrong & kept(400)), member, condition="membership"),
                *rows(expit(odds + lift) * (kept(tested) | ~event), event, condition="calibration"),
                *rows(walk & kept(50), condition="boundary"),
            ]

        return version(share), version(0)

    @cache
    def true(lost):
        missed = weight * lost * truth
        sample = np.append(expit(logit(risk) + lift), 0 * risk), np.tile(truth, 2), np.append(weight - missed, missed)
        parts = {"fgsm": 0.01 + (level - 0.01) * (1 - lost), "membership": level * (1 - lost)}
        parts |= {"calibration": 1 - 12 * _figure("ece", *sample), "boundary": level * (1 - lost)}
        return parts | {"score": np.dot([35, 25, 20, 20], list(parts.values()))}

    return Loss(f"sps.{name}", world, true(share)[name], true(0)[name] if paired else None)
