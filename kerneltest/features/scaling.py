"""Maps that put numeric columns on a common scale. Each is learned from a sample, and applies to any rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from kerneltest.data.columns import Array, quotient
from kerneltest.data.vectors import blocks_of

# This many bins of ranks are fine enough for the narrowest bandwidth, and keep the count table of two columns small.
BINS = 512
# Half of the bins' edges are evenly spaced in rank and half in normal score, which keeps detail in the tails.
_CUTS = np.sort(np.concatenate([np.linspace(0, 1, BINS // 2), ndtr(np.linspace(-3.9, 3.9, BINS // 2))]))
# A curve whose squared correlation with the normal scores is this high has made the values bell-shaped.
_BELL_SHAPED = 0.9
# This many quantiles are enough to choose the curve of a `SmoothScores`.
_CURVE_ROWS = 4000
# The curve of a `SmoothScores` is a straight line if its width is this many times the spread of the values.
LINEAR_WIDTH = 1e6
# Its curves are compared on this many rows at most.
_JUDGED_ROWS = 2000


def rank_fractions(values: Array) -> Array:
    """Return the ranks as fractions between 0 and 1. Ties get their mid-rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[inverse]


@dataclass(frozen=True)
class NormalScores:
    """A step function from values to the normal scores of their ranks.

    Each step is a level: one distinct value, or a bin of them. The last level stands for a missing value.
    """

    # Each level starts at one of these values.
    starts: Array
    scores: Array

    @classmethod
    def fit(cls, values: Array, extremes: tuple[float, float] | None, binned: bool) -> "NormalScores":
        """Learn the steps from a sample. `extremes` are the whole column's, and `binned` merges levels into bins."""
        present = values[~np.isnan(values)]
        # A rare value that the sample missed still gets a level if it is the least or the greatest.
        unseen = [end for end in extremes or (0.0,) if not (present == end).any()]
        distinct, counts = np.unique(np.concatenate([present, np.unique(unseen)]), return_counts=True)
        total = np.cumsum(counts)
        scores = ndtri((total - (counts - 1) / 2) / (total[-1] + 1))
        first = np.arange(len(distinct))
        if binned and len(distinct) > BINS:
            cuts = np.minimum(np.searchsorted(total, _CUTS * total[-1]), len(distinct) - 1)
            # A value that would fill a bin keeps one to itself.
            common = first[:-1][counts[:-1] > total[-1] / BINS]
            first = np.unique(np.concatenate([[0], cuts, common, common + 1]))
            scores = np.add.reduceat(scores * counts, first) / np.add.reduceat(counts, first)
        starts = distinct[first]
        if binned:
            # Values the sample missed join the rarer neighbour, so they never vanish into a heavy tie.
            rarer = counts[first[1:]] < counts[first[1:] - 1]
            starts[1:][rarer] = np.nextafter(distinct[first[1:] - 1][rarer], np.inf)
        return cls(np.append(starts, np.inf), np.append(scores, 0.0))

    def respaced(self, values: Array) -> "NormalScores":
        """Return the same steps with new scores, which keep the distances between values that ranks forget.

        Each level's score is the mean of a smooth curve over its values.
        """
        present = values[~np.isnan(values)]
        if len(np.unique(present)) < 3:
            return self
        spaced = np.linspace(0, len(present) - 1, min(len(present), _CURVE_ROWS)).round().astype(int)
        curve = SmoothScores.fit(np.sort(present)[spaced])
        levels, count = self.levels(present), len(self.scores) - 1
        low, high = np.quantile(present, [0.1, 0.9])
        if high > low and np.corrcoef(curve(present), self.scores[levels])[0, 1] ** 2 < _BELL_SHAPED:
            # The values lie in clumps, and a bent curve would stretch one of them.
            curve = SmoothScores.at(present, (low + high) / 2, high - low)
        sizes = np.bincount(levels, minlength=count)
        means = np.bincount(levels, curve(present), count) / np.maximum(sizes, 1)
        scores = np.where(sizes, means, curve(self.starts[:-1]))
        # One absurd value outside the sample must not overflow single precision.
        return NormalScores(self.starts, np.append(np.clip(scores, -1e3, 1e3), 0.0))

    def levels(self, values: Array) -> Array:
        return np.searchsorted(self.starts[1:], values, side="right")

    def __call__(self, values: Array) -> Array:
        return self.scores[self.levels(values)]

    def restore(self, scaled: Array) -> Array:
        """Return the values, in the column's units, that have these scores."""
        return np.interp(scaled, self.scores[:-1], self.starts[:-1])


@dataclass(frozen=True)
class Affine:
    """A map that centres a column or an embedding, and scales it as a whole. Missing values go to the centre."""

    centre: Array
    spread: float

    @classmethod
    def fit(cls, values: Array, rescale: bool, span: float = 0.0) -> "Affine":
        """Learn the mean and, with `rescale`, the root mean squared distance from it.

        `span` is the whole column's range, which serves as the spread if the sample is constant.
        """
        rows = np.flatnonzero(~np.isnan(values.reshape(len(values), -1)[:, 0]))
        if not len(rows):
            return cls(np.zeros(values.shape[1:]), 1.0)

        def offsets(origin: Array) -> Iterator[Array]:
            return (values[rows[block]] - origin for block in blocks_of(len(rows), values[0].size))

        first = values[rows[0]].astype(float)
        centre = first + sum(block.sum(axis=0) for block in offsets(first)) / len(rows)
        largest = max(float(np.abs(block).max()) for block in offsets(centre))
        if not rescale or not largest:
            return cls(centre, span if rescale and span else 1.0)
        squares = sum(((block / largest) ** 2).sum() for block in offsets(centre))
        return cls(centre, largest * float(np.sqrt(squares / len(rows))))

    def __call__(self, values: Array) -> Array:
        scaled = values - self.centre
        scaled /= self.spread
        # A sum is quicker than a search for missing values, and needs no memory.
        return scaled if np.isfinite(scaled.sum()) else np.nan_to_num(scaled, copy=False)

    def restore(self, scaled: Array) -> Array:
        return scaled * self.spread + self.centre


@dataclass(frozen=True)
class SmoothScores:
    """The standardised curve asinh((x - centre) / width) that comes closest to the normal scores.

    It is a line, a logarithm or something between. Regressions need it: exact ranks make a smooth function jagged and
    bins make it a staircase, and either leaves a residual that the two tested variables share.
    """

    centre: float
    width: float
    standard: Affine

    @classmethod
    def fit(cls, values: Array) -> "SmoothScores":
        """Choose the centre and width whose curve correlates best with the values' normal scores."""
        distinct = np.unique(values)
        low, middle, high = np.quantile(distinct, [0.25, 0.5, 0.75])
        spread = high - low or 1.0
        scores = NormalScores.fit(values, (distinct[0], distinct[-1]), binned=False)(values)

        curves = [(float(middle), LINEAR_WIDTH * spread)]
        if len(distinct) > 2:
            widths = (1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3)
            curves += [(float(centre), spread * width) for centre in (middle, *distinct[[0, -1]]) for width in widths]
        # Evenly spaced ranks, with both ends, judge a curve as well as all the rows do.
        kept = np.argsort(values)[np.linspace(0, len(values) - 1, min(len(values), _JUDGED_ROWS)).astype(int)]
        centres, scales = np.transpose(curves)[..., None]
        bent = np.arcsinh(quotient(values[kept] - centres, scales))
        bent, scores = bent - bent.mean(axis=1, keepdims=True), scores[kept] - scores[kept].mean()
        fits = (bent @ scores) ** 2 / (np.sum(bent**2, axis=1) * (scores @ scores) + 1e-300)
        # A straight line keeps linear relations linear, so it gives way only to a much better fit.
        fits[0] += 0.05
        best = curves[int(np.argmax(fits))]
        return cls.at(values, *best)

    @classmethod
    def at(cls, values: Array, centre: float, width: float) -> "SmoothScores":
        """Return the curve with this centre and width, standardised on these values."""
        return cls(centre, width, Affine.fit(np.arcsinh(quotient(values - centre, width)), rescale=True))

    @property
    def straight(self) -> bool:
        """Whether the curve is as good as a line over the values, where asinh then has next to no spread."""
        return self.standard.spread < LINEAR_WIDTH**-0.5

    def mean_log_slope(self, values: Array) -> float:
        """Return the mean logarithm of the curve's derivative at these values."""
        return float(-np.log(np.hypot(values - self.centre, self.width) * self.standard.spread).mean())

    def __call__(self, values: Array) -> Array:
        return self.standard(np.arcsinh(quotient(values - self.centre, self.width)))

    def restore(self, scaled: Array) -> Array:
        return np.sinh(self.standard.restore(scaled)) * self.width + self.centre


Scaler = NormalScores | SmoothScores | Affine
