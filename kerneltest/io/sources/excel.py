"""A spreadsheet's cells. They are then read as its CSV export would be, with titles, units and totals."""

import re
import zipfile
from dataclasses import replace
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kerneltest.errors import InputError
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Source, choose_table
from kerneltest.io.sources.delimited import DelimitedSource
from kerneltest.io.storage import File
from kerneltest.settings import ReadSettings

# A sheet is loaded whole, at some 30 bytes for each cell between its corners. This is a full one of 100 columns.
MAX_SHEET_CELLS, MAX_BOOK_BYTES = 105_000_000, 4_000_000_000


def _check_size(file: File) -> None:
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as book:
        if sum(member.file_size for member in book.infolist()) > MAX_BOOK_BYTES:
            raise InputError(f"{file.label} unpacks to over {MAX_BOOK_BYTES:,} bytes, the limit. Save it as CSV.")
        for name in (name for name in book.namelist() if name.startswith("xl/worksheets/sheet")):
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', book.open(name).read(4096))
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1])) if corner else 0
            if corner and columns * int(corner[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{file.label} has a sheet that reaches {(corner[1] + corner[2]).decode()}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Clear any stray cells there, or save it as CSV."
                )


def _cells(sheet: Any, numbers: Any) -> pa.Table:
    columns = []
    for text, number in zip(sheet.to_arrow().columns, numbers.to_arrow().columns):
        # As text, a number is cut to nine decimals, and a time of day gains the calendar's first date.
        values = number.to_numpy(zero_copy_only=False)
        cut = (np.abs(values) < 1e15) & (np.round(np.clip(values, -1e15, 1e15), 9) != values)
        columns.append(pc.if_else(cut, number.cast(pa.string()), pc.replace_substring_regex(text, "^1899-12-31 ", "")))
    return pa.table(columns, list(map(str, range(len(columns)))))


def open_sheet(file: File, settings: ReadSettings, scratch: Scratch, name: str | None) -> Source:
    with file.reading("a spreadsheet", fastexcel.FastExcelError, zipfile.BadZipFile):
        _check_size(file)
        # The library tells the kinds of spreadsheet apart by a path's suffix, or else by the content.
        book = fastexcel.read_excel(b"".join(file.chunks()))

        def load(sheet: str, kind: Any) -> Any:
            return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)

        sheets = book.sheet_names
        if name is None and len(sheets) > 1:
            loaded = (load(sheet, "string") for sheet in sheets)
            sheets = [sheet.name for sheet in loaded if sheet.visible == "visible" and sheet.width] or sheets[:1]
        chosen = choose_table(file.label, "sheet", name, sheets)
        cells = _cells(load(chosen, "string"), load(chosen, "float"))
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(cells, text, pyarrow.csv.WriteOptions(include_header=False))
    copy = scratch.file([text.getvalue()], f"{file.label}#{chosen}" if name else file.label)
    source = DelimitedSource(copy, replace(settings, sep=",", encoding="utf-8", quoting="on"), scratch)
    source.takes, source.decimal = frozenset({"header_row"}), source.decimal or "."
    return source
