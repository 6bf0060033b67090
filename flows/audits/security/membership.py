"""Membership inference: guessing, from a model's answers, which patients it was trained on.

Training rows are told from test rows in each class apart: by the loss, and by two attacks against shadow models that
are fitted to random halves of the patients. Each half is scored by the attack that did best on the other, and the
plain loss is kept unless another beats it by more than noise.

Two controls never consult the model: the loss of forests that did not see the row, and a classifier of the features
alone. If either tells the tables apart, the figures mix leakage with a shift between them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evidence.records import white_box
from evidence.records.calls import TabularModel
from flows.audits.security.patients import generator, logit
from flows.audits.security.threat import Flags, Floats, Indexes

LOSS = "Loss threshold"
RATIO = "Likelihood ratio against shadow models"
OFFSET = "Loss beyond that of shadows which lack the patient"
REVERSED = "Loss threshold, reversed"
STRANGER = "Control: loss of a model that saw none of them"
BLIND = "Control: guessing from the features alone"

_HANDICAPS = {LOSS: 0.0, RATIO: 1.0, OFFSET: 1.0, REVERSED: 3.0}
"""In standard errors. Without them, noise would choose the attack and widen the result beyond its interval."""
_SHIFT_ERRORS = 3.3
_SHIFT_SIZE = 0.03


@dataclass(frozen=True)
class Suspects:
    """The rows, from both tables, whose membership is to be inferred."""

    table: pd.DataFrame
    truth: Flags
    member: Flags
    patient: Indexes
    """Numbered from 0."""


@dataclass(frozen=True)
class Guesses:
    """The results of membership inference."""

    scores: Floats
    """From 0 to 1, higher for a likelier member, and comparable within a class. NaN where the model gave no answer."""
    areas: Mapping[str, Mapping[bool, float]]
    """The AUC of each attack and control, by class."""
    retrained: bool
    """Whether the shadows follow the model's own recipe."""
    shift: float | None
    """The AUC of a control that tells the two tables apart beyond chance."""


def guess(model: TabularModel, suspects: Suspects, risks: Floats, shadows: int, seed: int) -> Guesses:
    truth, member = suspects.truth, suspects.member
    halves = [_half(suspects, seed, "shadow", pair) for pair in range(shadows // 2)]
    inside = np.array([side for half in halves for side in (half, ~half)])
    codes, fold = _codes(suspects.table), _half(suspects, seed, "fold")
    stand_ins = np.array([_forest(codes[rows], truth[rows], codes, seed) for rows in inside])
    own = _retrained(model, suspects, inside)
    blind = np.empty(len(truth))
    for known in (fold, ~fold):
        blind[~known] = _forest(codes[known], member[known], codes[~known], seed)

    scores, areas, shifts = np.full(len(truth), np.nan), dict[str, dict[bool, float]](), []
    for side in (True, False):
        rows, sign = np.flatnonzero((truth == side) & ~np.isnan(risks)), 1 if side else -1
        if not len(rows):
            continue
        attacks = _attacks(sign * risks[rows], sign * (stand_ins if own is None else own)[:, rows], inside[:, rows])
        scores[rows] = strongest(attacks, member[rows], fold[rows])
        controls = {STRANGER: sign * _mean(stand_ins[:, rows], ~inside[:, rows]), BLIND: blind[rows]}
        repeats = math.sqrt((np.bincount(suspects.patient[rows]) ** 2).sum() / len(rows))
        for name, each in (attacks | controls).items():
            area, error = _area(each, member[rows])
            if math.isfinite(error):
                areas.setdefault(name, {})[side] = area
            gap = area - 0.5 if name == BLIND else abs(area - 0.5)
            if name in controls and gap > max(_SHIFT_SIZE, _SHIFT_ERRORS * error * repeats):
                shifts.append(0.5 + gap)
    return Guesses(scores, areas, own is not None, max(shifts, default=None))


def strongest(attacks: Mapping[str, Floats], member: Flags, fold: Flags) -> Floats:
    """Each half is scored by the attack that did best on the other. Ranks put the two on one scale."""
    scores = np.empty(len(member))
    for choosing in (fold, ~fold):
        tried = {name: _area(each[choosing], member[choosing]) for name, each in attacks.items()}
        merits = {name: area - _HANDICAPS[name] * min(error, 1) for name, (area, error) in tried.items()}
        scores[~choosing] = _ranks(attacks[max(merits, key=merits.__getitem__)])[~choosing]
    return scores


def _attacks(confidence: Floats, shadows: Floats, inside: Flags) -> dict[str, Floats]:
    """After Carlini et al. (2022), but on ranks, so that shadows of another size or kind still serve."""
    seen, shadows = logit(_ranks(confidence)), logit(np.array([_ranks(each.round(12)) for each in shadows]))
    if not np.ptp(confidence):
        return {LOSS: seen}  # the others would rank by the shadows alone
    with_them, without = _mean(shadows, inside), _mean(shadows, ~inside)
    spread_with, spread_without = (
        np.mean((shadows - centre)[rows] ** 2) + 1e-6 for centre, rows in ((with_them, inside), (without, ~inside))
    )
    ratio = (seen - without) ** 2 / spread_without - (seen - with_them) ** 2 / spread_with
    slope = np.mean((without - without.mean()) * seen) / (without.var() + 1e-12)
    # A model with its labels upside down gives its members away by being surest of the wrong answer.
    return {LOSS: seen, RATIO: ratio, OFFSET: seen - slope * without, REVERSED: -seen}


def _retrained(model: TabularModel, suspects: Suspects, inside: Flags) -> Floats | None:
    shadows = []
    for rows in inside:
        risks = white_box.retrained_risks(model, suspects.table[rows], suspects.truth[rows], suspects.table)
        if risks is None or np.isnan(risks).any():
            return None
        shadows.append(risks)
    return np.array(shadows)


def _forest(rows: Floats, labels: Flags, asked: Floats, seed: int) -> Floats:
    from sklearn.ensemble import ExtraTreesClassifier

    if labels.all() or not labels.any():
        return np.full(len(asked), 0.5)
    forest = ExtraTreesClassifier(20, min_samples_leaf=3, max_features=0.3, random_state=generator(seed, "forest"))
    return np.asarray(forest.fit(rows, labels).predict_proba(asked)[:, 1])


def _codes(table: pd.DataFrame) -> Floats:
    """Ranks, in order of the features' names, so that neither units nor column order can matter."""

    def coded(column: Any) -> Any:
        return (column.map(str, na_action="ignore") if column.dtype == object else column).rank(pct=True).fillna(-1)

    return np.column_stack([coded(table[name]) for name in sorted(table.columns)]).astype(float)


def _half(suspects: Suspects, seed: int, *purpose: object) -> Flags:
    """A random half of the patients, even over classes and tables, with all their rows."""
    first = np.unique(suspects.patient, return_index=True)[1]
    lots = generator(seed, *purpose).random_sample(len(first))
    order = np.lexsort((lots, suspects.truth[first], suspects.member[first]))
    return np.asarray(np.argsort(order) % 2 == 0)[suspects.patient]


def _mean(shadows: Floats, counted: Flags) -> Floats:
    return np.asarray((shadows * counted).sum(axis=0) / counted.sum(axis=0))


def _ranks(scores: Floats) -> Floats:
    return np.asarray((pd.Series(scores).rank().to_numpy() - 0.5) / len(scores))


def _area(scores: Floats, member: Flags) -> tuple[float, float]:
    """The AUC, and its standard error if the scores told nothing."""
    members, others = int(member.sum()), int((~member).sum())
    if not members or not others:
        return 0.5, math.inf
    area = 0.5 + (_ranks(scores)[member].mean() - 0.5) * len(scores) / others
    return round(float(area), 12), math.sqrt((len(scores) + 1) / (12 * members * others))
