"""Joining several tables, such as the files of a folder, one after another into one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from kerneltest.io.arrow_types import as_type, common_type
from kerneltest.io.source import Raw, RawPart, Source, UnevenColumn
from kerneltest.support.errors import listing, quoted

# More notes than this, one for each part, would bury the result.
_MOST_NOTES = 3


@dataclass(frozen=True)
class Piece:
    """The rows that one of the tables adds to the whole."""

    raw: Raw
    # For each column of the whole, its name in this piece, or the Arrow scalar that it holds throughout.
    columns: Mapping[str, Any]

    def type(self, name: str) -> pa.DataType:
        column = self.columns[name]
        return self.raw.schema.field(column).type if isinstance(column, str) else column.type


def _conformed(
    part: RawPart, columns: Mapping[str, Any], schema: pa.Schema, offset: int
) -> Iterator[tuple[int, pa.Table]]:
    """Yield a part's blocks with the names and types of the whole table, and `offset` added to their positions."""
    for start, table in part():
        stored = (columns[name] for name in schema.names)
        values = (table[column] if isinstance(column, str) else pa.repeat(column, len(table)) for column in stored)
        yield start + offset, pa.table(list(map(as_type, values, schema.types)), schema.names)


def joined(label: str, names: Sequence[str], pieces: Sequence[Piece]) -> Raw:
    """Return the pieces' rows in order, with each column in a type that holds the values of every piece."""
    pieces = [piece for piece in pieces if piece.raw.rows]
    types = []
    for name in names:
        kinds = {piece.type(name) for piece in pieces}
        if (common := common_type(kinds)) is None:
            listed = " and ".join(sorted(map(str, kinds)))
            raise UnevenColumn(f"column {quoted(name)} is stored as {listed} in parts of {label}.")
        types.append(common)
    schema = pa.schema(zip(names, types))
    parts: list[RawPart] = []
    rows = 0
    for piece in pieces:
        parts += [partial(_conformed, part, piece.columns, schema, rows) for part in piece.raw.parts]
        rows += piece.raw.rows
    return Raw(schema, parts, rows)


def partition_values(paths: Sequence[str]) -> list[dict[str, str | None]]:
    """Return what each path's `key=value` folders say. The values are text, to be read as any other column is."""
    keys = [[unquote(part.partition("=")[0]) for part in path.split("/")[:-1] if "=" in part] for path in paths]
    if not any(keys):
        return [{} for _ in paths]
    import pyarrow.dataset as ds

    hive = ds.HivePartitioning(pa.schema({key: pa.string() for path_keys in keys for key in path_keys}))
    return [ds.get_partition_keys(hive.parse(path)) for path in paths]


class PartsSource(Source):
    """Several sources as one. `partitions` holds, for each, the columns that its `key=value` folders add."""

    def __init__(self, label: str, sources: Sequence[Source], partitions: Sequence[Mapping[str, str | None]]) -> None:
        self.sources, self.partitions = sources, partitions
        # Once it is read, each part's label and rows.
        self.part_rows: list[tuple[str, int]] = []
        whole = Source(label, list(sources[0].names))
        headers = dict.fromkeys((*source.names, *partition) for source, partition in zip(sources, partitions))
        for names in headers:
            if list(names) == whole.names:
                continue
            known = set(whole.names)
            new = [name for name in dict.fromkeys(names) if name not in known and not whole.find(name)]
            whole = Source(label, whole.names + new) if new else whole
        objects = frozenset[str]().union(*(source.objects for source in sources))
        marks = {source.decimal for source in sources} - {None}
        super().__init__(
            label,
            [*whole.names, *sorted(objects.difference(whole.names))],
            objects=objects,
            decimal=marks.pop() if len(marks) == 1 else None,
            takes=frozenset().union(*(source.takes for source in sources)),
            shareable=all(source.shareable for source in sources),
            versions={name: version for source in sources for name, version in source.versions.items()},
        )

    def not_found(self, name: str) -> str:
        return self.sources[0].not_found(name) if len(self.sources) == 1 else super().not_found(name)

    def _piece(self, source: Source, partition: Mapping[str, str | None], names: Sequence[str]) -> Piece:
        stored = {name: found for name in names if (found := source.find(name))}
        raw = source.read(list(dict.fromkeys(stored.values())) or source.names[:1])
        lacking = [name for name in names if name not in stored and name not in partition]
        if lacking and raw.rows and not source.omits_empty_columns:
            raise UnevenColumn(
                f"{source.label} lacks the column {listing(list(map(quoted, lacking)))} that other parts have."
            )
        return Piece(raw, {name: stored.get(name) or pa.scalar(partition.get(name)) for name in names})

    def read(self, names: Sequence[str]) -> Raw:
        pieces = [self._piece(source, partition, names) for source, partition in zip(self.sources, self.partitions)]
        self.part_rows = [(source.label, piece.raw.rows) for source, piece in zip(self.sources, pieces)]
        notes = [note for source in self.sources for note in source.notes]
        self.notes += [note for note in notes[:_MOST_NOTES] if note not in self.notes]
        if len(notes) > _MOST_NOTES:
            self.note(f"its parts have {len(notes) - _MOST_NOTES:,} more such notes.")
        return joined(self.label, names, pieces)
