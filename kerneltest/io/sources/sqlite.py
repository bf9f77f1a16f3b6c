"""A table or a view in an SQLite file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source
from kerneltest.io.sources.sql import Database, SqlSource, adbc_database, identifier
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError


class _SqliteSource(SqlSource):
    """A table whose cells are all read as text, since in SQLite each cell has a type of its own.

    The driver takes its types from the first row, so a row of empty strings is put before the data.
    """

    def read(self, names: Sequence[str]) -> Raw:
        first_row = ", ".join(["''"] * len(names))
        with (
            self.database.reading(),
            self.database.stream(f"SELECT {first_row} UNION ALL {self.query(names)}") as reader,
        ):
            schema = pa.schema(dict.fromkeys(names, pa.binary()))
            return self.scratch.keep(schema, _as_bytes(reader, names))


def _as_bytes(reader: pa.RecordBatchReader, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yield the batches without the added first row, and as bytes, since a blob need not be text."""
    for index, batch in enumerate(reader):
        yield pa.record_batch([column.view(pa.binary()) for column in batch.columns], names)[0 if index else 1 :]


def _sqlite_text(name: str, declared: str) -> str:
    """Return the SQL that selects a column as text. `declared` is its type in the table's definition."""
    column = identifier(name)
    # quote() keeps every digit, which CAST does not.
    text = f"CASE typeof({column}) WHEN 'real' THEN quote({column}) ELSE CAST({column} AS TEXT) END"
    if "BOOL" in declared.upper():
        return f"CASE {column} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {text} END"
    return text


def _in_stored_order(database: Database, table: str) -> str:
    """Return the SQL after FROM that reads a table in its stored order.

    An index that covers the selected columns would otherwise hand the rows over in its own order.
    """
    # A table WITHOUT ROWID is stored in its primary key, and ignores NOT INDEXED.
    for _, index, _, origin, _ in database.rows(f"PRAGMA main.index_list({identifier(table)})"):
        if origin == "pk" and all(row[1] != -1 for row in database.rows(f"PRAGMA index_xinfo({identifier(index)})")):
            return f"main.{identifier(table)} INDEXED BY {identifier(index)}"
    return f"main.{identifier(table)} NOT INDEXED"


def _in_one_order(database: Database, cursor: Any, view: str) -> str:
    """Return the SQL after FROM that reads a view in one order, whichever columns are selected."""
    steps = [row[3] for row in database.rows(f"EXPLAIN QUERY PLAN SELECT * FROM {identifier(view)}")]
    loops = [step for step in steps if step.startswith(("SCAN ", "SEARCH "))]
    schema = database.rows("SELECT type, name, tbl_name, ifnull(sql, '') FROM sqlite_master")
    indexes = {name: table for kind, name, table, _ in schema if kind == "index"}
    used = [table for name, table in indexes.items() if any(f" INDEX {name} " in f"{loop} " for loop in loops)]
    source = f"main.{identifier(view)}"
    # A view of one table should keep that table's order. So the table is shadowed by a temporary view that avoids its
    # indexes, and the views are copied as temporary ones, which read from that. A view that cannot be copied so,
    # because it uses the rowid, is read as it is.
    if len(loops) == 1 and used:
        with suppress(InputError), database.reading():
            cursor.execute(
                f"CREATE TEMP VIEW {identifier(used[0])} AS SELECT * FROM {_in_stored_order(database, used[0])}"
            )
            for statement in (statement for kind, _, _, statement in schema if kind == "view"):
                cursor.execute(statement.replace("CREATE VIEW", "CREATE TEMP VIEW", 1))
            database.rows(f"SELECT * FROM temp.{identifier(view)} LIMIT 0")
            source = f"temp.{identifier(view)}"
    return f"(WITH whole_view AS MATERIALIZED (SELECT * FROM {source}) SELECT * FROM whole_view)"


def open_sqlite(file: File, settings: ReadSettings, scratch: Scratch, name: str | None) -> Source:
    from adbc_driver_sqlite.dbapi import connect

    opening = partial(connect, f"{Path(file.path).as_uri()}?mode=ro")
    database, cursor = adbc_database(file.label, opening, file.reading, scratch)
    catalogue = (
        "SELECT 'main', name, 1, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    )
    _, chosen, _, kind = database.choose(name, catalogue)
    described = database.rows(f"PRAGMA table_xinfo({identifier(chosen)})")
    # The last field is 1 for a virtual table's hidden columns.
    columns: dict[tuple[str, ...], str] = {
        (row[1],): _sqlite_text(row[1], row[2] or "") for row in described if row[6] != 1
    }
    table = _in_one_order(database, cursor, chosen) if kind == "view" else _in_stored_order(database, chosen)
    return _SqliteSource(database, name, table, columns, scratch)
