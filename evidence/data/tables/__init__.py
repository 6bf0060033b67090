"""Tables as people save them: delimited text, gzip of it, Parquet and Excel, told apart by their bytes."""

from evidence.data.tables.formats import read_table, read_unfamiliar
from evidence.data.tables.table import Column, MissingColumnError, Table

__all__ = ["Column", "MissingColumnError", "Table", "read_table", "read_unfamiliar"]
