"""What every table offers, however it is stored: its column names, and its rows as raw Arrow tables.

A block is some consecutive rows. A part is a function that yields blocks, and is the unit of work for one thread or
worker. Raw values are as they were stored: they have not yet been read as numbers, dates or labels.
"""

import fnmatch
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import Array, folded
from kerneltest.data.dataset import BLOCK_ROWS, SAMPLE_ROWS
from kerneltest.support.errors import InputError, quoted, suggestion

# This is more than the widest gene tables have.
MAX_COLUMNS = 20_000
# A cell has room for a book, and a line for a row of the widest table. Beyond these lengths, a quote or a line end is
# surely missing.
MAX_CELL = 1_000_000
MAX_LINE = 20_000_000
# A table with more cells than this in the columns used, about 100 MB, is streamed.
MEMORY_CELLS = 12_000_000
# A table of more bytes than this is streamed too. Long texts reach this limit first.
MEMORY_BYTES = 200_000_000
# At most this many numbers of one embedding are held in memory. They take 8 GB in single precision.
MAX_EMBEDDING_NUMBERS = 2_000_000_000
# A block is kept to this size, because each thread holds a few copies of its block.
BLOCK_BYTES = 32_000_000
# These options apply only to text files.
TEXT_OPTIONS = ("sep", "header_row", "encoding", "quoting")
# A part yields its blocks, each as a pair: the position of its first row in the table, and its rows.
RawPart = Callable[[], Iterable[tuple[int, pa.Table]]]


class EmptyTable(InputError):
    """A table has no rows. That is an error, unless the table is a batch that is to be judged."""


class UnevenColumn(InputError):
    """The parts of a table disagree about one column. The others can be read."""


@dataclass(frozen=True)
class Raw:
    """Some columns of a table, in parts. Their Arrow types are those that `arrow_types.plain` gives."""

    schema: pa.Schema
    parts: Sequence[RawPart]
    rows: int
    # Whether the rows may have to be read again in each pass. If not, they are all in memory.
    streamed: bool = True

    @classmethod
    def of(cls, table: pa.Table) -> "Raw":
        """Return a table that is in memory, cut into parts of one block each."""
        step = block_length(table.schema, len(table))
        starts = range(0, max(len(table), 1), step)
        parts = [partial(iter, [(start, table.slice(start, step))]) for start in starts]
        return cls(table.schema, parts, len(table), streamed=False)

    def loaded(self) -> "Raw":
        """Return the same rows held in memory if they fit, and otherwise as they are."""
        if not self.streamed or not fits_in_memory(self.schema, self.rows):
            return self
        parts, size = [], 0
        for start, table in (block for part in self.parts for block in part()):
            parts.append(partial(iter, [(start, table)]))
            if (size := size + table.get_total_buffer_size()) > MEMORY_BYTES:
                return self
        return replace(self, parts=parts, streamed=False)

    def without(self, positions: Array) -> "Raw":
        """Return the table without the rows at these sorted positions. The other rows are numbered anew."""
        parts = [partial(_without, part, positions) for part in self.parts]
        return replace(self, parts=parts, rows=self.rows - len(positions)) if len(positions) else self


def _without(part: RawPart, positions: Array) -> Iterator[tuple[int, pa.Table]]:
    for start, table in part():
        first, last = map(int, np.searchsorted(positions, [start, start + len(table)]))
        kept = np.ones(len(table), bool)
        kept[positions[first:last] - start] = False
        yield start - first, table.filter(kept) if last > first else table


def block_length(schema: pa.Schema, rows: float) -> int:
    """Return the number of rows in a block. A small table is one block, and a wide one has shorter blocks."""
    if rows <= SAMPLE_ROWS:
        return SAMPLE_ROWS
    return max(2048, min(BLOCK_ROWS, 2_000_000 // max(cell_count(schema), 1)))


def cell_count(schema: pa.Schema) -> int:
    """Return the number of cells in a row. A list of unknown length counts as an embedding of ordinary size."""
    return sum(getattr(item.type, "list_size", 400) if pa.types.is_nested(item.type) else 1 for item in schema)


def fits_in_memory(schema: pa.Schema, rows: int) -> bool:
    return rows <= SAMPLE_ROWS or rows * cell_count(schema) <= MEMORY_CELLS


def choose_table(label: str, noun: str, wanted: str | None, known: Sequence[str]) -> str:
    """Return the sheet or table that #NAME names, or else the only one. `noun` is "sheet" or "table"."""
    if not known:
        raise InputError(f"{label} holds no {noun}s.")
    found = [name for name in known if wanted in (name, None)]
    if not found:
        found = [name for name in known if folded(name) == folded(wanted or "")]
    if len(found) == 1:
        return found[0]
    if wanted is None:
        raise InputError(f"{label} holds {len(known):,} {noun}s. Name one after a #. {suggestion('', known)}")
    raise InputError(f"{label} has no {noun} {quoted(wanted)}. {suggestion(wanted, known)}")


@dataclass
class Source:
    """An open table. Each way of storing one has a subclass, which implements `read`."""

    # What messages call the table.
    label: str
    names: list[str]
    notes: list[str] = field(default_factory=list)
    # The decimal mark that the file shows elsewhere, if it shows one.
    decimal: str | None = None
    # Those of TEXT_OPTIONS that it obeys.
    takes: frozenset[str] = frozenset()
    # Whether other machines can read its parts.
    shareable: bool = False
    # For each of its files, by label, the version that was opened and a function that gives the current one.
    versions: Mapping[str, tuple[object, Callable[[], object]]] = field(default_factory=dict)
    # Whether it may lack a column just because that has no values here.
    omits_empty_columns: bool = False
    # These columns hold nested objects. They can be found and read, but `names` keeps only their fields.
    objects: frozenset[str] = frozenset()
    _reads: list[tuple[set[str], Raw]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{self.label} has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}.")
        self._counts = Counter(self.names)
        self._spellings: dict[str, list[str]] = {}
        self._rereads_files = False
        for name in self._counts:
            self._spellings.setdefault(folded(name), []).append(name)
        self.names = [name for name in self.names if name not in self.objects]

    def read(self, names: Sequence[str]) -> Raw:
        """Return these columns. Every call must give the same rows in the same order."""
        raise NotImplementedError

    def raw(self, names: Sequence[str], remote: bool = False) -> Raw:
        """Return blocks that hold at least these columns. An earlier read serves any subset of its columns.

        With `remote`, the parts are for Dask workers to read, so nothing is loaded on this machine.
        """
        if remote and not self.shareable:
            raise InputError(f"--scheduler needs Parquet or Delta, which workers can read in parts, not {self.label}.")
        if not remote:
            for held, raw in self._reads:
                if held >= set(names):
                    return raw
        try:
            raw = self.read(names) if remote else self.read(names).loaded()
        finally:
            self._check_unchanged()
        if any(earlier.rows != raw.rows for _, earlier in self._reads):
            raise _changed(self.label)
        self._reads.append((set(names), raw))
        self._rereads_files |= raw.streamed and self.shareable
        return raw

    def finish(self) -> None:
        """Check, after the last pass over the rows, that no streamed file has changed meanwhile."""
        if self._rereads_files:
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        for label, (first, current) in self.versions.items():
            if current() != first:
                raise _changed(label)

    def note(self, text: str) -> None:
        """Add a note for the user about this table, unless it is there already."""
        if f"{self.label}: {text}" not in self.notes:
            self.notes.append(f"{self.label}: {text}")

    def find(self, name: str) -> str | None:
        """Return the table's spelling of a column's name, allowing for letter case and spaces, or None."""
        matches = [name] if name in self._counts else self._spellings.get(folded(name), [])
        if len(matches) > 1 or (matches and self._counts[matches[0]] > 1):
            raise InputError(f"{self.label} has more than one column named {quoted(name)}. Rename one of them.")
        return matches[0] if matches else None

    def not_found(self, name: str) -> str:
        """Return the message for a column that the table lacks."""
        return f"{self.label} has no column {quoted(name)}. {suggestion(name, self.names)}"

    def column(self, name: str) -> str:
        """Return the table's spelling of a column's name, or raise an error if there is no such column."""
        found = self.find(name)
        if found is None:
            raise InputError(self.not_found(name))
        return found

    def select(self, lists: Sequence[str]) -> list[str]:
        """Return the columns that these comma-separated names and globs choose.

        A column whose name holds a comma or a star matches as it stands, before any splitting or globbing. A nested
        object stands for its fields.
        """
        chosen: list[str] = []
        for item in lists:
            for name in [item] if self.find(item) else [piece.strip() for piece in item.split(",")]:
                if not self.find(name) and any(mark in name for mark in "*?["):
                    matches = [column for column in self.names if fnmatch.fnmatchcase(column, name)]
                    matches = matches or [
                        column for column in self.names if fnmatch.fnmatch(column.lower(), name.lower())
                    ]
                    chosen += [self.column(column) for column in matches or [name]]
                elif name:
                    chosen += self._fields(name) or [self.column(name)]
        if not chosen:
            raise InputError("a column list is empty. Name at least one column.")
        return list(dict.fromkeys(chosen))

    def _fields(self, name: str) -> list[str]:
        """Return the fields of the nested object of this name. A plain column has none."""
        if (found := self.find(name)) and found not in self.objects:
            return []
        return [column for column in self.names if column.casefold().startswith(f"{(found or name).casefold()}.")]

    def named(self, lists: Sequence[str]) -> set[str]:
        """Return those columns of `select` that are named in full, and not just matched by a glob."""
        pieces = (name for item in lists for name in [item, *item.split(",")])
        return {found for name in pieces if (found := self.find(name))}


def too_many_numbers(name: str) -> InputError:
    return InputError(
        f"{quoted(name)} would hold over {MAX_EMBEDDING_NUMBERS:,} numbers in memory, the limit. "
        "Use fewer rows, smaller images, or their embeddings from a model."
    )


def _changed(label: str) -> InputError:
    return InputError(f"{label} changed while it was being read. Run again once it is written.")
