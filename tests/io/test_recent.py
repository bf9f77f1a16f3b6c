"""`drift TABLE --batch` reads only the window, and says what it would have said of the whole table."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import long_history

from kerneltest import drift
from kerneltest.io.opening import open_table
from kerneltest.io.recent import Span, in_window
from kerneltest.settings import ReadSettings, Recent

TABLE = long_history()


def duckdb_file(path):
    import duckdb

    with duckdb.connect(path) as connection:
        connection.from_arrow(pa.table(TABLE)).create("orders")


def delta_table(path):
    import deltalake

    deltalake.write_deltalake(path, pa.table(TABLE), partition_by="day")


STORES = {
    "t.duckdb": (duckdb_file, "at"),
    "days.duckdb": (duckdb_file, "day"),
    "groups.parquet": (lambda path: TABLE.to_parquet(path, row_group_size=100), "at"),
    "partitions": (lambda path: TABLE.to_parquet(path, partition_cols=["day"]), "day"),
    "times in partitions": (lambda path: TABLE.to_parquet(path, partition_cols=["day"]), "at"),
    "delta": (delta_table, "day"),
}


@pytest.mark.parametrize("name", STORES)
def test_only_the_window_is_read(tmp_path, name):
    (store, column), path = STORES[name], tmp_path / name
    store(path)
    with ExitStack() as cleanup:
        source = open_table(path, ReadSettings(recent=Recent(column.upper(), 20, 86_400)), cleanup)
        assert 20 * 20 <= source.raw(["amount"]).rows < 30 * 20
    for options in ({}, {"at": "2024-03-04", "exclude": "2024-02-10..2024-03-01"}):
        found, whole = (drift(table, batch=column, window=15, x="amount", **options) for table in (path, TABLE))
        assert found.details["subtests"] == whole.details["subtests"] and found.details["batches"] == 15


def test_an_old_partition_is_not_even_opened(tmp_path):
    for day, rows in TABLE.groupby("day"):
        (tmp_path / f"day={day:%Y%m%d}").mkdir()
        pq.write_table(pa.table(rows[["amount"]].reset_index(drop=True)), tmp_path / f"day={day:%Y%m%d}" / "0.parquet")
    (tmp_path / "day=20240102" / "0.parquet").write_text("damaged")
    assert drift(tmp_path, batch="day", window=15).details["batch"] == str(TABLE.day.max())


@given(days=st.sets(st.integers(0, 400), min_size=1, max_size=60), offset=st.integers(-12, 14), future=st.booleans())
def test_the_window_has_enough_whole_periods_in_any_zone(days, offset, future):
    times = [3600.0 * (24 * day + hour - offset) for day in sorted(days) for hour in (0, 11, 23)] + [4e9] * future
    kept = in_window(Recent("at", 11, 86_400), [Span(time, time, np.array([time]).copy) for time in times])
    assert all(kept[-30 - future :])
    assert len(days) < 30 or not kept[0]


def test_a_column_of_labels_is_read_whole(tmp_path):
    runs = TABLE.assign(run=pd.factorize(TABLE.day)[0])[["run", "amount"]]
    runs.to_parquet(tmp_path / "runs", partition_cols=["run"])
    assert drift(tmp_path / "runs", batch="run").details["batch"] == str(runs.run.max())
