"""Stein's identities one parameter at a time, and in whitened coordinates. They say what is wrong with which."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.features.stein import Scored, SteinFeatures

# Bumps stand at these places, in standard deviations, and are this wide.
_BUMPS, _BUMP_WIDTH = np.array([-1.8, -0.9, 0, 0.9, 1.8]), 0.6
# The identity for the spread levels off at about this many standard deviations, so that few rows do not carry it.
_LEVELLING = 2.5


def _levelled(x: Array) -> tuple[Array, Array]:
    """Nearly x, and its derivative."""
    damping = 1 / np.sqrt(1 + (x / _LEVELLING) ** 2)
    return x * damping, damping**3


@dataclass(frozen=True)
class _Finite(SteinFeatures):
    landmarks: Array | None = field(default_factory=lambda: np.empty(0))

    def total(self, scored: Scored) -> Array:
        return self.rows(scored).sum(axis=0, dtype=float)

    def describe(self) -> dict[str, Any]:
        return {"statistic": self.name}

    def approximation(self, scored: Scored) -> dict[str, Any]:
        return {"features": "exact", "error": 0.0}


@dataclass(frozen=True)
class ParameterIdentities(_Finite):
    """E[f(x) s + f'(x)] = 0 for each column, with f a constant, a line and some bumps.

    The score is taken along the column's covariance with the others. For a normal target that is the column's own
    marginal score, so a fault shows in the parameter that has it and not in its partners.
    """

    name: ClassVar[str] = "parameters"
    KINDS: ClassVar[tuple[str, ...]] = ("location", "spread", "shape")
    # Each column of it is a direction, with 1 in its own place.
    directions: Array = field(default_factory=lambda: np.empty(0))

    def rows(self, scored: Scored) -> Array:
        x, score = scored.x, scored.score @ self.directions.astype(scored.score.dtype)
        line, slope = _levelled(x)
        offsets = (x[..., None] - _BUMPS.astype(x.dtype)) / _BUMP_WIDTH
        bumps = np.exp(-np.minimum(offsets**2, 50) / 2) * (score[..., None] - offsets / _BUMP_WIDTH)
        return np.concatenate([score[..., None], (line * score + slope)[..., None], bumps], axis=-1).reshape(len(x), -1)

    def pieces(self, values: Array) -> list[Array]:
        """Each column's three kinds in turn."""
        columns = np.split(values, len(self.directions), axis=-1)
        return [piece for own in columns for piece in np.split(own, [1, 2], axis=-1)]

    def spread_ratio(self, mean: float, scored: Scored, column: int) -> float:
        """The rows' spread over the target's, were both normal."""
        return float(np.sqrt(max(1 - mean / _levelled(scored.x[:, column])[1].mean(), 1e-4)))


@dataclass(frozen=True)
class CovarianceIdentities(_Finite):
    """The same with a line, for every two whitened axes. It sees a wrong spread along any combination of columns."""

    name: ClassVar[str] = "covariance"
    # From the columns to the axes, for values and for scores.
    whitening: Array = field(default_factory=lambda: np.empty(0))
    colouring: Array = field(default_factory=lambda: np.empty(0))

    def _factors(self, scored: Scored) -> tuple[Array, Array, Array]:
        return *_levelled(scored.x @ self.whitening), scored.score @ self.colouring

    def rows(self, scored: Scored) -> Array:
        line, slope, score = self._factors(scored)
        return (line[:, :, None] * score[:, None] + slope[:, :, None] * np.eye(line.shape[1])).reshape(len(line), -1)

    def total(self, scored: Scored) -> Array:
        line, slope, score = self._factors(scored)
        return (line.T @ score + np.diag(slope.sum(axis=0))).ravel()

    def worst_direction(self, mean: Array, scored: Scored) -> tuple[Array, float]:
        """How closely each column follows it, and the rows' spread along it over the target's."""
        matrix = mean.reshape(self.whitening.shape[1], -1)
        values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
        worst = np.argmax(np.abs(values))
        ratio = np.sqrt(max(1 - values[worst] / self._factors(scored)[1].mean(), 1e-4))
        return self.colouring @ axes[:, worst], float(ratio)


@dataclass(frozen=True)
class WhitenedSteinFeatures(SteinFeatures):
    """Under a kernel that follows the rows' own covariance."""

    name: ClassVar[str] = "whitened"
    whitening: Array = field(default_factory=lambda: np.empty(0))
    colouring: Array = field(default_factory=lambda: np.empty(0))

    def at(self, landmarks: Array) -> Self:
        return super().at(landmarks @ self.whitening)

    def _parts(self, scored: Scored) -> list[Scored]:
        kind = scored.x.dtype
        return [
            Scored(scored.x @ self.whitening.astype(kind), scored.score @ self.colouring.astype(kind), scored.drawn)
        ]
