"""Conditional independence: HSIC of features with their regression on the conditioners removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.core.columns import CATEGORY, NUMBER, Array, Column, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import bootstrap, reordered
from kerneltest.core.pairing import measure
from kerneltest.core.permutation import within_strata
from kerneltest.core.pvalues import Decision
from kerneltest.core.serial import KeyRanges
from kerneltest.core.space import Space
from kerneltest.core.statistics import SquaredNorm
from kerneltest.core.sums import Problem
from kerneltest.core.views import SHAPE, TREND, Role, Side, Variable, fit_variable
from kerneltest.errors import InputError
from kerneltest.methods.indep import pair_problem, witness_picture
from kerneltest.methods.moments import row_products
from kerneltest.methods.outcome import conclude, feature_settings, named, settle
from kerneltest.methods.regression import LevelMeans, Regression, Tuner
from kerneltest.options import Options
from kerneltest.result import Result

_SCALES: dict[tuple[Role, ...], float] = {(1, 1): 2, (TREND, TREND): 5, (SHAPE, SHAPE): 2, (1 / 4, 1 / 4): 1}
# The share of the level for dependence whose form changes with the conditioners.
_VARYING_SHARE = 0.2
_RANK, _VARYING_RANK, _CONDITIONER_RANK = 20, 5, 12
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class _Scaled:
    space: Space

    def __call__(self, rows: Rows) -> Array:
        return self.space.points(rows).numeric


@dataclass(frozen=True)
class _Detrended:
    """Replaces columns by what the conditioners leave of them. Given those, it holds the same information."""

    scaled: _Scaled
    regression: Regression

    def __call__(self, rows: Rows) -> Rows:
        residuals = self.regression.residuals(rows, self.scaled(rows))
        columns = {name: Column(name, NUMBER, residuals[:, i]) for i, name in enumerate(self.scaled.space.numeric)}
        return Rows(rows.columns | columns, rows.position)


@dataclass(frozen=True)
class _Features:
    variables: Sequence[Variable]

    def __call__(self, rows: Rows) -> Array:
        sides = [variable(rows) for variable in self.variables]
        return np.hstack([side.rows(view) for side in sides for view in range(len(side.views))])

    def split(self, matrix: Array) -> tuple[list[Array], list[Array]]:
        widths = [len(view.features.offset) for variable in self.variables for view in variable.views]
        views = np.hsplit(matrix, np.cumsum(widths)[:-1])
        return views[: len(self.variables[0].views)], views[len(self.variables[0].views) :]


@dataclass(frozen=True)
class _Residuals:
    features: _Features
    regression: Regression | LevelMeans
    conditioners: Variable

    def __call__(self, rows: Rows) -> list[Side]:
        x, y = self.features.split(self.regression.residuals(rows, self.features(rows)))
        # Weighting by features of z finds dependence that changes sign with z and so averages to nothing.
        varying = row_products([x[0][:, :_VARYING_RANK], self.conditioners(rows).rows(0)])
        return [Side([*x, varying]), Side([*y, y[0][:, :_VARYING_RANK]])]


def _few_valued(data: Dataset, given: Sequence[str]) -> LevelMeans | None:
    columns = [data.sample[name] for name in given]
    if not all(column.kind == CATEGORY or column.numeric for column in columns):
        return None
    levels = LevelMeans.of(data.sample, given)
    if not all(column.kind == CATEGORY for column in columns):
        return levels if 20 * levels.count <= len(data.sample) and levels.count <= 200 else None
    if levels.count == data.n:
        raise InputError("no two rows share their --given values, so none can be compared. Use fewer columns.")
    return levels


def _detrend(data: Dataset, names: Sequence[str], tuner: Tuner, options: Options) -> Dataset:
    """A strong confounder would otherwise set the bandwidth, and hide what is left."""

    def continuous(column: Column) -> bool:
        counts = np.unique(column.values, return_counts=True)[1] if column.numeric else np.array([data.n])
        return len(counts) >= 20 and counts.max() <= 0.1 * len(data.sample)

    chosen = [name for name in names if continuous(data.sample[name])]
    if not chosen or options.scale == "none":
        return data
    scaled = _Scaled(Space.fit(data, chosen, options).smoothed(data.sample))
    detrended = data.changed(_Detrended(scaled, tuner.tune(scaled(data.sample)).refit(data, scaled)))
    for name in chosen:
        if detrended.sample[name].values.std() < 1e-6:
            raise InputError(f"column {name!r} is fixed by the --given columns, so nothing of it is left to test.")
    return detrended


def conditional(data: Dataset, x: Sequence[str], y: Sequence[str], given: Sequence[str], options: Options) -> Result:
    """Null: x is independent of y given the conditioners (Zhang et al., 2011; Strobl et al., 2019)."""
    options.refuse("with --given", "method", "exact")
    if data.n < _FEWEST_ROWS:
        raise InputError(f"--given needs at least {_FEWEST_ROWS} rows, and there are {data.n}.")
    levels = _few_valued(data, given)
    permutable = levels is not None and data.whole
    if options.null == "asymptotic" or (options.null == "permutation" and not permutable):
        raise InputError(f"--null {options.null} is not valid for these --given columns. Leave it out.")
    tuner = None if levels else Tuner(data, given, options)
    tested = _detrend(data, [*x, *y], tuner, options) if tuner else data
    roles = [pair[0] for pair in _SCALES]
    features = _Features([fit_variable(tested, names, options, roles, options.rank or _RANK) for names in (x, y)])
    regression = tuner.tune(features(tested.sample)) if tuner else levels
    assert regression is not None
    regression = regression.refit(tested, features)
    conditioners = fit_variable(tested, given, replace(options, features="auto", rank=None), [], _CONDITIONER_RANK)

    plain = pair_problem(features.variables, _SCALES, SquaredNorm())
    varying = (len(features.variables[0].views), len(features.variables[1].views))
    problem = Problem(0, 1, [*plain.pairs, varying], np.append(plain.weights * (1 - _VARYING_SHARE), _VARYING_SHARE))
    encode = _Residuals(features, regression, conditioners)
    (pairing,) = measure(tested, encode, [problem], options, KeyRanges.fit(data.sample))
    # Residuals are smaller than the errors they stand for, by the share of parameters fitted.
    if isinstance(regression, LevelMeans):
        degrees = float(regression.count)
    else:
        degrees = float(min(side[0][0, :2].mean() for side in features.split(np.array([regression.degrees]))))
    inflation = 1 / (1 - min(degrees / data.n, 0.9))

    def decide(mode: str) -> Decision:
        count = options.resample_count()
        if levels and permutable and mode == "independent" and options.null != "bootstrap":
            orders = within_strata(levels.levels(data.sample))
            return reordered(pairing, orders, count, options.seed, "permutation-within-levels").decide(options.alpha)
        return bootstrap(pairing, mode, options, count, inflation).decide(options.alpha)

    outcome = settle(decide, pairing.serial, options)
    return conclude(
        data,
        options,
        outcome,
        method="conditional-hsic",
        hypothesis=f"{named(x)} is independent of {named(y)} given {named(given)}",
        effect=pairing.effect(),
        settings={
            **feature_settings(options, [variable.views[0].describe() for variable in features.variables]),
            "regression": {
                "kind": "level means" if levels else "kernel ridge",
                "degrees_of_freedom": degrees,
            },
        },
        details={"varies_with_given": outcome.decision.scale == len(plain.pairs)},
        picture=witness_picture(data, x, y, pairing, outcome.decision.scale) if options.plot else None,
    )
