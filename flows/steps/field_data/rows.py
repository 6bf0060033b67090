"""Reading a version's rows back."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import select

from evidence.column_names import fold
from evidence.errors import IntegrityError, ServiceError
from evidence.field_rows import ID, OUTCOME, PATIENT, TIME, feature, group
from evidence.schema.field import batches, parts
from flows.steps.field_data.catalogue import Holdings, Kind, Part, columns_of, live_parts
from flows.steps.field_data.store import MOMENT, TEXT, overwritten_in, read_part
from flows.steps.site import Site


class StoredRows:
    """The `FieldRows` of one version."""

    def __init__(self, site: Site, model: str, version: str) -> None:
        hashes = select(batches.c.hash).filter_by(model=model, version=version).order_by(batches.c.number)
        with site.database.writing() as connection:  # so that no batch lands between the two
            self._parts = live_parts(connection, model, version)
            self.batches: Sequence[str] = list(connection.scalars(hashes))
        self._site, self._kinds = site, columns_of(self._parts)
        self._spellings: dict[tuple[str, str], str] = {}
        self.holdings = Holdings.of(self._parts)
        self.columns: Collection[str] = set(self._kinds)
        self.orphans, self.corrections = self.holdings.orphans, self.holdings.corrections

    @cached_property
    def overwritten(self) -> int:
        return sum(
            overwritten_in(self._open(part, [OUTCOME])) if part.format == 1 else part.overwritten
            for part in self._parts
            if part.corrections
        )

    def read(self, columns: Sequence[str], since: date, until: date) -> Iterator[pa.RecordBatch]:
        for part in self._parts:
            if part.waiting or part.last < since or until < part.first:
                continue
            table = self._open(part, [name for name in part.columns if name in {*columns, TIME}])
            if part.first < since or until < part.last:
                days = table[TIME].cast(pa.timestamp("ms")).cast(pa.date32())
                table = table.filter(pc.and_(pc.greater_equal(days, since), pc.less_equal(days, until)))
            if len(table):
                yield pa.record_batch([self._column(table, name) for name in columns], names=list(columns))

    def _open(self, part: Part, columns: Sequence[str]) -> pa.Table:
        try:
            return read_part(self._site, part, columns)
        except IntegrityError:
            with self._site.database.reading() as connection:
                if connection.scalar(select(parts.c.key).filter_by(key=part.file.key)):
                    raise
            raise ServiceError("Field rows were replaced or erased while they were read.\nRun it again.") from None

    def _column(self, table: pa.Table, name: str) -> pa.Array:
        if name not in table.column_names:
            return pa.nulls(len(table), _type_of(name, self._kinds.get(name)))
        cells = table[name].combine_chunks()
        if name.startswith(group("")):
            # One batch may write `F` and another `f`.
            encoded = cells.dictionary_encode()
            names = [self._spellings.setdefault((name, fold(each)), each) for each in encoded.dictionary.to_pylist()]
            return pa.array(names, TEXT).take(encoded.indices)
        return cells.cast(TEXT) if name == ID else cells


def _type_of(name: str, kind: Kind | None) -> pa.DataType:
    fixed = {TIME: MOMENT, OUTCOME: pa.bool_(), PATIENT: pa.uint64()}
    return fixed.get(name, pa.float64() if kind == "number" or (not kind and name.startswith(feature(""))) else TEXT)
