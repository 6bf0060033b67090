"""Asking a model about changed records. A move is a vector in standard deviations, with features in order of name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evidence.records import digest, white_box
from evidence.records.calls import TabularModel
from flows.audits.security.threat import Flags, Floats, Indexes, Threat

REACH = 50.0
"""No search moves a feature further than this many standard deviations."""

_FRAME_CELLS = 2_000_000
_BATCH_CELLS = 30_000
_FEATURES_A_ROUND = 40


def generator(seed: int, *purpose: object) -> np.random.RandomState:
    return np.random.RandomState(int(digest(seed, purpose)[:8], 16))


def logit(risks: Any) -> Floats:
    inside = np.clip(risks, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(inside) - np.log1p(-inside))


@dataclass
class Target:
    """The model, with what may be done to the features that it reads."""

    model: TabularModel
    threshold: float
    threat: Threat
    seed: int
    reserve: int = 0
    """Queries that later work cannot do without."""
    asked: int = 0
    cut_short: bool = False
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.names = sorted(self.threat.quantities.keys() & set(self.model.features))
        self.quantities = [self.threat.quantities[name] for name in self.names]
        self.centre, self.scale, change, step = (
            np.array([getattr(each, part) for each in self.quantities], dtype=float)
            for part in ("centre", "scale", "change", "step")
        )
        self.budget, self.step = change / self.scale, step / self.scale
        self.categories = {name: each for name, each in self.threat.categories.items() if name in self.model.features}

    def risks(self, rows: pd.DataFrame) -> Floats:
        self.asked += len(rows)
        return self.model.risks(rows) if len(rows) else np.empty(0)

    def affords(self, queries: int) -> bool:
        """Whether an optional step fits in an endpoint's budget. A refusal is noted, for the dossier."""
        left = white_box.queries_left(self.model)
        fits = left is None or queries <= left - self.reserve
        self.cut_short |= not fits
        return fits

    def standardised(self, rows: pd.DataFrame) -> Floats:
        return np.asarray((rows[self.names].to_numpy(float) - self.centre) / self.scale)

    def uniform(self, rows: int, each: int, *purpose: object) -> Floats:
        """Random numbers for moves. Each feature has a stream of its own, seeded by its name."""
        drawn = np.empty((rows, each, len(self.names)))
        for column, name in enumerate(self.names):
            drawn[:, :, column] = generator(self.seed, name, *purpose).random_sample((rows, each))
        return drawn

    def in_turn(self, ranking: Floats, turn: int) -> Indexes:
        """The features to vary in one round: all, or in a wide table the most telling and a changing set of others."""
        order, half = np.argsort(-np.abs(ranking), kind="stable"), _FEATURES_A_ROUND // 2
        return np.sort(np.concatenate([order[:half], np.roll(order[half:], -turn * half)[:half]]))

    def on_grid(self, moves: Floats, rounding: Any = np.round) -> Floats:
        if not (stepped := self.step > 0).any():
            return moves
        moves = moves.copy()
        # Exactly half a step, or a whole one, must go the same way in any unit.
        moves[..., stepped] = rounding((moves[..., stepped] / self.step[stepped]).round(8)) * self.step[stepped]
        return moves

    def floored(self, lengths: Floats) -> Floats:
        return self.on_grid(lengths, np.floor)


class Patients:
    """Some records, and how far each of their values can go. A missing value stays missing."""

    def __init__(self, target: Target, table: pd.DataFrame, risks: Floats) -> None:
        self.target, self.risks = target, risks
        self.table = table[list(target.model.features)].reset_index(drop=True)
        self.values = self.table[target.names].to_numpy(float)
        self.places = target.standardised(self.table)
        down, up = self.room([each.bounds for each in target.quantities])
        self.lowest, self.highest = -target.floored(down.clip(max=REACH)), target.floored(up.clip(max=REACH))
        self.everyone = np.arange(len(table))

    def __len__(self) -> int:
        return len(self.table)

    def only(self, rows: Indexes | Flags) -> "Patients":
        return Patients(self.target, self.table.iloc[rows], self.risks[rows])

    def batches(self) -> Iterator[Indexes]:
        """Few enough rows at a time that a few hundred moves for each fit in memory."""
        size = max(1, _BATCH_CELLS // max(1, len(self.target.names)))
        return (self.everyone[start : start + size] for start in range(0, len(self), size))

    def room(self, bounds: Sequence[tuple[float, float]]) -> tuple[Floats, Floats]:
        """How far down and up each value may go. One that is already out of bounds may only come back."""
        low, high = np.array(bounds, dtype=float).reshape(-1, 2).T
        down, up = np.fmax(self.values - low, 0), np.fmax(high - self.values, 0)
        return down / self.target.scale, up / self.target.scale

    def possible(self, rows: Indexes, moves: Floats) -> Floats:
        return np.clip(self.target.on_grid(moves), self.lowest[rows, None], self.highest[rows, None])

    def ask(self, rows: Indexes, moves: Floats) -> Floats:
        """The risk after each of the `possible` moves, given as (row, move, feature). Repeats are asked once."""
        count, each, width = moves.shape
        flat, owners = moves.reshape(count * each, width), np.repeat(rows, each)
        marks = np.einsum("ij,j->i", flat, np.random.RandomState(0).uniform(1, 2, width))
        _, first, back = np.unique(owners + 1j * marks, return_index=True, return_inverse=True)
        size = max(1, _FRAME_CELLS // len(self.table.columns))
        parts = [first[start : start + size] for start in range(0, len(first), size)]
        risks = [self.target.risks(self.moved(owners[part], flat[part])) for part in parts]
        return np.concatenate([np.empty(0), *risks])[back].reshape(count, each)

    def moved(self, rows: Indexes, moves: Floats) -> pd.DataFrame:
        changed = {}
        for column, (name, quantity) in enumerate(zip(self.target.names, self.target.quantities, strict=True)):
            before, shift = self.values[rows, column], moves[:, column] * quantity.scale
            if quantity.step:
                shift = np.round(shift / quantity.step) * quantity.step
            # Rounding must not carry a value past its bound, which may be a zero that a model takes the root of.
            low, high = quantity.bounds
            after = np.clip(before + shift, np.minimum(low, before), np.maximum(high, before))
            whole = self.table[name].dtype.kind in "iu" and quantity.step and quantity.step.is_integer()
            changed[name] = after.round().astype(np.int64) if whole else after
        held = self.table.drop(columns=self.target.names).iloc[rows].reset_index(drop=True)
        return pd.concat([held, pd.DataFrame(changed, index=held.index)], axis=1)[self.table.columns]


def one_at_a_time(moves: Floats, features: Indexes, levels: Floats) -> Floats:
    """Copies of each row's move, in each of which one of `features` takes one of its `levels` (row, level, feature)."""
    rows, each, _ = levels.shape
    copies = np.broadcast_to(moves[:, None, None], (rows, each, len(features), moves.shape[1])).copy()
    copies[:, :, np.arange(len(features)), features] = levels
    return copies.reshape(rows, each * len(features), moves.shape[1])


def best_first(moves: Floats, features: Indexes, levels: Floats, merits: Floats) -> Floats:
    """Copies of each row's move that take ever more of `levels`, in order of merit. A merit of -inf is never taken."""
    rank = np.argsort(np.argsort(-merits.round(9), axis=1, kind="stable"), axis=1)
    sizes = np.unique(np.geomspace(min(2, len(features)), len(features), 8).round())
    taken = (rank[:, None] < sizes[None, :, None]) & (merits > -np.inf)[:, None]
    copies = np.repeat(moves[:, None], len(sizes), axis=1)
    copies[:, :, features] = np.where(taken, levels[:, None], moves[:, None, features])
    return copies
