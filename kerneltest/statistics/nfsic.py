"""The NFSIC statistic (Jitkrittum, Szabó and Gretton, 2017) and its gradient."""

from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.features.encoder import Features
from kerneltest.statistics.marginal import Marginal
from kerneltest.statistics.norms import Pair, Statistic


def nfsic_with_gradients(left: Array, right: Array, regulariser: float) -> tuple[float, Array, Array]:
    """n·u'(Σ + γI)⁻¹u from kernel values at J locations (n by J each), and its gradient in those values.

    Each variable is standardised first, which changes nothing at γ = 0 and gives γ the same meaning at every location.
    """
    n = len(left)
    centred = [variable - variable.mean(axis=0) for variable in (left, right)]
    spreads = [np.sqrt(np.einsum("ij,ij->j", variable, variable) / n) + 1e-30 for variable in centred]
    a, b = (variable / spread for variable, spread in zip(centred, spreads))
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


def _values_only(variable: Marginal, count: int) -> Marginal:
    values = Features([variable.matrices[0][:, :count]], variable.features.codes)
    return Marginal(variable.n, values, variable.counts, [variable.variances[0][:count]])


@dataclass(frozen=True, eq=False)
class Nfsic(Statistic):
    """NFSIC on `with_products` features. Each location pairs only with itself, so sums are diagonal."""

    locations: int
    n: int = 0
    regulariser: float = 0.0
    # Σ under independence.
    null_covariance: Array = field(default_factory=lambda: np.empty(0))
    # 1 / (the rows that carry the sparsest location).
    sparsity: float = 0.0

    @property
    def compared(self) -> slice:
        return slice(self.locations)

    def cross(self, left: Array, right: Array) -> Array:
        return np.einsum("ir,ibr->br", left, right)

    def cells(self, left: int, right: int) -> int:
        # Elementwise products run about ten times slower than a matrix product.
        return 10 * left

    def bound_to(self, x: Marginal, y: Marginal) -> "Nfsic":
        variables = [_values_only(variable, self.locations) for variable in (x, y)]
        kurtoses = [
            variable.shares @ variable.matrices[0] ** 4 / (variable.variances[0] ** 2 + 1e-300)
            for variable in variables
        ]
        # A sample that missed a location's few rows understates its kurtosis.
        for kurtosis, variable in zip(kurtoses, variables):
            kurtosis[variable.shares @ variable.matrices[0] ** 2 < variable.variances[0] / 2] = x.n
        sparsity = float(np.max(kurtoses[0] * kurtoses[1])) / x.n
        # With few rows at a location, an empty cell has a tiny variance and would outscore a real finding.
        regulariser = float(np.clip(10 * sparsity, 1e-4, 1))
        covariance = variables[0].covariance(0) * variables[1].covariance(0)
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

    def effective_rows(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return 1 / (self.sparsity + 1e-300)

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return float(np.trace(self.null_covariance)) / self.regulariser
