"""A table or a view in a DuckDB file."""

from contextlib import closing
from functools import partial

import pyarrow as pa

from kerneltest.io.nested import paths_in
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Source
from kerneltest.io.sources.sql import Database, SqlSource, identifier, recent_rows
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings


def open_duckdb(file: File, settings: ReadSettings, scratch: Scratch, name: str | None) -> Source:
    import duckdb

    with file.reading("DuckDB", duckdb.Error):
        # A view may call for an extension, which DuckDB would download and run.
        opened = duckdb.connect(file.path, read_only=True, config={"autoinstall_known_extensions": False})
        connection = scratch.cleanup.enter_context(closing(opened))
        # Times with a zone would otherwise come in this machine's zone, not in UTC.
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; BEGIN")

    def stream(query: str) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(connection.sql(query))

    database = Database(file.label, stream, partial(file.reading, "DuckDB", duckdb.Error))
    catalogue = (
        "SELECT table_schema, table_name, table_schema = 'main', table_catalog FROM information_schema.tables "
        "WHERE table_catalog = current_database()"
    )
    schema, chosen, _, catalog = database.choose(name, catalogue)
    table = identifier(catalog, schema, chosen)
    with database.reading(), stream(f"SELECT * FROM {table} LIMIT 0") as reader:
        types = {path: field.type for path, field in paths_in(reader.schema)}
    # A dot could also follow a table's name, so the object stands in brackets.
    columns = {path: ".".join([f"({identifier(path[0])})", *map(identifier, path[1:])]) for path in types}
    times = {
        ".".join(path): (columns[path], bool(getattr(kind, "tz", None)))
        for path, kind in types.items()
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    }
    return SqlSource(database, name, recent_rows(database, table, times, settings.recent), columns, scratch)
