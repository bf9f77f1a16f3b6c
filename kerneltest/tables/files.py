"""Opening a path, a folder or standard input as a table."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

from kerneltest.errors import InputError
from kerneltest.options import Options
from kerneltest.tables.delimited import DelimitedSource
from kerneltest.tables.parquet import ParquetSource, is_parquet
from kerneltest.tables.source import Source


def open_table(path: str | os.PathLike[str], options: Options, cleanup: ExitStack) -> Source:
    """`cleanup` removes any temporary copy."""
    label = "standard input" if path == "-" else os.fspath(path)
    location = Path(path)
    try:
        if path == "-" or not (location.is_file() or location.is_dir()):
            location = _spool(path, cleanup)
        if location.is_dir() or is_parquet(location):
            return ParquetSource(label, location)
        return DelimitedSource(label, location, options, cleanup)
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
