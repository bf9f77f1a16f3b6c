import numpy as np
import pytest
from textbook import autoregressive

from kerneltest import indep
from kerneltest.designs.maps import _earlier_neighbours, _kriging_weights
from kerneltest.designs.series import earlier_means
from kerneltest.inference.against_time import _correlations, _log_ratios
from kerneltest.inference.innovations import innovations


def residuals(values, predictors):
    return values - predictors @ np.linalg.lstsq(predictors, values, rcond=None)[0]


def test_each_feature_is_regressed_on_its_own_past(rng):
    values = rng.standard_normal((80, 3)).cumsum(axis=0)
    found = innovations(values, earlier_means(values, [1, 4], np.zeros(80, int)))
    for feature, column in zip(values.T, found.T):
        assert column == pytest.approx(residuals(feature, past_means(feature, (1, 4))))


def past_means(values, windows):
    rows = range(len(values))
    return np.array([[values[max(row - window, 0) : row].mean() if row else 0 for window in windows] for row in rows])


def prewhitened(values):
    """The steps of docs/methods.md, for a series of 100 rows."""
    values = residuals(values, np.column_stack([np.ones(100), np.arange(100)]))
    left = np.append([0] * 3, residuals(values[3:], past_means(values, (1, 2, 3, 8))[3:]))
    local = past_means(left**2, [15])[np.minimum(np.arange(100) + 8, 99), 0]
    even = left * np.sqrt(1.3 / (local / np.mean(left**2) + 0.3))
    return residuals(even, past_means(even, (1, 8)))


def test_the_statistic_is_the_squared_covariance_of_the_innovations(rng):
    x = autoregressive(rng, 100, 0.6)
    y = x + rng.standard_normal(100)
    found = indep(x, y, rows="series", kernel="linear", scale="none", null="bootstrap")
    assert found.statistic == pytest.approx(np.cov(prewhitened(x), prewhitened(y), ddof=0)[0, 1] ** 2)


def test_neighbours_come_earlier_and_kriging_solves_the_textbook_system(rng):
    points = rng.random((200, 2))
    neighbours = _earlier_neighbours(points, 6)
    assert (neighbours.max(axis=1) < np.arange(6, 200)).all()
    offsets = points[neighbours[-1]] - points[-1]
    system = np.ones((7, 7))
    system[:6, :6] = np.exp(-np.linalg.norm(offsets[:, None] - offsets, axis=2) / 4) + 0.02 * np.eye(6)
    system[6, 6] = 0
    weights = np.linalg.solve(system, np.append(np.exp(-np.linalg.norm(offsets, axis=1) / 4), 1))[:6]
    assert _kriging_weights(offsets[None])[1][0] == pytest.approx(weights, abs=1e-6)


def test_the_trend_statistic_is_that_of_generalised_least_squares(rng):
    series, basis = autoregressive(rng, 48, 0.5)[:, None], np.column_stack([np.ones(48), np.arange(48)])
    (correlation,) = _correlations(basis, series)
    whitening = np.linalg.inv(np.linalg.cholesky(correlation ** np.abs(np.arange(48)[:, None] - np.arange(48))))
    without, with_it = (np.sum(residuals(whitening @ series, whitening @ basis[:, :k]) ** 2) for k in (1, 2))
    assert _log_ratios(basis, series) == pytest.approx([np.log(without / with_it)])


def smooth(rng):
    return np.convolve(rng.standard_normal(396), np.exp(-0.5 * (np.arange(-48, 49) / 12) ** 2), "valid")


@pytest.mark.parametrize(("draw", "link"), [(lambda rng: rng.standard_normal(300).cumsum(), 0.35), (smooth, 2)])
def test_a_link_between_slow_series_is_found(draw, link):
    found = 0
    for rng in map(np.random.default_rng, range(10)):
        x = draw(rng)
        found += indep(x, link * x + draw(rng), rows="series", resamples=99).reject
    assert found >= 7
