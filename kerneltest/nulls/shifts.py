"""The null for a series: slide one variable along the other."""

from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.nulls.pvalues import Resampled
from kerneltest.nulls.routes import ordered_route
from kerneltest.nulls.stopping import resample
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance

# Shifts cost as much as permutations, which past this many rows is seconds.
SHIFT_ROWS = 5000
# Steps are noisy, so only the strongest features give theirs, for a fifth of the level.
_STEP_FEATURES, _STEP_SHARE = 3, 0.2


def shifts(test: CrossCovariance, settings: NullSettings) -> Resampled:
    """A long table lends an even thinning of its rows, whose extra noise errs on the safe side."""
    thinning = slice(None, None, -(-len(test.x.features) // SHIFT_ROWS))
    x, y = (marginal.features.take(thinning).all_rows() for marginal in (test.x, test.y))
    n, pairs, null = len(x[0]), list(test.pairs), Resampled.of(test, "shifts")
    if test.statistic.quadratic and not test.two_sample:
        # Series that wander give few distinct shifts, but their steps from row to row give many.
        for matrices in (x, y):
            steps = np.diff(matrices[0][:, :_STEP_FEATURES], axis=0, prepend=matrices[0][:1, :_STEP_FEATURES])
            matrices.append(steps - steps.mean(axis=0))
        pairs.append((len(x) - 1, len(y) - 1))
        value = float(np.sum((x[-1].T @ y[-1] / n) ** 2))
        size = float(np.sum(x[-1] ** 2) * np.sum(y[-1] ** 2)) / n**2
        null = replace(
            null,
            observed=np.append(null.observed, value),
            draws=np.empty((0, len(pairs))),
            weights=np.append(null.weights * (1 - _STEP_SHARE), _STEP_SHARE),
            tolerance=np.append(null.tolerance, test.statistic.tolerance(value, size)),
            reported_as=[*range(len(test.pairs)), 0],
        )
    # Wrapping around puts a jump in a wandering series, and only the unshifted pair would be free of it. So the
    # series continues as its mirror image. A table's label wraps around instead, which keeps both sizes.
    ring = np.arange(n) if test.two_sample else np.concatenate([np.arange(n), np.arange(n)[::-1]])
    offsets = 1 + stream(settings.seed, "shifts").permutation(len(ring) - 1)

    def orders(rng: np.random.Generator, numbers: range) -> Array:
        return ring[(offsets[numbers.start : numbers.stop, None] + np.arange(n)) % len(ring)]

    route = ordered_route(x, y, pairs, test.statistic, orders)
    return resample(null, route.sampler(settings.seed), settings, available=len(offsets))
