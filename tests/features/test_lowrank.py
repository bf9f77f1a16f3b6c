import pytest
import textbook
from textbook import hsic

import kerneltest


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("strength", [0, 1])
def test_low_rank_is_close_to_exact(rng, columns, strength):
    x, noise = rng.standard_normal((2, 800, columns))
    y = strength * x**2 + noise
    expected = hsic(textbook.median_gram(x), textbook.median_gram(y))
    result = kerneltest.indep(x, y, bandwidth="median")
    assert result.statistic == pytest.approx(expected, rel=1e-3)
    assert result.settings["approximation"]["rank"] < 100
    assert kerneltest.indep(x, y, bandwidth="median", exact=True).statistic == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("features", "tolerance"), [("nystrom", 0.01), ("fourier", 0.3)])
def test_other_features_approach_the_statistic(rng, features, tolerance):
    x = rng.standard_normal(400)
    y = x + rng.standard_normal(400)
    result = kerneltest.indep(x, y, bandwidth="median", features=features, rank=400)
    assert result.statistic == pytest.approx(hsic(textbook.median_gram(x), textbook.median_gram(y)), rel=tolerance)
