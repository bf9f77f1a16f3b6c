import numpy as np
import pytest
import textbook
from textbook import centred, gaussian, hsic

import kerneltest
from kerneltest.features.kernels import Gaussian
from kerneltest.features.lowrank import fit_features
from kerneltest.features.points import Points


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


def test_a_grid_of_bumps_gives_one_numbers_gram_matrix(rng):
    x = rng.standard_normal(200)
    fitted, features = fit_features(Gaussian(bandwidth=0.5), Points.of(x[:, None]), np.ones(200), "auto", 1e-3, 99, rng)
    assert fitted.basis.kernel.bandwidth < 0.5
    assert features @ features.T == pytest.approx(centred(gaussian(x, 0.5)), abs=0.06)
    assert np.trace(features @ features.T) == pytest.approx(np.trace(centred(gaussian(x, 0.5))), rel=2e-3)
