"""One table, saved as the usual programs save it. A writer takes a table and a folder, and returns a name."""

import csv
import sqlite3
from contextlib import closing
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq


def _file(name, write):
    def writer(table, folder):
        write(table, str(folder / name))
        return str(folder / name)

    return writer


def polars(table):
    import polars

    return polars.from_arrow(table)


def duckdb_copy(table, path):
    import duckdb

    with duckdb.connect() as connection:
        connection.register("rows", table)
        connection.execute(f"COPY rows TO '{path}'")


def duckdb_file(table, path):
    import duckdb

    with duckdb.connect(path) as connection:
        connection.register("given", table)
        connection.execute("CREATE TABLE orders AS FROM given")


def sqlite_file(table, path):
    declared = (f'"{own.name}" {"BOOLEAN" if own.type == pa.bool_() else ""}' for own in table.schema)
    cells = ([str(v) if hasattr(v, "isoformat") else v for v in row.values()] for row in table.to_pylist())
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE orders ({', '.join(declared)})")
        connection.executemany(f"INSERT INTO orders VALUES ({', '.join('?' * table.num_columns)})", cells)


def r_csv(table, path):
    """As write.csv: row names, every text quoted, and a bare NA."""

    def cell(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return "NA" if value is None else str(value).upper()

    rows = [["", *table.column_names], *([str(i), *row.values()] for i, row in enumerate(table.to_pylist(), 1))]
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.writelines(",".join(map(cell, row)) + "\n" for row in rows)


def spreadsheet(table, path, title=False):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet("Orders")
        rows = [["Monthly report"], []] * title + [table.column_names, *(row.values() for row in table.to_pylist())]
        for index, row in enumerate(rows):
            sheet.write_row(index, int(title), row)


def ipc(new):
    def write(table, path):
        with new(path, table.schema) as writer:
            writer.write_table(table, 17)

    return write


FILES = {
    "pandas.csv": lambda table, path: table.to_pandas().to_csv(path, index=False),
    "pandas.tsv.gz": lambda table, path: table.to_pandas().to_csv(path, sep="\t", quoting=csv.QUOTE_ALL),
    "pandas.parquet": lambda table, path: table.to_pandas().to_parquet(path),
    "arrow.csv": pyarrow.csv.write_csv,
    "arrow.parquet": lambda table, path: pq.write_table(table, path, row_group_size=13),
    "spark.parquet": lambda table, path: pq.write_table(table, path, flavor="spark", store_schema=False),
    "file.arrow": ipc(pa.ipc.new_file),
    "stream.arrows": ipc(pa.ipc.new_stream),
    "polars.csv": lambda table, path: polars(table).write_csv(path),
    "polars.parquet": lambda table, path: polars(table).write_parquet(path),
    "polars.ndjson": lambda table, path: polars(table).write_ndjson(path),
    "polars.feather": lambda table, path: polars(table).write_ipc(path),
    "duckdb.csv": duckdb_copy,
    "duckdb.parquet": duckdb_copy,
    "duckdb.jsonl": duckdb_copy,
    "r.csv": r_csv,
}
BOOKS = {"book.xlsx": spreadsheet, "shop.sqlite": sqlite_file, "shop.duckdb": duckdb_file}


def pieces(table, count):
    return [table[start:end] for start, end in pairwise(np.linspace(0, len(table), count + 1).astype(int))]


def in_parts(table, folder, name, count, glob=False):
    (parts := folder / f"{count} of {name}").mkdir()
    for index, piece in enumerate(pieces(table, count)):
        FILES[name](piece, str(parts / f"part.{index}.{name}"))
    return str(parts / "part.*") if glob else str(parts)


def delta(table, folder):
    import deltalake

    deltalake.write_deltalake(folder / "delta", table[:7])
    deltalake.write_deltalake(folder / "delta", table, mode="overwrite")
    return str(folder / "delta")


WRITERS = {
    **{name: _file(name, write) for name, write in (FILES | BOOKS).items()},
    "delta": delta,
    "pandas frame": lambda table, folder: table.to_pandas(),
    "polars frame": lambda table, folder: polars(table),
}
