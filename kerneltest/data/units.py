"""Cutting rows that depend on each other into units that do not."""

from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows

# Enough units for a smooth null, and few enough to keep a cross-covariance for each.
UNITS = 128


@dataclass(frozen=True)
class KeyRanges:
    """Units as ranges of the rows' key: stretches of a series, or whole clusters.

    Clusters that share a range form one larger cluster, which is as valid.
    """

    starts: Array

    @classmethod
    def fit(cls, sample: Rows, most: int = UNITS) -> "KeyRanges":
        keys = np.unique(sample.key())
        count = min(most, len(keys))
        return cls(keys[np.arange(1, count) * len(keys) // count])

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")
