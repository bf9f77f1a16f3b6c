"""Choosing NFSIC's locations and bandwidths on training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.kernels import Gaussian
from kerneltest.core.points import Lens, Points, median_distance, pair_distances, squared_distances
from kerneltest.methods.nfsic import nfsic_with_gradients

_FRACTIONS = (2, 1, 0.5, 0.35, 0.25, 0.177, 0.125, 0.088, 0.0625, 0.04)
_STEPS = 30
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
    return Probe(points.take(rng.choice(len(points), count, replace=count > len(points))), median_bandwidth(points, rng))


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
        return Points.of(values[np.unique(np.linspace(0, len(values) - 1, min(count, 64)).astype(int)), None])
    first = points.take(rng.permutation(len(points))[: count // 2])
    gaps = squared_distances(points, first).min(axis=1)
    far = np.argsort(rng.exponential(size=len(points)) / (gaps + 1e-30))[: min(count // 2, np.count_nonzero(gaps))]
    nearest = np.unique(squared_distances(first, points).argmin(axis=1))
    return points.take(np.union1d(nearest, far))


@dataclass(frozen=True)
class _Scale:
    bandwidth: float
    candidates: Array
    # Standardised kernel values, rows by candidates.
    values: Array


def _scales(points: Points, candidates: Points, rng: np.random.Generator) -> list[_Scale]:
    median, distances = median_bandwidth(points, rng), squared_distances(points, candidates)
    scales: list[_Scale] = []
    for fraction in _FRACTIONS:
        values = Gaussian().profile(distances / np.float32((fraction * median) ** 2))
        values -= values.mean(axis=0)
        squares = values * values
        second = squares.sum(axis=0)
        crowded = second**2 >= min(_FEWEST_NEIGHBOURS, len(points) / 4) * np.einsum("ij,ij->j", squares, squares)
        usable = np.flatnonzero((crowded | (not scales)) & (second > 1e-12))
        if scales and len(usable) <= len(candidates) // 8:
            break
        spreads = np.sqrt(second[usable] / len(points))
        scales.append(_Scale(fraction * median, usable, values[:, usable] / spreads))
        if len(candidates) <= 2:
            break
    return scales


@dataclass(frozen=True)
class _Screened:
    score: float
    left: _Scale
    right: _Scale
    signal: Array


def _screen(left: _Scale, right: _Scale, overlaps: tuple[Array, Array], count: int) -> _Screened:
    """How much J locations at this pair of bandwidths promise, and the witness with its noise reduced."""
    n = len(left.values)
    scores = left.values.T @ right.values / np.sqrt(n)
    # Under independence the mean squared score is 1, with this standard deviation.
    noise = np.sqrt(2 * np.mean(overlaps[0] ** 2) * np.mean(overlaps[1] ** 2))
    directions, sizes, partners = np.linalg.svd(scores, full_matrices=False)
    # Singular values up to this size are what noise alone gives.
    tops = [np.abs(overlap).sum(axis=1).mean() for overlap in overlaps]
    edge = np.sqrt(tops[0] * len(overlaps[1])) + np.sqrt(tops[1] * len(overlaps[0]))
    kept = max(1, np.count_nonzero(sizes > edge))
    signal = (directions[:, :kept] * sizes[:kept]) @ partners[:kept]
    return _Screened(float((np.mean(scores**2) - 1) / noise), left, right, signal)


def _pick(found: _Screened, overlaps: tuple[Array, Array], count: int) -> tuple[list[int], list[int]]:
    """Greedily, the pairs that add most to the statistic beyond those already chosen."""
    remaining, variance = found.signal.astype(float), np.ones(found.signal.shape)
    rows, columns = [], []
    directions: list[Array] = []
    for _ in range(count):
        i, j = np.unravel_index(np.argmax(remaining**2 / (variance + 0.1)), remaining.shape)
        direction = np.outer(overlaps[0][i], overlaps[1][j]) - sum(d * d[i, j] for d in directions)
        size = np.sqrt(max(variance[i, j], 0) + 1e-3)
        remaining = remaining - direction * remaining[i, j] / size**2
        directions.append(direction / size)
        variance = np.maximum(variance - directions[-1] ** 2, 0)
        rows.append(int(i))
        columns.append(int(j))
    return rows, columns


def _ascend(sides: Sequence[Points], probes: list[Probe], steps: int) -> list[list[Probe]]:
    """Gradient ascent with steps sized to the bandwidth. Returns the probes after each step."""
    path, velocity = [probes], [0.0] * 4
    regulariser = 0.1
    for step in range(steps):
        _, gradients = objective(sides, probes, regulariser)
        rate, moved = 0.15 * (1 - step / steps), []
        for index, probe in enumerate(probes):
            toward, wider = gradients[2 * index : 2 * index + 2]
            lengths = np.sqrt(np.sum(toward**2, axis=1, keepdims=True))
            velocity[2 * index] = 0.5 * velocity[2 * index] + toward / (lengths + lengths.mean() + 1e-30)
            velocity[2 * index + 1] = 0.5 * velocity[2 * index + 1] + np.sign(wider)
            numeric = probe.points.numeric + rate * probe.bandwidth * velocity[2 * index]
            bandwidth = probe.bandwidth * float(np.exp(0.1 * rate * velocity[2 * index + 1]))
            moved.append(Probe(replace(probe.points, numeric=numeric), bandwidth))
        probes = moved
        path.append(probes)
    return path


def optimised_probes(sides: Sequence[Points], count: int, rngs: Sequence[np.random.Generator]) -> list[Probe]:
    """Screen many locations and widths, since the objective has many local optima, then follow its gradient."""
    sides = [side.single_precision() for side in sides]
    candidates = [_spread_out(side, 256, rng) for side, rng in zip(sides, rngs)]
    scales = [_scales(*arguments) for arguments in zip(sides, candidates, rngs)]
    if not all(len(own[0].candidates) for own in scales):
        return [random_probe(side, count, rng) for side, rng in zip(sides, rngs)]
    overlaps = [[scale.values.T @ scale.values / len(scale.values) for scale in own] for own in scales]
    n = len(sides[0])
    best = max(
        (
            (float((np.mean((left.values.T @ right.values) ** 2) / n - 1) / np.sqrt(np.mean(a**2) * np.mean(b**2))), i, j)
            for i, (left, a) in enumerate(zip(scales[0], overlaps[0]))
            for j, (right, b) in enumerate(zip(scales[1], overlaps[1]))
        ),
    )
    _, i, j = best
    found = _screen(scales[0][i], scales[1][j], (overlaps[0][i], overlaps[1][j]), count)
    chosen = _pick(found, (overlaps[0][i], overlaps[1][j]), count)
    probes = [
        Probe(own.take(scale.candidates[picks]), scale.bandwidth)
        for own, scale, picks in zip(candidates, (found.left, found.right), chosen)
    ]
    return _ascend(sides, probes, _STEPS)[-1]
