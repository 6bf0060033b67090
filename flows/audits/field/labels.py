"""A first pass over the subgroup columns: which labels may be named."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from itertools import filterfalse

import pyarrow as pa
import pyarrow.compute as pc

from evidence.records import digest, field_rows
from evidence.records.column_names import fold
from evidence.records.data_spec import GROUP_LIMIT
from evidence.records.field_reasons import LABELS
from evidence.records.field_rows import FieldRows
from evidence.records.labels import NOT_RECORDED
from evidence.records.observations import Observation
from evidence.records.rare_labels import SMALLEST_COUNT, is_unnamed, safe_names
from flows.audits.field.chunks import by_value, plain, text
from flows.audits.field.scope import Days, Scope, cell

_UNLISTED = "unlisted group"


class Holders:
    """For each value of a column, its rows and the first few of its patients."""

    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()
        self._patients: dict[str, set[Hashable]] = defaultdict(set)

    def add(self, values: pa.Array, batch: pa.RecordBatch, only: Container[str] | None = None) -> None:
        named = field_rows.PATIENT in batch.schema.names
        for value, rows in by_value(values):
            if only is not None and value not in only:
                continue
            self.rows[value] += len(rows)
            if named and len(known := self._patients[value]) < SMALLEST_COUNT:
                ids = pc.unique(plain(batch[field_rows.PATIENT].take(rows)).drop_null())
                known.update(ids[:SMALLEST_COUNT].to_pylist())

    def patients(self, *, one_row_each: bool) -> Counter[str]:
        """Exact below `SMALLEST_COUNT`. Rows without an id may all be one person's, however many there are."""
        found = Counter({value: len(ids) for value, ids in self._patients.items()})
        return self.rows if one_row_each and not found.total() else found


class Labels:
    """The labels of all the rows that a window's audit reads, and of its reference."""

    def __init__(self, rows: FieldRows, scope: Scope, reference: Days | pa.RecordBatch | None) -> None:
        self._scope, columns = scope, [field_rows.PATIENT, *map(field_rows.group, scope.subgroups)]
        sides: list[tuple[Iterable[pa.RecordBatch], bool]] = [
            (rows.read(columns, *days), scope.one_row_per_patient)
            for days in ((scope.earliest, scope.until), reference)
            if isinstance(days, tuple)
        ]
        if isinstance(reference, pa.RecordBatch):  # the rare labels of test data are unnamed already
            sides.append(([reference], True))
        counted = [(self._count(side), one_row_each) for side, one_row_each in sides if scope.subgroups]
        self.names = {name: self._names(name, counted) for name in scope.subgroups}

    def cell(self) -> Observation:
        """The groups that have a name, whether or not the window has rows of them."""
        named = {column: sorted(filterfalse(is_unnamed, each.values())) for column, each in self.names.items()}
        return cell(LABELS, LABELS, item=json.dumps(named))

    def _count(self, batches: Iterable[pa.RecordBatch]) -> dict[str, Holders]:
        holders = {column: Holders() for column in self._scope.subgroups}
        for batch in filter(len, batches):
            for column, each in holders.items():
                if field_rows.group(column) in batch.schema.names:
                    each.add(text(batch[field_rows.group(column)]).fill_null(NOT_RECORDED), batch)
        return holders

    def _names(self, column: str, sides: list[tuple[dict[str, Holders], bool]]) -> Mapping[str, str]:
        """For the commonest labels. One patient may be in the feed and the reference, so the two are not added up."""
        rows, patients, unproven = Counter[str](), Counter[str](), Counter[str]()
        for side, one_row_each in sides:
            found = side[column].patients(one_row_each=one_row_each)
            rows, patients = rows + side[column].rows, patients | found
            unproven |= Counter() if found.total() else side[column].rows
        commonest = sorted(rows, key=lambda label: (label != NOT_RECORDED, -rows[label], label))[:GROUP_LIMIT]
        listed = {
            fold(label) for name, each in self._scope.labels.items() if fold(name) == fold(column) for label in each
        }
        counts = {label: SMALLEST_COUNT if fold(label) in listed else patients[label] for label in commonest}
        unlisted = {
            label: f"{_UNLISTED} {stand_in(self._scope, label)}"
            for label, count in counts.items()
            if count < SMALLEST_COUNT <= unproven[label] and label != NOT_RECORDED and not is_unnamed(label)
        }
        return safe_names({label: count for label, count in counts.items() if label not in unlisted}) | unlisted


def stand_in(scope: Scope, label: str) -> str:
    """The same in every audit, so that a problem of another group is still news."""
    return digest(scope.secret, label)[:8]


def is_unlisted(label: str) -> bool:
    return label.startswith(_UNLISTED)
