"""Opening a path, a folder, standard input or values in memory as a table."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

from kerneltest.errors import InputError
from kerneltest.io.delimited import DelimitedSource
from kerneltest.io.parquet import ParquetSource, is_parquet
from kerneltest.io.source import Source
from kerneltest.settings import ReadSettings


def open_table(path: Any, settings: ReadSettings, cleanup: ExitStack, label: str = "the data") -> Source:
    """`cleanup` removes any temporary copy. Values in memory, which have no name, are called `label`."""
    if not isinstance(path, str | os.PathLike):
        from kerneltest.io.frames import FrameSource, columns_of

        return path if isinstance(path, Source) else FrameSource(label, columns_of(path, "x"))
    label = "standard input" if path == "-" else os.fspath(path)
    location = Path(path)
    try:
        if path == "-" or not (location.is_file() or location.is_dir()):
            location = _spool(path, cleanup)
        if location.is_dir() or is_parquet(location):
            return ParquetSource(label, location)
        return DelimitedSource(label, location, settings, cleanup)
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror or error}.") from None


def _spool(path: str | os.PathLike[str], cleanup: ExitStack) -> Path:
    """Readers seek and read twice, which a pipe does not allow."""
    if path == "-" and sys.stdin.isatty():
        raise InputError("nothing is piped to standard input. Pipe a table in, or name a file.")
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kerneltest-"))
        copy = Path(folder, "piped" + Path(path).suffix)
        with copy.open("wb") as target:
            shutil.copyfileobj(pipe, target)
    return copy
