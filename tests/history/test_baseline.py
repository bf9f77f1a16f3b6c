"""Learning, extending and storing a baseline."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, baseline, drift
from kerneltest.history import tally
from kerneltest.history.baseline import Baseline
from kerneltest.io import source


@pytest.fixture
def history(samples):
    table = pd.read_csv(samples / "deliveries.csv")
    return table[table.day < "2024-01-17"]


def test_extending_is_learning_at_once_and_twice_changes_nothing(cli, write, tmp_path, history):
    early, late, path = history[history.day < "2024-01-13"], history[history.day >= "2024-01-13"], tmp_path / "b.json"
    assert cli("baseline", write(early), "--batch", "day", "--window", 14, "--save", path).code == 0
    assert len(cli("baseline", write(late), "--batch", "day", "--extend", path, "--json").json["batches"]) == 14
    once = path.read_bytes()
    for again in (late, late[::-1], history):
        baseline(again, "day", extend=path)
        assert path.read_bytes() == once
    assert Baseline.parse(once, "").batches == baseline(write(history), "day", window=14).batches
    corrected = baseline(late[:50], extend=baseline(history, "day"), replace=True)
    assert [own["rows"] for own in corrected.batches if own["name"] == "2024-01-13"] == [50]


def test_each_file_is_a_batch(tmp_path, write, history):
    (tmp_path / "days").mkdir()
    days = [rows for _, rows in history.groupby("day")]
    for index, rows in enumerate(days[:12]):
        write(rows, f"days/run-{index}.csv")
    usual = baseline(tmp_path / "days")
    assert [(own["name"], own["rows"]) for own in usual.batches] == [(f"run-{i}.csv", len(days[i])) for i in range(12)]
    # A file is known by its rows, since each day's may be called today.csv.
    for rows in (days[12], days[13], days[13], days[0]):
        usual = baseline(write(rows, "today.csv"), extend=usual)
    assert [own["rows"] for own in usual.batches] == [len(rows) for rows in days[:14]]


@pytest.mark.parametrize(
    ("every", "step", "first", "second"),
    [
        ("hour", "10min", "2023-12-31 00:00", "2023-12-31 01:00"),
        ("week", "1D", "2023-12-25", "2024-01-01"),
        ("month", "5D", "2023-12", "2024-01"),
    ],
)
def test_periods(rng, every, step, first, second):
    table = pd.DataFrame({"at": pd.date_range("2023-12-31", periods=100, freq=step), "v": rng.random(100)})
    assert [own["name"] for own in baseline(table[::-1], "at", every=every).batches[:2]] == [first, second]


def test_labels_come_in_natural_order_and_calendar_columns_are_left_out(rng, history):
    table = pd.DataFrame({"run": [f"run-{k}" for k in rng.permutation(120) % 12], "v": rng.random(120)})
    assert [own["name"] for own in baseline(table, "run").batches] == [f"run-{k}" for k in range(12)]
    stamped = history.assign(year=2024, job=history.day.str[-2:] + "x", row=np.arange(len(history)), version=3)
    assert set(baseline(stamped, "day").to_dict()["left_out"]) == {"year", "job", "row"}


def test_streaming_and_the_order_of_rows_change_nothing(write, history, monkeypatch):
    expected = baseline(history, "day").batches
    assert baseline(history.sample(frac=1, random_state=0), "day").batches == expected
    monkeypatch.setattr(source, "MEMORY_BYTES", 1)
    monkeypatch.setattr("kerneltest.data.dataset.SAMPLE_ROWS", 100)
    monkeypatch.setattr("kerneltest.io.sources.parquet.BLOCK_ROWS", 100)
    monkeypatch.setattr(tally, "_BATCHES_A_PASS", 0.1)
    history.to_parquet(path := write("", "t.parquet"), row_group_size=250)
    assert baseline(path, "day").batches == expected


def test_a_batch_larger_than_its_sample_is_counted_whole(rng):
    values = rng.random(100_000)
    values[:10], values[-1] = np.nan, 1e9
    table = pd.DataFrame(
        {"day": np.r_[np.arange(100) // 10, [10] * 125_000], "v": np.r_[values[:100], values, values[100:25_100]]}
    )
    last = baseline(table, "day").batches[-1]
    assert last["sampled"] < 11_000 and last["duplicates"] == pytest.approx(0.2, abs=0.015)
    assert (last["rows"], last["columns"]["v"]["missing"], last["columns"]["v"]["greatest"]) == (125_000, 8e-5, 1e9)


def test_the_file_reveals_no_rows_texts_or_rare_labels(tmp_path, rng):
    n = 1200
    table = pd.DataFrame(
        {
            "day": np.arange(n) // 100,
            "id": [f"secretid{k}" for k in range(n)],
            "note": [f"secret words number {k}" for k in range(n)],
            "user": np.where(rng.random(n) < 0.5, "common", [f"secret{k % 300}@mail" for k in range(n)]),
            "canned": rng.choice(["a secret sentence that many rows share", "no"], n),
            "pay": rng.uniform(1000, 9000, n).round(2),
        }
    )
    baseline(table, "day").save(path := tmp_path / "b.json")
    assert "secret" not in path.read_text() and "common" in path.read_text()
    pay = json.loads(path.read_text())["batches"][0]["columns"]["pay"]
    assert len(pay["quantiles"]) == 25 and not set(pay["quantiles"]) & set(table.pay[:100])


def test_damaged_and_newer_files(cli, write, tmp_path, history):
    baseline(history, "day").save(path := tmp_path / "b.json")
    text, record, today = path.read_text(), json.loads(path.read_text()), write(history[:150])
    assert cli("drift", write(json.dumps(record, indent=2, sort_keys=True), "pretty.json"), today).code == 0
    for content in (text[:-100], text.replace('"rows":', '"rows":1', 1), text.replace('"pairs"', '"pears"', 1)):
        assert cli("drift", write(content, "bad.json"), today).refused("damaged baseline")
        assert cli("baseline", today, "--extend", tmp_path / "bad.json").refused("damaged baseline")
        assert (tmp_path / "bad.json").read_text() == content
    newer = write(json.dumps({"about": record["about"], "format_version": 3}), "newer.json")
    assert cli("drift", newer, today).refused("format version 3", "Upgrade")
    assert cli("drift", today, path).refused("is a baseline")


def test_a_file_of_format_1_still_judges():
    def batch(label="b", scale=1.0):
        k = np.arange(60)
        columns = {"v": scale * np.sin(k), "k": np.where(k % 3, "a", label), "t": [f"word{j % 7} and {j}" for j in k]}
        return pd.DataFrame(columns).assign(e=list(np.column_stack([np.sin(k), scale * np.cos(k)])))

    path = Path(__file__).parent.parent / "reference" / "baseline-1.json"
    assert drift(path, batch()).statistic < 0.5
    changed = {own.get("column") for own in drift(path, batch("c", 9)).details["subtests"] if own["changed"]}
    assert changed >= {"v", "k", "e"} and "t" not in changed


def test_refusals(cli, write, tmp_path, history):
    data, save = write(history), ("--save", tmp_path / "b.json")
    for arguments, words in (
        (("--batch", "day"), ["--save"]),
        (("--batch", "depot", *save), ["3 batches", "at least 10"]),
        (save, ["is 1 batch", "--batch"]),
        (("--batch", "distance", *save), ["a batch usually has"]),
        (("--batch", "depot", "--every", "day", *save), ["--every", "dates"]),
        (("--batch", "day", "--save", data), ["is an input"]),
        (("--batch", "day", "--window", 3, *save), ["--window", "from 10"]),
        (("--batch", "day", "--extend", data, *save), ["no baseline"]),
    ):
        assert cli("baseline", data, *arguments).refused(*words)
    assert cli("backtest", data, "--batch", "day").refused("16 batches", "at least 31")
    assert not save[1].exists()
    usual = baseline(history, "day")
    with pytest.raises(InputError, match="lacks rating"):
        baseline(history.drop(columns="rating"), extend=usual)
    assert "rating" not in baseline(history.drop(columns="rating"), extend=usual, ignore="rating").columns
    for option in ({"group": "depot"}, {"kernel": "laplace"}, {"resamples": 99}, {"method": "joint"}):
        with pytest.raises(InputError, match="not used with a history"):
            drift(usual, history, **option)
