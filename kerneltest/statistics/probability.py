"""Statistics on a model's own probability scale, where its rows are uniform. Each is a function of counts in bins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.special import factorial, kl_div, logit, ndtr, ndtri

from kerneltest.data.columns import Array

# The bins are even in the middle. In the tails they are even in normal scores, out to a chance of 1e-12.
_TAIL = ndtr(np.arange(-7, -2.15, 0.1))
EDGES = np.concatenate([[0], _TAIL, np.arange(5, 252) / 256, 1 - _TAIL[::-1], [1]])
SHARES = np.diff(EDGES)
# Each bin's mean normal score.
SCORES = -np.diff(np.exp(-(ndtri(EDGES) ** 2) / 2)) / np.sqrt(2 * np.pi) / SHARES
_INNER, _MIDDLES = EDGES[1:-1], (EDGES[1:] + EDGES[:-1]) / 2


def centred(features: Array) -> Array:
    return features - SHARES @ features


HERMITE = centred(hermite_e.hermevander(SCORES, 4)[:, 1:] / np.sqrt(factorial(np.arange(1, 5))))
_ORDERS = np.arange(1, 25)
LEGENDRE = centred(legendre.legvander(2 * _MIDDLES - 1, len(_ORDERS))[:, 1:] * np.sqrt(2 * _ORDERS + 1))
# The features of Anderson and Darling's kernel.
TAIL_WEIGHTED = LEGENDRE / np.sqrt(_ORDERS * (_ORDERS + 1))


def waves(count: int) -> Array:
    """The features of a Gaussian kernel that resolves about so many humps."""
    orders = np.arange(1, 2 * count + 1)
    return centred(np.sqrt(2) * np.cos(np.pi * np.outer(_MIDDLES, orders)) * np.exp(-((orders / count) ** 4) / 2))


def counted(places: Array) -> Array:
    return np.bincount(np.searchsorted(_INNER, places, side="right"), minlength=len(SHARES)).astype(float)


def spread(below: Array, above: Array, counts: Array) -> Array:
    """The expected counts, if so many rows lie anywhere in each of these ordered cells."""
    knots, totals = np.column_stack([below, above]).ravel(), np.cumsum(counts)
    reached = np.interp(_INNER, np.maximum.accumulate(knots), np.column_stack([totals - counts, totals]).ravel())
    return np.diff(reached, prepend=0, append=totals[-1])


@dataclass(frozen=True)
class Projection:
    """Takes out of the counts what a small change in the fitted parameters could explain (Durbin, 1973)."""

    # Bins by directions, orthonormal under the model.
    directions: Array

    @classmethod
    def of(cls, scores: Array) -> "Projection":
        """From the parameters' scores in each bin."""
        weighted = np.sqrt(SHARES)[:, None] * centred(scores)
        axes, sizes, _ = np.linalg.svd(weighted / (np.linalg.norm(weighted, axis=0) + 1e-300), full_matrices=False)
        return cls(axes[:, sizes > 1e-5] / np.sqrt(SHARES)[:, None])

    def __call__(self, counts: Array) -> Array:
        return counts - counts @ self.directions @ (self.directions.T * SHARES)

    def kept(self, features: Array) -> float:
        """The part of their variance that is left."""
        return float(1 - np.sum(((self.directions.T * SHARES) @ features) ** 2) / np.sum(SHARES @ features**2))


def anderson_darling(counts: Array) -> Array:
    n = counts.sum(axis=-1)
    gaps = np.cumsum(counts, axis=-1)[..., :-1] / n[..., None] - _INNER
    return n * (gaps**2 @ (np.diff(_MIDDLES) / _INNER / (1 - _INNER)))


def likelihood_ratios(counts: Array) -> Array:
    """Zhang's (2002) statistic: the binomial likelihood ratio at each cut. It sees an end that stops short."""
    n = counts.sum(axis=-1)
    reached = np.clip(np.cumsum(counts, axis=-1)[..., :-1] / n[..., None], 0, 1)
    return n * ((kl_div(reached, _INNER) + kl_div(1 - reached, 1 - _INNER)) @ np.diff(logit(_MIDDLES)))


def deviance(counts: Array) -> Array:
    """The likelihood ratio of the bins. Counts that were spread from cells make it that of the cells."""
    return 2 * kl_div(np.maximum(counts, 0), counts.sum(axis=-1, keepdims=True) * SHARES).sum(axis=-1)


def share_sigmas(found: Any, expected: Any, rows: float) -> Array:
    """How far a share of so many rows lies from that expected, as the root of the likelihood ratio."""
    return np.sqrt(2 * rows * np.maximum(kl_div(found, expected) + kl_div(1 - found, 1 - expected), 0))


def furthest(counts: Array) -> Array:
    """The normal score of the row that lies furthest out."""
    low, high = (np.argmax(np.cumsum(own, axis=-1) >= 0.5, axis=-1) for own in (counts, counts[..., ::-1]))
    return np.maximum(-SCORES[low], SCORES[::-1][high])


def moment_sigmas(counts: Array) -> Array:
    """The normal scores' mean, spread, skew and tails, each in standard errors and free of those before it."""
    n = counts.sum()
    mean = counts @ SCORES / n
    variance, third, fourth = (counts @ (SCORES - mean) ** power / n + 1e-12 for power in (2, 3, 4))
    skew = third / variance**1.5
    # A gamma distribution's kurtosis is what skew alone brings.
    tails = fourth / variance**2 - 3 - 1.5 * skew**2
    return np.array([mean / np.sqrt(variance), np.log(variance), skew, tails]) * np.sqrt(n / np.array([1, 2, 6, 24]))


def along(feature: Array) -> Callable[[Array], Array]:
    return lambda counts: counts @ feature / np.sqrt(counts.sum(axis=-1))


def squared_mean(features: Array) -> Callable[[Array], Array]:
    return lambda counts: np.sum((counts @ features) ** 2, axis=-1) / counts.sum(axis=-1)
