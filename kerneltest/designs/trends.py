"""A column's trend and seasons. Two series that both rise, or both follow the week, look dependent under any null."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from kerneltest.data.columns import CLOCK, DATE, KEY, NUMBER, Array, Column, Rows
from kerneltest.data.resolution import Rounding
from kerneltest.data.streams import row_uniforms
from kerneltest.designs.autocorrelation import leading_features
from kerneltest.designs.seasons import Season, covariates, seasons_of, step_of
from kerneltest.features.coordinates import fingerprint
from kerneltest.features.scaling import SmoothScores
from kerneltest.inference.innovations import without
from kerneltest.support.errors import InputError, listing

# A term of this many standard errors is a trend. Weaker ones add little to a test's statistic.
_TREND_SIGMAS = 2.5
# A column's spread, labels or words have several features, so a trend in one of them needs this many standard errors.
_FEATURE_SIGMAS = 3.5
# With fewer times than this, a trend cannot be ruled out.
SHORT_SERIES = 30
# The polynomial in time has at most this degree, and one term for every so many times.
_MOST_DEGREE, _TIMES_A_TERM = 11, 10
# If one value has this share of the rows, or there are no more values than this, a subtracted curve would show through.
_REPEATED_SHARE, _FEW_VALUES = 0.1, 12
# A column is a field of the calendar if its seasons leave less than this share of its variance.
_LEFT_OF_A_FIELD = 0.05


def _term_sigmas(basis: Array, values: Array, fitted: int) -> Array:
    """Return the size of each term's coefficient in standard errors, as terms by the columns of `values`.

    `basis` has orthonormal columns, one for each term. What the first `fitted` terms leave is taken for AR(1) noise.
    """
    terms = basis.T @ values
    noise = values - basis[:, :fitted] @ terms[:fitted]
    variance = np.mean(noise**2, axis=0) + 1e-20
    # After a fit, the plain estimate of the lag-1 correlation is too low by about this much.
    bias = 1.5 * fitted / len(noise)
    correlation = np.clip(np.mean(noise[1:] * noise[:-1], axis=0) / variance + bias, 0, 0.999)
    return np.abs(terms / np.sqrt(variance * (1 + correlation) / (1 - correlation)))


def _is_continuous(column: Column) -> bool:
    if not column.numeric:
        return False
    counts = np.unique(column.values, return_counts=True)[1]
    return len(counts) > min(_FEW_VALUES, len(column.values) / 2) and counts.max() <= max(
        _REPEATED_SHARE * len(column.values), _FEW_VALUES
    )


def _is_the_clock(column: Column, times: Array) -> bool:
    """Whether the column is the time itself, in any unit, or a coarser count of it such as the year."""
    if not column.numeric:
        return False
    steps = np.diff(column.values[np.argsort(times, kind="stable")])
    changes = np.abs(steps[steps != 0])
    if not len(changes) or (steps.min() < 0 < steps.max()):
        return False
    even = len(changes) > 1 and np.ptp(changes) < 0.15 * changes.max()
    return bool(column.kind == DATE or even or abs(np.corrcoef(column.values, times)[0, 1]) > 1 - 1e-12)


@dataclass(frozen=True)
class Trend:
    """What a column owes to the time. Calling it on some rows returns the column without that.

    A continuous number's normal scores have a polynomial and the seasons subtracted, and are divided by a line that
    follows their spread. Any other column stays as it is, and is left to the innovations.
    """

    name: str
    # Whether the column rises or falls, in its level, its spread or its labels.
    rises: bool
    seasons: tuple[Season, ...] = ()
    # Whether the column is fixed in advance, as the time itself or a field of the calendar is.
    fixed: bool = False
    # The rest is set only for a continuous number. The first and the last time are mapped to -1 and 1.
    span: tuple[float, float] = (0, 1)
    degree: int = 1
    seed: int = 0
    scores: SmoothScores | None = None
    # This is the rounding step, if the values lie on a grid.
    grid_step: float = 0.0
    # These are the coefficients of the mean in `_terms`, and those of the spread in the first two of them.
    mean: Array | None = None
    spread: Array | None = None

    @classmethod
    def fit(cls, sample: Rows, name: str, period: float | None) -> Self | None:
        """Return the column's trend, or None if it has none. `period` is that of --period, and 0 for no seasons."""
        rows = Rows({kept: sample[kept] for kept in (name, KEY) if kept in sample.columns}, sample.position)
        rows = rows.take(np.flatnonzero(~sample[name].missing()))
        rows = rows.take(np.argsort(rows.key(), kind="stable"))
        column, times = rows[name], rows.key().astype(float)
        count = len(np.unique(times))
        if _is_the_clock(column, times):
            return cls(name, True, fixed=True)
        if count < 4:
            return None
        features = leading_features(rows, name).astype(float)
        features -= features.mean(axis=0)
        if period and 2 * period > np.ptp(times) / step_of(times) + 1:
            raise InputError(f"--period {period:g} needs two whole seasons, and {name} has {count:,} times.")
        if period is None:
            seasons = tuple(seasons_of(features, times, KEY in rows.columns and rows[KEY].kind == DATE))
        else:
            seasons = (Season.of(f"{period:g}-step", period * step_of(times), times),) if period else ()
        if seasons and not _is_continuous(column):
            left = without(covariates(times, seasons), features)
            if left.var() < _LEFT_OF_A_FIELD * features.var():
                return cls(name, False, seasons, fixed=True)
        degree = int(np.clip(count // _TIMES_A_TERM, 1, _MOST_DEGREE))
        trend = cls(name, False, seasons, span=(times[0], times[-1]), degree=degree, seed=fingerprint(sample, [name]))
        terms = trend._terms(times)
        of_seasons = np.delete(terms, slice(1, degree + 1), axis=1)
        basis = np.linalg.qr(terms[:, : degree + 1])[0]
        # These are the slope and the bend of each feature. The first feature follows the column's level.
        sigmas = _term_sigmas(basis, without(of_seasons, features), 3)[1:3]
        rises = count < SHORT_SERIES or sigmas[:, 0].max() >= _TREND_SIGMAS or sigmas[0].max() >= _FEATURE_SIGMAS
        trend = replace(trend, rises=bool(rises))
        if not (trend.rises or seasons):
            return None
        return trend._with_curves(rows, basis, of_seasons) if _is_continuous(column) else trend

    def _terms(self, times: Array) -> Array:
        """Return the Legendre polynomials up to the degree, and then the seasons' terms."""
        polynomials = legendre.legvander(np.interp(times, self.span, (-1, 1)), self.degree)
        return np.hstack([polynomials, *(season.terms(times) for season in self.seasons)])

    def _jittered(self, rows: Rows) -> Array:
        """Return the column's values, each spread uniformly over its rounding step.

        Values on a grid, less a curve, lie on a grid that slides in time, and two such grids would look dependent.
        """
        return rows[self.name].values + self.grid_step * (row_uniforms(rows.position, self.seed, "grid", run=1) - 0.5)

    def _with_curves(self, rows: Rows, basis: Array, of_seasons: Array) -> Self:
        """Return the trend with the curves of its mean and its spread. `basis` has the orthonormal polynomials."""
        values = rows[self.name].values
        repeats = len(np.unique(values)) < (1 - _REPEATED_SHARE) * len(values)
        trend = replace(self, grid_step=Rounding.fit(values).step if repeats else 0.0)
        scores = SmoothScores.fit(trend._jittered(rows))
        target = scores(trend._jittered(rows))
        sigmas = _term_sigmas(basis, without(of_seasons, target[:, None]), self.degree + 1)[:, 0]
        # The degree stops before the first two small terms in a row, as an S-shaped trend has only odd terms.
        degree = next(d for d in range(1, self.degree + 1) if not (sigmas[d + 1 : d + 3] > _TREND_SIGMAS).any())
        trend = replace(trend, degree=degree if self.rises else 1)
        terms = trend._terms(rows.key().astype(float))
        mean = np.linalg.lstsq(terms, target, rcond=None)[0]
        deviations = np.abs(target - terms @ mean)
        if deviations.mean() < 1e-6:
            return replace(self, fixed=True)
        # A short series cannot show how its spread changes.
        spread = np.linalg.lstsq(terms[:, :2], deviations, rcond=None)[0] * [1, len(rows) >= SHORT_SERIES]
        return replace(trend, scores=scores, mean=mean, spread=spread)

    def __call__(self, rows: Rows) -> Column:
        if self.scores is None or self.mean is None or self.spread is None:
            return rows[self.name]
        terms = self._terms(rows.key().astype(float))
        # A spread that grows with the trend is shared too. Its line is kept clear of zero.
        spread = np.maximum(terms[:, :2] @ self.spread, self.spread[0] / 5)
        left = (self.scores(self._jittered(rows)) - terms @ self.mean) / spread
        # The slots' means err by about one over the number of cycles. Two series without noise would share the steps
        # that this leaves, so noise of that size hides them.
        if error := max((season.period / np.ptp(self.span) for season in self.seasons if season.slots), default=0):
            left += error * (2 * row_uniforms(rows.position, self.seed, "season", run=1) - 1)
        return Column(self.name, NUMBER, left)


def without_trends(trends: Sequence[Trend], rows: Rows) -> Rows:
    return Rows(rows.columns | {trend.name: trend(rows) for trend in trends}, rows.position)


def with_clock(rows: Rows) -> Rows:
    """Return the rows with their time as one more column, for a regression to condition on."""
    return Rows(rows.columns | {CLOCK: Column(CLOCK, NUMBER, rows.key().astype(float))}, rows.position)


def trend_note(trends: Sequence[Trend]) -> str:
    """Return the note that says what was removed from which columns."""
    seasons = dict.fromkeys(f"a {season.name} cycle" for trend in trends for season in trend.seasons)
    removed = ["a trend"] * any(trend.rises for trend in trends) + list(seasons)
    names = listing(list(dict.fromkeys(trend.name for trend in trends)))
    advice = " To leave seasons in, pass --period none." if seasons else ""
    what = f"{', '.join(removed[:-1])} and {removed[-1]} were" if removed[1:] else f"{removed[0]} was"
    return f"For the test as a series, {what} removed from {names}.{advice}"
