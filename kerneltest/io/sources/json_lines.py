"""JSON Lines. Any line may bring a new key or a new type, so the whole file is parsed when it is opened."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.json

from kerneltest.io.nested import Path, fields_of_cells, flat_schema, objects_among, paths_in, with_fields
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import MAX_COLUMNS, EmptyTable, Raw, Source
from kerneltest.io.sources.parts import PartsSource
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError
from kerneltest.support.progress import track

# This many characters are parsed at a time. Arrow's streaming reader would fix the columns by the first such block.
CHUNK = 8_000_000
# Every key becomes a column with a cell in every row. So this many characters are checked first for keys that are
# really data, such as ids.
_FIRST_CHUNK = 200_000


class _Lines(Source):
    """One parsed chunk of the file, with the keys that occur in it as columns."""

    def __init__(self, label: str, kept: Raw, objects: frozenset[str]) -> None:
        takes = frozenset({"encoding"})
        super().__init__(label, kept.schema.names, decimal=".", takes=takes, omits_empty_columns=True, objects=objects)
        self.kept = kept

    def read(self, names: Sequence[str]) -> Raw:
        return self.kept


def _record(label: str, number: int, line: str) -> dict[str, Any]:
    """Return the object on one line, or raise an error that gives the line's number."""
    try:
        if isinstance(record := json.loads(line), dict):
            return record
    except (ValueError, RecursionError):
        pass
    raise InputError(
        f"{label}, line {number}: this is not one whole JSON object. Only JSON Lines are read, a row a line."
    )


def _column(values: list[Any]) -> pa.Array:
    """Return one key's values as an Arrow array. Values of mixed types become text."""
    if len({type(value) for value in values} - {type(None)}) == 1:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], pa.string())


def _as_texts(paths: Collection[Path]) -> list[pa.Field]:
    """Return the fields of a schema in which the values at these paths are text."""
    below = {key: {path[1:] for path in paths if path[0] == key} for key in sorted({path[0] for path in paths})}
    return [pa.field(key, pa.string() if () in rest else pa.struct(_as_texts(rest))) for key, rest in below.items()]


def _by_arrow(content: bytes, times: set[Path]) -> tuple[pa.Table, frozenset[str]]:
    """Parse the lines with Arrow, reading the keys in `times` as text.

    Arrow takes some texts for times, and drops their offsets. Such keys are added to `times`, and parsed again.
    """
    read = pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    parse = pyarrow.json.ParseOptions(pa.schema(_as_texts(times)))
    table = pyarrow.json.read_json(pa.BufferReader(content), read, parse)
    schema, objects = flat_schema(table.schema)
    if more := {path for path, field in paths_in(table.schema) if pa.types.is_timestamp(field.type)}:
        times |= more
        again, _ = _by_arrow(content, times)
        return again.select(
            sorted(range(len(schema)), key=lambda at: schema.names.index(again.field(at).name))
        ), objects
    return pa.Table.from_batches(map(with_fields, table.to_batches()), schema), objects


def _parsed(label: str, lines_before: int, text: str, times: set[Path]) -> tuple[pa.Table, frozenset[str]]:
    """Return a chunk of lines as a table, and the names of its nested objects. Arrow parses it if it can."""
    try:
        return _by_arrow(text.encode(), times)
    except pa.ArrowInvalid:
        # Arrow refuses a key of mixed types, such as numbers with "NA", and does not say on which line a fault lies.
        lines = enumerate(text.split("\n"), lines_before + 1)
        records = [_record(label, number, line) for number, line in lines if line.strip()]
        columns: dict[Path, list[Any]] = {}
        for key in dict.fromkeys(key for record in records for key in record):
            cells = columns[key,] = [record.get(key) for record in records]
            columns |= fields_of_cells((key,), cells)
        return pa.table(list(map(_column, columns.values())), list(map(".".join, columns))), objects_among(columns)


def open_json_lines(file: File, settings: ReadSettings, scratch: Scratch) -> Source:
    head = next(file.text(settings.encoding, _FIRST_CHUNK), "")
    records = [_record(file.label, number, line) for number, line in enumerate(head.split("\n"), 1) if line.strip()]
    keys = {key for record in records for key in record}
    most_in_a_line = max(map(len, records), default=0)
    if len(keys) > max(MAX_COLUMNS // 10, 50 * most_in_a_line):
        raise InputError(f"{file.label} has {len(keys):,} keys in its first {len(records):,} lines, so it is no table.")
    if len(records) == 1 and all(isinstance(value, dict | list) for value in records[0].values()):
        raise InputError(f"{file.label} is one JSON object. Only JSON Lines are read, a row a line.")
    chunks = []
    lines = 0
    times: set[Path] = set()
    for text in track(file.text(settings.encoding, CHUNK), "Parsing", 0):
        table, objects = _parsed(file.label, lines, text, times)
        chunks.append(_Lines(file.label, scratch.keep(table.schema, table.to_batches()), objects))
        lines += text.count("\n")
    if not any(chunk.names for chunk in chunks):
        raise EmptyTable(f"{file.label} is empty.")
    source = PartsSource(file.label, chunks, [{}] * len(chunks))
    source.omits_empty_columns = True
    return source
