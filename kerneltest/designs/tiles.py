"""Cutting a map into tiles that hold about equally many places."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import PLACE, Array, Rows


@dataclass(frozen=True)
class Tiles:
    """Strips along the first coordinate, each cut along the second. Calling it gives each row's tile."""

    strips: Array
    # This is strips by cuts.
    cuts: Array

    @classmethod
    def fit(cls, rows: Rows, count: int) -> "Tiles":
        """Return about `count` tiles."""
        x, y = rows[PLACE].values[:, :2].T
        across = max(math.isqrt(count), 1)
        strips = np.unique(np.quantile(x, np.arange(1, across) / across, method="lower"))
        strip, shares = np.searchsorted(strips, x), np.arange(1, max(count // across, 1)) / max(count // across, 1)
        members = (y[strip == index] for index in range(len(strips) + 1))
        return cls(strips, np.array([np.quantile(each if len(each) else y, shares) for each in members]))

    def __call__(self, rows: Rows) -> Array:
        x, y = rows[PLACE].values[:, :2].T
        strip = np.searchsorted(self.strips, x)
        along, last = np.sum(self.cuts[strip] < y[:, None], axis=1), self.cuts.shape[1]
        # Every other strip runs backwards, so that each tile touches the next.
        return strip * (last + 1) + np.where(strip % 2, last - along, along)
