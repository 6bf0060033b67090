"""Where a model's answer can change at all: between the steps of a count, and at the thresholds of trees."""

import numpy as np

from evidence.records import white_box
from flows.audits.security.patients import Patients, Target
from flows.audits.security.threat import Floats, Indexes

_CLEAR = 1e-6
"""How far past a threshold a value is put, in standard deviations."""


def edges_of(patients: Patients) -> dict[int, Floats]:
    """For each feature whose thresholds are known, the lowest possible place above each of them."""
    target = patients.target
    splits, edges = white_box.split_points(target.model) or {}, {}
    for column, name in enumerate(target.names):
        if name in splits:
            places = (np.asarray(splits[name], dtype=float) - target.centre[column]) / target.scale[column] + _CLEAR
            known = patients.places[~np.isnan(patients.places[:, column]), column]
            if (step := target.step[column]) and len(known):
                places = known[0] + np.ceil((places - known[0]) / step) * step
            edges[column] = np.unique(places[np.isfinite(places)])
    return edges


class Cells:
    """The stretches of each feature, between two moves, inside which the answer is the same."""

    def __init__(self, patients: Patients, low: Floats, high: Floats) -> None:
        self._target: Target = patients.target
        self._low, self._high, self._places = low, high, np.nan_to_num(patients.places)
        self._edges = edges_of(patients)
        self._first = np.zeros(low.shape, dtype=np.intp)
        step = self._target.step
        self.counts = np.where(step > 0, np.round((high - low) / np.where(step > 0, step, 1)) + 1, np.inf)
        for column, edges in self._edges.items():
            first, last = (
                np.searchsorted(edges, self._places[:, column] + end[:, column] + _CLEAR / 2) for end in (low, high)
            )
            self._first[:, column], self.counts[:, column] = first, last - first + 1
        self.counts[low == high] = 1
        self.totals = np.exp(np.log(self.counts).sum(axis=1).clip(max=50)).round()

    def drawn(self, rows: Indexes, uniform: Floats) -> Floats:
        """Random moves for which a narrow cell is as likely as a wide one."""
        counts, low, high = self.counts[rows, None], self._low[rows, None], self._high[rows, None]
        finite = np.isfinite(counts)
        inside = self._moves(rows, (uniform * np.where(finite, counts, 1)).astype(np.intp))
        return np.where(finite, inside, low + uniform * (high - low))

    def every(self, rows: Indexes) -> Floats:
        """One move into each combination of cells. A row with fewer than the others has repeats."""
        counts = self.counts[rows].astype(np.intp)
        strides = np.cumprod(counts, axis=1) // counts
        numbers = np.arange(int(self.totals[rows].max()))
        return self._moves(rows, numbers[None, :, None] // strides[:, None] % counts[:, None])

    def _moves(self, rows: Indexes, cells: Indexes) -> Floats:
        low, high = self._low[rows, None], self._high[rows, None]
        moves = low + cells * self._target.step
        for column, edges in self._edges.items():
            opening = np.append(-np.inf, edges)[self._first[rows, None, column] + cells[:, :, column]]
            moves[:, :, column] = opening - self._places[rows, None, column]
        return np.asarray(np.clip(moves, low, high))


def shortened(patients: Patients, edges: dict[int, Floats], rows: Indexes, moves: Floats) -> Floats:
    """The shortest moves into the same cells."""
    moves = moves.copy()
    for column, inner in edges.items():
        place, move = np.nan_to_num(patients.places[rows, None, column]), moves[:, :, column]
        walls = np.concatenate([[-np.inf], inner, [np.inf]])
        cell = np.searchsorted(inner, place + move + _CLEAR / 2)
        top = walls[cell + 1] - max(patients.target.step[column], 2 * _CLEAR)
        nearest = np.clip(0, walls[cell] - place, top - place)
        moves[:, :, column] = np.clip(nearest, np.minimum(move, 0), np.maximum(move, 0))
    return moves
