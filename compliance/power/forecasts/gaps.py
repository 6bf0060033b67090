"""The widest gap between subgroups, for a model that does equally well in all but the smallest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.random import Generator

from compliance.estimators.score import end, reach
from compliance.gate import wording
from compliance.power.forecasts.base import Forecast, Sample, Simulated
from compliance.power.forecasts.draws import OURS, THEIRS, area_end, areas, draw, mean, paired, spread, versions
from compliance.statistics import Flags, Floats, Indexes
from evidence.records.metrics import EstimatorName
from evidence.records.observations import Slot


@dataclass(frozen=True)
class _Groups:
    """Each entry has a row for each group, and a column for each test set."""

    ours: Floats
    low: Floats
    high: Floats
    theirs: Floats
    our_variance: Floats
    their_variance: Floats
    covariance: Floats


class Gap(Simulated):
    """The sample holds each group in turn, the smallest first. Only its size is told, lest a total give others away."""

    flattered = True

    @property
    def unit(self) -> str:
        return "cases in the smallest group"

    @property
    def typical(self) -> float:
        return 0.05

    def sample(self, slots: Sequence[Slot]) -> Sample:
        members: dict[str, list[Slot]] = {}
        for slot in slots:
            members.setdefault(slot.tags.get(self.metric.across or "", ""), []).append(slot)
        groups = [self.classes(each) if self._of_auroc else Forecast.sample(self, each) for each in members.values()]
        return tuple(items for group in sorted(filter(self._counts, groups), key=self.size) for items in group)

    def size(self, sample: Sample) -> int:
        return super().size(sample[: 1 + self._of_auroc])

    def passes(self, random: Generator, sample: Sample, value: float) -> Flags:
        groups = list(zip(sample[::2], sample[1::2], strict=True)) if self._of_auroc else [(each,) for each in sample]
        if len(groups) < 2 or not self._counts(sample):
            return np.zeros(1, dtype=bool)
        top = max(self._level, value, self.usual)
        levels = [(top - value, top - self.usual), *[(top, top)] * (len(groups) - 1)]
        parts = [list(self._figures(random, group, *level)) for group, level in zip(groups, levels, strict=True)]
        found = _Groups(*np.array(parts).transpose(1, 0, 2))
        a, b = np.array(list(permutations(range(len(groups)), 2))).T
        if self.relative:
            return self.clears(self._excess(found, a, b, np.array([min(each.trials for each in g) for g in groups])))
        beyond = np.hypot((found.high - found.ours)[a], (found.ours - found.low)[b])
        return self.clears((found.ours[a] - found.ours[b] + beyond).max(axis=0))

    def assuming(self) -> list[str]:
        lagging = f"every group is at {wording.number(self._level)} but the smallest, which lags by the gap"
        return [lagging, *(self.correlating("scores") if self._of_auroc else self.flipping())]

    @property
    def _of_auroc(self) -> bool:
        return self.metric.kind == "gap.auroc"

    @property
    def _level(self) -> float:
        metric = self.metric
        return self.beliefs.auroc(metric) if self._of_auroc else self.beliefs.share(metric, truth=metric.truth)

    def _counts(self, sample: Sample) -> bool:
        return min(each.clusters for each in sample) >= self.metric.parameters["smallest"]

    def _figures(self, random: Generator, group: Sample, ours: float, theirs: float) -> Iterator[Floats]:
        """The entries of `_Groups`, for one group."""
        z, correlation = self.z(), self.assumed.correlation
        if self._of_auroc:
            mine, other = areas(random, group, (ours, theirs), versions(correlation))
            yield from (mine, area_end(group, mine, -z), area_end(group, mine, z), other)
            yield from (spread(group, mine, mine), spread(group, other, other), spread(group, mine, other, correlation))
        else:
            counts, n = draw(random, group, paired(ours, theirs, self.assumed.flips)), group[0].worth
            mine, other, both = (mean(counts, event).value for event in (OURS, THEIRS, OURS * THEIRS))
            variances = [share * (1 - share) / max(n - 1, 1) for share in (mine, other)]
            low, high = (
                end(mine, variances[0], extreme, group[0].trials, side * z) for extreme, side in ((0, -1), (1, 1))
            )
            yield from (mine, low, high, other, *variances)
            yield (both - mine * other) / max(n - 1, 1)

    def _excess(self, found: _Groups, a: Indexes, b: Indexes, trials: Floats) -> Floats:
        """The upper end for our gap less theirs: each pair of ours, against the same pair or their widest."""
        runs, ours = np.arange(found.ours.shape[1]), found.ours[a] - found.ours[b]

        def upper(c: Indexes, d: Indexes, ways: int) -> Floats:
            variance = found.our_variance[a] + found.our_variance[b]
            variance = variance + found.their_variance[c, runs] + found.their_variance[d, runs]
            for group, side in ((a, 1), (b, -1)):
                variance -= 2 * side * found.covariance[group] * (1.0 * (group[:, None] == c) - (group[:, None] == d))
            theirs = found.theirs[c, runs] - found.theirs[d, runs]
            fewest = np.minimum(np.minimum(trials[a], trials[b])[:, None], np.minimum(trials[c], trials[d]))
            return np.asarray(ours - theirs + reach(variance.clip(0), 1.0, fewest, self.z(ways)))

        widest = upper(found.theirs.argmax(axis=0), found.theirs.argmin(axis=0), 2 * len(a))
        return np.asarray(np.minimum(upper(a[:, None], b[:, None], 2), widest).max(axis=0))


FORECASTS: dict[EstimatorName, type[Forecast]] = {"gap.proportion": Gap, "gap.auroc": Gap}
