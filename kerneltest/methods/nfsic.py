"""The NFSIC statistic (Jitkrittum, Szabó and Gretton, 2017) and its gradient."""

from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.marginal import Marginal
from kerneltest.core.statistics import Pair, Statistic
from kerneltest.core.views import Side


def nfsic_with_gradients(left: Array, right: Array, regulariser: float) -> tuple[float, Array, Array]:
    """n·u'(Σ + γI)⁻¹u from kernel values at J locations (n by J each), and its gradient in those values.

    Each side is standardised first, which changes nothing at γ = 0 and gives γ the same meaning at every location.
    """
    n = len(left)
    centred = [side - side.mean(axis=0) for side in (left, right)]
    spreads = [np.sqrt(np.einsum("ij,ij->j", side, side) / n) + 1e-30 for side in centred]
    a, b = (side / spread for side, spread in zip(centred, spreads))
    products = a * b
    mean = products.mean(axis=0)
    products -= mean
    solved = np.linalg.solve(products.T @ products / n + regulariser * np.eye(len(mean)), mean).astype(a.dtype)
    by_product = np.outer(2 - 2 * (products @ solved), solved)
    gradients = []
    for own, other, spread in ((a, b, spreads[0]), (b, a, spreads[1])):
        raw = by_product * other
        gradients.append((raw - raw.mean(axis=0) - own * (np.einsum("ij,ij->j", raw, own) / n)) / spread)
    return float(n * mean @ solved), gradients[0], gradients[1]


def with_products(values: Array) -> Array:
    """Standardised kernel values, then their pairwise products, from which Σ follows as a sum over rows."""
    count = values.shape[1]
    extended = np.empty((len(values), count * (count + 3) // 2), values.dtype)
    extended[:, :count], start = values, count
    for first in range(count):
        np.multiply(values[:, first, None], values[:, first:], out=extended[:, start : start + count - first])
        start += count - first
    return extended


def _values_only(side: Marginal, count: int) -> Marginal:
    return Marginal(side.n, Side([side.views[0][:, :count]], side.side.codes), side.counts, [side.variances[0][:count]])


@dataclass(frozen=True, eq=False)
class Nfsic(Statistic):
    """NFSIC on `with_products` features. Each location pairs only with itself, so sums are diagonal."""

    locations: int
    n: int = 0
    regulariser: float = 0.0
    # Σ under independence.
    null_covariance: Array = field(default_factory=lambda: np.empty(0))
    sparsity: float = 0.0

    def cross(self, left: Array, right: Array) -> Array:
        return np.einsum("ir,ibr->br", left, right)

    def cells(self, left: int, right: int) -> int:
        # Elementwise products run about ten times slower than a matrix product.
        return 10 * left

    def bound_to(self, x: Marginal, y: Marginal) -> "Nfsic":
        sides = [_values_only(side, self.locations) for side in (x, y)]
        kurtoses = [side.shares @ side.views[0] ** 4 / (side.variances[0] ** 2 + 1e-300) for side in sides]
        # A sample that missed a location's few rows understates its kurtosis.
        for kurtosis, side in zip(kurtoses, sides):
            kurtosis[side.shares @ side.views[0] ** 2 < side.variances[0] / 2] = x.n
        sparsity = float(np.max(kurtoses[0] * kurtoses[1])) / x.n
        # With few rows at a location, an empty cell has a tiny variance and would outscore a real finding.
        regulariser = float(np.clip(10 * sparsity, 1e-4, 1))
        covariance = sides[0].covariance(0) * sides[1].covariance(0)
        return replace(self, n=x.n, regulariser=regulariser, null_covariance=covariance, sparsity=sparsity)

    def _covariance(self, cross: Array) -> Array:
        mean, (first, second) = cross[:, : self.locations], np.triu_indices(self.locations)
        moments = np.empty((len(cross), self.locations, self.locations))
        moments[:, first, second] = moments[:, second, first] = cross[:, self.locations :]
        centred = moments + self.null_covariance - mean[:, :, None] * mean[:, None, :]
        return centred + self.regulariser * np.eye(self.locations)

    def _quadratic(self, mean: Array, covariance: Array) -> Array:
        return self.n * np.einsum("bj,bj->b", mean, np.linalg.solve(covariance, mean[:, :, None])[:, :, 0])

    def value(self, cross: Array) -> Array:
        return np.abs(self._quadratic(cross[:, : self.locations], self._covariance(cross)))

    def flipped_value(self, cross: Array, observed: Array) -> Array:
        return self._quadratic(cross[:, : self.locations], self._covariance(observed[None]))

    def spectrum(self, x: Marginal, y: Marginal, pair: Pair) -> Array:
        values = np.maximum(np.linalg.eigvalsh(self.null_covariance), 0)
        return values / (values + self.regulariser)

    def tolerance(self, value: float, size: float) -> float:
        return 1e-4 * value + 1e-6

    def strain(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return self.sparsity

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return float(np.trace(self.null_covariance)) / self.regulariser
