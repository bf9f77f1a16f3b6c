"""Choosing NFSIC's locations and bandwidths on training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.kernels import Gaussian
from kerneltest.core.points import Lens, Points, median_distance, pair_distances, squared_distances
from kerneltest.methods.nfsic import nfsic_with_gradients

_FRACTIONS = (2, 1, 0.5, 0.35, 0.25, 0.177, 0.125, 0.088, 0.0625, 0.04)
_CANDIDATES, _LINE_CANDIDATES = 256, 64
_STEPS, _RATE, _TRAINING_REGULARISER = 30, 0.15, 0.5
_CONVINCING, _MOST_COLUMNS_FOR_RESTART = 6, 50
# A location must have about this many training rows near it.
_FEWEST_NEIGHBOURS = 8


@dataclass(frozen=True)
class Probe:
    """One side's locations and bandwidth."""

    points: Points
    bandwidth: float

    def __call__(self, rows: Points) -> Array:
        return Lens(Gaussian(), self.bandwidth).gram(rows, self.points)


def median_bandwidth(points: Points, rng: np.random.Generator) -> float:
    """From several subsamples if need be, as one may hold a single value of a rare flag."""
    order = rng.permutation(len(points))
    medians = (median_distance(pair_distances(points.take(order[s : s + 500]))) for s in range(0, len(points), 500))
    return next(filter(None, medians), 1.0)


def random_probe(points: Points, count: int, rng: np.random.Generator) -> Probe:
    return Probe(
        points.take(rng.choice(len(points), count, replace=count > len(points))),
        median_bandwidth(points, rng),
    )


def objective(sides: Sequence[Points], probes: Sequence[Probe], regulariser: float) -> tuple[float, list[Array]]:
    """NFSIC, and for each side its gradient in the numeric coordinates and in the log bandwidth."""
    scaled = [squared_distances(rows, probe.points) / probe.bandwidth**2 for rows, probe in zip(sides, probes)]
    values = [Gaussian().profile(t) for t in scaled]
    statistic, *by_value = nfsic_with_gradients(values[0], values[1], regulariser)
    gradients = []
    for rows, probe, t, value, gradient in zip(sides, probes, scaled, values, by_value):
        pull = gradient * value
        toward = pull.T @ rows.numeric - pull.sum(axis=0)[:, None] * probe.points.numeric
        gradients += [toward / probe.bandwidth**2, np.sum(pull * t)]
    return statistic, gradients


def _spread_out(points: Points, count: int, rng: np.random.Generator) -> Points:
    """Candidate locations: rows that are far apart, so that rare regions have one too."""
    if points.numeric.shape[1] == 1 and not points.codes.shape[1] and not points.texts:
        values = np.unique(points.numeric)
        return Points.of(values[np.unique(np.linspace(0, len(values) - 1, _LINE_CANDIDATES).astype(int)), None])
    first = points.take(rng.permutation(len(points))[: count // 2])
    gaps = squared_distances(points, first).min(axis=1)
    far = np.argsort(rng.exponential(size=len(points)) / (gaps + 1e-30))[: min(count // 2, np.count_nonzero(gaps))]
    nearest = np.unique(squared_distances(first, points).argmin(axis=1))
    return points.take(np.union1d(nearest, far))


@dataclass(frozen=True)
class _Scale:
    bandwidth: float
    candidates: Points
    # Standardised kernel values, rows by candidates, and their correlations.
    values: Array
    overlap: Array


def _scales(points: Points, rng: np.random.Generator) -> list[_Scale]:
    candidates = _spread_out(points, _CANDIDATES, rng)
    median, distances = median_bandwidth(points, rng), squared_distances(points, candidates)
    scales: list[_Scale] = []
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
            _Scale(fraction * median, candidates.take(step * usable), values, values.T @ values / len(points))
        )
    return scales


def _witness(left: _Scale, right: _Scale) -> Array:
    """A z-score for each pair of candidates."""
    return left.values.T @ right.values / np.sqrt(len(left.values))


def _promise(left: _Scale, right: _Scale) -> float:
    """How far the mean squared z-score exceeds its value under independence, in standard deviations.

    Narrow scales are many and nearly independent, so they are marked down for winning by luck.
    """
    noise = np.sqrt(2 * np.mean(left.overlap**2) * np.mean(right.overlap**2))
    return float((np.mean(_witness(left, right) ** 2) - 1) / noise + 0.6 * np.log(noise))


def _denoised(left: _Scale, right: _Scale) -> Array:
    """The witness without the singular directions that noise alone would give."""
    directions, sizes, partners = np.linalg.svd(_witness(left, right), full_matrices=False)
    tops = [np.abs(scale.overlap).sum(axis=1).mean() for scale in (left, right)]
    edge = np.sqrt(tops[0] * len(right.overlap)) + np.sqrt(tops[1] * len(left.overlap))
    kept = max(1, np.count_nonzero(sizes > edge))
    return (directions[:, :kept] * sizes[:kept]) @ partners[:kept]


def _pick(left: _Scale, right: _Scale, count: int) -> list[Probe]:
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
    return [Probe(s.candidates.take(own), s.bandwidth) for s, own in zip((left, right), np.transpose(picks))]


def _ascend(sides: Sequence[Points], probes: list[Probe]) -> list[Probe]:
    """Gradient ascent with momentum, in steps sized to the bandwidth."""
    velocity: list[Array | float] = [0.0] * 4
    for step in range(_STEPS):
        _, gradients = objective(sides, probes, _TRAINING_REGULARISER)
        rate, moved = _RATE * (1 - step / _STEPS), []
        for index, probe in enumerate(probes):
            toward, wider = gradients[2 * index : 2 * index + 2]
            lengths = np.sqrt(np.sum(toward**2, axis=1, keepdims=True))
            velocity[2 * index] = 0.5 * velocity[2 * index] + toward / (lengths + lengths.mean() + 1e-30)
            velocity[2 * index + 1] = 0.5 * velocity[2 * index + 1] + np.sign(wider)
            numeric = probe.points.numeric + rate * probe.bandwidth * velocity[2 * index]
            bandwidth = probe.bandwidth * float(np.exp(0.1 * rate * velocity[2 * index + 1]))
            moved.append(Probe(replace(probe.points, numeric=numeric), bandwidth))
        probes = moved
    return probes


def _gain(sides: Sequence[Points], left: _Scale, right: _Scale, count: int) -> tuple[float, list[Probe]]:
    """A start's result, and how far its objective beats what the same search reaches on mismatched rows."""
    order = np.random.default_rng(0).permutation(len(sides[0]))
    # Rows swap in pairs, which mismatches them in the same way whichever side is x.
    swapped = order[::-1][np.argsort(order)]
    mismatched = [sides[0], sides[1].take(swapped)]
    by_chance = _ascend(mismatched, _pick(left, replace(right, values=right.values[swapped]), count))
    probes = _ascend(sides, _pick(left, right, count))
    real, chance = (objective(*found, _TRAINING_REGULARISER)[0] for found in ((sides, probes), (mismatched, by_chance)))
    return (real - chance) / np.sqrt(chance + 1), probes


def optimised_probes(sides: Sequence[Points], count: int, rngs: Sequence[np.random.Generator]) -> list[Probe]:
    """Screen many locations and widths, since the objective has many local optima, then follow its gradient."""
    sides = [side.single_precision() for side in sides]
    scales = [_scales(side, rng) for side, rng in zip(sides, rngs)]
    if not all(scales):
        return [random_probe(side, count, rng) for side, rng in zip(sides, rngs)]
    left, right = max(product(*scales), key=lambda pair: _promise(*pair))
    widths = [side.numeric.shape[1] for side in sides]
    if _promise(left, right) > _CONVINCING or not 1 < max(widths) <= _MOST_COLUMNS_FOR_RESTART:
        return _ascend(sides, _pick(left, right, count))
    # In several dimensions few candidates lie near a good location, so the screen can miss what the gradient finds.
    moderate = [own[min(3 if width > 1 else 1, len(own) - 1)] for own, width in zip(scales, widths)]
    starts = [(left, right), (moderate[0], moderate[1])]
    return max((_gain(sides, *start, count) for start in starts), key=lambda found: found[0])[1]
