"""A table or a view of a database, read in one read-only transaction. Only the catalogue's own names reach SQL."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source, choose_table
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings


def identifier(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


@dataclass(frozen=True)
class Database:
    label: str
    # Runs a query.
    stream: Callable[[str], pa.RecordBatchReader]
    # Turns the driver's failures into InputErrors.
    reading: Callable[[], AbstractContextManager[None]]

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.reading(), self.stream(query) as reader:
            return list(zip(*(column.to_pylist() for column in reader.read_all().columns)))

    def choose(self, wanted: str | None, catalogue: str) -> tuple[Any, ...]:
        """`catalogue` lists each table's schema, its name, and whether that name alone finds it. Returns its row."""
        rows = self.rows(catalogue)
        full = {f"{row[0]}.{row[1]}": row for row in rows}
        known = {row[1] if row[2] else name: row for name, row in full.items()}
        if wanted in full and wanted not in known:
            return full[wanted]
        return known[choose_table(self.label, "table", wanted, sorted(known))]


class SqlSource(Source):
    def __init__(
        self, database: Database, name: str | None, table: str, columns: Mapping[str, str], scratch: Scratch
    ) -> None:
        """`table` is what follows FROM, and `columns` holds the expression for each column."""
        super().__init__(f"{database.label}#{name}" if name else database.label, list(columns), decimal=".")
        self.database, self.table, self.columns, self.scratch = database, table, columns, scratch

    def query(self, names: Sequence[str]) -> str:
        return f"SELECT {', '.join(self.columns[name] for name in names)} FROM {self.table}"

    def read(self, names: Sequence[str]) -> Raw:
        with self.database.reading(), self.database.stream(self.query(names)) as reader:
            schema = pa.schema(zip(names, reader.schema.types))
            return self.scratch.keep(schema, (batch.rename_columns(names) for batch in reader))


def adbc_database(label: str, connect: Callable[[], Any], reading: Any, scratch: Scratch) -> tuple[Database, Any]:
    """With the cursor, for statements that give no rows."""
    from adbc_driver_manager import Error

    with reading("", Error):
        connection = connect()
        cursor = connection.cursor()

    @scratch.cleanup.callback
    def close() -> None:
        # A connection that is lost has been reported already.
        for own in (cursor, connection):
            with suppress(Error, OSError):
                own.close()

    def stream(query: str) -> pa.RecordBatchReader:
        cursor.execute(query)
        return cursor.fetch_record_batch()

    return Database(label, stream, partial(reading, "", Error)), cursor


class _SqliteSource(SqlSource):
    """Each cell has a type of its own, so all are read as text. The driver takes its types from the first row."""

    def read(self, names: Sequence[str]) -> Raw:
        first_row = ", ".join(["''"] * len(names))
        with (
            self.database.reading(),
            self.database.stream(f"SELECT {first_row} UNION ALL {self.query(names)}") as reader,
        ):
            schema = pa.schema(dict.fromkeys(names, pa.binary()))
            return self.scratch.keep(schema, _as_bytes(reader, names))


def _as_bytes(reader: pa.RecordBatchReader, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """A blob need not be text."""
    for index, batch in enumerate(reader):
        yield pa.record_batch([column.view(pa.binary()) for column in batch.columns], names)[0 if index else 1 :]


def _sqlite_text(name: str, declared: str) -> str:
    column = identifier(name)
    # quote() keeps every digit, which CAST does not.
    text = f"CASE typeof({column}) WHEN 'real' THEN quote({column}) ELSE CAST({column} AS TEXT) END"
    return (
        f"CASE {column} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {text} END" if "BOOL" in declared.upper() else text
    )


def open_sqlite(file: File, settings: ReadSettings, scratch: Scratch, name: str | None) -> Source:
    from adbc_driver_sqlite.dbapi import connect

    opening = partial(connect, f"{Path(file.path).as_uri()}?mode=ro")
    database, _ = adbc_database(file.label, opening, file.reading, scratch)
    catalogue = "SELECT 'main', name, 1 FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    table = identifier(database.choose(name, catalogue)[1])
    described = database.rows(f"PRAGMA table_xinfo({table})")
    columns = {row[1]: _sqlite_text(row[1], row[2] or "") for row in described if row[6] != 1}
    # An index that covers the columns would hand the rows over in its own order.
    return _SqliteSource(database, name, f"{table} NOT INDEXED", columns, scratch)


def open_duckdb(file: File, settings: ReadSettings, scratch: Scratch, name: str | None) -> Source:
    import duckdb

    with file.reading("DuckDB", duckdb.Error):
        connection = scratch.cleanup.enter_context(closing(duckdb.connect(file.path, read_only=True)))
        connection.execute("SET enable_progress_bar = false; BEGIN")

    def stream(query: str) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(connection.sql(query))

    database = Database(file.label, stream, partial(file.reading, "DuckDB", duckdb.Error))
    catalogue = (
        "SELECT table_schema, table_name, table_schema = 'main', table_catalog FROM information_schema.tables "
        "WHERE table_catalog = current_database()"
    )
    schema, chosen, _, catalog = database.choose(name, catalogue)
    table = identifier(catalog, schema, chosen)
    columns = {row[0]: identifier(row[0]) for row in database.rows(f"DESCRIBE {table}")}
    return SqlSource(database, name, table, columns, scratch)
