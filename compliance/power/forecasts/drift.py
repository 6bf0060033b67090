"""A window's inputs against the reference's. The reference is itself a sample, so its doubt never goes away."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import chndtrix, ndtr, ndtri, softmax

from compliance.power.forecasts.base import RUNS, Forecast, Sample, Simulated
from compliance.power.forecasts.draws import wilson
from compliance.statistics import Flags, Floats
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Observation

_MOST_DRAWS = 200_000
"""Bins drawn at a time. Hundreds of inputs get fewer runs, and so a rougher chance."""


class _OfInputs(Simulated):
    """Every input must pass. In a worse window the first has changed, and no other."""

    steady = True
    remedy = "no window can make up for so small a reference, so give a long `monitoring.reference`"

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        rows = sample[0].count
        if not (cells := self._cells(rows)):
            return np.zeros(1, dtype=bool)
        width = max(len(cell.sums["reference"]) for cell in cells)
        counts, unseen = (
            np.array([np.pad(each := cell.sums.get(name, ()), (0, width - len(each))) for cell in cells], dtype=float)
            for name in ("reference", "unseen")
        )
        repeats, runs = cells[0].sums["repeats"][0], min(RUNS, max(60, _MOST_DRAWS // counts.size))
        # The shares that the population may truly have, given the reference.
        doubt = np.array([cell.sums.get("doubt", (1,)) for cell in cells])
        weights = (counts + unseen) / doubt / (1 + (repeats - 1) * self.assumed.alike)
        true = random.gamma(weights, size=(runs, *counts.shape)) + 1e-300
        true /= true.sum(axis=2, keepdims=True)
        if value:
            true[:, 0] = self._changed(true[:, 0], counts[0], value)
        window = random.multinomial(rows, true).astype(float)
        return np.asarray(self._within(counts, window, rows, repeats).all(axis=1))

    def assuming(self) -> list[str]:
        cells = self._cells(self.window.rows)
        if not cells:
            return ["no input is of a kind that this could be measured on, so it is always inconclusive"]
        reference = f"a reference of {sum(cells[0].sums['reference']):,.0f} rows"
        like = reference if self.usual else f"a window drawn from the same population as {reference}"
        return [like, *([f"{len(cells)} unrelated inputs, of which a worse window changes one"] if cells[1:] else [])]

    def _cells(self, rows: int) -> Sequence[Observation]:
        """The one with the most bins first, since a constant input has nowhere to shift to."""
        cells = (cell for cell in self.window.reference(rows) if cell.condition in self.metric.conditions)
        return sorted(cells, key=lambda cell: -int(np.count_nonzero(cell.sums["reference"])))

    @abstractmethod
    def _changed(self, shares: Floats, reference: Floats, value: float) -> Floats: ...

    @abstractmethod
    def _within(self, reference: Floats, window: Floats, rows: int, repeats: float) -> Flags: ...


class Stability(_OfInputs):
    def _changed(self, shares: Floats, reference: Floats, value: float) -> Floats:
        """Tilted toward the higher bins, as a shift of the mean would."""
        usual = (reference + 1e-12) / (reference + 1e-12).sum()
        place = ndtri((usual.cumsum() - usual / 2).clip(1e-3, 1 - 1e-3))
        tilts = np.append(0, np.geomspace(0.01, 30, 200))
        tilted = softmax(np.log(usual) + np.outer(tilts, place), axis=1)
        index = (tilted - usual) @ place * tilts
        return np.asarray(softmax(np.log(shares) + np.interp(value, index, tilts) * place, axis=1))

    def _within(self, reference: Floats, window: Floats, rows: int, repeats: float) -> Flags:
        n = reference.sum(axis=1, keepdims=True)
        then, now = reference / n, window / rows
        then, now = np.where(then, then, np.minimum(0.5 / n, now)), np.where(now, now, np.minimum(0.5 / rows, then))
        index = np.nansum((now - then) * np.log(now / then), axis=2)
        freedom = (np.count_nonzero(reference + window, axis=2) - 1).clip(1)
        scale, z = repeats / n[0, 0] + 1 / rows, self.z()
        if not z:
            return np.asarray((index - freedom * scale).clip(0) <= self.limit)
        # The upper end is at the limit where the index is this quantile of a non-central chi-square.
        every, shift = np.arange(1, freedom.max() + 1), self.limit / scale
        normal = every + shift - z * np.sqrt(2 * every + 4 * shift)
        largest = normal if shift > 1e4 else chndtrix(ndtr(-z), every, shift)
        return np.asarray((index <= largest[freedom - 1] * scale) & (z * z <= shift))


class Rise(_OfInputs):
    def _changed(self, shares: Floats, reference: Floats, value: float) -> Floats:
        such = (shares[:, 0] + value).clip(0, 1)
        return np.column_stack([such, 1 - such])

    def _within(self, reference: Floats, window: Floats, rows: int, repeats: float) -> Flags:
        n, z = reference.sum(axis=1), self.z()
        then, now = reference[:, 0] / n, window[:, :, 0] / rows
        reach = np.hypot(wilson(now, rows, z) - now, then - wilson(then, n / repeats, -z))
        return np.asarray(now - then + reach <= self.limit + 1e-12)


FORECASTS: dict[EstimatorName, type[Forecast]] = {"field.psi": Stability, "field.rise": Rise}
