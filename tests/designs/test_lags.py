import numpy as np
import pandas as pd
import pytest
from textbook import assert_valid, autoregressive

from kerneltest import InputError, indep, scan


@pytest.fixture
def table(rng):
    """y follows x of three rows earlier."""
    x = autoregressive(rng, 303, 0.6)
    return pd.DataFrame({"x": x[3:], "y": x[:-3] + autoregressive(rng, 300, 0.6), "z": rng.standard_normal(300)})


def test_one_lag_is_the_test_of_the_shifted_columns(table):
    lagged, by_hand = indep("x", "y", data=table, lag=3), indep(table.x[:-3].values, table.y[3:].values, rows="series")
    assert lagged.n == 297 and lagged.reject and lagged.effect == pytest.approx(by_hand.effect, abs=0.01)


def test_a_range_names_the_lag_in_either_direction(table, tmp_path):
    result = indep("x", "y", data=table, lag="-4:4", plot=tmp_path / "lags.png")
    assert result.details["lag"] == 3 and "x 3 rows earlier" in result.claim and (tmp_path / "lags.png").exists()
    assert [each["lag"] for each in result.details["lags"]] == list(range(-4, 5))
    assert result.pvalue == min(each["pvalue"] for each in result.details["lags"])
    assert result.reject and result.statistic > result.threshold
    assert indep("y", "x", data=table, lag=(-4, 4)).details["lag"] == -3


def test_a_range_holds_the_level():
    assert_valid(
        lambda rng: indep(*(autoregressive(rng, 100, 0.6) for _ in "xy"), lag="0:1", resamples=99, rank=4).pvalue
    )


def test_scan_gives_each_pair_its_lag(table):
    found = [(pair.x, pair.y, pair.details["lag"]) for pair in scan(table, "x,z", "y", lag="2:4") if pair.reject]
    assert found == [("x", "y", 3)]


def test_lags_stay_within_a_unit(table):
    panel = table.assign(unit=np.arange(300) // 20, day=np.arange(300) % 20).sample(frac=1, random_state=0)
    result = indep("x", "y", data=panel, group="unit", time="day", lag=3)
    assert result.n == 15 * 17 and result.reject


@pytest.mark.parametrize(("lag", "cause"), [("3:1", "--lag"), ("soon", "--lag"), (299, "leaves 1 row")])
def test_a_lag_that_makes_no_sense_is_refused(table, lag, cause):
    with pytest.raises(InputError, match=cause):
        indep("x", "y", data=table, lag=lag)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), np.random.default_rng(0).permutation(300)])
def test_a_row_with_a_missing_value_keeps_its_place(table, order):
    gappy = table.assign(x=table.x.mask(table.index % 3 == 0), day=pd.date_range("2020", periods=300)).iloc[order]
    result = indep("x", "y", data=gappy, time="day", lag="2:3")
    assert result.reject and result.details["lag"] == 3


def test_the_levels_of_a_panels_units_make_no_lag(rng):
    unit = np.arange(400) // 10
    table = pd.DataFrame(3 * rng.standard_normal((40, 1))[unit] + rng.standard_normal((400, 2)), columns=["x", "y"])
    options = {"data": table.assign(unit=unit, day=np.arange(400) % 10), "group": "unit", "time": "day"}
    assert indep("x", "y", **options).reject and indep("x", "y", lag=2, **options).effect < 0.05
