"""The cross-covariance of two variables' features, measured in one pass over the rows.

Its squared norm is HSIC. Each variable has features at several scales (choices of kernel), and a test takes some pairs
of those. Sums can be kept apart for each unit, which is a cluster or a block of a series, so that a null distribution
can resample the units.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Self

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments, Units, sum_moments
from kerneltest.data.units import KeyRanges
from kerneltest.features.encoder import Encoder, Features, ScaleWeights, scale_weights
from kerneltest.statistics.marginal import Marginal
from kerneltest.statistics.norms import Pair, SquaredNorm, Statistic
from kerneltest.statistics.subtest import Subtest, UnitSums
from kerneltest.support.errors import listing

# This turns a block of rows into the features of each variable.
Encode = Callable[[Rows], Sequence[Features]]
# A thread's block of rows holds this many feature values (32 MB).
_BLOCK_CELLS = 4_000_000
# Up to this many rows, padded to equal units, a loop over the units would cost more than their products.
_PADDED_ROWS = 10_000
# Sub-tests that are joined may hold this many feature values at once (360 MB).
_JOINED_CELLS = 45_000_000


def encode_each(encoders: Sequence[Callable[[Rows], Features]], rows: Rows) -> list[Features]:
    return [encoder(rows) for encoder in encoders]


@dataclass(frozen=True)
class Hypothesis:
    """The hypothesis that the variables with the indices x and y are independent.

    `weights` maps each tested pair of their scales to its share of the level.
    """

    x: int
    y: int
    weights: dict[tuple[int, ...], float]
    statistic: Statistic = field(default_factory=SquaredNorm)
    # This is true if y only says which of two tables a row is from.
    two_sample: bool = False
    # Messages call x and y by these names.
    names: Sequence[str] = ("x", "y")

    @classmethod
    def of(cls, encoders: Sequence[Encoder], scales: ScaleWeights, x: int = 0, y: int = 1) -> Self:
        both = [encoders[x], encoders[y]]
        return cls(x, y, scale_weights(both, scales), names=[listing(side.coordinates.names, 3) for side in both])

    @property
    def pairs(self) -> list[Pair]:
        return [(i, j) for i, j in self.weights]


@dataclass(kw_only=True)
class CrossCovariance(Subtest):
    """A sub-test of independence. Each of its scales is one of `pairs`: a scale of x and a scale of y."""

    x: Marginal
    y: Marginal
    pairs: list[Pair]
    # There is one cross-covariance matrix for each pair of scales.
    matrices: list[Array]
    # For a table larger than its sample, this loads both variables with the features of every row, in order.
    load_rows: Callable[[], tuple[Marginal, Marginal]] | None = None
    # This is true if it joins sub-tests that each need a p-value of their own.
    is_family: bool = False
    names: Sequence[str] = ("x", "y")
    # These are the rows, and unless a further pass over them would cost too much, the features of x and y at any.
    data: Dataset
    encode: Encode | None = None
    # If x and y are residuals, these are their sampled features under a regression that was made worse on purpose.
    rougher: Sequence[Features] = ()
    # This keeps the sub-test after each filter that has been applied to its features.
    filtered: dict[object, "CrossCovariance"] = field(default_factory=dict)

    def varying_scales(self) -> list[int]:
        """Return the scales at which neither variable is constant."""
        return [scale for scale, (i, j) in enumerate(self.pairs) if self.x.trace(i) * self.y.trace(j) > 0]

    def effect(self) -> float:
        """Return the largest HSIC(x,y) / sqrt(HSIC(x,x) HSIC(y,y)) over the scales, between 0 and 1.

        Each of the three terms has its mean under permutation subtracted.
        """
        effects = [0.0]
        for (i, j), matrix in zip(self.pairs, self.matrices):
            hsic_xx = self.x.overlap(i, i) - self.x.trace(i) ** 2 / (self.n - 1)
            hsic_yy = self.y.overlap(j, j) - self.y.trace(j) ** 2 / (self.n - 1)
            if hsic_xx > 1e-6 * self.x.overlap(i, i) and hsic_yy > 1e-6 * self.y.overlap(j, j):
                hsic_xy = np.sum(matrix**2) - self.x.trace(i) * self.y.trace(j) / (self.n - 1)
                effects.append(float(hsic_xy / np.sqrt(hsic_xx) / np.sqrt(hsic_yy)))
        return min(max(effects), 1.0)

    @property
    def current_shares(self) -> Array:
        """Each unit's share of rows from the second of two tables, recovered from its sum of the label's contrast."""
        reference, current = self.y.matrices[0][:, 0]
        return np.round((self.units.y[0][:, 0] - reference * self.units.rows) / (current - reference)) / self.units.rows

    def loaded_cells(self) -> int:
        """Return how many values `with_every_row` would hold. A variable with levels needs one code for each row."""
        return self.n * sum(1 if side.counts is not None else sum(side.features.ranks) for side in (self.x, self.y))

    def with_every_row(self) -> Self:
        """Return the same sub-test with the features of every row in memory, and not only the sample's."""
        x, y = self.load_rows() if self.load_rows else (self.x, self.y)
        return replace(self, x=x, y=y, load_rows=None, sum_units=lambda: self.units)

    def _recentred(self, weights: Array) -> Sequence[Array]:
        return _about_the_mean(self.units, self.pairs, self.statistic, weights).parts

    def effective_rows(self, scale: int) -> float:
        return self.statistic.effective_rows(self.x, self.y, self.pairs[scale])

    @classmethod
    def fit_in_memory(cls, subtests: Sequence[Self]) -> bool:
        return len(subtests[0].x.features) * sum(sum(test.x.features.ranks) for test in subtests) <= _JOINED_CELLS

    @classmethod
    def joined(cls, subtests: Sequence[Self], weights: Array) -> Self:
        """Return the scales of sub-tests that share y as one sub-test, to meet the same resamples."""
        offsets = np.cumsum([0] + [len(test.x.variances) for test in subtests])
        return subtests[0]._with_scales_of(
            subtests,
            weights,
            x=Marginal.joined([test.x for test in subtests], held=cls.fit_in_memory(subtests)),
            pairs=[(int(offset) + i, j) for test, offset in zip(subtests, offsets) for i, j in test.pairs],
            matrices=[matrix for test in subtests for matrix in test.matrices],
            is_family=True,
            load_rows=None,
        )


def measure(
    data: Dataset,
    encode: Encode,
    hypotheses: Sequence[Hypothesis],
    units: Units | None = None,
    *,
    by_unit: bool = False,
    known: Moments | None = None,
) -> list[CrossCovariance]:
    """Return each hypothesis's cross-covariance over all the rows.

    `units` are needed only where they are not ranges of the rows' key, which is their time or cluster. A null asks for
    sums by unit when it needs them. If `by_unit` says that it will, a large table is spared a pass. `known` are
    the sums, kept by unit or not as `by_unit` says, if the caller has already made that pass.
    """
    sampled = encode(data.sample)
    first_pass_by_unit = by_unit and not data.whole

    @cache
    def summed(by_unit: bool) -> Moments:
        if known and by_unit == first_pass_by_unit:
            return known
        unit_of = (units or KeyRanges.fit(data.sample)) if by_unit else None
        if data.whole:
            unit = unit_of(data.sample) if unit_of else np.zeros(data.n, int)
            return add_features(hypotheses, Moments(), sampled, unit)
        row_cells = sum(sum(features.ranks) for features in sampled if features.codes is None)
        block_rows = max(1024, _BLOCK_CELLS // (row_cells + 1))
        return sum_moments(data, partial(_add_rows, encode, hypotheses), block_rows, unit_of)

    moments = summed(first_pass_by_unit)
    marginals = [Marginal.of(moments, index, features) for index, features in enumerate(sampled)]

    @cache
    def sample_units() -> Array:
        unit = (units or KeyRanges.fit(data.sample))(data.sample)
        return np.searchsorted(np.unique(unit) if data.whole else summed(True).units(), unit)

    def unit_sums(number: int) -> UnitSums:
        hypothesis, unit = hypotheses[number], sample_units()
        if data.whole and (unit.max() + 1) * np.bincount(unit).max() <= _PADDED_ROWS:
            sums = _side_by_side(hypothesis, sampled, unit)
        else:
            sums = _uncentred(summed(True), number, hypothesis, sampled)
        return replace(_centred(sums, hypothesis), of_sample=unit)

    @cache
    def every_row() -> list[Marginal]:
        return [Marginal.of(moments, index, features) for index, features in enumerate(encode(data.collect()))]

    def subtest(number: int) -> CrossCovariance:
        hypothesis = hypotheses[number]
        x, y = marginals[hypothesis.x], marginals[hypothesis.y]
        statistic = hypothesis.statistic.bound_to(x, y)
        matrices = [
            part.sum(axis=0) for part in _centred(_uncentred(moments, number, hypothesis, sampled), hypothesis).parts
        ]
        observed = np.array([statistic.value(matrix[None])[0] for matrix in matrices])
        sizes = (x.trace(i) * y.trace(j) for i, j in hypothesis.pairs)
        return CrossCovariance(
            n=x.n,
            statistic=statistic,
            observed=observed,
            tolerance=np.array([statistic.tolerance(value, size) for value, size in zip(observed, sizes)]),
            weights=np.array(list(hypothesis.weights.values())),
            x=x,
            y=y,
            pairs=hypothesis.pairs,
            matrices=matrices,
            sum_units=partial(unit_sums, number),
            two_sample=hypothesis.two_sample,
            names=hypothesis.names,
            data=data,
            encode=None if known else partial(_encode_pair, encode, hypothesis.x, hypothesis.y),
            load_rows=None if data.whole else lambda: (every_row()[hypothesis.x], every_row()[hypothesis.y]),
        )

    return [subtest(number) for number in range(len(hypotheses))]


def _encode_pair(encode: Encode, x: int, y: int, rows: Rows) -> list[Features]:
    variables = encode(rows)
    return [variables[x], variables[y]]


def marginal_of(features: Features) -> Marginal:
    """Return the `Marginal` of features that cover every row."""
    return Marginal.of(add_features([], Moments(), [features], np.zeros(len(features), int)), 0, features)


def _add_rows(encode: Encode, hypotheses: Sequence[Hypothesis], moments: Moments, rows: Rows, unit: Array) -> None:
    add_features(hypotheses, moments, encode(rows), unit)


def add_features(
    hypotheses: Sequence[Hypothesis], moments: Moments, variables: Sequence[Features], unit: Array
) -> Moments:
    """Add a block of rows to `moments`, and return it. `unit` has each row's unit.

    Each variable adds its features' sums of squares ("squares") or its counts of levels ("levels"). Within each unit,
    it adds its features' sums ("total"), and each hypothesis adds the sums of products ("cross").
    """
    for index, features in enumerate(variables):
        if features.codes is None:
            squares = [np.einsum("ij,ij->j", matrix, matrix) for matrix in features.matrices]
            moments.add(("squares", index), np.concatenate(squares))
        else:
            moments.add(("levels", index), np.bincount(features.codes, minlength=len(features.matrices[0])))
    for label, rows in moments.each_unit(unit):
        in_unit = [features.take(rows) for features in variables]
        for index, features in enumerate(in_unit):
            moments.add(("total", index, label), _total(features))
        for number, hypothesis in enumerate(hypotheses):
            lefts, rights = _operands(in_unit[hypothesis.x], in_unit[hypothesis.y])
            for i, j in hypothesis.pairs:
                right = rights[j].astype(lefts[i].dtype, copy=False)
                moments.add(("cross", number, i, j, label), hypothesis.statistic.cross(lefts[i], right[:, None])[0])
    return moments


def _total(features: Features) -> Array:
    """Return the features' sums over the rows, with the scales side by side."""
    if features.codes is None or len(features.matrices[0]) > len(features):
        return np.concatenate([np.ones(len(features), matrix.dtype) @ matrix for matrix in features.all_rows()])
    counts = np.bincount(features.codes, minlength=len(features.matrices[0])).astype(float)
    return np.concatenate([counts @ matrix for matrix in features.matrices])


def _operands(x: Features, y: Features) -> tuple[Sequence[Array], Sequence[Array]]:
    """Return matrices Aᵢ and Bⱼ for the scales of x and y, such that Aᵢ'Bⱼ sums the products over the rows."""
    if x.codes is not None and y.codes is not None:
        x_levels, y_levels = len(x.matrices[0]), len(y.matrices[0])
        # Repeated values share their features, so a count table stands in for the rows. Gathering one row's
        # features costs as much as some thirty of its cells.
        if x_levels * y_levels < 30 * len(x):
            table = np.bincount(np.multiply(x.codes, y_levels, dtype=np.int64) + y.codes, minlength=x_levels * y_levels)
            return x.matrices, y.split(table.reshape(x_levels, y_levels).astype(float) @ np.hstack(y.matrices))
    return x.all_rows(), y.all_rows()


def _uncentred(moments: Moments, number: int, hypothesis: Hypothesis, variables: Sequence[Features]) -> UnitSums:
    """Return each unit's sums for the hypothesis with this number, before any centring."""
    rows = moments.by_unit("rows")
    x, y = (variables[index].split(moments.by_unit("total", index)) for index in (hypothesis.x, hypothesis.y))
    parts = [moments.by_unit("cross", number, i, j) / rows.sum() for i, j in hypothesis.pairs]
    return UnitSums(parts, rows, x, y)


def _side_by_side(hypothesis: Hypothesis, variables: Sequence[Features], unit: Array) -> UnitSums:
    """Return the same sums as `_uncentred` for a small table, in one product of units that are padded with zeros."""
    order, rows = np.argsort(unit, kind="stable"), np.bincount(unit)
    filled = np.arange(rows.max()) < rows[:, None]
    index = np.zeros(filled.shape, int)
    index[filled] = order
    x, y = (
        [matrix[index] * filled[..., None] for matrix in variables[side].all_rows()]
        for side in (hypothesis.x, hypothesis.y)
    )
    parts = [hypothesis.statistic.cross_by_unit(x[i], y[j]) / len(unit) for i, j in hypothesis.pairs]
    x_totals, y_totals = ([padded.sum(axis=1) for padded in side] for side in (x, y))
    return UnitSums(parts, rows.astype(float), x_totals, y_totals)


def _centred(units: UnitSums, hypothesis: Hypothesis) -> UnitSums:
    """Return each unit's sums for features that are centred on the whole table's mean."""
    return _about_the_mean(units, hypothesis.pairs, hypothesis.statistic, np.ones(len(units.rows)))


def _about_the_mean(units: UnitSums, pairs: Sequence[Pair], statistic: Statistic, weights: Array) -> UnitSums:
    """Return each unit's sums as they would be for features centred on the units' weighted mean."""
    x_means, y_means = ([weights @ total / (weights @ units.rows) for total in side] for side in (units.x, units.y))
    x = [total - np.outer(units.rows, mean) for total, mean in zip(units.x, x_means)]
    y = [total - np.outer(units.rows, mean) for total, mean in zip(units.y, y_means)]
    parts = []
    for part, (i, j) in zip(units.parts, pairs):
        # With means a and b, Σ (x - a)(y - b)' = Σ xy' - a Σ y' - Σ (x - a) b'.
        by_y_mean = statistic.cross(y_means[j][None], x[i][None])
        if by_y_mean.ndim != 2:
            by_y_mean = by_y_mean.swapaxes(1, 2)
        excess = statistic.cross(x_means[i][None], units.y[j][None]) + by_y_mean
        parts.append(part - excess / units.rows.sum())
    return UnitSums(parts, units.rows, x, y)
