"""Corrections for values that come in runs, which means that they lie in a few clusters or a few blocks of a series.

Two such values may by chance never occur together. Every unit (cluster or block) that has one of them then shows the
same negative association. Sign flips (the wild bootstrap) know only the associations that occurred, so they reject
falsely. Each variable's own distribution over the units says how far the association could have varied. That gives a
design effect: the variance of the cross-covariance under the null, over what it would be for independent rows.
"""

from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.units import UNITS
from kerneltest.inference.clusters import capped
from kerneltest.inference.evidence import Amended, Evidence
from kerneltest.inference.limit import limit
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance
from kerneltest.statistics.subtest import Subtest

# If two values' runs are expected to coincide this many times, sign flips see enough of those events.
_CO_OCCURRENCES = 20
# With a smaller design effect, the rows are as good as independent.
_LEAST_DESIGN_EFFECT = 1.5


def _unit_means(test: CrossCovariance, scale: int) -> list[Array]:
    """Return each unit's mean features, for x and for y, scaled so that a row's have a total variance of 1."""
    sides = zip((test.x, test.y), (test.units.x, test.units.y), test.pairs[scale])
    compared = test.statistic.compared
    return [
        totals[index][:, compared] / test.units.rows[:, None] / np.sqrt(marginal.variances[index][compared].sum() or 1)
        for marginal, totals, index in sides
    ]


def cluster_design_effect(test: CrossCovariance, scale: int) -> float:
    """Return the design effect of a cross-covariance over clusters."""
    rows, weights = test.units.rows, capped(test.units.rows)
    shares = weights / weights.sum()
    variances = [shares**2 @ np.sum((means - shares @ means) ** 2, axis=1) for means in _unit_means(test, scale)]
    # A weighted mean has the least variance if rows are independent, and the most if a cluster's rows are all equal.
    least, most = np.sum(shares**2 / rows), np.sum(shares**2)
    x, y = np.clip(variances, least, most)
    if len(rows) < UNITS and most > least:
        # Each unit is one cluster, and the intraclass correlations of x and y multiply.
        return float(test.n * (least + (x - least) * (y - least) / (most - least)))
    # Where a unit may hold several clusters, the product is no more correlated than either factor.
    return float(test.n * min(x, y))


def _long_run_variance(means: Array, rows: Array) -> float:
    """Return the long-run variance per row, given the units' means and their numbers of rows.

    It comes from the differences between neighbouring units, which a trend or a lasting change hardly moves.
    """
    estimates = np.sum(np.diff(means, axis=0) ** 2, axis=1) / (1 / rows[1:] + 1 / rows[:-1])
    return float(np.average(estimates, weights=np.minimum(rows[1:], rows[:-1]))) if len(estimates) else 0.0


def too_few_co_occurrences(test: CrossCovariance, scale: int, design_effect: float) -> bool:
    """Whether the values come in runs, and in so few that sign flips would too seldom see them coincide."""
    return design_effect > _LEAST_DESIGN_EFFECT and test.effective_rows(scale) < _CO_OCCURRENCES * design_effect


def variance_floors(test: CrossCovariance) -> Array:
    """Return the least variance that sign flips must have at each scale, in a two-sample test of a series.

    One table may by chance hold no run of a value. Scales without such values get 0. The sub-tests share their flips,
    so the flips are widened to these floors, in place of running `inflated_limit` beside them.
    """
    floors, rows = np.zeros(len(test.pairs)), test.units.rows
    for scale, (i, j) in enumerate(test.pairs):
        variance = _long_run_variance(test.units.x[i] / rows[:, None], rows)
        if too_few_co_occurrences(test, scale, variance / (test.x.trace(i) or 1)):
            floors[scale] = variance * np.sum(test.units.y[j] ** 2 / rows[:, None]) / test.n**2
    return floors


def inflated_limit(test: CrossCovariance, weighted: Subtest, design_effects: Array, settings: NullSettings) -> Evidence:
    """Return the evidence under the large-sample null for independent rows, widened by each scale's design effect.

    This null rejects falsely where rare values coincide once by chance, which sign flips do not, so both must reject.
    `weighted` is the same sub-test with its units weighted as the flips weigh them, and its statistic is reported.
    """
    statistic = test.statistic
    # The statistic is computed without studentising, since the limit assumes the variance under independence.
    crosses = (part.sum(axis=0) for part in weighted.units.parts)
    observed = np.array([statistic.flipped_value(cross[None], np.zeros_like(cross))[0] for cross in crosses])
    # It grows as the power `degree` of the cross-covariance, so this undoes the design effect.
    deflated = observed / design_effects ** (statistic.degree / 2)
    factors = np.divide(weighted.observed, deflated, out=np.ones(len(deflated)), where=deflated > 0)
    evidence = limit(replace(test, observed=deflated, allowance=0), test.varying_scales(), settings)
    # The statistic and its threshold are scaled back for the report.
    return Amended(evidence, None, rescale=lambda decision: float(factors[decision.scale]))
