"""Each statistic against stored reference values and against its textbook version."""

import numpy as np
import pandas as pd
import pytest
import textbook
from scipy.spatial.distance import cdist
from textbook import UNSCALED, gaussian, hsic

import kerneltest


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("gaussian", lambda r: np.exp(-((r / 1.5) ** 2) / 2)),
        ("imq", lambda r: (1 + (r / 1.5) ** 2) ** -0.5),
        ("imq(beta=-0.3)", lambda r: (1 + (r / 1.5) ** 2) ** -0.3),
        ("laplace", lambda r: np.exp(-r / 1.5)),
        ("distance", lambda r: -r / 2),
        ("linear", lambda r: -(r**2) / 2),
    ],
)
@pytest.mark.parametrize("columns", [1, 6])
def test_hsic_with_each_kernel(rng, kernel, formula, columns):
    x, y = rng.standard_normal((2, 70, columns)).round(1) + 3
    width = {} if kernel in ("distance", "linear") else {"bandwidth": 1.5}
    result = kerneltest.indep(x, y, kernel=kernel, scale="none", exact=True, **width)
    assert result.statistic == pytest.approx(hsic(formula(cdist(x, x)), formula(cdist(y, y))), rel=1e-9)


def test_categories_use_the_zero_one_kernel(rng):
    x, y = rng.choice(list("abcd"), (2, 90))
    expected = hsic(x[:, None] == x, y[:, None] == y)
    assert kerneltest.indep(x, y, bandwidth="median").statistic == pytest.approx(expected, rel=1e-9)


def test_rdc_is_a_canonical_correlation(rng):
    x, y = rng.choice([0.0, 1, 2], (2, 300))
    # Sines of three values span every function of them, so this is the table's top canonical correlation.
    joint = pd.crosstab(x, y).to_numpy() / 300
    expected = np.linalg.svd(joint / np.sqrt(np.outer(joint.sum(1), joint.sum(0))), compute_uv=False)[1]
    assert kerneltest.indep(x, y, method="rdc").statistic == pytest.approx(expected, rel=1e-4)


def test_lancaster(rng):
    x, y, z = rng.standard_normal((3, 50, 3))
    assert kerneltest.interaction(x, y, z, **UNSCALED).statistic == pytest.approx(hsic(*map(gaussian, (x, y, z))))


@pytest.mark.parametrize("count", [4, 5, 6])
def test_streitberg_equals_the_full_sum_over_partitions(rng, count):
    columns = 2 * rng.standard_normal((count, 6))
    result = kerneltest.interaction(*columns, resamples=19, **UNSCALED)
    assert result.statistic == pytest.approx(textbook.streitberg([gaussian(own) for own in columns]), rel=1e-8)
    assert len(result.details["subtests"]) == 2 ** (count - 1) - 1


def test_streitberg_sub_tests_match_the_measure_when_their_split_holds(rng):
    a, b, c, d = rng.exponential(size=(4, 4000))
    result = kerneltest.interaction(a, b + c, c + d, d + b, bandwidth="median", rank=3)
    assert result.details["subtests"][0]["statistic"] == pytest.approx(result.statistic, rel=1e-6)


def test_mmd_with_unequal_sizes(rng):
    x, y = rng.standard_normal((70, 2)), rng.standard_normal((20, 2)) + 0.5
    assert kerneltest.drift(x, y, method="joint", **UNSCALED).statistic == pytest.approx(textbook.mmd(x, y), rel=1e-9)


def test_conditional_statistic_is_hsic_of_level_residuals(rng):
    z = rng.choice(list("abc"), 120)
    x, y = rng.standard_normal((2, 120)) + (z == "a")
    y += x
    residuals = [own - pd.Series(own).groupby(z).transform("mean").to_numpy() for own in (x, y)]
    result = kerneltest.indep(x, y, z, kernel="linear", scale="none")
    assert result.statistic == pytest.approx(np.mean(residuals[0] * residuals[1]) ** 2)
