"""The answer to a SQL query, piece by piece. The address may hold a password, so no message repeats it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Engine, NullPool, create_engine, exc, make_url

from evidence.data.tables.table import Column, Origin, Table, assemble, check_size, encode
from evidence.errors import InputError

NAME = "the query"
PIECE_ROWS = 20_000

_SELECT = re.compile(r"(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+(?:select|with)\b", re.IGNORECASE | re.DOTALL)
_READ_ONLY = {"sqlite": "PRAGMA query_only = ON"} | dict.fromkeys(
    ("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"
)


def read_query(url: str, query: str, setting: str) -> Iterator[Table]:
    """A query's rows, piece by piece.

    Nothing is committed, and where the database can be told to, it refuses to write. `setting` holds the URL.
    """
    if not _SELECT.match(query):
        raise InputError(NAME, "it does not begin with SELECT or WITH", "Give one statement that only reads.")
    place, first = setting, 1
    try:
        with _engine(url, setting).connect() as connection:
            place = NAME
            if statement := _READ_ONLY.get(connection.dialect.name):
                connection.exec_driver_sql(statement)
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            with streaming.exec_driver_sql(query.strip().removesuffix(";")) as result:
                check_size(NAME, columns=len(names := list(result.keys())))
                for rows in result.partitions(PIECE_ROWS):
                    origin = Origin(NAME, "row", np.arange(first, first := first + len(rows)))
                    columns = zip(names, zip(*rows, strict=True), strict=True)
                    yield assemble(origin, [_column(origin, *each) for each in columns])
    except exc.SQLAlchemyError as error:
        said = str(getattr(error, "orig", "")).partition("\n")[0] or None
        if place == NAME:
            raise InputError(NAME, "the database refused it", "Give one statement that only reads.", said) from None
        raise InputError(place, "the database cannot be opened", "Check the URL and the server.", said) from None


def _engine(address: str, setting: str) -> Engine:
    try:
        url = make_url(address)
        # SQLite would make an empty one.
        if url.get_backend_name() == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
            raise InputError(setting, "there is no such SQLite file", "Write it as sqlite:////path/to/file.db.")
        patience = {"connect_timeout": 10} if url.get_backend_name() == "postgresql" else {}
        return create_engine(url, hide_parameters=True, poolclass=NullPool, connect_args=patience)
    except (exc.ArgumentError, ValueError):
        remedy = "Write it for SQLAlchemy, as postgresql://user@host/database."
        raise InputError(setting, "this is not the URL of a known kind of database", remedy) from None
    except ImportError as error:
        raise InputError(setting, f"the driver `{error.name}` is absent", "Install it beside vigil.") from None


def _column(origin: Origin, name: str, values: Sequence[Any]) -> Column:
    texts = [None if each is None else each.hex() if isinstance(each, bytes) else str(each) for each in values]
    stored = not any(isinstance(each, str) for each in values)
    return encode(origin, name, pa.array(texts, pa.large_string()), stored)
