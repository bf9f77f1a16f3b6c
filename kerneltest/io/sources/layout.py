"""Finding a delimited file's separator and header among its first lines.

A record is one row of cells, which may span lines if a cell is quoted. Its width is its number of cells.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from kerneltest.io.numbers import shown_decimal_mark
from kerneltest.io.source import EmptyTable
from kerneltest.io.storage import File
from kerneltest.io.strings import MISSING_WORDS
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError

# A file with both of these columns is taken for the output of the Stan sampler.
STAN_COLUMNS = {"lp__", "energy__"}
_SEPARATORS = ("\t", ";", "|", ",")
# This stands in for the separator of a file with one column.
_NO_SEPARATOR = "\x1f"
# The layout is found from this many lines, which are enough to outnumber those of any title.
_HEAD_LINES = 200
# Long lines say as much in fewer, so reading also stops after this many characters.
_HEAD_CHARACTERS = 1_000_000
# This loosely matches a cell that holds a number, an amount, a date or a time.
_NUMERIC = re.compile(r"[-+−(]?[$€£]?\d[\d.,:/ -]*(e[-+]?\d+)?[%)]?|[-+]?[.,]\d+", re.IGNORECASE)


@dataclass(frozen=True)
class _Record:
    # The number of lines up to the end of this record.
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return sum(map(bool, self.cells))

    @property
    def numeric(self) -> int:
        """The number of cells that look like numbers or dates."""
        return sum(bool(_NUMERIC.fullmatch(cell)) for cell in self.cells)


def _records(text: str, separator: str, quote: bool) -> list[_Record]:
    """Split a text into records, without the empty ones and most comments. `quote` says whether quotes enclose cells.

    The csv module is not used, because its limit on a cell's length could only be raised for the whole process.
    """
    quoted = r'(?: *"((?:[^"]++|"")*+)")?' if quote else "()"
    mark = re.escape(separator)
    records: list[_Record] = []
    cells = []
    line = 0
    for inside, rest, end in re.findall(rf"{quoted}([^{mark}\n]*+)({mark}|\n)", text + "\n"):
        cells.append((inside.replace('""', '"') + rest).strip())
        line += inside.count("\n") + (end == "\n")
        if end == "\n":
            if any(cells):
                records.append(_Record(line, cells))
            cells = []
    # Comments say nothing of the layout, but the last one above the data is kept, as it may be the header.
    plain = [index for index, record in enumerate(records) if not re.match(r"#+( |$)", record.cells[0])]
    if len(plain) <= 2:
        return records
    if plain[0] > 0:
        plain.insert(0, plain[0] - 1)
    return [records[index] for index in plain]


def _usual_width(records: list[_Record]) -> tuple[int, int]:
    """Return the most common width, and the number of records that have it. The greater width wins a tie."""
    widths = Counter(len(record.cells) for record in records)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _find_separator(text: str, quote: bool) -> str:
    """Return the separator that splits the greatest share of the records into the same number of cells."""
    best, best_score = _NO_SEPARATOR, 0.0
    for separator in filter(text.__contains__, _SEPARATORS):
        records = _records(text, separator, quote)
        split = [record for record in records if len(record.cells) > 1]
        width, count = _usual_width(split)
        if not split or (2 * len(split) < len(records) and split[0] is not records[0]):
            continue
        # A file of one column can seem split: in its title alone, or at decimal commas under a one-word header.
        titled = 2 * len(split) < len(records) and len(split) == 1
        decimals = separator == "," and split[0] is not records[0] and width == 2 == split[0].numeric
        if count / len(records) > best_score and not titled and not decimals:
            best, best_score = separator, count / len(records)
    return best


def _find_header(records: list[_Record]) -> int:
    """Return the index of the first record that looks like column names and not like a title or comment, or 0."""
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
    """Whether a record past line 2 starts with a word that is neither a missing value nor a unit in brackets."""
    return record.cells[0].lower() not in MISSING_WORDS and record.cells[0][0] not in "[(" and record.end > 2


def _is_units_row(record: _Record, below: list[_Record]) -> bool:
    """Whether the record directly under the header gives units: words in the columns that are numeric below."""
    if record.numeric:
        return False
    fields = [
        cell
        for field, cell in enumerate(record.cells)
        if 2 * sum(bool(_NUMERIC.fullmatch("".join(other.cells[field : field + 1]))) for other in below) > len(below)
    ]
    words = [cell for cell in fields if cell.lower() not in MISSING_WORDS]
    # One word could be a typing error, unless it is bracketed or the rest of the row is blank.
    blank = set(record.cells) <= {"", "-", *words} and len(record.cells) > 1 and record.filled > 0
    plausible = len(words) > 1 or blank or any(word[0] in "[(" for word in words)
    return plausible and not any(word.lower().lstrip("+-").startswith("inf") for word in words)


def _head(file: File, settings: ReadSettings) -> list[str]:
    """Return the first lines of a file. Blank lines, comments and lines up to --header-row are not counted."""
    lines: list[str] = []
    count = -(settings.header_row or 0)
    size = 0
    for line in (line for text in file.text(settings.encoding, 65536) for line in text.removesuffix("\n").split("\n")):
        if "\0" in line and len(lines) < 5:
            raise file.not_text(settings.encoding)
        lines.append(line.lstrip("\ufeff"))
        if re.match(r"(?!#+ )\W*\w", line):
            count += 1
        size += len(line) + 1
        if count >= _HEAD_LINES or (size > _HEAD_CHARACTERS and len(lines) > 5):
            break
    return lines


def _warm_up(comments: list[str]) -> int:
    """Return how many draws Stan wrote before it had adapted, by the settings that CmdStan or RStan put on top."""
    found = dict(re.findall(r"(?m)^#\s*(?:num_)?(save_warmup|warmup|thin) *= *(\d+|true)\b", "\n".join(comments)))
    warm_up, thin = (found.get(name, "") for name in ("warmup", "thin"))
    if found.get("save_warmup") not in ("1", "true") or not warm_up.isdecimal():
        return 0
    step = max(int(thin), 1) if thin.isdecimal() else 1
    # Every `step`th draw is saved, starting with the first, so the quotient is rounded up.
    return (int(warm_up) + step - 1) // step


class Layout:
    """What a delimited file's first lines show: its separator, its column names, and where and how its data start."""

    def __init__(self, file: File, settings: ReadSettings) -> None:
        lines = _head(file, settings)
        quote = settings.quoting != "off"
        # A first line such as sep=; names the separator.
        hint = re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE) if lines else None
        skipped = settings.header_row - 1 if settings.header_row else int(bool(hint))
        text = "\n".join([""] * skipped + lines[skipped:])
        self.separator = settings.sep or (hint and hint[1]) or _find_separator(text, quote)
        if not (records := _records(text, self.separator, quote)):
            raise EmptyTable(f"{file.label} is empty.")
        index = 0 if settings.header_row else _find_header(records)
        header, body = records[index], records[index + 1 :]
        if not settings.header_row and header.numeric == header.filled and not _counts_up(header.cells):
            raise InputError(
                f"{file.label} seems to have no header: line {header.end} holds only numbers. "
                f"Add a line of column names, or pass --header-row {header.end}."
            )
        # Stan's files always have comments, above the header and below it, so those get no note.
        self.from_stan = set(header.cells) >= STAN_COLUMNS
        self.warm_up = _warm_up(lines[: header.end - 1]) if "lp__" in header.cells else 0
        self.notes = [f"the column names were taken from line {header.end}."] if index and not self.from_stan else []
        self.names = self._field_names(header, body)
        self.lines_before_data = header.end
        if len(body) > 3 and _is_units_row(body[0], body[1:20]):
            self.lines_before_data = body.pop(0).end
            self.notes.append(f"line {self.lines_before_data} was taken for a row of units and skipped.")
        self.decimal = settings.decimal or shown_decimal_mark(cell for record in body for cell in record.cells[:200])
        # The line on which each early cell stands, in case the header is not where it seemed.
        self.early_cells = {cell.casefold(): record.end for record in records[20::-1] for cell in record.cells[:200]}
        fields = zip(*(record.cells for record in body[:20] if len(record.cells) == len(self.names)))
        # For each column, whether most of its first cells are numeric.
        self.numeric = [2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) > len(cells) for cells in fields]
        self._rows_start_with_hash = 2 * sum(record.cells[0].startswith("#") for record in body) > len(body)
        # Most writers give a lone column's missing value as a blank line. Some files are double-spaced, though.
        self.blank_lines_are_rows = len(self.names) == 1 and any(b.end == a.end + 1 for a, b in pairwise(body))
        unquoted = re.sub(r'"[^"]*"', '"', "\n".join(lines[self.lines_before_data :]).lower()) if quote else ""
        self.space_before_quotes = f'{self.separator} "' in unquoted
        # A writer that quotes every text, as R does, means a bare NA as missing.
        bare_words = set(re.findall(r"\b[^\W\d]+\b", unquoted)) - {"na", "null", "nan", "inf", "true", "false"}
        self.null_words = ["", "NA", "NULL"] if '"' in unquoted and not bare_words else [""]

    def _field_names(self, header: _Record, body: list[_Record]) -> list[str]:
        """Return the name of each field of a row, with "" for a field that has none."""
        names = [" ".join(cell.split()) for cell in header.cells]
        width, count = _usual_width(body or [header])
        # Separators at the end of every row, or of the header alone, add no column.
        if not any(names[width:]) and not any(any(record.cells[len(names) :]) for record in body):
            return (names + [""] * width)[:width]
        labels = {record.cells[0] for record in body if not re.fullmatch(r"[-+]?\d*[.,]\d+|", record.cells[0])}
        if width == len(names) + 1 and len(labels) == count == len(body):
            self.notes.append("the header is one cell short, so the first field was taken for row names.")
            return ["", *names]
        return names

    def is_comment(self, ragged_line: str) -> bool:
        """Whether a line of the wrong width is a comment. If most rows start with #, a space must follow it."""
        return ragged_line.startswith("# " if self._rows_start_with_hash else "#")

    def holds_rows(self, cell: str, field: int) -> bool:
        """Whether most of a quoted cell's lines, put back in their place, are rows of this table."""
        text = self.separator.join(["0"] * field + [cell] + ["0"] * (len(self.names) - 1 - field))
        rows = [line.split(self.separator) for line in text.splitlines() if line]
        # In prose, a space follows a comma.
        patterns = [r"(?i)[^a-z]*(\de[^a-z]+|n/?an?)?" if number else "(?! ).*" for number in self.numeric]
        fitting = [len(row) == len(self.names) and all(map(re.fullmatch, patterns, row)) for row in rows]
        return 2 * sum(fitting) > len(rows) > 1


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells are consecutive whole numbers that can be column names, such as 0, 1, 2 or 2019, 2020."""
    named = [cell for cell in cells if cell]
    if not all(cell.isdecimal() for cell in named) or (len(named) == 1 and named != ["0"]):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(named))
