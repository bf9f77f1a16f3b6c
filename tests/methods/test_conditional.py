import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textbook import assert_valid, autoregressive

from kerneltest import drift, indep, scan
from kerneltest.data.columns import Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.encoder import Features
from kerneltest.inference.allowance import with_allowance
from kerneltest.regression.ridge import Equations
from kerneltest.regression.rules import find_rules, rule_values
from kerneltest.statistics.covariance import Hypothesis, measure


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


RULES = {
    "both": lambda z: (z[:, 0] > 0) & (z[:, 1] > 0),
    "one but not both": lambda z: (z[:, 0] > 0) ^ (z[:, 1] > 0),
    "a total": lambda z: z[:, 0] + z[:, 1] > 0.5,
    "a band and a curve": lambda z: (np.abs(z[:, 0]) < 0.5) + np.sin(z[:, 1] - z[:, 2]),
}


@pytest.mark.parametrize("name", RULES)
def test_given_learns_rules_and_keeps_its_power(rng, name):
    def run(strength):
        z, (a, b) = rng.standard_normal((500, 4)), rng.standard_normal((2, 500))
        return indep(3 * RULES[name](z) + a, 3 * RULES[name](z) + b + strength * a, z)

    results = [run(0) for _ in range(4)]
    assert sum(result.reject for result in results) <= 1
    assert any(result.settings["regression"]["rules"] for result in results)
    assert run(0.6).reject


def test_the_rule_that_is_found_is_the_true_one(rng):
    z = rng.standard_normal((1000, 6))
    inside = RULES["both"](z)
    (rule,) = find_rules(z, 2 * inside + rng.standard_normal(1000), lambda values: values - values.mean(axis=0), 10)
    assert np.mean(rule_values([rule], z)[:, 0] != inside) < 0.01
    assert not find_rules(z, rng.standard_t(3, 1000) / 1.7, lambda values: values - values.mean(axis=0), 10)


def test_a_confounder_too_fine_to_learn_is_inconclusive_or_cleared(rng):
    def run():
        z = rng.standard_normal((300, 3))
        mean = 2 * np.sin(2 * z[:, 0] * z[:, 1]) + 2 * np.cos(2 * z[:, 2] * z[:, 0])
        return indep(*(mean + rng.standard_normal((2, 300))), z)

    results = [run() for _ in range(6)]
    doubted = [result for result in results if result.verdict == "inconclusive"]
    assert len(doubted) >= 2 and sum(result.reject for result in results) <= 2
    assert all(result.pvalue > 0.05 and "regression's own error" in result.warnings[-1] for result in doubted)


def test_many_correlated_conditioners_leave_power(rng):
    def run(strength):
        z = rng.standard_normal((400, 3)) @ rng.standard_normal((3, 20)) + rng.standard_normal((400, 20))
        a, b = rng.standard_normal((2, 400))
        return indep(np.tanh(z[:, :4]).sum(axis=1) + a, np.abs(z[:, 0]) + b + strength * a, np.exp(z / 2)).reject

    assert sum(run(0.3) for _ in range(5)) >= 4 and sum(run(0) for _ in range(5)) <= 1


def test_one_level_of_little_variance_can_speak(rng):
    level = rng.permutation(np.repeat(range(6), [900, 600, 900, 800, 600, 700]))
    x = rng.random(len(level)) < np.where(level, 0.5, 0.03)
    y = rng.random(len(level)) < np.where(x & (level == 0), 0.98, 0.45)
    result = indep(x, y, pd.Categorical(level))
    assert result.pvalue <= 0.01 and result.details["varies_with_given"]


@pytest.mark.parametrize("fix", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a > 1])
def test_a_column_that_the_conditioners_fix_is_independent(rng, fix):
    table = pd.DataFrame(rng.lognormal(size=(300, 3)), columns=["a", "b", "y"])
    table = table.assign(x=fix(table.a, table.b), y=table.y + table.a)
    assert indep("x", "y", ["a", "b"], data=table).verdict == "not-rejected"


def test_a_fixed_column_gets_a_note(rng):
    table = pd.DataFrame(rng.lognormal(size=(300, 3)), columns=["a", "b", "y"]).eval("x = a + b")
    for result in (indep("x", "y", ["a", "b"], data=table), scan(table, given=["a", "b"], fail_if="rejected")):
        assert "fix x" in result.warnings[0] and result.status == "passed"


def test_ridge_solves_the_textbook_equations(rng):
    design, targets = rng.standard_normal((60, 12)), rng.standard_normal((60, 2))
    found = Equations(design.T @ design, 3).coefficients(design.T @ targets, np.array([0.5, 7]))
    for column, ridge in enumerate([0.5, 7]):
        penalty = np.diag([0] * 3 + [ridge] * 9)
        assert np.allclose(
            found[:, column], np.linalg.solve(design.T @ design + penalty, design.T @ targets[:, column])
        )


def test_the_allowance_counts_shared_error_and_not_one_sides(rng):
    a, b, error = rng.standard_normal((3, 4000))

    def allowance(real, rougher):
        features = [[Features([values[:, None]]) for values in pair] for pair in (real, rougher)]
        data = Dataset.of(Rows({}, np.arange(4000)))
        (test,) = measure(data, lambda rows: features[0], [Hypothesis(0, 1, {(0, 0): 1.0})])
        return with_allowance(test, features[1]).allowance[0]

    shared = allowance([a + 0.3 * error, b + 0.3 * error], [a + 0.42 * error, b + 0.42 * error])
    assert 0.09 < shared < 0.3
    y = b + 0.2 * (a + 0.7 * error)
    assert allowance([a, y], [a + 0.7 * error, y]) < 0.03


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-6, 6), st.floats(-1e3, 1e3), st.permutations(range(3)), st.sampled_from([0, 0.5]))
def test_units_and_the_order_of_the_conditioners_change_no_verdict(power, offset, order, strength):
    rng = np.random.default_rng(0)
    z, (a, b) = rng.standard_normal((250, 3)), rng.standard_normal((2, 250))
    x, y = z[:, 0] ** 2 + a, z[:, 0] ** 2 + z[:, 1] + b + strength * a
    assert indep((x + offset) * 10**power, y, (z[:, order] + offset) * 10**power).reject == bool(strength)


def test_halves_of_a_sorted_table_have_not_drifted(rng):
    table = pd.DataFrame({"x": np.sort(rng.standard_normal(6000)), "shop": rng.choice(list("abc"), 6000)})
    halves = (rng.random(6000) < 0.5 for _ in range(10))
    assert sum(drift(table[m], table[~m], given="shop", rows="independent").reject for m in halves) <= 2


def test_slow_noise_does_not_make_the_regressions_errors_a_finding():
    def pvalue(rng):
        z, a, b = (autoregressive(rng, 200, 0.93) for _ in range(3))
        return indep(np.sin(2 * z) + a, np.sin(2 * z) + b, z, rows="series", resamples=39).pvalue

    assert_valid(pvalue)


def test_small_levels_of_a_large_table(rng, monkeypatch):
    level = rng.permutation(np.append(np.arange(20_000) // 2, 10_000 + rng.integers(6000, size=6000)))
    a, b = rng.standard_normal((2, len(level)))
    mean = rng.standard_normal(16_000)[level]

    def run(strength):
        return indep(mean + a, mean + b + strength * a, pd.Categorical(level))

    assert run(0).pvalue > 0.01 and run(0.06).reject
    monkeypatch.setattr("kerneltest.regression.levels.MOST_LEVELS", 5000)
    monkeypatch.setattr("kerneltest.regression.conditional.MOST_LEVELS", 5000)
    assert run(0.1).reject and "5,000 largest levels" in run(0).warnings[0]


def test_scikit_learn_loads_only_for_a_rejection(samples):
    script = (
        "import sys, kerneltest; kerneltest.indep('ice_cream', 'sunscreen', 'temperature', data=sys.argv[1]);"
        "assert not {'sklearn', 'scipy.stats', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, samples / "confounded.csv"], check=True)
