"""The shift null for a series: one variable slides along the other, so that each keeps its autocorrelation."""

from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.routes import ordered_route
from kerneltest.inference.stopping import Draw, resample
from kerneltest.result import Inconclusive
from kerneltest.settings import MAX_RESAMPLES, NullSettings
from kerneltest.statistics.covariance import CrossCovariance

# Shifts cost as much as permutations, which past this many rows is seconds.
_SHIFT_ROWS = 5000
# A series is cut into this many blocks to measure its noise.
_BLOCKS = 40
# With no change, chance and autocorrelation make long windows vary up to this many times more than the blocks suggest.
_NULL_INFLATION = 5


class _CircularShifts:
    """The circular shifts of a series of n rows, in random order.

    Wrapping around puts a jump in a wandering series, and only the unshifted pair would be free of it. So a `mirrored`
    series continues as its mirror image. The label that tells two tables apart wraps around instead, which keeps both
    tables' sizes.
    """

    def __init__(self, n: int, mirrored: bool, settings: NullSettings) -> None:
        self.n, self.settings = n, settings
        self.length = 2 * n if mirrored else n
        count = min(self.length - 1, MAX_RESAMPLES)
        self.offsets = 1 + stream(settings.seed, "shifts").choice(self.length - 1, count, replace=False)

    def partners(self, rows: Array, numbers: range) -> Array:
        """Return the row that each of `rows` meets under each numbered shift, of shape (shifts, rows)."""
        positions = (self.offsets[numbers.start : numbers.stop, None] + rows) % self.length
        return np.where(positions < self.n, positions, self.length - 1 - positions)

    def resample(self, null: Resampled, draw: Draw) -> Resampled:
        """Return `null` with its draws, and marked inconclusive if there are too few shifts to reach the level."""
        if self.length * self.settings.level < 1:
            cause = f"{self.n:,} rows of a series are too few to show anything at level {self.settings.level:.3g}"
            null = replace(null, why_inconclusive=Inconclusive(f"{cause}. Add rows, or raise --alpha."))
        return resample(null, draw, self.settings, len(self.offsets))


def _variance_inflation(features: Array) -> float:
    """Return the factor, at least 1, by which a lasting change inflates the statistics of a series' shifts.

    Such a change shows in every shift too, which would hide it among many sub-tests. So the variance of long windows is
    compared with that between neighbouring blocks, which one step hardly moves. That takes no notice of where the
    tables meet, and so leaves the test as exact as it was.
    """
    starts = np.unique(np.arange(_BLOCKS) * len(features) // _BLOCKS)
    means = np.add.reduceat(features, starts) / np.diff(starts, append=len(features))[:, None]
    # Most blocks of a rare flag are alike, so its noise shows only from row to row.
    by_row = np.sum(np.diff(features, axis=0) ** 2) * len(starts) / len(features) ** 2
    local = max(np.median(np.sum(np.diff(means, axis=0) ** 2, axis=1)), by_row) / 2
    # The cumulative sums give the variance that independent blocks would need for long windows to vary as they do.
    long_range = np.sum(np.cumsum(means - means.mean(axis=0), axis=0) ** 2) * 6 / len(starts) ** 2
    return max(float(long_range / (_NULL_INFLATION * local + 1e-3 * long_range + 1e-300)), 1.0)


def shifts(test: CrossCovariance, settings: NullSettings) -> Resampled:
    """Return the evidence when one variable is shifted along the other.

    A long table's rows are thinned evenly for the shifts, and the extra noise errs on the safe side.
    """
    thinning = slice(None, None, -(-len(test.x.features) // _SHIFT_ROWS))
    x, y = (marginal.features.take(thinning).all_rows() for marginal in (test.x, test.y))
    n, pairs = len(x[0]), list(test.pairs)
    null = Resampled.of(test, "shifts")
    if test.two_sample:
        null = replace(null, variance_inflation=np.array([_variance_inflation(x[i]) for i, _ in pairs]))
    circle = _CircularShifts(n, not test.two_sample, settings)
    route = ordered_route(x, y, pairs, test.statistic, lambda rng, numbers: circle.partners(np.arange(n), numbers))
    return circle.resample(null, route.sampler(settings.seed))
