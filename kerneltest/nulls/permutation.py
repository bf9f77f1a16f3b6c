"""Permutation nulls: of all rows, of the rows inside each level, or of whole clusters."""

import math

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.errors import InputError
from kerneltest.nulls.pvalues import Resampled
from kerneltest.nulls.routes import Route, ordered_route
from kerneltest.nulls.stopping import resample
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance


def permutations(test: CrossCovariance, route: Route, settings: NullSettings, name: str = "permutation") -> Resampled:
    return resample(Resampled.of(test, name), route.sampler(settings.seed), settings)


def within_levels(test: CrossCovariance, strata: Array, settings: NullSettings) -> Resampled:
    grouped = np.argsort(strata, kind="stable")

    def orders(rng: np.random.Generator, numbers: range) -> Array:
        drawn = np.empty((len(numbers), len(strata)), int)
        drawn[:, grouped] = np.argsort(strata + 0.5 * rng.random((len(numbers), len(strata))), axis=1)
        return drawn

    route = ordered_route(test.x.features.all_rows(), test.y.features.all_rows(), test.pairs, test.statistic, orders)
    return permutations(test, route, settings, "permutation-within-levels")


def current_rows(test: CrossCovariance) -> Array:
    """Each unit's rows from the second of two tables, recovered from its sum of the label's contrast."""
    reference, current = test.y.matrices[0][:, 0]
    return np.round((test.units.y[0][:, 0] - reference * test.units.rows) / (current - reference))


def cluster_permutations(test: CrossCovariance, settings: NullSettings) -> Resampled:
    """Whole clusters change table. Unlike sign flips, this can find one odd day among many."""
    rows, totals, in_current = test.units.rows, test.units.x, current_rows(test) > 0
    count, chosen = len(rows), int(in_current.sum())
    # With equal numbers, swapping the two tables gives the same statistic.
    if (2 if 2 * chosen == count else 1) / math.comb(count, chosen) > settings.level:
        raise InputError(
            f"{count - chosen} and {chosen} clusters are too few to show anything at level {settings.level:.3g}. "
            "Use more clusters in the reference, or a finer --group column."
        )

    def draw(numbers: range) -> Array:
        rng = stream(settings.seed, "cluster labels", numbers.start)
        labels = rng.permuted(np.tile(in_current, (len(numbers), 1)), axis=1) * 1.0
        sizes = (labels @ rows)[:, None]
        contrast = labels / sizes - (1 - labels) / (test.n - sizes)
        return np.column_stack([np.sum((contrast @ totals[i]) ** 2, axis=1) for i, _ in test.pairs])

    return resample(Resampled.of(test, "cluster-permutation"), draw, settings)
