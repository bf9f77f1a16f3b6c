"""Choosing NFSIC's locations and bandwidths on training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.features.kernels import Gaussian
from kerneltest.features.lowrank import Landmarks, weighted_draws
from kerneltest.features.points import Points, median_distance, pair_distances, squared_distances
from kerneltest.statistics.nfsic import nfsic_with_gradients

# Bandwidths screened, as fractions of the median distance: steps of √2 where fine structure lies.
_FRACTIONS = (2, 1, 0.5, 0.35, 0.25, 0.177, 0.125, 0.088, 0.0625, 0.04)
# Every candidate of x meets every one of y, so the screen's cost is the square of these.
_CANDIDATES, _LINE_CANDIDATES = 256, 64
# The screen starts near a peak, so a short and heavily regularised ascent only polishes it, and cannot overfit.
_STEPS, _RATE, _TRAINING_REGULARISER = 30, 0.15, 0.5
# A screen this many standard deviations above chance needs no second start, and in many columns one does not help.
_CONVINCING, _MOST_COLUMNS_FOR_RESTART = 6, 50
# A location must have about this many training rows near it.
_FEWEST_NEIGHBOURS = 8


def gaussian_locations(points: Points, bandwidth: float) -> Landmarks:
    return Landmarks(Gaussian(bandwidth=bandwidth), points)


def median_bandwidth(points: Points, rng: np.random.Generator) -> float:
    """From several subsamples if need be, as one may hold a single value of a rare flag."""
    order = rng.permutation(len(points))
    medians = (median_distance(pair_distances(points.take(order[s : s + 500]))) for s in range(0, len(points), 500))
    return next(filter(None, medians), 1.0)


def random_locations(points: Points, count: int, rng: np.random.Generator) -> Landmarks:
    chosen = rng.choice(len(points), count, replace=count > len(points))
    return gaussian_locations(points.take(chosen), median_bandwidth(points, rng))


def objective(
    variables: Sequence[Points], locations: Sequence[Landmarks], regulariser: float
) -> tuple[float, list[Array]]:
    """NFSIC, and for each variable its gradient in the numeric coordinates and in the log bandwidth."""
    scaled = [
        squared_distances(rows, places.points) / places.kernel.bandwidth**2
        for rows, places in zip(variables, locations)
    ]
    values = [Gaussian().profile(t) for t in scaled]
    statistic, *by_value = nfsic_with_gradients(values[0], values[1], regulariser)
    gradients = []
    for rows, places, t, value, gradient in zip(variables, locations, scaled, values, by_value):
        pull = gradient * value
        toward = pull.T @ rows.numeric - pull.sum(axis=0)[:, None] * places.points.numeric
        gradients += [toward / places.kernel.bandwidth**2, np.sum(pull * t)]
    return statistic, gradients


def _spread_out(points: Points, count: int, rng: np.random.Generator) -> Points:
    """Candidate locations: rows that are far apart, so that rare regions have one too."""
    if points.numeric.shape[1] == 1 and not points.codes.shape[1] and not points.texts:
        values = np.unique(points.numeric)
        return Points.of(values[np.unique(np.linspace(0, len(values) - 1, _LINE_CANDIDATES).astype(int)), None])
    first = points.take(rng.permutation(len(points))[: count // 2])
    gaps = squared_distances(points, first).min(axis=1)
    far = weighted_draws(gaps, min(count // 2, int(np.count_nonzero(gaps))), rng)
    nearest = np.unique(squared_distances(first, points).argmin(axis=1))
    return points.take(np.union1d(nearest, far))


@dataclass(frozen=True)
class _Screen:
    bandwidth: float
    candidates: Points
    # Standardised kernel values, rows by candidates, and their correlations.
    values: Array
    overlap: Array


def _screens(points: Points, rng: np.random.Generator) -> list[_Screen]:
    candidates = _spread_out(points, _CANDIDATES, rng)
    median, distances = median_bandwidth(points, rng), squared_distances(points, candidates)
    scales: list[_Screen] = []
    for fraction in _FRACTIONS if len(candidates) > 2 else (1,):
        # Along one column, a wide scale needs only some of the evenly spread candidates.
        step = int(np.clip(12 * fraction, 1, 4)) if len(candidates) == _LINE_CANDIDATES else 1
        values = Gaussian().profile(distances[:, ::step] / np.float32((fraction * median) ** 2))
        values -= values.mean(axis=0)
        squares = values * values
        second = squares.sum(axis=0)
        crowded = second**2 >= min(_FEWEST_NEIGHBOURS, len(points) / 4) * np.einsum("ij,ij->j", squares, squares)
        usable = np.flatnonzero((crowded | (not scales)) & (second > 1e-12))
        if len(usable) <= len(second) // 8:
            break
        values = values[:, usable] / np.sqrt(second[usable] / len(points))
        scales.append(
            _Screen(fraction * median, candidates.take(step * usable), values, values.T @ values / len(points))
        )
    return scales


def _witness(left: _Screen, right: _Screen) -> Array:
    """A z-score for each pair of candidates."""
    return left.values.T @ right.values / np.sqrt(len(left.values))


def _promise(left: _Screen, right: _Screen) -> float:
    """How far the mean squared z-score exceeds its value under independence, in standard deviations.

    Narrow scales are many and nearly independent, so they are marked down for winning by luck.
    """
    noise = np.sqrt(2 * np.mean(left.overlap**2) * np.mean(right.overlap**2))
    return float((np.mean(_witness(left, right) ** 2) - 1) / noise + 0.6 * np.log(noise))


def _denoised(left: _Screen, right: _Screen) -> Array:
    """The witness without the singular directions that noise alone would give."""
    directions, sizes, partners = np.linalg.svd(_witness(left, right), full_matrices=False)
    tops = [np.abs(scale.overlap).sum(axis=1).mean() for scale in (left, right)]
    edge = np.sqrt(tops[0] * len(right.overlap)) + np.sqrt(tops[1] * len(left.overlap))
    kept = max(1, np.count_nonzero(sizes > edge))
    return (directions[:, :kept] * sizes[:kept]) @ partners[:kept]


def _pick(left: _Screen, right: _Screen, count: int) -> list[Landmarks]:
    """Greedily, the pairs that add most to the statistic beyond those already chosen."""
    remaining = _denoised(left, right).astype(float)
    variance, picks = np.ones(remaining.shape), []
    directions: list[Array] = []
    for _ in range(count):
        i, j = np.unravel_index(np.argmax(remaining**2 / (variance + 0.1)), remaining.shape)
        size = np.sqrt(variance[i, j] + 1e-3)
        direction = (np.outer(left.overlap[i], right.overlap[j]) - sum(d * d[i, j] for d in directions)) / size
        remaining = remaining - direction * remaining[i, j] / size
        variance = np.maximum(variance - direction**2, 0)
        directions.append(direction)
        picks.append((i, j))
    return [
        gaussian_locations(s.candidates.take(own), s.bandwidth) for s, own in zip((left, right), np.transpose(picks))
    ]


def _ascend(variables: Sequence[Points], locations: list[Landmarks]) -> list[Landmarks]:
    """Gradient ascent with momentum, in steps sized to the bandwidth."""
    velocity: list[Array | float] = [0.0] * 4
    for step in range(_STEPS):
        _, gradients = objective(variables, locations, _TRAINING_REGULARISER)
        rate, moved = _RATE * (1 - step / _STEPS), []
        for index, places in enumerate(locations):
            toward, wider = gradients[2 * index : 2 * index + 2]
            lengths = np.sqrt(np.sum(toward**2, axis=1, keepdims=True))
            velocity[2 * index] = 0.5 * velocity[2 * index] + toward / (lengths + lengths.mean() + 1e-30)
            velocity[2 * index + 1] = 0.5 * velocity[2 * index + 1] + np.sign(wider)
            numeric = places.points.numeric + rate * places.kernel.bandwidth * velocity[2 * index]
            bandwidth = places.kernel.bandwidth * float(np.exp(0.1 * rate * velocity[2 * index + 1]))
            moved.append(gaussian_locations(replace(places.points, numeric=numeric), bandwidth))
        locations = moved
    return locations


def _gain(variables: Sequence[Points], left: _Screen, right: _Screen, count: int) -> tuple[float, list[Landmarks]]:
    """A start's result, and how far its objective beats what the same search reaches on mismatched rows."""
    order = stream(0, "mismatch").permutation(len(variables[0]))
    # Rows swap in pairs, which mismatches them in the same way whichever variable is x.
    swapped = order[::-1][np.argsort(order)]
    mismatched = [variables[0], variables[1].take(swapped)]
    by_chance = _ascend(mismatched, _pick(left, replace(right, values=right.values[swapped]), count))
    locations = _ascend(variables, _pick(left, right, count))
    real, chance = (
        objective(*found, _TRAINING_REGULARISER)[0] for found in ((variables, locations), (mismatched, by_chance))
    )
    return (real - chance) / np.sqrt(chance + 1), locations


def optimised_locations(
    variables: Sequence[Points], count: int, rngs: Sequence[np.random.Generator]
) -> list[Landmarks]:
    """Screen many locations and widths, since the objective has many local optima, then follow its gradient."""
    variables = [variable.single_precision() for variable in variables]
    scales = [_screens(variable, rng) for variable, rng in zip(variables, rngs)]
    if not all(scales):
        return [random_locations(variable, count, rng) for variable, rng in zip(variables, rngs)]
    left, right = max(product(*scales), key=lambda pair: _promise(*pair))
    widths = [variable.numeric.shape[1] for variable in variables]
    if _promise(left, right) > _CONVINCING or not 1 < max(widths) <= _MOST_COLUMNS_FOR_RESTART:
        return _ascend(variables, _pick(left, right, count))
    # In several dimensions few candidates lie near a good location, so the screen can miss what the gradient finds.
    moderate = [own[min(3 if width > 1 else 1, len(own) - 1)] for own, width in zip(scales, widths)]
    starts = [(left, right), (moderate[0], moderate[1])]
    return max((_gain(variables, *start, count) for start in starts), key=lambda found: found[0])[1]
