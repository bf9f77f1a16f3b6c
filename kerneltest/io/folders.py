"""Finding the files of a folder or a glob that make up one table. Each such file is a part of the table."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kerneltest.data.parallel import thread_map
from kerneltest.io.formats import ARROW, CSV, JSON_LINES, PARQUET, Format, first_bytes, format_by_name, open_file
from kerneltest.io.recent import recent_partitions
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import EmptyTable, Source
from kerneltest.io.sources.parts import PartsSource, partition_values
from kerneltest.io.storage import File, expand, is_hidden, walk
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, listing, require
from kerneltest.support.spelling import natural_sort_key

_DELTA = "Delta"
# Delta, Hudi and Iceberg tables keep their logs in folders of these names.
_LOG_FOLDERS = ("_delta_log", ".hoodie", "metadata")
# A folder is a table of the first of these that it holds.
_PART_FORMATS = (PARQUET, ARROW, CSV, JSON_LINES)


def _table_format(folder: File, names: Iterable[str] = _LOG_FOLDERS) -> str | None:
    """Return "Delta", "Hudi" or "Iceberg" if one of the named subfolders is that format's log, and otherwise None.

    These formats keep deleted rows in their folders, and only the log says which files count.
    """
    for name in names:
        if name in _LOG_FOLDERS and (folder / name).is_folder:
            if name != "metadata":
                return _DELTA if name == "_delta_log" else "Hudi"
            if any(".metadata.json" in entry.name for entry, _ in (folder / name).entries()):
                return "Iceberg"
    return None


def _refuse(label: str, table: File, found: str | None) -> None:
    """Refuse to read plain files from the folder `table`, if `_table_format` has found a format for it."""
    if found == _DELTA:
        raise InputError(f"{label} takes files from the Delta table {table.label}, deleted rows too. Name that folder.")
    if found:
        raise InputError(
            f"{label} belongs to a table in {found} format, which is not supported: its files may hold deleted rows. "
            "Export it as Parquet."
        )


def _refuse_enclosing(label: str, folder: File) -> None:
    """Refuse a folder that lies in a Delta, Hudi or Iceberg table, as a partition or Iceberg's data folder does."""
    while "=" in folder.name or folder.name == "data":
        folder, found = folder.parent, None
        # The user may have no right to look there.
        with suppress(InputError):
            found = _table_format(folder)
        _refuse(label, folder, found)


def _part_format(file: File) -> Format | None:
    """Return the format that a file's suffix names, or else Parquet if it begins as Parquet does."""
    return format_by_name(file) or (PARQUET if re.match(PARQUET.magic, first_bytes(file)) else None)


def _parts_in(label: str, folder: File) -> tuple[list[File], list[File]]:
    """Return the table's parts below a folder, and the other files there that look like tables."""
    files = []
    for entry, is_folder in walk(folder):
        if is_folder:
            _refuse(label, entry.parent, _table_format(entry.parent, [entry.name]))
        elif not is_hidden(entry.name):
            files.append(entry)
    formats = [_part_format(file) for file in files]
    chosen = next((form for form in _PART_FORMATS if form in formats), None)
    if chosen is None:
        others = sorted({form.name for form in formats if form})
        held = f", only {listing(others)}" if others else ""
        raise InputError(f"{label} holds no Parquet, Arrow, CSV or JSON Lines files{held}.")
    # Hive writes its parts without a suffix, so one that is damaged must not pass for something else.
    formats = [
        form or (chosen if re.match(r"(part|\d)[^.]*$", file.name) else None) for file, form in zip(files, formats)
    ]
    parts = [file for file, form in zip(files, formats) if form is chosen]
    return parts, [file for file, form in zip(files, formats) if form and form is not chosen]


def _joined(label: str, root: File, files: Sequence[File], settings: ReadSettings, scratch: Scratch) -> Source:
    """Return the files as one table. The `key=value` folders between `root` and each file become columns."""
    # Spark writes an empty text file for a part with no rows.
    files = [file for file in files if format_by_name(file) not in (CSV, JSON_LINES) or file.info().size != 0]
    if not files:
        raise EmptyTable(f"{label} is empty.")

    partitions = partition_values([file.path.removeprefix(root.path) for file in files])
    files, partitions = map(list, zip(*recent_partitions(settings.recent, list(zip(files, partitions)), partitions)))
    open_part = partial(open_file, settings=replace(settings, recent=None), scratch=scratch)

    # An object store is slow to answer each request, so its files are opened in parallel.
    sources = list(thread_map(open_part, files) if root.address else map(open_part, files))
    if settings.recent:
        from kerneltest.io.sources.parquet import ParquetSource, keep_recent_groups

        keep_recent_groups([source for source in sources if isinstance(source, ParquetSource)], settings.recent)
    return PartsSource(label, sources, partitions)


def open_folder(folder: File, settings: ReadSettings, scratch: Scratch) -> Source:
    if (found := _table_format(folder)) == _DELTA:
        require("deltalake", "delta", f"{folder.label} is a Delta table, which")
        from kerneltest.io.sources.delta import DeltaSource

        return DeltaSource(folder, settings.recent)
    _refuse(folder.label, folder, found)
    _refuse_enclosing(folder.label, folder)
    parts, others = _parts_in(folder.label, folder)
    source = _joined(folder.label, folder, parts, settings, scratch)
    if others:
        source.note(f"left out {listing([file.name for file in others], 3)}, of another format than the parts.")
    return source


def open_glob(glob: File, root: File, patterns: Sequence[str], settings: ReadSettings, scratch: Scratch) -> Source:
    """Open what a glob matches as one table. `patterns` are its levels below the folder `root`."""
    files: dict[str, File] = {}
    for match, is_folder in expand(root, patterns):
        files |= {file.path: file for file in (_parts_in(glob.label, match)[0] if is_folder else [match])}
    if not files:
        raise InputError(f"no file matches {glob.label}.")
    for folder in {file.parent.path: file.parent for file in files.values()}.values():
        _refuse(glob.label, folder, _table_format(folder))
        _refuse_enclosing(glob.label, folder)
    ordered = sorted(files.values(), key=lambda file: list(map(natural_sort_key, file.path.split("/"))))
    return _joined(glob.label, root, ordered, settings, scratch)
