"""Features whose mean is zero under the model: Stein features, and differences from the model's own draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.kernels import Kernel


@dataclass(frozen=True)
class Batch:
    """Scaled rows and their scores, (n, d) or (batch, n, d), and for each row r draws from the model."""

    x: Array
    score: Array
    # (..., r, n, d)
    drawn: Array

    def take(self, rows: Array | slice) -> "Batch":
        return Batch(self.x[..., rows, :], self.score[..., rows, :], self.drawn[..., rows, :])

    def astype(self, dtype: type) -> "Batch":
        # Clipped, so that squares of wild outliers stay within single precision.
        return Batch(*(np.clip(part, -1e12, 1e12).astype(dtype) for part in (self.x, self.score, self.drawn)))


def scaled_distances(x: Array, landmarks: Array, bandwidth: float) -> Array:
    x, landmarks = x / x.dtype.type(bandwidth), (landmarks / bandwidth).astype(x.dtype)
    if x.shape[-1] == 1:
        return np.square(x - landmarks[:, 0])
    left = np.concatenate([x, np.sum(x * x, axis=-1, keepdims=True), np.ones_like(x[..., :1])], axis=-1)
    right = np.column_stack([-2 * landmarks, np.ones_like(landmarks[:, 0]), np.sum(landmarks**2, axis=1)])
    product = left @ right.T
    return np.abs(product, out=product)


def stein_gram(kernel: Kernel, bandwidth: float, a: Batch, b: Batch) -> Array:
    """h(x, y) = s(x)'s(y) k + s(y)'∇x k + s(x)'∇y k + trace ∇x∇y k."""
    t = scaled_distances(a.x, b.x, bandwidth)
    value = kernel.profile(t)
    slope = kernel.slope(t, value)
    own = [np.einsum("ij,ij->i", side.x, side.score) for side in (a, b)]
    # (s(y) - s(x))'(x - y)
    drift = a.x @ b.score.T + a.score @ b.x.T - own[0][:, None] - own[1]
    curved = 2 * slope * (drift - a.x.shape[1]) - 4 * t * kernel.curvature(t, slope)
    return (a.score @ b.score.T) * value + curved / bandwidth**2


@dataclass(frozen=True)
class View:
    """One scale of one statistic. Without landmarks it works on whole Gram matrices."""

    kind: str  # ksd, mmd, or columns: the KSD of each column's own kernel
    kernel: Kernel
    bandwidth: float
    weight: float
    landmarks: Array | None = None
    projection: Array | None = None

    def with_landmarks(self, landmarks: Array) -> "View":
        """Nyström features. The cut keeps single-precision noise from being magnified."""
        values, vectors = np.linalg.eigh(self.kernel.profile(scaled_distances(landmarks, landmarks, self.bandwidth)))
        kept = values > 1e-6 * values[-1]
        return replace(self, landmarks=landmarks, projection=vectors[:, kept] / np.sqrt(values[kept]))

    def describe(self) -> dict[str, Any]:
        rank = {} if self.projection is None else {"rank": self.projection.shape[1]}
        return {"statistic": self.kind, "kernel": str(self.kernel), "bandwidth": self.bandwidth, **rank}

    def approximation(self, batch: Batch) -> dict[str, Any]:
        """With the share of k(x, x) that the features miss."""
        if self.projection is None:
            return {"features": "exact", "error": 0.0}
        some = self._per_column(batch.take(slice(None, None, -(-len(batch.x) // 500))))[0].x
        captured = np.mean(np.sum((self._values(some)[1] @ self.projection) ** 2, axis=1))
        return {"features": "nystrom", "rank": self.projection.shape[1], "error": max(1 - captured, 0.0)}

    def _values(self, x: Array) -> tuple[Array, Array]:
        t = scaled_distances(x, np.asarray(self.landmarks), self.bandwidth)
        return t, self.kernel.profile(t)

    def _per_column(self, batch: Batch) -> list[Batch]:
        if self.kind != "columns":
            return [batch]
        return [Batch(batch.x[..., [i]], batch.score[..., [i]], batch.drawn) for i in range(batch.x.shape[-1])]

    def rows(self, batch: Batch) -> Array:
        """Each row's features, n by many."""
        landmarks, projection = np.asarray(self.landmarks), np.asarray(self.projection)
        if self.kind == "mmd":
            drawn = sum(self._values(draws)[1] for draws in batch.drawn) / len(batch.drawn)
            return (self._values(batch.x)[1] - drawn) @ projection
        features = []
        for part in self._per_column(batch):
            t, value = self._values(part.x)
            slope = self.kernel.slope(t, value) * (2 / self.bandwidth**2)
            for axis in range(part.x.shape[1]):
                features.append(
                    (value * part.score[:, [axis]] + slope * (part.x[:, [axis]] - landmarks[:, axis])) @ projection
                )
        return np.hstack(features)

    def total(self, batch: Batch) -> Array:
        """The sum of `rows` over each batch's rows, as matrix products that never form them."""
        landmarks, projection = np.asarray(self.landmarks), np.asarray(self.projection)
        if self.kind == "mmd":
            ones = np.ones(batch.x.shape[-2], batch.x.dtype)
            return (ones @ self._values(batch.x)[1] - (ones @ self._values(batch.drawn)[1]).mean(axis=-2)) @ projection
        totals = []
        for part in self._per_column(batch):
            t, value = self._values(part.x)
            extended = np.concatenate([part.x, np.ones_like(part.x[..., :1])], axis=-1)
            moments = extended.swapaxes(-1, -2) @ self.kernel.slope(t, value)
            gradient = (moments[..., :-1, :] - moments[..., -1:, :] * landmarks.T) * (2 / self.bandwidth**2)
            total = (part.score.swapaxes(-1, -2) @ value + gradient) @ projection
            totals.append(total.reshape(*total.shape[:-2], -1))
        return np.concatenate(totals, axis=-1)

    def gram(self, a: Batch, b: Batch) -> Array:
        if self.kind == "ksd":
            return stein_gram(self.kernel, self.bandwidth, a, b)
        signed = [((a.x, 1), (a.drawn[0], -1)), ((b.x, 1), (b.drawn[0], -1))]
        terms = (
            s * r * self.kernel.profile(scaled_distances(p, q, self.bandwidth))
            for p, s in signed[0]
            for q, r in signed[1]
        )
        return sum(terms, np.zeros((len(a.x), len(b.x))))
