"""A table that is read block by block, with a seeded random sample of its rows in memory.

A table is a list of parts, and each part is a function that yields blocks of rows. Tables in memory, streamed files and
Dask differ only in where the parts come from and in what maps a function over them.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import compress
from typing import Any

import numpy as np

from kerneltest.data.columns import CLOCK, DATE, KEY, NUMBER, PLACE, UNIT, Array, Column, Rows, stack
from kerneltest.data.parallel import Mapper, thread_map
from kerneltest.data.streams import row_uniforms
from kerneltest.support.progress import track

# Fewer rows have too few orderings to reach the level 0.05.
MIN_ROWS = 5
# Ranks estimated from a sample of this size are accurate to under 1%, and its features fit in memory.
SAMPLE_ROWS = 20_000
# A block of this size is large enough to hide the cost of a call, and takes a megabyte for each column.
BLOCK_ROWS = 131_072
Part = Callable[[], Iterable[Rows]]
# A filter returns a mask of the rows to keep.
Filter = Callable[[Rows], Array]


def memory_parts(rows: Rows, block: int = BLOCK_ROWS) -> list[Part]:
    """Cut rows that are in memory into parts, each of which yields one block of at most `block` rows."""
    starts = range(0, max(len(rows), 1), block)
    return [partial(iter, [rows.take(slice(start, start + block))]) for start in starts]


def _kept(keep: Filter, rows: Rows) -> Rows:
    wanted = keep(rows)
    return rows if wanted.all() else rows.take(wanted)


def _changed(part: Part, change: Callable[[Rows], Rows]) -> Iterator[Rows]:
    return (change(rows) for rows in part() if len(rows))


def _complete(required: Sequence[str], rows: Rows) -> Array:
    """Return a mask of the rows that have a value in every required column."""
    keep = np.ones(len(rows), bool)
    for name in required:
        keep &= ~rows[name].missing()
    return keep


def _sum_part(function: Callable[[Rows], Any], part: Part) -> Any:
    return _total(function(rows) for rows in part() if len(rows))


def _total(items: Iterable[Any]) -> Any:
    """Add up the items that are not None, in place into the first. Return None if there are none."""
    present = (item for item in items if item is not None)
    return reduce(operator.iadd, present, next(present, None))


@dataclass
class _Census:
    """What a first pass learns of some rows: their count, the sampled ones, and each numeric column's range."""

    n: int
    sampled: list[Rows]
    extremes: dict[str, tuple[float, float]]

    def __iadd__(self, other: "_Census") -> "_Census":
        self.n += other.n
        self.sampled += other.sampled
        self.extremes = _widest(self.extremes, other.extremes)
        return self


def _widest(*ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """Return the range of each column that covers all of its given ranges."""
    merged: dict[str, tuple[float, float]] = {}
    for extremes in ranges:
        for name, (low, high) in extremes.items():
            before = merged.get(name, (low, high))
            merged[name] = (min(before[0], low), max(before[1], high))
    return merged


def _census(fraction: float, seed: int, rows: Rows) -> _Census:
    """Count a block's rows, find its columns' ranges, and sample each row with probability `fraction`."""
    extremes = {
        name: (float(np.fmin.reduce(column.values)), float(np.fmax.reduce(column.values)))
        for name, column in rows.columns.items()
        if column.numeric
    }
    sampled = rows if fraction >= 1 else rows.take(np.flatnonzero(row_uniforms(rows.position, seed) < fraction))
    # A column that is wholly missing has NaN for both ends, and is left out.
    return _Census(len(rows), [sampled], {name: ends for name, ends in extremes.items() if ends[0] <= ends[1]})


def _listed(rows: Rows) -> list[Rows]:
    return [rows]


def _only(names: Sequence[str], rows: Rows) -> Rows:
    return Rows({name: rows[name] for name in names if name in rows.columns}, rows.position)


def in_order(rows: Rows) -> Rows:
    """Return the rows sorted by their time column, or unchanged if they have none."""
    timed = KEY in rows.columns and rows[KEY].kind in (NUMBER, DATE)
    return rows.take(np.argsort(rows.key(), kind="stable")) if timed else rows


@dataclass(frozen=True)
class Dataset:
    """A table of `n` usable rows, beside which `n_dropped` were left out for missing values."""

    parts: Sequence[Part]
    n: int
    n_dropped: int
    # The sample is in file or time order. It holds every row of a small table.
    sample: Rows
    # These are the minimum and maximum of each numeric column.
    extremes: dict[str, tuple[float, float]]
    # Each row had this probability of being sampled.
    fraction: float = 1.0
    mapper: Mapper = thread_map
    notes: list[str] = field(default_factory=list)
    # This reads the named columns of the table, or without names the untested ones, at some sorted row positions.
    other_columns: Callable[..., Sequence[Column]] = field(default=lambda positions, names=(): ())
    # These are the names of all the table's columns.
    names: Sequence[str] = ()
    # These columns change smoothly from row to row, which their ranks would not.
    smooth: frozenset[str] = frozenset()

    @classmethod
    def scan(
        cls,
        parts: Sequence[Part],
        total: int,
        required: Sequence[str],
        seed: int,
        mapper: Mapper = thread_map,
    ) -> "Dataset":
        """Return the table of the rows that are complete in the required columns, counted and sampled.

        `total` is the number of rows in the parts, complete or not.
        """
        kept = [partial(_changed, part, partial(_kept, partial(_complete, required))) for part in parts]
        data = cls(kept, 0, total, Rows({}, np.empty(0, int)), {}, mapper=mapper)
        fraction = min(1.0, SAMPLE_ROWS / max(total, 1))
        census = data.sum(partial(_census, fraction, seed), "Reading")
        if census is None:
            return data
        # If many rows were dropped, the sample is too small, so it is drawn again at a higher rate.
        if fraction < 1 and (census.n <= SAMPLE_ROWS or census.n < total / 2):
            fraction = min(1.0, SAMPLE_ROWS / census.n)
            census = data.sum(partial(_census, fraction, seed), "Reading")
        sample = in_order(stack(census.sampled))
        return cls(kept, census.n, total - census.n, sample, census.extremes, fraction, mapper)

    @classmethod
    def of(cls, rows: Rows, seed: int = 0, block: int = BLOCK_ROWS) -> "Dataset":
        """Return the table of rows that are already in memory."""
        return cls.scan(memory_parts(rows, block), len(rows), (), seed)

    @classmethod
    def without_rows(cls, n: int, n_dropped: int = 0) -> "Dataset":
        """Return a table of which only the size is known."""
        return cls((), n, n_dropped, Rows({}, np.empty(0, int)), {})

    @property
    def whole(self) -> bool:
        """Whether the sample holds every row."""
        return self.fraction >= 1

    def sum(self, function: Callable[[Rows], Any], label: str) -> Any:
        """Return the sum of `function` over the blocks of rows. `label` names the pass in the progress bar.

        The function is pickled when the mapper is Dask.
        """
        if self.whole and self.n:
            return function(self.sample)
        return _total(track(self.mapper(partial(_sum_part, function), self.parts), label, len(self.parts)))

    def sampled(self) -> "Dataset":
        """Return the sample as a table of its own."""
        return self if self.whole else replace(self, parts=memory_parts(self.sample), n=len(self.sample), fraction=1.0)

    def collect(self) -> Rows:
        """Return every row, loaded into memory."""
        return self.sample if self.whole else in_order(stack(self.sum(_listed, "Loading")))

    def where(self, keep: Filter) -> "Dataset":
        """Return the table of the rows that pass a filter. Its `n` is estimated from the sample."""
        sample = _kept(keep, self.sample)
        parts = [partial(_changed, part, partial(_kept, keep)) for part in self.parts]
        return replace(self, parts=parts, sample=sample, n=self.n * len(sample) // len(self.sample))

    def counted(self) -> "Dataset":
        """Return the table with its exact `n`, and without the parts that a filter has emptied."""
        if self.whole:
            return replace(self, n=len(self.sample))
        counts = list(track(self.mapper(partial(_sum_part, len), self.parts), "Counting", len(self.parts)))
        return replace(self, parts=list(compress(self.parts, counts)), n=sum(filter(None, counts)))

    def changed(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """Return the table with `change`, which adds or replaces columns, applied to every block.

        The extremes of a new or replaced column are those of the sample.
        """
        sample = change(self.sample)
        extremes = _census(1, 0, sample).extremes
        extremes |= {
            name: ends for name, ends in self.extremes.items() if sample.columns.get(name) is self.sample[name]
        }
        parts = [partial(_changed, part, change) for part in self.parts]
        return replace(self, parts=parts, sample=sample, extremes=extremes)

    def narrowed(self, keep: Callable[[Rows], Rows]) -> "Dataset":
        """Return the table with `keep`, which drops columns, applied to every block."""
        sample = keep(self.sample)
        extremes = {name: ends for name, ends in self.extremes.items() if name in sample.columns}
        return replace(
            self, parts=[partial(_changed, part, keep) for part in self.parts], sample=sample, extremes=extremes
        )

    def with_only(self, names: Sequence[str]) -> "Dataset":
        """Return the table with only these columns, and the internal ones that say how its rows relate."""
        return self.narrowed(partial(_only, [*names, KEY, UNIT, PLACE, CLOCK]))

    def followed_by(self, other: "Dataset", seed: int) -> "Dataset":
        """Return the two tables as one, with their samples thinned to a common sampling rate."""
        n = self.n + other.n
        fraction = min(SAMPLE_ROWS / n, self.fraction, other.fraction)
        sample = stack([self.sample, other.sample])
        return Dataset(
            [*self.parts, *other.parts],
            n,
            self.n_dropped + other.n_dropped,
            sample.take(row_uniforms(sample.position, seed) < fraction),
            _widest(self.extremes, other.extremes),
            fraction,
            self.mapper,
        )
