"""A sorted file gets the verdict of its shuffled copy, and a series never does."""

import numpy as np
import pandas as pd
import pytest
from textbook import autoregressive

import kerneltest
from kerneltest import drift, fsic, gof, indep, interaction, scan
from kerneltest.designs.autocorrelation import autocorrelation, serial_threshold


@pytest.fixture
def classes(rng):
    kind = np.repeat([0, 1, 2], 60)
    table = pd.DataFrame(kind[:, None] + rng.standard_normal((180, 3)), columns=list("abc"))
    return table.assign(kind=np.array(["low", "mid", "high"])[kind])


@pytest.fixture
def walks(rng):
    """Unrelated, and alike only through a slow wave that the columns happen to share."""
    wave = np.sin(np.linspace(0, 3 * np.pi, 200) + np.pi / 4)
    return pd.DataFrame({"a": wave + autoregressive(rng, 200, 0.7), "b": wave + autoregressive(rng, 200, 0.7)})


def test_shuffled_rows_do_not_look_like_a_series(rng):
    columns = [rng.standard_normal((200, 300)), rng.random((200, 300)) < 0.02, rng.poisson(1, (200, 300))]
    scores = [max(autocorrelation(column[:, None] * 1.0)) for kind in columns for column in kind]
    assert np.sum(np.array(scores) > serial_threshold(300, alone=True)) <= 1
    assert autocorrelation(autoregressive(rng, 100)[:, None])[0] > serial_threshold(100, alone=True)


RUNS = {
    "indep": lambda data: indep("a", "b", data=data),
    "against the key": lambda data: indep("a", "kind", data=data),
    "given": lambda data: indep("a", "b", "c", data=data),
    "fsic": lambda data: fsic("a", "b", data=data),
    "interaction": lambda data: interaction("a", "b", "c", data=data),
    "gof": lambda data: gof("a", "normal(mean=0,sd=1)", data=data),
    "drift": lambda data: drift(data, data.assign(a=data.a + 0.7)),
}


@pytest.mark.parametrize("name", RUNS)
def test_sorted_by_a_label_in_every_command(classes, name):
    result = RUNS[name](classes)
    assert result.settings["rows"] == "independent" and "pvalue_by_rows" not in result.details
    assert result.warnings == ["The rows were taken for independent, as the file is sorted by kind."]


@pytest.mark.parametrize(
    "sort",
    [
        lambda t: t.sort_values("c"),
        lambda t: t.sort_values("a", ascending=False),
        lambda t: t.assign(kind=t.kind.map({"low": 7, "mid": 3, "high": 1})),
        lambda t: t.assign(side=t.c > 1).sort_values(["side", "kind"]),
        lambda t: t.sort_values(["kind", "a"]),
        lambda t: t.assign(c=t.c.mask(t.index % 9 == 0)).sort_values("c"),
        lambda t: t.assign(row=np.arange(len(t)), note=[[1, 2]] * len(t), junk=["1", "x", "2"] * 60),
    ],
)
def test_other_ways_to_sort(classes, sort):
    result = indep("a", "b", data=sort(classes))
    assert result.reject and "pvalue_by_rows" not in result.details


def test_the_untested_key_is_read_from_a_file_of_any_size(write, rng):
    kind = np.repeat([0, 1], 15_000)
    table = pd.DataFrame({"a": kind + rng.standard_normal(30_000), "b": kind + rng.standard_normal(30_000)})
    for name in ("t.csv", "t.parquet"):
        result = indep("a", "b", data=write(table.assign(kind=np.array(["p", "q"])[kind]), name))
        assert result.reject and "sorted by kind" in result.warnings[0]


def test_sorted_values_are_no_chain(rng):
    assert gof(np.sort(rng.exponential(size=400)), "normal").reject


@pytest.mark.parametrize(
    "column",
    [
        {"when": pd.date_range("2024", periods=200)},
        {"Year": 1990 + np.arange(200) // 50},
        {"step": np.arange(200)[::-1]},
    ],
)
def test_a_time_in_order_makes_a_series(walks, column):
    result = indep("a", "b", data=walks.assign(**column))
    assert (result.settings["rows"], result.verdict) == ("series", "not-rejected")
    assert f"as {next(iter(column))} is in order" in result.warnings[0]


@pytest.mark.parametrize(
    "columns", [{}, {"id": np.arange(200)}, {"half": np.arange(200) < 90}, {"total": np.linspace(0, 9, 200) ** 2}]
)
def test_a_key_that_does_not_explain_the_order_settles_nothing(walks, columns):
    result = indep("a", "b", data=walks.assign(**columns))
    assert result.verdict == "inconclusive" and "--rows series" in result.warnings[-1]


def test_a_step_beside_a_wandering_series_is_not_taken_for_sorting(rng):
    results = [indep(np.arange(300) < 130, rng.standard_normal(300).cumsum(), resamples=99) for _ in range(20)]
    assert all("pvalue_by_rows" in result.details for result in results)
    assert sum(result.reject for result in results) <= 4


def test_a_label_in_runs_marks_clusters_unless_their_means_are_a_series(rng):
    shop = np.arange(400) // 10
    table = pd.DataFrame(rng.standard_normal((40, 2))[shop] + rng.standard_normal((400, 2)), columns=["a", "b"])
    design = indep("a", "b", data=table.assign(shop=shop)).settings["design"]
    assert design == {"name": "clusters", "assumed": True, "group": "shop"}
    slow = table + 4 * np.sin(np.arange(400) / 40)[:, None]
    assert "pvalue_by_rows" in indep("a", "b", data=slow.assign(shop=shop)).details


def test_inconclusive_is_no_finding_unless_its_effect_is_too_small_either_way(cli, write, walks):
    arguments = ["indep", write(walks), "--x", "a", "--y", "b"]
    ran = cli(*arguments)
    assert ran.code == 0 and "--rows independent" in " ".join(ran.out.split()) and not ran.err
    assert cli(*arguments, "--fail-if", "rejected").code == 2
    assert cli(*arguments, "--fail-if", "rejected", "--min-effect", 0.9).code == 0


def test_scan_loses_no_finding_in_silence(rng, walks):
    """The series' null takes away some findings, which tightens the cut for pairs that are no series at all."""
    table = pd.DataFrame({f"w{i}": walks.a + 0.5 * autoregressive(rng, 200, 0.9) * (1 + i) for i in range(5)})
    table = table.assign(v=walks.b, **{f"p{i}": rng.standard_normal(200) for i in range(4)})
    table = table.assign(**{f"q{i}": 0.2 * table[f"p{i}"] + rng.standard_normal(200) for i in range(4)})
    verdicts = {(pair.x, pair.y): pair.verdict for pair in scan(table)}
    found = [verdicts[pair.x, pair.y] for pair in scan(table, rows="independent") if pair.reject]
    assert "inconclusive" in found and "not-rejected" not in found


def test_a_gate_gives_the_cause(write, walks):
    write(walks)
    check = '[[check]]\nname = "{0}"\ntest = "{0}"\ndata = "data.csv"\nx = "a"\ny = "b"\nfail_if = "rejected"\n'
    results = kerneltest.check(write(check.format("indep") + check.format("scan"), "gate.toml"))
    assert [each.status for each in results] == ["inconclusive"] * 2
    assert all("--rows series" in each.warnings[-1] for each in results)


@pytest.mark.parametrize("rows", [200, 30_000])
def test_a_shuffled_series_is_put_in_the_order_of_its_dates(rng, rows):
    table = pd.DataFrame(rng.standard_normal((rows, 2)).cumsum(axis=0), columns=["a", "b"])
    table["date"] = pd.date_range("1950", periods=rows)
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True)
    result = indep("a", "b", data=shuffled)
    assert result.settings["design"] == {"name": "series", "assumed": True, "time": "date"}
    assert result.verdict == indep("a", "b", data=table).verdict == "not-rejected"
    # Times of events fill no grid, so they say nothing of the order.
    events = shuffled.assign(date=pd.to_datetime(rng.choice(10**9, rows, replace=False), unit="s"))
    assert indep("a", "b", data=events).settings["rows"] == "independent"


SHUFFLED = {
    "indep": lambda table, **options: indep("a", "b", data=table, **options),
    "scan": lambda table, **options: scan(table, "a", "b", **options)[0],
    "gof": lambda table, **options: gof("a", "normal(mean=0,sd=1)", data=table, **options),
    "drift": lambda table, **options: drift(table[table.index < 150], table[table.index >= 150], x="a", **options),
}


@pytest.mark.parametrize("name", SHUFFLED)
def test_a_shuffled_series_gets_the_answer_of_its_named_time(rng, name):
    for _ in range(3):
        table = pd.DataFrame({column: autoregressive(rng, 300, 0.8) for column in "ab"})
        table = table.assign(date=pd.date_range("2020", periods=300)).sample(frac=1, random_state=0)
        assumed, named = SHUFFLED[name](table), SHUFFLED[name](table, time="date")
        assert "by date" in "".join(assumed.warnings) or name == "scan"
        assert (assumed.pvalue, assumed.settings["null"]) == (named.pvalue, named.settings["null"])
