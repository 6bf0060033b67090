"""A first pass over the subgroup columns: which labels may be named, and which occur together."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from evidence.records import field_rows
from evidence.records.data_spec import GROUP_LIMIT
from evidence.records.field_rows import FieldRows
from evidence.records.labels import NOT_RECORDED
from evidence.records.observations import Observation
from evidence.records.rare_labels import OVERLAP, SMALLEST_COUNT, safe_names
from flows.audits.field.chunks import FURTHER, by_value, plain, text
from flows.audits.field.scope import Days, Scope, cell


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

    def patients(self, per_row: float) -> Counter[str]:
        """Exact below `SMALLEST_COUNT`. Rows without an id may be one person's, and count only if no row has one."""
        found = Counter({value: len(ids) for value, ids in self._patients.items()})
        return found if found.total() else Counter({value: int(rows * per_row) for value, rows in self.rows.items()})


class Labels:
    """The labels of all the rows that a window's audit reads, and of its reference."""

    def __init__(self, rows: FieldRows, scope: Scope, reference: Days | pa.RecordBatch | None) -> None:
        self._columns = scope.subgroups
        self._pairs: dict[tuple[str, str], set[tuple[str, str]]] = {
            pair: set() for pair in combinations(scope.subgroups, 2)
        }
        columns = [field_rows.PATIENT, *map(field_rows.group, scope.subgroups)]
        sides: list[tuple[Iterable[pa.RecordBatch], float]] = [
            (rows.read(columns, *days), scope.patients_per_row)
            for days in ((scope.earliest, scope.until), reference)
            if isinstance(days, tuple)
        ]
        if isinstance(reference, pa.RecordBatch):  # the rare labels of test data are unnamed already
            sides.append(([reference], 1))
        counted = [(self._count(side), per_row) for side, per_row in sides if scope.subgroups]
        self.names = {name: _names([(side[name], per_row) for side, per_row in counted]) for name in scope.subgroups}

    def cells(self) -> Iterator[Observation]:
        """For each two columns, the labels that share a row, which shows where wards lie within sites."""
        for columns, pairs in self._pairs.items():
            first, second = (self.names[column] for column in columns)
            named = {(first.get(one, FURTHER), second.get(other, FURTHER)) for one, other in pairs}
            yield cell(OVERLAP, OVERLAP, item=json.dumps([columns, sorted(named)]))

    def _count(self, batches: Iterable[pa.RecordBatch]) -> dict[str, Holders]:
        holders = {column: Holders() for column in self._columns}
        for batch in filter(len, batches):
            present = [column for column in holders if field_rows.group(column) in batch.schema.names]
            labels = {column: text(batch[field_rows.group(column)]).fill_null(NOT_RECORDED) for column in present}
            for column, values in labels.items():
                holders[column].add(values, batch)
            for first, second in combinations(present, 2):
                both = pa.table([labels[first], labels[second]], ["a", "b"]).group_by(["a", "b"]).aggregate([])
                self._pairs[first, second].update(zip(both["a"].to_pylist(), both["b"].to_pylist(), strict=True))
        return holders


def _names(sides: list[tuple[Holders, float]]) -> Mapping[str, str]:
    """For the commonest labels. One patient may be in the feed and the reference, so the two are not added up."""
    rows, patients = Counter[str](), Counter[str]()
    for side, per_row in sides:
        rows, patients = rows + side.rows, patients | side.patients(per_row)
    commonest = sorted(rows, key=lambda label: (label != NOT_RECORDED, -rows[label], label))[:GROUP_LIMIT]
    return safe_names({label: patients[label] for label in commonest})
