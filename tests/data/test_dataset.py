"""In memory, streamed and on Dask, the same settings give the same statistic."""

import socket

import numpy as np
import pandas as pd
import pytest
import stored
from textbook import autoregressive

import kerneltest
from kerneltest import InputError
from kerneltest.io import source
from kerneltest.io.sources import delimited, parquet

ROWS = 21_000
RUNS = {
    "indep": lambda data, **o: kerneltest.indep("a", "c", data=data, **o),
    "several columns": lambda data, **o: kerneltest.indep("a,kind", "b,c", data=data, **o),
    "fsic": lambda data, **o: kerneltest.fsic("a", "c", data=data, **o),
    "interaction": lambda data, **o: kerneltest.interaction("a", "b", "c", data=data, **o),
    "given": lambda data, **o: kerneltest.indep("a", "c", "b", data=data, rank=6, **o),
    "clusters": lambda data, **o: kerneltest.indep("a", "c", data=data, group="user", **o),
    "drift": lambda data, **o: kerneltest.drift(data, data.parent / "other.parquet", x="a,kind", **o),
    "drift given": lambda data, **o: kerneltest.drift(data, data.parent / "other.parquet", "a,c", given="kind", **o),
    "gof": lambda data, **o: kerneltest.gof("c", "t(mean=@b)", data=data, **o),
    "gof of two columns": lambda data, **o: kerneltest.gof("b,c", "normal", data=data, rank=16, **o),
    "fit": lambda data, **o: kerneltest.fit("a", ["normal", "logistic"], data=data, **o)[0],
    "scan": lambda data, **o: kerneltest.scan(data, "a,c,kind", **o)[0],
    "scan of clusters": lambda data, **o: kerneltest.scan(data, "a,c", group="user", **o)[0],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("large")
    table = pd.DataFrame(rng.standard_normal((ROWS, 3)), columns=list("abc"))
    table = table.assign(
        c=table.c + 0.05 * table.a**2, kind=rng.choice(list("pqr"), ROWS), user=rng.integers(900, size=ROWS)
    )
    table.loc[::50, "a"] = np.nan
    table.to_parquet(folder / "whole.parquet")
    table.to_csv(folder / "whole.csv", index=False)
    table.assign(a=table.b)[:9000].to_parquet(folder / "other.parquet")
    (folder / "parts").mkdir()
    for start in range(0, ROWS, 7000):
        table[start : start + 7000].to_parquet(folder / "parts" / f"{start:05}.parquet", row_group_size=3500)
    return folder


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def streaming(monkeypatch):
    def start():
        monkeypatch.setattr(source, "MEMORY_CELLS", 1)
        monkeypatch.setattr(source, "MEMORY_BYTES", 1)
        monkeypatch.setattr(parquet, "BLOCK_ROWS", 3000)
        monkeypatch.setattr(delimited, "BLOCK", 400_000)

    return start


@pytest.mark.parametrize("name", RUNS)
def test_same_result_everywhere(folder, scheduler, streaming, name):
    expected = RUNS[name](folder / "whole.parquet")
    assert expected.n + expected.n_dropped == ROWS + 9000 * name.startswith("drift")
    streaming()
    for result in (
        RUNS[name](folder / "parts"),
        RUNS[name](folder / "whole.csv"),
        RUNS[name](folder / "parts", scheduler=scheduler),
    ):
        assert (result.n, result.verdict) == (expected.n, expected.verdict)
        assert result.statistic == pytest.approx(expected.statistic, rel=1e-4)


def test_a_history_is_judged_alike_everywhere(tmp_path, scheduler, streaming):
    table = stored.orders(12, 5000)
    table = pd.concat([table[table["at"] < "2024-01-12"], table[-2:], table[-2:]])
    table.to_parquet(path := tmp_path / "orders.parquet", row_group_size=3000)
    expected = kerneltest.drift(table, batch="at").details["subtests"]
    streaming()
    for options in ({}, {"scheduler": scheduler}):
        found = kerneltest.drift(path, batch="at", **options).details["subtests"]
        assert [own["summary"] for own in found[:3]] == [own["summary"] for own in expected[:3]]
        assert {own.get("rule"): own.get("violations") for own in found}["unique(id)"] == 2


def test_every_row_counts_and_the_sample_is_not_the_head(rng):
    x, y = np.zeros((2, 400_000))
    x[-6:] = y[-6:] = 1
    assert kerneltest.indep(x, y, rows="independent").pvalue == 0.001
    assert kerneltest.indep(x > 0, y > 0, rows="independent").pvalue == 0.001


def test_streamed_series(write, streaming, rng):
    table = pd.DataFrame({name: autoregressive(rng, 60_000, 0.98) for name in "ab"})
    streaming()
    path = write(table.assign(c=table.a + 3 * table.b), "series.parquet")
    for test in (kerneltest.indep, kerneltest.fsic):
        apart = test("a", "b", data=path)
        assert apart.pvalue > 0.01 and apart.settings["null"] in ("innovations", "shifts")
        assert test("a", "c", data=path).reject


def test_unreadable_part_is_an_error(folder, scheduler, tmp_path):
    for part in (folder / "parts").iterdir():
        content = bytearray(part.read_bytes())
        if part.name.startswith("14"):
            content[4:2000] = bytes(1996)
        (tmp_path / part.name).write_bytes(content)
    for options in ({}, {"scheduler": scheduler}):
        with pytest.raises(InputError, match=r"14000\.parquet"):
            RUNS["indep"](tmp_path, **options)


def test_a_cluster_needs_the_same_version_everywhere(folder, scheduler, monkeypatch):
    from distributed import Client

    def hide():
        import sys

        sys.modules["hidden"], sys.modules["kerneltest"] = __import__("kerneltest"), None

    def restore():
        import sys

        sys.modules["kerneltest"] = sys.modules.pop("hidden")

    with Client(scheduler, set_as_default=False) as client:
        client.run(hide)
        try:
            with pytest.raises(InputError, match=r"worker at .* lacks kerneltest"):
                RUNS["indep"](folder / "parts", scheduler=scheduler)
        finally:
            client.run(restore)
    monkeypatch.setattr("kerneltest.io.cluster.__version__", "9.9")
    with pytest.raises(InputError, match=r"scheduler at .* has kerneltest 0\..*Install version 9\.9"):
        RUNS["indep"](folder / "parts", scheduler=scheduler)


def test_a_baseline_on_a_cluster(folder, scheduler, tmp_path):
    table = pd.read_parquet(folder / "whole.parquet")
    table.assign(day=table.user % 12).to_parquet(path := tmp_path / "t.parquet")
    usual = kerneltest.baseline(path, "day", scheduler=scheduler)
    assert usual == kerneltest.baseline(path, "day")
    assert kerneltest.drift(usual, path, scheduler=scheduler).pvalue == kerneltest.drift(usual, path).pvalue


def test_delta_on_a_cluster(folder, scheduler, tmp_path):
    import deltalake

    deltalake.write_deltalake(tmp_path, pd.read_parquet(folder / "whole.parquet"))
    found, expected = RUNS["indep"](tmp_path, scheduler=scheduler), RUNS["indep"](folder / "whole.parquet")
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-4)


def test_unreachable_scheduler(folder, monkeypatch):
    monkeypatch.setattr("kerneltest.io.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach"):
            RUNS["indep"](folder / "parts", scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
