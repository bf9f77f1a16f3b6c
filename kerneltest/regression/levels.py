"""The regression on --given columns that take few values: a mean for each level, or combination of their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Units
from kerneltest.data.streams import splitmix
from kerneltest.data.units import UNITS, group_sums

# Each level has a sum for every feature in every block of rows, so only this many of the largest levels are used.
MOST_LEVELS = 200_000
# Subtracting the mean of this many rows leaves their residuals as good as independent.
_LARGE_LEVEL = 50
# A level's variance is shrunk towards the overall one, which counts as this many rows.
_PRIOR_ROWS = 20


def _keys(names: Sequence[str], rows: Rows) -> Array:
    """Return a 64-bit hash of each row's values in these columns."""
    keys = np.zeros(len(rows), np.uint64)
    for name in names:
        # Adding 0.0 turns category codes into floats, and -0.0 into 0.0.
        keys = splitmix(keys + splitmix((rows[name].values + 0.0).view(np.uint64)))
    return keys


def _tally(names: Sequence[str], rows: Rows) -> list[tuple[Array, Array]]:
    """Return the block's distinct keys and their counts, in a list so that summing blocks concatenates them."""
    keys, counts = np.unique(_keys(names, rows), return_counts=True)
    return [(keys, counts)]


def count_levels(rows: Rows, names: Sequence[str]) -> int:
    return len(np.unique(_keys(names, rows)))


@dataclass(frozen=True)
class LevelMeans:
    """The means of targets in each level of the columns `names`. `of` finds the levels, and `refit` the means."""

    names: Sequence[str]
    # The sorted hashes of the levels that have two rows or more, and the number of rows in each.
    keys: Array
    sizes: Array
    # Levels by targets, with a last row of zeros for all the rows that are in none of these levels.
    means: Array

    @classmethod
    def of(cls, data: Dataset, names: Sequence[str]) -> Self:
        keys, counts = map(np.concatenate, zip(*data.sum(partial(_tally, names), "Counting")))
        keys, inverse = np.unique(keys, return_inverse=True)
        sizes = np.bincount(inverse, counts)
        kept = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > 1), MOST_LEVELS)])
        return cls(names, keys[kept], sizes[kept], np.empty(0))

    def levels(self, rows: Rows) -> Array:
        """Return each row's index in `keys`, or len(keys) for a row that has no level to be compared in."""
        keys = _keys(self.names, rows)
        index = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[index] == keys, index, len(self.keys))

    def strata(self, rows: Rows) -> Array:
        """Return a code for each row's level, for permuting within levels. A level of one row has its own too."""
        return np.unique(_keys(self.names, rows), return_inverse=True)[1]

    def units(self, ranges: Units, rows: Rows) -> Array:
        """Return each row's unit, the group of rows whose signs are flipped together.

        A small level's residuals depend on each other, so they stay in one unit. Other rows follow `ranges`.
        """
        levels = self.levels(rows)
        return np.where(np.append(self.sizes, 0)[levels] < _LARGE_LEVEL, levels % UNITS, ranges(rows))

    def fitted_share(self, in_units: bool) -> float:
        """Return the share of the errors' variance that is lost from the sums by unit when the means are subtracted.

        `in_units` says that each small level lies within one unit, and then only the large levels count.
        """
        least = _LARGE_LEVEL if in_units else 0
        return float(np.count_nonzero(self.sizes >= least) / self.sizes.sum())

    def weights(self, rows: Rows, squares: Array) -> Callable[[Rows], Array]:
        """Return a function from rows to the factors that give residuals one variance in every level.

        `squares` has the squared residuals of some variables at these rows. A stratified chi-squared test weighs the
        levels in this way, so that a level of little variance can speak too.
        """
        levels, count = self.levels(rows), len(self.keys) + 1
        totals = group_sums(squares / (squares.mean(axis=0) + 1e-300), levels, count) + _PRIOR_ROWS
        return partial(self._by_level, np.sqrt((np.bincount(levels, minlength=count)[:, None] + _PRIOR_ROWS) / totals))

    def _by_level(self, values: Array, rows: Rows) -> Array:
        return values[self.levels(rows)]

    def residuals(self, rows: Rows, targets: Array) -> Array:
        """Return the targets less their levels' means, or 0 for a row that is in no level."""
        levels = self.levels(rows)
        residuals = targets - self.means.astype(targets.dtype).take(levels, axis=0)
        residuals[levels == len(self.keys)] = 0
        return residuals

    def refit(self, data: Dataset, targets: Callable[[Rows], Array]) -> Self:
        """Return a copy with the means over every row. `targets` gives a rows-by-targets matrix for any rows."""
        totals = data.sum(partial(self._totals, targets), "Regressing")
        return replace(self, means=totals / np.append(self.sizes, np.inf)[:, None])

    def _totals(self, targets: Callable[[Rows], Array], rows: Rows) -> Array:
        return group_sums(targets(rows), self.levels(rows), len(self.keys) + 1)
