import numpy as np
import pandas as pd
import pytest

from kerneltest import drift, indep, scan

PRICES = [0.1, 0.2, 0.3, 0.7, 1.1]


@pytest.mark.parametrize("rows", [500, 30_000])
@pytest.mark.parametrize(
    "respell",
    [
        lambda v: v.astype("f4"),
        lambda v: v + 0.2 - 0.2,
        lambda v: np.round(v.astype("f4").astype(float), 9).astype("f4"),
    ],
)
def test_precision_is_no_change(rng, respell, rows):
    prices = rng.choice(PRICES, rows)
    assert drift(prices, respell(prices)).statistic < 1e-12
    assert drift(prices, respell(prices[:100])).effect < 0.02


def test_precision_is_no_dependence(rng):
    prices, source = rng.choice(PRICES, 400), rng.random(400) < 0.5
    mixed = np.where(source, prices, prices.astype("f4"))
    assert indep(mixed, source).pvalue == indep(prices, source).pvalue
    assert scan({"price": mixed, "source": source})[0].effect == scan({"price": prices, "source": source})[0].effect


@pytest.mark.parametrize("values", [[1.7e9, 1.7e9 + 1], [0, 1, 1e9], [0.5, 0.501, 9999]])
def test_close_values_that_differ_stay_apart(rng, values):
    x = rng.choice(values, 300)
    assert indep(x, x == values[0]).effect > 0.4


@pytest.mark.parametrize("rows", [500, 30_000])
@pytest.mark.parametrize("move", [lambda v: v + 0.001, lambda v: v * 0.9999, lambda v: np.where(v == 2, 2.005, v)])
def test_a_slight_move_is_found_with_a_slight_effect(rng, move, rows):
    before, after = (pd.DataFrame({"v": rng.choice([1.0, 2, 3, 50], rows), "w": rng.random(rows)}) for _ in range(2))
    assert drift(before, after.assign(v=move(after.v))).effect < 0.01 + 2 / rows
    assert drift(before, after.assign(v=after.v + 0.4)).effect > 0.1
