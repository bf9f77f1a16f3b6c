"""Conditional independence: HSIC of features with their regression on the conditioners removed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.data.columns import CATEGORY, NUMBER, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.errors import InputError
from kerneltest.features.coordinates import Coordinates
from kerneltest.features.encoder import LINEAR, WHITENED, Encoder, Features, ScaleWeights, scale_weights
from kerneltest.features.fitting import fit_encoder
from kerneltest.features.lowrank import row_products
from kerneltest.methods.indep.details import IndepDetails, witness_picture
from kerneltest.methods.indep.regression import LevelMeans, Regression, Tuner
from kerneltest.methods.outcome import conclude, describe_features, named
from kerneltest.nulls.family import Family
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, measure

# Every feature costs a regression, so there are fewer scales and features than without conditioners.
_SCALES: ScaleWeights = {(1, 1): 2, (LINEAR, LINEAR): 5, (WHITENED, WHITENED): 2, (1 / 4, 1 / 4): 1}
_RANK, _VARYING_RANK, _CONDITIONER_RANK = 20, 5, 12
# The share of the level for dependence whose form changes with the conditioners.
_VARYING_SHARE = 0.2
# Fewer rows cannot support a regression, or a mean for each value of a number.
_FEWEST_ROWS = 20
# A number with more values than this is better served by a curve than by their means.
_MOST_VALUES = 200


def _numbers(coordinates: Coordinates, rows: Rows) -> Array:
    return coordinates.points(rows).numeric


def _detrended(coordinates: Coordinates, regression: Regression, rows: Rows) -> Rows:
    """Replaces columns by what the conditioners leave of them. Given those, it holds the same information."""
    residuals = regression.residuals(rows, _numbers(coordinates, rows))
    columns = {name: Column(name, NUMBER, values) for name, values in zip(coordinates.numeric, residuals.T)}
    return Rows(rows.columns | columns, rows.position)


def _all_features(encoders: Sequence[Encoder], rows: Rows) -> Array:
    return np.hstack([matrix for encoder in encoders for matrix in encoder(rows).all_rows()])


def _by_variable(encoders: Sequence[Encoder], matrix: Array) -> tuple[list[Array], list[Array]]:
    ranks = [len(scale.features.offset) for encoder in encoders for scale in encoder.scales]
    matrices = np.hsplit(matrix, np.cumsum(ranks)[:-1])
    return matrices[: len(encoders[0].scales)], matrices[len(encoders[0].scales) :]


def _residuals(
    encoders: Sequence[Encoder], regression: Regression | LevelMeans, conditioners: Encoder, rows: Rows
) -> list[Features]:
    x, y = _by_variable(encoders, regression.residuals(rows, _all_features(encoders, rows)))
    # Weighting by features of z finds dependence that changes sign with z and so averages to nothing.
    varying = row_products([x[0][:, :_VARYING_RANK], conditioners(rows).rows(0)])
    return [Features([*x, varying]), Features([*y, y[0][:, :_VARYING_RANK]])]


def _few_valued(data: Dataset, given: Sequence[str]) -> LevelMeans | None:
    columns = [data.sample[name] for name in given]
    if not all(column.kind == CATEGORY or column.numeric for column in columns):
        return None
    levels = LevelMeans.of(data.sample, given)
    if not all(column.kind == CATEGORY for column in columns):
        return levels if levels.count <= min(len(data.sample) / _FEWEST_ROWS, _MOST_VALUES) else None
    if levels.count == data.n:
        raise InputError("no two rows share their --given values, so none can be compared. Use fewer columns.")
    return levels


def _detrend(data: Dataset, names: Sequence[str], tuner: Tuner, settings: FeatureSettings) -> Dataset:
    """A strong confounder would otherwise set the bandwidth, and hide what is left."""

    def continuous(column: Column) -> bool:
        """Subtracting a curve from heavy ties would put the conditioners into them."""
        counts = np.unique(column.values, return_counts=True)[1] if column.numeric else np.array([data.n])
        return len(counts) >= 20 and counts.max() <= 0.1 * len(data.sample)

    chosen = [name for name in names if continuous(data.sample[name])]
    if not chosen or settings.scale == "none":
        return data
    coordinates = Coordinates.fit(data, chosen, settings).smoothed(data.sample)
    regression = tuner.tune(_numbers(coordinates, data.sample)).refit(data, partial(_numbers, coordinates))
    detrended = data.changed(partial(_detrended, coordinates, regression))
    for name in chosen:
        if detrended.sample[name].values.std() < 1e-6:
            raise InputError(f"column {name!r} is fixed by the --given columns, so nothing of it is left to test.")
    return detrended


def conditional(
    data: Dataset,
    x: Sequence[str],
    y: Sequence[str],
    given: Sequence[str],
    features: FeatureSettings,
    null: NullSettings,
) -> Result[IndepDetails]:
    """Null: x is independent of y given the conditioners (Zhang et al., 2011; Strobl et al., 2019)."""
    features.refuse("with --given", "exact")
    if data.n < _FEWEST_ROWS:
        raise InputError(f"--given needs at least {_FEWEST_ROWS} rows, and there are {data.n}.")
    model = _few_valued(data, given) or Tuner(data, given, features)
    tested = _detrend(data, [*x, *y], model, features) if isinstance(model, Tuner) else data
    names = [pair[0] for pair in _SCALES]
    encoders = [fit_encoder(tested, columns, features, names, features.rank or _RANK) for columns in (x, y)]
    regression = model.tune(_all_features(encoders, tested.sample)) if isinstance(model, Tuner) else model
    regression = regression.refit(tested, partial(_all_features, encoders))
    conditioners = fit_encoder(tested, given, replace(features, features="auto", rank=None), [], _CONDITIONER_RANK)

    weights = {pair: weight * (1 - _VARYING_SHARE) for pair, weight in scale_weights(encoders, _SCALES).items()}
    weights[len(encoders[0].scales), len(encoders[1].scales)] = _VARYING_SHARE
    encode = partial(_residuals, encoders, regression, conditioners)
    (test,) = measure(tested, encode, [Hypothesis(0, 1, weights)], null)
    if isinstance(regression, LevelMeans):
        kind, degrees = "level means", float(regression.count)
        test.strata = regression.levels(data.sample) if data.whole else None
    else:
        leading = (own[0][0, :2].mean() for own in _by_variable(encoders, np.array([regression.degrees])))
        kind, degrees = "kernel ridge", float(min(leading))
    # Residuals are smaller than the errors they stand for, by the share of parameters fitted.
    test.shrinkage = 1 / (1 - min(degrees / data.n, 0.9))
    outcome = Family([test], null).outcome
    return conclude(
        "indep",
        data,
        outcome,
        method="conditional-hsic",
        hypothesis=f"{named(x)} is independent of {named(y)} given {named(given)}",
        effect=test.effect(),
        settings={
            **describe_features(features, [encoder.scales[0].describe() for encoder in encoders]),
            "regression": {"kind": kind, "degrees_of_freedom": degrees},
        },
        details=IndepDetails(varies_with_given=outcome.decision.scale == len(weights) - 1),
        picture=witness_picture(data, x, y, test, outcome.decision.scale),
    )
