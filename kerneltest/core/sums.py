"""The one pass over the rows: sums of features and their products, which merge across blocks and machines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.core.statistics import Pair, SquaredNorm, Statistic
from kerneltest.core.views import Side

Encoder = Callable[[Rows], Sequence[Side]]
Units = Callable[[Rows], Array]
_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True)
class Problem:
    """Is side x independent of side y? Each pair of views is one scale."""

    x: int
    y: int
    pairs: list[Pair]
    weights: Array
    statistic: Statistic = field(default_factory=SquaredNorm)


@dataclass
class Sums:
    """Named arrays that add up. A key holds the unit (a cluster or a stretch of rows) where there is one."""

    arrays: dict[tuple[object, ...], Array] = field(default_factory=dict)

    def add(self, key: tuple[object, ...], value: Array | float) -> None:
        if key in self.arrays:
            self.arrays[key] += value
        else:
            self.arrays[key] = np.array(value, float)

    def __iadd__(self, other: "Sums") -> "Sums":
        for key, value in other.arrays.items():
            self.add(key, value)
        return self

    def units(self) -> list[object]:
        return sorted((key[1] for key in self.arrays if key[0] == "rows"), key=int)  # type: ignore[arg-type]

    def by_unit(self, *name: object) -> Array:
        return np.stack([self.arrays[*name, unit] for unit in self.units()])


def block_rows(sides: Sequence[Side]) -> int:
    computed = sum(view.shape[1] for side in sides if side.codes is None for view in side.views)
    return max(1024, _BLOCK_CELLS // max(computed, 1))


def sum_block(encode: Encoder, problems: Sequence[Problem], units: Units | None, step: int, rows: Rows) -> Sums:
    sums = Sums()
    unit = units(rows) if units else np.zeros(len(rows), int)
    if (unit[1:] < unit[:-1]).any():
        order = np.argsort(unit, kind="stable")
        rows, unit = rows.take(order), unit[order]
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        add_sides(sums, encode(rows.take(chunk)), problems, unit[chunk])
    return sums


def add_sides(sums: Sums, sides: Sequence[Side], problems: Sequence[Problem], unit: Array) -> Sums:
    for index, side in enumerate(sides):
        if side.codes is not None:
            sums.add(("levels", index), np.bincount(side.codes, minlength=len(side.views[0])))
        else:
            for number, view in enumerate(side.views):
                sums.add(("squares", index, number), np.einsum("ij,ij->j", view, view))
    order = np.argsort(unit, kind="stable") if (unit[1:] < unit[:-1]).any() else None
    ordered = unit if order is None else unit[order]
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1), len(unit)]
    for start, stop in pairwise(edges):
        rows = slice(start, stop) if order is None else order[start:stop]
        _add_unit(sums, [_cut(side, rows) for side in sides], problems, int(ordered[start]), stop - start)
    return sums


def _cut(side: Side, rows: Array | slice) -> Side:
    return Side([view[rows] for view in side.views]) if side.codes is None else Side(side.views, side.codes[rows])


def _add_unit(sums: Sums, sides: Sequence[Side], problems: Sequence[Problem], unit: int, count: int) -> None:
    sums.add(("rows", unit), count)
    for index, side in enumerate(sides):
        if side.codes is not None and len(side.views[0]) > count:
            side = Side(side.all_rows())
        if side.codes is None:
            weights = np.ones(count, side.views[0].dtype)
        else:
            weights = np.bincount(side.codes, minlength=len(side.views[0])).astype(float)
        sums.add(("total", index, unit), np.concatenate([weights @ view for view in side.views]))
    for index, problem in enumerate(problems):
        lefts, rights = _operands(sides[problem.x], sides[problem.y], count)
        for number, (i, j) in enumerate(problem.pairs):
            right = rights[j].astype(lefts[i].dtype, copy=False)
            sums.add(("cross", index, number, unit), problem.statistic.cross(lefts[i], right[:, None])[0])


def _operands(x: Side, y: Side, count: int) -> tuple[list[Array], list[Array]]:
    if x.codes is not None and y.codes is not None:
        height, width = len(x.views[0]), len(y.views[0])
        if height * width < 30 * count:
            # Repeated values share their features, so a count table stands in for the rows.
            table = np.bincount(x.codes * np.int64(width) + y.codes, minlength=height * width)
            edges = np.cumsum([view.shape[1] for view in y.views])[:-1]
            return x.views, np.hsplit(table.reshape(height, width).astype(float) @ np.hstack(y.views), edges)
    return x.all_rows(), y.all_rows()
