"""The design of a panel: several units, such as states, each followed through the same times.

What all the units share at one time is removed first. Two tests then share the level: one asks whether the units that
are high in x are high in y, and one whether x and y move together within a unit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import UNIT, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.units import UNITS, KeyRanges, group_means
from kerneltest.designs.base import Design
from kerneltest.designs.clusters import Clusters
from kerneltest.designs.series import Series, earlier_means, time_blocks, windows_for
from kerneltest.designs.trends import Trend, with_clock
from kerneltest.inference.evidence import Amended, AnyOf, Evidence
from kerneltest.inference.innovations import Blocks, filtered_test, innovation_evidence, innovations
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance

# With this many units, their signs can be flipped. With fewer, blocks of time are, and units are not compared.
_MANY_UNITS = 12
# With this many times, each unit may follow the common course by a factor of its own, as cities follow the seasons.
_MANY_TIMES = 20


def _codes(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _group_means(values: Array, codes: Array) -> Array:
    """Return, for each row, the mean of the values in its group."""
    return group_means(values, codes)[codes]


def _without_time_effects(rows: Rows) -> Callable[[Array], Array]:
    time = _codes(rows.key())
    return lambda features: features - _group_means(features, time)


def _prewhitening(rows: Rows) -> Callable[[Array], Array]:
    """Return the filter that leaves each row's innovation, beyond its unit's past and the other units at its time."""
    order = np.lexsort([rows.key(), rows[UNIT].values])
    unit, time = _codes(rows[UNIT].values[order]), _codes(rows.key()[order])
    start = np.searchsorted(unit, unit)
    later = start < np.arange(len(rows))
    # The longest window is all of a unit's past, which stands for its own level.
    windows = [*(window for window in windows_for(len(rows)) if window < time.max()), time.max() + 1]

    def apply(features: Array) -> Array:
        common = _group_means(features[order], time)
        values = features[order] - common
        if time.max() + 1 >= _MANY_TIMES:
            common -= _group_means(common, unit)
            values -= common * _group_means(values * common, unit) / (_group_means(common**2, unit) + 1e-300)
        left = np.zeros_like(values)
        left[order[later]] = innovations(values[later], [each[later] for each in earlier_means(values, windows, start)])
        return left

    return apply


@dataclass(frozen=True)
class _UnitRanges:
    ranges: KeyRanges

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.ranges.starts, rows[UNIT].values, "right")


def _is_common(rows: Rows, name: str) -> bool:
    """Whether all the units have the same value of the column at each time, as with the year or a national rate."""
    column = rows[name]
    if column.values.ndim > 1 or column.values.dtype == object:
        return False
    present = ~column.missing()
    time = _codes(rows.key()[present])
    return len(np.unique(np.column_stack([time, column.values[present]]), axis=0)) == time.max() + 1


@dataclass(frozen=True)
class Panel(Design):
    """The design of a panel. The rows' key is their time."""

    name = "panel"

    # The units' levels are the same at every lag, so under --lag they are not compared.
    compares_units: bool = True

    def with_options(self, settings: NullSettings) -> Design:
        return replace(self, compares_units=not settings.lag)

    def for_variables(self, sample: Rows, variables: Sequence[Sequence[str]]) -> Design:
        """Return `Series` if a variable is common to all the units, as then only the times can be compared."""
        return Series() if any(all(_is_common(sample, name) for name in names) for names in variables) else self

    def prepared(
        self, data: Dataset, variables: Sequence[Sequence[str]], conditional: bool = False
    ) -> tuple[Dataset, Design, list[Trend]]:
        # Without the time, a regression would put a common trend down to the --given columns that share it.
        return data.changed(with_clock) if conditional else data, self, []

    def sums_by_unit(self, settings: NullSettings) -> bool:
        return False

    def _bootstrap(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        sample = test.data.sample
        count = len(np.unique(sample[UNIT].values))
        by_unit = _UnitRanges(KeyRanges.of(sample[UNIT].values, UNITS))
        blocks = Blocks(by_unit if count >= _MANY_UNITS else time_blocks(sample), by_unit)
        compares_units = self.compares_units and count >= _MANY_UNITS
        half = settings.part(0.5) if compares_units else settings
        within = innovation_evidence(test, _prewhitening, blocks, half, self.inflation, self.residuals)
        if not compares_units:
            return within
        between = Clusters(self.residuals).test(filtered_test(test, _without_time_effects, by_unit), half)
        return AnyOf([within, Amended(between, None)], [0.5, 0.5])
