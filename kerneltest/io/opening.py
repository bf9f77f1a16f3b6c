"""Opening whatever the user names as a Source: a path, a glob, a URL, standard input or values in memory."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.fs

from kerneltest.io.address import Address
from kerneltest.io.folders import open_folder, open_glob
from kerneltest.io.formats import open_file
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.io.storage import File, expand, is_glob
from kerneltest.result import Result, Results
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError
from kerneltest.support.viewing import Viewable

_STORES = ("s3", "gs", "gcs")
# Google's client would retry a server that cannot be reached for a quarter of an hour.
_RETRY_SECONDS = 15


def open_table(table: Any, settings: ReadSettings, cleanup: ExitStack, label: str = "the data") -> Source:
    """Return the table as a Source.

    `cleanup` removes any temporary copy. Values in memory have no name, so messages call them `label`.
    """
    scratch = Scratch(cleanup)
    if not isinstance(table, str | os.PathLike):
        from kerneltest.io.sources.frames import open_values

        if isinstance(table, Viewable) and not isinstance(table, Result | Results):
            return BaselineSource("the baseline", table)
        return table if isinstance(table, Source) else open_values(table, label, scratch)
    address = Address.of(os.fspath(table))
    try:
        return _open_named(table, address, settings, scratch)
    except InputError as error:
        if address:
            raise InputError(address.censor(str(error))) from None
        raise


def _open_named(
    table: str | os.PathLike[str], address: Address | None, settings: ReadSettings, scratch: Scratch
) -> Source:
    text = os.fspath(table)
    if address and address.scheme.partition("+")[0] in ("postgresql", "postgres"):
        from kerneltest.io.sources.postgresql import open_postgresql

        return open_postgresql(address, settings.recent, scratch)
    # Readers seek and read twice, which a pipe does not allow. Nor can Arrow open a name that is not UTF-8.
    openable = os.path.isfile(text) and not re.search(r"[\udc80-\udcff]", os.path.abspath(text))
    if table == "-" or (os.path.exists(text) and not openable and not os.path.isdir(text)):
        pipe = File.local(text, "standard input" if table == "-" else text)
        return open_file(scratch.file(_piped(pipe, table == "-"), pipe.label, pipe.suffix), settings, scratch)
    file, name = _in_store(address) if address else _on_disk(text)
    if not file.exists:
        folder, patterns = _glob(file)
        if not patterns:
            raise InputError(f"cannot read {file.label}: No such file or directory.")
    elif not file.is_folder:
        return open_file(file, settings, scratch, name)
    if name is not None:
        raise InputError(f"#{name} names a sheet or a table in one file, which {file.label} is not. Leave it out.")
    return open_folder(file, settings, scratch) if file.exists else open_glob(file, folder, patterns, settings, scratch)


def local_paths(table: str | os.PathLike[str]) -> list[str]:
    """Return the files and folders of this machine that are read for this table."""
    if table == "-":
        return ["-"]
    if Address.of(os.fspath(table)):
        return []
    file, _ = _on_disk(os.fspath(table))
    folder, patterns = (file, []) if os.path.exists(file.path) else _glob(file)
    return [match.path for match, _ in expand(folder, patterns)] if patterns else [file.path]


def _piped(pipe: File, standard: bool) -> Iterator[bytes]:
    """Yield the bytes of a pipe, or of standard input if `standard` is set."""
    if standard and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("nothing is piped to standard input. Pipe a table in, or name a file.")
    with pipe.reading(), nullcontext(sys.stdin.buffer) if standard else open(pipe.path, "rb") as stream:
        yield from iter(lambda: stream.read1(1 << 20), b"")  # type: ignore[union-attr]


def _on_disk(text: str) -> tuple[File, str | None]:
    """Return the local file that a text names, and the sheet or table after its #, if there is one.

    A # is part of the path, unless it follows the name of something that exists.
    """
    if not text:
        raise InputError("a table's name is empty.")
    marks = [] if os.path.exists(text) else [index for index, mark in enumerate(text) if mark == "#"]
    end = next((index for index in reversed(marks) if os.path.exists(os.path.expanduser(text[:index]))), len(text))
    path = text[:end] if os.path.exists(text[:end]) else os.path.expanduser(text[:end])
    return File.local(path, text[:end]), text[end + 1 :] or None


def _in_store(address: Address) -> tuple[File, str | None]:
    """Return the file that a URL names, and the sheet or table after its #, if there is one."""
    if address.scheme == "file":
        file, _ = _on_disk(unquote(address.place))
        return file, address.table
    if address.scheme not in _STORES:
        hint = f" Name its file, as in shop.{address.scheme}#orders." if address.scheme in ("sqlite", "duckdb") else ""
        raise InputError(f"{address.scheme}:// is not supported; s3://, gs:// and postgresql:// are.{hint}")
    address = address if address.scheme == "s3" else address.with_defaults({"retry_limit_seconds": _RETRY_SECONDS})
    file = File(replace(address, table=None).label, address.place.rstrip("/"), address=address)
    with file.reading():
        filesystem, _ = pyarrow.fs.FileSystem.from_uri(address.url(address.scheme, address.place.partition("/")[0]))
    return replace(file, filesystem=filesystem), address.table


def _glob(file: File) -> tuple[File, list[str]]:
    """Split a glob into its deepest folder that exists, and a pattern for each level below. A plain path has none."""
    folder, patterns = file, list[str]()
    while is_glob(folder.path) and not folder.exists:
        patterns.insert(0, folder.name)
        label = os.path.dirname(folder.label.rstrip("/"))
        folder = replace(folder, label=label, path=Path(folder.path).parent.as_posix())
    return folder, patterns if folder.is_folder else []
