"""Cutting dependent rows into units: blocks of a series, or clusters, which are taken to be independent."""

from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows

# These are enough units for a smooth null distribution, and few enough to keep a cross-covariance for each.
UNITS = 128


@dataclass(frozen=True)
class KeyRanges:
    """Units as ranges of the rows' key, which is their time, cluster or position. Calling it gives each row's unit.

    A unit is a block of a series, or holds whole clusters. Clusters that share a range form one larger cluster, which
    is as valid.
    """

    # These are the first keys of every unit but the first.
    starts: Array

    @classmethod
    def fit(cls, sample: Rows, most: int = UNITS) -> "KeyRanges":
        """Return at most `most` ranges, with about equally many of the sample's distinct keys in each."""
        return cls.of(sample.key(), most)

    @classmethod
    def of(cls, keys: Array, most: int) -> "KeyRanges":
        distinct = np.unique(keys)
        count = min(most, len(distinct))
        return cls(distinct[np.arange(1, count) * len(distinct) // count])

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")


def group_sums(values: Array, groups: Array, count: int = 0) -> Array:
    """Return the sums of the columns in each group, for at least `count` groups. `groups` numbers them from 0."""
    return np.column_stack([np.bincount(groups, column, count) for column in np.ascontiguousarray(values.T)])


def group_means(values: Array, groups: Array) -> Array:
    """Return the means of the columns in each group. `groups` numbers them from 0, and none is empty."""
    return group_sums(values, groups) / np.bincount(groups)[:, None]
