"""Extending a baseline loses no accepted row, and agrees with learning at once."""

import gzip
import io
import json
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import stored
from hypothesis import given, settings
from hypothesis import strategies as st

from kerneltest import InputError, baseline, drift
from kerneltest.history import baseline as stored_baseline

ROWS = 48


def rows_of(days, zone=None, start="2024-03-20", seed=0):
    """A row every half hour of so many local days, in which the clocks may change."""
    first, rng = pd.Timestamp(start), np.random.default_rng(seed)
    ends = (pd.Timestamp(first + pd.Timedelta(days=number), tz=zone) for number in (0, days))
    times = pd.date_range(*ends, freq="30min", inclusive="left")
    amount = rng.lognormal(3, 0.5, len(times)).round(2)
    columns = {"at": times, "row": np.arange(len(times)), "amount": amount, "shop": rng.choice(list("abc"), len(times))}
    return pd.DataFrame(columns).assign(tax=(0.2 * amount + rng.random(len(times))).round(2))


def day_of(table):
    return table["at"].dt.strftime("%Y-%m-%d")


def by_day(table):
    return [rows for _, rows in table.groupby(day_of(table))]


def sizes(learned):
    return {batch["name"]: batch["rows"] for batch in learned.batches}


def rows_with(learned, *actions):
    return sum(change["rows"] for change in learned.changes if change["action"] in actions)


SPELLINGS = {
    "zone": lambda table: table,
    "offsets": lambda table: table.assign(at=table["at"].map(pd.Timestamp.isoformat)),
    "plain": lambda table: table.assign(at=table["at"].dt.tz_localize(None)),
}


@settings(max_examples=25)
@given(
    zone=st.sampled_from(["Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "UTC"]),
    start=st.sampled_from(["2024-02-28", "2024-03-20", "2024-03-27", "2024-10-16"]),
    spelling=st.sampled_from(list(SPELLINGS)),
    order=st.permutations(range(10, 14)),
    repeats=st.lists(st.integers(0, 13), max_size=2),
    late=st.lists(st.integers(0, 8), min_size=14, max_size=14),
    window=st.sampled_from([11, 60]),
)
def test_any_order_of_extends_agrees_with_learning_at_once(zone, start, spelling, order, repeats, late, window):
    days, spelt = by_day(rows_of(14, zone, start)), SPELLINGS[spelling]
    # Some rows from the middle of each day come with the next day's file.
    on_time = [rows.drop(rows.index[20 : 20 + count]) for rows, count in zip(days, late)]
    delayed = [days[0][:0], *(rows[20 : 20 + count] for rows, count in zip(days, late))]
    learned = baseline(spelt(pd.concat(on_time[:10])), "at", window=window)
    for number in [*order[:2], *repeats, *order[2:], *repeats]:
        table = pd.concat([delayed[number], on_time[number]])
        before, learned = sizes(learned), baseline(spelt(table), extend=learned)
        forgotten = {change["batch"] for change in learned.changes if change["action"] == "forgotten"}
        assert all(sizes(learned).get(name) == rows for name, rows in before.items() if name not in forgotten)
        assert rows_with(learned, "added", "unchanged", "left-out") == len(table)
        assert bool(learned.warnings) == bool(rows_with(learned, "left-out"))
    at_once = baseline(spelt(pd.concat(on_time)), "at", window=window)
    assert sizes(at_once) == day_of(pd.concat(on_time[-window:])).value_counts().to_dict()
    assert [{**batch, "late": 0} for batch in learned.batches] == [{**batch, "late": 0} for batch in at_once.batches]


@given(cuts=st.sets(st.integers(5, 7 * ROWS - 5), min_size=1, max_size=5), cumulative=st.booleans(), back=st.booleans())
def test_a_period_that_comes_in_pieces_is_completed(cuts, cumulative, back):
    table = rows_of(77, "Asia/Tokyo", "2024-01-01")
    learned, week = baseline(table[: 70 * ROWS], "at", every="week"), table[70 * ROWS :]
    ends = sorted({*cuts, len(week)})
    pieces = [week[0 if cumulative else first : last] for first, last in zip([0, *ends], ends)]
    if back and not cumulative and len(pieces[-1]) >= 5:
        pieces.reverse()
    for piece in [*pieces, *pieces]:
        learned = baseline(piece, extend=learned)
    found, whole = learned.batches[-1], baseline(table, "at", every="week").batches[-1]
    assert all(found[key] == whole[key] for key in ("name", "rows", "fingerprint"))
    assert found["columns"]["shop"] | {"repeats": 0} == whole["columns"]["shop"] | {"repeats": 0}
    amount, exact = found["columns"]["amount"], whole["columns"]["amount"]
    assert (amount["least"], amount["greatest"]) == (exact["least"], exact["greatest"])
    ranks = np.searchsorted(np.sort(week.amount), amount["quantiles"]) / len(week)
    assert np.abs(ranks - (np.arange(32) + 0.5) / 32).max() < 0.02
    assert np.allclose(found["pairs"], whole["pairs"], atol=0.03)


def test_files_that_straddle_midnight_complete_each_day_and_raise_no_alarm():
    table = stored.days(range(24))
    files = [table[start : start + stored.ROWS] for start in range(12, len(table) - stored.ROWS, stored.ROWS)]
    learned = baseline(pd.concat([table[:12], *files[:11]]), "at", ignore="run")
    for file in files[11:]:
        learned = baseline(file, extend=learned)
    assert list(sizes(learned).values()) == [stored.ROWS] * 23 + [12]
    assert not any(drift(learned, stored.day(number)).reject for number in (30, 31, 32))
    assert drift(learned, stored.day(30).assign(amount=lambda rows: 3 * rows.amount)).reject


@pytest.fixture
def dated():
    """Twelve days whose rows have a date and no time."""
    return by_day(rows_of(12).assign(at=lambda table: table["at"].dt.normalize()))


def test_without_times_a_batch_is_completed_only_by_all_its_rows(dated):
    learned = baseline(pd.concat([*dated[:10], dated[10][:20]]), "at")
    for table in (dated[10][20:], pd.concat([dated[10][20:], dated[11]])):
        with pytest.raises(InputError, match=r"2024-03-30 is stored with 20 rows.*--replace"):
            baseline(table, extend=learned)
    assert baseline(pd.concat(dated[9:]), extend=learned).batches[-2]["rows"] == ROWS


def test_a_corrected_batch_needs_replace(cli, write, tmp_path, dated):
    baseline(pd.concat(dated), "at", save=(path := tmp_path / "b.json"))
    before, corrected = path.read_bytes(), write(dated[4].assign(amount=1.5))
    assert cli("baseline", corrected, "--extend", path).refused("2024-03-24", "--replace")
    assert cli("baseline", corrected, "--save", path, "--replace").refused("without --extend")
    assert path.read_bytes() == before
    assert "Replaced: 2024-03-24 (48 rows)" in cli("baseline", corrected, "--extend", path, "--replace").out
    assert json.loads(path.read_text())["batches"][4]["columns"]["amount"]["greatest"] == 1.5
    assert "now has 3" in baseline(dated[4][:3], extend=path, replace=True).warnings[0]


def test_the_output_says_what_became_of_every_row(cli, write, tmp_path):
    days = by_day(rows_of(14))
    baseline(pd.concat(days[1:11]), "at", window=10, save=(path := tmp_path / "b.json"))
    table = write(pd.concat([days[0], days[9], days[10][5:8], days[11], days[12][:1]]))
    ran = cli("baseline", table, "--extend", path)
    assert [line for line in ran.out.splitlines() if line.startswith("-")] == [
        "- Added: 2024-03-31 (48 rows)",
        "- Already stored: 2024-03-29 (48 rows)",
        "- Forgotten: 2024-03-21 (48 rows)",
        "- Left out, in a batch that is already stored: 2024-03-30 (3 rows)",
        "- Left out, older than the window: 2024-03-20 (48 rows)",
        "- Left out, too few for a batch: 2024-04-01 (1 row)",
    ]
    assert ran.code == 0 and ran.err.count("note: Left out") == 3
    once = path.read_bytes()
    assert cli("baseline", table, "--extend", path).code == 0 and path.read_bytes() == once


def test_a_large_batch_is_known_again_in_another_format(write, monkeypatch):
    monkeypatch.setattr("kerneltest.history.tally.MOST_SAMPLED", 20)
    table = rows_of(10).assign(job=lambda rows: "j" + day_of(rows), due=lambda rows: rows["at"] + pd.Timedelta(days=1))
    learned, last = baseline(write(table), "at"), by_day(table)[-1]
    for again in (write(last), write(last, "last.parquet")):
        assert [change["action"] for change in baseline(again, extend=learned).changes] == ["unchanged"]


def test_an_old_label_does_not_push_out_a_newer_one():
    days = [rows.assign(run=f"run-{number}") for number, rows in enumerate(by_day(rows_of(12)))]
    learned = baseline(pd.concat(days), "run", window=10)
    again = baseline(days[0], extend=learned)
    assert again.batches == learned.batches and "older than the window" in again.warnings[0]


def test_two_runs_at_once_keep_both_batches(tmp_path, monkeypatch):
    days, path = by_day(rows_of(12)), tmp_path / "b.json"
    baseline(pd.concat(days[:10]), "at", save=path)
    second, write = threading.Thread(target=lambda: baseline(days[11], extend=path)), stored_baseline.write_baseline

    def overtaken(*arguments):
        """The first run has read the file, and gives the second time to read it too."""
        if threading.current_thread() is not second:
            second.start()
            second.join(0.5)
        write(*arguments)

    monkeypatch.setattr(stored_baseline, "write_baseline", overtaken)
    baseline(days[10], extend=path)
    second.join()
    assert len(json.loads(path.read_text())["batches"]) == 12


def test_a_compressed_or_piped_baseline(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = by_day(rows_of(12))
    baseline(pd.concat(days[:10]), "at", save="b.json.gz")
    assert cli("baseline", write(days[10]), "--extend", "b.json.gz").code == 0
    content = gzip.decompress((tmp_path / "b.json.gz").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert cli("baseline", write(days[11]), "--extend", "-").refused("--save")
    assert cli("baseline", "data.csv", "--extend", "b.json.gz", "--save", "-").refused("cannot write to -")
    assert cli("baseline", "data.csv", "--extend", "b.json.gz", "--save", "b.zst").refused(".json.gz")
    assert len(cli("baseline", "data.csv", "--extend", "-", "--save", "c.json", "--json").json["batches"]) == 12
    assert {path.name for path in tmp_path.iterdir()} == {"b.json.gz", "c.json", "data.csv"}


def test_a_rerun_with_a_later_load_time_is_not_counted_twice():
    table = rows_of(12).assign(at=lambda table: table["at"].dt.normalize() + pd.Timedelta(hours=6))
    rerun = table[-ROWS:].assign(at=lambda rows: rows["at"] + pd.Timedelta(hours=3), amount=1.0)
    with pytest.raises(InputError, match="--replace"):
        baseline(rerun, extend=baseline(table, "at"))


def test_days_of_a_week_may_come_in_any_order():
    days = by_day(rows_of(73, start="2024-01-01"))
    learned = baseline(pd.concat(days[:70]), "at", every="week")
    for number in (70, 72, 71):
        learned = baseline(days[number], extend=learned)
    assert learned.batches[-1]["rows"] == 3 * ROWS


def test_replacing_a_day_keeps_the_one_whose_late_rows_came_with_it():
    days = by_day(rows_of(12))
    learned = baseline(pd.concat(days), "at")
    corrected = pd.concat([days[10][5:8].assign(amount=1.0), days[11][2:]])
    replaced = baseline(corrected, extend=learned, replace=True)
    assert [batch["rows"] for batch in replaced.batches[-2:]] == [ROWS, ROWS - 2]
    assert f"had {ROWS} rows, and now has {ROWS - 2}" in replaced.warnings[-1]


def test_a_few_rows_with_a_far_date_are_left_out():
    table = rows_of(12)
    learned = baseline(table, "at")
    extended = baseline(rows_of(1, start="2051-01-01")[:6], extend=learned)
    assert extended == learned and "2051-01-01: too few" in extended.warnings[0]


def test_a_corrected_file_with_a_dated_name_is_not_stored_twice(tmp_path):
    for rows in by_day(rows_of(10)):
        rows.to_csv(path := tmp_path / f"{day_of(rows).iloc[0]}.csv", index=False)
    learned = baseline(tmp_path)
    rows.assign(amount=2 * rows.amount).to_csv(path, index=False)
    with pytest.raises(InputError, match="--replace"):
        baseline(path, extend=learned)


def test_a_mended_file_under_a_new_name_replaces_its_batch(tmp_path):
    (folder := tmp_path / "days").mkdir()
    for number, rows in enumerate(by_day(rows_of(10))):
        rows.assign(tax=rows.tax.to_numpy()[:: -1 if number == 9 else 1]).to_csv(folder / f"{number}.csv", index=False)
    rows.to_csv(mended := tmp_path / "mended.csv", index=False)
    extended = baseline(mended, extend=baseline(folder), replace=True)
    assert len(extended.batches) == 10 and extended.changes == [
        {"batch": "mended.csv", "action": "replaced", "rows": ROWS}
    ]


@pytest.mark.parametrize("spelt", [lambda wait: wait, lambda wait: wait.astype(str)])
def test_durations_are_followed(spelt):
    table = rows_of(13)
    wait = pd.to_timedelta(60 * table.amount.round(), "s")
    past, today = table.assign(wait=spelt(wait))[:-ROWS], table.assign(wait=spelt(3 * wait))[-ROWS:]
    for reference in (past, baseline(past, "at", ignore="amount,tax")):
        assert drift(reference, today).details["subtests"][0]["column"] == "wait"
