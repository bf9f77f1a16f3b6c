"""Statistics of the cross-covariance between two variables' features."""

from typing import ClassVar

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.statistics.marginal import Marginal

# A scale of x, and one of y.
Pair = tuple[int, int]


class Statistic:
    """A function of the cross-covariance that does not care which variable is x."""

    # Whether it is a squared norm, which has a dense form and a chi-square limit.
    quadratic: ClassVar[bool] = False
    # It grows as this power of the cross-covariance.
    degree: ClassVar[int] = 2

    @property
    def compared(self) -> slice:
        """The features whose covariance is tested."""
        return slice(None)

    def cross(self, left: Array, right: Array) -> Array:
        """Sums of products over rows: (rows, r) and (rows, batch, s) give (batch, r, s)."""
        rows, batch, width = right.shape
        return (left.T @ right.reshape(rows, batch * width)).reshape(-1, batch, width).swapaxes(0, 1)

    def cells(self, left: int, right: int) -> int:
        return left * right

    def value(self, cross: Array) -> Array:
        raise NotImplementedError

    def bound_to(self, x: Marginal, y: Marginal) -> "Statistic":
        """The statistic with whatever it needs of the two margins."""
        return self

    def flipped_value(self, cross: Array, observed: Array) -> Array:
        """The value on sums whose signs were flipped."""
        return self.value(cross)

    def spectrum(self, x: Marginal, y: Marginal, pair: Pair) -> Array | None:
        """Weights of the chi-squares in the limit, if it has that form."""
        return None

    def tolerance(self, value: float, size: float) -> float:
        """How far single precision can move the value; `size` is the product of the two traces."""
        raise NotImplementedError

    def effective_rows(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        """Roughly how many rows carry the statistic. The limit needs many."""
        return x.n / (x.concentration(pair[0]) * y.concentration(pair[1]))

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        """The mean under permutation, or a bound on it."""
        return x.trace(pair[0]) * y.trace(pair[1]) / (x.n - 1)


class SquaredNorm(Statistic):
    """HSIC, and with other features MMD and the Lancaster statistic."""

    quadratic = True

    def value(self, cross: Array) -> Array:
        return np.einsum("brs,brs->b", cross, cross)

    def spectrum(self, x: Marginal, y: Marginal, pair: Pair) -> Array:
        return np.outer(x.spectrum(pair[0]), y.spectrum(pair[1])).ravel() / (x.n - 1)

    def tolerance(self, value: float, size: float) -> float:
        return 1e-6 * (value * size) ** 0.5 + 1e-5 * value + 1e-13 * size


class TopSingularValue(Statistic):
    """COCO, and on whitened features the largest canonical correlation."""

    degree = 1

    def value(self, cross: Array) -> Array:
        short = cross if cross.shape[1] <= cross.shape[2] else cross.swapaxes(1, 2)
        return np.sqrt(np.maximum(np.linalg.eigvalsh(short @ short.swapaxes(1, 2))[:, -1], 0))

    def tolerance(self, value: float, size: float) -> float:
        return 1e-6 * size**0.5 + 1e-5 * value

    def null_mean(self, x: Marginal, y: Marginal, pair: Pair) -> float:
        return super().null_mean(x, y, pair) ** 0.5
