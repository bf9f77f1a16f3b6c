"""Each format's own traps."""

import gzip
import json
import os
import shutil
import sqlite3
import struct
import uuid
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import writers

import kerneltest
from kerneltest import InputError, drift, indep, scan
from kerneltest.io import sampling, source
from kerneltest.io.sources import json_lines, parquet

XY = ("--x", "x", "--y", "y")


@pytest.fixture
def table(rng):
    x = rng.standard_normal(120).cumsum()
    return pa.table({"x": x, "y": x + 5 * rng.standard_normal(120)})


def outcome(data, x="x"):
    """As a series, so that the order of the rows counts."""
    result = indep(x, "y", data=data, rows="series")
    return result.n, pytest.approx(result.statistic, rel=1e-6), pytest.approx(result.threshold, rel=1e-5)


def save(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def test_the_order_of_rows_counts_in_these_tests(table):
    assert outcome(pa.concat_tables([table[40:80], table[:40], table[80:]])) != outcome(table)


@pytest.mark.parametrize("name", ["part.{}.parquet", "day={}/a.parquet", "2024/{}/000000_0", "_run={}/a.parquet"])
def test_parts_come_in_natural_order(tmp_path, table, name):
    for index, piece in enumerate(writers.pieces(table, 12), -3 if "=" in name else 0):
        save(piece, tmp_path / name.format(index))
    assert outcome(tmp_path) == outcome(tmp_path / "**" / "*") == outcome(table)


def test_parts_of_unlike_types(tmp_path, table):
    stamps = pa.array(np.arange(120) % 7 * 86400, pa.timestamp("s"))
    table = table.append_column("w", pa.array(list("abc") * 40)).append_column("t", stamps)
    table = table.append_column("k", pa.array(np.arange(120) % 5))
    types = [
        (pa.dictionary(pa.int8(), pa.string()), pa.timestamp("ns", "UTC"), pa.int8()),
        (pa.large_string(), pa.date32(), pa.float32()),
        (pa.binary(), pa.timestamp("ms"), pa.string()),
    ]
    for index, (piece, own) in enumerate(zip(writers.pieces(table, 3), types)):
        piece = piece.set_column(2, "w", piece["w"].dictionary_encode()) if not index else piece
        piece = piece.cast(pa.schema(zip("xywtk", (pa.float64(), pa.float64(), *own))))
        save(piece.rename_columns(list("xywtK")) if index == 2 else piece, tmp_path / f"{index}.parquet")
    save(pa.table({"x": pa.array([], pa.list_(pa.int8()))}), tmp_path / "empty.parquet")
    assert outcome(tmp_path, "w,t,k") == outcome(table, "w,t,k")
    save(table.drop_columns("k"), tmp_path / "3.parquet")
    with pytest.raises(InputError, match=r"3\.parquet lacks the column 'k'"):
        outcome(tmp_path, "k")


def test_links(tmp_path, table):
    save(table[:60], tmp_path / "t/p=1/a.parquet"), save(table[60:], tmp_path / "elsewhere/a.parquet")
    for name, target in {"p=2": "../elsewhere", "latest": "p=1", "p=1/up": "..", "p=2/back": "../t"}.items():
        (tmp_path / "t" / name).symlink_to(target)
    assert outcome(tmp_path / "t") == outcome(table)
    (tmp_path / "t/p=3").symlink_to("../unmounted")
    with pytest.raises(InputError, match="p=3: No such file"):
        outcome(tmp_path / "t")


def test_globs_and_stray_files(cli, tmp_path, table):
    folder = tmp_path / "odd [1] #name"
    save(table, folder / "a.parquet"), writers.FILES["arrow.csv"](table[:50], folder / "b.csv")
    (folder / "README.md").write_text("notes")
    ran = cli("indep", folder, *XY, "--json")
    assert ran.json["n"] == 120 and "left out b.csv" in ran.err
    assert outcome(folder / "[ab].*")[0] == 170
    assert cli("indep", folder / "*.jsonl", *XY).refused("no file matches")
    assert cli("gof", folder / "b*", "--x", "x", "--model", "t", "--save-model", folder / "b.csv").refused("an input")


@pytest.mark.parametrize(("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")])
@pytest.mark.parametrize("named", ["", "t", "t/data", "t/data/p=1", "t/data/*/*.parquet"])
def test_other_table_formats_are_refused(tmp_path, table, marker, name, named):
    save(table, tmp_path / "t/data/p=1/a.parquet"), save(table, tmp_path / "t" / marker)
    with pytest.raises(InputError, match=name):
        outcome(tmp_path / named)


def test_delta_gives_its_live_rows(tmp_path, table):
    import deltalake

    shops = pa.array(["a b"] * 40 + ["c/d%"] * 80)
    for piece in writers.pieces(table.append_column("shop", shops), 3):
        deltalake.write_deltalake(tmp_path, piece, mode="append", partition_by=["shop"])
    later = table[:30].append_column("shop", pa.array(["z"] * 30)).append_column("new", table["x"][:30])
    deltalake.write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    assert outcome(tmp_path, "new") == outcome(later, "new")
    deltalake.DeltaTable(tmp_path).delete("shop = 'z'")
    assert outcome(tmp_path, "x,shop") == outcome(table.append_column("shop", shops), "x,shop")
    for inside in ("shop=z", "*/*.parquet"):
        with pytest.raises(InputError, match="deleted rows too"):
            outcome(tmp_path / inside)


def z85(content):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = np.frombuffer(content + bytes(-len(content) % 4), ">u4").tolist()
    return "".join(digits[word // 85**place % 85] for word in words for place in range(4, -1, -1))


def test_delta_with_deletion_vectors_and_mapped_columns(tmp_path, table):
    import deltalake

    features = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    deltalake.write_deltalake(tmp_path, table, configuration=features)
    log, gone = tmp_path / "_delta_log" / f"{0:020}.json", [0, 5, 77, 119]
    # A roaring bitmap of one container, inline in the log.
    bitmap = struct.pack("<IQIIIHHI4H", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16, *gone)
    vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap), "sizeInBytes": len(bitmap), "cardinality": len(gone)}
    actions = list(map(json.loads, log.read_text().splitlines()))
    next(action for action in actions if "add" in action)["add"]["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert outcome(tmp_path) == outcome(table.take(np.delete(np.arange(120), gone)))


def test_json_lines_with_late_keys_and_mixed_types(cli, write, table, monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK", 1500)
    rows = table.to_pylist()
    rows[3]["x"], rows[50]["x"] = "NA", str(rows[50]["x"])
    late = [{**row, "late": row["x"], "nested": {"a": [1]}} if index >= 60 else row for index, row in enumerate(rows)]
    lines = list(map(json.dumps, late))
    path = write(gzip.compress(("\ufeff" + "\r\n\r\n".join(lines)).encode()), "piped")
    assert outcome(path) == outcome(table.to_pandas().assign(x=lambda t: t.x.mask(t.index == 3)))
    assert outcome(path, "late") == outcome(table[60:])
    assert "nested.a" in scan(path).warnings[0]
    assert cli("indep", write("\n".join(lines)[:-9], "cut.jsonl"), *XY).refused("line 120", "JSON")
    assert cli("indep", write(json.dumps(table.to_pydict()), "one.json"), *XY).refused("one JSON object")
    assert cli("indep", write(json.dumps(rows), "array.json"), *XY).refused("line 1", "JSON Lines")


def test_sheets(cli, tmp_path, table):
    import xlsxwriter

    writers.spreadsheet(table, tmp_path / "one.xlsx", title=True)
    assert outcome(tmp_path / "one.xlsx") == outcome(f"{tmp_path}/one.xlsx#orders") == outcome(table)
    assert cli("indep", f"{tmp_path}/one.xlsx#Order", *XY).refused("no sheet", "Did you mean 'Orders'")
    assert cli("indep", tmp_path / "one.xlsx", *XY, "--sep", ";").refused("--sep is not used")
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as book:
        for name in ("A", "B"):
            book.add_worksheet(name).write_column(0, 0, ["x", 1, 2])
        book.add_worksheet("Empty")
    assert cli("indep", tmp_path / "two.xlsx", *XY).refused("2 sheets", "A, B")
    assert cli("indep", f"{tmp_path}/two.xlsx#Empty", *XY).refused("is empty")
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        (sheet := book.add_worksheet()).write("A1", "x"), sheet.write("XFD1000000", 1)
    assert cli("indep", tmp_path / "far.xlsx", *XY).refused("XFD1000000", "limit")


ODD_NAME = 'o"; DROP TABLE orders; --'


def test_sqlite(cli, tmp_path, table):
    writers.sqlite_file(table, path := tmp_path / "shop #1.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("ALTER TABLE orders ADD blob; UPDATE orders SET blob = x'ff00'")
        connection.execute("CREATE INDEX covering ON orders (x, y)")
        connection.execute('CREATE VIEW "o""; DROP TABLE orders; --" AS SELECT * FROM orders WHERE rowid > 20')
    before = path.read_bytes()
    assert outcome(f"{path}#orders") == outcome(table)
    assert outcome(f"{path}#{ODD_NAME}") == outcome(table[20:])
    assert "bytes that are not text" in scan(f"{path}#orders").warnings[0]
    assert cli("indep", path, *XY).refused("2 tables")
    assert cli("indep", f"{path}#orders; DELETE FROM orders", *XY).refused("has no table")
    assert cli("gof", f"{path}#orders", "--x", "x", "--model", "t", "--save-model", path).refused("an input")
    assert path.read_bytes() == before


def test_duckdb(cli, tmp_path, table):
    import duckdb

    writers.duckdb_file(table, str(path := tmp_path / "sales.duckdb"))
    with duckdb.connect(str(path)) as connection:
        connection.execute("CREATE SCHEMA old; CREATE VIEW old.orders AS FROM main.orders OFFSET 20")
        connection.execute("CREATE VIEW broken AS SELECT x, if(y > 5, error('no luck'), y) AS y FROM orders")
    assert outcome(f"{path}#orders") == outcome(f"{path}#main.orders") == outcome(table)
    assert outcome(f"{path}#old.orders") == outcome(table[20:])
    assert cli("indep", f"{path}#broken", *XY).refused("no luck")


def test_arrow_streams_in_python(table, monkeypatch):
    import duckdb

    frame = writers.polars(table)
    expected = indep(table["x"], table["y"], rows="series").statistic
    assert indep(frame["x"], frame.select("y"), rows="series").statistic == expected
    assert indep(frame["x"], table["y"].chunk(0)).null_hypothesis == "x is independent of y"
    assert not drift(frame, frame.select("y", "x")).reject
    with pytest.raises(InputError, match="Collect"):
        scan(frame.lazy())
    monkeypatch.setattr(source, "MEMORY_BYTES", 100)
    for stream in (table.to_reader(7), table.to_batches()[0], duckdb.from_arrow(table)):
        assert outcome(stream) == outcome(table)


def test_series_in_another_order(table):
    frame = table.to_pandas()
    for call in (lambda: indep(frame.x, frame.y.sort_values()), lambda: scan({"x": frame.x, "y": frame.y[::-1]})):
        with pytest.raises(InputError, match="same labels in another order"):
            call()
    assert indep(frame.x[:60], frame.y[60:]).n == 60


def test_stored_types_are_read_as_what_they_are(write, table, rng):
    ids = [uuid.UUID(int=int(k) * 2**100 + 7) for k in rng.integers(4, size=120)]
    frame = table.to_pandas().assign(code=pd.Categorical(rng.integers(3, size=120)), id=list(map(str, ids)))
    frame = frame.assign(wait=pd.to_timedelta(rng.integers(-(10**6), 10**6, 120), "s")).rename_axis("row")
    frame["month"] = pd.PeriodIndex([None, *rng.choice(["2024-01", "2024-07"], 119)], freq="M")
    stored = pa.Table.from_pandas(frame).set_column(3, "id", pa.array([own.bytes for own in ids], pa.binary(16)))
    pq.write_table(stored, path := write("", "t.parquet"))
    assert indep("code,id,row", "y", data=path).settings["kinds"]["code"] == "category"
    assert outcome(path, "code,id,row") == outcome(frame, "code,id,row")
    assert drift(path, write(frame.to_csv()), x="code,id,row,wait,month").statistic < 1e-12
    far = pa.array(np.where(rng.random(120) < 0.5, 253402300799999999, -(6 * 10**16)), pa.timestamp("us"))
    pq.write_table(pa.table({"end": far}), path, use_deprecated_int96_timestamps=True)
    assert "0068-" in json.dumps(drift(path, pa.table({"end": far.sort()[:20]}), x="end").to_dict())


def test_lists_spelt_as_text_are_embeddings(write, rng):
    frame = pd.DataFrame({"e": [*rng.standard_normal((49, 4)).tolist(), None], "y": rng.random(50)})
    assert outcome(write(frame), "e") == outcome(frame, "e")
    assert drift(frame, write(frame)).statistic < 1e-12


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(30), pa.string()])
def test_integers_past_floating_point(table, kind):
    small = np.round(10 * table["x"].to_numpy()).astype(int)
    huge = pa.table({"x": pa.array(2**62 + small).cast(kind), "y": table["y"]})
    assert outcome(huge) == outcome(table.set_column(0, "x", [small]))
    assert drift(huge, {"x": 2**62 + small}, x="x", rows="independent").statistic < 1e-12
    assert drift(huge, {"x": 2**62 + small + 150}, x="x", rows="independent").reject
    with pytest.raises(InputError, match="too large for floating point"):
        kerneltest.gof("x", "normal", data=huge)


def test_huge_clocks_and_ids_with_a_few_close_neighbours(rng):
    def batch(first):
        stamps = np.sort(first + rng.integers(2**55, size=200))
        stamps[1] = stamps[0] + 1
        return pd.DataFrame({"order_id": stamps, "x": rng.random(200), "y": rng.random(200)})

    assert list(drift(batch(2**60), batch(2**61)).details["left_out"]) == ["order_id"]
    assert indep("x", "y", data=batch(2**60), time="order_id").n == 200


def test_columns_that_cannot_be_tested(rng):
    odd = {"uneven": [[1] * (1 + k % 3) for k in range(60)], "raw": [b"\xc8", b"a"] * 30, "nested": [[{"a": 1}]] * 60}
    table = pa.table(
        {**odd, "none": [None] * 60, "id": [f"u{k}" for k in range(60)], "x": rng.random(60), "y": rng.random(60)}
    )
    assert len(scan(table).warnings) == len(scan(table, x="*").warnings) == len(drift(table, table).warnings) == 5
    for name in table.column_names[:5]:
        for call in (
            lambda x: indep(x, "y", data=table),
            lambda x: scan(table, x=x),
            lambda x: drift(table, table, x=x),
        ):
            with pytest.raises(InputError, match=f"column '{name}'"):
                call(f"{name},x")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.orc", b"ORC\x11\0", ["ORC", "not supported"]),
        ("piped", b"Obj\x01\x04", ["Avro", "not supported"]),
        ("t.sas7bdat", b"\0\0\0", ["SAS"]),
        ("t.xlsx", b"not a book", ["as a spreadsheet"]),
        ("t.arrow", b"ARROW1\0\0cut", ["as Arrow"]),
        ("t.sqlite", b"SQLite format 3\0cut" * 9, ["cannot read"]),
        ("t.duckdb", b"cut", ["as DuckDB"]),
    ],
)
def test_formats_that_cannot_be_read(cli, write, name, content, words):
    assert cli("indep", write(content, name), *XY).refused(*words)


@pytest.mark.parametrize(("writer", "extra"), [("book.xlsx", "excel"), ("shop.duckdb", "sql"), ("delta", "delta")])
def test_a_missing_extra_is_named(cli, tmp_path, table, monkeypatch, writer, extra):
    name = writers.WRITERS[writer](table, tmp_path)
    monkeypatch.setattr("kerneltest.support.errors.find_spec", lambda module: None)
    assert cli("indep", name, *XY).refused(f'pip install ".[{extra}]"')


def test_packed_and_misnamed_files(tmp_path, table):
    save(table, tmp_path / "t.parquet")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.write(tmp_path / "t.parquet", "inner/t.parquet")
    (tmp_path / "t.parquet.gz").write_bytes(gzip.compress((tmp_path / "t.parquet").read_bytes()))
    shutil.copy(writers.WRITERS["pandas.csv"](table, tmp_path), tmp_path / "t.xls")
    assert all(outcome(tmp_path / name) == outcome(table) for name in ("t.zip", "t.parquet.gz", "t.xls"))


def test_a_failed_checksum(cli, tmp_path, table):
    pq.write_table(table, path := tmp_path / "t.parquet", write_page_checksum=True, compression="none")
    path.write_bytes(path.read_bytes().replace(table["x"].to_numpy()[10:20].tobytes(), bytes(80)))
    assert cli("indep", path, *XY).refused("checksum")


@pytest.mark.parametrize("memory", [100, source.MEMORY_BYTES])
def test_a_file_that_changes_to_the_same_length_and_date(cli, tmp_path, table, monkeypatch, memory):
    pq.write_table(table, path := tmp_path / "t.parquet", compression="none")
    read, before, calls = parquet._RowGroups.__call__, path.stat(), []

    def overwriting(self):
        # A table that is streamed is first tried in memory, and then read in the test's own pass.
        if len(calls) == (memory == 100):
            path.write_bytes(path.read_bytes().replace(table["x"].to_numpy()[10:20].tobytes(), bytes(80)))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        calls.append(self)
        return read(self)

    monkeypatch.setattr(source, "MEMORY_BYTES", memory)
    monkeypatch.setattr(parquet._RowGroups, "__call__", overwriting)
    assert cli("indep", path, *XY, "--rows", "independent").refused("changed while")


def test_a_small_file_that_expands_is_refused_before_it_has(tmp_path, monkeypatch):
    texts = pa.DictionaryArray.from_arrays(np.arange(3000) % 3, [f"{k} word" * 50_000 for k in range(3)])
    pq.write_table(pa.table({"x": texts, "y": np.arange(3000.0)}), tmp_path / "t.parquet", store_schema=False)
    monkeypatch.setattr(sampling, "MAX_TEXT_BYTES", 50_000_000)
    monkeypatch.setattr(source, "MEMORY_BYTES", 10_000_000)
    sizes, read = [], parquet._RowGroups.__call__
    monkeypatch.setattr(
        parquet._RowGroups, "__call__", lambda self: (sizes.append(b[1].nbytes) or b for b in read(self))
    )
    with pytest.raises(InputError, match="bytes of text"):
        outcome(tmp_path / "t.parquet")
    assert max(sizes) <= source.BLOCK_BYTES and sum(sizes) < 200_000_000


@pytest.mark.parametrize("writer", ["arrow.csv", "arrow.parquet", "duckdb.jsonl"])
def test_a_long_cell_far_down(tmp_path, writer):
    table = pa.table({"x": ["a", "b"] * 500 + ["c" * (source.MAX_CELL + 1)], "y": np.arange(1001.0)})
    with pytest.raises(InputError, match="1,000,000 characters"):
        outcome(writers.WRITERS[writer](table, tmp_path))


def test_sources_in_a_gate_file(cli, tmp_path, table):
    writers.WRITERS["shop.sqlite"](table, tmp_path), writers.WRITERS["book.xlsx"](table, tmp_path)
    writers.in_parts(table, tmp_path, "duckdb.jsonl", 3), writers.delta(table, tmp_path)
    check = '[[check]]\nname = "{0}"\ntest = "drift"\nreference = "delta"\ndata = "{0}"\nfail_if = "rejected"\n'
    names = ("shop.sqlite#orders", "book.xlsx#Orders", "3 of*/*.jsonl")
    (tmp_path / "gate.toml").write_text("".join(map(check.format, names)))
    ran = cli("check", tmp_path / "gate.toml", "--json")
    assert ran.code == 0 and [each["n"] for each in ran.json["results"]] == [240] * 3
