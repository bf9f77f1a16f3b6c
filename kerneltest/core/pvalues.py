"""From statistics at several scales and their resamples to one p-value and a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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

    def only(self, scales: Sequence[int]) -> "Resampled":
        kept = list(scales)
        return Resampled(self.observed[kept], self.draws[:, kept], self.weights[kept], self.tolerance[kept], self.null)

    def decide(self, alpha: float) -> Decision:
        """The smallest weighted p-value over the scales, calibrated on the same resamples.

        Each scale's log p-value is taken as a line through two upper quantiles. Unlike ranks, the line goes
        on past the largest resample, so strong evidence at one lightly weighted scale is not capped. The
        quantiles treat the observed row like any other, which keeps a permutation test exact.
        """
        count = len(self.draws)
        pooled = np.sort(np.vstack([self.observed, self.draws]), axis=0)
        high, low = pooled[int(0.975 * count)], pooled[int(0.8 * count)]
        slope = np.where(high - low > self.tolerance, (high - low) / math.log(8), pooled.std(axis=0))
        varies = pooled[-1] - pooled[0] > self.tolerance
        if not varies.any():
            statistic = float(self.observed[0])
            return Decision(1.0, statistic, statistic, 0, self.null, count, self.draws[:, 0])
        slope = np.where(varies, slope, 1.0)
        tail = np.mean(pooled >= high - self.tolerance, axis=0)
        base = np.where(varies, np.log(self.weights / tail), -np.inf)
        scores = (self.observed - self.tolerance - high) / slope + base
        best = int(np.argmax(scores))
        null_scores = np.sort(((self.draws - high) / slope + base).max(axis=1))
        pvalue = (1 + np.count_nonzero(null_scores >= scores[best])) / (1 + count)
        allowed = np.count_nonzero(np.arange(1, count + 1) / (1 + count) <= alpha)
        critical = null_scores[-max(allowed, 1)]
        threshold = (critical - base[best]) * slope[best] + high[best] + self.tolerance[best]
        statistic = float(self.observed[best])
        decision = Decision(float(pvalue), statistic, float(threshold), best, self.null, count, self.draws[:, best])
        return decision.agreeing(alpha)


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
