"""Judging a batch by a baseline, and replaying a history."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from batches import simulated
from hypothesis import given
from hypothesis import strategies as st

from kerneltest import backtest, baseline, drift

TABLE = pd.read_csv(Path(__file__).parents[2] / "sample_data" / "deliveries.csv")
HISTORY, TODAY = TABLE[TABLE.day < "2024-02-07"], TABLE[TABLE.day == "2024-02-07"].reset_index(drop=True)
TENTH = TODAY.index % 10 == 0


@pytest.fixture(scope="module")
def usual():
    return baseline(HISTORY, "day")


FAULTS = {
    "units": (TODAY.assign(distance=TODAY.distance * 1.609), "values", "distance", "median "),
    "all rows twice": (pd.concat([TODAY, TODAY]), "rule", None, "a copy of another row in 184 rows"),
    "most rows lost": (TODAY[TENTH], "rows", None, f"{TENTH.sum()} rows; expected "),
    "a broken join": (TODAY.assign(minutes=TODAY.minutes.to_numpy()[::-1]), "pair", None, "; expected 0."),
    "blanks": (TODAY.assign(depot=TODAY.depot.mask(TENTH)), "rule", "depot", "missing in 19 rows (row 1, row 11"),
    "all blank": (TODAY.assign(distance=None), "rule", "distance", "against not_null(distance)"),
    "a default": (
        TODAY.assign(minutes=TODAY.minutes.mask(TODAY.index % 5 == 0, 25)),
        "repeats",
        "minutes",
        "the value 25 ",
    ),
    "a label respelt": (TODAY.replace("port", "Port"), "rule", "depot", "(Port)"),
    "one absurd value": (
        TODAY.assign(distance=TODAY.distance.mask(TODAY.index == 7, 99_999)),
        "extremes",
        "distance",
        "99,999",
    ),
    "a lost column": (TODAY.drop(columns="rating"), "schema", "rating", "the column is gone"),
    "words for numbers": (TODAY.assign(distance="far"), "schema", "distance", "number → category"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_named_first(usual, name):
    batch, kind, column, words = FAULTS[name]
    result = drift(usual, batch)
    first = result.details["subtests"][0]
    assert result.reject and (first["kind"], first.get("column")) == (kind, column) and words in first["summary"]
    assert result.statistic > result.threshold
    assert kind not in {own["kind"] for own in drift(usual, batch, skip=kind).details["subtests"]}
    if column:
        assert not drift(usual, batch, ignore=column).reject


def test_an_ordinary_day_passes_however_it_is_stored(usual, write):
    expected = drift(usual, TODAY)
    assert expected.pvalue > 0.1 and not expected.warnings
    spelt = TODAY.rename(columns=str.upper)[::-1].drop(columns="DAY").to_csv(sep=";", decimal=",")
    for copy in (write(spelt), TODAY.astype({"depot": "category", "rating": "category"})):
        assert drift(usual, copy).statistic == pytest.approx(expected.statistic)
    assert "lacks them: extra" in drift(usual, TODAY.assign(extra=1)).warnings[0]
    # Fewer columns make more rows equal, which is no duplication.
    assert not drift(usual, TODAY, x="depot,vehicle").reject
    assert drift(usual, pd.concat([TODAY, TODAY[:30]]), x="depot,vehicle").reject


@pytest.mark.parametrize(("before", "after"), [((1, 0), ("t", "f")), (("Y", "N"), (True, False))])
def test_flags_may_be_spelt_anew(before, after):
    usual = baseline(HISTORY.assign(far=np.where(HISTORY.distance > 6, *before)), "day")
    assert not drift(usual, TODAY.assign(far=np.where(TODAY.distance > 6, *after))).reject
    assert drift(usual, TODAY.assign(far=after[0])).reject


@given(
    factor=st.sampled_from([1e-9, 0.5, 1e6]),
    offset=st.sampled_from([0, -40, 1e5]),
    order=st.permutations(list(TODAY)),
)
def test_units_offsets_and_column_order_change_nothing(usual, factor, offset, order):
    history, today = (own.assign(minutes=(own.minutes + offset) * factor)[list(order)] for own in (HISTORY, TODAY))
    assert drift(baseline(history, "day"), today).statistic == pytest.approx(drift(usual, TODAY).statistic, rel=0.01)


@pytest.mark.parametrize("name", ["units", "all rows twice", "blanks", "one absurd value"])
def test_one_bad_batch_in_the_history_does_not_blind_it(name):
    batch = FAULTS[name][0]
    assert drift(baseline(pd.concat([HISTORY, batch]), "day"), batch).reject


@pytest.mark.parametrize("broken", [None, "unknown"])
def test_ids_can_go_blank_or_constant(broken):
    def with_ids(table):
        return table.assign(id=table.day + "/" + table.index.astype(str))

    usual = baseline(with_ids(HISTORY), "day")
    assert not drift(usual, with_ids(TODAY)).reject
    result = drift(usual, TODAY.assign(id=broken))
    assert result.reject and result.details["subtests"][0]["column"] == "id"


def test_a_tiny_batch_is_read_as_the_history_was():
    def dressed(table):
        return table.assign(
            distance=table.distance.astype(str) + " km", rate=0.123456789012, big=2**62 + table.index % 5
        )

    usual = baseline(dressed(HISTORY), "day")
    assert not any(drift(usual, dressed(TODAY)[:rows], skip="rows").reject for rows in (1, 6))
    assert drift(usual, dressed(TODAY).assign(big=2**62 + 9)).reject


def test_holidays_and_bursts_of_labels_do_not_blind_it(rng):
    def day(number):
        agent = np.where(
            rng.random(200) < 0.15 * (number % 3 == 0), f"tour {number // 3 % 9}", rng.choice(list("ab"), 200)
        )
        feasts = {f"feast {k}": (rng.random(200) < 0.6 * (number == 5 * k)) * 1 for k in range(4)}
        return pd.DataFrame({"day": number, "agent": agent, "v": rng.random(200), **feasts})

    usual, today = baseline(pd.concat(map(day, range(40))), "day"), day(40)
    assert not drift(usual, today).reject and drift(usual, today.assign(v=today.v.mask(today.index < 20))).reject


def test_saturdays_are_judged_by_saturdays(rng):
    def day(number, shift):
        return pd.DataFrame({"day": number, "v": rng.standard_normal(500) + shift})

    usual = baseline(pd.concat(day(number, 4 * (number % 7 == 5)) for number in range(35)), "day")
    assert [drift(usual, day(35, shift)).reject for shift in (0, 4, 2)] == [False, False, True]


def test_a_steady_trend_is_usual_and_a_jump_is_not(rng):
    days = [pd.DataFrame({"day": k, "v": rng.standard_normal(int(200 * 1.02**k)) + 0.3 * k}) for k in range(61)]
    days[-1]["v"] += 3
    *ordinary, jumped = backtest(pd.concat(days), "day")
    assert sum(own.reject for own in ordinary) <= 4 and jumped.reject


def test_text_and_embeddings(rng):
    table = simulated(rng, 21, (80, 120), 0.05, "text")
    usual, today = baseline(table[table.day < 20], "day"), table[table.day == 20]
    assert drift(usual, today).pvalue > 0.05
    for column, values in {
        "text": today.text.str.replace("word1", "ward1"),
        "vector": today.vector.map(lambda v: np.abs(v)),
    }.items():
        result = drift(usual, today.assign(**{column: values}))
        assert result.reject and result.details["subtests"][0]["column"] == column


def test_alarms_keep_to_the_level_whatever_the_batches_sizes(rng):
    tables = (simulated(rng, 80, (20, 1000), effect, "mixed") for effect in (0, 0.05, 0.2, 1))
    pvalues = np.array([own.pvalue for table in tables for own in backtest(table, "day", window=20)])
    assert len(pvalues) == 240 and np.mean(pvalues <= 0.05) <= 0.085 and np.mean(pvalues < 1) > 0.05


def test_a_backtest_says_what_the_gate_would_have(cli, write, tmp_path, usual):
    path = write(pd.concat([HISTORY, FAULTS["units"][0]]))
    ran = cli(
        "backtest", path, "--batch", "day", "--inject", "--json", "--fail-if", "rejected", "--plot", tmp_path / "t.png"
    )
    results = ran.json["results"]
    assert ran.code == 1 and [own["batch"] for own in results][::7] == ["2024-01-31", "2024-02-07"]
    assert results[-1]["pvalue"] == pytest.approx(drift(usual, FAULTS["units"][0]).pvalue)
    caught = {own["fault"]: own["caught"] / own["tried"] for own in ran.json["injected"]}
    assert len(caught) == 24 and caught["duplicates"] == 1 and (tmp_path / "t.png").exists()
    blind = backtest(path, "day", inject=True, skip="duplicates,rows", x="depot").injected
    assert {own["fault"]: own["caught"] for own in blind}["truncation"] <= 2


def test_a_gate_of_several_checks_at_a_strict_level(cli, write, tmp_path, usual):
    usual.save(tmp_path / "usual.json"), write(TODAY, "good.csv"), write(FAULTS["one absurd value"][0], "bad.csv")
    check = '[[check]]\nname="{0} {1}"\ntest="drift"\nreference="usual.json"\ndata="{0}.csv"\nfail_if="rejected"\n'
    checks = (check.format(name, index) for index, name in enumerate(["bad", "good", "good", "good", "good"]))
    write("alpha = 0.01\n" + "".join(checks).replace("fail_if", 'plot = "p.svg"\nfail_if', 1), "gate.toml")
    ran = cli("check", tmp_path / "gate.toml")
    assert ran.code == 1 and "4 of 5 checks passed" in ran.out and "99,999" in ran.out and (tmp_path / "p.svg").exists()


def test_plain_drift_points_to_a_history():
    assert "pass --batch day" in " ".join(drift(HISTORY[::5], TODAY, resamples=19).warnings)
    assert "--batch" not in " ".join(drift(HISTORY[::20], HISTORY[1::20], resamples=19).warnings)


def test_a_constant_column_does_not_change_with_the_batchs_size(rng):
    def rows(n):
        return pd.DataFrame({"x": rng.standard_normal(n), "version": 1.0})

    usual = baseline(rows(900).assign(run=np.arange(900) // 25), "run")
    found = drift(usual, rows(400)).details["subtests"]
    assert [own["kind"] for own in found if own["changed"] and own.get("column") != "x"] == ["rows"]


def test_a_year_is_a_calendar_field_only_if_it_follows_the_batch(rng):
    stamped, born = (HISTORY.assign(year=year) for year in (2024, rng.integers(1950, 2005, len(HISTORY))))
    assert ["year" in baseline(own, "day").to_dict()["kinds"] for own in (stamped, born)] == [False, True]
