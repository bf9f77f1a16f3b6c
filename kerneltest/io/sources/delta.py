"""A Delta table's live rows.

The table's log has an "add action" for each Parquet file that holds them, and may mark some of a file's rows as
deleted. The files are read directly, because the Delta library's own scan would not keep the order of the rows.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa

from kerneltest.data.columns import Array
from kerneltest.data.parallel import thread_map
from kerneltest.io.address import Address
from kerneltest.io.nested import Path, flat_schema, paths_in
from kerneltest.io.recent import recent_partitions
from kerneltest.io.source import Raw, Source
from kerneltest.io.sources.parquet import ParquetSource, keep_recent_groups
from kerneltest.io.sources.parts import Piece, joined
from kerneltest.io.storage import File
from kerneltest.settings import Recent
from kerneltest.support.errors import InputError
from kerneltest.support.spelling import natural_sort_key


class _AddAction(TypedDict):
    """The log's entry for one file."""

    # The path is relative to the table's folder, and URL-encoded.
    path: str
    modification_time: int
    # The value that each partition column has throughout the file.
    partition: NotRequired[dict[str, object] | None]


def _storage_options(address: Address) -> dict[str, str]:
    """Return the address's options, which are Arrow's, in the Delta library's words."""
    options = address.options
    user, secret = address.credentials
    endpoint = options.get("endpoint_override", "")
    if address.scheme == "s3":
        endpoint = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    endpoint = f"{options.get('scheme', 'https')}://{endpoint}" if endpoint and "://" not in endpoint else endpoint
    http = "true" if endpoint.startswith("http:") else ""
    if address.scheme == "s3":
        found = {"access_key_id": user, "secret_access_key": secret, "endpoint_url": endpoint, "allow_http": http}
        return {f"aws_{name}": value for name, value in found.items() if value}
    anonymous = "true" if user == "anonymous" else ""
    found = {"google_base_url": endpoint, "google_skip_signature": anonymous, "allow_http": http}
    found["retry_timeout"] = f"{options['retry_limit_seconds']}s"
    return {name: value for name, value in found.items() if value}


def _by_action(actions: Sequence[str], vectors: Mapping[str, Array], label: str) -> dict[str, Array]:
    """Key each file's deleted rows by its path in the log. The library gives a URL, which ends in that path."""
    known, found = {unquote(path): path for path in actions}, {}
    for url, rows in vectors.items():
        levels = unquote(url).split("/")
        endings = ("/".join(levels[start:]) for start in range(len(levels)))
        if (path := next((known[ending] for ending in endings if ending in known), None)) is None:
            raise InputError(f"{label} has deleted rows in a file that its log does not list. Export it as Parquet.")
        found[path] = rows
    return found


def _in_order(actions: list[_AddAction]) -> list[_AddAction]:
    """Return the files by partition, and then in the order in which they were written.

    The parts of one write finish in any order, so if no part number repeats, the files go by name and not by time.
    """
    numbers = [re.sub(r"(part-\d+)-.*", r"\1", action["path"]) for action in actions]
    one_write = len(set(numbers)) == len(numbers)

    def key(action: _AddAction) -> Any:
        partition = [natural_sort_key(f"={value}") for value in (action.get("partition") or {}).values()]
        return (
            partition,
            0 if one_write else action["modification_time"],
            natural_sort_key(action["path"].rpartition("/")[2]),
        )

    return sorted(actions, key=key)


class DeltaSource(Source):
    def __init__(self, folder: File, recent: Recent | None) -> None:
        address = folder.address
        options = _storage_options(address) if address else {}
        location = folder.path
        if address and address.scheme == "s3":
            options["aws_region"] = folder.filesystem.region
            location = f"s3://{folder.path}"
        elif address:
            location = f"gs://{folder.path}"
        with folder.reading("a Delta table", deltalake.exceptions.DeltaError):
            table = deltalake.DeltaTable(location, storage_options=options)
            schema = pa.schema(table.schema().to_arrow())
            logged = pa.table(table.get_add_actions())
            fields = [name for name in ("path", "modification_time", "partition") if name in logged.schema.names]
            self.actions = _in_order(logged.select(fields).to_pylist()) if len(logged) else []
            deleted = {}
            if "deletionVectors" in (table.protocol().reader_features or []):
                for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
                    for path, kept in zip(batch["filepath"], batch["selection_vector"]):
                        deleted[path.as_py()] = np.flatnonzero(~kept.values.to_numpy(False))
        if any(re.match(r"/|\w+:/", action["path"]) for action in self.actions):
            raise InputError(f"{folder.label} is a shallow clone, whose files lie elsewhere. Name the original.")
        self.deleted = _by_action([action["path"] for action in self.actions], deleted, folder.label)
        self.actions = recent_partitions(recent, self.actions, [each.get("partition") or {} for each in self.actions])
        self.files = list(thread_map(ParquetSource, [folder / unquote(action["path"]) for action in self.actions]))
        # Deleted rows are known by their places in the whole file.
        keep_recent_groups([] if self.deleted else self.files, recent)
        # A renamed column keeps its first name in the files.
        physical: dict[Path, Path] = {(): ()}
        for path, field in paths_in(schema):
            name = (field.metadata or {}).get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
            physical[path] = (*physical[path[:-1]], name)
        self.physical = {".".join(path): ".".join(stored) for path, stored in physical.items() if path}
        flat, objects = flat_schema(schema)
        super().__init__(folder.label, flat.names, shareable=True, objects=objects)

    def _piece(self, source: ParquetSource, action: _AddAction, names: Sequence[str]) -> Piece:
        """Return one file's live rows. A column that the file does not store has its partition's value, or null."""
        columns: dict[str, Any] = {}
        partition = action.get("partition") or {}
        for name in names:
            physical = self.physical[name]
            value = partition.get(name, partition.get(physical))
            # Older files lack a newer column.
            stored = name not in partition and physical not in partition and physical in source.schema.names
            columns[name] = physical if stored else pa.scalar(value)
        raw = source.read([column for column in columns.values() if isinstance(column, str)] or source.names[:1])
        return Piece(raw.without(self.deleted.get(action["path"], np.empty(0))), columns)

    def read(self, names: Sequence[str]) -> Raw:
        pieces = [self._piece(file, action, names) for file, action in zip(self.files, self.actions)]
        return joined(self.label, names, pieces)
