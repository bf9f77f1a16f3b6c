"""A Parquet file, which is read a few row groups at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kerneltest.data.columns import Array
from kerneltest.data.dataset import BLOCK_ROWS
from kerneltest.io.arrow_types import plain, plain_schema, value_type
from kerneltest.io.nested import flat_schema, with_fields
from kerneltest.io.recent import HOUR, Span, in_window
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import BLOCK_BYTES, MAX_LINE, Raw, Source, block_length
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings, Recent
from kerneltest.support.errors import InputError


@contextmanager
def _opened(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    with file.reading("Parquet"), file.open() as stream:
        yield pq.ParquetFile(
            stream,
            # With a small buffer, a huge row group is not loaded whole.
            buffer_size=1 << 20,
            pre_buffer=False,
            # Spark's old timestamps would overflow as nanoseconds.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )


def _spelt_periods(ordinals: pa.Array, kind: str) -> pa.Array:
    """Return pandas periods, which are stored as integers, as text such as 2024Q1. `kind` is their dtype."""
    import pandas as pd

    numbers = getattr(ordinals, "storage", ordinals).fill_null(pd.NaT.value).to_numpy()
    spelt = np.asarray(pd.arrays.PeriodArray(numbers, dtype=kind).astype(str), object)
    return pa.array(spelt, pa.string(), mask=numbers == pd.NaT.value)


def _seconds(times: pa.Array) -> Array:
    """Return the dates or times that are present, in seconds since 1970."""
    return times.drop_null().to_numpy(False).astype("M8[s]").astype(float)


@dataclass(frozen=True)
class _RowGroups:
    """A part of the table: some consecutive row groups. A call yields their blocks, each with its position."""

    file: File
    groups: list[int]
    # The position of its first row in the file.
    start: int
    rows: int
    # The most rows in a block.
    step: int
    names: Sequence[str]
    # The rest comes from pandas' metadata. An index that counts evenly is stored only there, as a start and a step.
    ranges: Mapping[str, tuple[int, int]]
    # These columns are stored as numbers, but are categories, or periods of the given dtype.
    categorical: frozenset[str]
    periods: Mapping[str, str]

    def __call__(self) -> Iterator[tuple[int, pa.Table]]:
        position = self.start
        stored = [name for name in self.names if name not in self.ranges]
        with _opened(self.file) as parquet:
            step = max(1, min(self.step, BLOCK_BYTES // self._row_bytes(parquet, stored)))
            for batch in map(with_fields, parquet.iter_batches(step, self.groups, stored, use_threads=False)):
                columns = dict(zip(batch.schema.names, batch.columns))
                columns |= {name: columns[name].dictionary_encode() for name in self.categorical}
                columns |= {name: _spelt_periods(columns[name], kind) for name, kind in self.periods.items()}
                for name, (first, stride) in self.ranges.items():
                    columns[name] = first + stride * (position + np.arange(len(batch)))
                yield position, plain(pa.table({name: columns[name] for name in self.names}))
                position += len(batch)
        if position != self.start + self.rows:
            raise InputError(f"{self.file.label} changed while it was being read. Run again once it is written.")

    def _row_bytes(self, parquet: pq.ParquetFile, names: Sequence[str]) -> int:
        """Estimate a row's bytes once decoded. A few kilobytes can hold gigabytes of repeated text, or of lists."""
        schema, _ = flat_schema(parquet.schema_arrow)
        wanted, parents = set(names), tuple(f"{name}." for name in names)
        most = 1
        if all(pa.types.is_primitive(schema.field(name).type) for name in names):
            return most
        for index in self.groups:
            group = parquet.metadata.row_group(index)
            chunks = (group.column(column) for column in range(group.num_columns))
            used = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(parents)]
            group_bytes = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in used)
            size = group_bytes // max(group.num_rows, 1)
            if size > MAX_LINE:
                raise InputError(f"{self.file.label} has rows of over {MAX_LINE:,} bytes, the limit.")
            coded = [
                chunk.path_in_schema
                for chunk in used
                if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
            ]
            most = max(most, size + self._longest(index, [name for name in coded if name in wanted], parquet))
        return most

    def _longest(self, group: int, names: list[str], parquet: pq.ParquetFile) -> int:
        """Return the summed lengths of these columns' longest dictionary values in a row group.

        Only one row is read, since that brings a column's whole dictionary.
        """
        if not names or not parquet.metadata.row_group(group).num_rows:
            return 0
        with _opened(self.file, metadata=parquet.metadata, read_dictionary=names) as coded:
            columns = with_fields(next(coded.iter_batches(1, [group], names, use_threads=False))).columns
        return sum(pc.max(pc.binary_length(c.dictionary)).as_py() or 0 for c in columns if hasattr(c, "dictionary"))


class ParquetSource(Source):
    def __init__(self, file: File) -> None:
        with _opened(file) as parquet:
            stored, metadata = parquet.schema_arrow, parquet.metadata
        self.file, (self.schema, objects) = file, flat_schema(stored)
        # This has the rows of each row group that is to be read.
        self.group_rows = {group: metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)}
        self.ranges: dict[str, tuple[int, int]] = {}
        self.categorical: set[str] = set()
        self.periods: dict[str, str] = {}
        # A tool that rewrites the file may leave pandas' metadata damaged or out of date.
        with suppress(ValueError, KeyError, TypeError):
            noted = stored.pandas_metadata
            self.categorical = {
                column["field_name"] for column in noted["columns"] if column["pandas_type"] == "categorical"
            }
            kinds = {column["field_name"]: str(column["numpy_type"]) for column in noted["columns"]}
            self.periods = {name: kind for name, kind in kinds.items() if kind.startswith("period[")}
            for index in noted["index_columns"]:
                if not isinstance(index, dict) or index["name"] is None:
                    continue
                fits = len(range(index["start"], index["stop"], index["step"])) == metadata.num_rows
                if fits and str(index["name"]) not in self.schema.names:
                    self.ranges[str(index["name"])] = index["start"], index["step"]
        names = [name for name in self.schema.names if not name.startswith("__index_level_")]
        super().__init__(file.label, [*names, *self.ranges], shareable=True, objects=objects)

    def spans(self, column: str) -> list[Span | None]:
        """Return each row group's span in a column of dates or times, or None if its statistics do not give that."""
        name = self.find(column)
        kind = self.schema.field(name).type if name in self.schema.names else pa.null()
        if self.ranges or not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return [None] * len(self.group_rows)

        def hours(group: int) -> Array:
            with _opened(self.file) as parquet:
                batches = parquet.iter_batches(BLOCK_ROWS, [group], [name], use_threads=False)
                return (
                    np.concatenate([[], *(np.unique(_seconds(with_fields(b)[name]) // HOUR) for b in batches)]) * HOUR
                )

        def span(group: int, statistics: Any) -> Span | None:
            # A time beyond the year 9999 has no Python value.
            with suppress(ValueError, OverflowError):
                if statistics and statistics.has_min_max and statistics.physical_type != "INT96":
                    first, last = _seconds(pa.array([statistics.min, statistics.max]))
                    return Span(first, last, partial(hours, group))
            return None

        with _opened(self.file) as parquet:
            index = [column.path for column in parquet.schema].index(name)
            return [span(g, parquet.metadata.row_group(g).column(index).statistics) for g in self.group_rows]

    def read(self, names: Sequence[str]) -> Raw:
        types = {name: pa.int64() if name in self.ranges else self.schema.field(name).type for name in names}
        categorical = frozenset(
            name for name in names if name in self.categorical and pa.types.is_primitive(types[name])
        )
        types |= {name: pa.dictionary(pa.int32(), value_type(types[name])) for name in categorical}
        periods = {
            name: self.periods[name]
            for name, kind in types.items()
            if name in self.periods and getattr(kind, "storage_type", kind) == pa.int64()
        }
        schema = plain_schema(pa.schema(types | dict.fromkeys(periods, pa.string())))
        ranges = {name: start_step for name, start_step in self.ranges.items() if name in types}
        step = block_length(schema, sum(self.group_rows.values()))
        parts, position = [], 0
        # Row groups are gathered until they have enough rows for a part.
        groups, rows = [], 0
        for index, (group, count) in enumerate(self.group_rows.items()):
            groups.append(group)
            rows += count
            if rows and (rows >= BLOCK_ROWS or index == len(self.group_rows) - 1):
                parts.append(_RowGroups(self.file, groups, position, rows, step, names, ranges, categorical, periods))
                position += rows
                groups, rows = [], 0
        return Raw(schema, parts, position)


def keep_recent_groups(sources: Sequence[ParquetSource], recent: Recent | None) -> None:
    """Restrict the files of one table to the row groups that may hold its recent rows."""
    if recent:
        wanted = iter(in_window(recent, [span for source in sources for span in source.spans(recent.column)]))
        for source in sources:
            source.group_rows = dict(compress(source.group_rows.items(), islice(wanted, len(source.group_rows))))


def open_parquet(file: File, settings: ReadSettings, scratch: Scratch) -> Source:
    source = ParquetSource(file)
    keep_recent_groups([source], settings.recent)
    return source
