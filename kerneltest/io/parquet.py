"""Parquet files and folders, a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from kerneltest.data.dataset import BLOCK_ROWS
from kerneltest.errors import InputError
from kerneltest.io.source import Raw, Source, block_length, fits_in_memory

_SUFFIXES = (".parquet", ".parq", ".pq")


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in _SUFFIXES or file.read(5) in (b"PAR1\x15", b"PAR1\x00")


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Buffered, so that a huge row group is not loaded whole.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {str(error).splitlines()[0]}") from None


@dataclass(frozen=True)
class _File:
    path: Path
    schema: pa.Schema
    group_rows: list[int]
    # Columns that a hive folder's name holds.
    partition: dict[str, str | None]


@dataclass(frozen=True)
class _RowGroups:
    path: Path
    groups: list[int]
    start: int
    rows: int
    stored: list[str]
    partition: dict[str, str | None]
    step: int

    def __call__(self) -> Iterator[tuple[int, pa.Table]]:
        position = self.start
        with _opened(self.path) as file:
            for batch in file.iter_batches(self.step, self.groups, self.stored, use_threads=False):
                columns = dict(zip(batch.schema.names, batch.columns))
                for name, value in self.partition.items():
                    columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                yield position, pa.table(columns)
                position += len(batch)
        if position != self.start + self.rows:
            raise InputError(f"{self.path} changed while it was being read. Run again.")


class ParquetSource(Source):
    def __init__(self, label: str, path: Path) -> None:
        self.files = [_describe(each, path) for each in (_folder_files(path) if path.is_dir() else [path])]
        if not self.files:
            raise InputError(f"{label} holds no Parquet files.")
        names = list(self.files[0].schema.names)
        first = set(names)
        others = (name for file in self.files for name in [*file.schema.names, *file.partition])
        names += [name for name in dict.fromkeys(others) if name not in first]
        super().__init__(label, [name for name in names if not name.startswith("__index_level_")])

    def _schema(self, names: Sequence[str]) -> pa.Schema:
        fields = []
        for name in names:
            types = set()
            for file in self.files:
                if file.schema.get_field_index(name) < 0 and name not in file.partition:
                    raise InputError(f"{file.path} lacks the column {name!r} that other parts have.")
                types.add(pa.string() if name in file.partition else file.schema.field(name).type)
            try:
                schemas = [pa.schema([(name, each)]) for each in sorted(types, key=str)]
                fields.append(pa.unify_schemas(schemas, promote_options="permissive").field(0))
            except pa.ArrowException:
                listed = " and ".join(sorted(map(str, types)))
                raise InputError(f"column {name!r} is stored as {listed} in parts of {self.label}.") from None
        return pa.schema(fields)

    def read(self, names: Sequence[str], remote: bool) -> Raw:
        schema = self._schema(names)
        step = block_length(schema, sum(sum(file.group_rows) for file in self.files))
        parts, position = [], 0
        for file in self.files:
            stored = [name for name in names if name not in file.partition]
            partition = {name: value for name, value in file.partition.items() if name in names}
            groups, rows = [], 0
            for group, count in enumerate(file.group_rows):
                groups.append(group)
                rows += count
                if rows >= BLOCK_ROWS or group == len(file.group_rows) - 1:
                    parts.append(_RowGroups(file.path, groups, position, rows, stored, partition, step))
                    groups, rows, position = [], 0, position + rows
        if remote or not fits_in_memory(schema, position):
            return Raw(schema, parts, position, streamed=True)
        return Raw(schema, [partial(iter, [block]) for part in parts for block in part()], position)


def _folder_files(folder: Path) -> list[Path]:
    visible = (
        path
        for path in sorted(folder.rglob("*"))
        if not path.is_dir() and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    )
    return [path for path in visible if not path.suffix or is_parquet(path)]


def _describe(path: Path, root: Path) -> _File:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    pairs = (part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part)
    partition = {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
        if unquote(key) not in schema.names
    }
    group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return _File(path.absolute(), schema, group_rows, partition)
