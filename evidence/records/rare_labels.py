"""Subgroup labels that few patients hold, which never leave the workspace.

Such a label may be a name typed into the wrong cell, or a rare disease. Its group stays a group, and is measured and
judged like any other, under a name such as "unnamed group 2".
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from evidence.records.labels import NOT_RECORDED
from evidence.records.observations import Slot

SMALLEST_COUNT = 10
"""Fewer patients than this are neither named nor counted in what vigil publishes."""

_UNNAMED = re.compile(r"unnamed group \d+")

Row = TypeVar("Row", bound=Slot)


def is_unnamed(label: str) -> bool:
    return bool(_UNNAMED.fullmatch(label))


def roughly(count: int) -> str:
    """A count's order of magnitude. An exact one, less that of the day before, would be a small one."""
    return f"fewer than {SMALLEST_COUNT}" if count < SMALLEST_COUNT else f"at least {10 ** (len(str(count)) - 1):,}"


def safe_names(patients: Mapping[str, int]) -> dict[str, str]:
    """What to call each label of one column, given how many patients hold it. Rare ones are numbered in that order."""
    rare = [label for label, count in patients.items() if count < SMALLEST_COUNT or is_unnamed(label)]
    rare = [label for label in rare if label != NOT_RECORDED]
    return {label: label for label in patients} | {label: f"unnamed group {n}" for n, label in enumerate(rare, 1)}


def safe_labels(labels: Sequence[str], patients: Iterable[Hashable]) -> tuple[str, ...]:
    """A column of labels with the rare ones replaced. `patients` says whose each row is."""
    holders: dict[str, set[Hashable]] = defaultdict(set)
    for label, patient in zip(labels, patients, strict=True):
        if len(holders[label]) < SMALLEST_COUNT:
            holders[label].add(patient)
    names = safe_names({label: len(each) for label, each in holders.items()})
    return tuple(names[label] for label in labels)


def with_safe_labels(rows: Sequence[Row], columns: Iterable[str]) -> list[Row]:
    """The rows with the rare labels in these columns replaced. A cluster counts as a patient."""
    tags = [dict(row.tags) for row in rows]
    for column in columns:
        tagged = [n for n, row in enumerate(rows) if column in row.tags]
        labels = safe_labels([tags[n][column] for n in tagged], [rows[n].cluster for n in tagged])
        for n, label in zip(tagged, labels, strict=True):
            tags[n][column] = label
    return [_tagged(row, each) for row, each in zip(rows, tags, strict=True)]


def labelled_like(rows: Sequence[Row], others: Sequence[Slot], columns: Sequence[str]) -> list[Row]:
    """A baseline's rows under the candidate's labels, as earlier releases stored rare labels as written.

    A row that the candidate lacks keeps a label only if the candidate has that label too.
    """
    twins = {other.probe: other.tags for other in others}
    named = {tag for tags in twins.values() for tag in tags.items() if not is_unnamed(tag[1])}

    def tags(row: Row) -> dict[str, str]:
        own = {key: label for key, label in row.tags.items() if key not in columns or (key, label) in named}
        return own | {key: label for key, label in twins.get(row.probe, {}).items() if key in columns}

    return [_tagged(row, tags(row)) for row in rows]


def _tagged(row: Row, tags: dict[str, str]) -> Row:
    return row if row.tags == tags else row.model_copy(update={"tags": tags})
