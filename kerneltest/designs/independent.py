"""Rows that were drawn independently of each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset, Filter
from kerneltest.data.streams import row_uniforms, stream
from kerneltest.designs.base import Design
from kerneltest.inference.allowance import Residuals
from kerneltest.inference.choose import exchangeable_null
from kerneltest.inference.evidence import Evidence
from kerneltest.inference.flips import sign_flips
from kerneltest.inference.permutation import within_levels
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.simulation import PLAIN_MISFIT, simulation
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance
from kerneltest.statistics.discrepancy import Discrepancy
from kerneltest.statistics.subtest import Subtest
from kerneltest.support.errors import InputError


def _refuse_null(settings: NullSettings, *names: str) -> None:
    """Raise an InputError if --null has one of these values."""
    if settings.null in names:
        raise InputError(f"--null {settings.null} is not valid for these --given columns. Leave it out.")


def _not_among(positions: Array, rows: Rows) -> Array:
    return ~np.isin(rows.position, positions)


@dataclass(frozen=True)
class Independent(Design):
    """The design of independent rows, which may be permuted freely.

    A regression's residuals may not, as they differ in spread, so their signs are flipped.
    """

    name = "independent"
    exchangeable = True

    def of_residuals(self, residuals: Residuals, strata: Array | None = None) -> Design:
        return Independent(residuals) if strata is None else Strata(residuals, strata)

    def held_out(self, data: Dataset, fraction: float, most: int, seed: int) -> Filter:
        positions = data.sample.position
        if data.whole:
            order = stream(seed, "training rows").permutation(data.n)
        else:
            order = np.argsort(row_uniforms(positions, seed, "split"))
        return partial(_not_among, positions[order[: min(round(fraction * data.n), most)]])

    def design_effect(self, values: Array, rows: Rows) -> float:
        return 1.0

    def sums_by_unit(self, settings: NullSettings) -> bool:
        return settings.null == "bootstrap" or self.residuals is not None

    def flips(self, test: Subtest, settings: NullSettings, inflation: float = 1.0) -> Resampled:
        return sign_flips(test, settings, "bootstrap", inflation)

    def test(self, test: Subtest, settings: NullSettings) -> Evidence:
        """Return a sub-test's evidence under the null that suits it.

        A model's discrepancy is simulated where sign flips are inaccurate, unless they already show a plain misfit.
        """
        if not (isinstance(test, Discrepancy) and test.simulator) or settings.null == "bootstrap":
            return super().test(test, settings)
        if test.simulator.flips_are_close:
            rough = self.flips(test, settings.at_usual_level()).decide(settings.usual_level)
            if rough.statistic > PLAIN_MISFIT * rough.threshold:
                return self.flips(test, settings)
        return simulation(test, test.simulator, settings)

    def _shares_resamples(self, tests: Sequence[Subtest], settings: NullSettings) -> bool:
        # Each sub-test's limit is quicker than permuting them all, and a large table's sample cannot be permuted.
        first = tests[0]
        by_limits = isinstance(first, CrossCovariance) and (
            len(first.x.features) < first.n or settings.null == "asymptotic"
        )
        return not by_limits and super()._shares_resamples(tests, settings)

    def _comes_in_few_runs(self, test: CrossCovariance) -> bool:
        return False

    def _default_null(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        if not self.residuals:
            return exchangeable_null(test, settings)
        _refuse_null(settings, "asymptotic", "permutation")
        return self._bootstrap(test, settings)


@dataclass(frozen=True)
class Strata(Independent):
    """The design of residuals from the means of the --given levels.

    Rows are permuted within their level, which gives an exact test.
    """

    # This has each row's level.
    strata: Array = field(default_factory=lambda: np.empty(0), compare=False)

    def _default_null(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        _refuse_null(settings, "asymptotic")
        return within_levels(test, self.strata, settings)
