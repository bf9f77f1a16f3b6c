"""What `indep` reports beside its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Column
from kerneltest.data.dataset import Dataset
from kerneltest.designs.lags import Lag
from kerneltest.methods.outcome import plotted_rows
from kerneltest.result import Details
from kerneltest.statistics.covariance import CrossCovariance

# The plot picks its column from among this many of a variable's first columns.
_PLOTTED_COLUMNS = 50


class IndepDetails(Details, total=False):
    """The details of an `indep` result, which has one of the first two keys."""

    # Without `given`: the largest singular values of the features' cross-covariance, at the strongest scale.
    singular_values: list[float]
    # With `given`: whether the strongest evidence is of a relation whose form changes with those columns.
    varies_with_given: bool
    # With `lag`: the strongest lag, and the test at each.
    lag: int
    lags: list[Lag]


@dataclass(frozen=True)
class WitnessPicture:
    """The data for the plots: some rows of x and y, and the first two pairs of witness functions at those rows.

    The witnesses f(x) and g(y) are the functions with the largest covariance. They come from the singular vectors of
    the features' cross-covariance, and each array has a column for each pair.
    """

    x: list[Column]
    y: list[Column]
    f: Array
    g: Array


def witness_picture(
    data: Dataset, x: Sequence[str], y: Sequence[str], test: CrossCovariance, scale: int
) -> WitnessPicture:
    """Return the witnesses at `scale`, which indexes the test's pairs of kernels."""
    # A linear kernel may give only one pair of witnesses. The first scale, at the median bandwidth, gives more.
    if min(test.matrices[scale].shape) <= 1:
        scale = 0
    left, _, right = np.linalg.svd(test.matrices[scale], full_matrices=False)
    rows = data.sample if len(test.x.features) == len(data.sample) else data.collect()
    x_scale, y_scale = test.pairs[scale]
    shown = plotted_rows(len(rows))
    rows = rows.take(shown)
    return WitnessPicture(
        [rows[name] for name in x[:_PLOTTED_COLUMNS]],
        [rows[name] for name in y[:_PLOTTED_COLUMNS]],
        test.x.features.take(shown).rows(x_scale) @ left[:, :2],
        test.y.features.take(shown).rows(y_scale) @ right[:2].T,
    )
