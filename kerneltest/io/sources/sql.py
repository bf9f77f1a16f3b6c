"""A table or a view of a database, read in one read-only transaction. Only the catalogue's own names reach SQL."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import Array
from kerneltest.io.nested import Path, objects_among
from kerneltest.io.recent import HOUR, window_start
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source, choose_table
from kerneltest.settings import Recent


def identifier(*names: str) -> str:
    """Return the names quoted for SQL and joined by dots, as in "schema"."table"."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


@dataclass(frozen=True)
class Database:
    """An open connection, whatever its driver."""

    label: str
    # This runs a query.
    stream: Callable[[str], pa.RecordBatchReader]
    # This turns the driver's failures into InputErrors.
    reading: Callable[[], AbstractContextManager[None]]

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.reading(), self.stream(query) as reader:
            return list(zip(*(column.to_pylist() for column in reader.read_all().columns)))

    def choose(self, wanted: str | None, catalogue: str) -> tuple[Any, ...]:
        """Return the catalogue's row for the wanted table, or for the only one.

        `catalogue` is a query. Each of its rows begins with a table's schema, its name, and whether that name alone
        finds it.
        """
        rows = self.rows(catalogue)
        full = {f"{row[0]}.{row[1]}": row for row in rows}
        known = {row[1] if row[2] else name: row for name, row in full.items()}
        if wanted in full and wanted not in known:
            return full[wanted]
        return known[choose_table(self.label, "table", wanted, sorted(known))]


def recent_rows(database: Database, table: str, times: Mapping[str, tuple[str, bool]], recent: Recent | None) -> str:
    """Return the SQL after FROM that gives a table's recent rows, and those that have no time.

    `times` has the SQL of each column of dates or times, and whether it has a zone. The bounds are plain comparisons
    with that column, which an index or a partition can answer.
    """
    if not recent or not (name := Source(database.label, list(times)).find(recent.column)):
        return table
    column, zoned = times[name]

    def between(low: float, high: float) -> str:
        conditions = ["true"]
        for sign, seconds in ((">=", low), ("<", high)):
            # A bound beyond the years 1 to 9999 is left out.
            with suppress(OverflowError):
                written = datetime(1970, 1, 1) + timedelta(seconds=seconds)
                conditions.append(
                    f"{column} {sign} " + (f"TIMESTAMPTZ '{written}+00'" if zoned else f"TIMESTAMP '{written}'")
                )
        return " AND ".join(conditions)

    def latest_before(edge: float) -> float:
        query = f"SELECT extract(epoch FROM max({column}))::float8 FROM {table} WHERE {between(-math.inf, edge)}"
        ((latest,),) = database.rows(query)
        return -math.inf if latest is None else latest

    def times_in(low: float, high: float) -> Array:
        hours = f"SELECT DISTINCT floor(extract(epoch FROM {column})::float8 / {HOUR})"
        return HOUR * np.array(database.rows(f"{hours} FROM {table} WHERE {between(low, high)}"), float).ravel()

    if not math.isfinite(start := window_start(recent, latest_before, times_in)):
        return table
    return f"(SELECT * FROM {table} WHERE {between(start, recent.until)} OR {column} IS NULL) AS recent_rows"


class SqlSource(Source):
    def __init__(
        self, database: Database, name: str | None, table: str, columns: Mapping[Path, str], scratch: Scratch
    ) -> None:
        """Make a source in which `table` is the SQL that follows FROM, and `columns` holds each column's SQL."""
        label, names = f"{database.label}#{name}" if name else database.label, list(map(".".join, columns))
        super().__init__(label, names, decimal=".", objects=objects_among(columns))
        self.database, self.table, self.scratch = database, table, scratch
        self.columns = dict(zip(names, columns.values()))

    def query(self, names: Sequence[str]) -> str:
        return f"SELECT {', '.join(self.columns[name] for name in names)} FROM {self.table}"

    def read(self, names: Sequence[str]) -> Raw:
        with self.database.reading(), self.database.stream(self.query(names)) as reader:
            schema = pa.schema(zip(names, reader.schema.types))
            return self.scratch.keep(schema, (batch.rename_columns(names) for batch in reader))


def adbc_database(label: str, connect: Callable[[], Any], reading: Any, scratch: Scratch) -> tuple[Database, Any]:
    """Connect through an ADBC driver. Return the database, and its cursor for statements that give no rows.

    `reading` is the `File.reading` that turns the driver's failures into InputErrors.
    """
    from adbc_driver_manager import Error

    with reading("", Error):
        connection = connect()
        cursor = connection.cursor()

    @scratch.cleanup.callback
    def close() -> None:
        # A connection that is lost has been reported already.
        for resource in (cursor, connection):
            with suppress(Error, OSError):
                resource.close()

    def stream(query: str) -> pa.RecordBatchReader:
        cursor.execute(query)
        return cursor.fetch_record_batch()

    return Database(label, stream, partial(reading, "", Error)), cursor
