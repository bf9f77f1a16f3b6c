"""The base class of the designs, which say how a table's rows depend on each other.

The defaults suit any design whose rows fall into independent units, such as clusters or long blocks of a series. A
sub-test is one statistic at several scales (choices of kernel).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from kerneltest.data.columns import SOURCE, Array, Rows
from kerneltest.data.dataset import Dataset, Filter
from kerneltest.data.moments import Moments, Units
from kerneltest.data.streams import stream
from kerneltest.data.units import UNITS, KeyRanges, group_sums
from kerneltest.designs.trends import Trend, with_clock, without_trends
from kerneltest.inference.allowance import Residuals
from kerneltest.inference.choose import exchangeable_null
from kerneltest.inference.evidence import AnyOf, Evidence, markov_bound, under_all_nulls
from kerneltest.inference.family import Family
from kerneltest.inference.flips import few_units_carry
from kerneltest.inference.innovations import filtered_effect
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.runs import inflated_limit, too_few_co_occurrences
from kerneltest.result import Inconclusive
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance, Encode, Hypothesis, measure
from kerneltest.statistics.subtest import Subtest

# With fewer effective rows than this, sign flips take an empty cell of rare values for a finding.
_FEWEST_EFFECTIVE_ROWS = 5


def _outside_training(units: KeyRanges, training: Array, rows: Rows) -> Array:
    """Return which rows are held out, given a flag for each unit that says whether it is trained on."""
    return ~training[units(rows)]


def _unit_within_table(ranges: Sequence[KeyRanges], rows: Rows) -> Array:
    """Return each row's unit, with the second table's units numbered after the first's."""
    return np.where(rows[SOURCE].values, len(ranges[0].starts) + 1 + ranges[1](rows), ranges[0](rows))


def cut_apart(tables: Sequence[Dataset], counts: Sequence[int]) -> Units:
    """Return units that never span both tables. `counts` says into how many each table is cut."""
    return partial(_unit_within_table, [KeyRanges.fit(table.sample, count) for table, count in zip(tables, counts)])


@dataclass(frozen=True)
class Design:
    """How rows depend on each other: what to remove first, which rows form a unit, and how to resample.

    A subclass needs a `name`, and `flips` or a `_bootstrap` of its own. A method asks a design for what it needs,
    and never which one it is.
    """

    # A result reports this name in `settings["rows"]`.
    name: ClassVar[str]
    # If true, any order of the rows is as likely as any other, so they may be permuted or simulated one by one.
    exchangeable: ClassVar[bool] = False
    # If true, features must keep the distances between values, which ranks would even out.
    needs_distances: ClassVar[bool] = False
    # `design_effect` cuts the rows into this many units.
    units_for_means: ClassVar[int] = UNITS

    residuals: Residuals | None = None

    @property
    def inflation(self) -> float:
        """The factor by which the null's variance is widened, as residuals vary less than a regression's errors."""
        return 1 / (1 - self.residuals.fitted_share) if self.residuals else 1.0

    # These methods say what is removed before a test.

    def with_options(self, settings: NullSettings) -> "Design":
        """Return the design as --period and --lag shape it."""
        return self

    def effect(self, test: CrossCovariance) -> float:
        """Return the effect of a sub-test that has been tested, without what this design takes for no dependence."""
        return filtered_effect(test)

    def for_variables(self, sample: Rows, variables: Sequence[Sequence[str]]) -> "Design":
        """Return the design under which these variables are tested against each other."""
        return self

    def trend(self, sample: Rows, name: str) -> Trend | None:
        """Return the part of a column that another could share without being related to it."""
        return None

    def is_smooth(self, sample: Rows, name: str) -> bool:
        """Whether the column changes so smoothly that ranks would add more noise than its innovations have."""
        return False

    def with_trends(self, trends: Sequence[Sequence[Trend | None]]) -> tuple["Design", list[Trend]]:
        """Return the design for variables whose columns have these trends, and those trends that are to be removed."""
        return self, []

    def prepared(
        self, data: Dataset, variables: Sequence[Sequence[str]], conditional: bool
    ) -> tuple[Dataset, "Design", list[Trend]]:
        """Return the table to test, its design, and the trends that were removed.

        The --given columns may be a trend's cause, so a `conditional` test keeps it, and regresses on them and the time
        at once.
        """
        if len(variables) < 2:
            return data, self, []
        design, trends = self.with_trends([[self.trend(data.sample, name) for name in names] for names in variables])
        if conditional and any(trend.rises for trend in trends):
            data = data.changed(with_clock)
        elif trends and not conditional:
            data = data.changed(partial(without_trends, trends))
        smooth = frozenset(name for names in variables for name in names if self.is_smooth(data.sample, name))
        return replace(data, smooth=smooth), design, trends

    def of_residuals(self, residuals: Residuals, strata: Array | None = None) -> "Design":
        """Return the design of a regression's residuals. `strata` has each row's level, if it took out level means."""
        return replace(self, residuals=residuals)

    # These methods group the rows into units, and sum over them.

    def table_units(self, pooled: Dataset, tables: Sequence[Dataset]) -> Units:
        """Return the units of two tables. A small batch gets as many as a large reference."""
        return cut_apart(tables, [UNITS // 2] * 2)

    def too_few_units(self, tables: Sequence[Dataset], level: float) -> Inconclusive | None:
        """Return a reason for an inconclusive verdict if two tables have too few units to compare their residuals.

        It covers the cases that `flips` itself cannot see.
        """
        return None

    def held_out(self, data: Dataset, fraction: float, most: int, seed: int) -> Filter:
        """Return a filter for the rows to test on, which leaves this fraction to train on.

        About `most` rows would be enough for training. A unit stays whole, or the test would see what the training saw.
        """
        units = KeyRanges.fit(data.sample)
        count = len(units.starts) + 1
        return partial(_outside_training, units, self._training_order(count, seed) < fraction * count)

    def _training_order(self, units: int, seed: int) -> Array:
        """Return a rank for each unit. Those of lowest rank are trained on."""
        return stream(seed, "training rows").permutation(units)

    def design_effect(self, values: Array, rows: Rows) -> float:
        """Return how many times more the means of these columns vary than they would over independent rows."""
        centred = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
        unit = KeyRanges.fit(rows, self.units_for_means)(rows)
        n, counts = len(values), np.bincount(unit)
        sums = group_sums(centred, unit)
        # Centring on the overall mean leaves this share of the variance of the units' sums.
        share_left = max(float(1 - counts @ counts / n**2), 0.1)
        return max(float(np.mean(np.sum(sums**2, axis=0))) / n / share_left, 1.0)

    def sums_by_unit(self, settings: NullSettings) -> bool:
        """Whether the null distribution will need each unit's sums."""
        return True

    def measure(
        self,
        data: Dataset,
        encode: Encode,
        hypotheses: Sequence[Hypothesis],
        settings: NullSettings,
        units: Units | None = None,
        known: Moments | None = None,
    ) -> list[CrossCovariance]:
        """Return each hypothesis's cross-covariance, from one pass over the rows or from sums that are `known`."""
        return measure(data, encode, hypotheses, units, by_unit=self.sums_by_unit(settings), known=known)

    # These methods give a sub-test its null distribution.

    def flips(self, test: Subtest, settings: NullSettings, inflation: float = 1.0) -> Resampled:
        """Return the evidence when the signs of whole units are flipped, with the variance times `inflation`."""
        raise NotImplementedError

    def test(self, test: Subtest, settings: NullSettings) -> Evidence:
        """Return a sub-test's evidence under the null that suits it. docs/methods.md has the rules as a table."""
        if not isinstance(test, CrossCovariance):
            return self.flips(test, settings)
        if not test.varying_scales():
            return markov_bound(0.0, 0.0)
        if settings.null == "bootstrap":
            return self._bootstrap(test, settings)
        return self._default_null(test, settings)

    def test_any(self, tests: Sequence[Subtest], weights: Sequence[float], settings: NullSettings) -> Family | AnyOf:
        """Return the evidence that any sub-test's null is false: on shared resamples, or else by Bonferroni's bound."""
        shares = np.divide(weights, sum(weights)).tolist()
        if self._shares_resamples(tests, settings):
            scale_weights = np.concatenate([test.weights * share for test, share in zip(tests, shares)])
            joined = type(tests[0]).joined(tests, scale_weights)
            return Family(self.test(joined, settings), [len(test.weights) for test in tests], settings.alpha)
        parts = []
        for test, part_settings in zip(tests, map(settings.part, shares)):
            parts.append(self.test(test, part_settings))
            if isinstance(part_settings.resamples, int) and parts[-1].decide(part_settings.alpha).resamples:
                part_settings.require_enough_resamples(part_settings.resamples)
        return AnyOf(parts, shares)

    def _shares_resamples(self, tests: Sequence[Subtest], settings: NullSettings) -> bool:
        """Whether the sub-tests are to be joined and calibrated on the same resamples."""
        return type(tests[0]).fit_in_memory(tests)

    def _default_null(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        """Return the evidence of a cross-covariance, unless --null bootstrap was asked for."""
        return self._bootstrap(test, settings)

    def _weighted(self, test: Subtest) -> Subtest:
        """Return the sub-test with its units weighted as `flips` weighs them."""
        return test

    def _covariance_design_effect(self, test: CrossCovariance, scale: int) -> float:
        """Return how many times more a cross-covariance varies under the null than that of independent rows."""
        return 1.0

    def _compares_tables(self, test: CrossCovariance) -> bool:
        return test.two_sample or bool(self.residuals and self.residuals.of_table_label)

    def _comes_in_few_runs(self, test: CrossCovariance) -> bool:
        """Whether the values fill so few clusters or runs that sign flips alone would be misled."""
        # Between two tables, the change that is sought would pass for a long run.
        return not self._compares_tables(test) and too_few_co_occurrences(
            test, 0, self._covariance_design_effect(test, 0)
        )

    def _bootstrap(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        """Return the evidence under sign flips, and under a second null where rare values would mislead those.

        For values in few runs, the large-sample null must reject too, widened by the design effect. With few effective
        rows, so must the null for independent rows.
        """
        flips = self.flips(test, settings, self.inflation)
        scales = range(len(test.pairs))
        for_runs = []
        if self._comes_in_few_runs(test):
            design_effects = np.array([self._covariance_design_effect(test, scale) for scale in scales])
            for_runs = [inflated_limit(test, self._weighted(test), design_effects, settings)]
        if min(map(test.effective_rows, scales)) >= _FEWEST_EFFECTIVE_ROWS:
            return under_all_nulls([flips, *for_runs], flips.name) if for_runs else flips
        as_independent = exchangeable_null(replace(test, allowance=0), replace(settings, null="auto"))
        if not flips.why_inconclusive:
            deciding_scale = as_independent.decide(settings.alpha).scale
            if few_units_carry(test.units, deciding_scale, settings.level):
                cause = "the evidence lies in too few rows, blocks or clusters to weigh it"
                reason = Inconclusive(f"{cause}. Add rows, or merge rare values.", as_independent.pvalue)
                flips = replace(flips, why_inconclusive=reason)
        name = flips.name if settings.null == "bootstrap" or for_runs else ""
        return under_all_nulls([flips, as_independent, *for_runs], name)
