"""Scoring each batch by the error of its forecast, and turning the last batch's scores into p-values.

An aspect is one way of comparing batches, such as a column's share of missing values. Each is judged by its own past
errors, so a noisy or heavy-tailed aspect raises only its own bar.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, stdtr

from kerneltest.data.columns import Array
from kerneltest.history.aspects import Aspect
from kerneltest.history.forecast import Filters, cleaned, quantile
from kerneltest.history.timeline import Timeline, most_incidents
from kerneltest.settings import MIN_BATCHES

# In estimates of a variance, errors are cut off at this many standard deviations.
_CUT_OFF = 2.5
# The median of chi-squared on one degree of freedom turns a median square into a variance.
_MEDIAN_SQUARE = 0.455
# Scores follow Student's t. These are its possible degrees of freedom with their prior probabilities, and its scales.
_DEGREES, _PRIOR = np.array([2.0, 4, 8, 30]), np.array([0.1, 0.2, 0.3, 0.4])
_SCALES = np.array([0.8, 0.9, 1, 1.12, 1.25, 1.45, 1.7, 2.1, 2.8])
# A past batch is an incident in an aspect if its p-value there is below this, by the tail of the other batches.
_INCIDENT_PVALUE = 1e-3
# From this score on, the change in an accepted batch is taken for a new level, and one on the first or last day of
# each month for a monthly job.
_CLEAR_SCORE = 3
# A distribution that has moved varies in other coordinates than before. Until a few batches have shown how much, its
# scores are divided by this.
_UNSETTLED = 2.5
# The sampling noise is scaled down only to this many times what the past errors show, since that is an estimate.
_NOISE_MARGIN = 1.5


def _variances(squares: Array, relative: Array, noise: Array, floors: Array, counted: Array) -> Array:
    """Return each squared error's expectation: the aspect's variance between batches, plus this batch's noise.

    The first grows with the forecast's `relative` variance, and is at least the square of the aspect's floor. Batches
    may vary less than random samples would, as when they are a panel. The noise is then scaled down, unless the aspect
    is `counted`: where an event is rare, batches without it say nothing about the noise.
    """
    known = np.isfinite(squares + relative + noise)[:, :-1]
    past, unit, sampling = (np.where(known, array[:, :-1], 1) for array in (squares, relative, noise))
    least = floors[:, None] ** 2
    between = np.maximum(
        quantile(np.where(known, (past / _MEDIAN_SQUARE - sampling) / unit, np.nan), 0.5)[:, None], least
    )
    for _ in range(3):
        # This is a step of Fisher scoring, with the squares cut off.
        expected = between * unit + sampling
        weights, excess = known * between * unit / expected, np.minimum(past / expected, _CUT_OFF**2) - 1
        between = np.maximum(between + between * _row_sums(weights * excess) / (_row_sums(weights**2) + 1e-300), least)
    ratios = np.minimum(past / (between * unit + sampling), _CUT_OFF**2)
    dispersion = (_row_sums(known * ratios) + 1) / (_row_sums(known) + 1)
    return between * relative + noise * np.where(counted[:, None], 1, np.minimum(_NOISE_MARGIN * dispersion, 1))


def _row_sums(values: Array) -> Array:
    return values.sum(axis=1, keepdims=True)


class Forecasts:
    """The forecasts of some aspects for each batch of a timeline, from the batches before it."""

    def __init__(self, aspects: Sequence[Aspect], timeline: Timeline, accepted: Sequence[int] = ()) -> None:
        """Make the forecasts. The changes in the `accepted` batches were meant, and set new levels."""
        self.aspects, self.timeline, self.filters = aspects, timeline, Filters.of(timeline)
        count = len(timeline.steps)
        self.widths = np.array([aspect.points.shape[1] for aspect in aspects])
        # Each coordinate of an aspect is a series, and these are the indices of each aspect's first.
        self.starts = np.cumsum(self.widths) - self.widths
        self.noise = np.array([aspect.noise[:count] for aspect in aspects])
        self.floors = np.array([aspect.floor for aspect in aspects])
        points = np.vstack([aspect.points[:count].T for aspect in aspects])
        self.series = np.where(self._each(np.isfinite(self.noise)), points, np.nan)
        self._unsettled = np.zeros(len(aspects), bool)
        for index in accepted:
            self._shift_before(index)
        self._fit()

    def _each(self, values: Array) -> Array:
        """Repeat each aspect's entry for each of its series."""
        return np.repeat(values, self.widths, axis=0)

    def _fit(self) -> None:
        known_noise = np.where(np.isfinite(self.noise), self.noise, np.nan)
        usual_noise = quantile(known_noise[:, :-1], 0.5)
        self.cleaned = cleaned(self.series[:, :-1], self._each(self.floors / self.widths**0.5), self.timeline[:-1])
        kernels = self.filters.choose(self.cleaned, self.starts)
        self.forecasts = self.filters.forecasts(self.cleaned, self._each(kernels))
        self.errors = self.series - self.forecasts
        squares = np.add.reduceat(self.errors**2, self.starts)
        # A forecast carries the sampling noise of the batches from which it was made.
        noise = self.noise + np.sum(self.filters.weights**2, axis=2)[kernels] * usual_noise[:, None]
        counted = np.array([aspect.counted for aspect in self.aspects])
        self.variances = _variances(squares, self.filters.relative_variances(kernels), noise, self.floors, counted)
        self.distances = np.sqrt(squares / np.where(np.isfinite(self.variances), self.variances, np.nan))

    def _shift_before(self, index: int) -> None:
        """Move the batches before an accepted one to its level, in each aspect in which it clearly changed."""
        if index < 3:
            return
        # These are the forecasts as they stood when that batch was the last.
        earlier = copy(self)
        earlier.timeline = self.timeline[: index + 1]
        earlier.filters = Filters.of(earlier.timeline)
        earlier.series, earlier.noise = self.series[:, : index + 1], self.noise[:, : index + 1]
        earlier._fit()
        changed = earlier.distances[:, -1] > _CLEAR_SCORE
        self.series[self._each(changed), :index] += earlier.errors[self._each(changed), -1:]
        if len(self.timeline.steps) - 1 - index <= MIN_BATCHES:
            self._unsettled |= changed & (self.widths > 1)

    @cached_property
    def scores(self) -> Array:
        """Each batch's error in standard deviations, as aspects by batches, or NaN.

        The norm of an error in several coordinates is compared with the past norms, whose spread shows how many
        coordinates count. A change that came at the same end of every earlier month is expected at this one.
        """
        scores = self.distances * np.where(self.widths[:, None] > 1, 1, np.sign(self.errors[self.starts]))
        several = self.widths > 1
        norms = scores[several]
        # The 84th percentile lies one standard deviation above the median, and a norm is expected to be nearly 1.
        centre, upper = (quantile(norms[:, :-1], share)[:, None] for share in (0.5, 0.84))
        least_spread = (2 * self.widths[several, None]) ** -0.5
        scores[several] = (norms - np.maximum(centre, 0.9)) / np.maximum(upper - centre, least_spread)
        scores[self._unsettled, -1] /= _UNSETTLED
        # A one-sided aspect is not unusual for being low, however low.
        scores[self.one_sided] = np.maximum(scores[self.one_sided], -_CUT_OFF)
        if self.timeline.peers.any():
            peers = scores[:, :-1][:, self.timeline.peers] * np.sign(scores[:, -1:])
            # Only what goes beyond the least of those changes counts, in a unit that grows with their size.
            least = np.fmin.reduce(peers, axis=1)
            excess = np.maximum(np.abs(scores[:, -1]) - least, 0) / np.maximum(least / _CLEAR_SCORE, 1)
            scores[:, -1] = np.where(least > _CLEAR_SCORE, excess * np.sign(scores[:, -1]), scores[:, -1])
        return scores

    @cached_property
    def one_sided(self) -> Array:
        return (self.widths > 1) | np.array([aspect.one_sided for aspect in self.aspects])


def _survival(posterior: Array, scores: Array) -> Array:
    """Return P(|T| ≥ score) for each aspect's scores, under its posterior over degrees of freedom and scales."""
    tails = 2 * stdtr(_DEGREES[:, None], -np.abs(scores)[..., None, None] / _SCALES)
    return np.einsum("ads,abds->ab", posterior, tails)


@dataclass(frozen=True)
class Tails:
    """Each aspect's predictive distribution of scores: Student's t, averaged over what the past leaves open of it."""

    # This is aspects by degrees of freedom by scales.
    posterior: Array
    # A one-sided score is above 0 only half of the time.
    sides: Array
    # This is aspects by past batches. It has the p-values of the incidents, and 1 elsewhere.
    incidents: Array

    @classmethod
    def fit(cls, past: Array, one_sided: Array) -> "Tails":
        """Fit the past scores. The few largest are left out as incidents if the others make them improbable."""
        known = ~np.isnan(past)
        sizes = np.where(known, np.abs(past), 0)
        degrees, scales = _DEGREES[:, None].astype(np.float32), _SCALES.astype(np.float32)
        constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(degrees**0.5 * scales)
        squares = np.minimum(sizes, 1e9).astype(np.float32)[..., None, None] ** 2
        log_densities = constant - (degrees + 1) / 2 * np.log1p(squares / (degrees * scales**2))

        def posterior(used: Array) -> Array:
            logs = np.einsum("ab,abds->ads", used.astype(np.float32), log_densities).astype(float)
            weights = np.exp(logs - logs.max(axis=(1, 2), keepdims=True)) * _PRIOR[:, None]
            return weights / weights.sum(axis=(1, 2), keepdims=True)

        place = past.shape[1] - most_incidents(past.shape[1])
        doubted = sizes > np.maximum(np.sort(sizes)[:, place - 1 : place], _CLEAR_SCORE)
        incidents, (rows, batches) = np.ones(past.shape), np.nonzero(doubted)
        pvalues = _survival(posterior(known & ~doubted)[rows], sizes[rows, batches, None])[:, 0]
        incidents[rows, batches] = np.where(pvalues < _INCIDENT_PVALUE, pvalues, 1)
        return cls(posterior(known & (incidents == 1)), np.where(one_sided, 1, 2), incidents)

    def pvalues(self, scores: Array) -> Array:
        """Return the p-value of one score in each aspect. A score of NaN has 1."""
        scores = np.nan_to_num(scores)
        pvalues = _survival(self.posterior, scores[:, None])[:, 0] * self.sides / 2
        return np.where((scores > 0) | (self.sides == 2), pvalues, 1)

    def threshold(self, aspect: int, level: float) -> float:
        """Return the score in one aspect from which the p-value is at most `level`."""
        scores = np.geomspace(0.01, 1e9, 200)
        pvalues = _survival(self.posterior[aspect, None], scores[None])[0] * self.sides[aspect] / 2
        return float(np.exp(np.interp(-np.log(level), -np.log(pvalues + 1e-300), np.log(scores))))
