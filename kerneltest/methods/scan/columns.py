"""The kernel features of the columns that `scan` pairs up.

Each column's encoder is fitted once, to the rows where it has a value. A pair then uses the rows that have both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.designs.trends import Trend
from kerneltest.features.encoder import Encoder, Features
from kerneltest.features.fitting import fit_encoder
from kerneltest.methods.scales import HSIC_NAMES
from kerneltest.settings import FeatureSettings

# Every column's features are held at once, so ranks are binned above as few rows as this.
_BINNED_ROWS = 2000
# For the same reason, a table that is larger than its sample gets at most this many features at each scale.
_RANK = 96
# If the table's sample holds fewer rows of a sparse column than this, the table is read again to sample that column.
_SAMPLED_ROWS = 1000


def _complete(names: Sequence[str], rows: Rows) -> Array:
    return ~np.logical_or.reduce([rows[name].missing() for name in names])


def rows_with(data: Dataset, names: Sequence[str], others: Sequence[str] = (), seed: int = 0) -> Dataset:
    """Return the columns in `names` and `others`, at the rows that have a value in all of `names`."""
    subset = data.with_only([*names, *others])
    if not names:
        return subset
    subset = subset.where(partial(_complete, names))
    if subset.whole or len(subset.sample) >= _SAMPLED_ROWS:
        return subset
    return Dataset.scan(subset.parts, data.n, (), seed, data.mapper)


def _detrended(trend: Trend, rows: Rows) -> Rows:
    return Rows(rows.columns | {trend.name: trend(rows)}, rows.position)


@dataclass(frozen=True)
class Encoded:
    """A column with its fitted encoder, and with the trend in time, if any, to remove before encoding it."""

    name: str
    encoder: Encoder
    trend: Trend | None
    # If the sample holds the whole table, these are every row's features. The rows' positions must then run from 0.
    features: Features | None

    @classmethod
    def of(cls, data: Dataset, name: str, trend: Trend | None, smooth: bool, settings: FeatureSettings) -> Self:
        present = rows_with(data, [name], seed=settings.seed)
        if trend:
            present = present.changed(partial(_detrended, trend))
        # Features that are looked up must cover every level, and a pair may keep any of a large table's rows. So the
        # column does not count as wholly sampled unless the table does.
        present = replace(present, fraction=min(present.fraction, data.fraction), smooth=frozenset([name] * smooth))
        rank = None if data.whole else _RANK
        encoder = fit_encoder(present, [name], settings, HSIC_NAMES, rank, present.n > _BINNED_ROWS)
        features = None
        if data.whole:
            features = encoder(present.sample)
            if present.n != data.n:
                # Missing rows get the first present row's features, as placeholders.
                indices = np.zeros(data.n, int)
                indices[present.sample.position] = np.arange(present.n)
                features = features.take(indices)
        return cls(name, replace(encoder, fitted=None), trend, features)

    def __call__(self, rows: Rows) -> Features:
        """Return the rows' features. Those of a row where the column is missing mean nothing."""
        if self.features is None:
            return self.encoder(_detrended(self.trend, rows) if self.trend else rows)
        return self.features if len(rows) == len(self.features) else self.features.take(rows.position)

    @cached_property
    def described(self) -> list[dict[str, Any]]:
        """Each scale's kernel, bandwidth, rank and approximation error, as a result's settings give them."""
        return [scale.describe() for scale in self.encoder.scales]
