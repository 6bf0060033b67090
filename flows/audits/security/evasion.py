"""Evasion attacks: the worst that each patient's risk can be made within the budget.

Each row keeps its worst risk over the unchanged record and these attacks, in order:

1. The budget's corner along each of `surrogates`' directions, both ways. For a linear model that is exact.
2. Random corners.
3. Every distinct record, where the steps of counts and the thresholds of trees leave few (`cells`). Also exact.
4. Coordinate search with random jumps, for the other rows.
5. The most harmful category, one at a time, if the plan lets any change.

The control asks about the unchanged record as often, so that a model which answers at random does not look fragile.
"""

from dataclasses import dataclass

import numpy as np

from flows.audits.security.cells import Cells
from flows.audits.security.patients import Patients, best_first, logit, one_at_a_time
from flows.audits.security.surrogates import Surrogates
from flows.audits.security.threat import Flags, Floats, Indexes

ATTACKS = (
    CLEAN := "Wrong without any attack",
    LINEAR := "Exact, from a linear model's slope",
    TRANSFER := "Transfer from surrogates",
    RANDOM := "Random search",
    EXHAUSTIVE := "Exact, by trying every distinct record",
    COORDINATE := "Coordinate search",
    RECODING := "Changed categories",
)
MULTIPLES = (0.25, 0.5, 1.0, 2.0)
"""Of the budget, for the curve."""

_ROUNDS = 8
_MOST_CELLS = 256
_REPEATS = 4


class Search:
    """A search for adversarial records.

    Keeps each patient's most harmful move so far. It starts from no move, so an attack can never help.
    """

    def __init__(self, patients: Patients, truth: Flags, surrogates: Surrogates, budget: Floats | float) -> None:
        self.patients, self.target, self.truth, self.surrogates = patients, patients.target, truth, surrogates
        reach = self.target.floored(np.broadcast_to(budget, self.target.step.shape).astype(float))
        self.low, self.high = np.maximum(patients.lowest, -reach), np.minimum(patients.highest, reach)
        self.sign = np.where(truth, -1.0, 1.0)
        self.moves, self.risks = np.zeros(self.low.shape), patients.risks.copy()
        self.unanswered = np.isnan(self.risks)
        self.exact = np.zeros(len(patients), dtype=bool)
        self.broken_by = np.where(self.wrong, ATTACKS.index(CLEAN), -1)

    @property
    def wrong(self) -> Flags:
        return np.not_equal(self.risks >= self.target.threshold, self.truth)

    def run(self, *, thorough: bool = True) -> "Search":
        rows = self.patients.everyone
        if self.target.names and len(rows):
            slopes = self.sign[:, None, None] * self.surrogates.directions
            attack = LINEAR if self.surrogates.linear else TRANSFER
            self.offer(attack, rows, self._corners(rows, np.concatenate([slopes, -slopes], axis=1)))
            self.offer(RANDOM, rows, self._corners(rows, self.target.uniform(len(rows), 6, "corners") - 0.5))
            self.exact[:] = self.surrogates.linear
            if not self.surrogates.linear:
                self._search(thorough)
        return self

    def offer(self, attack: str, rows: Indexes, moves: Floats) -> Floats:
        """Try these moves, and return how much more harm each does than the best before them, in log-odds."""
        moves = np.clip(self.target.on_grid(moves), self.low[rows, None], self.high[rows, None])
        risks = self.patients.ask(rows, moves)
        gains = self.sign[rows, None] * (logit(risks) - logit(self.risks[rows, None]))
        better, best = self._keep(attack, rows, risks)
        self.moves[rows[better]] = moves[better, best[better]]
        return np.nan_to_num(gains, nan=-np.inf)

    def recode(self) -> None:
        """Change the one category that does most harm, as often as allowed, and then move the quantities again."""
        patients, rows = self.patients, self.patients.everyone
        if not (self.target.categories and len(rows)):
            return
        for _ in range(self.target.threat.category_changes):
            records, table = patients.moved(rows, self.moves), patients.table.copy()
            missing = {name: records[name].isin(self.target.threat.gaps[name]) for name in self.target.categories}
            options = [(name, value) for name, values in self.target.categories.items() for value in values]
            risks = np.column_stack(
                [
                    self.target.risks(records.assign(**{name: records[name].where(missing[name], value)}))
                    for name, value in options
                ]
            )
            better, best = self._keep(RECODING, rows, risks)
            for option in np.unique(best[better]):
                name, value = options[option]
                table.loc[better & (best == option), name] = value
            self.patients = patients = Patients(self.target, table, patients.risks)
        self.run(thorough=False).exact[:] = False

    def _keep(self, attack: str, rows: Indexes, risks: Floats) -> tuple[Flags, Indexes]:
        self.unanswered[rows] |= np.isnan(risks).any(axis=1)
        harm = np.nan_to_num(self.sign[rows, None] * risks, nan=-np.inf)
        best = harm.argmax(axis=1)
        better = harm.max(axis=1) > self.sign[rows] * self.risks[rows]
        self.risks[rows[better]] = risks[better, best[better]]
        self.broken_by[self.wrong & (self.broken_by < 0)] = ATTACKS.index(attack)
        return better, best

    def _corners(self, rows: Indexes, directions: Floats) -> Floats:
        return np.where(directions > 0, self.high[rows, None], np.where(directions < 0, self.low[rows, None], 0.0))

    def _search(self, thorough: bool) -> None:
        cells = Cells(self.patients, self.low, self.high)
        few = np.flatnonzero(cells.totals <= (_MOST_CELLS if thorough else _MOST_CELLS // 8))
        if len(few) and self.target.affords(int(cells.totals[few].sum())):
            self.offer(EXHAUSTIVE, few, cells.every(few))
            self.exact[few] = True
        idle = np.zeros(len(self.patients), dtype=int)
        for turn in range(_ROUNDS if thorough else 2):
            # Once a decision is wrong, more harm matters only to the ranking, so most effort goes to the others.
            wanted = np.where(self.wrong, thorough & (turn < 3) & (idle < 1), idle < 2)
            rows = np.flatnonzero(wanted & ~self.exact & ~self.unanswered)
            features = self.target.in_turn(self.surrogates.directions[0], turn)
            if not len(rows) or (turn and not self.target.affords(len(rows) * (3 * len(features) + 16))):
                return
            before = self.risks[rows]
            self._climb(rows, features, cells, turn)
            idle[rows] = np.where(self.risks[rows] == before, idle[rows] + 1, 0)

    def _climb(self, rows: Indexes, features: Indexes, cells: Cells, turn: int) -> None:
        """Vary each feature alone, then combine what helped. Random jumps cross the flats of a step function."""
        start, uniform = self.moves[rows], self.target.uniform(len(self.patients), 17, "climb", turn)[rows]
        ends = np.stack([self.low[rows], self.high[rows]], axis=1)
        levels = np.concatenate([ends, cells.drawn(rows, uniform[:, :1])], axis=1)[:, :, features]
        gains = self.offer(COORDINATE, rows, one_at_a_time(start, features, levels)).reshape(levels.shape)
        chosen = np.take_along_axis(levels, gains.round(9).argmax(axis=1)[:, None], axis=1)[:, 0]
        merits = np.where(gains.max(axis=1) > 1e-9, gains.max(axis=1), -np.inf)
        jumping = uniform[:, 1:9] < np.geomspace(0.1, 0.8, 8)[:, None]
        landing = np.concatenate([self._corners(rows, uniform[:, 9:13] - 0.5), cells.drawn(rows, uniform[:, 13:])], 1)
        jumps = np.where(jumping, landing, self.moves[rows, None])
        self.offer(COORDINATE, rows, np.concatenate([best_first(start, features, chosen, merits), jumps], axis=1))


@dataclass(frozen=True)
class Evasion:
    """What the evasion attacks did to each patient's risk."""

    risks: Floats
    """The worst found; NaN where the model failed to answer for any record within the budget."""
    control: Floats
    """The worst of as many answers about the unchanged record."""
    broken_by: Indexes
    """The first of `ATTACKS` that made the decision wrong, or -1."""
    exact: Flags
    movable: Flags
    reliance: Floats
    """For each patient whom an attack broke, each feature's share of the harm."""
    queries: int


def evade(patients: Patients, truth: Flags, surrogates: Surrogates) -> Evasion:
    target, count = patients.target, len(patients)
    risks, broken_by = np.empty(count), np.empty(count, dtype=np.intp)
    exact, movable = np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    reliance, queries = np.zeros((count, len(target.names))), 0
    for rows in patients.batches():
        asked = target.asked
        search = Search(patients.only(rows), truth[rows], surrogates, target.budget).run()
        search.recode()
        queries += target.asked - asked
        risks[rows] = np.where(search.unanswered, np.nan, search.risks)
        broken_by[rows], exact[rows], reliance[rows] = search.broken_by, search.exact, _reliance(search)
        movable[rows] = (search.low < search.high).any(axis=1) | bool(target.categories)
    control = _control(patients, truth, queries // max(1, count))
    return Evasion(risks, control, broken_by, exact, movable, reliance, queries)


def wrong_by_budget(patients: Patients, truth: Flags, surrogates: Surrogates, found: Evasion) -> dict[float, Flags]:
    """Who is decided wrongly at each multiple of the budget. Only those still undecided are searched again."""
    target = patients.target

    def lost(risks: Floats) -> Flags:
        return np.asarray(np.isnan(risks) | ((risks >= target.threshold) != truth))

    wrong = {0.0: lost(patients.risks), 1.0: lost(found.risks)}
    for multiple in sorted(set(MULTIPLES) - wrong.keys()):
        known = wrong[max(each for each in wrong if each < multiple)].copy()
        undecided = ~known & (wrong[1.0] | (multiple > 1))
        options = sum(map(len, target.categories.values())) * target.threat.category_changes
        if not target.affords(int(undecided.sum()) * (12 * len(target.names) + options + 100)):
            continue
        for batch in patients.batches():
            rows = batch[undecided[batch]]
            search = Search(patients.only(rows), truth[rows], surrogates, multiple * target.budget)
            search.run(thorough=False).recode()
            known[rows] = search.wrong | search.unanswered
        wrong[multiple] = known
    return dict(sorted(wrong.items()))


def _control(patients: Patients, truth: Flags, times: int) -> Floats:
    """A model that repeats itself exactly need not be asked the full number of times."""
    worst, steady = patients.risks, True
    for repeat in range(max(times, 1)):
        if (repeat >= _REPEATS and steady) or (repeat and not patients.target.affords(len(patients))):
            break
        again = patients.target.risks(patients.table)
        steady = steady and np.allclose(again, patients.risks, rtol=0, atol=1e-6, equal_nan=True)
        worst = np.where(truth, np.minimum(worst, again), np.maximum(worst, again))
    return worst


def _reliance(search: Search) -> Floats:
    """How much of the harm is undone by putting each feature back."""
    shares = np.zeros(search.moves.shape)
    rows = np.flatnonzero((search.broken_by > ATTACKS.index(CLEAN)) & ~search.unanswered)
    features = search.target.in_turn(search.surrogates.directions[0], 0)
    if search.surrogates.linear:
        shares[rows] = np.abs(search.moves[rows] * search.surrogates.directions[0])
    elif len(rows) and len(features) and search.target.affords(len(rows) * len(features)):
        undone = one_at_a_time(search.moves[rows], features, np.zeros((len(rows), 1, len(features))))
        lost = search.sign[rows, None] * (logit(search.risks[rows, None]) - logit(search.patients.ask(rows, undone)))
        shares[np.ix_(rows, features)] = np.fmax(lost, 0)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True).clip(min=1e-12))
