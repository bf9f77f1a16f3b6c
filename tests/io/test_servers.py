"""PostgreSQL and S3, against real servers that these tests start on loopback and stop again."""

import glob
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, closing
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pytest
import stored
import writers

from kerneltest import InputError, drift, indep
from kerneltest.io.address import Address
from kerneltest.io.opening import open_table
from kerneltest.settings import ReadSettings, Recent

XY = ("--x", "x", "--y", "y")
PASSWORD = "s3cr3t:p@ss/w#rd?"


def free_port():
    with closing(socket.socket()) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def rows(n=200):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(n).cumsum()
    return pa.table({"x": x, "y": x + 5 * rng.standard_normal(n), "flag": rng.random(n) < 0.5})


def outcome(data):
    result = indep("x,flag", "y", data=data, rows="series")
    return result.n, pytest.approx(result.statistic, rel=1e-6), pytest.approx(result.threshold, rel=1e-5)


def assert_refused_in_secret(ran, *words):
    assert ran.refused(*words) and not any(piece in ran.out + ran.err for piece in ("s3cr3t", "p@ss", "w#rd", "w%23rd"))


@pytest.fixture(scope="module")
def postgresql():
    """The server's address, after the credentials."""
    from adbc_driver_postgresql.dbapi import connect

    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed, so its tests are skipped")
    programs, port = os.path.dirname(os.path.realpath(initdb)), free_port()
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(folder, "nobody")
        with open(f"{folder}/password", "w") as file:
            file.write(PASSWORD)
        login = ["-U", "ann", "-A", "scram-sha-256", f"--pwfile={folder}/password"]
        setup = [initdb, "-D", f"{folder}/data", "--no-sync", "-E", "UTF8", "--locale=C", *login]
        subprocess.run(setup, check=True, capture_output=True, **user)
        command = [f"{programs}/postgres", "-D", f"{folder}/data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **user) as server:
            try:
                ready = [f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                while subprocess.run(ready).returncode:
                    assert server.poll() is None
                    time.sleep(0.05)
                place = f"127.0.0.1:{port}/postgres"
                url = Address.of(f"postgresql://ann:{PASSWORD}@{place}").url("postgresql", place)
                with connect(url, autocommit=True) as connection, connection.cursor() as cursor:
                    cursor.adbc_ingest("orders", rows())
                    cursor.adbc_ingest("daily", pa.table(stored.long_history()))
                    for statement in filter(str.strip, SCHEMA.split(";\n")):
                        cursor.execute(statement)
                yield place
            finally:
                server.send_signal(signal.SIGINT)


SCHEMA = """
CREATE INDEX ON orders (x, flag, y);
VACUUM ANALYZE orders;
ALTER DATABASE postgres SET enable_seqscan = off;
CREATE INDEX ON daily (at);
CREATE VIEW daily_view AS SELECT at AT TIME ZONE 'UTC' AS at, amount FROM daily;
CREATE TABLE events AS
    SELECT x, jsonb_build_object('y', y, 'it''s', jsonb_build_object('on', flag)) AS body FROM orders;
CREATE SCHEMA old;
CREATE VIEW old."o""; DROP TABLE orders; --" AS SELECT * FROM orders OFFSET 50;
CREATE TYPE mood AS ENUM ('glad', 'sad');
CREATE TABLE kinds AS SELECT
    (k % 7 / 4.0)::numeric(9, 2) AS price, (CASE WHEN k % 3 = 0 THEN 'sad' ELSE 'glad' END)::mood AS mood,
    ('00000000-0000-0000-0000-00000000000' || k % 4)::uuid AS shop, ARRAY[k % 5, k % 2] AS vector,
    to_timestamp(k % 9 * 86400) AS moment, k % 6 * interval '1 hour' AS wait
    FROM generate_series(0, 59) k;
CREATE VIEW lost AS SELECT random() AS x, CASE WHEN k < 150000 THEN random()
    ELSE pg_terminate_backend(pg_backend_pid() + 0 * k)::int END AS y FROM generate_series(1, 300000) k;
CREATE TABLE odd AS SELECT x, y, point(flag::int, round(y)) AS place, ROW(1, 2, flag)::orders AS whole,
    CASE WHEN flag THEN 'infinity' ELSE now() END AS until FROM orders;
CREATE TABLE keyed AS SELECT *, md5(y::text) AS key FROM orders;
CREATE UNIQUE INDEX ON keyed (key);
CREATE VIEW joined AS SELECT keyed.*, other.flag AS again FROM keyed LEFT JOIN (
    SELECT key, bool_or(flag) AS flag FROM keyed GROUP BY key) other USING (key);
CREATE DATABASE western ENCODING 'WIN1252' TEMPLATE template0;
CREATE SEQUENCE tickets;
CREATE VIEW writing AS SELECT nextval('tickets') AS x, y FROM orders;
"""


def test_postgresql_gives_the_rows_as_stored(postgresql, monkeypatch):
    server = f"postgresql://ann:{PASSWORD}@{postgresql}"
    assert outcome(f"{server}#orders") == outcome(rows())
    assert outcome(f'{server}#old.o"; DROP TABLE orders; --') == outcome(rows()[50:])
    same = {
        "price": [k % 7 / 4 for k in range(60)],
        "mood": ["glad" if k % 3 else "sad" for k in range(60)],
        "shop": [f"00000000-0000-0000-0000-00000000000{k % 4}" for k in range(60)],
        "vector": [[k % 5, k % 2] for k in range(60)],
        "moment": pa.array([k % 9 * 86400 for k in range(60)], pa.timestamp("s")),
        "wait": pa.array([k % 6 * 3600 for k in range(60)], pa.duration("s")),
    }
    result = drift(pa.table(same), f"{server}#kinds", x=list(same), rows="independent")
    assert result.statistic < 1e-12 and not result.reject and len(result.settings["kinds"]) == 6
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert outcome(f"postgres://ann@{postgresql}#public.orders") == outcome(rows())


def test_postgresql_types_that_could_be_misread(postgresql):
    table = f"postgresql://ann:{PASSWORD}@{postgresql}#odd"
    with pytest.raises(InputError, match=r"'until', row \d+: 'infinity' is no time"):
        indep("x", "until", data=table)
    assert set(drift(table, table, rows="independent").details["left_out"]) == {"place", "whole", "until"}


def test_a_postgresql_view_has_one_order_whatever_is_selected(postgresql):
    with ExitStack() as cleanup:
        view = open_table(f"postgresql://ann:{PASSWORD}@{postgresql}#joined", ReadSettings(), cleanup)
        first, second = (next(iter(view.read(names).parts[0]()))[1]["x"] for names in (["x"], ["x", "again"]))
    assert first.equals(second)


@pytest.mark.parametrize(("name", "column"), [("daily", "at"), ("daily", "day"), ("daily_view", "at")])
def test_postgresql_is_asked_only_for_the_window(postgresql, name, column):
    url = f"postgresql://ann:{PASSWORD}@{postgresql}#{name}"
    with ExitStack() as cleanup:
        source = open_table(url, ReadSettings(recent=Recent(column, 20, 86_400)), cleanup)
        assert 20 * 20 <= source.raw(["amount"]).rows < 30 * 20
    found, whole = (drift(table, batch=column, window=15, x="amount") for table in (url, stored.long_history()))
    assert found.details["subtests"] == whole.details["subtests"]


def test_the_fields_of_a_json_column_are_columns(postgresql):
    url = f"postgresql://ann:{PASSWORD}@{postgresql}#events"
    found = indep("x,body.it's.on", "body.y", data=url, rows="series")
    assert (found.n, found.statistic, found.threshold) == outcome(rows())


def test_a_postgresql_database_in_another_encoding(postgresql):
    from adbc_driver_postgresql.dbapi import connect

    place = postgresql.replace("/postgres", "/western")
    url = Address.of(f"postgresql://ann:{PASSWORD}@{place}?client_encoding=UTF8").url("postgresql", place)
    with connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(
            "CREATE TABLE t AS SELECT k AS x, (ARRAY['café', '€'])[k % 2 + 1] AS é FROM generate_series(1, 30) k"
        )
    assert indep("x", "é", data=f"postgresql://ann:{PASSWORD}@{place}#t").n == 30


@pytest.mark.parametrize("mark", ["&", "#", "&more=", "#&", "%", " ", "@", ":x@", "?", "+"])
def test_no_part_of_a_password_among_the_options_is_shown(postgresql, cli, monkeypatch, mark):
    query = f"?user=ann&password=s3cr3t{mark}t4il"
    ran = [cli("indep", f"postgresql://{postgresql}{query}{table}", *XY) for table in ("", "#orders")]
    ran.append(cli("indep", f"postgresql://{postgresql.partition('/')[0]}{query}", *XY))
    ran.append(cli("indep", "t.csv", *XY, "--alpha", f"postgresql://{postgresql}{query}"))
    # The server may let the user in whatever the rest of the password is.
    ran.append(cli("indep", f"postgresql://{postgresql}?user=ann&password={quote(PASSWORD, safe='')}#t4il", *XY))
    assert all(own.code == 2 and not re.search("s3cr3t|t4il|more", own.out + own.err) for own in ran), ran


def test_a_report_names_the_table_without_its_password(postgresql, tmp_path):
    indep("x", "y", data=f"postgresql://ann:{PASSWORD}@{postgresql}#orders", markdown=tmp_path / "r.md")
    title = (tmp_path / "r.md").read_text("utf-8").splitlines()[0]
    assert "orders" in title and "s3cr3t" not in title and "ann" not in title


def test_postgresql_failures_name_the_cause_and_never_the_password(postgresql, cli, tmp_path):
    server = f"postgresql://ann:{PASSWORD}@{postgresql}"
    for name, words in {
        f"postgresql://ann:{PASSWORD}x@{postgresql}#orders": ["password authentication failed"],
        f"postgresql://{postgresql}?user=ann&password=s3cr3t#orders": ["password authentication failed"],
        f"postgresql://ann:s3cr3t@127.0.0.1:{free_port()}/shop#orders": ["refused"],
        f"{server}?colour=red#orders": ["colour"],
        f"{server}#order": ["no table 'order'", "Did you mean 'orders'"],
        server: ["tables", "after a #"],
        f"{server}#lost": ["cannot read", "connection"],
        f"{server}#writing": ["read-only"],
    }.items():
        assert_refused_in_secret(cli("indep", name, *XY), *words)
        with pytest.raises(InputError) as caught:
            indep("x", "y", data=name)
        assert "s3cr3t" not in "".join(traceback.format_exception(caught.value))
    check = '[[check]]\nname = "{1}"\ntest = "indep"\ndata = "{0}#{1}"\nx = "x"\ny = "y"\nfail_if = "not-rejected"\n'
    (tmp_path / "gate.toml").write_text("".join(check.format(server, name) for name in ("lost", "absent", "orders")))
    ran = cli("check", tmp_path / "gate.toml", "--json", "--junit", tmp_path / "j", "--markdown", tmp_path / "m")
    assert ran.code == 2 and ran.out.count('"status": "error"') == 3
    assert "s3cr3t" not in ran.out + ran.err + (tmp_path / "j").read_text() + (tmp_path / "m").read_text()


@pytest.mark.parametrize("password", [PASSWORD, "a?b=c/d", "12/34", "two words", "%41@"])
def test_an_address_is_shown_without_its_password(password):
    address = Address.of(f"postgresql://ann:{password}@db.example:5432/shop?sslmode=require#orders")
    assert (address.label, address.options) == ("postgresql://db.example:5432/shop#orders", {"sslmode": "require"})
    assert Address.of("postgresql://db.example:5432/shop?password=a@b#t").label == "postgresql://db.example:5432/shop#t"


@pytest.mark.parametrize(
    "arguments",
    [
        [f"mysql://ann:{PASSWORD}@127.0.0.1/shop#orders", *XY],
        ["https://127.0.0.1/t.csv?X-Amz-Signature=s3cr3t", *XY],
        ["host=127.0.0.1 password=s3cr3t", *XY],
        ["t.csv", f"postgresql://ann:{PASSWORD}@127.0.0.1/shop", *XY],
        ["t.csv", *XY, "--alpha", f"postgresql://ann:{PASSWORD}{'x' * 40}@127.0.0.1/shop"],
    ],
)
def test_a_password_in_the_wrong_place(cli, arguments):
    assert_refused_in_secret(cli("indep", *arguments))


def test_s3(cli, tmp_path, monkeypatch):
    from moto.server import ThreadedMotoServer

    endpoint = f"127.0.0.1:{(port := free_port())}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    keys = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "s3cr3t", "EC2_METADATA_DISABLED": "true"}
    for name, value in (keys | {"ENDPOINT_URL": f"http://{endpoint}", "REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    table, folder = rows(), tmp_path / "shop"
    folder.mkdir()
    for name in ("arrow.parquet", "pandas.tsv.gz", "duckdb.jsonl", "file.arrow", "book.xlsx", "shop.sqlite", "delta"):
        writers.WRITERS[name](table, folder)
    writers.in_parts(table, folder, "arrow.parquet", 11)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", port, verbose=False)).start()
    try:
        store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, scheme="http", allow_bucket_creation=True)
        store.create_dir("shop")
        pyarrow.fs.copy_files(str(folder), "shop", destination_filesystem=store, use_threads=False)
        for name in (*os.listdir(folder), "11*/part.*", "book.xlsx#Orders"):
            assert outcome(f"s3://shop/{name}") == outcome(table), name
        address = f"s3://key:{PASSWORD}@shop/{{}}?endpoint_override={endpoint}&scheme=http&region=us-east-1"
        assert outcome(address.format("delta")) == outcome(table)
        for name, cause in {"absent.csv": "No such file", "*.orc": "no file matches"}.items():
            assert_refused_in_secret(cli("indep", address.format(name), *XY), cause)
    finally:
        server.stop()


def test_google_cloud(cli, tmp_path, monkeypatch):
    table = rows()
    for number in range(2):
        (folder := tmp_path / f"parts/year=2024/half={number}").mkdir(parents=True)
        writers.WRITERS["arrow.parquet"](table[100 * number : 100 * number + 100], folder)
    writers.WRITERS["delta"](table, tmp_path)
    serving = [sys.executable, os.path.join(os.path.dirname(writers.__file__), "bucket.py"), tmp_path]
    with subprocess.Popen(serving, stdout=subprocess.PIPE) as server:
        try:
            address = (
                f"gs://anonymous@shop/{{}}?scheme=http&endpoint_override=127.0.0.1:{int(server.stdout.readline())}"
            )
            for name in ("parts", "parts/*/*/*.parquet", "delta"):
                assert outcome(address.format(name)) == outcome(table), name
        finally:
            server.kill()
    monkeypatch.setattr("kerneltest.io.opening._RETRY_SECONDS", 1)
    assert cli("indep", address.format("parts"), *XY).refused("cannot read gs://shop/parts")
