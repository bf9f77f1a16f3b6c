import pandas as pd
import pytest

import kerneltest
from kerneltest import InputError, scan


def test_scan_ranks_pairs_beside_spearman(samples):
    table = pd.read_csv(samples / "orders_reference.csv")
    # Items and region are unrelated, but have p = 0.004 by chance, which passes the cut at 0.05.
    results = scan(table, alpha=0.01)
    assert [{pair.x, pair.y} for pair in results if pair.reject] == [
        {"items", "amount"},
        {"hour", "delivery_minutes"},
    ]
    assert [pair.effect for pair in results] == sorted((pair.effect for pair in results), reverse=True)
    for pair in results:
        assert pair.n == len(table[[pair.x, pair.y]].dropna())
        if "region" not in (pair.x, pair.y):
            assert pair.details["spearman"] == pytest.approx(table[pair.x].corr(table[pair.y], "spearman"), abs=1e-5)
    assert {pair.y for pair in scan(table, y="amount")} == {"amount"}


def test_scan_resamples_enough_for_one_pair_among_many(rng):
    table = rng.standard_normal((50, 12))
    table[:, 1] = table[:, 0] + 0.2 * table[:, 1]
    top = kerneltest.scan(table)[0]
    assert top.reject and top.settings["resamples"] > 999
    with pytest.raises(InputError, match="--resamples 1319"):
        kerneltest.scan(table, resamples=999)


def test_scan_ignores_columns(samples):
    results = scan(samples / "orders_reference.csv", ignore="order,r*")
    assert {name for pair in results for name in (pair.x, pair.y)} == {"items", "amount", "hour", "delivery_minutes"}
