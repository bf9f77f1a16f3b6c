"""Removing a column's trend in time. Two series that both rise would otherwise look dependent under any null."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.polynomial import legendre
from scipy.special import ndtri

from kerneltest.data.columns import CATEGORY, NUMBER, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import row_uniforms
from kerneltest.features.coordinates import fingerprint
from kerneltest.features.scaling import SmoothScores
from kerneltest.ordering.notice import is_time

# A slope of this many standard errors is a trend. Weaker ones add little to a test's statistic.
_TREND_SIGMAS = 2.5
# A bend is removed with the slope if it is this plain, as a curved trend leaves a remainder that two series share.
_BEND_SIGMAS, _MOST_DEGREE = 2.5, 11
# With no more values than this, a curve subtracted from them would show through, so their shares are detrended.
_FEW_VALUES = 12


def _sigmas(basis: Array, values: Array, fitted: int) -> Array:
    """Each orthonormal term's size in standard errors, if what the first terms leave is noise, perhaps serial."""
    terms = basis.T @ values
    noise = values - basis[:, :fitted] @ terms[:fitted]
    variance = np.mean(noise**2, axis=0) + 1e-300
    # The plain estimate of the correlation is too low by about this much, after a fit.
    alike = np.clip(np.mean(noise[1:] * noise[:-1], axis=0) / variance + 1.5 * fitted / len(noise), 0, 0.999)
    return np.abs(terms / np.sqrt(variance * (1 + alike) / (1 - alike))).max(axis=1)


@dataclass(frozen=True)
class Trend:
    name: str
    span: tuple[float, float]
    seed: int
    # Legendre coefficients in time: of the mean and the spread, or else of the share of rows up to each level.
    curves: Array
    scores: SmoothScores | None = None
    levels: Array | None = None

    @classmethod
    def fit(cls, sample: Rows, name: str) -> Self | None:
        """None if the column has no trend, or is nothing else."""
        present, seed = ~sample[name].missing(), fingerprint(sample, [name])
        column, time = replace(sample[name], values=sample[name].values[present]), sample.key()[present]
        if not (column.numeric or column.kind == CATEGORY) or len(np.unique(time)) < 2 * _MOST_DEGREE:
            return None
        steps = np.diff(column.values) if column.numeric else np.array([-1, 1])
        if (is_time(column) or np.array_equal(column.values, time)) and (steps.min() >= 0 or steps.max() <= 0):
            # The clock itself: a trend is then the very dependence that was asked about.
            return None
        span, levels = (float(time.min()), float(time.max())), np.unique(column.values)
        coarse = len(levels) <= _FEW_VALUES
        if len(levels) < 2 or not (coarse or column.numeric):
            return None
        scores = None if coarse else SmoothScores.fit(column.values)
        values = scores(column.values)[:, None] if scores else (column.values[:, None] <= levels[:-1]) * 1.0
        design = legendre.legvander(np.interp(time, span, (-1, 1)), _MOST_DEGREE)
        basis = np.linalg.qr(design)[0]
        if _sigmas(basis, values, 3)[1] < _TREND_SIGMAS:
            return None
        sigmas = _sigmas(basis, values, _MOST_DEGREE + 1)
        # Up to the first two terms in a row that are not plain, as an S has only odd terms.
        degree = next(d for d in range(1, _MOST_DEGREE + 1) if not (sigmas[d + 1 : d + 3] > _BEND_SIGMAS).any())
        curves = np.linalg.lstsq(design[:, : degree + 1], values, rcond=None)[0]
        if coarse:
            return cls(name, span, seed, curves, levels=levels)
        sizes = np.abs(values - design[:, : degree + 1] @ curves)
        spread = np.linalg.lstsq(design[:, :2], sizes, rcond=None)[0]
        curves = np.hstack([curves, np.pad(spread, ((0, degree - 1), (0, 0)))])
        return cls(name, span, seed, curves, scores) if sizes.mean() > 1e-6 else None

    def __call__(self, rows: Rows) -> Column:
        column, curves = rows[self.name], legendre.legval(np.interp(rows.key(), self.span, (-1, 1)), self.curves)
        if self.scores:
            # A spread that grows with the trend is shared too. Its line is kept clear of zero.
            values = (self.scores(column.values) - curves[0]) / np.maximum(curves[1], self.curves[0, 1] / 5)
        else:
            # A random place inside the level's share at that time, which is uniform at all times.
            edges = np.pad(np.sort(np.clip(curves, 0, 1), axis=0), ((1, 1), (0, 0)), constant_values=(0, 1))
            level = np.minimum(np.searchsorted(np.asarray(self.levels), column.values), len(edges) - 2)
            low, high = (np.take_along_axis(edges, level[None] + end, axis=0)[0] for end in (0, 1))
            place = low + (high - low) * row_uniforms(rows.position, self.seed, "trend", run=1)
            values = np.where(column.missing(), np.nan, ndtri(np.clip(place, 1e-6, 1 - 1e-6)))
        return Column(self.name, NUMBER, values)


def _removed(trends: Sequence[Trend], rows: Rows) -> Rows:
    return Rows(rows.columns | {trend.name: trend(rows) for trend in trends}, rows.position)


def without_trends(data: Dataset, variables: Sequence[Sequence[str]]) -> tuple[Dataset, list[str]]:
    """The table, and the columns that changed. A trend misleads only if two variables have one."""
    found = [[trend for name in variable if (trend := Trend.fit(data.sample, name))] for variable in variables]
    trends = [trend for own in found for trend in own]
    if sum(map(bool, found)) < 2:
        return data, []
    return data.changed(partial(_removed, trends)), [trend.name for trend in trends]
