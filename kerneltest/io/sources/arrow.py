"""Arrow's own files and streams."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from kerneltest.io.nested import flat_schema, paths_in, with_fields
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, first_line


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch after a full check. Arrow trusts a file's offsets, and would crash on damaged ones."""
    batch.validate(full=True)
    return batch


class ArrowFileSource(Source):
    def __init__(self, file: File, settings: ReadSettings, scratch: Scratch) -> None:
        self.file, self.scratch = file, scratch
        with self._opened() as (stored, _):
            self.schema, objects = flat_schema(stored)
        # This has the index of the stored column that holds each column.
        self.stored = {".".join(path): index for index, field in enumerate(stored) for path, _ in paths_in([field])}
        names = [name for name in self.schema.names if not name.startswith("__index_level_")]
        super().__init__(file.label, names, objects=objects)

    @contextmanager
    def _opened(self, fields: Sequence[int] | None = None) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """Yield the schema and the batches, in Arrow's file or stream format. `fields` chooses columns by index."""
        options = pa.ipc.IpcReadOptions(included_fields=fields and list(fields))
        with self.file.reading("Arrow"), self.file.open() as stream:
            if stream.read_at(6, 0) == b"ARROW1":
                reader = pa.ipc.open_file(stream, options=options)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
            else:
                stream.seek(0)
                reader = pa.ipc.open_stream(stream, options=options)
                yield reader.schema, reader

    def read(self, names: Sequence[str]) -> Raw:
        with self._opened(sorted({self.stored[name] for name in names})) as (_, batches):
            chosen = (with_fields(_validated(batch)).select(names) for batch in batches)
            return self.scratch.keep(pa.schema(map(self.schema.field, names)), chosen)


class StreamSource(Source):
    """An Arrow stream from Python. Its batches come only once, so every column is kept."""

    def __init__(self, label: str, stream: Any, scratch: Scratch) -> None:
        try:
            reader = pa.RecordBatchReader.from_stream(stream)
            schema, objects = flat_schema(reader.schema)
            super().__init__(label, schema.names, objects=objects)
            self.kept = scratch.keep(schema, map(with_fields, reader))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {label}: {first_line(str(error))}.") from error

    def read(self, names: Sequence[str]) -> Raw:
        return self.kept
