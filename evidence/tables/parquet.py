"""Parquet files."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evidence.errors import InputError
from evidence.records import Source
from evidence.tables.table import Column, Origin, Table, assemble, check_size, encode


def read_parquet(source: Source) -> Table:
    try:
        metadata = pq.read_metadata(pa.BufferReader(source.data))
        check_size(source.name, rows=metadata.num_rows, columns=metadata.num_columns)
        size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
        check_size(source.name, size=size)
        # As a dictionary, a long text that many rows repeat is held once.
        paths = [metadata.schema.column(n).path for n in range(metadata.num_columns)]
        table = pq.ParquetFile(
            pa.BufferReader(source.data), read_dictionary=paths, page_checksum_verification=True
        ).read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(source.name, "this Parquet file is damaged or cut short", "Export it again.") from None
    origin = Origin(source.name, "row", np.arange(1, table.num_rows + 1))
    return assemble(origin, [column_of(origin, *each) for each in zip(table.column_names, table.columns, strict=True)])


def column_of(origin: Origin, name: str, chunks: pa.ChunkedArray) -> Column:
    cells = chunks.combine_chunks()
    kind = cells.type
    if pa.types.is_floating(kind):
        cells = _floats(cells)
    text = pa.large_string()
    try:
        cells = cells.cast(pa.dictionary(pa.int32(), text) if pa.types.is_dictionary(kind) else text)
    except pa.ArrowException:
        place = f"{origin.name}, column `{name}`"
        raise InputError(place, "its cells are not single numbers or texts", "Flatten or remove it.") from None
    return encode(origin, name, cells, stored=pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _floats(cells: pa.Array) -> pa.Array:
    """In the type whose text reads back as the same number: a long id is otherwise written with an exponent."""
    numbers = cells.cast(pa.float64())
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    # An id is positive, and an integer would drop the sign of -0.0.
    if pc.any(pc.less_equal(numbers, 0)).as_py():
        return numbers
    try:
        return numbers.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
