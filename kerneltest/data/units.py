"""Cutting rows that depend on each other into units that do not."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows

# Enough units for a smooth null, and few enough to keep a cross-covariance for each.
UNITS = 128
# Sign flips of fewer stretches have little power, and in a shorter one most of a series' noise passes for its mean.
_FEWEST_STRETCHES, _SHORTEST_STRETCH = 16, 10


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
    def within_a_trend(cls, sample: Rows) -> "KeyRanges | None":
        """Stretches too short for a trend to move far in. None for a series too short to show what is left of one."""
        times = len(np.unique(sample.key()))
        count = min(max(math.isqrt(len(sample)), _FEWEST_STRETCHES), UNITS, times // 2)
        enough = count >= _FEWEST_STRETCHES and len(sample) >= count * _SHORTEST_STRETCH
        return cls.fit(sample, count) if enough else None

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")
