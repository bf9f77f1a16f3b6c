"""A table as parts that are summed block by block, with a seeded sample of the whole.

Memory, streamed files and Dask differ only in where the parts come from and who maps over them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.core.columns import DATE, KEY, NUMBER, Array, Rows, stack
from kerneltest.core.parallel import Mapper, thread_map
from kerneltest.progress import track

SAMPLE_ROWS = 20_000
BLOCK_ROWS = 131_072
# The sample is made of short runs, so that it shows whether neighbouring rows depend on each other.
RUN = 4
Part = Callable[[], Iterable[Rows]]
Filter = Callable[[Rows], Array]


def lottery(position: Array, seed: int) -> Array:
    """A uniform number for each row that depends on its position alone (SplitMix64's mixing steps)."""
    state = (position // RUN).astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    return (state >> np.uint64(11)).view(np.int64) / 2.0**53


def memory_parts(rows: Rows, block: int = BLOCK_ROWS) -> list[Part]:
    starts = range(0, max(len(rows), 1), block)
    return [partial(iter, [rows.take(slice(start, start + block))]) for start in starts]


def _filtered(part: Part, keep: Filter) -> Iterator[Rows]:
    for rows in part():
        wanted = keep(rows)
        yield rows if wanted.all() else rows.take(wanted)


def _changed(part: Part, change: Callable[[Rows], Rows]) -> Iterator[Rows]:
    return (change(rows) for rows in part() if len(rows))


def _complete(required: Sequence[str], rows: Rows) -> Array:
    keep = np.ones(len(rows), bool)
    for name in required:
        keep &= ~rows[name].missing()
    return keep


def _sum_part(function: Callable[[Rows], Any], part: Part) -> Any:
    return _total(function(rows) for rows in part() if len(rows))


def _total(items: Iterable[Any]) -> Any:
    total = None
    for item in items:
        if total is None:
            total = item
        elif item is not None:
            total += item
    return total


@dataclass
class _Census:
    n: int
    sampled: list[Rows]
    extremes: dict[str, tuple[float, float]]

    def __iadd__(self, other: "_Census") -> "_Census":
        self.n += other.n
        self.sampled += other.sampled
        self.extremes = _widest(self.extremes, other.extremes)
        return self


def _widest(*ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    merged: dict[str, tuple[float, float]] = {}
    for extremes in ranges:
        for name, (low, high) in extremes.items():
            before = merged.get(name, (low, high))
            merged[name] = (min(before[0], low), max(before[1], high))
    return merged


def _census(fraction: float, seed: int, rows: Rows) -> _Census:
    extremes = {
        name: (float(np.fmin.reduce(column.values)), float(np.fmax.reduce(column.values)))
        for name, column in rows.columns.items()
        if column.numeric
    }
    sampled = rows if fraction >= 1 else rows.take(np.flatnonzero(lottery(rows.position, seed) < fraction))
    return _Census(len(rows), [sampled], {name: ends for name, ends in extremes.items() if ends[0] <= ends[1]})


def _listed(rows: Rows) -> list[Rows]:
    return [rows]


def in_order(rows: Rows) -> Rows:
    timed = KEY in rows.columns and rows[KEY].kind in (NUMBER, DATE)
    return rows.take(np.argsort(rows.key(), kind="stable")) if timed else rows


@dataclass(frozen=True)
class Dataset:
    parts: Sequence[Part]
    n: int
    n_dropped: int
    # In file or time order. It holds every row of a small table.
    sample: Rows
    extremes: dict[str, tuple[float, float]]
    fraction: float = 1.0
    mapper: Mapper = thread_map
    notes: list[str] = field(default_factory=list)

    @classmethod
    def scan(
        cls,
        parts: Sequence[Part],
        total: int,
        required: Sequence[str],
        seed: int,
        mapper: Mapper = thread_map,
    ) -> "Dataset":
        """Count the rows that are complete in the required columns, and draw the sample."""
        kept = [partial(_filtered, part, partial(_complete, required)) for part in parts]
        data = cls(kept, 0, total, Rows({}, np.empty(0, int)), {}, mapper=mapper)
        fraction = min(1.0, SAMPLE_ROWS / max(total, 1))
        census = data.sum(partial(_census, fraction, seed), "Reading")
        if census is None:
            return data
        if fraction < 1 and (census.n <= SAMPLE_ROWS or census.n < total / 2):
            fraction = min(1.0, SAMPLE_ROWS / census.n)
            census = data.sum(partial(_census, fraction, seed), "Reading")
        sample = in_order(stack(census.sampled))
        return cls(kept, census.n, total - census.n, sample, census.extremes, fraction, mapper)

    @classmethod
    def of(cls, rows: Rows, seed: int = 0) -> "Dataset":
        return cls.scan(memory_parts(rows), len(rows), (), seed)

    @property
    def whole(self) -> bool:
        return self.fraction >= 1

    def sum(self, function: Callable[[Rows], Any], label: str) -> Any:
        """Add up a function of each block of rows. The function is pickled when the mapper is Dask."""
        if self.whole and self.n:
            return function(self.sample)
        return _total(track(self.mapper(partial(_sum_part, function), self.parts), label, len(self.parts)))

    def collect(self) -> Rows:
        return self.sample if self.whole else in_order(stack(self.sum(_listed, "Loading")))

    def where(self, keep: Filter) -> "Dataset":
        """The rows that pass a filter. Their count is an estimate until a pass has summed them."""
        sample = self.sample.take(keep(self.sample))
        parts = [partial(_filtered, part, keep) for part in self.parts]
        return replace(self, parts=parts, sample=sample, n=self.n * len(sample) // len(self.sample))

    def changed(self, change: Callable[[Rows], Rows]) -> "Dataset":
        """With columns added or replaced in every block."""
        sample = change(self.sample)
        extremes = _census(1, 0, sample).extremes
        extremes |= {n: ends for n, ends in self.extremes.items() if sample.columns.get(n) is self.sample[n]}
        parts = [partial(_changed, part, change) for part in self.parts]
        return replace(self, parts=parts, sample=sample, extremes=extremes)

    def followed_by(self, other: "Dataset", seed: int) -> "Dataset":
        n = self.n + other.n
        fraction = min(SAMPLE_ROWS / n, self.fraction, other.fraction)
        sample = stack([self.sample, other.sample])
        return Dataset(
            [*self.parts, *other.parts],
            n,
            self.n_dropped + other.n_dropped,
            sample.take(lottery(sample.position, seed) < fraction),
            _widest(self.extremes, other.extremes),
            fraction,
            self.mapper,
        )
