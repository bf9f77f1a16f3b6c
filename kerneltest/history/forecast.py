"""Forecasting many series, such as each batch's number of rows, from their own pasts.

Each series is a Gaussian process: a constant and noise, and perhaps a random walk, a trend and a season. Its kernel is
the one of a small grid that has the greatest marginal likelihood (Rasmussen and Williams, 2006, chapter 5). A kernel's
Cholesky factor gives every batch's forecast from the batches before it, for all the series in one matrix product.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kerneltest.data.columns import Array
from kerneltest.history.timeline import Timeline

# These are the variances that a kernel may give a walk's step, a trend's slope and a season, in units of the noise's.
_WALKS, _TRENDS, _SEASONS = (0, 0.02, 0.2, 3), (0, 0.05), (0, 1, 100)
# The level has this variance, which is large enough to leave it free.
_LEVEL = 1e4
# A running median of this many batches ignores three bad ones in a row, and follows a change that lasts for four.
_MEDIAN_BATCHES = 7
# Before a batch is used for forecasts, it is moved to within this many standard deviations of the running median.
_CLIPPED_AT = 3.5
# A forecast says little about the size of the errors if its variance is over this many times the usual one, as in the
# first cycle of a season.
_VAGUE = 3


def quantile(values: Array, share: float) -> Array:
    """Return the linearly interpolated quantile along the last axis, leaving out NaN. It is 0 if all are NaN.

    `np.nanquantile` takes many times as long on so few values.
    """
    if not values.size:
        return np.zeros(values.shape[:-1])
    ordered = np.sort(values).reshape(-1, values.shape[-1])
    counts = (ordered == ordered).sum(axis=1)
    rows, place = np.arange(len(ordered)), share * np.maximum(counts - 1, 0)
    low, high = ordered[rows, place.astype(int)], ordered[rows, np.ceil(place).astype(int)]
    step = np.subtract(high, low, out=np.zeros(len(low)), where=high > low)
    return np.where(counts, low + place % 1 * step, 0).reshape(values.shape[:-1])


def _running_median(values: Array) -> Array:
    """Return the median of the batches around each one. Near an end, that of the outermost batches serves."""
    width = min(_MEDIAN_BATCHES, values.shape[1])
    medians = np.sort(sliding_window_view(values, width, axis=1))[..., width // 2]
    return np.pad(medians, [(0, 0), (width // 2, (width - 1) // 2)], "edge")


def _slot_medians(values: Array, slots: Array) -> Array:
    """Return the median of each batch's slot of the season. In a slot of one or two, each keeps its own value."""
    medians = values.copy()
    for slot in np.unique(slots):
        if np.count_nonzero(members := slots == slot) > 2:
            medians[:, members] = quantile(values[:, members], 0.5)[:, None]
    return medians


def cleaned(values: Array, least_spread: Array, timeline: Timeline) -> Array:
    """Return the series, as series by batches, with gaps filled and outliers clipped, so that they spoil no forecast.

    The reference is a robust fit: a median slope, each slot's median, and a running median. `least_spread` is the least
    standard deviation that each series may be taken to have.
    """
    lag = max(min(len(np.unique(timeline.slots)) if timeline.slots.any() else _MEDIAN_BATCHES, values.shape[1] // 2), 1)
    spacing = np.maximum(timeline.steps[lag:] - timeline.steps[:-lag], 1)
    trend = quantile((values[:, lag:] - values[:, :-lag]) / spacing, 0.5)[:, None] * timeline.steps
    rest = values - trend
    rest = np.where(np.isnan(rest), quantile(rest, 0.5)[:, None], rest)
    level = _running_median(rest - _slot_medians(rest, timeline.slots))
    season = _slot_medians(rest - level, timeline.slots)
    fitted = trend + season + _running_median(rest - season)
    # 85% of normal errors are under 1.44 standard deviations.
    reach = _CLIPPED_AT * np.maximum(quantile(np.abs(values - fitted), 0.85) / 1.44, least_spread)[:, None]
    return np.where(np.isnan(values), fitted, np.clip(values, fitted - reach, fitted + reach))


@dataclass(frozen=True)
class Filters:
    """The forecasts that each kernel of the grid makes. Every array has a first axis of kernels."""

    # Row b has the weights of the earlier batches in the forecast of batch b.
    weights: Array
    # These are the variances of the forecasts' errors, in units of the noise's.
    variances: Array

    @staticmethod
    def of(timeline: Timeline) -> "Filters":
        """Return the filters for a timeline. They are cached, as a backtest meets the same pattern again and again."""
        _, first, slots = np.unique(timeline.slots, return_index=True, return_inverse=True)
        return _filters(tuple((timeline.steps - timeline.steps.min()).tolist()), tuple(first[slots].tolist()))

    def choose(self, series: Array, groups: Array) -> Array:
        """Return the likeliest kernel for each group of these series, which may end before the timeline does.

        `groups` has the index of each group's first series. A group's series share a kernel and a scale.
        """
        count = series.shape[1]
        centred = series - series[:, :1]
        losses = []
        for weights, variances in zip(self.weights[:, 1:count, :count], self.variances[:, 1:count]):
            errors = centred[:, 1:] - centred @ weights.T
            squares = np.add.reduceat(errors**2 @ (1 / variances), groups)
            losses.append((count - 1) * np.log(squares + 1e-200) + np.log(variances).sum())
        return np.argmin(losses, axis=0)

    @staticmethod
    def with_a_walk(kernels: Array) -> Array:
        """Return these kernels, with the slowest walk added to those that have none."""
        shape = (len(_SEASONS), len(_TRENDS), len(_WALKS))
        season, trend, walk = np.unravel_index(kernels, shape)
        return np.ravel_multi_index((season, trend, np.maximum(walk, 1)), shape)

    def forecasts(self, series: Array, kernels: Array) -> Array:
        """Return each series' forecast for every batch of the timeline, by its kernel. The last batch has no value."""
        level = series[:, :1]
        forecasts = np.empty((len(series), series.shape[1] + 1))
        for kernel in np.unique(kernels):
            chosen = kernels == kernel
            forecasts[chosen] = (series[chosen] - level[chosen]) @ self.weights[kernel, :, :-1].T + level[chosen]
        return forecasts

    def relative_variances(self, kernels: Array) -> Array:
        """Return each kernel's variances as multiples of its usual one. That of a vague past forecast is infinite."""
        relative = self.variances / np.median(self.variances[:, self.variances.shape[1] // 2 :], axis=1)[:, None]
        relative[:, :-1][relative[:, :-1] > _VAGUE] = np.inf
        return relative[kernels]


@lru_cache(maxsize=2)
def _filters(steps: tuple[int, ...], slots: tuple[int, ...]) -> Filters:
    time, same_slot = np.array(steps, float), np.equal.outer(slots, slots)
    walk, trend, identity = np.minimum.outer(time, time), np.outer(time, time), np.eye(len(time))
    weights, variances = [], []
    for season, slope, step in product(_SEASONS if any(slots) else [0], _TRENDS, _WALKS):
        factor = np.linalg.cholesky(_LEVEL + identity + step * walk + slope * trend + season * same_slot)
        weights.append(np.tril(-np.linalg.inv(factor / np.diag(factor)), -1))
        variances.append(np.diag(factor) ** 2)
    return Filters(np.array(weights), np.array(variances))
