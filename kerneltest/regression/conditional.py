"""Conditional independence of x and y given z: HSIC between the residuals of their features' regressions on z.

The --given columns z are called the conditioners. If they take few values (levels), the regression is each level's
mean, which is exact. Otherwise it is a ridge regression, which learns more while the test rejects, and whose error is
then measured and allowed for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from kerneltest.data.columns import CATEGORY, CLOCK, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Units
from kerneltest.data.units import KeyRanges
from kerneltest.designs.base import Design
from kerneltest.features.encoder import LINEAR, WHITENED, Encoder, Features
from kerneltest.features.fitting import fit_encoder
from kerneltest.inference.allowance import Residuals, with_allowance
from kerneltest.inference.evidence import Decision, Evidence, no_evidence
from kerneltest.regression.levels import MOST_LEVELS, LevelMeans, count_levels
from kerneltest.regression.residuals import SCALES, Model, ResidualEncoder, Scalings, is_continuous
from kerneltest.regression.timed import LevelsAndTime
from kerneltest.regression.tuning import Tuner, most_labels
from kerneltest.result import Inconclusive
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import CrossCovariance, Encode
from kerneltest.statistics.norms import Pair
from kerneltest.support.errors import InputError

# Each scale of a tested variable has at most this many features, and the conditioners have this many.
_RANK, _CONDITIONER_RANK = 20, 12
# Many sub-tests of more rows than this take too long to permute within levels.
_PERMUTED_ROWS = 1000
# Fewer rows cannot support a regression, or a mean for each value of a number.
FEWEST_ROWS = 20
# The combinations of several categories each get a mean if they have this many rows on average.
_ROWS_A_COMBINATION = 4
# Up to this many levels, a ridge regression can give each a trend of its own. More share one.
_TIMED_LEVELS = 20
# The regression is improved up to this many times. The first search finds what is behind the mean, and the next finds
# what is behind whatever then stands out.
_SEARCHES = 3
# Each search learns from this many pairs at most.
_PAIRS_A_SEARCH = 4
# The regression is improved, and its error allowed for, at p-values up to this many times the usual level. That covers
# --alpha 0.1.
_DOUBTFUL = 2
# A regression's parameters count as no more than this share of the rows, which widens the null tenfold.
_MOST_FITTED = 0.9


@dataclass(frozen=True)
class VariablePairs:
    """The variables, each a group of columns, and the pairs of them (as indices) to test for independence."""

    variables: Sequence[Sequence[str]]
    pairs: Sequence[Pair]
    # This is set only if the second variable of each pair says which of two tables a row is from. It gives each row its
    # unit, the group of rows that is resampled together.
    table_units: Units | None = None


def _discrete_levels(data: Dataset, given: Sequence[str]) -> LevelMeans | None:
    """Return the conditioners' levels if they take few enough values for a mean in each, or else None."""
    columns = [data.sample[name] for name in given]
    if not all(column.kind == CATEGORY or column.numeric for column in columns):
        return None
    rows_a_level = len(data.sample) / count_levels(data.sample, given)
    if any(column.numeric for column in columns):
        if rows_a_level < FEWEST_ROWS:
            return None
    elif rows_a_level < _ROWS_A_COMBINATION and sum(len(column.labels) for column in columns) <= most_labels(data.n):
        return None
    levels = LevelMeans.of(data, given)
    if not len(levels.keys):
        raise InputError("no two rows share their --given values, so none can be compared. Use fewer columns.")
    return levels


@dataclass(frozen=True)
class ConditionalMeasurement:
    """One pair's residual cross-covariance under one regression. A better regression may replace it."""

    test: CrossCovariance
    # The design of the residuals.
    design: Design
    encoders: Sequence[Encoder]
    # This returns the residual features of every variable, at any rows.
    encode: Encode
    # The description of the regression, for the result's settings.
    regression: dict[str, str | float]
    # This returns x's and y's sampled features under a rougher regression. Level means have no error to measure.
    rougher: Callable[[], Sequence[Features]] | None = None
    notes: Sequence[str] = ()
    _evidence: dict[NullSettings, Evidence] = field(default_factory=dict)

    @cached_property
    def fixed(self) -> list[str]:
        """The names of x or y, or both, if the conditioners leave nothing of them."""
        sides = zip(self.test.names, (self.test.x, self.test.y), self.encoders)
        return [
            name for name, side, encoder in sides if side.trace(0) <= 1e-12 * encoder.scales[0].features.variances[0]
        ]

    @property
    def all_notes(self) -> list[str]:
        fixed = (f"The given columns fix {name}, so given them it is independent of anything." for name in self.fixed)
        return [*self.notes, *fixed]

    def uncorrected_evidence(self, null: NullSettings) -> Evidence:
        """Return the evidence as it would be if the regression had no error."""
        if null not in self._evidence:
            self._evidence[null] = no_evidence() if self.fixed else self.design.test(self.test, null)
        return self._evidence[null]

    def usual_decision(self, null: NullSettings) -> Decision:
        """Return the uncorrected decision at the usual level, so that --alpha cannot change what is tried next."""
        return self.uncorrected_evidence(null.at_usual_level()).decide(null.usual_level)

    def is_doubtful(self, null: NullSettings) -> bool:
        """Whether the p-value is so small that the regression's error matters."""
        return self.usual_decision(null).pvalue <= _DOUBTFUL * null.usual_level

    def varies_with_given(self, decision: Decision) -> bool:
        """Whether the strongest evidence came from a scale that is multiplied by features of the conditioners."""
        return self.test.pairs[decision.scale][1] > len(self.encoders[1].scales)

    def evidence(self, null: NullSettings) -> Evidence:
        """Return the evidence, less the covariance that x and y may share because the regression missed it."""
        uncorrected = self.uncorrected_evidence(null)
        if not (self.rougher and self.is_doubtful(null)):
            return uncorrected
        corrected = self.design.test(with_allowance(self.test, self.rougher()), null)
        if corrected.pvalue <= uncorrected.pvalue:
            return uncorrected
        reason = (
            f"the regression's own error could explain the dependence that is left (p = {uncorrected.pvalue:.3g} "
            "without allowing for it). More rows would settle it."
        )
        return corrected.or_inconclusive(Inconclusive(reason, uncorrected.pvalue))


@dataclass(frozen=True)
class _Regressed:
    """Every pair's measurement under one ridge regression, with what a better one can learn from."""

    measurements: list[ConditionalMeasurement]
    # At the sampled rows, these are the continuous columns, scaled, and each variable's features before the regression.
    columns: dict[str, Array]
    features: Sequence[Sequence[Array]]
    # These are the sampled rows, with residuals in place of those columns.
    rows: Rows

    def targets(self, number: int, pair: Pair, names: Sequence[Sequence[str]], scale: int) -> list[Sequence[Array]]:
        """Return pairs of a function of x and one of y, at the sampled rows, whose regression decides a verdict.

        The witnesses are the functions that carry most of the dependence at this scale. Before them come the continuous
        columns whose residuals they follow most closely.
        """
        measurement = self.measurements[number]
        if measurement.test.pairs[scale][0] >= len(self.features[pair[0]]):
            # The scales that are multiplied by features of z are made of the first scale's features.
            scale = 0
        scales = measurement.test.pairs[scale]
        left, _, right = np.linalg.svd(measurement.test.matrices[scale], full_matrices=False)
        witnesses = [self.features[i][j] @ weights for i, j, weights in zip(pair, scales, (left[:, 0], right[0]))]
        columns = []
        for index, witness in zip(pair, witnesses):
            continuous = [name for name in names[index] if name in self.columns]
            nearest = max(continuous, key=lambda name: abs(witness @ self.rows[name].values), default="")
            columns.append(self.columns.get(nearest, witness))
        linear = scales == tuple(encoder.index[LINEAR] for encoder in measurement.encoders)
        return [columns] if linear or not self.columns else [columns, witnesses]


@dataclass(frozen=True)
class _ConditionalTests:
    """The tests of several pairs given the same conditioners. Each `by_` method measures every pair."""

    data: Dataset
    questions: VariablePairs
    conditioners: Encoder
    features: FeatureSettings
    design: Design
    null: NullSettings

    def _encoder(self, data: Dataset) -> ResidualEncoder:
        scales, most, questions = [pair[0] for pair in SCALES], self.features.rank or _RANK, self.questions
        encoders = [fit_encoder(data, columns, self.features, scales, most) for columns in questions.variables]
        # Values that are not ranked may be too extreme for single precision.
        dtype = float if data.whole or self.features.scale != "normal-scores" else np.float32
        multiplied = frozenset(pair[1] for pair in questions.pairs)
        return ResidualEncoder(encoders, self.conditioners, multiplied, bool(questions.table_units), dtype)

    def _measure(self, data: Dataset, encoder: ResidualEncoder, units: Units | None) -> list[CrossCovariance]:
        hypotheses = [encoder.hypothesis(*pair) for pair in self.questions.pairs]
        return self._residual_design(0).measure(data, encoder, hypotheses, self.null, units)

    @cached_property
    def _conditioner_features(self) -> Array:
        return self.conditioners(self.data.sample).rows(0)

    def _residual_design(self, fitted_share: float, strata: Array | None = None) -> Design:
        """Return the design of the residuals. `fitted_share` is the number of fitted parameters for each row."""
        residuals = Residuals(
            min(fitted_share, _MOST_FITTED), bool(self.questions.table_units), self._conditioner_features
        )
        return self.design.of_residuals(residuals, strata)

    def _scalings(self, fitted: Callable[[Scalings], Model]) -> Scalings | None:
        """Return the continuous columns' scalings, if there are any. `fitted` regresses some scaled columns."""
        sample = self.data.sample
        names = dict.fromkeys(name for variable in self.questions.variables for name in variable)
        if self.features.scale == "none" or not (continuous := [name for name in names if is_continuous(sample[name])]):
            return None
        return Scalings.choose(
            sample, continuous, lambda scalings: fitted(scalings).residuals(sample, scalings(sample))
        )

    def by_levels(self, levels: LevelMeans) -> list[ConditionalMeasurement]:
        """Measure each pair after subtracting each level's mean, and one curve in time if the rows have trends."""
        data, exchangeable = self.data, self.design.exchangeable
        timed = LevelsAndTime.of(data, levels) if CLOCK in data.sample.columns else None
        # The features of a level's effect plus a trend are not a sum of the two, so the columns are regressed first.
        if timed and (scalings := self._scalings(partial(timed.refit, data))):
            data = data.changed(partial(scalings.as_residuals, timed.refit(data, scalings)))
        encoder = self._encoder(data).fitted(data, timed or levels)
        squares = np.column_stack([np.sum(each.rows(0) ** 2, axis=1, dtype=float) for each in encoder(data.sample)])
        encoder = replace(encoder, level_weights=levels.weights(data.sample, squares))
        units = self.questions.table_units
        if exchangeable:
            units = partial(levels.units, units or KeyRanges.fit(data.sample))
        permuted = data.n <= _PERMUTED_ROWS or len(self.questions.pairs) == 1 or self.null.null == "permutation"
        strata = levels.strata(data.sample) if data.whole and permuted else None
        degrees = len(levels.keys) + data.n - levels.sizes.sum()
        note = f"Only the {int(levels.sizes.sum()):,} rows of the {MOST_LEVELS:,} largest levels were compared."
        return [
            ConditionalMeasurement(
                test,
                self._residual_design(levels.fitted_share(exchangeable), strata),
                [encoder.encoders[index] for index in pair],
                encoder,
                {"kind": "level means", "degrees_of_freedom": degrees},
                notes=[note] if len(levels.keys) == MOST_LEVELS else [],
            )
            for test, pair in zip(self._measure(data, encoder, units), self.questions.pairs)
        ]

    def by_regression(self, tuner: Tuner, data: Dataset) -> _Regressed:
        """Measure each pair on `data`, which is the table or its sample, after the tuner's present regressions."""
        sample, variables = data.sample, self.questions.variables
        scalings = self._scalings(lambda both: tuner.tune(both(sample)))
        prepare: Callable[[Rows], Rows] = _unchanged
        columns, degrees = {}, {}
        if scalings:
            curves = tuner.tune(numbers := scalings(sample))
            prepare = partial(scalings.as_residuals, curves.refit(data, scalings))
            data = data.changed(prepare)
            columns, degrees = dict(zip(scalings.names, numbers.T)), dict(zip(scalings.names, curves.degrees))
        encoder = self._encoder(data)
        regression = tuner.tune(features := encoder.features(data.sample))
        encoder = encoder.fitted(data, regression)
        # A variable's fit has the effective parameters of its columns' or of its two leading features', if more.
        parameters = [
            max(scales[0][:2].mean(), *(degrees.get(name, 0) for name in names))
            for scales, names in zip(encoder.by_variable(regression.degrees), variables)
        ]

        @cache
        def rougher() -> list[Features]:
            residuals = tuner.rougher(self.null.seed)
            rows = scalings.replaced(sample, residuals(scalings(sample))) if scalings else sample
            return encoder.with_more_scales(sample, residuals(encoder.features(rows)))

        measurements = []
        for test, pair in zip(self._measure(data, encoder, self.questions.table_units), self.questions.pairs):
            # The product of two residuals loses only what both fits take.
            shared = min(parameters[index] for index in pair)
            measurement = ConditionalMeasurement(
                test,
                self._residual_design(shared / data.n),
                [encoder.encoders[index] for index in pair],
                lambda rows: encoder(prepare(rows)),
                {"kind": "kernel ridge", "rules": len(tuner.unpenalised.rules), "degrees_of_freedom": shared},
                partial(_of_pair, rougher, pair),
            )
            measurements.append(measurement)
        return _Regressed(measurements, columns, encoder.by_variable(features), data.sample)

    def _improve(self, regressed: _Regressed, tuner: Tuner, always: bool) -> bool:
        """Let the tuner learn from the doubtful pairs, the strongest first, and return whether it did.

        With `always`, any pair counts as doubtful. A pair is skipped if both of its variables have been used already.
        """
        learned, seen, left = False, set[int](), _PAIRS_A_SEARCH
        decisions = [each.usual_decision(self.null) for each in regressed.measurements]
        for number in np.argsort([decision.pvalue for decision in decisions], kind="stable"):
            pair, measurement = self.questions.pairs[number], regressed.measurements[number]
            if left and (always or measurement.is_doubtful(self.null)) and not (measurement.fixed or seen >= {*pair}):
                targets = regressed.targets(number, pair, self.questions.variables, decisions[number].scale)
                learned |= any(any([tuner.learn(x), tuner.learn(y)]) for x, y in targets)
                seen, left = seen | {*pair}, left - 1
        return learned

    def by_improved_regression(self, tuner: Tuner) -> list[ConditionalMeasurement]:
        """Repeat `by_regression` while a pair is doubtful and the tuner learns something.

        A large table learns from its sample, and does so anyway, since all its rows may show what the sample does not.
        """
        data, sampled = self.data, self.data.sampled()
        regressed = self.by_regression(tuner, sampled)
        for search in range(_SEARCHES):
            if not self._improve(regressed, tuner, always=search == 0 and not data.whole):
                break
            regressed = self.by_regression(tuner, sampled)
        return (regressed if data.whole else self.by_regression(tuner, data)).measurements


def _unchanged(rows: Rows) -> Rows:
    return rows


def _of_pair(variables: Callable[[], list[Features]], pair: Pair) -> list[Features]:
    return [variables()[index] for index in pair]


def measure_given(
    data: Dataset,
    questions: VariablePairs,
    given: Sequence[str],
    features: FeatureSettings,
    design: Design,
    null: NullSettings,
    quick: bool = False,
) -> list[ConditionalMeasurement]:
    """Return a ConditionalMeasurement for each pair. Each variable is regressed once, however many pairs it is in.

    A `quick` regression learns nothing beyond its first candidates. It serves a search, and no verdict.
    """
    features.refuse("with --given", "exact")
    if data.n < FEWEST_ROWS:
        raise InputError(f"--given needs at least {FEWEST_ROWS} rows, and there are {data.n}.")
    levels = _discrete_levels(data, given)
    # Series with trends have their time in the column CLOCK. It joins the conditioners, unless they have many levels.
    many_levels = levels is not None and len(levels.keys) > min(most_labels(data.n), _TIMED_LEVELS)
    if CLOCK in data.sample.columns and not many_levels:
        given, levels = [*given, CLOCK], None
    conditioners = fit_encoder(
        data, given, replace(features, features="auto", rank=None, bandwidth="auto"), [WHITENED], _CONDITIONER_RANK
    )
    tests = _ConditionalTests(data, questions, conditioners, features, design, null)
    if levels:
        return tests.by_levels(levels)
    tuner = Tuner.of(data, given, features)
    return tests.by_regression(tuner, data).measurements if quick else tests.by_improved_regression(tuner)
