"""The test of innovations, which serves series, panels and maps alike.

An innovation is what is left of a feature once it is regressed on the same feature of the row's earlier neighbours.
However slowly two independent variables wander, the products of their innovations are nearly uncorrelated, so the signs
of short blocks can be flipped. This is Haugh's (1976) prewhitening, on kernel features.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.moments import Units
from kerneltest.data.units import group_sums
from kerneltest.features.encoder import Features
from kerneltest.inference.allowance import Residuals, with_allowance
from kerneltest.inference.choose import EFFECTIVE_ROWS, exchangeable_null
from kerneltest.inference.evidence import Evidence, under_all_nulls
from kerneltest.inference.flips import series_blocks, sign_flips
from kerneltest.inference.permutation import within_levels
from kerneltest.result import Inconclusive
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance, Encode, Hypothesis, measure
from kerneltest.statistics.norms import SquaredNorm

# A scale keeps about this many feature values in all, and between these numbers of features.
_CELLS, _FEWEST_FEATURES, _MOST_FEATURES = 1_000_000, 3, 16
# A feature that keeps less than this share of its variance is a function of the covariates, up to rounding.
_NOTHING_LEFT = 1e-8
# Above this p-value under sign flips, no second null could change the verdict at a usual level.
_PLAINLY_NULL = 0.2
# Signs are flipped in this many blocks. More would be too short for the innovations of smooth variables.
_BLOCKS = 24
# The null is widened for no more correlation between blocks than this, which doubles its variance. A real link whose
# strength varies would otherwise widen it without bound.
_MOST_CORRELATION = 1 / 3
# An effect of this size that is no finding rests on a few rows, and makes the verdict inconclusive.
_PLAIN_EFFECT = 0.5

# Given some rows, this returns the function from their features to what is left of them.
Filter = Callable[[Rows], Callable[[Array], Array]]


def without(covariates: Array, values: Array) -> Array:
    """Return the residuals of each column of `values` from a least-squares fit to the covariates."""
    inverse = np.linalg.pinv(covariates.T @ covariates, 1e-10, hermitian=True)
    return values - covariates @ (inverse @ (covariates.T @ values))


def innovations(values: Array, predictors: Sequence[Array]) -> Array:
    """Return the residuals of each column of `values` from a fit to the same column of each of the predictors."""
    if not predictors:
        return values
    # This is features by predictors by rows.
    stacked = np.stack([predictor.T for predictor in predictors], axis=1)
    grams = stacked @ stacked.swapaxes(1, 2)
    # A slight ridge settles predictors that are equal, or all zero.
    grams += (1e-12 * np.trace(grams, axis1=1, axis2=2)[:, None, None] + 1e-300) * np.eye(len(predictors))
    coefficients = np.linalg.solve(grams, stacked @ values.T[..., None])
    return values - (coefficients.swapaxes(1, 2) @ stacked)[:, 0].T


def _filtered(make: Filter, ranks: Sequence[Sequence[int]], encode: Encode, rows: Rows) -> list[Features]:
    """Return the leading features of x and of y after the filter. `ranks` says how many each of their scales keeps."""
    apply, filtered = make(rows), []
    for features, kept in zip(encode(rows), ranks):
        values = np.hstack([features.rows(scale, rank) for scale, rank in enumerate(kept)], dtype=float)
        left = apply(values - values.mean(axis=0))
        left *= np.mean(left**2, axis=0) > _NOTHING_LEFT * values.var(axis=0)
        filtered.append(Features(np.split(left, np.cumsum(kept)[:-1], axis=1)))
    return filtered


def filtered_test(test: CrossCovariance, make: Filter, units: Units) -> CrossCovariance:
    """Return the same sub-test on its features after a filter, with sums for these units.

    A large table is filtered block by block, each with a fit of its own.
    """
    data, encode = test.data, test.encode
    if data.whole or not encode:
        data = data.sampled()
        encode = lambda rows: [test.x.features, test.y.features]  # noqa: E731
    most = min(max(_CELLS // data.n, _FEWEST_FEATURES), _MOST_FEATURES)
    ranks = [
        [
            min(len(variances[test.statistic.compared]), most) * (scale in used)
            for scale, variances in enumerate(side.variances)
        ]
        for side, used in zip((test.x, test.y), zip(*test.pairs))
    ]
    if make not in test.filtered:
        # A statistic that needs more than the features' covariance gives way to their HSIC.
        statistic = test.statistic if test.statistic.compared == slice(None) else SquaredNorm()
        weights: dict[tuple[int, ...], float] = dict(zip(test.pairs, test.weights))
        hypothesis = Hypothesis(0, 1, weights, statistic, names=test.names)
        (test.filtered[make],) = measure(
            data, partial(_filtered, make, ranks, encode), [hypothesis], units, by_unit=True
        )
    filtered = test.filtered[make]
    if not test.rougher:
        return filtered
    # A regression's error is measured on what the filter leaves of it.
    rougher = _filtered(make, ranks, lambda rows: test.rougher, data.sample)
    return with_allowance(replace(filtered, sum_units=lambda: filtered.units), rougher)


def filtered_effect(test: CrossCovariance) -> float:
    """Return the largest effect under the filters that the sub-test has met, or its own if it has met none."""
    return max(each.effect() for each in test.filtered.values() or [test])


@dataclass(frozen=True)
class Blocks:
    """Groups of rows that lie close together. Signs are flipped by `units`, and rows permuted within `strata`."""

    units: Units
    strata: Units


def _error_inflation(test: CrossCovariance, filtered: CrossCovariance, make: Filter, residuals: Residuals) -> float:
    """Return the variance that a regression's errors add to the filtered statistic's, as a multiple of it.

    A regression absorbs some of x's noise and some of y's, in the same directions. The product of these two errors is
    the same in every block, so the flips cannot see it. An error's variance is the fitted share times its design
    effect. The filter shrinks it only as it shrinks the conditioners, which may be far less than it does the residuals.
    """
    z, unit = residuals.conditioners - residuals.conditioners.mean(axis=0), filtered.units.of_sample
    assert unit is not None
    left_of_z = make(test.data.sample)(z.astype(float)).var(axis=0) / (z.var(axis=0, dtype=float) + 1e-300)
    block, growths = unit * _BLOCKS // (unit.max() + 1), []
    for before, after, scale in zip(
        (test.x, test.y), (filtered.x, filtered.y), test.pairs[int(np.argmax(test.weights))]
    ):
        products = z * before.features.rows(scale, 1).astype(float)
        design_effects = np.sum(group_sums(products, block) ** 2, axis=0) / (np.sum(products**2, axis=0) + 1e-300)
        # For autoregressions, a design effect times the share that is left comes to between 1 and 2.
        error = min(2 * float(np.mean(design_effects * left_of_z)), 2)
        left = np.clip(after.trace(scale) / (before.trace(scale) or 1), 1e-6, 1)
        growths.append(max(error / left - 1, 1))
    return residuals.fitted_share * (math.prod(growths) - 1)


def innovation_evidence(
    test: CrossCovariance,
    make: Filter,
    blocks: Blocks,
    settings: NullSettings,
    inflation: float,
    residuals: Residuals | None,
) -> Evidence:
    """Return the evidence of the innovations under sign flips, whose variance is multiplied by `inflation`.

    Flips know only the products that occurred, so two rare values that never meet would pass for a finding. If few rows
    carry the statistic, it must therefore stand out among permutations of nearby rows too.
    """
    filtered = filtered_test(test, make, blocks.units)
    starts, correlation = series_blocks(filtered.units, settings.level, _BLOCKS, _BLOCKS)
    inflation += _error_inflation(test, filtered, make, residuals) if residuals else 0
    merged = starts, min(correlation, _MOST_CORRELATION)
    flips = sign_flips(filtered, settings, "innovations", inflation, blocks=merged)
    if flips.pvalue > settings.usual_level and filtered.effect() > _PLAIN_EFFECT:
        cause = f"{' and '.join(test.names)} move together, but in too few rows to rule out chance"
        return flips.or_inconclusive(Inconclusive(f"{cause}. Add rows."))
    if flips.pvalue > max(_PLAINLY_NULL, settings.level):
        return flips
    if all(filtered.effective_rows(scale) >= EFFECTIVE_ROWS for scale in filtered.varying_scales()):
        return flips
    plain, automatic = replace(filtered, allowance=0), replace(settings, null="auto")
    if filtered.data.whole:
        return under_all_nulls([flips, within_levels(plain, blocks.strata(test.data.sample), automatic)], flips.name)
    return under_all_nulls([flips, exchangeable_null(plain, automatic)], flips.name)
