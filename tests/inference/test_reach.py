"""A test that could not have rejected does not pass, and no cap turns a finding into silence."""

import numpy as np
import pandas as pd
import pytest
from textbook import assert_valid

from kerneltest import drift, fsic, gof, indep, scan
from kerneltest.inference import choose


def flags(rng, n, ones):
    return rng.permutation(np.arange(n) < ones) * 1.0


def labels(prefix, codes):
    return pd.Series(np.char.add(prefix, codes.astype(str)), name=prefix)


def twins(values, **options):
    return indep(values, values + 1, **options)


HOPELESS = {
    "one flag against a coin": lambda rng: indep(flags(rng, 500, 1), flags(rng, 500, 250)),
    "tiny tables at a strict level": lambda rng: drift(rng.random(5), 0.9 + rng.random(5), alpha=0.001),
    "a short series": lambda rng: twins(rng.random(5), rows="series"),
    "rare flags in clusters": lambda rng: twins(flags(rng, 600, 3), group=np.arange(600) // 10),
    "one pair shares a level": lambda rng: twins(rng.random(30), given=labels("z", np.arange(30).clip(1))),
    "a chain that never mixes": lambda rng: gof(
        np.sin(np.linspace(0, 5, 600)), lambda v: -v, rows="series", bounds="x=:"
    ),
    "a new unit in a wandering series": lambda rng: drift(
        *rng.standard_normal((2, 40)).cumsum(axis=1) + np.array([[0], [90]]), rows="series", alpha=0.005
    ),
}


@pytest.mark.parametrize("name", HOPELESS)
def test_no_reach_is_inconclusive_and_says_why(rng, name):
    result = HOPELESS[name](rng)
    assert result.verdict == "inconclusive" and not result.reject
    assert result.warnings[-1].startswith("Inconclusive: ") and result.warnings[-1].count(". ") >= 1


def test_three_flags_that_always_coincide_do_not_pass_given_a_number(rng):
    for _ in range(5):
        assert twins(flags(rng, 300, 3), given=rng.random(300)).verdict != "not-rejected"


def test_a_short_series_cannot_reach_a_scans_cut(rng):
    table = rng.standard_normal((8, 6))
    table[:, 1] = table[:, 0] + 0.01 * table[:, 1]
    results = scan(table, rows="series")
    assert results[0].verdict == "inconclusive" and "too few" in results.warnings[-1]


@pytest.mark.parametrize("n", [4999, 5001, 20_001, 300_000])
@pytest.mark.parametrize("ones", [5, 60])
def test_rare_flags_in_a_series_of_any_length(rng, n, ones):
    x = flags(rng, n, ones)
    assert twins(x, rows="series").pvalue <= 0.002
    assert indep(x, 9 * x + rng.standard_normal(n), rows="series").reject


def test_rare_bursts_in_long_series_are_no_dependence():
    def bursts(rng):
        return np.convolve(flags(rng, 5200, 12), np.ones(10), "same") > 0

    assert_valid(lambda rng: indep(bursts(rng), bursts(rng), rows="series", resamples=39).pvalue)


@pytest.mark.parametrize(("count", "rows"), [(300, 900), (3000, 9000), (11_000, 100_000), (50_000, 150_000)])
def test_many_labels(rng, count, rows):
    codes, other = rng.integers(count, size=(2, rows))
    assert drift({"x": labels("c", codes)}, {"x": labels("d", codes)}).reject
    assert drift({"x": labels("c", codes)}, {"x": labels("c", other)}).pvalue > 0.005
    assert indep(labels("c", codes), rng.standard_normal(count)[codes] + 0.1 * other / count).reject


def test_labels_in_order_of_appearance_are_no_dependence(monkeypatch):
    monkeypatch.setattr("kerneltest.features.fitting._MOST_LABELS", 16)
    assert_valid(lambda rng: indep(*(labels(p, rng.integers(400, size=520)) for p in "ab"), resamples=19).pvalue)


def test_rare_rows_among_many_columns_of_a_large_table(rng, monkeypatch):
    rare = flags(rng, 21_000, 60)[:, None]
    x, apart = rare * rng.random((21_000, 2)), flags(rng, 21_000, 60)[:, None] * rng.random((21_000, 2))
    assert indep(x, rare * rng.random((21_000, 2)), scale="standard").reject
    assert indep(x, apart, scale="standard").verdict == "not-rejected"
    # One coincidence is a close call, which takes every row.
    apart[np.argmax(rare)] = 0.5
    assert indep(x, apart, scale="standard", resamples=19).settings["null"] == "permutation"
    monkeypatch.setattr(choose, "LOADED_CELLS", 0)
    assert indep(x, apart, scale="standard").verdict == "inconclusive"


@pytest.mark.parametrize("test", [indep, fsic])
def test_one_huge_cluster_does_not_drown_the_rest(rng, test):
    group = np.append(np.arange(400) // 8, np.full(1200, 99))
    x = rng.standard_normal(100)[group] + rng.standard_normal(1600)
    assert test(x, x + rng.standard_normal(1600), group=group).reject


def test_fsic_with_no_rare_row_left_to_test(rng):
    x = np.zeros(400)
    x[:12] = rng.random(12)
    assert fsic(x, x**2, rows="series").verdict == "inconclusive"
