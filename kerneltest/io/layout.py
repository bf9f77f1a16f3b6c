"""Finding a delimited file's separator and header among its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from kerneltest.errors import InputError
from kerneltest.io.numbers import MISSING_WORDS, shown_decimal_mark
from kerneltest.settings import ReadSettings

_SEPARATORS = ("\t", ";", "|", ",")
# Stands in for the separator of a file with one column.
_NO_SEPARATOR = "\x1f"
_NUMERIC = re.compile(r"[-+−(]?[$€£]?\d[\d.,:/ -]*(e[-+]?\d+)?[%)]?|[-+]?[.,]\d+", re.IGNORECASE)


@dataclass(frozen=True)
class _Record:
    # The number of lines up to the end of this record.
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numeric(self) -> int:
        return sum(bool(_NUMERIC.fullmatch(cell)) for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    separator: str
    # One for each field; a field with no name has "".
    names: list[str]
    lines_before_data: int
    decimal: str | None
    notes: list[str]
    # The line on which each early cell stands, in case the header is not where it seemed.
    early_cells: dict[str, int]


def _records(lines: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = (_Record(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [record for record in records if record.filled]


def _usual_width(records: list[_Record]) -> tuple[int, int]:
    widths = Counter(len(record.cells) for record in records)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _find_separator(lines: list[str]) -> str:
    best, best_score = _NO_SEPARATOR, 0.0
    for separator in _SEPARATORS:
        records = _records(lines, separator)
        split = [record for record in records if len(record.cells) > 1]
        width, count = _usual_width(split)
        if not split or (2 * len(split) < len(records) and split[0] is not records[0]):
            continue
        # A title over one column, or a one-word header over numbers with decimal commas.
        titled = 2 * len(split) < len(records) and len(split) == 1
        decimals = separator == "," and split[0] is not records[0] and width == 2 == split[0].numeric
        if count / len(records) > best_score and not titled and not decimals:
            best, best_score = separator, count / len(records)
    return best


def _find_header(records: list[_Record]) -> int:
    width, _ = _usual_width(records)
    numbers_below = max(record.numeric for record in records[-3:])
    for index, record in enumerate(records):
        following = records[index + 1 : index + 3]
        named = record.filled > width / 2 or (record.filled == width - 1 > 0 and not record.cells[0])
        # A header that is shorter or longer than the rows is still the header: the rows are then ragged.
        above_data = bool(following) and (following[0].numeric > 0 or not numbers_below)
        fits = len(record.cells) == width or (record.filled > 1 and above_data and not record.numeric)
        if len(record.cells) != width and not numbers_below:
            fits = record.filled > 1 and abs(len(record.cells) - width) == 1 and index == 0 and width > 3
        words_next = bool(following) and numbers_below and not following[0].numeric
        set_apart = bool(following) and following[0].end > record.end + 1
        title = words_next and (record.numeric or set_apart or (width == 1 and _is_word(following[0])))
        comment = record.cells[0].startswith("#") and not (above_data and len(record.cells) == width)
        if named and fits and not title and not comment:
            return index
    return 0


def _is_word(record: _Record) -> bool:
    return record.cells[0].lower() not in MISSING_WORDS and record.cells[0][0] not in "[(" and record.end > 2


def _is_units_row(record: _Record, below: list[_Record]) -> bool:
    """Words in every numeric column, directly under the header."""
    fields = [
        cell
        for field, cell in enumerate(record.cells)
        if 2 * sum(bool(_NUMERIC.fullmatch("".join(other.cells[field : field + 1]))) for other in below) > len(below)
    ]
    words = [cell for cell in fields if cell.lower() not in MISSING_WORDS]
    # One word could be a typing error, unless it is bracketed or the rest of the row is blank.
    blank = all(cell in ("", "-", *words) for cell in record.cells) and len(record.cells) > 1 and record.filled > 0
    plausible = len(words) > 1 or blank or any(word[0] in "[(" for word in words)
    return plausible and not record.numeric and not any(word.lower().lstrip("+-").startswith("inf") for word in words)


def find_layout(lines: list[str], label: str, settings: ReadSettings) -> Layout:
    hint = re.fullmatch(r'"?sep=(.)"?\n', lines[0], re.IGNORECASE) if lines else None
    skipped = settings.header_row - 1 if settings.header_row else int(bool(hint))
    lines = ["\n"] * skipped + lines[skipped:]
    separator = settings.sep or (hint and hint[1]) or _find_separator(lines)
    records = _records(lines, separator)
    if not records:
        raise InputError(f"{label} is empty.")
    index = 0 if settings.header_row else _find_header(records)
    header, body = records[index], records[index + 1 :]
    if not settings.header_row and header.numeric == header.filled and not _counts_up(header.cells):
        raise InputError(
            f"{label} seems to have no header: line {header.end} holds only numbers. "
            f"Add a line of column names, or pass --header-row {header.end}."
        )
    names = [" ".join(cell.split()) for cell in header.cells]
    # Separators at the end of every row, or of the header alone, add no column.
    width, _ = _usual_width(body or [header])
    if not any(names[width:]) and not any(any(record.cells[len(names) :]) for record in body):
        names = (names + [""] * width)[:width]

    notes = [f"{label}: the column names were taken from line {header.end}."] if index else []
    end = header.end
    if len(body) > 3 and _is_units_row(body[0], body[1:20]):
        end = body[0].end
        notes.append(f"{label}: line {end} was taken for a row of units and skipped.")
    decimal = settings.decimal or shown_decimal_mark(cell for record in body for cell in record.cells[:200])
    early = {cell.casefold(): record.end for record in records[20::-1] for cell in record.cells[:200]}
    return Layout(separator, names, end, decimal, notes, early)


def _counts_up(cells: list[str]) -> bool:
    """Names such as 0, 1, 2 or 2019, 2020."""
    named = [cell for cell in cells if cell]
    if not all(cell.isdecimal() for cell in named) or (len(named) == 1 and named != ["0"]):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(named))
