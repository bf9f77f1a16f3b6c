"""What every table offers, whatever it is stored as: column names, and raw Arrow blocks."""

import fnmatch
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from kerneltest.data.columns import folded
from kerneltest.data.dataset import BLOCK_ROWS, SAMPLE_ROWS
from kerneltest.errors import InputError, quoted, suggestion

# Above the widest gene tables.
MAX_COLUMNS = 20_000
# A table with more cells than this in the columns used, about 100 MB, is streamed.
MEMORY_CELLS = 12_000_000
# Yields blocks with the position of each one's first row.
RawPart = Callable[[], Iterable[tuple[int, pa.Table]]]


@dataclass(frozen=True)
class Raw:
    schema: pa.Schema
    parts: Sequence[RawPart]
    rows: int
    streamed: bool = False

    @classmethod
    def of(cls, table: pa.Table) -> "Raw":
        step = block_length(table.schema, len(table))
        starts = range(0, max(len(table), 1), step)
        return cls(table.schema, [partial(iter, [(s, table.slice(s, step))]) for s in starts], len(table))


def block_length(schema: pa.Schema, rows: int) -> int:
    if rows <= SAMPLE_ROWS:
        return SAMPLE_ROWS
    return max(2048, min(BLOCK_ROWS, 2_000_000 // max(cell_count(schema), 1)))


def cell_count(schema: pa.Schema) -> int:
    """Cells a row, taking a list column for an embedding of ordinary size."""
    return sum(getattr(item.type, "list_size", 400) if pa.types.is_nested(item.type) else 1 for item in schema)


def fits_in_memory(schema: pa.Schema, rows: int) -> bool:
    return rows <= SAMPLE_ROWS or rows * cell_count(schema) <= MEMORY_CELLS


@dataclass
class Source:
    label: str
    names: list[str]
    notes: list[str] = field(default_factory=list)
    # The decimal mark that the file shows elsewhere, if it shows one.
    decimal: str | None = None
    _reads: list[tuple[set[str], Raw]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{self.label} has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}.")
        self._counts = Counter(self.names)
        self._spellings: dict[str, list[str]] = {}
        for name in self._counts:
            self._spellings.setdefault(folded(name), []).append(name)

    def read(self, names: Sequence[str], remote: bool) -> Raw:
        raise NotImplementedError

    def raw(self, names: Sequence[str], remote: bool = False) -> Raw:
        """Blocks that hold at least these columns. An earlier read serves any subset of its columns."""
        if remote:
            return self.read(names, remote)
        if not any(held >= set(names) for held, _ in self._reads):
            self._reads.append((set(names), self.read(names, remote)))
        return next(raw for held, raw in self._reads if held >= set(names))

    def find(self, name: str) -> str | None:
        """The column of this name, allowing for letter case and spaces."""
        matches = [name] if name in self._counts else self._spellings.get(folded(name), [])
        if len(matches) > 1 or (matches and self._counts[matches[0]] > 1):
            raise InputError(f"{self.label} has more than one column named {quoted(name)}. Rename one of them.")
        return matches[0] if matches else None

    def not_found(self, name: str) -> str:
        return f"{self.label} has no column {quoted(name)}. {suggestion(name, self.names)}"

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(self.not_found(name))
        return found

    def select(self, lists: Sequence[str]) -> list[str]:
        """Columns from comma-separated names and globs. A name that holds a comma or a star matches first."""
        chosen: list[str] = []
        for item in lists:
            for name in [item] if self.find(item) else [piece.strip() for piece in item.split(",")]:
                if not self.find(name) and any(mark in name for mark in "*?["):
                    matches = [each for each in self.names if fnmatch.fnmatchcase(each, name)]
                    matches = matches or [each for each in self.names if fnmatch.fnmatch(each.lower(), name.lower())]
                    chosen += [self.column(each) for each in matches or [name]]
                elif name:
                    chosen.append(self.column(name))
        if not chosen:
            raise InputError("a column list is empty. Name at least one column.")
        return list(dict.fromkeys(chosen))
