"""CSV and its relatives, read as strings in chunks of whole records."""

import bz2
import csv
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from kerneltest.errors import InputError
from kerneltest.io.layout import find_layout
from kerneltest.io.source import Raw, RawPart, Source, fits_in_memory
from kerneltest.progress import track
from kerneltest.settings import ReadSettings

# A book in a cell, and the widest table on a line. Beyond these a quote or a line end is surely missing.
MAX_CELL = 1_000_000
MAX_LINE = 20_000_000
# Characters parsed at a time: enough to hide the cost of a call.
CHUNK = 4_000_000
# Enough lines to outvote any title.
_HEAD_LINES = 200
# Long texts fill memory before the count of cells says so.
_MEMORY_BYTES = 200_000_000
_TOTAL = re.compile(r'"?(grand )?(totals?|sum)\b:?"?', re.IGNORECASE)


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__")]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files. Unpack it and name one.")
        return archive.open(members[0])


# By first bytes, since a pipe has no file name.
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
    b"\\(\xb5/\xfd": partial(pa.input_stream, compression="zstd"),
    b"": partial(open, mode="rb"),
}


class DelimitedSource(Source):
    def __init__(self, label: str, path: Path, settings: ReadSettings, cleanup: ExitStack) -> None:
        self.label, self.path, self.encoding, self.cleanup = label, path, settings.encoding, cleanup
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl"):
            raise InputError(f"{label} is not CSV or Parquet. Save it as one of those.")
        with self._text() as stream:
            head: list[str] = []
            wanted = _HEAD_LINES + (settings.header_row or 0)
            while len(head) < wanted and sum(map(len, head[5:])) < MAX_CELL and (line := self._line(stream)):
                head.append(line)
            if "\0" in "".join(head[:5]):
                raise UnicodeError
            self.layout = find_layout([line.lstrip("\ufeff") for line in head], label, settings)
        names = [name for name in self.layout.names if name]
        super().__init__(label, names, list(self.layout.notes), self.layout.decimal)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        previous_limit = csv.field_size_limit(MAX_CELL)
        try:
            with self.path.open("rb") as file:
                first = file.read(8)
            opener = next(opener for magic, opener in _OPENERS.items() if re.match(magic, first))
            with io.TextIOWrapper(opener(self.path), self.encoding) as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.label} is not {self.encoding} text. Name its encoding, "
                "such as --encoding cp1252 or --encoding utf-16."
            ) from None
        except csv.Error:
            raise self._too_long() from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {self.label}: {error}.") from None
        finally:
            csv.field_size_limit(previous_limit)

    def _too_long(self) -> InputError:
        return InputError(f"{self.label} has a cell of over {MAX_CELL:,} characters, the limit. Is a quote unclosed?")

    def _line(self, stream: IO[str]) -> str:
        line = stream.readline(MAX_LINE)
        if len(line) >= MAX_LINE:
            raise InputError(f"{self.label} has a line of over {MAX_LINE:,} characters, the limit.")
        return line

    def not_found(self, name: str) -> str:
        line = self.layout.early_cells.get(name.casefold())
        if line:
            return f"{self.label} has no column {name!r}, but line {line} holds that name. Try --header-row {line}."
        if len(self.names) == 1 and name in self.names[0]:
            return f"{self.label} was read as one column, {self.names[0][:60]!r}. Name the separator with --sep."
        return super().not_found(name)

    def read(self, names: Sequence[str], remote: bool) -> Raw:
        if remote:
            raise InputError(f"--scheduler needs Parquet, which workers can read in parts; {self.label} is text.")
        schema = pa.schema([(name, pa.string()) for name in names])
        parts: list[RawPart] = []
        rows, size, folder = 0, 0, None
        with self._text() as stream:
            for line, chunk in track(self._chunks(stream), "Parsing", 0):
                table = self._parse(chunk, line, names)
                size += table.nbytes
                if folder is None and (size > _MEMORY_BYTES or not fits_in_memory(schema, rows + len(table))):
                    folder = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kerneltest-"))
                parts.append(_spill(table, rows, Path(folder)) if folder else partial(iter, [(rows, table)]))
                rows += len(table)
        return Raw(schema, parts, rows, streamed=folder is not None)

    def _chunks(self, stream: IO[str]) -> Iterator[tuple[int, str]]:
        """Whole records, with the number of lines before them."""
        line = self.layout.lines_before_data
        for _ in range(line):
            self._line(stream)
        held = ""
        while chunk := stream.read(CHUNK):
            if held:
                yield line, held
                line += held.count("\n")
            held = chunk + self._line(stream)
            if '"' in held:
                held = self._close_quotes(held, stream, line)
        yield line, self._without_total(held)

    def _without_total(self, chunk: str) -> str:
        separator = self.layout.separator
        body, _, last = chunk.rstrip(separator + " \n").rpartition("\n")
        label = last.split(separator)[0].strip()
        if _TOTAL.fullmatch(label) and f"\n{label}{separator}" not in body and len(self.names) > 1:
            note = f"{self.label}: the last line, {label!r}, was taken for a row of totals and skipped."
            self.notes += [note] if note not in self.notes else []
            return body
        return chunk

    def _close_quotes(self, chunk: str, stream: IO[str], before: int) -> str:
        """Read on to the end of the record. Python's reader refuses the stray quotes that Arrow's swallows."""
        separator = self.layout.separator
        lines = io.StringIO(chunk).readlines()
        own = len(lines)

        def feed() -> Iterator[str]:
            yield from lines[:own]
            while line := self._line(stream):
                lines.append(line)
                yield line

        reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)
        padded = f'{separator} "' in chunk
        records, start = [], 0
        try:
            while start < own:
                cells = next(reader)
                if padded:
                    records.append(cells)
                start = reader.line_num
        except csv.Error as error:
            if "limit" in str(error):
                raise
            raise InputError(
                f"{self.label}, line {before + start + 1}: a quote is not closed, or text follows the closing one. "
                'Write a quote inside a quoted cell as "".'
            ) from None
        if not padded:
            return "".join(lines)
        # Arrow does not see a quote that follows a space.
        rewritten = io.StringIO()
        csv.writer(rewritten, delimiter=separator, lineterminator="\n").writerows(records)
        return rewritten.getvalue()

    def _parse(self, chunk: str, before: int, names: Sequence[str]) -> pa.Table:
        separator, header = self.layout.separator, self.layout.names
        fields = {name: str(index) for index, name in enumerate(header)}
        wanted = [fields[name] for name in names]
        blank = re.compile(rf"\n[ \t{re.escape(separator)}]+(?=\n)")
        content = blank.sub("\n", f"\n{chunk}\n").encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(header)))),
                    block_size=len(content) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(chunk, before) or InputError(f"cannot read {self.label}: {error}") from None
        return table.rename_columns(list(names))

    def _ragged(self, chunk: str, before: int) -> InputError | None:
        reader = csv.reader(io.StringIO(chunk), delimiter=self.layout.separator)
        for cells in reader:
            if len(cells) != len(self.layout.names) and "".join(cells).strip():
                return InputError(
                    f"{self.label}, line {before + reader.line_num}: the row has {len(cells)} cells but the header "
                    f"has {len(self.layout.names)}. Fix the row, or quote cells that hold the separator."
                )
        return None


def _spill(table: pa.Table, start: int, folder: Path) -> RawPart:
    """A large file is parsed once; later passes read the columns used from temporary files."""
    path = folder / f"{start}-{len(table)}.arrow"
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
    return partial(_read_spilled, path, start)


def _read_spilled(path: Path, start: int) -> list[tuple[int, pa.Table]]:
    with pa.OSFile(str(path)) as file:
        return [(start, pa.ipc.open_file(file).read_all())]
