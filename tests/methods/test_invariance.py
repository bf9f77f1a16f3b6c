"""What must not change a result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kerneltest
from kerneltest.io import source
from kerneltest.statistics import covariance

SEEDS = st.integers(0, 2**32)
UNITS = st.floats(1e-6, 1e6)
OFFSETS = st.floats(-1e3, 1e3)
TESTS = {
    "indep": lambda t, **o: kerneltest.indep(t[:, :2], t[:, 2], **o),
    "indep standard": lambda t, **o: kerneltest.indep(t[:, :2], t[:, 2], scale="standard", **o),
    "given": lambda t, **o: kerneltest.indep(t[:, 0], t[:, 2], t[:, 1], **o),
    "fsic": lambda t, **o: kerneltest.fsic(t[:, :2], t[:, 2], **o),
    "interaction": lambda t, **o: kerneltest.interaction(*t.T, **o),
    "drift": lambda t, **o: kerneltest.drift(t[: len(t) // 2], t[len(t) // 2 :], **o),
    "gof": lambda t, **o: kerneltest.gof(t[:, :2], "normal", **o),
    "gof of one column": lambda t, **o: kerneltest.gof(t[:, 2], "logistic", **o),
}


def table(seed, n=60):
    values = np.random.default_rng(seed).standard_normal((n, 3))
    values[:, 2] += values[:, 0] ** 2 / np.sqrt(n)
    return values


def assert_same(one, other, rel=1e-4):
    assert other.statistic == pytest.approx(one.statistic, rel=rel)
    assert other.pvalue == pytest.approx(one.pvalue, abs=0.011)
    assert other.effect == pytest.approx(one.effect, rel=10 * rel, abs=1e-7)


@pytest.mark.parametrize("name", TESTS)
@given(seed=SEEDS, units=st.tuples(UNITS, UNITS, UNITS), offset=OFFSETS)
def test_units_and_offsets(name, seed, units, offset):
    values = table(seed)
    assert_same(TESTS[name](values, resamples=99), TESTS[name]((values + offset) * units, resamples=99))


@pytest.mark.parametrize("name", ["indep", "fsic", "drift"])
@given(seed=SEEDS)
def test_column_order(name, seed):
    values = table(seed)
    assert_same(TESTS[name](values), TESTS[name](values[:, [1, 0, 2]]), rel=1e-3)


@pytest.mark.parametrize("test", [kerneltest.indep, kerneltest.fsic])
@given(seed=SEEDS, n=st.sampled_from([40, 1500]))
def test_which_variable_is_x(test, seed, n):
    values = table(seed, n)
    assert_same(test(values[:, 0], values[:, 2]), test(values[:, 2], values[:, 0]), rel=1e-3)


@pytest.mark.parametrize("name", ["indep", "drift"])
@settings(max_examples=3)
@given(block=st.integers(3000, 30_000))
def test_block_size(name, block):
    values = table(1, 21_000)
    expected = TESTS[name](values, bandwidth="median")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BLOCK_ROWS", block)
        patch.setattr(covariance, "_BLOCK_CELLS", 30 * block)
        assert_same(expected, TESTS[name](values, bandwidth="median"))


@pytest.mark.parametrize("name", TESTS)
@given(seed=SEEDS, alpha=st.floats(0.011, 0.9))
def test_reject_agrees_with_pvalue_and_threshold(name, seed, alpha):
    result = TESTS[name](table(seed), alpha=alpha, resamples=99)
    assert result.reject == (result.pvalue <= alpha) == (result.statistic > result.threshold)
    assert 0 < result.pvalue <= 1 and 0 <= result.effect <= 1


@given(seed=SEEDS, n=st.integers(5, 12), values=st.integers(2, 4))
def test_tiny_tied_tables_never_crash(seed, n, values):
    tied = np.random.default_rng(seed).integers(values, size=(n, 3)) * 1.0
    for test in TESTS.values():
        try:
            assert 0 < test(tied, seed=seed).to_dict()["pvalue"] <= 1
        except kerneltest.InputError as error:
            assert any(word in str(error) for word in ("rows", "constant", "discrete"))


def test_the_seed_drives_every_random_choice():
    values = table(0)
    assert TESTS["indep"](values) == TESTS["indep"](values)
    assert len({TESTS["indep"](values, seed=seed).threshold for seed in range(3)}) == 3


def test_category_labels_do_not_matter(rng):
    labels, y = pd.Series(rng.choice(list("abc"), 80)), rng.standard_normal(80)
    assert_same(kerneltest.indep(labels, y), kerneltest.indep(labels.map({"a": "z", "b": "k", "c": "b"}), y))


def test_effect_does_not_grow_with_rows(rng):
    x, noise = rng.standard_normal((2, 60_000))
    effects = [kerneltest.indep(x[:n], x[:n] + noise[:n]).effect for n in (1000, 60_000)]
    assert effects == pytest.approx([0.5, 0.5], abs=0.06)
