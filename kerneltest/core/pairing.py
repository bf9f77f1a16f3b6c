"""Measuring how two sides are paired: one pass over the rows gives the statistics and both margins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.dataset import Dataset
from kerneltest.core.marginal import Marginal, join
from kerneltest.core.serial import KeyRanges, plainly_serial
from kerneltest.core.statistics import Pair, Statistic
from kerneltest.core.sums import Encoder, Problem, Sums, Units, add_sides, block_rows, sum_block
from kerneltest.core.views import Side
from kerneltest.errors import InputError
from kerneltest.options import Options

# Up to this many rows a series is tested by circular shifts, which need no sums by unit.
SHIFT_ROWS = 5000
_MOST_LOADED_CELLS = 500_000_000


@dataclass
class Pairing:
    x: Marginal
    y: Marginal
    pairs: list[Pair]
    weights: Array
    statistic: Statistic
    # For each scale, every unit's share of the cross-covariance.
    unit_cross: list[Array]
    unit_rows: Array
    # Each unit's sums of the centred features of x and of y.
    unit_totals: tuple[Array, Array]
    # Whether both sides look like series in file order.
    serial: bool
    # Whether y only says which of two tables a row is from.
    labelled: bool = False

    @property
    def n(self) -> int:
        return self.x.n

    @cached_property
    def cross(self) -> list[Array]:
        return [shares.sum(axis=0) for shares in self.unit_cross]

    @cached_property
    def observed(self) -> Array:
        return np.array([self.statistic.value(cross[None])[0] for cross in self.cross])

    def tolerance(self) -> Array:
        sizes = (self.x.trace(i) * self.y.trace(j) for i, j in self.pairs)
        return np.array([self.statistic.tolerance(value, size) for value, size in zip(self.observed, sizes)])

    def effect(self) -> float:
        """HSIC(x,y) / sqrt(HSIC(x,x) HSIC(y,y)), each less its mean under permutation; the largest scale's."""
        effects = [0.0]
        for (i, j), cross in zip(self.pairs, self.cross):
            own = [side.overlap(v, v) - side.trace(v) ** 2 / (self.n - 1) for side, v in ((self.x, i), (self.y, j))]
            if own[0] > 1e-6 * self.x.overlap(i, i) and own[1] > 1e-6 * self.y.overlap(j, j):
                shared = np.sum(cross**2) - self.x.trace(i) * self.y.trace(j) / (self.n - 1)
                effects.append(float(shared / np.sqrt(own[0]) / np.sqrt(own[1])))
        return min(max(effects), 1.0)


def looks_serial(side: Side) -> bool:
    return plainly_serial(Side([side.views[0][:, :8]], side.codes).rows(0))


def measure(
    data: Dataset,
    encode: Encoder,
    problems: Sequence[Problem],
    options: Options,
    units: Units | None = None,
    serial: Sequence[bool] | None = None,
) -> list[Pairing]:
    """Sum over all rows. Sums are kept by unit if `units` is given or a null will need them."""
    sides, mode = encode(data.sample), options.row_mode
    if serial is None:
        serial = [mode == "auto" and looks_serial(sides[p.x]) and looks_serial(sides[p.y]) for p in problems]
    long_or_short = not data.whole or data.n > SHIFT_ROWS or data.n * options.level < 1
    as_series = mode == "series" or any(serial)
    if units is None and (mode == "clusters" or options.null == "bootstrap" or (as_series and long_or_short)):
        units = KeyRanges.fit(data.sample)
    if data.whole:
        sums = add_sides(Sums(), sides, problems, units(data.sample) if units else np.zeros(data.n, int))
    else:
        sums = data.sum(partial(sum_block, encode, problems, units, block_rows(sides)), "Summing")
        if options.null == "permutation" and any(side.codes is None for side in sides):
            sides = _load_all(data, encode, sides)

    unit_rows = sums.by_unit("rows")
    totals = [sums.by_unit("total", index) for index in range(len(sides))]
    means = [total.sum(axis=0) / unit_rows.sum() for total in totals]
    marginals = [_marginal(sums, index, side, means[index], int(unit_rows.sum())) for index, side in enumerate(sides)]
    centred = [total - np.outer(unit_rows, mean) for total, mean in zip(totals, means)]
    pairings = []
    for index, problem in enumerate(problems):
        x, y, cross = problem.x, problem.y, problem.statistic.cross
        unit_cross = []
        for number, (i, j) in enumerate(problem.pairs):
            left, right = _span(sides[x], i), _span(sides[y], j)
            shares = sums.by_unit("cross", index, number)
            shares -= cross(means[x][None, left], totals[y][None, :, right])
            swapped = cross(means[y][None, right], centred[x][None, :, left])
            shares -= swapped if swapped.ndim == 2 else swapped.swapaxes(1, 2)
            unit_cross.append(shares / unit_rows.sum())
        statistic = problem.statistic.bound_to(marginals[x], marginals[y])
        sums_by_unit = (unit_cross, unit_rows, (centred[x], centred[y]))
        pairings.append(
            Pairing(
                marginals[x],
                marginals[y],
                problem.pairs,
                problem.weights,
                statistic,
                *sums_by_unit,
                serial[index],
            )
        )
    return pairings


def _load_all(data: Dataset, encode: Encoder, sides: Sequence[Side]) -> Sequence[Side]:
    cells = data.n * sum(view.shape[1] for side in sides for view in side.views)
    if cells > _MOST_LOADED_CELLS:
        raise InputError(
            f"--null permutation on {data.n:,} rows needs about {cells * 8 / 1e9:,.0f} GB. "
            "Leave it out, or lower --rank."
        )
    return encode(data.collect())


def _span(side: Side, view: int) -> slice:
    start = sum(other.shape[1] for other in side.views[:view])
    return slice(start, start + side.views[view].shape[1])


def _marginal(sums: Sums, index: int, side: Side, mean: Array, n: int) -> Marginal:
    means = [mean[_span(side, number)] for number in range(len(side.views))]
    views = [view - centre.astype(view.dtype) for view, centre in zip(side.views, means)]
    counts = None if side.codes is None else sums.arrays["levels", index]
    if counts is None:
        squares = [sums.arrays["squares", index, number] / n for number in range(len(views))]
        variances = [square - centre**2 for square, centre in zip(squares, means)]
    else:
        variances = [counts @ view**2 / n for view in views]
    for view, variance, centre in zip(views, variances, means):
        # A feature that is constant on these rows holds only rounding noise, which must not be tested.
        flat = variance <= (1e-6 if view.dtype == np.float32 else 1e-12) * centre**2
        view[:, flat], variance[flat] = 0, 0
    return Marginal(n, Side(views, side.codes), counts, variances)


def joined(pairings: Sequence[Pairing], weights: Sequence[float]) -> Pairing:
    """Pairings that share y as one, so that all their scales meet the same resamples."""
    first = pairings[0]
    offsets = np.cumsum([0] + [len(item.x.views) for item in pairings])
    return Pairing(
        join([item.x for item in pairings]),
        first.y,
        [(int(offset) + i, j) for item, offset in zip(pairings, offsets) for i, j in item.pairs],
        np.concatenate([item.weights * weight for item, weight in zip(pairings, weights)]),
        first.statistic,
        [shares for item in pairings for shares in item.unit_cross],
        first.unit_rows,
        (np.hstack([item.unit_totals[0] for item in pairings]), first.unit_totals[1]),
        any(item.serial for item in pairings),
        first.labelled,
    )
