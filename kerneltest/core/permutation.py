"""Permutation nulls. The count table, the feature product and the Gram matrix are chosen between here, by cost."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import compress

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.marginal import Marginal
from kerneltest.core.parallel import thread_map
from kerneltest.core.statistics import Pair, Statistic
from kerneltest.core.views import Side
from kerneltest.progress import track

# Rough nanoseconds, measured once; only their ratios matter.
_SHUFFLE, _GATHER, _MULTIPLY, _GRAM_CELL, _TABLE_CELL = 12.0, 0.4, 0.035, 2.0, 150.0
_MOST_MOVED_ROWS = 5_000_000
_MOST_GRAM_ROWS = 12_000
_STRIP_CELLS = 16_000
# Given a generator and a range of resample numbers, one ordering of the rows for each.
Orders = Callable[[np.random.Generator, range], Array]
Batch = Callable[[np.random.Generator, range], Array]


@dataclass(frozen=True)
class Route:
    # Nanoseconds a resample.
    cost: float
    batch_size: int
    prepare: Callable[[], Batch]

    def draw(self, resamples: int, seed: int) -> Array:
        batch, size = self.prepare(), self.batch_size

        def run(start: int) -> Array:
            return batch(np.random.default_rng([seed, 3, start]), range(start, min(start + size, resamples)))

        starts = range(0, resamples, size)
        batches = thread_map(run, starts) if self.cost * resamples > 2e7 else map(run, starts)
        return np.vstack(list(track(batches, "Resampling", len(starts)))).astype(float)


def cheapest_route(
    x: Marginal, y: Marginal, pairs: Sequence[Pair], statistic: Statistic, orders: Orders | None = None
) -> Route | None:
    """Free permutations, or the given orderings of the sampled rows. None if no route is open."""
    swapped = [(j, i) for i, j in pairs]
    if _identity(x) < _identity(y):
        x, y, pairs, swapped = y, x, swapped, list(pairs)
    if orders:
        x, y = _sample_only(x), _sample_only(y)
    routes = [_by_features(x, y, pairs, statistic, orders), _by_gram(x, y, pairs, statistic, orders)]
    if x.counts is None and y.counts is None:
        routes.append(_by_both(x, y, pairs, statistic, orders or _shuffles(x.n)))
    if not orders:
        routes += [_by_features(y, x, swapped, statistic, None), _by_table(x, y, pairs, statistic)]
    return min((route for route in routes if route), key=lambda route: route.cost, default=None)


def _identity(side: Marginal) -> tuple[float, ...]:
    """Orders two sides by content, so that swapping x and y draws the same permutations."""
    norms = np.square(side.side.rows(0)[:32]).sum(axis=1) / (side.trace(0) or 1)
    return (sum(view.shape[1] for view in side.views), *np.round(norms, 4))


def _sample_only(side: Marginal) -> Marginal:
    views = side.side.all_rows()
    return Marginal(side.sampled, Side([view - view.mean(axis=0) for view in views]), None, side.variances)


def _shuffles(n: int) -> Orders:
    return lambda rng, numbers: rng.permuted(np.broadcast_to(np.arange(n), (len(numbers), n)), axis=1)


def _single(matrix: Array) -> Array:
    """Single precision, without the tiny values whose products would be slow denormals."""
    return np.ascontiguousarray(np.where(np.abs(matrix) > 1e-15, matrix, 0), np.float32)


def _by_features(
    x: Marginal, y: Marginal, pairs: Sequence[Pair], statistic: Statistic, orders: Orders | None
) -> Route | None:
    """Rows of x stay put and draw partners from y. As y is centred, x's commonest value needs no partners."""
    n = x.n
    sparse = x.counts is not None and 2 * x.counts.max() > n
    moved = int(n - x.counts.max()) if sparse and x.counts is not None else n
    # A sample can stand in for y if it holds the rows that matter and only a few partners are needed.
    stand_in = not y.complete and sparse and 10 * moved <= min(n, 5 * y.sampled)
    if not x.complete or not (y.complete or stand_in) or moved > _MOST_MOVED_ROWS:
        return None
    if stand_in and max(y.concentration(j) for _, j in pairs) * 50 > y.sampled:
        return None
    gathered = sum(y.views[j].shape[1] for j in {j for _, j in pairs})
    products = sum(statistic.cells(x.views[i].shape[1], y.views[j].shape[1]) for i, j in pairs)
    cost = moved * (_SHUFFLE + _GATHER * gathered + _MULTIPLY * products) + products

    def prepare() -> Batch:
        # Each view is brought to unit size, so that no choice of units overflows single precision.
        sizes_x, sizes_y = ([side.trace(v) ** 0.5 or 1.0 for v in range(len(side.views))] for side in (x, y))
        lefts = {i: _single(_moved_rows(x, i, sparse) / sizes_x[i]) for i in {i for i, _ in pairs}}
        rights = {j: _single((y.views[j] - y.shares @ y.views[j]) / sizes_y[j]) for j in {j for _, j in pairs}}
        partners = orders or _partners(y, moved)

        def batch(rng: np.random.Generator, numbers: range) -> Array:
            index = partners(rng, numbers).T.copy()
            values = np.empty((len(numbers), len(pairs)))
            for j, right in rights.items():
                shuffled = right.take(index, axis=0)
                for number, (i, other) in enumerate(pairs):
                    if other == j:
                        cross = statistic.cross(lefts[i], shuffled) * np.float64(sizes_x[i] * sizes_y[j] / n)
                        values[:, number] = statistic.value(cross)
            return values

        return batch

    widest = max(y.views[j].shape[1] for _, j in pairs)
    size = int(np.clip(min(4e5 / (moved * widest + 1), 2e6 / products), 1, 250))
    return Route(cost, max(size, min(16 // widest, 4_000_000 // (moved + 1))), prepare)


def _moved_rows(side: Marginal, view: int, sparse: bool) -> Array:
    table = side.views[view]
    if side.counts is None:
        return table
    counts = side.counts.astype(int)
    if sparse:
        table, counts[np.argmax(counts)] = table - table[np.argmax(counts)], 0
    return np.repeat(table, counts, axis=0)


def _partners(side: Marginal, count: int) -> Orders:
    def draw(rng: np.random.Generator, numbers: range) -> Array:
        if not side.complete:
            return rng.integers(side.sampled, size=(len(numbers), count))
        if count == side.n:
            rows = _shuffles(count)(rng, numbers)
        else:
            rows = np.array([rng.choice(side.n, count, replace=False) for _ in numbers])
        if side.counts is None:
            return rows
        return levels[rows] if len(levels) else np.searchsorted(np.cumsum(side.counts), rows, side="right")

    listed = side.counts is not None and side.n <= _MOST_MOVED_ROWS
    counts = side.counts.astype(int) if listed and side.counts is not None else np.empty(0, int)
    levels = np.repeat(np.arange(len(counts)), counts)
    return draw


def _by_gram(
    x: Marginal, y: Marginal, pairs: Sequence[Pair], statistic: Statistic, orders: Orders | None
) -> Route | None:
    """sum(K ∘ permuted L) over the upper triangle, in strips that stay in cache."""
    n = x.n
    if not statistic.quadratic or not x.sampled == y.sampled == n or n > _MOST_GRAM_ROWS:
        return None
    lefts, rights = sorted({i for i, _ in pairs}), sorted({j for _, j in pairs})
    if n * n * (len(lefts) + 2 * len(rights)) > 1e9:
        return None
    height = int(np.clip(_STRIP_CELLS // n, 8, 64))
    # NumPy copies items of 4, 8, 16 or 32 bytes fastest.
    depth = 1 << (len(rights) - 1).bit_length()

    def prepare() -> Batch:
        def gram(side: Marginal, view: int) -> Array:
            features = side.side.rows(view) / (side.trace(view) ** 0.5 or 1.0)
            return _single(features @ features.T)

        stacked = np.zeros((n, n, depth), np.float32)
        for place, j in enumerate(rights):
            stacked[:, :, place] = gram(y, j)
        fixed = np.stack([gram(x, i) for i in lefts])
        strips = {}
        for start in range(0, n, height):
            strip = fixed[:, start : start + height, start:].copy()
            strip[:, :, height:] *= 2
            strips[start] = strip.reshape(len(lefts), -1)
        cells = ([lefts.index(i) for i, _ in pairs], [rights.index(j) for _, j in pairs])
        sizes = np.array([x.trace(i) * y.trace(j) for i, j in pairs]) / n**2

        def one(order: Array) -> Array:
            total = np.zeros((len(lefts), depth))
            for start, strip in strips.items():
                rows = stacked.take(order[start : start + height], axis=0)
                total += strip @ rows.take(order[start:], axis=1).reshape(-1, depth)
            return total[cells] * sizes

        return lambda rng, numbers: np.array([one(order) for order in (orders or _shuffles(n))(rng, numbers)])

    cost = n * (n + height) / 2 * _GRAM_CELL * (1 + (len(lefts) + depth) / 8) * (1 + min(n / 1500, 1)) + 15_000
    return Route(cost, int(np.clip(2e7 / cost, 1, 100)), prepare)


def _by_both(x: Marginal, y: Marginal, pairs: Sequence[Pair], statistic: Statistic, orders: Orders) -> Route | None:
    """Gram matrices for the scales of high rank and features for the others, on the same orderings."""
    heavy = np.array([x.views[i].shape[1] * y.views[j].shape[1] > 12 * x.n for i, j in pairs])
    if heavy.all() or not heavy.any():
        return None
    dense = _by_gram(x, y, list(compress(pairs, heavy)), statistic, orders)
    light = _by_features(x, y, list(compress(pairs, ~heavy)), statistic, orders)
    if not dense or not light:
        return None

    def prepare() -> Batch:
        batches = dense.prepare(), light.prepare()

        def batch(rng: np.random.Generator, numbers: range) -> Array:
            values = np.empty((len(numbers), len(pairs)))
            values[:, heavy] = batches[0](deepcopy(rng), numbers)
            values[:, ~heavy] = batches[1](rng, numbers)
            return values

        return batch

    return Route(dense.cost + light.cost, min(dense.batch_size, light.batch_size), prepare)


def _by_table(x: Marginal, y: Marginal, pairs: Sequence[Pair], statistic: Statistic) -> Route | None:
    """Count tables with the observed margins, drawn cell by cell at a cost free of n."""
    if x.counts is None or y.counts is None or x.n >= 1e9:
        return None
    heights, widths = x.counts[x.counts > 0].astype(int), y.counts[y.counts > 0].astype(int)
    present_x, present_y = x.counts > 0, y.counts > 0

    def batch(rng: np.random.Generator, numbers: range) -> Array:
        tables = np.zeros((len(heights), len(numbers), len(widths)))
        unplaced = np.tile(widths, (len(numbers), 1))
        for row, height in enumerate(heights[:-1]):
            wanted, beyond = np.full(len(numbers), height), unplaced.sum(axis=1)
            for column in range(len(widths)):
                beyond -= unplaced[:, column]
                taken = rng.hypergeometric(unplaced[:, column], beyond, wanted)
                tables[row, :, column] = taken
                unplaced[:, column] -= taken
                wanted -= taken
        tables[-1] = unplaced
        crosses = (statistic.cross(x.views[i][present_x], tables @ y.views[j][present_y]) for i, j in pairs)
        return np.column_stack([statistic.value(cross / x.n) for cross in crosses])

    cells = len(heights) * len(widths)
    return Route(_TABLE_CELL * cells, int(np.clip(4e6 / cells, 1, 1000)), lambda: batch)


def within_strata(strata: Array) -> Orders:
    grouped = np.argsort(strata, kind="stable")

    def draw(rng: np.random.Generator, numbers: range) -> Array:
        orders = np.empty((len(numbers), len(strata)), int)
        orders[:, grouped] = np.argsort(strata + 0.5 * rng.random((len(numbers), len(strata))), axis=1)
        return orders

    return draw
