"""Statistics of the cross-covariance between two variables' features."""

from typing import ClassVar

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.statistics.marginal import Marginal

# A pair has the index of a scale (choice of kernel) of x, and that of a scale of y.
Pair = tuple[int, int]


class Statistic:
    """A function of the cross-covariance that does not care which variable is x."""

    # This is true for a squared norm, which can be computed from Gram matrices and has a chi-square limit.
    quadratic: ClassVar[bool] = False
    # The statistic grows as this power of the cross-covariance.
    degree: ClassVar[int] = 2

    @property
    def compared(self) -> slice:
        """The features whose covariance is tested."""
        return slice(None)

    def cross(self, left: Array, right: Array) -> Array:
        """Return the sums of products over rows: shapes (rows, r) and (rows, batch, s) give (batch, r, s)."""
        rows, batch, width = right.shape
        return (left.T @ right.reshape(rows, batch * width)).reshape(-1, batch, width).swapaxes(0, 1)

    def cross_by_unit(self, left: Array, right: Array) -> Array:
        """Return the same sums within each unit: shapes (units, rows, r) and (units, rows, s) give (units, r, s)."""
        return left.swapaxes(1, 2) @ right

    def cells(self, left: int, right: int) -> int:
        """Return the cost of `cross` for one row, in multiplications, given the two numbers of features."""
        return left * right

    def value(self, cross: Array) -> Array:
        """Return the statistic of each cross-covariance in a batch, which lies along the first axis."""
        raise NotImplementedError

    def bound_to(self, x: Marginal, y: Marginal) -> "Statistic":
        """Return the statistic with whatever it needs to know of the two variables' marginals."""
        return self

    def flipped_value(self, cross: Array, observed: Array) -> Array:
        """Return the statistic of a batch of sign-flipped sums. Any variance in it is estimated from `observed`."""
        return self.value(cross)

    def spectrum(self, x: Marginal, y: Marginal, pair: Pair) -> Array | None:
        """Return the weights of the chi-squares in the large-sample null, or None if it has another form."""
        return None

    def tolerance(self, value: float, size: float) -> float:
        """Return how far single precision can move the value. `size` is the product of x's and y's total variances."""
        raise NotImplementedError

    def effective_rows(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        """Return roughly how many rows contribute to the statistic. The large-sample null needs many."""
        return x.n / (x.kurtosis(pair[0]) * y.kurtosis(pair[1]))

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        """Return the statistic's mean under permutation, or an upper bound on it."""
        return x.trace(pair[0]) * y.trace(pair[1]) / (x.n - 1)


class SquaredNorm(Statistic):
    """The squared Frobenius norm. It is HSIC, or with other features MMD or the Lancaster statistic."""

    quadratic = True

    def value(self, cross: Array) -> Array:
        return np.einsum("brs,brs->b", cross, cross)

    def spectrum(self, x: Marginal, y: Marginal, pair: Pair) -> Array:
        return np.outer(x.spectrum(pair[0]), y.spectrum(pair[1])).ravel() / (x.n - 1)

    def tolerance(self, value: float, size: float) -> float:
        return 1e-6 * (value * size) ** 0.5 + 1e-5 * value + 1e-13 * size


class TopSingularValue(Statistic):
    """The largest singular value. It is COCO, or on whitened features the largest canonical correlation."""

    degree = 1

    def value(self, cross: Array) -> Array:
        short = cross if cross.shape[1] <= cross.shape[2] else cross.swapaxes(1, 2)
        return np.sqrt(np.maximum(np.linalg.eigvalsh(short @ short.swapaxes(1, 2))[:, -1], 0))

    def tolerance(self, value: float, size: float) -> float:
        return 1e-6 * size**0.5 + 1e-5 * value

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return super().null_mean(x, y, pair) ** 0.5
