"""The residual features of some variables, which are what the --given columns z (the conditioners) leave of them.

There are two regressions. The first replaces each continuous column by its residual, since a strong confounder would
otherwise set the bandwidth and hide what is left. The second takes the same conditioners out of every kernel feature.
A scale is one kernel at one bandwidth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from kerneltest.data.columns import NUMBER, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.encoder import LINEAR, WHITENED, Encoder, Features, ScaleWeights
from kerneltest.features.lowrank import row_products
from kerneltest.features.scaling import LINEAR_WIDTH, SmoothScores
from kerneltest.statistics.covariance import Hypothesis

# These pairs of scales of x and y share the significance level. Every feature costs a regression, so there are fewer
# scales and features than without conditioners.
SCALES: ScaleWeights = {(1, 1): 1, (LINEAR, LINEAR): 10, (WHITENED, WHITENED): 2, (1 / 4, 1 / 4): 1}
# The varying scale looks for dependence whose form changes with z. It multiplies this many leading features of y by
# features of z, and has this share of the significance level.
_VARYING_RANK, _VARYING_SHARE = 5, 0.15
# Between two tables, a shift in some of the conditioners' levels is the commonest change. It has a scale of its own,
# with this share of the significance level.
_SHIFT_SHARE = 0.65
# A residual under this many standard deviations is rounding error, which must not be ranked.
_ROUNDING_ERROR = 1e-6


class Model(Protocol):
    """A regression of several targets on the conditioners."""

    def refit(self, data: Dataset, targets: Callable[[Rows], Array]) -> "Model":
        """Return a copy that is fitted to every row. `targets` gives a rows-by-targets matrix for any rows."""

    def residuals(self, rows: Rows, targets: Array) -> Array: ...


def is_continuous(column: Column) -> bool:
    """Whether a column is numeric and complete, with many values and no heavy ties.

    Only such a column is replaced by its residual. Subtracting a curve from ties would put the conditioners into them.
    """
    if not column.numeric or column.missing().any():
        return False
    counts = np.unique(column.values, return_counts=True)[1]
    return len(counts) >= 20 and counts.max() <= 0.1 * len(column.values)


@dataclass(frozen=True)
class Scalings:
    """Some continuous columns, each with the line or curve through which it is regressed. Calling it applies those."""

    names: Sequence[str]
    scores: Sequence[SmoothScores]

    @classmethod
    def choose(cls, rows: Rows, names: Sequence[str], residuals_of: Callable[["Scalings"], Array]) -> Self:
        """Take each column as it is or through a curve such as a logarithm, whichever has the higher likelihood.

        Effects may add or multiply. `residuals_of` returns the residuals of scaled columns at these rows.
        """
        values = [rows[name].values for name in names]
        curves = list(map(SmoothScores.fit, values))
        if all(curve.straight for curve in curves):
            return cls(names, curves)
        lines = [SmoothScores.at(column, column.mean(), LINEAR_WIDTH * column.std()) for column in values]
        both = cls([*names, *names], lines + curves)
        # These are the negative Gaussian log likelihoods for each row, up to a constant.
        log_slopes = [scores.mean_log_slope(column) for scores, column in zip(both.scores, values * 2)]
        misfits = np.log(residuals_of(both).std(axis=0) + 1e-300) - log_slopes
        return cls(names, [pair[best] for pair, best in zip(zip(lines, curves), misfits.reshape(2, -1).argmin(axis=0))])

    def __call__(self, rows: Rows) -> Array:
        return np.column_stack([scores(rows[name].values) for name, scores in zip(self.names, self.scores)])

    def replaced(self, rows: Rows, residuals: Array) -> Rows:
        """Return the rows with these residuals in place of the columns. Given the conditioners, they say the same."""
        residuals = residuals * (np.abs(residuals) > _ROUNDING_ERROR)
        columns = {name: Column(name, NUMBER, values) for name, values in zip(self.names, residuals.T)}
        return Rows(rows.columns | columns, rows.position)

    def as_residuals(self, model: Model, rows: Rows) -> Rows:
        return self.replaced(rows, model.residuals(rows, self(rows)))


@dataclass(frozen=True)
class ResidualEncoder:
    """The function from rows to each variable's residual features, with up to three scales after its encoder's own.

    Every variable gets its leading features and its linear ones. A variable in `multiplied` also gets the leading ones
    times features of z, which meet the other's leading ones (the varying scale) and linear ones (the shift scale).
    """

    encoders: Sequence[Encoder]
    conditioners: Encoder
    multiplied: frozenset[int]
    two_tables: bool
    # Single precision is twice as fast, which a large table needs.
    dtype: type
    model: Model | None = None
    # This returns, as rows by variables, the factors that give the leading features one variance in every level of z.
    level_weights: Callable[[Rows], Array] | None = None

    def features(self, rows: Rows) -> Array:
        """Return every variable's features at every scale, side by side, before the regression."""
        variables = (encoder(rows) for encoder in self.encoders)
        return np.hstack(
            [Features([np.hstack(each.matrices, dtype=self.dtype)], each.codes).rows(0) for each in variables]
        )

    def by_variable(self, matrix: Array) -> list[list[Array]]:
        """Cut an array whose last axis is laid out as in `features` into a list of scales for each variable."""
        ranks = [len(scale.features.offset) for encoder in self.encoders for scale in encoder.scales]
        matrices = iter(np.split(matrix, np.cumsum(ranks)[:-1], axis=-1))
        return [[next(matrices) for _ in encoder.scales] for encoder in self.encoders]

    def fitted(self, data: Dataset, model: Model) -> Self:
        return replace(self, model=model.refit(data, self.features))

    def __call__(self, rows: Rows) -> list[Features]:
        assert self.model
        return self.with_more_scales(rows, self.model.residuals(rows, self.features(rows)))

    def with_more_scales(self, rows: Rows, residuals: Array) -> list[Features]:
        """Return each variable's features, given the residuals of `features`."""
        variables, scale = self.by_variable(residuals), self.conditioners.index[WHITENED]
        size = np.sqrt(self.conditioners.scales[scale].features.variances[0]) or 1
        z: Array = np.column_stack([np.ones(len(rows)), self.conditioners(rows).rows(scale) / size]).astype(self.dtype)
        factors = self.level_weights(rows) if self.level_weights else np.ones((1, len(variables)))
        factors = factors.astype(self.dtype)
        for index, (matrices, encoder) in enumerate(zip(variables, self.encoders)):
            leading, linear = (matrices[i][:, :_VARYING_RANK] * factors[:, [index]] for i in (0, encoder.index[LINEAR]))
            # Weighting by features of z finds dependence that changes sign with z and so averages to nothing.
            matrices += [leading, linear, *([row_products([leading, z])] if index in self.multiplied else [])]
        return [Features(matrices) for matrices in variables]

    def hypothesis(self, x: int, y: int) -> Hypothesis:
        """Return the hypothesis for variables x and y, with weights for the added scales too."""
        # After an encoder's own scales come the leading features, the linear ones, and the product with z.
        x_leading, y_varying = len(self.encoders[x].scales), len(self.encoders[y].scales) + 2
        shift = _SHIFT_SHARE * self.two_tables
        plain = Hypothesis.of(self.encoders, SCALES, x, y)
        weights = {pair: weight * (1 - _VARYING_SHARE) * (1 - shift) for pair, weight in plain.weights.items()}
        weights[x_leading, y_varying] = _VARYING_SHARE * (1 - shift)
        if shift:
            weights[x_leading + 1, y_varying] = shift
        return replace(plain, weights=weights)
