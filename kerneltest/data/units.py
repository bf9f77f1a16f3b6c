"""Cutting rows that depend on each other into units that do not."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows

# Enough units for a smooth null, and few enough to keep a cross-covariance for each.
UNITS = 128
# Sign flips of fewer stretches have little power.
_FEWEST_STRETCHES = 16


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

    @classmethod
    def within_a_trend(cls, sample: Rows) -> "KeyRanges":
        """Stretches too short for a trend to move far in, with two time points or more in each."""
        most = min(UNITS, len(np.unique(sample.key())) // 2)
        return cls.fit(sample, max(min(max(math.isqrt(len(sample)), _FEWEST_STRETCHES), most), 1))

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")
