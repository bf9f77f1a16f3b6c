"""Finding a slow rise or fall that began in the recent batches, and that each day's forecast would follow unnoticed.

The older half of the history chooses each series' kernel, so growth and seasons that it showed are expected. Under that
kernel, a ramp from each possible start is fitted to the later forecast errors by generalised least squares. This is the
generalised likelihood ratio for the onset of a drift (Basseville and Nikiforov, 1993, chapter 7).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from kerneltest.data.columns import Array
from kerneltest.history.forecast import quantile
from kerneltest.history.scores import Forecasts

# A creep lasts at least this many batches, as anything shorter is a step. The older batches must be this many.
_SHORTEST, _FEWEST_OLDER = 10, 20
# It began at most this many batches ago.
_LONGEST = 30
# The ramps from neighbouring starts are so alike that together they count as about this many tests.
_STARTS = 3
# A step or a burst is no creep, so each error counts for at most this many standard deviations.
_CUT_OFF = 3
# An earlier batch's test had a slightly different history. It surely preferred a ramp only if that led by this much.
_CLEAR_LEAD = 0.1


@dataclass(frozen=True)
class Creep:
    """The evidence of a creep in one aspect, whose index is `aspect`. It began at the batch with the index `since`."""

    aspect: int
    since: int
    score: float
    degrees: int
    # This is the greatest score that the same aspect had at an earlier batch, when it would have been reported.
    earlier_score: float

    def pvalue_of(self, score: float) -> float:
        return min(2 * _STARTS * float(stdtr(self.degrees, -score)), 1.0)

    def threshold(self, level: float) -> float:
        return -float(stdtrit(self.degrees, level / (2 * _STARTS)))


def _statistics(shapes: Array, weights: Array, relative: Array, scores: Array) -> Array:
    """Return the size of each shape in the scores, in standard errors. Row b has the statistics of the batches up to b.

    `shapes` is batches by shapes. The other arguments are a kernel's weights, its relative variances and its scores.
    """
    signals = (shapes - weights @ shapes) / np.sqrt(relative)[:, None]
    return np.abs(np.cumsum(signals * scores[:, None], axis=0)) / np.sqrt(np.cumsum(signals**2, axis=0) + 1e-300)


def creeps(forecasts: Forecasts) -> list[Creep]:
    """Return the evidence for each aspect that may creep."""
    count = len(forecasts.timeline.steps)
    older = max(count - _LONGEST, _FEWEST_OLDER)
    aspects = [index for index, aspect in enumerate(forecasts.aspects) if aspect.may_creep]
    if count - older < _SHORTEST or not aspects or forecasts.timeline.steps[-1] < forecasts.timeline.steps[-2]:
        return []
    rows, filters = forecasts.starts[aspects], forecasts.filters
    past = forecasts.cleaned[rows]
    # Real series wander, even where a month of batches does not show it.
    kernels = filters.with_a_walk(filters.choose(past[:, :older], np.arange(len(rows))))
    errors = np.column_stack([past, forecasts.series[rows, -1]]) - filters.forecasts(past, kernels)
    steps = forecasts.timeline.steps
    starts = np.arange(older, count - _SHORTEST + 1)
    ramps = np.maximum(steps[:, None] - steps[starts - 1], 0)
    jumps = 1.0 * (np.arange(count)[:, None] >= np.arange(older, count))
    found = []
    for aspect, kernel, error in zip(aspects, kernels, errors):
        if np.isnan(error[-1]):
            continue
        relative = filters.relative_variances(kernel)
        standardised = error / np.sqrt(relative)
        informative = np.isfinite(relative[:older])
        # The spread is that of the older errors, unless the whole history shows a greater one.
        variance = max(
            np.mean(standardised[:older][informative] ** 2), quantile(forecasts.variances[aspect, older:], 0.5)
        )
        scores = np.clip(standardised / np.sqrt(variance), -_CUT_OFF, _CUT_OFF)
        statistics = _statistics(ramps, filters.weights[kernel], relative, scores)
        statistics[np.arange(count)[:, None] < starts + _SHORTEST - 1] = 0
        best = int(np.argmax(statistics[-1]))
        # A step is no creep. At each batch, this says how much better the best ramp fits than the best step.
        # The errors are not cut off here, as that would make a large step look like a ramp.
        whole = standardised / np.sqrt(variance)
        ramp, step = (_statistics(shapes, filters.weights[kernel], relative, whole) for shapes in (ramps, jumps))
        leads = np.where(statistics > 0, ramp, 0).max(axis=1) - step.max(axis=1)
        # A creep that seems to begin at the first start began earlier, and has had its chance.
        if best and leads[-1] >= 0:
            earlier = np.max(statistics[:-1][leads[:-1] > _CLEAR_LEAD], initial=0)
            degrees = int(informative.sum())
            found.append(Creep(aspect, int(starts[best]), float(statistics[-1, best]), degrees, float(earlier)))
    return found
