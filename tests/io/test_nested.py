"""The fields of nested objects are columns, however the table is stored."""

import json
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from kerneltest import baseline, drift, indep, scan
from kerneltest.io.opening import open_table
from kerneltest.settings import ReadSettings


def records(shift=0.0, n=200):
    x, noise = np.random.default_rng(0).standard_normal((2, n)).tolist()
    orders = [{"amount": a + b + shift, "shop": {"city": "ab"[k % 2]}} for k, (a, b) in enumerate(zip(x, noise))]
    return [{"x": value, "order": None if k % 10 == 3 else order} for k, (value, order) in enumerate(zip(x, orders))]


def duckdb_file(rows, path):
    import duckdb

    with duckdb.connect(path) as connection:
        connection.from_arrow(pa.Table.from_pylist(rows)).create("orders")


def delta_table(rows, path):
    import deltalake

    deltalake.write_deltalake(path, pa.Table.from_pylist(rows))


def parquet_folder(rows, path):
    path.mkdir()
    for part in (0, 1):
        pq.write_table(pa.Table.from_pylist(rows[100 * part :][:100]), path / f"{part}.parquet")


def mixed_json_lines(rows, path):
    """A key of mixed types makes Arrow give up."""
    rows = [row if row["order"] else row | {"order": {"amount": "NA"}} for row in rows]
    path.write_text("\n".join(map(json.dumps, rows)))


STORES = {
    "t.parquet": lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path),
    "t.arrow": lambda rows, path: pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path),
    "t.jsonl": lambda rows, path: path.write_text("\n".join(map(json.dumps, rows))) and None,
    "mixed.jsonl": mixed_json_lines,
    "t.duckdb": duckdb_file,
    "delta": delta_table,
    "folder": parquet_folder,
    "frame": lambda rows, path: pd.DataFrame(rows),
    "arrow frame": lambda rows, path: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "table": lambda rows, path: pa.Table.from_pylist(rows),
    "stream": lambda rows, path: pa.Table.from_pylist(rows).to_reader(),
}


@pytest.mark.parametrize("name", STORES)
def test_fields_are_columns(tmp_path, name):
    table = STORES[name](records(), tmp_path / name)
    flat = pd.json_normalize(records())
    with ExitStack() as cleanup:
        source = open_table(tmp_path / name if table is None else table, ReadSettings(), cleanup)
        assert source.names == ["x", "order.amount", "order.shop.city"]
        assert source.select(["Order"]) == source.names[1:]
        for field in source.names[1:]:
            found, expected = (indep("x", field, data=data, rows="independent") for data in (source, flat))
            assert found.n == 180 and found.statistic == pytest.approx(expected.statistic)


def test_every_command_sees_a_field():
    before, after = pd.DataFrame(records()), pd.DataFrame(records(2))
    assert drift(before, after).details["subtests"][0]["column"] == "order.amount"
    assert not drift(before, after, ignore="order").reject
    assert {scan(before)[0].x, scan(before)[0].y} == {"x", "order.amount"}
    assert indep(before.x, before.order).reject
    assert "order.amount" in baseline(before.assign(run=before.index // 20), "run").columns


def test_a_nested_time_keeps_its_offset(write):
    lines = (json.dumps({"v": k, "event": {"n": k, "at": f"2024-01-01T{k:02}:00:00+05:00"}}) for k in range(20))
    with ExitStack() as cleanup:
        source = open_table(write("\n".join(lines), "t.jsonl"), ReadSettings(), cleanup)
        ((_, block),) = source.raw(["event.at"]).parts[0]()
    assert source.names == ["v", "event.n", "event.at"] and block["event.at"][0].as_py().endswith("+05:00")


def test_an_object_with_ids_for_keys_is_not_split():
    table = pd.DataFrame({"x": np.arange(600) % 7, "y": np.arange(600) % 5, "seen": [{f"u{k}": 1} for k in range(600)]})
    assert "Left out seen" in scan(table).warnings[0]


def test_a_baseline_that_followed_the_whole_object_still_does():
    table = pd.DataFrame(records(n=1100)).assign(run=np.arange(1100) // 100)
    # Earlier versions followed only the gaps of an object, as they still do of a list of objects.
    usual = baseline(table[:1000].assign(order=[cell and [cell] for cell in table.order[:1000]]), "run")
    assert not drift(usual, table[1000:]).reject
    assert drift(usual, table[1000:].assign(order=table.order.mask(table.index % 3 > 0))).reject
