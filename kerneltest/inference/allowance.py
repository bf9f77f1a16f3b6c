"""The allowance for a regression's error, which is measured by making the regression worse.

What a regression misses of x and of y is a function of the conditioners, so their residuals may share it. A rougher
regression, with half of the rows and of the features, misses more. The fall is how far the residuals' covariance drops
from the rougher regression to the real one, and it shows how much error is still left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.features.encoder import Features
from kerneltest.statistics.covariance import CrossCovariance

# A fall of this many of the statistic's standard errors comes by chance, and does not count.
_CHANCE_FALL = 0.75
# The real regression may keep 3/4 of the rougher one's error. It has then shed 1/4, and 3 times that is left.
_FALLS_LEFT = 3


@dataclass(frozen=True, eq=False)
class Residuals:
    """What a design needs to know when the tested features are the residuals of a regression."""

    # This is the number of fitted parameters for each row.
    fitted_share: float
    # This is true if y is the residual of the label that tells two tables apart.
    of_table_label: bool
    # These are some features of the conditioners at the sampled rows.
    conditioners: Array


def _fall(real: Sequence[Array], rougher: Sequence[Array]) -> float:
    """Return the fall for one function of x and one of y, as a correlation."""
    before, after = np.cov(rougher), np.cov(real)
    if not after.diagonal().all():
        return 0.0
    # If y depends on x, it follows an error that is x's alone. So a rise that only one variance shows is divided out.
    rises = before.diagonal() / after.diagonal() + 1e-300
    return float((before[0, 1] * rises.min() / rises.max() - after[0, 1]) / np.prod(np.sqrt(after.diagonal())))


def with_allowance(test: CrossCovariance, rougher: Sequence[Features]) -> CrossCovariance:
    """Return the sub-test with its allowance. `rougher` has x's and y's sampled features under that regression."""
    falls, sizes = np.zeros((2, len(test.pairs)))
    for scale, (pair, matrix) in enumerate(zip(test.pairs, test.matrices)):
        # The fall is that of the two functions which carry most of the dependence.
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        real, rough = (
            list(map(Features.times, features, pair, (left[:, 0], right[0])))
            for features in ((test.x.features, test.y.features), rougher)
        )
        falls[scale], sizes[scale] = _fall(real, rough), real[0].std() * real[1].std()
    # A rougher regression also blurs the narrow scales, which hides their fall. So none gets less than the main scale.
    falls = np.maximum(falls, falls[np.argmax(test.weights)])
    allowance = _FALLS_LEFT * sizes * np.maximum(falls - _CHANCE_FALL / test.n**0.5, 0)
    return replace(test, allowance=allowance, rougher=rougher)
