"""Regressing features on the conditioning columns, tuned by leave-one-out error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments, sum_moments
from kerneltest.data.streams import stream
from kerneltest.errors import InputError
from kerneltest.features.coordinates import Coordinates, Pool, fingerprint
from kerneltest.features.kernels import Gaussian, Quadratic
from kerneltest.features.lowrank import FeatureMap, fit_features
from kerneltest.features.points import Points
from kerneltest.settings import FeatureSettings

Targets = Callable[[Rows], Array]
# Bandwidths tried, as fractions of the median distance, and of each column's own spread.
_FRACTIONS = (4, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_COLUMN_FRACTIONS = (1, 1 / 2, 1 / 4)
# From interpolating to leaving the trend alone.
_RIDGES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, 1e4])
# Enough rows to choose between the candidates.
_TUNING_ROWS = 5000
# Their design matrix takes about 80 MB.
_BLOCK_ROWS = 8192
# Each category is a column of the design.
_MOST_LEVELS = 1000


@dataclass(frozen=True)
class Basis:
    """Kernel features of all the conditioners, and perhaps of each numeric one alone."""

    joint: FeatureMap
    alone: Sequence[FeatureMap] = ()

    def _parts(self, points: Points) -> list[tuple[FeatureMap, Points]]:
        return [
            (self.joint, points),
            *((one, Points.of(points.numeric[:, [i]])) for i, one in enumerate(self.alone)),
        ]

    def __call__(self, points: Points) -> Array:
        return np.hstack([features(own) for features, own in self._parts(points)])

    def predict(self, points: Points, coefficients: Array) -> Array:
        """The features times the coefficients, without forming the features."""
        total = np.zeros((len(points), coefficients.shape[1]))
        for features, own in self._parts(points):
            weights, coefficients = np.vsplit(coefficients, [len(features.offset)])
            total += replace(features, projection=features.projection @ weights, offset=features.offset @ weights)(own)
        return total


@dataclass(frozen=True)
class Fit:
    """Some target columns' coefficients on the trend and one basis."""

    basis: Basis
    targets: Array
    ridges: Array
    coefficients: Array


@dataclass(frozen=True)
class Regression:
    coordinates: Coordinates
    linear_columns: int
    fits: Sequence[Fit] = ()
    # Effective number of parameters for each target.
    degrees: Sequence[float] = ()

    def trend(self, points: Points) -> Array:
        """The part that is never shrunk: a mean for each category and a slope for each number."""
        categories = zip(points.codes.T, self.coordinates.categories.values())
        levels = [codes[:, None] == np.arange(1, len(labels)) for codes, labels in categories]
        return np.hstack([np.ones((len(points), 1)), points.numeric[:, : self.linear_columns], *levels])

    def residuals(self, rows: Rows, targets: Array) -> Array:
        residuals = targets.astype(float)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            points = self.coordinates.points(rows.take(block))
            trend = self.trend(points)
            for fit in self.fits:
                linear, curved = np.vsplit(fit.coefficients, [trend.shape[1]])
                residuals[block, fit.targets] -= trend @ linear + fit.basis.predict(points, curved)
        return residuals

    def refit(self, data: Dataset, targets: Targets) -> "Regression":
        """The tuned regressions on every row, so that their error shrinks as the test's resolution grows."""
        sums = sum_moments(data, partial(self._add_equations, targets), _BLOCK_ROWS, label="Regressing").arrays
        free = self.trend(self.coordinates.points(data.sample.take(slice(1)))).shape[1]
        fits = [
            replace(fit, coefficients=_solve(sums["gram", i], sums["moments", i], fit.ridges, free))
            for i, fit in enumerate(self.fits)
        ]
        return replace(self, fits=fits)

    def _add_equations(self, targets: Targets, sums: Moments, rows: Rows, unit: Array) -> None:
        points, values = self.coordinates.points(rows), targets(rows)
        for index, fit in enumerate(self.fits):
            design = np.hstack([self.trend(points), fit.basis(points)])
            sums.add(("gram", index), design.T @ design)
            sums.add(("moments", index), design.T @ values[:, fit.targets])


def _solve(gram: Array, moments: Array, ridges: Array, free: int) -> Array:
    """Ridge coefficients with the first `free` columns unpenalised."""
    coefficients = np.empty_like(moments)
    for ridge in np.unique(ridges):
        penalty = np.where(np.arange(len(gram)) < free, 1e-11 * gram[0, 0], ridge)
        coefficients[:, ridges == ridge] = np.linalg.solve(gram + np.diag(penalty), moments[:, ridges == ridge])
    return coefficients


class Tuner:
    """Candidate bases with their spectra, which give every ridge's leave-one-out error at once."""

    def __init__(self, data: Dataset, names: Sequence[str], settings: FeatureSettings) -> None:
        self.whole = data.whole
        self.coordinates = Coordinates.fit(data, names, settings).smoothed(data.sample)
        levels, most_levels = (
            sum(map(len, self.coordinates.categories.values())),
            min(max(data.n // 4, 4), _MOST_LEVELS),
        )
        if levels > most_levels:
            raise InputError(
                f"--given has {levels:,} categories beside its other columns; these rows allow {most_levels:,}. "
                "Merge rare categories, or give the categories alone."
            )
        rng = stream(settings.seed, "regression", fingerprint(data.sample, names))
        pool = Pool.draw(data.sample, self.coordinates, rng)
        self.tuning_rows = np.sort(rng.permutation(len(data.sample))[:_TUNING_ROWS])
        points = self.coordinates.points(data.sample.take(self.tuning_rows))
        self.blank = Regression(self.coordinates, min(points.numeric.shape[1], len(points) // 5))
        directions, sizes, _ = np.linalg.svd(self.blank.trend(points), full_matrices=False)
        self.trend_basis = directions[:, sizes > 1e-8 * sizes[0]]
        most = int(np.clip(4 * data.n**0.5, 100, 400))
        self.candidates = [
            (basis, *self._spectrum(basis(points))) for basis in _bases(self.coordinates, pool, most, rng)
        ]

    def _detrended(self, values: Array) -> Array:
        return values - self.trend_basis @ (self.trend_basis.T @ values)

    def _spectrum(self, features: Array) -> tuple[Array, Array]:
        features = self._detrended(features)
        values, vectors = np.linalg.eigh(features.T @ features)
        kept = values > 1e-9
        return values[kept], features @ (vectors[:, kept] / np.sqrt(values[kept]))

    def tune(self, targets: Array) -> Regression:
        """A bandwidth and a ridge for each target column. Call `refit` for the coefficients."""
        detrended = self._detrended(targets[self.tuning_rows])
        own_weight = np.sum(self.trend_basis**2, axis=1)
        errors = np.empty((len(self.candidates), len(_RIDGES), targets.shape[1]))
        degrees = np.empty(errors.shape[:2])
        for index, (_, values, directions) in enumerate(self.candidates):
            shrinkage = values[:, None] / (values[:, None] + _RIDGES)
            leverage = np.minimum(own_weight[:, None] + directions**2 @ shrinkage, 1 - 1e-6)
            loadings = directions.T @ detrended
            for step in range(len(_RIDGES)):
                residuals = detrended - directions @ (shrinkage[:, [step]] * loadings)
                errors[index, step] = (1 - leverage[:, step]) ** -2 @ residuals**2
            degrees[index] = leverage.sum(axis=0)
        if not self.whole:
            # Each basis costs a pass over every row, so a large table keeps the two that serve best together.
            relative = errors.min(axis=1) / (errors.min(axis=(0, 1)) + 1e-300)
            pair_errors = np.minimum(relative[:, None], relative).sum(axis=2)
            kept = np.unravel_index(pair_errors.argmin(), pair_errors.shape)
            errors[np.setdiff1d(np.arange(len(errors)), kept)] = np.inf
        chosen, steps = np.divmod(errors.reshape(-1, targets.shape[1]).argmin(axis=0), len(_RIDGES))
        fits = [
            Fit(
                self.candidates[index][0],
                np.flatnonzero(chosen == index),
                _RIDGES[steps[chosen == index]],
                np.empty(0),
            )
            for index in np.unique(chosen)
        ]
        return replace(self.blank, fits=fits, degrees=list(degrees[chosen, steps]))


def _bases(coordinates: Coordinates, pool: Pool, most: int, rng: np.random.Generator) -> list[Basis]:
    points = coordinates.points(pool.rows)
    distances = pool.distances(points)
    median = pool.median(points, distances)

    def features(own: Points, bandwidth: float, rank: int) -> FeatureMap:
        return fit_features(Gaussian(bandwidth=bandwidth), own, pool.weights, "cholesky", 1e-7, rank, rng)[0]

    def resolvable(fraction: float) -> bool:
        return fraction >= 1 / 2 or np.mean(np.exp(-distances / (fraction * median) ** 2)) * most >= 1

    joint = {fraction: features(points, fraction * median, most) for fraction in filter(resolvable, _FRACTIONS)}
    bases = [Basis(one) for one in joint.values()]
    width = points.numeric.shape[1]
    if 1 <= width <= 30 and len(coordinates.names) > 1:
        # Many conditioners leave no near neighbours, but their effects often just add up, or multiply in pairs.
        products = fit_features(Quadratic(), points, pool.weights, "cholesky", 1e-7, most, rng)[0]
        beside = [
            base.rescaled(np.full(min(len(base.offset), kept), factor))
            for base, kept, factor in ((joint[1], most // 2, 0.5), (products, most, 0.3))
        ]
        for fraction in _COLUMN_FRACTIONS:
            columns = [Points.of(points.numeric[:, [axis]]) for axis in range(width)]
            alone = [features(one, fraction * (one.numeric.std() or 1), max(8, 2 * most // width)) for one in columns]
            bases += [Basis(base, alone) for base in beside]
    return bases


@dataclass(frozen=True)
class LevelMeans:
    """The regression on conditioners that take few values: each level's own mean."""

    names: Sequence[str]
    # For each conditioner, the values it takes, and the codes of the levels seen so far.
    values: Sequence[Array]
    seen: Sequence[Array]
    means: Array

    @classmethod
    def of(cls, sample: Rows, names: Sequence[str]) -> "LevelMeans":
        values, seen, codes = [], [], np.zeros(len(sample), np.int64)
        for name in names:
            distinct, own = np.unique(sample[name].values, return_inverse=True)
            combined, codes = np.unique(codes * len(distinct) + own, return_inverse=True)
            values.append(distinct)
            seen.append(combined)
        return cls(names, values, seen, np.empty(0))

    @property
    def count(self) -> int:
        return len(self.seen[-1])

    def levels(self, rows: Rows) -> Array:
        """`count` for a level that the sample did not hold."""
        codes, known = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
        for name, values, seen in zip(self.names, self.values, self.seen):
            own = np.minimum(np.searchsorted(values, rows[name].values), len(values) - 1)
            combined = codes * len(values) + own
            codes = np.minimum(np.searchsorted(seen, combined), len(seen) - 1)
            known &= (values[own] == rows[name].values) & (seen[codes] == combined)
        return np.where(known, codes, self.count)

    def residuals(self, rows: Rows, targets: Array) -> Array:
        levels = self.levels(rows)
        return (targets - self.means[levels]) * (levels < self.count)[:, None]

    def refit(self, data: Dataset, targets: Targets) -> "LevelMeans":
        totals = data.sum(partial(self._totals, targets), "Regressing")
        return replace(self, means=totals[:, 1:] / np.maximum(totals[:, :1], 1))

    def _totals(self, targets: Targets, rows: Rows) -> Array:
        levels = self.levels(rows)
        columns = [np.ones(len(rows)), *targets(rows).T]
        return np.column_stack([np.bincount(levels, column, self.count + 1) for column in columns])
