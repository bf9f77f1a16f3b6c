"""The test of a series against the time itself, or against a field of the calendar such as the month.

Such a variable is fixed in advance, so the question is whether the series follows it more closely than its own memory
would make it. The memory is a first-order autoregression, fitted to the residuals of block means, and the null
distribution is simulated from it (a sieve bootstrap; Bühlmann, 1997).
"""

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.data.units import KeyRanges, group_means
from kerneltest.inference.innovations import without
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.stopping import resample
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance

# Means of this many blocks show a trend, and are close to a first-order autoregression whatever the rows are.
_BLOCKS = 48
# More blocks are taken until their means keep this share of the fixed variable's variance, as for a weekly cycle.
_KEPT_SHARE = 0.7
# A straight line has this share of the level, and curves of this many features of each variable have the rest.
_LINE_SHARE, _FEATURES = 0.6, 4
# A correlation of 1 would make the simulated series' start infinitely wide.
_MOST_CORRELATION = 0.995


def _block_means(values: Array, block: Array) -> Array:
    means = group_means(values, block)
    return means - means.mean(axis=0)


def _correlations(basis: Array, series: Array) -> Array:
    """Return the lag-1 correlation of each column's residuals, with the bias that the fit causes taken off."""
    residuals = without(basis, series)
    plain = np.sum(residuals[1:] * residuals[:-1], axis=0) / (np.sum(residuals[:-1] ** 2, axis=0) + 1e-300)
    return np.clip(plain + (basis.shape[1] * (1 + plain) + 2 * plain) / len(series), 0, _MOST_CORRELATION)


def _log_ratios(basis: Array, series: Array) -> Array:
    """Return how much better the basis fits each column than its constant alone, after Prais and Winsten's transform.

    The figure is the logarithm of the ratio of the two residual sums of squares.
    """
    correlations = _correlations(basis, series)[:, None, None]

    def whitened(values: Array) -> Array:
        first = np.sqrt(1 - correlations**2) * values[:, :1]
        return np.concatenate([first, values[:, 1:] - correlations * values[:, :-1]], axis=1)

    # These are columns by blocks by terms.
    terms, targets = np.linalg.qr(whitened(basis[None]))[0], whitened(series.T[..., None])
    fitted = (terms.swapaxes(1, 2) @ targets)[..., 0] ** 2
    total = np.sum(targets**2, axis=(1, 2)) - fitted[:, 0]
    return np.log((total + 1e-300) / (np.maximum(total - fitted[:, 1:].sum(axis=1), 1e-12 * total) + 1e-300))


def _basis(features: Array) -> Array:
    """Return a constant, and an orthonormal basis of the features that leaves most of the blocks for the noise."""
    vectors, sizes, _ = np.linalg.svd(features[:, : max(len(features) // 6, 1)], full_matrices=False)
    return np.column_stack([np.ones(len(features)), vectors[:, sizes > 1e-6 * sizes[0]]])


def against_time(test: CrossCovariance, fixed_side: int, times: Array, settings: NullSettings) -> Resampled:
    """Return the evidence that one variable follows the other, which is x or, if `fixed_side` is 1, y."""
    sides = [(test.x, test.y)[side] for side in (fixed_side, 1 - fixed_side)]
    # Each pair of scales is put with the fixed variable's first.
    pairs = [pair[::-1] if fixed_side else pair for pair in test.pairs]
    line, curves = pairs[int(np.argmax(test.weights))], pairs[0]
    fixed, free = ([side.features.rows(pair[i], _FEATURES) for pair in (line, curves)] for i, side in enumerate(sides))
    count = _BLOCKS
    while True:
        block = np.searchsorted(KeyRanges.of(times, count).starts, times, "right")
        if block.max() + 1 < count or _block_means(fixed[0], block).var() >= _KEPT_SHARE * fixed[0].var():
            break
        count *= 2
    bases = [_basis(_block_means(features, block)) for features in fixed]
    series = [_block_means(features, block) for features in free]
    # The simulated series have the memory that is left beside the curves.
    correlations = [_correlations(bases[1], values) for values in series]
    residuals = [without(bases[1], values) for values in series]
    shocks = [values[1:] - correlation * values[:-1] for values, correlation in zip(residuals, correlations)]
    length = len(series[0])

    def draw(numbers: range) -> Array:
        picks = stream(settings.seed, "memory", numbers.start).integers(length - 1, size=(length, len(numbers)))
        values = []
        for basis, correlation, shock in zip(bases, correlations, shocks):
            simulated = (shock - shock.mean(axis=0))[picks]
            simulated[0] /= np.sqrt(1 - correlation**2)
            for step in range(1, length):
                simulated[step] += correlation * simulated[step - 1]
            values.append(_log_ratios(basis, simulated.reshape(length, -1)).reshape(len(numbers), -1).sum(axis=1))
        return np.column_stack(values)

    def in_parts(numbers: range) -> Array:
        step = max(100_000 // length, 1)
        return np.vstack([draw(numbers[start : start + step]) for start in range(0, len(numbers), step)])

    observed = np.array([_log_ratios(basis, values).sum() for basis, values in zip(bases, series)])
    weights, scales = np.array([_LINE_SHARE, 1 - _LINE_SHARE]), [int(np.argmax(test.weights)), 0]
    return resample(
        Resampled(observed, np.empty((0, 2)), weights, np.full(2, 1e-9), "autoregression", scales), in_parts, settings
    )
