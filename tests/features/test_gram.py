import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerneltest
from kerneltest import Gram, InputError


def laplace(x):
    return np.exp(-np.abs(x[:, None] - x))


def test_the_statistic_is_the_textbooks(rng):
    x, noise = rng.standard_normal((2, 60))
    one, other = 3 * laplace(x), (1 + np.outer(x + noise, x + noise)) ** 3
    centring = np.eye(60) - 1 / 60
    result = kerneltest.indep(Gram(one), Gram(other), exact=True)
    assert result.statistic == pytest.approx(np.trace(one @ centring @ other @ centring) / 60**2, rel=1e-8)


@given(st.floats(-30, 30), st.floats(0, 100))
def test_units_and_offsets_do_not_matter(power, offset):
    x, noise = np.random.default_rng(0).standard_normal((2, 50))
    plain, moved = (
        kerneltest.indep(Gram(own), x / 4 + noise, resamples=99)
        for own in (laplace(x), (laplace(x) + offset) * 10**power)
    )
    assert (moved.pvalue, moved.effect) == pytest.approx((plain.pvalue, plain.effect), rel=1e-6)


def test_true_nulls_are_seldom_rejected(rng):
    pairs = rng.standard_normal((400, 2, 40))
    pvalues = np.array(
        [
            kerneltest.indep(Gram(laplace(x)), Gram(laplace(9 * y)), resamples=99, rows="independent").pvalue
            for x, y in pairs
        ]
    )
    assert np.mean(pvalues <= 0.05) <= 0.09 and 0.4 < pvalues.mean() < 0.6


def test_every_test_of_variables_takes_one(rng):
    x, y, noise = rng.standard_normal((3, 200))
    gram = Gram(laplace(x).astype("f4"))
    assert kerneltest.interaction(gram, y, np.sign(x * y), resamples=99).reject
    assert kerneltest.fsic(gram, x + noise).reject and kerneltest.indep(gram, x + y + noise, y).reject
    assert kerneltest.scan({"g": gram, "y": y, "z": x + noise})[0].x == "g"
    assert kerneltest.indep(Gram(laplace(x).round(4)), x**2 + noise).reject
    assert kerneltest.indep(Gram(-np.abs(x[:, None] - x) / 2), x**2 + noise).reject


def test_bad_matrices(rng):
    x = rng.standard_normal(30)
    for call, words in (
        (lambda: Gram(np.ones((3, 4))), "square"),
        (lambda: Gram(np.full((9, 9), np.nan)), "missing"),
        (lambda: Gram(laplace(x)[::-1]), "not symmetric"),
        (lambda: Gram(np.abs(x[:, None] - x)), "distances"),
        (lambda: Gram(np.broadcast_to(1.0, (30_000, 30_000))), "20,000"),
        (lambda: kerneltest.indep(Gram(np.ones((30, 30))), x), "constant"),
        (lambda: kerneltest.indep(Gram(laplace(x)), x[:20]), "differ in length"),
        (lambda: kerneltest.indep(laplace(x), x, kernel="precomputed"), "kerneltest.Gram"),
        (lambda: kerneltest.drift(Gram(laplace(x)), Gram(laplace(x))), "one table"),
    ):
        with pytest.raises(InputError, match=words):
            call()
