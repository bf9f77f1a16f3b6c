"""Values as people bring them."""

import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, drift, fsic, indep, scan


@pytest.fixture
def table(rng):
    return pd.DataFrame({"a": rng.standard_normal(100), "b": rng.standard_normal(100), "unused": np.nan})


def test_missing_rows_are_dropped_and_counted(table):
    table.loc[:9, "a"] = np.nan
    result, clean = indep("a", "b", data=table), indep("a", "b", data=table[10:])
    assert (result.n, result.n_dropped, result.statistic, result.pvalue) == (
        90,
        10,
        clean.statistic,
        clean.pvalue,
    )


def test_drift_compares_missingness(table):
    for blanked in (table.assign(a=table.a.mask(table.index % 3 == 0)), table.assign(a=None)):
        result = drift(table, blanked, rows="independent")
        assert result.reject and result.n_dropped == 0
        assert [
            test["column"] for test in result.details["subtests"] if test["changed"] and test["kind"] != "joint"
        ] == ["a"]


@pytest.mark.parametrize("value", ["inf", "-Infinity", "oops"])
def test_inf_or_a_word_among_numbers(cli, write, table, value):
    table = table.astype(object)
    table.loc[41, "a"] = value
    assert cli("indep", write(table), "--x", "a", "--y", "b").refused("'a'", "row 42", value)


def test_inf_in_an_array(table):
    with pytest.raises(InputError, match="row 3"):
        indep(table.a.mask(table.index == 2, np.inf), table.b)


def test_constant_columns(table):
    table["c"] = 0.1
    with pytest.raises(InputError, match="'c' is constant"):
        indep("c", "b", data=table)
    alone = indep("a", "b", data=table)
    for result in (indep("a,c", "b", data=table), indep("a", "b", "c", data=table)):
        assert result.statistic == alone.statistic and "constant: c" in result.warnings[0]
    assert len(scan(table)) == 1 and "unused, c" in scan(table).warnings[-1]
    assert drift(table[["c"]], table[["c"]]).pvalue == 1
    assert drift(table[["c"]], table[["c"]] + 1).reject


@pytest.mark.parametrize("ones", [20, 2])
def test_heavy_ties_have_a_finite_bandwidth(table, rng, ones):
    result = indep(rng.permutation(np.arange(100) < ones) * 1.0, table.b)
    assert 0 < result.settings["scales"][0]["x"]["bandwidth"] < 10 and 0.01 < result.pvalue <= 1


def test_too_few_rows(table):
    with pytest.raises(InputError, match="at least 5"):
        indep(table.a[:4], table.b[:4])
    with pytest.raises(InputError, match="at least 5 rows each"):
        fsic(table.a[:8], table.b[:8])


@pytest.mark.parametrize("scale", ["normal-scores", "standard"])
def test_number_types(table, scale):
    whole = (table.a * 100).round()
    expected = indep(whole, table.b, scale=scale).statistic
    for values in (
        whole.astype("int64") + 4 * 10**9,
        whole + 1.7e9,
        whole.astype("float32"),
        whole.astype("float16"),
        whole.astype("Int64"),
    ):
        assert indep(values, table.b, scale=scale).statistic == pytest.approx(expected, rel=1e-9)


def test_sorted_rows_keep_their_bandwidth(rng):
    x, y = rng.lognormal(size=(2, 30_000))
    widths = [
        indep(v, y, scale="standard", bandwidth="median").settings["scales"][0]["x"]["bandwidth"]
        for v in (x, np.sort(x))
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.2)


def test_same_column_on_both_sides(table):
    for call in (lambda: indep("a,b", "a", data=table), lambda: indep(table.a, table.a)):
        with pytest.raises(InputError, match="both --x and --y"):
            call()


def test_id_columns(table):
    table["id"] = [f"u{index}" for index in range(100)]
    with pytest.raises(InputError, match="looks like an id"):
        indep("id", "a", data=table)
    assert any("id" in note for note in scan(table).warnings)
    assert "id" in drift(table, table).details["left_out"]


def test_drift_leaves_out_dates_and_counters(table, rng):
    def batch(first):
        days = pd.date_range("2024", periods=200)[first : first + 100]
        return table[["a"]].assign(day=days, row=np.arange(100) + first, count=rng.integers(50, size=100))

    result = drift(batch(0), batch(100))
    assert set(result.details["left_out"]) == {"day", "row"} and len(result.warnings) == 2 and not result.reject
    assert drift(batch(0), batch(100), x="day", rows="independent").reject


def test_extreme_sizes_need_scaling(table):
    assert (
        indep(table.a * 1e100, table.b * 1e-100, scale="standard").pvalue
        == indep(table.a, table.b, scale="standard").pvalue
    )
    with pytest.raises(InputError, match="--scale standard"):
        indep(table.a * 1e100, table.b, scale="none")


def test_as_overrides_the_kind(table, rng):
    table["code"] = rng.integers(3, size=100)
    assert indep("code", "a", data=table).settings["kinds"]["code"] == "number"
    assert indep("code", "a", data=table, as_="code=category").settings["kinds"]["code"] == "category"
