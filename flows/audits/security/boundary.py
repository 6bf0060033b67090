"""How far each record lies from one that is decided the other way: Euclidean, in standard deviations.

Any quantity that may move counts, whatever its budget. A linear model gets the closed form, held only to the bounds
that the plan declares and with counts as continuous. Any other is searched within all bounds and steps: from the
surrogates, the nearest rows decided otherwise and single features, and then by turning toward the boundary's normal
and dropping idle features. That gives an upper bound, which favours such a model over a linear one.
"""

from dataclasses import dataclass

import numpy as np

from flows.audits.security.cells import edges_of, shortened
from flows.audits.security.evasion import Search
from flows.audits.security.patients import REACH, Patients, best_first, logit, one_at_a_time
from flows.audits.security.surrogates import Surrogates, readable
from flows.audits.security.threat import Flags, Floats, Indexes

_ROUNDS = 6
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Boundary:
    """Each patient's distance to the decision boundary."""

    distances: Floats
    """Infinite where nothing was found; NaN where the unchanged record got no answer."""
    exact: Flags


def measure(patients: Patients, surrogates: Surrogates) -> Boundary:
    distances, exact = np.where(np.isnan(patients.risks), np.nan, np.inf), np.zeros(len(patients), dtype=bool)
    if not patients.target.names:
        return Boundary(distances, exact)
    for batch in patients.batches():
        rows = batch[~np.isnan(patients.risks[batch])]
        if surrogates.linear and 0 < patients.target.threshold < 1:
            distances[rows] = _to_plane(patients.only(rows), surrogates.directions[0])
            exact[rows] = ~np.isnan(distances[rows])
        if len(rows := rows[~exact[rows]]):
            distances[rows] = _Approach(patients.only(rows), surrogates).run(patients)
    return Boundary(np.where(distances > REACH, np.inf, distances), exact)


def _to_plane(patients: Patients, slope: Floats) -> Floats:
    """The closed form, within the bounds that the plan declares. NaN where a risk is too extreme to read."""
    target = patients.target
    toward = np.where(patients.risks >= target.threshold, -1, 1)[:, None] * slope
    odds = np.where(readable(patients.risks), logit(patients.risks), np.nan)
    if len(rows := np.flatnonzero(np.isnan(odds))):
        # The log-odds of a risk that rounds to 0 or 1 are read further along the slope.
        moves = patients.possible(rows, toward[rows, None] / (slope @ slope) * np.geomspace(4, 400, 24)[:, None])
        risks = patients.ask(rows, moves)
        clearest = np.nan_to_num(np.abs(risks - 0.5), nan=1).argmin(axis=1)
        read = np.where(readable(risks), logit(risks) - moves @ slope, np.nan)
        odds[rows] = read[np.arange(len(rows)), clearest]
    needed = np.abs(odds - logit(target.threshold))
    down, up = patients.room([each.declared for each in target.quantities])

    def move(stretch: Floats) -> Floats:
        return np.asarray(np.clip(np.exp(stretch)[:, None] * toward, -down, up))

    short, long = np.full(len(odds), -60.0), np.full(len(odds), 60.0)
    for _ in range(50):
        middle = (short + long) / 2
        enough = (move(middle) * toward).sum(axis=1) >= needed
        short, long = np.where(enough, short, middle), np.where(enough, middle, long)
    distances = np.where(long < 60, np.linalg.norm(move(long), axis=1), np.inf)
    return np.where(np.isnan(needed), np.nan, distances)


class _Approach:
    """Keeps each patient's shortest move that changes the decision. A record left unanswered counts as changed."""

    def __init__(self, patients: Patients, surrogates: Surrogates) -> None:
        self.patients, self.target, self.surrogates = patients, patients.target, surrogates
        self.flagged = patients.risks >= self.target.threshold
        self.sign = np.where(self.flagged, -1.0, 1.0)
        self.edges = edges_of(patients)
        self.moves, self.distances = np.zeros(patients.places.shape), np.full(len(patients), np.inf)

    def run(self, others: Patients) -> Floats:
        self._start(others)
        rows = np.flatnonzero(np.isfinite(self.distances))
        self._draw_in(rows)
        for turn in range(_ROUNDS):
            features = self.target.in_turn(self.surrogates.directions[0], turn)
            if not len(rows) or (turn and not self.target.affords(len(rows) * (3 * len(features) + 50))):
                break
            before = self.distances[rows]
            self._turn(rows, features)
            self._draw_in(rows)
            rows = rows[self.distances[rows] < 0.99 * before]
        return self.distances

    def _offer(self, rows: Indexes, moves: Floats) -> None:
        moves = shortened(self.patients, self.edges, rows, self.patients.possible(rows, moves))
        useful = np.linalg.norm(moves, axis=2) < self.distances[rows, None] - 1e-9
        self._ask(rows, np.where(useful[..., None], moves, self.moves[rows, None]))

    def _ask(self, rows: Indexes, moves: Floats) -> Floats:
        """Returns the log-odds after each move, signed so that more is further toward the other decision."""
        risks = self.patients.ask(rows, moves)
        crossed = np.isnan(risks) | ((risks >= self.target.threshold) != self.flagged[rows, None])
        lengths = np.where(crossed, np.linalg.norm(moves, axis=2), np.inf)
        best, better = lengths.round(9).argmin(axis=1), lengths.min(axis=1) < self.distances[rows] - 1e-9
        self.moves[rows[better]] = moves[better, best[better]]
        self.distances[rows[better]] = lengths[better, best[better]]
        return np.asarray(self.sign[rows, None] * np.nan_to_num(logit(risks)).clip(-20, 20))

    def _start(self, others: Patients) -> None:
        """Along each surrogate, toward the nearest records decided otherwise, and along each feature alone."""
        patients, rows = self.patients, self.patients.everyone
        slopes = self.sign[:, None, None] * _unit(self.surrogates.directions)
        self._offer(rows, _scaled(slopes, np.geomspace(0.25, 32, 10)))
        here, there = np.nan_to_num(patients.places), np.nan_to_num(others.places)
        gaps = ((there**2).sum(axis=1) - 2 * here @ there.T).round(6)
        gaps[self.flagged[:, None] == (others.risks >= self.target.threshold)] = np.inf
        nearest = np.argsort(gaps, axis=1, kind="stable")[:, :_NEIGHBOURS]
        self._offer(rows, _scaled(there[nearest] - here[:, None], np.array([0.5, 1.0])))
        features = self.target.in_turn(self.surrogates.directions[0], 0)
        # A tree's nearest leaf may be narrow, and moves into the same cell cost one query between them.
        for share in (0.9, 0.5, 0.25) if self.edges else (0.9,):
            reach = share * self.distances.clip(max=REACH)[:, None, None] * np.array([[-1], [1]])
            self._offer(rows, one_at_a_time(np.zeros(self.moves.shape), features, reach.repeat(len(features), axis=2)))
        if self.edges:
            scattered = _unit(self.target.uniform(len(rows), 24, "scatter") - 0.5)
            self._offer(rows, 1.5 * self.distances.clip(max=REACH)[:, None, None] * scattered)
        if len(rows := np.flatnonzero(np.isinf(self.distances))):
            search = Search(patients.only(rows), self.flagged[rows], self.surrogates, REACH).run(thorough=False)
            self._offer(rows, search.moves[:, None])

    def _draw_in(self, rows: Indexes) -> None:
        """Shorten each move without turning it, in ever finer steps."""
        for shares in ([0.02, 0.1, 0.25, 0.45, 0.7], [0.6, 0.76, 0.84, 0.92], [0.94, 0.96, 0.98, 0.99]):
            self._offer(rows, _scaled(self.moves[rows, None], np.array(shares)))

    def _turn(self, rows: Indexes, features: Indexes) -> None:
        """Feel the boundary around each move, then drop the parts that do least and lean toward its normal."""
        start, radius = self.moves[rows], self.distances[rows, None]
        nudge = np.maximum(0.25 * radius, self.target.step)
        levels = self.patients.possible(rows, np.stack([start, 0 * start, start - nudge, start + nudge], axis=1))
        levels = levels[:, :, features]
        odds = self._ask(rows, one_at_a_time(start, features, levels)).reshape(levels.shape)
        gains, costs = odds - odds[:, :1], levels**2 - levels[:, :1] ** 2

        merits = np.where(costs[:, 1] < 0, (gains[:, 1] - 1e-6) / -costs[:, 1].clip(max=-1e-12), -np.inf)
        pruned = best_first(start, features, levels[:, 1], merits)

        slope = np.zeros(start.shape)
        slope[:, features] = (odds[:, 3] - odds[:, 2]) / (levels[:, 3] - levels[:, 2]).clip(min=1e-9)
        shares = np.array([[1.0], [0.5], [0.2]])
        leaning = shares * _unit(slope)[:, None] + (1 - shares) * _unit(start)[:, None]
        for _ in range(4):  # what a bound takes from one feature goes to the others
            inside = np.clip(leaning, self.patients.lowest[rows, None], self.patients.highest[rows, None])
            leaning *= radius[..., None] / np.linalg.norm(inside, axis=2, keepdims=True).clip(min=1e-9)

        # Steps have no slope to follow, so each feature also takes whichever level best pays for its length.
        prices = np.linalg.norm(slope, axis=1, keepdims=True) / (2 * radius.clip(min=1e-9)) * np.geomspace(0.25, 4, 7)
        choice = (gains[:, None] - prices[..., None, None] * costs[:, None]).round(9).argmax(axis=2)
        traded = np.repeat(start[:, None], prices.shape[1], axis=1)
        traded[:, :, features] = np.take_along_axis(levels, choice, axis=1)
        leaning = _scaled(leaning, np.array([0.6, 0.8, 0.9, 0.96, 0.99]))
        self._offer(rows, np.concatenate([pruned, leaning, _scaled(traded, np.array([0.85, 1.0]))], axis=1))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12))


def _scaled(moves: Floats, factors: Floats) -> Floats:
    """Each move at each factor."""
    rows, each, width = moves.shape
    return (moves[:, :, None] * factors[:, None]).reshape(rows, each * len(factors), width)
