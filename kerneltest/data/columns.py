"""Typed columns, as the readers hand them to the methods."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NUMBER, DATE, CATEGORY, TEXT, EMBEDDING, CLUSTER = "number", "date", "category", "text", "embedding", "cluster"
# Squares of larger numbers overflow.
LARGEST = 1e150
# Internal columns have names that start with a null character, so that no user's column can clash with them.
# This one holds the times that order the rows, or the clusters that group them.
KEY = "\0key"
# This one says which of two pooled tables each row came from.
SOURCE = "\0source"
# This one holds the time, when a conditional test of series with trends also conditions on it.
CLOCK = "\0clock"
# These hold each row's unit in a panel, and its coordinates on a map.
UNIT, PLACE = "\0unit", "\0place"


def quotient(numerator: Any, denominator: Any) -> Array:
    """Return the quotient, clipped to ±LARGEST. A huge value over a tiny spread would otherwise overflow."""
    with np.errstate(over="ignore"):
        return np.clip(np.divide(numerator, denominator), -LARGEST, LARGEST)


def folded(name: str) -> str:
    """Return the form in which column names are compared.

    It ignores letter case, spacing and underscores, and the # that NumPy puts before a header.
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).removeprefix("# ")


@dataclass(frozen=True)
class Column:
    """One column's values, stored according to its kind.

    Numbers and dates (in seconds) are floats, with NaN for a missing value. Categories are integer codes into `labels`,
    negative if missing. Texts are strings, empty if missing. Embeddings have shape (n, d).
    """

    name: str
    kind: str
    values: Array
    labels: Sequence[str] = ()

    @property
    def numeric(self) -> bool:
        return self.kind in (NUMBER, DATE)

    def missing(self) -> Array:
        """Return a mask of the rows whose value is missing."""
        if self.kind == CATEGORY:
            return self.values < 0
        if self.kind == TEXT:
            return self.values == ""
        return np.isnan(self.values if self.values.ndim == 1 else self.values[:, 0])

    def shown(self, value: Any) -> float | str:
        """Return one stored value as the user would write it: a label for a code, and a date for seconds."""
        if self.kind == CATEGORY:
            return self.labels[value] if value >= 0 else "(missing)"
        if self.kind == TEXT:
            return str(value)[:80] or "(missing)"
        if np.isnan(value).any():
            return "(missing)"
        if self.kind == EMBEDDING:
            return "[" + ", ".join(f"{item:.3g}" for item in value[:3]) + ", ...]"
        if self.kind == DATE:
            # Python's dates end with the year 9999, and a date that stands for "no end" can round past that.
            return str(np.datetime64(int(value // 1), "s")).replace("T", " ").removesuffix(" 00:00:00")
        return float(value)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, with each row's position in the whole."""

    columns: dict[str, Column]
    position: Array

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def take(self, index: Array | slice) -> "Rows":
        taken = {name: replace(column, values=column.values[index]) for name, column in self.columns.items()}
        return Rows(taken, self.position[index])

    def key(self) -> Array:
        """Return what orders or groups the rows: the time or cluster column, or else their positions."""
        return self[KEY].values if KEY in self.columns else self.position


def stack(blocks: Sequence[Rows]) -> Rows:
    """Concatenate blocks of rows that have the same columns."""
    if len(blocks) == 1:
        return blocks[0]
    columns = {
        name: replace(column, values=np.concatenate([block[name].values for block in blocks]))
        for name, column in blocks[0].columns.items()
    }
    return Rows(columns, np.concatenate([block.position for block in blocks]))
