"""Ridge regression of several target columns on the --given columns.

Each target is fitted by an unpenalised trend plus a penalised basis of features. `tuning.py` chooses each target's
basis and ridge penalty, and `Regression.refit` solves for the coefficients on every row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments, sum_moments
from kerneltest.features.coordinates import Coordinates
from kerneltest.features.points import Points
from kerneltest.features.scaling import Affine, SmoothScores
from kerneltest.regression.bases import Basis
from kerneltest.regression.rules import Rule, rule_values

# This gives the rows-by-targets matrix for any rows.
Targets = Callable[[Rows], Array]
# The design matrix of this many rows takes about 40 MB.
_BLOCK_ROWS = 8192
# Directions of a Gram matrix under this share of its largest are rounding error.
_FLOOR = 1e-12


@dataclass(frozen=True)
class Unpenalised:
    """The part of a design matrix that has no penalty: a constant, slopes, and a step for each label and rule."""

    coordinates: Coordinates
    # This many of the first numeric coordinates have a slope.
    linear_columns: int
    # A column whose coordinate is a curve, such as a logarithm, has a slope in its own units too.
    straight: dict[str, Affine] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    # The weights of linear combinations of the numeric coordinates, which a rule may use like a column.
    combinations: Sequence[Array] = ()

    @classmethod
    def fit(cls, coordinates: Coordinates, rows: Rows, most: int) -> "Unpenalised":
        """Return the part with at most `most` slopes."""
        linear = min(coordinates.points(rows.take(slice(1))).numeric.shape[1], most)
        curved = [
            name
            for name, scores in coordinates.numeric.items()
            if isinstance(scores, SmoothScores) and not scores.straight
        ]
        return cls(coordinates, linear, {name: Affine.fit(rows[name].values, True) for name in curved[: most - linear]})

    def without_rules(self) -> "Unpenalised":
        return replace(self, rules=(), combinations=())

    def _flags(self, points: Points) -> list[Array]:
        categories = zip(points.codes.T, self.coordinates.categories.values())
        return [codes[:, None] == np.arange(len(labels)) for codes, labels in categories]

    def inputs(self, points: Points) -> Array:
        """Return the columns that a yes/no rule may use: the numbers, a flag for each label, and the combinations."""
        combined = (points.numeric @ weights for weights in self.combinations)
        return np.column_stack([points.numeric, *self._flags(points), *combined])

    def __call__(self, rows: Rows, points: Points) -> Array:
        straight = (scale(rows[name].values) for name, scale in self.straight.items())
        steps = [rule_values(self.rules, self.inputs(points))] if self.rules else []
        labels = (flags[:, 1:] for flags in self._flags(points))
        return np.column_stack(
            [np.ones(len(rows)), points.numeric[:, : self.linear_columns], *straight, *labels, *steps]
        )


class Equations:
    """The normal equations of a design X whose first `free` columns have no penalty, solved for every penalty at once.

    `gram` is X'X, and the `moments` of some targets Y are X'Y.
    """

    def __init__(self, gram: Array, free: int) -> None:
        sizes = np.sqrt(np.diag(gram)[:free])
        sizes = np.outer(*[np.where(sizes > 0, sizes, 1)] * 2)
        values, vectors = np.linalg.eigh(gram[:free, :free] / sizes)
        kept = values > _FLOOR * values[-1]
        self.free, self.free_rank = free, int(kept.sum())
        self.inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T / sizes
        # These regress the penalised features on the unpenalised ones.
        self.slopes = self.inverse @ gram[:free, free:]
        values, vectors = np.linalg.eigh(gram[free:, free:] - gram[free:, :free] @ self.slopes)
        kept = values > _FLOOR * np.trace(gram[free:, free:])
        self.values, self.vectors = values[kept], vectors[:, kept]

    def loadings(self, moments: Array) -> Array:
        """Return the targets' products with each penalised direction, whose squared lengths are `values`."""
        return self.vectors.T @ (moments[self.free :] - self.slopes.T @ moments[: self.free])

    def coefficients(self, moments: Array, ridges: Array) -> Array:
        """Return a column of coefficients for each target, under its own penalty."""
        penalised = self.vectors @ (self.loadings(moments) / (self.values[:, None] + ridges))
        return np.vstack([self.inverse @ moments[: self.free] - self.slopes @ penalised, penalised])


@dataclass(frozen=True)
class Fit:
    """The coefficients of the targets that share one basis."""

    basis: Basis
    # The indices of those targets, and the ridge penalty of each.
    targets: Array
    ridges: Array
    # A column for each target, with the unpenalised coefficients above the basis's.
    coefficients: Array


@dataclass(frozen=True)
class Regression:
    """The regressions of all the targets, which share their unpenalised part."""

    unpenalised: Unpenalised
    fits: Sequence[Fit]
    # Each target's effective number of parameters.
    degrees: Array
    # The positions of the rows that it was tuned and fitted on, with each fit's design matrix there.
    tuned_on: tuple[Array, Sequence[Array]] | None = None

    def __getstate__(self) -> dict[str, object]:
        """Leave out the design matrices, which would only slow the way to another process."""
        return vars(self) | {"tuned_on": None}

    def _designs(self, rows: Rows) -> list[Array]:
        points = self.unpenalised.coordinates.points(rows)
        unpenalised = self.unpenalised(rows, points)
        return [np.hstack([unpenalised, fit.basis(points)]) for fit in self.fits]

    def residuals(self, rows: Rows, targets: Array) -> Array:
        residuals = targets.astype(float)
        known = self.tuned_on[1] if self.tuned_on and self.tuned_on[0] is rows.position else None
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            for fit, design in zip(self.fits, known or self._designs(rows.take(block))):
                residuals[block, fit.targets] -= design @ fit.coefficients
        return residuals

    def refit(self, data: Dataset, targets: Targets) -> "Regression":
        """Return the regressions fitted to every row, so that their error shrinks as the test's power grows."""
        if self.tuned_on and len(self.tuned_on[0]) == data.n:
            return self
        sums = sum_moments(data, partial(self._add_equations, targets), _BLOCK_ROWS, label="Regressing").arrays
        first = data.sample.take(slice(1))
        free = self.unpenalised(first, self.unpenalised.coordinates.points(first)).shape[1]
        fits = [
            replace(fit, coefficients=Equations(sums["gram", i], free).coefficients(sums["moments", i], fit.ridges))
            for i, fit in enumerate(self.fits)
        ]
        return replace(self, fits=fits, tuned_on=None)

    def _add_equations(self, targets: Targets, sums: Moments, rows: Rows, unit: Array) -> None:
        """Add these rows to each fit's normal equations, X'X and X'Y. `sum_moments` passes `unit`, which is unused."""
        values = targets(rows)
        for index, (fit, design) in enumerate(zip(self.fits, self._designs(rows))):
            sums.add(("gram", index), design.T @ design)
            sums.add(("moments", index), design.T @ values[:, fit.targets])
