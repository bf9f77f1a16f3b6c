"""How ids, labels and texts are spelt: their shapes, and signs of a wrong encoding.

A text's shape has one character for each run of digits (9), capitals (A), small letters (a) or other letters (é), and
keeps everything else. So "INV-2024-0031" has the shape "A-9-9", which reveals nothing of the id.
"""

import re
import string
from collections.abc import Iterable, Sequence

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, TEXT, Array, Rows
from kerneltest.history.hashing import used_labels
from kerneltest.history.specs import SPELLING, column_of

# This matches UTF-8 that was read as Latin-1 or Windows-1252, and the mark for bytes that could not be decoded.
GARBLED = re.compile("[ÃÂ][\x80-\xbf]|â€|\ufffd")
_CLASSES = str.maketrans(
    string.digits + string.ascii_uppercase + string.ascii_lowercase, "9" * 10 + "A" * 26 + "a" * 26
)
NOT_ASCII = r"\x80-\U0010ffff"
_RANGES = {"9": "0-9", "A": "A-Z", "a": "a-z", "é": NOT_ASCII}


def texts_of(rows: Rows, name: str) -> tuple[Sequence[str], Array]:
    """Return a column's values as texts, and each row's index among them. A missing value is ""."""
    column = rows.columns.get(SPELLING + name) or column_of(rows, name)
    if column.kind == CATEGORY:
        return used_labels(column)
    if column.kind == TEXT:
        return column.values.tolist(), np.arange(len(rows))
    distinct, codes = np.unique(column.values, return_inverse=True)

    def written(value: float) -> str:
        if value != value:
            return ""
        if column.kind == DATE:
            return str(column.shown(value))
        return f"{value + 0.0:.0f}" if value % 1 == 0 and abs(value) < 1e21 else repr(value)

    return list(map(written, distinct.tolist())), codes


def shapes_of(texts: Iterable[str]) -> list[str]:
    """Return each text's shape. The texts are joined, since one long substitution is faster than many short ones."""
    joined = "\0".join(text.replace("\0", " ") for text in texts).translate(_CLASSES)
    if not joined.isascii():
        joined = re.sub(r"[^\x00-\x7f]+", "é", joined)
    return re.sub(r"(?<=9)9+|(?<=A)A+|(?<=a)a+", "", joined).split("\0")


def _escaped(character: str, special: str) -> str:
    return "\\" + character if character in special else repr(character)[1:-1]


def pattern_of_shapes(shapes: Iterable[str]) -> str:
    """Return the regular expression that matches the texts of these shapes."""

    def piece(character: str) -> str:
        return f"[{_RANGES[character]}]+" if character in _RANGES else _escaped(character, r".^$*+?{}[]\|()")

    return "|".join("".join(map(piece, shape)) for shape in sorted(shapes))


def pattern_of_characters(characters: Iterable[str]) -> str:
    """Return the regular expression that matches the texts whose shapes have only these characters."""
    return "[" + "".join(_RANGES.get(item) or _escaped(item, r"\[]^-&~|") for item in sorted(characters)) + "]+"
