"""Tallying a table's batches as its blocks of rows stream past.

A batch's tally holds the figures that need every row, such as missing values and extremes. It also holds a random
sample of the rows, from which the rest of the batch's summary is computed.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from kerneltest.data.columns import CATEGORY, Array, Rows, stack
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import row_uniforms, splitmix
from kerneltest.history.hashing import Hasher
from kerneltest.history.specs import BATCH, TIME, data_columns

# A batch's sample holds about this many cells, so a wide table has fewer rows sampled.
_SAMPLED_CELLS = 200_000
# These bound the sample's rows. With 10,000 a share is good to half a per cent, and real batches differ by more.
FEWEST_SAMPLED, MOST_SAMPLED = 1000, 10_000
# Repeats are counted among about this many rows. They are chosen by hash, so equal rows are in or out together.
HASHED_ROWS = 20_000
# A category's labels are counted in every row if it has no more than this many, and otherwise in the sample.
_COUNTED_LABELS = 5000
# One pass over the table tallies this many batches, whose samples take some 200 MB.
_BATCHES_A_PASS = 120
# Among a tally's repeats, these stand for whole rows, without their times and with them.
WHOLE_ROWS, TIMED_ROWS = "\0rows", "\0timed rows"


@dataclass
class Repeats:
    """The hashes of some values, from which their repeats are counted. In a large batch, only the smallest are kept."""

    # These count all the values, and those that were kept.
    total: int
    kept: int
    # This holds the hashes that were kept from each block of rows, with no more than two copies of any.
    hashes: list[Array]

    @classmethod
    def of(cls, hashes: Array, batch_size: int) -> "Repeats":
        kept = hashes[hashes < np.uint64(2**64 * HASHED_ROWS // batch_size)] if batch_size > HASHED_ROWS else hashes
        ordered = np.sort(kept)
        return cls(len(hashes), len(kept), [np.append(ordered[:2], ordered[2:][ordered[2:] != ordered[:-2]])])

    def __iadd__(self, other: "Repeats") -> "Repeats":
        return Repeats(self.total + other.total, self.kept + other.kept, self.hashes + other.hashes)

    @cached_property
    def _distinct_and_copies(self) -> tuple[Array, Array]:
        return np.unique(np.concatenate(self.hashes), return_counts=True)

    @property
    def distinct(self) -> Array:
        """The distinct hashes that were kept, smallest first."""
        return self._distinct_and_copies[0]

    def share(self, batch_size: int, with_originals: bool = False) -> float:
        """Return the share of the values that repeat another, or `with_originals`, that are not alone."""
        others = np.count_nonzero(self._distinct_and_copies[1] == 1) if with_originals else len(self.distinct)
        expected = self.total * min(HASHED_ROWS / batch_size, 1)
        # Where a few values repeat very often, the number that are kept is erratic, so its expectation is used instead.
        count = self.kept if abs(self.kept - expected) < 5 * expected**0.5 else expected
        return max(0.0, float(1 - others / count)) if count else 0.0


@dataclass
class Tally:
    """The counts, extremes and sampled rows of one batch. The tallies of its blocks of rows add up with `+=`."""

    rows: int
    # The fingerprint is the sum of the rows' hashes modulo 2**64, so it does not depend on their order.
    fingerprint: int
    # These hold each column's count of missing values, and its least and greatest value if it is numeric.
    missing: Array
    least: Array
    greatest: Array
    # This has the count of each label, for each category that has few enough.
    label_counts: dict[str, Array]
    # This has an entry for whole rows, and for each column that may be a key.
    repeats: dict[str, Repeats]
    # This holds the rows that were sampled from each block.
    sampled: list[Rows]
    # The span is the batch's first and last time. It is NaN if the batches are not dated.
    span: tuple[float, float]

    def __iadd__(self, other: "Tally") -> "Tally":
        self.rows += other.rows
        self.fingerprint = (self.fingerprint + other.fingerprint) % 2**64
        self.missing = self.missing + other.missing
        self.least = np.fmin(self.least, other.least)
        self.greatest = np.fmax(self.greatest, other.greatest)
        for name, counts in other.label_counts.items():
            self.label_counts[name] += counts
        for name, repeats in other.repeats.items():
            self.repeats[name] += repeats
        self.sampled += other.sampled
        self.span = float(np.fmin(self.span[0], other.span[0])), float(np.fmax(self.span[1], other.span[1]))
        return self

    @property
    def sample(self) -> Rows:
        self.sampled = [stack(self.sampled)]
        return self.sampled[0]


@dataclass
class _Tallies:
    """The tallies of several batches, by batch number. They add up over blocks of rows."""

    by_batch: dict[int, Tally] = field(default_factory=dict)

    def __iadd__(self, other: "_Tallies") -> "_Tallies":
        for batch, tally in other.by_batch.items():
            if batch in self.by_batch:
                self.by_batch[batch] += tally
            else:
                self.by_batch[batch] = tally
        return self


def _tally(rows: Rows, batch_size: int, keys: Collection[str], hasher: Hasher, sample_size: float) -> Tally:
    """Tally some rows of a batch that has `batch_size` rows in all, about `sample_size` of which are to be sampled."""
    columns = data_columns(rows)
    missing = [column.missing() for column in columns]
    repeats = {}
    row_hashes = np.zeros(len(rows), np.uint64)
    for column, gaps in zip(columns, missing):
        hashes = hasher.values(column)
        row_hashes += hashes
        if column.name in keys:
            # Labels' hashes collide more often than keys may, so a category's codes replace their low bits.
            exact = hashes >> 24 << 24 | column.values.astype(np.uint64) if column.kind == CATEGORY else hashes
            repeats[column.name] = Repeats.of(exact[~gaps], batch_size)
    repeats[WHOLE_ROWS] = Repeats.of(splitmix(row_hashes), batch_size)
    times = np.array([np.nan])
    if TIME in rows.columns:
        times = rows[TIME].values
        repeats[TIMED_ROWS] = Repeats.of(splitmix(row_hashes + hasher.values(rows[TIME])), batch_size)
    sample = rows
    if batch_size > sample_size:
        uniforms = row_uniforms(rows.position, 0, "batch sample", 1)
        sample = rows.take(np.flatnonzero(uniforms < sample_size / batch_size))
    return Tally(
        rows=len(rows),
        fingerprint=int(row_hashes.sum()),
        missing=np.array(list(map(np.count_nonzero, missing))),
        least=np.array([np.fmin.reduce(column.values) if column.numeric else np.nan for column in columns]),
        greatest=np.array([np.fmax.reduce(column.values) if column.numeric else np.nan for column in columns]),
        label_counts={
            column.name: np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:]
            for column in columns
            if column.kind == CATEGORY and len(column.labels) <= _COUNTED_LABELS
        },
        repeats=repeats,
        sampled=[sample],
        span=(float(np.fmin.reduce(times)), float(np.fmax.reduce(times))),
    )


def tally_of(rows: Rows, keys: Collection[str]) -> Tally:
    """Return the tally of a whole batch that is in memory, with every row in its sample."""
    return _tally(rows, len(rows), keys, Hasher(), np.inf)


def _tally_block(
    sizes: Mapping[int, int], keys: Collection[str], hasher: Hasher, sample_size: float, rows: Rows
) -> _Tallies:
    """Tally one block of rows, for the batches in `sizes`, which maps a batch's number to its rows in all."""
    order = np.argsort(rows[BATCH].values, kind="stable")
    batches, starts = np.unique(rows[BATCH].values[order], return_index=True)
    members = zip(batches.tolist(), np.split(order, starts[1:]))
    return _Tallies(
        {
            batch: _tally(rows if len(batches) == 1 else rows.take(index), sizes[batch], keys, hasher, sample_size)
            for batch, index in members
            if batch in sizes
        }
    )


def _counts(name: str, rows: Rows) -> Counter[int]:
    batches, counts = np.unique(rows[name].values, return_counts=True)
    return Counter(dict(zip(batches.tolist(), counts.tolist())))


def batch_sizes(data: Dataset, name: str = BATCH) -> dict[int, int]:
    """Return the number of rows in each batch, in the order of the batches' numbers, which the column `name` holds."""
    return dict(sorted(data.sum(partial(_counts, name), "Counting").items()))


def tallies(data: Dataset, sizes: Mapping[int, int], keys: Collection[str]) -> Iterator[Tally]:
    """Yield the tally of each batch in `sizes`, in that order, with the repeats in the columns `keys`.

    Many large batches take several passes.
    """
    cells_per_row = 1 + sum(int(np.prod(column.values.shape[1:])) for column in data_columns(data.sample))
    sample_size = float(np.clip(_SAMPLED_CELLS // cells_per_row, FEWEST_SAMPLED, MOST_SAMPLED))
    batches, hasher = list(sizes), Hasher.of(data.sample)
    # Batches that are smaller than the sample take less memory, so more of them fit in one pass.
    step = max(_BATCHES_A_PASS, int(_BATCHES_A_PASS * sample_size / max(sizes.values(), default=1)))
    for start in range(0, len(batches), step):
        wanted = {batch: sizes[batch] for batch in batches[start : start + step]}
        totals = data.sum(partial(_tally_block, wanted, frozenset(keys), hasher, sample_size), "Summarising")
        yield from (totals.by_batch.pop(batch) for batch in wanted)


def _times_and_hashes(batch: int, hasher: Hasher, rows: Rows) -> list[tuple[Array, Array]]:
    rows = rows.take(rows[BATCH].values == batch)
    return [(rows[TIME].values if TIME in rows.columns else rows.position, hasher.rows(data_columns(rows)))]


def fingerprint_of_first(data: Dataset, batch: int, count: int) -> int:
    """Return the fingerprint of a batch's first `count` rows, ordered by time and then as in the table."""
    blocks = data.sum(partial(_times_and_hashes, batch, Hasher.of(data.sample)), "Comparing")
    times, hashes = map(np.concatenate, zip(*blocks))
    return int(hashes[np.argsort(times, kind="stable")[:count]].sum())
