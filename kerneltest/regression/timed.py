"""The regression on the time and on --given columns with many levels (combinations of values), for trending series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from kerneltest.data.columns import CLOCK, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.regression.levels import LevelMeans

# A polynomial of this degree is enough for an S or a few waves.
_CURVE_DEGREE = 6


@dataclass(frozen=True)
class LevelsAndTime:
    """A mean for each level plus one curve in time, for more levels than a kernel regression has room for."""

    levels: LevelMeans
    # The first and the last time.
    span: tuple[float, float]
    # The curve's Legendre coefficients, with a column for each target.
    coefficients: Array

    @classmethod
    def of(cls, data: Dataset, levels: LevelMeans) -> Self:
        return cls(levels, data.extremes[CLOCK], np.empty(0))

    def _design(self, rows: Rows) -> Array:
        """Return the Legendre polynomials of the rows' times, without the constant."""
        return legendre.legvander(np.interp(rows[CLOCK].values, self.span, (-1, 1)), _CURVE_DEGREE)[:, 1:]

    def _with_design(self, targets: Callable[[Rows], Array], rows: Rows) -> Array:
        return np.hstack([self._design(rows), targets(rows)])

    def _equations(self, design_and_targets: Callable[[Rows], Array], rows: Rows) -> Array:
        """Return the curve's normal equations X'X and X'Y side by side, with the levels' means subtracted."""
        within = self.levels.residuals(rows, design_and_targets(rows))
        return within[:, :_CURVE_DEGREE].T @ within

    def refit(self, data: Dataset, targets: Callable[[Rows], Array]) -> Self:
        """Return a copy that is fitted to these targets on every row.

        The curve rests on differences within levels alone, so that it takes up none of the levels' effects.
        """
        design_and_targets = partial(self._with_design, targets)
        fitted = replace(self, levels=self.levels.refit(data, design_and_targets))
        equations = data.sum(partial(fitted._equations, design_and_targets), "Regressing")
        gram, moments = np.hsplit(equations, [_CURVE_DEGREE])
        # Levels that are themselves times leave the curve nothing to fit.
        coefficients = np.linalg.solve(gram + 1e-9 * data.n * np.eye(_CURVE_DEGREE), moments)
        design, means = np.hsplit(fitted.levels.means, [_CURVE_DEGREE])
        levels = replace(self.levels, means=means - design @ coefficients)
        return replace(self, levels=levels, coefficients=coefficients)

    def residuals(self, rows: Rows, targets: Array) -> Array:
        return self.levels.residuals(rows, targets - self._design(rows) @ self.coefficients)
