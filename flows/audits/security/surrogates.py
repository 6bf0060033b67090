"""Directions in which risk rises, learnt from the training data and from the model's own answers."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flows.audits.security.patients import Patients, Target, generator, logit
from flows.audits.security.threat import Flags, Floats

if TYPE_CHECKING:
    from evidence.data.cohorts import Cohort

_TRAINING_ROWS = 5000
_SATURATED = 1e-4
_TOLERANCE = 5e-3
"""In log-odds. Single precision stays within it."""


@dataclass(frozen=True)
class Surrogates:
    """Directions of rising risk, from models fitted to the target's answers."""

    directions: Floats
    """One to a row, the most trusted first."""
    linear: bool
    """Whether the first is the model's own slope, in log-odds for each standard deviation."""


def readable(risks: Floats) -> Flags:
    """Whether a risk is far enough from 0 and 1 for its log-odds to survive rounding."""
    return (risks > _SATURATED) & (risks < 1 - _SATURATED)


def learn(patients: Patients, train: "Cohort") -> Surrogates:
    target, width = patients.target, len(patients.target.names)
    if not width or not len(patients):
        return Surrogates(np.zeros((1, width)), linear=False)
    each = max(2, math.ceil(8 * width / len(patients)))
    spread = np.maximum(1, target.step) * (2 * target.uniform(len(patients), each, "slope") - 1)
    moves = patients.possible(patients.everyone, spread)
    after = patients.ask(patients.everyone, moves).ravel()
    moves, before = moves.reshape(-1, width), np.repeat(patients.risks, each)
    if (slope := _exact_slope(moves, before, after)) is not None:
        return Surrogates(slope[None], linear=True)
    rise = np.nan_to_num(logit(after).clip(-10, 10) - logit(before).clip(-10, 10))
    directions = [_logistic(target, train), np.linalg.solve(moves.T @ moves + np.eye(width), moves.T @ rise)]
    if np.mean(rise == 0) > 0.3 and (normal := _normal(patients, directions[0])) is not None:
        directions.insert(0, normal)
    return Surrogates(np.array(directions).round(9), linear=False)


def _exact_slope(moves: Floats, before: Floats, after: Floats) -> Floats | None:
    """One slope that explains every answer, whatever each patient's other features add; else None."""
    clear, width = readable(before) & readable(after), moves.shape[1]
    if np.isnan(after).any() or clear.sum() < width + 10:
        return None
    rise = logit(after) - logit(before)
    slope, _, rank, _ = np.linalg.lstsq(moves[clear], rise[clear], rcond=None)
    errors = moves @ slope - rise
    if rank < moves.any(axis=0).sum() or np.abs(errors[clear]).max() >= min(_TOLERANCE, 0.01 * rise[clear].std()):
        return None
    # An answer too near 0 or 1 to read must at least lie where the slope puts it.
    sunk = readable(before) & ~readable(after)
    if (np.abs(logit(before) + moves @ slope)[sunk] < logit(1 - _SATURATED) - 0.1).any():
        return None
    return np.where(np.abs(slope) > 1e-9 * np.abs(slope).max(), slope, 0.0)


def _logistic(target: Target, train: "Cohort") -> Floats:
    from sklearn.linear_model import LogisticRegression

    order = generator(target.seed, "surrogate").permutation(len(train.truth))
    rows = np.concatenate([order[train.truth[order] == side][: _TRAINING_ROWS // 2] for side in (False, True)])
    if len(set(train.truth[rows])) < 2:
        return np.zeros(len(target.names))
    places = np.nan_to_num(target.standardised(train.columns.iloc[rows])).round(9)
    return np.asarray(LogisticRegression(max_iter=2000).fit(places, train.truth[rows]).coef_[0])


def _normal(patients: Patients, guess: Floats) -> Floats | None:
    """The normal of a plane through points on the decision boundary.

    Rounding a model's answers hides its slope from small changes, but not where its decision turns.
    """
    target, width = patients.target, len(guess)
    flagged = patients.risks >= target.threshold
    rows, each = patients.everyone[:40], max(4, math.ceil(width / 5))
    if flagged.all() or not flagged.any() or not target.affords(len(rows) * each * 16):
        return None
    places, draw = np.nan_to_num(patients.places), generator(target.seed, "normal")
    goals = np.array([draw.choice(np.flatnonzero(flagged != flagged[row]), each) for row in rows])
    rays = places[goals] - places[rows, None] + 2 * target.uniform(len(rows), each, "normal") - 1
    rays = patients.possible(rows, rays)

    def crosses(shares: Floats) -> Flags:
        risks = patients.ask(rows, patients.possible(rows, rays * shares[..., None]))
        return np.asarray((risks >= target.threshold) != flagged[rows, None])

    near, far = np.zeros((len(rows), each)), np.ones((len(rows), each))
    usable = crosses(far)
    for _ in range(12):
        middle = (near + far) / 2
        crossed = crosses(middle)
        near, far = np.where(crossed, near, middle), np.where(crossed, middle, far)
    # Each patient's points are centred apart, since the features held still shift the plane.
    points = [(ray * share[:, None])[use] for ray, share, use in zip(rays, far, usable, strict=True) if use.sum() > 1]
    if sum(len(own) - 1 for own in points) < width + 5:
        return None
    along, free = np.vstack([own - own.mean(axis=0) for own in points]), rays.any(axis=(0, 1))
    normal = np.zeros(width)
    normal[free] = np.linalg.svd(along[:, free], full_matrices=False)[2][-1]
    rising = (rays @ normal * np.where(flagged[rows, None], -1, 1))[usable].sum()
    return normal if rising > 0 else -normal
