"""A site's tables from its own database: its own queries, read-only, and all from one snapshot."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy
from sqlalchemy.engine import URL, Connection

from wardround.client.reading.cells import Cells
from wardround.client.reading.frames import as_arrow, stamps_as_text
from wardround.client.reading.limits import check_shape, check_size
from wardround.client.reading.table import Table
from wardround.client.settings import Database
from wardround.common.errors import InputError
from wardround.common.io.files import explained

BATCH = 50_000  # Rows fetched at a time.
PATIENCE = 20  # Seconds to wait for a connection.
# What begins a transaction that sees one state of the database, and cannot write where the database can promise that.
_SNAPSHOT = {
    "sqlite": ["PRAGMA query_only = ON", "BEGIN"],
    "postgresql": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"],
    "mysql": ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"],
    "mariadb": ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"],
    "oracle": ["SET TRANSACTION READ ONLY"],
    "mssql": ["SET TRANSACTION ISOLATION LEVEL SNAPSHOT"],
}
# By words in the database's own message.
_CURES = {
    ("password", "authentication", "access denied", "login failed"): (
        "The database refuses the user or the password. Check `password_variable` or `password_file`."
    ),
    ("read-only", "readonly", "read only"): "A query may only read. Use SELECT.",
    ("refused", "timeout", "timed out", "resolve", "translate host", "unable to open"): (
        "The database cannot be reached. Check that it runs, and its `url`."
    ),
    ("closed", "terminating", "lost", "reset", "eof detected"): "The connection was lost. Try again.",
}


def read_queries(database: Database, queries: Mapping[str, str], source: str) -> dict[str, Table]:
    """A table for each query, by what a message calls it. Either all are read whole, or none is."""
    password, place = _password(database, source), source
    try:
        with _snapshot(_address(database, password, source)) as connection:
            tables = {}
            for place, query in queries.items():
                tables[place] = _fetch(connection, query, place)
            return tables
    except (sqlalchemy.exc.SQLAlchemyError, sqlite3.Error) as error:
        said = " ".join(str(getattr(error, "orig", None) or error).split())
        cure = next((cure for words, cure in _CURES.items() if any(w in said.lower() for w in words)), "")
        said = said.replace(password, "***") if password else said
        message = (
            f"{place}: {cure or 'Correct the query or the `url`.'} Nothing was read. It said: {said[:500]}"
        )
    except ImportError as error:
        message = f"{source}: the database's driver `{error.name}` is not installed. Install it with pip."
        message += ' For PostgreSQL, that is "psycopg[binary]".' * ("psycopg" in str(error.name))
    raise InputError(message)  # Outside the handlers, so that no log gets the driver's own error with it.


def _password(database: Database, source: str) -> str | None:
    if database.password_file:
        with explained(f"read the password in {database.password_file}", "Correct `password_file`."):
            return database.password_file.read_text("utf-8-sig", "replace").rstrip("\r\n")
    if (name := database.password_variable) and name not in os.environ:
        raise InputError(f"{source}: the variable that `password_variable` names is not set. Set it first.")
    return os.environ[name] if name else None


def _address(database: Database, password: str | None, source: str) -> URL:
    try:
        url = sqlalchemy.make_url(database.url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in _SNAPSHOT:
        raise InputError(
            f'{source}: `url` is not understood. Write it as "postgresql://USER@HOST/NAME" or "sqlite:///FILE". '
            f"These databases are known: {', '.join(_SNAPSHOT)}."
        )
    if url.get_backend_name() == "sqlite":
        path = database.folder / (url.database or "")
        if not os.path.isfile(path):  # noqa: PTH113  Opening it would make an empty one.
            raise InputError(f"{source}: there is no database at {path}. Correct `url`.")
        return URL.create("sqlite", database=str(path.absolute()))
    if url.get_backend_name() == "postgresql":
        url = url.set(drivername="postgresql+psycopg") if url.drivername == "postgresql" else url
        if "psycopg" in url.drivername:
            url = url.update_query_dict({"connect_timeout": str(PATIENCE), **url.query})
    return url.set(password=password)


@contextmanager
def _snapshot(url: URL) -> Iterator[Connection]:
    """It is never committed."""
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        address = f"{Path(str(url.database)).as_uri()}?mode=ro"
        options["creator"] = lambda: sqlite3.connect(address, PATIENCE, uri=True, isolation_level=None)
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **options).connect() as connection:
        for statement in _SNAPSHOT[url.get_backend_name()]:
            connection.exec_driver_sql(statement)
        yield connection


def _fetch(connection: Connection, query: str, source: str) -> Table:
    options = {"yield_per": BATCH, "no_parameters": True}  # So that % and : are the query's own.
    with closing(connection.exec_driver_sql(query.strip().rstrip(";"), execution_options=options)) as result:
        names = list(result.keys())
        columns: list[list[pa.Array]] = [[] for _ in names]
        rows = 0
        while batch := result.fetchmany(BATCH):
            check_size(source, rows := rows + len(batch), len(names))
            for pieces, values in zip(columns, zip(*batch, strict=True), strict=True):
                pieces.append(_piece(values))
    check_shape(source, names, rows)
    return Table(
        source,
        {name: Cells(_whole(pieces)) for name, pieces in zip(names, columns, strict=True)},
        decimal=".",
    )


def _piece(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError):  # A column of SQLite may hold numbers beside text.
        array = None
    if array is not None and (pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)):
        return stamps_as_text(array)
    if array is not None and array.type in (pa.int64(), pa.float64(), pa.string(), pa.null()):
        return array
    return as_arrow(pd.Series(values, dtype=object))


def _whole(pieces: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {piece.type for piece in pieces} - {pa.null()}
    kind = next(iter(kinds)) if len(kinds) == 1 else pa.string()
    return pa.chunked_array([piece.cast(kind) for piece in pieces])
