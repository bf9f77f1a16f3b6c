"""A table or a view on a PostgreSQL server."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kerneltest.io.address import Address
from kerneltest.io.nested import Path, fields_of_cells
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Source
from kerneltest.io.sources.sql import Database, SqlSource, adbc_database, identifier, recent_rows
from kerneltest.io.storage import File
from kerneltest.settings import Recent
from kerneltest.support.errors import require

# Left alone, the driver waits for ever on a server that does not answer, and for hours on one that vanished.
# All but the count are in seconds.
_TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_PREPARATION = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    # Each of these could hand the rows over in another order than the table's.
    "SET LOCAL enable_indexonlyscan = off",
    "SET LOCAL synchronize_seqscans = off",
    "SET LOCAL max_parallel_workers_per_gather = 0",
    # The transaction is idle while a test runs, and must not be ended for that.
    "SET LOCAL idle_in_transaction_session_timeout = 0",
)
_CATALOGUE = """
    SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), c.oid::int8, relkind = 'v'
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
_COLUMNS = """
    SELECT attname::text, typname::text, typcategory::text
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = {:d} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# These types are read as they are. Others, such as UUIDs, enums and vectors, would come as opaque bytes, so they are
# cast to text.
_NATIVE = (
    "bool int2 int4 int8 float4 float8 date time timestamp timestamptz interval text varchar bytea _float4 _float8"
)
_CASTS = dict.fromkeys(_NATIVE.split(), "") | {"money": "::numeric::text"}
# The fields of a JSON column are those in this many of its rows, which show all but the rarest.
_JSON_ROWS = 10_000
_TIMES = ("date", "timestamp", "timestamptz")
# The driver turns `infinity` into a very early time. So the infinities are sent as these times, which `convert` knows
# to be infinite.
_LATEST, _EARLIEST = "200000-01-01", "4713-01-01 BC"


def _expression(name: str, kind: str, category: str) -> str:
    """Return the SQL that selects a column. `kind` and `category` are its type's name and category in pg_type."""
    column = identifier(name)
    if kind in _TIMES:
        return f"CASE {column} WHEN 'infinity' THEN '{_LATEST}' WHEN '-infinity' THEN '{_EARLIEST}' ELSE {column} END"
    # As text, a point or a row such as (1,2) would pass for a negative number. So it is sent as a list of texts,
    # which cannot be tested.
    if category in ("G", "C") or kind == "tid":
        return f"CASE WHEN {column} IS NOT NULL THEN ARRAY[{column}::text] END"
    return column + _CASTS.get(kind, "::text")


def _json_fields(database: Database, table: str, name: str) -> dict[Path, str]:
    """Return the SQL that selects each field of a JSON column as text. The first rows that have a value name them."""
    column, cells = identifier(name), []
    for (text,) in database.rows(f"SELECT {column}::text FROM {table} WHERE {column} IS NOT NULL LIMIT {_JSON_ROWS}"):
        with suppress(ValueError, RecursionError):
            cells.append(json.loads(text))

    def selected(path: Path) -> str:
        # The keys are data, so they reach SQL only as hexadecimal digits.
        keys = (f"convert_from(decode('{key.encode(errors='replace').hex()}', 'hex'), 'UTF8')" for key in path[1:])
        return f"{column} #>> ARRAY[{', '.join(keys)}]"

    return {path: selected(path) for path, _ in fields_of_cells((name,), cells)}


def open_postgresql(address: Address, recent: Recent | None, scratch: Scratch) -> Source:
    server = File(replace(address, table=None).label, "", address=address)
    require("adbc_driver_postgresql", "sql", f"{server.label} is PostgreSQL, which")
    from adbc_driver_postgresql.dbapi import connect

    defaults = dict(_TIMEOUTS)
    if "PGCONNECT_TIMEOUT" in os.environ:
        del defaults["connect_timeout"]
    url = address.with_defaults(defaults | {"client_encoding": "UTF8"}).url("postgresql", address.place)
    database, cursor = adbc_database(server.label, partial(connect, url, autocommit=True), server.reading, scratch)
    with database.reading():
        for statement in _PREPARATION:
            cursor.execute(statement)
    schema, name, _, oid, is_view = database.choose(address.table, _CATALOGUE)
    described = database.rows(_COLUMNS.format(oid))
    times = {column: (identifier(column), kind == "timestamptz") for column, kind, _ in described if kind in _TIMES}
    table = recent_rows(database, identifier(schema, name), times, recent)
    columns: dict[Path, str] = {}
    for column, kind, category in described:
        columns[column,] = _expression(column, kind, category)
        columns |= _json_fields(database, table, column) if kind in ("json", "jsonb") else {}
    if is_view:
        # A view's plan, and so its order, depends on the columns that are used. This uses them all, and sends few.
        table = f"(SELECT * FROM {table} OFFSET 0) AS whole_view WHERE num_nulls(whole_view.*) >= 0"
    elif recent:
        # An index is still used for the window, by a bitmap scan, which keeps the table's order.
        with database.reading():
            cursor.execute("SET LOCAL enable_indexscan = off")
    return SqlSource(database, address.table, table, columns, scratch)
