"""From statistics at several scales and their resamples to one p-value and a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from kerneltest.core.columns import Array

SMALLEST_P = 1e-300


@dataclass(frozen=True)
class Decision:
    pvalue: float
    statistic: float
    threshold: float
    # The scale with the strongest evidence.
    scale: int
    null: str
    resamples: int = 0
    # That scale's null distribution, for plots.
    draws: Array = field(default_factory=lambda: np.empty(0), repr=False)

    def agreeing(self, alpha: float) -> "Decision":
        """Rounding must not put the statistic and the p-value on different sides."""
        if self.pvalue <= alpha:
            return replace(self, threshold=min(self.threshold, math.nextafter(self.statistic, -math.inf)))
        return replace(self, threshold=max(self.threshold, self.statistic))


class Evidence(Protocol):
    def decide(self, alpha: float) -> Decision: ...


@dataclass(frozen=True)
class Resampled:
    """Observed statistics (one a scale) and the same statistics on each resample."""

    observed: Array
    draws: Array
    weights: Array
    # Differences this small are ties.
    tolerance: Array
    null: str
    # For a null that adds scales of its own, the caller's scale that each stands for.
    reported_as: Sequence[int] = ()

    def only(self, scales: Sequence[int]) -> "Resampled":
        kept = list(scales)
        return Resampled(self.observed[kept], self.draws[:, kept], self.weights[kept], self.tolerance[kept], self.null)

    @cached_property
    def _lines(self) -> tuple[Array, Array, Array]:
        """Each scale's weighted log p-value as a line through two upper quantiles: anchor, slope and height.

        Unlike ranks, the line goes on past the largest resample, so strong evidence at one lightly weighted
        scale is not capped. The quantiles treat the observed row like any other, which keeps the test exact.
        """
        pooled = np.sort(np.vstack([self.observed, self.draws]), axis=0)
        high, low = pooled[int(0.975 * len(self.draws))], pooled[int(0.8 * len(self.draws))]
        varies = pooled[-1] - pooled[0] > self.tolerance
        spread = np.abs(pooled - pooled.mean(axis=0)).mean(axis=0)
        slope = np.where(high - low > self.tolerance, (high - low) / math.log(8), 4 * spread)
        tail = np.mean(pooled >= high - self.tolerance, axis=0)
        return high, np.where(varies, slope, 1.0), np.where(varies, np.log(self.weights / tail), -np.inf)

    def _scores(self, statistics: Array) -> Array:
        anchor, slope, height = self._lines
        return (statistics - anchor) / slope + height

    @cached_property
    def _null_scores(self) -> Array:
        return np.sort(self._scores(self.draws).max(axis=1))

    def adjusted(self) -> Array:
        """Each scale's p-value, allowing for all the others."""
        below = np.searchsorted(self._null_scores, self._scores(self.observed - self.tolerance))
        return (1 + len(self.draws) - below) / (1 + len(self.draws))

    def decide(self, alpha: float) -> Decision:
        """The smallest weighted p-value over the scales, calibrated on the same resamples."""
        count = len(self.draws)
        best = int(np.argmax(self._scores(self.observed - self.tolerance)))
        anchor, slope, height = (line[best] for line in self._lines)
        allowed = int(np.sum(np.arange(1, count + 1) / (1 + count) <= alpha))
        statistic = threshold = float(self.observed[best])
        if np.isfinite(height):
            threshold = float((self._null_scores[-max(allowed, 1)] - height) * slope + anchor + self.tolerance[best])
        pvalue = float(self.adjusted()[best])
        scale = self.reported_as[best] if self.reported_as else best
        return Decision(pvalue, statistic, threshold, scale, self.null, count, self.draws[:, best]).agreeing(alpha)


@dataclass(frozen=True)
class Cautious:
    """The larger p-value of several nulls."""

    parts: Sequence[Evidence]

    def decide(self, alpha: float) -> Decision:
        return max((part.decide(alpha) for part in self.parts), key=lambda decision: decision.pvalue)


@dataclass(frozen=True)
class MarkovBound:
    """P(T ≥ t) ≤ E[T]/t: blunt, but valid where neither resampling nor the limit is to be had."""

    observed: float
    mean: float

    def decide(self, alpha: float) -> Decision:
        pvalue = max(self.mean / self.observed, SMALLEST_P) if self.observed > self.mean > 0 else 1.0
        return Decision(pvalue, self.observed, self.mean / alpha, 0, "markov-bound").agreeing(alpha)


def holm(pvalues: Sequence[float], count: int | None = None) -> Array:
    """Adjusted p-values that control the chance of any false rejection among `count` tests."""
    order = np.argsort(pvalues, kind="stable")
    stepped = np.asarray(pvalues)[order] * ((count or len(order)) - np.arange(len(order)))
    return np.minimum(np.maximum.accumulate(stepped), 1)[np.argsort(order)]


def benjamini_hochberg(pvalues: Sequence[float]) -> Array:
    """Adjusted p-values that control the false discovery rate."""
    order = np.argsort(pvalues, kind="stable")
    stepped = np.asarray(pvalues)[order] * len(order) / np.arange(1, len(order) + 1)
    return np.minimum(np.minimum.accumulate(stepped[::-1])[::-1], 1)[np.argsort(order)]
