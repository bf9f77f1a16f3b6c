"""The design of rows that follow each other in time, so that neighbours are alike.

Two tests of dependence share the level. That of the innovations holds whatever the trends are, and finds links between
slow series. Shifts find slow dependence under noise, but only where no trend or season is shared.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.units import UNITS, KeyRanges
from kerneltest.designs.base import Design
from kerneltest.designs.seasons import Season, growing_covariates, step_of
from kerneltest.designs.trends import Trend
from kerneltest.features.scaling import rank_fractions
from kerneltest.inference.against_time import against_time
from kerneltest.inference.evidence import Amended, AnyOf, Evidence, under_all_nulls
from kerneltest.inference.flips import series_blocks, sign_flips
from kerneltest.inference.innovations import Blocks, innovation_evidence, innovations, without
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.runs import variance_floors
from kerneltest.inference.shifts import shifts
from kerneltest.result import Inconclusive
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance
from kerneltest.statistics.marginal import Marginal
from kerneltest.statistics.subtest import Subtest
from kerneltest.support.spelling import counted

# A row is predicted from the means of so many rows before it. Each window is used in a series this many times as long.
_WINDOWS, _LENGTH_IN_WINDOWS = (1, 2, 3, 8, 32, 128), 8
# One of the first rows is left out for every so many that a series has.
_ROWS_A_SKIPPED = 30
# The local variance is that of this many rows around each, plus this share of the overall one.
_SPREAD_ROWS, _SPREAD_FLOOR = 15, 0.3
# The innovations have this share of the level, and the shifts have the rest.
_INNOVATIONS_SHARE = 0.45
# Sums are kept for blocks of this many times, but for no fewer blocks than this.
_BLOCK_TIMES, _FEWEST_BLOCKS = 5, 30
# A series wanders if it is worth fewer independent rows than this.
_EFFECTIVE_ROWS = 10
# A column is smooth if neighbouring rows' ranks correlate this highly.
_SMOOTH_CORRELATION = 0.9
# If a variable changes no more often than this, an effect above this size makes the verdict inconclusive.
_FEW_CHANGES, _LARGE_EFFECT = 3, 0.25
# A correlation above this between neighbouring blocks means a trend or a random walk, which sign flips cannot handle.
_LONG_MEMORY = 0.3
# If one of two tables has under this share of the rows, it has too few blocks to flip.
_SHORT_BATCH = 1 / 20


def time_blocks(sample: Rows) -> KeyRanges:
    """Return the blocks of neighbouring times whose sums are kept for the sign flips."""
    times = len(np.unique(sample.key()))
    return KeyRanges.fit(sample, min(max(times // _BLOCK_TIMES, _FEWEST_BLOCKS), UNITS))


def windows_for(rows: int) -> list[int]:
    """Return the lengths of the moving averages that predict a row, in a series of so many rows."""
    return [window for window in _WINDOWS if _LENGTH_IN_WINDOWS * window <= rows]


def earlier_means(values: Array, windows: Sequence[int], start: Array) -> list[Array]:
    """Return, for each window, the mean of so many rows before each row. `start` has where each row's series begins."""
    index, totals = np.arange(len(values)), np.cumsum(values, axis=0) - values
    firsts = (np.maximum(index - window, start) for window in windows)
    return [(totals - totals[first]) / np.maximum(index - first, 1)[:, None] for first in firsts]


def _studentised(values: Array) -> Array:
    """Return the values divided by their local standard deviation, so that no volatile period decides alone."""
    squares = values**2
    (local,) = earlier_means(squares, [_SPREAD_ROWS], np.zeros(len(values), int))
    local = local[np.minimum(np.arange(len(values)) + _SPREAD_ROWS // 2 + 1, len(values) - 1)]
    overall = squares.mean(axis=0) + 1e-300
    return values * np.sqrt((1 + _SPREAD_FLOOR) / (np.maximum(local, 0) / overall + _SPREAD_FLOOR))


@dataclass(frozen=True)
class _Prewhitening:
    """The filter that leaves a series' innovations, beyond a straight line and the seasons."""

    seasons: tuple[Season, ...]

    def __call__(self, rows: Rows) -> Callable[[Array], Array]:
        order = np.argsort(rows.key(), kind="stable")
        times, count = rows.key()[order].astype(float), len(rows)
        terms, ranks = growing_covariates(times, self.seasons), np.argsort(order)
        windows = windows_for(count)
        # A season may change slowly, so a row is also predicted from those one and two cycles before.
        periods = (cycles * season.period for season in self.seasons for cycles in (1, 2))
        seasonal = [np.searchsorted(times, times - period - step_of(times) / 2) for period in periods]
        start = np.zeros(count, int)

        def apply(features: Array) -> Array:
            values = without(terms, features[order])
            if windows[1:]:
                # The first rows have too little past, and in a slow series would outweigh all the others.
                first = min(max(count // _ROWS_A_SKIPPED, 1), 8)
                past = [each[first:] for each in earlier_means(values, windows, start)]
                values[first:], values[:first] = innovations(values[first:], past), 0
                # The error of a fitted season is itself periodic, and would link two smooth series.
                even = _studentised(without(terms, values) if self.seasons else values)
                # A smooth series leaves small, steady innovations, which studentising has made large.
                predictors = earlier_means(even, windows[::3], start)
                values = innovations(even, predictors + [even[index] * (index > 0)[:, None] for index in seasonal])
            # Studentising skewed values gives them a small season anew, which a long series would show.
            return (without(terms, values) if self.seasons else values)[ranks]

        return apply


@dataclass(frozen=True)
class Series(Design):
    """The design of a series."""

    name = "series"
    # Blocks must be long to show how much autocorrelation inflates the variance of a mean.
    units_for_means = 24

    # This is the length of a season in steps, 0 for no seasons, or None to look for them.
    period: float | None = None
    # Whether several variables had trends, or any had a season, and which seasons those were.
    shares_trends: bool = False
    seasons: tuple[Season, ...] = ()
    # This is the index of the variable that is fixed in advance, as the time itself is, if one of two is.
    fixed_side: int | None = None

    def with_options(self, settings: NullSettings) -> Design:
        return replace(self, period=settings.period)

    def trend(self, sample: Rows, name: str) -> Trend | None:
        return Trend.fit(sample, name, self.period)

    def is_smooth(self, sample: Rows, name: str) -> bool:
        column = sample[name]
        if not column.numeric:
            return False
        order = np.argsort(sample.key(), kind="stable")
        ranks = rank_fractions(column.values[order][~column.missing()[order]])
        return bool(np.mean(np.diff(ranks) ** 2) < 2 * (1 - _SMOOTH_CORRELATION) * ranks.var())

    def with_trends(self, trends: Sequence[Sequence[Trend | None]]) -> tuple[Design, list[Trend]]:
        fixed = [all(trend and trend.fixed for trend in variable) for variable in trends]
        if len(trends) == 2 and any(fixed):
            return replace(self, fixed_side=fixed.index(True)), []
        found = [trend for variable in trends for trend in variable if trend]
        seasons = {season.name: season for trend in found for season in trend.seasons}
        shared = sum(map(any, trends)) > 1
        # One variable's season may be too faint to see in the other, and still mislead the shifts.
        design = replace(self, shares_trends=shared or bool(seasons), seasons=tuple(seasons.values()))
        return design, found if shared else []

    def effect(self, test: CrossCovariance) -> float:
        return test.effect() if self._allows_shifts(test) else super().effect(test)

    def _allows_shifts(self, test: CrossCovariance) -> bool:
        # A shift also moves residuals away from the --given values that set their spread.
        return not (self.shares_trends or self.residuals or (_wanders(test.x) and _wanders(test.y)))

    def _training_order(self, units: int, seed: int) -> Array:
        # Training takes two separate blocks, so that both it and the test see early and late rows.
        return np.arange(units) * 2 % units

    def flips(self, test: Subtest, settings: NullSettings, inflation: float = 1.0) -> Resampled:
        floors = variance_floors(test) if isinstance(test, CrossCovariance) and test.two_sample else None
        blocks = series_blocks(test.units, settings.level)
        return sign_flips(test, settings, "block-bootstrap", inflation, blocks=blocks, variance_floors=floors)

    def _default_null(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        if self._compares_tables(test):
            return self._between_tables(test, settings)
        if self.fixed_side is not None:
            return against_time(test, self.fixed_side, test.data.sample.key(), settings)
        if not self._allows_shifts(test):
            evidence = self._of_innovations(test, settings)
        else:
            shares = [_INNOVATIONS_SHARE, 1 - _INNOVATIONS_SHARE]
            # Too few shifts to reach the level leave the verdict to the innovations.
            slow = Amended(shifts(test, settings.part(shares[1])), None)
            evidence = AnyOf([self._of_innovations(test, settings.part(shares[0])), slow], shares)
        return evidence.or_inconclusive(_too_few_changes(test, self.shares_trends))

    def _bootstrap(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        return (
            super()._bootstrap(test, settings) if self._compares_tables(test) else self._of_innovations(test, settings)
        )

    def _of_innovations(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        sample = test.data.sample
        times = len(np.unique(sample.key()))
        units = time_blocks(sample)
        strata = KeyRanges.fit(sample, max(math.isqrt(times) // 2, 1))
        # The fit to the line and the seasons takes degrees of freedom.
        fitted = growing_covariates(sample.key().astype(float), self.seasons).shape[1] - 1
        inflation = self.inflation / (1 - min(fitted / test.n, 0.5))
        return innovation_evidence(
            test, _Prewhitening(self.seasons), Blocks(units, strata), settings, inflation, self.residuals
        )

    def _between_tables(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        """Return the evidence of a change between two parts of a series, under shifts, sign flips or both."""
        if test.n * settings.level < 2:
            # So short a series has too few shifts. Flips reach the level so bluntly that a near miss means little.
            flips = self._bootstrap(test, settings)
            cause = f"{test.n:,} rows of a series are too few to settle this at level {settings.level:.3g}"
            reason = Inconclusive(f"{cause}. Add rows, or raise --alpha.")
            return flips.or_inconclusive(reason if flips.pvalue <= settings.alpha else None)
        in_memory = test.is_family and test.x.complete
        # A lasting change would itself widen the flips past any finding, and a short batch has too few blocks.
        long_memory = series_blocks(test.units, settings.level)[1] > _LONG_MEMORY
        if long_memory or (in_memory and test.y.shares.min() < _SHORT_BATCH):
            return shifts(test, settings)
        flips = self._bootstrap(test, settings)
        # A shift favours the observed order when a series jumps where the two tables meet, so the flips must agree.
        return under_all_nulls([shifts(test, settings), flips]) if in_memory else flips


def _wanders(variable: Marginal) -> bool:
    """Whether a variable is so slow that shifts could show nothing, as a random walk is."""
    values = variable.features.rows(0, 1)[:, 0]
    # For a correlation r between neighbours, this ratio is 2(1 - r), and n(1 - r) / 2 rows are as good as independent.
    return bool(len(values) * np.sum(np.diff(values) ** 2) < 4 * _EFFECTIVE_ROWS * np.sum(values**2))


def _too_few_changes(test: CrossCovariance, detrended: bool) -> Inconclusive | None:
    """Return a reason for an inconclusive verdict if a large effect rests on a variable that hardly ever changes.

    If the other is `detrended`, its effect may have gone with the trend.
    """
    changes = [np.count_nonzero(np.diff(side.features.rows(0, 2), axis=0).any(axis=1)) for side in (test.x, test.y)]
    if min(changes) > _FEW_CHANGES or not (detrended or test.effect() > _LARGE_EFFECT):
        return None
    name = test.names[int(np.argmin(changes))]
    return Inconclusive(
        f"{name} changes only {counted(int(min(changes)), 'time')} in these {test.n:,} rows. That is too few "
        "to tell a link from a coincidence. If the other's noise has no memory, use --rows independent."
    )
