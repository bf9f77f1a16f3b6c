"""Each test finds what it should, and says so in the data's terms."""

import numpy as np
import pandas as pd
import pytest
from textbook import autoregressive

import kerneltest
from kerneltest import InputError, drift, fsic, indep, interaction, scan
from kerneltest.report import words


@pytest.mark.parametrize(
    ("x", "y", "options", "verdict"),
    [
        ("bill_length_mm", "flipper_length_mm", {}, "rejected"),
        ("species", "body_mass_g", {}, "rejected"),
        ("species", "sex", {}, "not-rejected"),
        ("island", "bill_length_mm", {}, "inconclusive"),
        ("island", "bill_length_mm", {"rows": "independent"}, "rejected"),
        ("species,bill_depth_mm", "sex", {}, "rejected"),
    ],
)
def test_penguins(samples, x, y, options, verdict):
    assert indep(x, y, data=samples / "penguins.csv", **options).verdict == verdict


@pytest.mark.parametrize(
    "options", [{}, {"method": "coco"}, {"method": "rdc"}, {"features": "nystrom"}, {"features": "fourier"}]
)
def test_ring_has_no_correlation_but_is_dependent(samples, options):
    assert indep("x", "y", data=samples / "ring.csv", **options).pvalue == 0.001


def test_fine_structure_needs_the_narrow_scales(rng):
    x = rng.uniform(-1, 1, 400)
    y = np.cos(8 * np.pi * x) + rng.standard_normal(400)
    assert indep(x, y).pvalue <= 0.01 < indep(x, y, bandwidth="median").pvalue


def test_dependent_series_are_found_in_any_file_order(rng):
    x = autoregressive(rng, 1000)
    table = pd.DataFrame({"x": x, "y": x + autoregressive(rng, 1000), "at": pd.date_range("2024", periods=1000)})
    ordered, shuffled = (
        indep("x", "y", data=table, rows="series"),
        indep("x", "y", data=table.sample(frac=1), time="at"),
    )
    assert ordered.reject and indep(table.x, table.y).reject
    assert (shuffled.statistic, shuffled.pvalue) == (ordered.statistic, ordered.pvalue)


def test_unrelated_random_walks_are_rarely_rejected(rng):
    assert sum(indep(*rng.standard_normal((2, 100)).cumsum(axis=1), resamples=99).reject for _ in range(80)) <= 10


def test_text_in_two_scripts(rng):
    vocabulary = [
        ("river", "река"),
        ("house", "дом"),
        ("winter", "зима"),
        ("bread", "хлеб"),
        ("horse", "лошадь"),
        ("light", "свет"),
    ]
    picks = rng.integers(6, size=(60, 4))
    english, russian = ([" ".join(vocabulary[i][side] for i in row) for row in picks] for side in (0, 1))
    for options in ({}, {"text_kernel": "words"}, {"text_kernel": "spectrum(k=3)"}):
        result = indep(english, russian, **options)
        assert result.pvalue == 0.001 and result.settings["kinds"] == {"x": "text", "y": "text"}
    assert indep(english, rng.permutation(russian)).pvalue > 0.01


def test_given_removes_a_confounder_and_finds_what_is_left(samples, rng):
    table = pd.read_csv(samples / "confounded.csv")
    assert indep(table.ice_cream, table.sunscreen).reject
    assert not indep(table.ice_cream, table.sunscreen, table.temperature).reject
    assert indep(table.ice_cream, table.sunscreen + 0.2 * table.ice_cream, table.temperature).reject
    x, z, noise = rng.standard_normal((3, 300))
    changing = indep(x, x * z + noise, z)
    assert changing.reject and changing.details["varies_with_given"]


def test_given_mixed_conditioners(rng):
    given = pd.DataFrame({"z": rng.standard_normal(600), "shop": rng.choice([f"s{i}" for i in range(40)], 600)})
    mean = given.z**2 + given.shop.str[1:].astype(int) % 5
    x, y = (mean + rng.standard_normal(600) for _ in range(2))
    assert indep(x.rename("x"), y.rename("y"), given).pvalue > 0.01
    assert indep(x.rename("x"), (y + 0.4 * x).rename("y"), given).pvalue == 0.001


def test_fsic_locations_are_in_the_datas_units(rng):
    table = pd.DataFrame({"a": rng.uniform(0, 10, 3000), "c": rng.uniform(100, 200, 3000)})
    table.iloc[:150] = [7, 130] + rng.standard_normal((150, 2)) * [0.15, 1.5]
    result = fsic("a", "c", data=table.sample(frac=1, random_state=0))
    best = result.details["locations"][0]
    assert result.reject and best["sign"] == 1 and "more frequent" in best["summary"]
    assert (best["x"]["a"], best["y"]["c"]) == pytest.approx((7, 130), rel=0.06)
    assert result.settings["train_rows"] == result.settings["test_rows"] == 1500


def test_fsic_on_mixed_kinds_and_rare_flags(samples, rng):
    result = fsic("species,island", "body_mass_g", data=samples / "penguins.csv", rows="independent")
    assert result.reject and result.details["locations"][0]["x"]["species"] in (
        "Adelie",
        "Gentoo",
        "Chinstrap",
    )
    flag = rng.random(30_000) < 0.002
    assert fsic(flag, (flag & (rng.random(30_000) < 0.4)) | (rng.random(30_000) < 0.002)).pvalue <= 0.002


def test_v_structure_that_every_pair_misses(samples):
    result = interaction("x", "y", "z", data=samples / "v_structure.csv")
    assert result.reject and result.details["possible_splits"] == []
    assert [pair["verdict"] for pair in result.details["pairwise"]] == ["not-rejected"] * 3
    assert "cannot tell which" in result.details["v_structure"]["summary"]


def test_v_structure_names_the_collider(rng):
    x, y, noise = rng.standard_normal((3, 500))
    found = interaction(x, y, x + y + x * y + 0.3 * noise, alpha=0.01).details["v_structure"]
    assert found["candidates"] == [{"parents": ["x", "y"], "collider": "z"}] and "does not prove" in found["summary"]


def test_zero_lancaster_measure_is_no_factorisation(rng):
    cells = rng.choice(8, 2000, p=[0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.2])
    bits = [(cells >> bit) & 1 for bit in range(3)]
    assert interaction(*bits, method="factorisation").pvalue < 1e-4
    default = interaction(*bits, alpha=0.01)
    assert not default.reject and "does not show that the variables split" in words.verdict(default)


def test_four_way_parity_and_a_remaining_split(rng):
    a, b, c, d = rng.standard_normal((4, 300))
    assert interaction(a, b, c, np.abs(d) * np.sign(a * b * c), resamples=99).reject
    result = interaction(a, a + b, c, c + d, resamples=199, alpha=0.01)
    assert [["x", "y"], ["z", "var4"]] in result.details["possible_splits"]
    with pytest.raises(InputError, match="at most 6"):
        interaction(*rng.standard_normal((7, 30)))


def test_drift_ranks_what_changed(samples):
    result = drift(samples / "orders_reference.csv", samples / "orders_today.csv")
    changed = {(test["kind"], test.get("column")) for test in result.details["subtests"] if test["changed"]}
    assert changed == {("missing", "rating"), ("values", "amount"), ("joint", None)}
    assert list(result.details["left_out"]) == ["order"]


def test_drift_finds_columns_shuffled_apart(rng):
    reference, current = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (2, 1000))
    result = drift(reference, rng.permuted(current, axis=0))
    assert [test["kind"] for test in result.details["subtests"] if test["changed"]] == ["joint"]
    assert all(row["values"]["x0"] * row["values"]["x1"] < 0 for row in result.details["over_represented"])


def test_drift_effect_gates_on_size_not_on_rows(rng):
    reference, gate = rng.standard_normal(1_000_000), {"fail_if": "rejected", "min_effect": 0.001}
    slight = drift(reference, rng.standard_normal(1_000_000) + 0.01, **gate)
    assert (slight.verdict, slight.status) == ("rejected", "passed")
    large = [drift(reference, rng.standard_normal(n) + 0.5, **gate) for n in (1_000_000, 1000, 60)]
    assert [result.status for result in large] == ["failed"] * 3
    assert large[1].effect == pytest.approx(large[0].effect, rel=0.3)


def test_drift_finds_one_odd_day(rng):
    day = np.repeat(np.arange(61), 30)
    table = pd.DataFrame({"day": day, "value": 0.3 * rng.standard_normal(61)[day] + rng.standard_normal(len(day))})
    table.loc[day == 60, "value"] += 3
    assert drift(table[day < 60], table[day == 60], group="day").reject
    with pytest.raises(InputError, match="too few"):
        drift(table[day < 5], table[day == 60], group="day")


def test_drift_lists_schema_changes(rng):
    reference = pd.DataFrame({"a": rng.random(50), "gone": 1.0, "code": rng.random(50), "kind": ["p", "q"] * 25})
    current = pd.DataFrame({"A": rng.random(50), "new": 1.0, "code": ["u", "v"] * 25, "kind": ["r", "p"] * 25})
    details = drift(reference, current, rows="independent").details
    assert (details["added"], details["lost"], details["new_categories"]) == (
        ["new"],
        ["gone"],
        {"kind": ["r"]},
    )
    assert details["retyped"] == [{"column": "code", "reference": "number", "current": "category"}]
    assert details["subtests"][0]["column"] == "kind"


def test_scan_ranks_pairs_beside_spearman(samples):
    table = pd.read_csv(samples / "orders_reference.csv")
    results = scan(table)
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
