"""Conditional independence: HSIC of features with their regression on the conditioners removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneltest.data.columns import CATEGORY, NUMBER, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.units import KeyRanges
from kerneltest.errors import InputError
from kerneltest.features.coordinates import Coordinates
from kerneltest.features.encoder import LINEAR, WHITENED, Encoder, Features, ScaleWeights, scale_weights
from kerneltest.features.fitting import fit_encoder
from kerneltest.features.lowrank import row_products
from kerneltest.methods.indep.details import IndepDetails, witness_picture
from kerneltest.methods.indep.levels import MOST_LEVELS, LevelMeans, count_levels
from kerneltest.methods.indep.regression import Regression
from kerneltest.methods.indep.tuning import Tuner
from kerneltest.methods.outcome import conclude, describe_features, named
from kerneltest.nulls.family import decide
from kerneltest.nulls.pvalues import Decision
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import CrossCovariance, Hypothesis, measure

# Every feature costs a regression, so there are fewer scales and features than without conditioners.
_SCALES: ScaleWeights = {(1, 1): 2, (LINEAR, LINEAR): 5, (WHITENED, WHITENED): 2, (1 / 4, 1 / 4): 1}
_RANK, _VARYING_RANK, _CONDITIONER_RANK = 20, 5, 12
# The share of the level for dependence whose form changes with the conditioners.
_VARYING_SHARE = 0.2
# Fewer rows cannot support a regression, or a mean for each value of a number.
_FEWEST_ROWS = 20
# A number with more values than this is better served by a curve than by their means.
_MOST_VALUES = 200
# The first search for rules finds those behind the mean, and the next those behind whatever then stands out.
_SEARCHES = 3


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
    matrices = np.split(matrix, np.cumsum(ranks)[:-1], axis=-1)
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
    if not all(column.kind == CATEGORY for column in columns):
        few = min(len(data.sample) / _FEWEST_ROWS, _MOST_VALUES)
        if not all(c.kind == CATEGORY or c.numeric for c in columns) or count_levels(data.sample, given) > few:
            return None
    levels = LevelMeans.of(data, given)
    if not len(levels.keys):
        raise InputError("no two rows share their --given values, so none can be compared. Use fewer columns.")
    return levels


def _continuous(column: Column) -> bool:
    """Subtracting a curve from heavy ties would put the conditioners into them."""
    counts = np.unique(column.values, return_counts=True)[1] if column.numeric else np.zeros(1)
    return len(counts) >= 20 and counts.max() <= 0.1 * len(column.values)


@dataclass(frozen=True)
class _Attempt:
    test: CrossCovariance
    decision: Decision
    encoders: Sequence[Encoder]
    # Pairs of a function of x and one of y, at the sampled rows, whose regression decides the verdict.
    targets: Sequence[tuple[Array, Array]] = ()
    # For each scale, how much of the root of its statistic the regression's own error could explain.
    allowances: Sequence[float] = ()
    degrees: float = 0.0


@dataclass(frozen=True)
class _Conditional:
    data: Dataset
    variables: Sequence[Sequence[str]]
    conditioners: Encoder
    features: FeatureSettings
    null: NullSettings

    def _encoders(self, data: Dataset) -> list[Encoder]:
        names, most = [pair[0] for pair in _SCALES], self.features.rank or _RANK
        return [fit_encoder(data, columns, self.features, names, most) for columns in self.variables]

    def _measure(
        self,
        data: Dataset,
        encoders: Sequence[Encoder],
        model: Regression | LevelMeans,
        fitted: float,
        units: partial | None = None,
    ) -> CrossCovariance:
        weights = {pair: weight * (1 - _VARYING_SHARE) for pair, weight in scale_weights(encoders, _SCALES).items()}
        weights[len(encoders[0].scales), len(encoders[1].scales)] = _VARYING_SHARE
        encode = partial(_residuals, encoders, model.refit(data, partial(_all_features, encoders)), self.conditioners)
        (test,) = measure(data, encode, [Hypothesis(0, 1, weights)], self.null, units, units_needed=True)
        # Residuals are smaller than the errors they stand for, by the share of parameters fitted.
        return replace(test, shrinkage=1 / (1 - min(fitted, 0.9)))

    def by_levels(self, levels: LevelMeans) -> _Attempt:
        data, encoders, separate = self.data, self._encoders(self.data), self.null.rows == "independent"
        units = partial(levels.units, KeyRanges.fit(data.sample)) if separate else None
        test = self._measure(data, encoders, levels, levels.fitted_share(separate), units)
        test.strata = levels.strata(data.sample) if data.whole else None
        return _Attempt(test, decide(test, self.null), encoders, degrees=len(levels.keys) + data.n - levels.sizes.sum())

    def by_regression(self, tuner: Tuner) -> _Attempt:
        data, sample = self.data, self.data.sample
        names = [name for columns in self.variables for name in columns if _continuous(sample[name])]
        columns: dict[str, tuple[Array, float]] = {}
        if names and self.features.scale != "none":
            # A strong confounder would otherwise set the bandwidth, and hide what is left.
            coordinates = Coordinates.fit(data, names, self.features).smoothed(sample)
            curves = tuner.tune(values := _numbers(coordinates, sample))
            columns = dict(zip(names, zip(values.T, curves.errors)))
            data = data.changed(partial(_detrended, coordinates, curves.refit(data, partial(_numbers, coordinates))))
        for name in (name for name in columns if data.sample[name].values.std() < 1e-6):
            raise InputError(f"column {name!r} is fixed by the --given columns, so nothing of it is left to test.")
        encoders = self._encoders(data)
        regression = tuner.tune(values := _all_features(encoders, data.sample))
        degrees = min(own[0][:2].mean() for own in _by_variable(encoders, np.array(regression.degrees)))
        test = self._measure(data, encoders, regression, degrees / data.n)
        decision = decide(test, self.null)

        # The last scale is made of the first one's features.
        strongest = decision.scale % (len(test.pairs) - 1)
        directions = [_leading_directions(matrix) for matrix in test.matrices]
        targets, sizes = [], []
        for side, marginal in enumerate((test.x, test.y)):
            own = [name for name in self.variables[side] if name in columns]
            witness = _by_variable(encoders, values)[side][test.pairs[strongest][side]] @ directions[strongest][side]
            nearest = sorted(own, key=lambda name: -abs(witness @ data.sample[name].values))[:1]
            targets.append([columns[nearest[0]][0] if nearest else witness, witness])
            errors = _by_variable(encoders, np.array(regression.errors))[side]
            for pair, direction in zip(test.pairs, (both[side] for both in directions)):
                error = direction**2 @ errors[pair[side]] if pair[side] < len(errors) else errors[0][0]
                variance = direction @ marginal.covariance(pair[side]) @ direction
                sizes.append(variance * min(error + sum(columns[name][1] for name in nearest), 1))
        linear = test.pairs[strongest] == tuple(encoder.index[LINEAR] for encoder in encoders)
        pairs = list(zip(*targets))[: 1 if linear or not columns else 2]
        allowances = np.sqrt(np.reshape(sizes, (2, -1)).prod(axis=0))
        return _Attempt(test, decision, encoders, pairs, list(allowances), degrees)


def _leading_directions(matrix: Array) -> tuple[Array, Array]:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left[:, 0], right[0]


def _allowing_for_error(attempt: _Attempt, null: NullSettings) -> Decision:
    """x and y may share what the regression missed. A rejection has to stand without that much."""
    allowances, decision = np.array(attempt.allowances), attempt.decision
    # An error that alone could pass the threshold is also a rough estimate, so it counts up to threefold.
    caution = min(1 + allowances[decision.scale] / np.sqrt(max(decision.threshold, 1e-300)), 3)
    found = decide(replace(attempt.test, allowance=caution * allowances), null)
    doubt = (
        f"the regression's own error could explain the dependence that is left (p = {decision.pvalue:.3g} "
        "without allowing for it). Use fewer --given columns, or more rows."
    )
    return (
        replace(found, doubt=doubt if decision.pvalue <= null.level else "")
        if found.pvalue > decision.pvalue
        else decision
    )


def _learning(conditional: _Conditional, tuner: Tuner) -> tuple[_Attempt, int]:
    """Rules and directions are looked for only while the test rejects."""
    null, attempts = conditional.null, [conditional.by_regression(tuner)]
    while attempts[-1].decision.pvalue <= null.alpha and len(attempts) <= _SEARCHES:
        if not any(tuner.learn(*pair) for pair in attempts[-1].targets):
            break
        attempts.append(conditional.by_regression(tuner))
    last = attempts[-1]
    decision = _allowing_for_error(last, null) if last.decision.pvalue <= null.alpha else last.decision
    return replace(last, decision=decision), len(tuner.rules)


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
    conditioners = fit_encoder(data, given, replace(features, features="auto", rank=None), [], _CONDITIONER_RANK)
    problem, notes = _Conditional(data, [x, y], conditioners, features, null), []
    if levels := _few_valued(data, given):
        attempt, regression = problem.by_levels(levels), dict[str, str | int](kind="level means")
        if len(levels.keys) == MOST_LEVELS:
            notes = [f"Only the {int(levels.sizes.sum()):,} rows of the {MOST_LEVELS:,} largest levels were compared."]
    else:
        attempt, rules = _learning(problem, Tuner(data, given, features))
        regression = {"kind": "kernel ridge", "rules": rules}
    test, decision = attempt.test, attempt.decision
    return conclude(
        "indep",
        replace(data, notes=[*data.notes, *notes]),
        decision,
        null,
        method="conditional-hsic",
        hypothesis=f"{named(x)} is independent of {named(y)} given {named(given)}",
        effect=test.effect(),
        settings={
            **describe_features(features, [encoder.scales[0].describe() for encoder in attempt.encoders]),
            "regression": {**regression, "degrees_of_freedom": attempt.degrees},
        },
        details=IndepDetails(varies_with_given=decision.scale == len(test.pairs) - 1),
        picture=witness_picture(data, x, y, test, decision.scale),
    )
