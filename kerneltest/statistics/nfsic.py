"""The NFSIC statistic (Jitkrittum, Szabó and Gretton, 2017) and its gradient.

NFSIC is n·u'(Σ + γI)⁻¹u. At each of J locations, u has the covariance between x's kernel value and y's. Σ is the
covariance matrix of the products that u averages, and γ is the regulariser.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.features.encoder import Features
from kerneltest.statistics.marginal import Marginal
from kerneltest.statistics.norms import Pair, Statistic


def nfsic_with_gradients(left: Array, right: Array, regulariser: float) -> tuple[float, Array, Array]:
    """Return NFSIC and its gradients in `left` and `right`, the kernel values of x and y, each of shape (n, J).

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
    product_gradient = np.outer(2 - 2 * (products @ solved), solved)
    gradients = []
    for standardised, other, spread in ((a, b, spreads[0]), (b, a, spreads[1])):
        raw = product_gradient * other
        # The chain rule through centring and scaling takes out the gradient's mean and its slope on the values.
        slope = np.einsum("ij,ij->j", raw, standardised) / n
        gradients.append((raw - raw.mean(axis=0) - standardised * slope) / spread)
    return float(n * mean @ solved), gradients[0], gradients[1]


def with_products(values: Array) -> Array:
    """Return J standardised kernel values followed by their pairwise products, so that Σ is a sum over rows."""
    count = values.shape[1]
    extended = np.empty((len(values), count * (count + 3) // 2), values.dtype)
    extended[:, :count], start = values, count
    for first in range(count):
        np.multiply(values[:, first, None], values[:, first:], out=extended[:, start : start + count - first])
        start += count - first
    return extended


def _values_only(variable: Marginal, count: int) -> Marginal:
    """Return the marginal of the first `count` features, which are the kernel values without their products."""
    values = Features([variable.matrices[0][:, :count]], variable.features.codes)
    return Marginal(variable.n, values, variable.counts, [variable.variances[0][:count]])


@dataclass(frozen=True, eq=False)
class Nfsic(Statistic):
    """NFSIC on `with_products` features. Each location pairs only with itself, so sums are diagonal."""

    locations: int
    n: int = 0
    regulariser: float = 0.0
    # This is Σ under independence.
    null_covariance: Array = field(default_factory=lambda: np.empty(0))
    # This is 1 over the effective number of rows at the location that has the fewest.
    sparsity: float = 0.0

    @property
    def compared(self) -> slice:
        return slice(self.locations)

    def cross(self, left: Array, right: Array) -> Array:
        return np.einsum("ir,ibr->br", left, right)

    def cross_by_unit(self, left: Array, right: Array) -> Array:
        return np.einsum("uir,uir->ur", left, right)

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
        """Return Σ + γI for each of a batch of cross-covariances."""
        mean, (first, second) = cross[:, : self.locations], np.triu_indices(self.locations)
        moments = np.empty((len(cross), self.locations, self.locations))
        moments[:, first, second] = moments[:, second, first] = cross[:, self.locations :]
        centred = moments + self.null_covariance - mean[:, :, None] * mean[:, None, :]
        return centred + self.regulariser * np.eye(self.locations)

    def _quadratic(self, mean: Array, covariance: Array) -> Array:
        """Return n·u'C⁻¹u for a batch of means u and their covariance matrices C."""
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
