import numpy as np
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
    top = kerneltest.scan(table, null="permutation")[0]
    assert top.reject and top.settings["resamples"] > 999
    with pytest.raises(InputError, match="--resamples 1319"):
        kerneltest.scan(table, resamples=999)


def test_scan_ignores_columns(samples):
    results = scan(samples / "orders_reference.csv", ignore="order,r*")
    assert {name for pair in results for name in (pair.x, pair.y)} == {"items", "amount", "hour", "delivery_minutes"}


def splitmix(rng, n):
    """Some pairs are related, weakly or closely."""
    table = pd.DataFrame(rng.standard_normal((n, 5))).add_prefix("c")
    table.c1 += 5 * table.c0**2 / n**0.5
    table.c3 += table.c2
    table = table.assign(count=np.exp(table.c4).round(), label=rng.choice(list("abcd"), n), flag=rng.random(n) < 0.2)
    return table.assign(
        gappy=pd.Series(rng.standard_normal(n)).mask(rng.random(n) < 0.05), upper=table.c3.mask(table.c0 < 0)
    )


@pytest.mark.parametrize("n", [1200, 22_000])
def test_the_screen_agrees_with_each_pair_alone(rng, monkeypatch, n):
    table = splitmix(rng, n)
    screened = {(pair.x, pair.y): pair for pair in scan(table)}
    monkeypatch.setattr("kerneltest.methods.scan.scanner.Scanner._screen", lambda *_: None)
    for alone in scan(table):
        pair = screened[alone.x, alone.y]
        assert pair.n == alone.n and (pair.verdict == alone.verdict or 0.04 < alone.pvalue_adjusted < 0.06)
        assert pair.effect == pytest.approx(alone.effect, rel=0.1, abs=3 / n)
        assert pair.details == pytest.approx(alone.details)
        if alone.pvalue > 0.01:
            assert pair.pvalue == pytest.approx(alone.pvalue, rel=0.35, abs=0.03)
        assert (pair.statistic > pair.threshold) == (pair.pvalue <= 0.05)
    assert screened["c2", "c3"].details["spearman"] == pytest.approx(table.c2.corr(table.c3, "spearman"), abs=2e-3)


def test_screened_pvalues_are_uniform(rng):
    table = pd.DataFrame(np.hstack([rng.standard_normal((300, 30)), rng.poisson(1, (300, 15))]))
    found = np.array([pair.pvalue for pair in scan(table)])
    for level in (0.01, 0.05, 0.3):
        assert 0.6 * level - 0.005 < np.mean(found <= level) < level + 3 * (level / len(found)) ** 0.5


def test_scan_given(rng):
    season = rng.uniform(0, 6, 400)
    table = pd.DataFrame(2 * np.sin(season)[:, None] + rng.standard_normal((400, 4)), columns=list("abcd"))
    table = table.assign(b=table.b + table.a, d=table.d.mask(table.index % 7 == 0), season=season)
    assert all(pair.reject for pair in scan(table))
    results = scan(table, given="season", alpha=0.01)
    assert len(results) == 6 and [(pair.x, pair.y) for pair in results if pair.reject] == [("a", "b")]
    assert results[0].null_hypothesis == "a is independent of b given season"
    assert {pair.n for pair in results} == {400, table.d.count()}


def test_y_may_be_values(rng, samples):
    table = pd.DataFrame(rng.standard_normal((80, 3)), columns=list("abc"))
    expected = [(pair.x, pair.pvalue) for pair in scan(table.assign(y=table.a**2), y="y")]
    for y in (table.a.to_numpy() ** 2, list(table.a**2), (table.a**2).rename(None)):
        assert [(pair.x, pair.pvalue) for pair in scan(table, y=y)] == expected
    assert {(pair.x, pair.y) for pair in scan(table, y=table.c)} == {("a", "c"), ("b", "c")}
    assert {pair.y for pair in scan(table, y=table.c + 1)} == {"y.c"}
    assert {pair.y for pair in scan(table, y=["b", "c"])} == {"b", "c"}
    with pytest.raises(InputError, match="differ in length"):
        scan(table, y=np.arange(79))
    with pytest.raises(InputError, match="cannot be paired with a file"):
        scan(samples / "ring.csv", y=np.arange(79))
