"""The candidate bases of a regression on the --given columns (the conditioners).

A basis has up to three parts: cosines of each numeric column alone, the products of two columns, and a kernel on all
the conditioners jointly. Each part's finer features are scaled down, so the penalty sets how smooth a fit is.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ndtr

from kerneltest.data.columns import Array
from kerneltest.features.kernels import IMQ, Gaussian, Kernel
from kerneltest.features.lowrank import Landmarks, nystrom_projection
from kerneltest.features.points import Points, median_distance, pair_distances

# A column has between these numbers of cosines.
_FEWEST_COSINES, _MOST_COSINES = 4, 32
# Up to this many numeric columns have cosines, and up to this many have their products.
_ADDITIVE_COLUMNS, _MULTIPLIED_COLUMNS = 60, 12
# Beside the cosines, a product has this weight. Effects add up more often than they multiply.
_PRODUCT_WEIGHT = 0.2
# The joint kernel's bandwidth is this fraction of the median distance, beside the cosines and alone. Its heavy tail
# covers the wider ones.
_WIDE, _NARROW = 0.8, 0.4
# A basis for fine structure has a Gaussian kernel at this fraction.
_FINE = 0.3


@dataclass(frozen=True)
class Relevance:
    """How much each numeric conditioner matters to a target, as in automatic relevance determination."""

    # Each column's weight for its own curve. The largest is 1.
    columns: Array
    # A linear map of the columns, under which the joint kernel resolves the directions that matter.
    metric: Array


@dataclass(frozen=True)
class _Joint:
    """Nyström features of a kernel on all the conditioners."""

    landmarks: Landmarks
    projection: Array
    metric: Array | None

    @classmethod
    def fit(cls, landmarks: Points, metric: Array | None, kernel: Kernel) -> "_Joint":
        """Return the features of a kernel whose bandwidth is given as a fraction of the median distance."""
        points = _mapped(landmarks, metric)
        kernel = kernel.at(kernel.bandwidth * (median_distance(pair_distances(points)) or 1))
        return cls(Landmarks(kernel, points), nystrom_projection(kernel, points, 1e-11), metric)

    def __call__(self, points: Points) -> Array:
        return self.landmarks(_mapped(points, self.metric)) @ self.projection


def _mapped(points: Points, metric: Array | None) -> Points:
    return points if metric is None else replace(points, numeric=points.numeric @ metric)


@dataclass(frozen=True, eq=False)
class Basis:
    """A function from points to their features."""

    joint: _Joint | None
    # These are the weights of the cosines, as columns by orders, and of the products, as columns by columns.
    cosines: Array | None = None
    products: Array | None = None

    def __call__(self, points: Points) -> Array:
        parts, numbers = [self.joint(points)] if self.joint else [], points.numeric
        if self.cosines is not None:
            # Chebyshev's polynomials of cos(πu) are cos(kπu). Here u squeezes the standardised column into (0, 1).
            waves = chebyshev.chebvander(np.cos(np.pi * ndtr(numbers / 2)), self.cosines.shape[1])[..., 1:]
            parts.append((waves * self.cosines).reshape(len(numbers), -1))
        if self.products is not None:
            first, second = np.nonzero(self.products)
            parts.append(numbers[:, first] * numbers[:, second] * self.products[first, second])
        return np.hstack(parts)


def fine_basis(landmarks: Points) -> Basis:
    """Return a narrow joint kernel, for structure that the first candidates are too smooth to follow."""
    return Basis(_Joint.fit(landmarks, None, Gaussian(bandwidth=_FINE)))


def candidate_bases(landmarks: Points, size: int, relevance: Relevance | None = None) -> list[Basis]:
    """Return the bases to choose between: a mainly additive one, and a joint kernel alone.

    `landmarks` are distinct rows in random order, and `size` is how many of them a joint kernel takes.
    """
    width = landmarks.numeric.shape[1]
    is_one_number = width == 1 and not (landmarks.codes.shape[1] or landmarks.texts)
    metric = relevance.metric if relevance else None
    bases = [] if is_one_number else [Basis(_Joint.fit(landmarks.take(slice(size)), metric, IMQ(bandwidth=_NARROW)))]
    if 1 <= width <= _ADDITIVE_COLUMNS:
        weights = relevance.columns if relevance else np.ones(width)
        orders = np.arange(1, np.clip(size // width, _FEWEST_COSINES, _MOST_COSINES) + 1)
        products = np.triu(np.outer(weights, weights)) * _PRODUCT_WEIGHT if width <= _MULTIPLIED_COLUMNS else None
        joint = (
            None if is_one_number else _Joint.fit(landmarks.take(slice(size * 2 // 3)), metric, IMQ(bandwidth=_WIDE))
        )
        # Weights that fall with the square of the order make the curve a cubic smoothing spline.
        bases.append(Basis(joint, np.outer(weights, (2 / orders) ** 2), products))
    return bases
