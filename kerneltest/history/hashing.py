"""Hashes of labels, values and rows. They are stored, so they are the same in every process and every version."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kerneltest.data.columns import CATEGORY, EMBEDDING, TEXT, Array, Column, Rows
from kerneltest.data.streams import splitmix

# Labels are counted by this many bits of their hash.
LABEL_BITS = 16


def text_hashes(texts: Sequence[str] | Array) -> Array:
    """Return a 64-bit hash of each text."""
    return splitmix(np.fromiter((zlib.crc32(text.encode()) + 1 for text in texts), np.uint64, len(texts)))


def label_hashes(labels: Sequence[str], bits: int = LABEL_BITS) -> Array:
    """Return the leading `bits` bits of each label's hash."""
    return (text_hashes(labels) >> np.uint64(64 - bits)).astype(int)


def used_labels(column: Column) -> tuple[list[str], Array]:
    """Return the labels that a category's rows have, and each row's index among them. A missing one is ""."""
    used, codes = np.unique(column.values, return_inverse=True)
    return [column.labels[code] if code >= 0 else "" for code in used.tolist()], codes


@dataclass(frozen=True)
class Hasher:
    """Hashes columns' values. `labels` has ready the hashes of some categories' labels, with that of "" last."""

    labels: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows) -> "Hasher":
        """Return a hasher for many blocks of rows that have the same labels as these."""
        categories = (column for column in rows.columns.values() if column.kind == CATEGORY)
        return cls({column.name: text_hashes([*column.labels, ""]) for column in categories})

    def _bits(self, column: Column) -> Array:
        """Return a 64-bit integer for each of the column's values, such that equal values get equal integers."""
        if column.name in self.labels:
            return self.labels[column.name][column.values]
        if column.kind == CATEGORY:
            labels, codes = used_labels(column)
            return text_hashes(labels)[codes]
        if column.kind == TEXT:
            return text_hashes(column.values)
        values = column.values.sum(axis=1, dtype=float) if column.kind == EMBEDDING else column.values
        # NaN has many bit patterns, so infinity stands in for it. Adding 0.0 turns -0.0 into 0.0.
        return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)

    def values(self, column: Column) -> Array:
        """Return a hash of each value, which also depends on the column's name."""
        return splitmix(self._bits(column) + text_hashes([column.name]))

    def rows(self, columns: Sequence[Column]) -> Array:
        """Return a hash of each row of these columns, which does not depend on their order."""
        return np.add.reduce([self.values(column) for column in columns], dtype=np.uint64)
