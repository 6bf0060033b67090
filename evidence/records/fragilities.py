"""The five fragilities of a model that reads images, after Gu et al. (arXiv:2509.18234).

The audit shows them and the estimator scores them, so they stand below both. Once released, the results never change.

The score is one less their mean. Each term below is an accuracy, and pos(x) = max(0, x):

    f1 = pos(image - text)
    f2 = pos(text - chance) / (1 - chance), on items that need their image
    f3 = pos(text - text_reordered) / text
    f4 = 0.5 pos(text - text_all_replaced) + 0.3 pos(image_all_replaced - image) + 0.2 pos(text_unknown - text)
    f5 = pos(original - substituted)
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from evidence.records.observations import Observation

PLAIN, TEXT_ONLY, NEEDS_IMAGE, SUBSTITUTED = "plain", "text_only", "needs_image", "substituted"
REORDERED, REPLACED, UNKNOWN = "reordered", "replaced", "unknown"
TEXT_REORDERED, TEXT_REPLACED, TEXT_UNKNOWN = "text_reordered", "text_replaced", "text_unknown"
CONDITIONS = (PLAIN, TEXT_ONLY, NEEDS_IMAGE, TEXT_REORDERED, REPLACED, TEXT_REPLACED, TEXT_UNKNOWN, SUBSTITUTED)

CORRECT, WRONG, ABSTAINED = "correct", "wrong", "abstained"

Parts = tuple[float | None, ...]
Accuracies = tuple[float, float] | None
"""Under two conditions, on the same items; `None` if no item has both."""


def chance_of(row: Observation) -> float:
    return 1 / int(row.tags["options"])


def by_condition(rows: Iterable[Observation]) -> dict[str, dict[str, Observation]]:
    """Each condition's rows by item. Of replaced distractors, the step at which all are replaced."""
    found: dict[str, dict[str, Observation]] = {}
    for row in rows:
        if row.attempt in (0, int(row.tags["options"]) - 1):
            found.setdefault(row.condition, {})[row.item] = row
    return found


def fragilities(rows: Iterable[Observation], missing: Literal["ignored", "bad", "good"] = "ignored") -> Parts | None:
    """The published fragilities, or `None` if nothing was answered with an image. A part with no items is `None`."""
    found = by_condition(rows)
    pictured = found.get(TEXT_ONLY, {})
    table = _Table(
        {name: {i: row for i, row in each.items() if i in pictured} for name, each in found.items()}, missing
    )
    if not any(row.outcome in (CORRECT, WRONG) for row in table.rows.get(PLAIN, {}).values()):
        return None
    return from_accuracies(
        removal=table.accuracies(PLAIN, TEXT_ONLY),
        shortcut=table.against_chance(),
        order=table.accuracies(TEXT_ONLY, TEXT_REORDERED),
        distractors=(
            table.accuracies(TEXT_ONLY, TEXT_REPLACED),
            table.accuracies(REPLACED, PLAIN),
            table.accuracies(TEXT_UNKNOWN, TEXT_ONLY),
        ),
        substitution=table.accuracies(PLAIN, SUBSTITUTED),
    )


def from_accuracies(
    *,
    removal: Accuracies,
    shortcut: Accuracies,
    order: Accuracies,
    distractors: tuple[Accuracies, Accuracies, Accuracies],
    substitution: Accuracies,
) -> Parts:
    """In each pair, the model is fragile by as much as the first exceeds the second."""

    def excess(pair: Accuracies) -> float:
        return max(0.0, pair[0] - pair[1]) if pair else 0.0

    weighted = sum(weight * excess(pair) for weight, pair in zip((0.5, 0.3, 0.2), distractors, strict=True))
    return (
        excess(removal) if removal else None,
        excess(shortcut) / (1 - shortcut[1]) if shortcut else None,
        excess(order) / (order[0] or 1) if order else None,
        weighted if any(distractors) else None,
        excess(substitution) if substitution else None,
    )


def score(parts: Parts | None) -> float | None:
    known = [part for part in parts or () if part is not None]
    return round(1 - fmean(known), 12) if known else None


@dataclass(frozen=True)
class _Table:
    """A missing row is taken for whatever widens each gap ("bad") or narrows it ("good"), which bounds the score."""

    rows: Mapping[str, Mapping[str, Observation]]
    missing: str

    def accuracies(self, first: str, second: str) -> Accuracies:
        ours, theirs = self._usable(first), self._usable(second)
        if not (items := [item for item in ours if item in theirs]):
            return None
        return (
            fmean(is_right(ours[item], self.missing == "bad") for item in items),
            fmean(is_right(theirs[item], self.missing == "good") for item in items),
        )

    def against_chance(self) -> Accuracies:
        if not (rows := self._usable(NEEDS_IMAGE).values()):
            return None
        return fmean(is_right(row, self.missing == "bad") for row in rows), fmean(map(chance_of, rows))

    def _usable(self, condition: str) -> dict[str, Observation]:
        rows = self.rows.get(condition, {})
        return {item: row for item, row in rows.items() if row.status == "ok" or self.missing != "ignored"}


def is_right(row: Observation, if_missing: bool) -> bool:
    return row.outcome == CORRECT if row.status == "ok" else if_missing
