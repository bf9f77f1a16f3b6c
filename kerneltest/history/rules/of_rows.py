"""The rules that need no history, so that a user can state them too. A missing value breaks only `not_null`."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import DATE, Array, Column, Rows
from kerneltest.history.hashing import label_hashes
from kerneltest.history.rules.base import Batch, KeyRule, RowRule, Violations, exact_keys, quoted_if_needed, row_names
from kerneltest.history.specs import PADDING, TIME, WRITTEN, column_of, data_columns
from kerneltest.history.texts import GARBLED, texts_of
from kerneltest.support.errors import InputError, listing, quoted


def _numeric(rows: Rows, name: str, rule: RowRule) -> Array:
    column = column_of(rows, name)
    if not column.numeric and not column.missing().all():
        raise InputError(f"{rule} needs numbers or dates, and {quoted(name)} holds neither.")
    return column.values if column.numeric else np.full(len(rows), np.nan)


def _texts_where(rows: Rows, name: str, wrong: Callable[[str], object]) -> Array:
    """Return a mask of the rows whose text is present and wrong, both as it is read and as it was written."""
    texts, codes = texts_of(rows, name)
    mask = np.fromiter((bool(text and wrong(text)) for text in texts), bool, len(texts))[codes]
    return mask & _texts_where(rows, WRITTEN + name, wrong) if WRITTEN + name in rows.columns else mask


def _present(rows: Rows, names: Sequence[str]) -> Array:
    return ~np.any([column_of(rows, name).missing() for name in names], axis=0)


class NotNull(RowRule):
    name, kind, sentence = "not_null", "missing", "{} is never missing"

    def broken(self, rows: Rows) -> Array:
        return column_of(rows, self.columns[0]).missing()

    def violations(self, scans: Sequence[Violations], batch: Batch) -> Violations:
        found, unassigned = super().violations(scans, batch), batch.unassigned.get(self.columns[0], 0)
        return replace(found, count=found.count + unassigned, checked=found.checked + unassigned)

    def breach(self, count: str) -> str:
        return f"missing in {count}"

    def examples(self, rows: Rows) -> list[str]:
        return row_names(rows)


@dataclass(frozen=True)
class Range(RowRule):
    low: float = -math.inf
    high: float = math.inf
    # The bounds are dates, in seconds.
    dated: bool = False

    name, kind = "range", "extremes"

    @property
    def family(self) -> str:
        return "sign" if 0 in (self.low, self.high) else self.name

    def _bounds(self) -> dict[str, str]:
        shown = Column("", DATE, np.empty(0)).shown if self.dated else lambda bound: repr(bound).removesuffix(".0")
        ends = {"min": self.low, "max": self.high}
        return {key: str(shown(float(bound))) for key, bound in ends.items() if math.isfinite(bound)}

    def arguments(self) -> list[str]:
        return [f"{key}={bound}" for key, bound in self._bounds().items()]

    def _beyond(self) -> str:
        return " or ".join(f"{'below' if key == 'min' else 'above'} {bound}" for key, bound in self._bounds().items())

    def words(self) -> str:
        return f"{self.columns[0]} is never {self._beyond()}"

    def breach(self, count: str) -> str:
        return f"{self._beyond()} in {count}"

    def broken(self, rows: Rows) -> Array:
        values = _numeric(rows, self.columns[0], self)
        # The margin forgives a value that was stored in single precision. Dates are too large for it, and are exact.
        low, high = (bound + (0 if self.dated else 1e-7 * side * abs(bound)) for bound, side in self._sides())
        return (values < low) | (values > high)

    def _sides(self) -> list[tuple[float, int]]:
        """Return each bound, with the direction in which it is widened. A whole number is exact in any precision."""
        return [(bound, side if bound % 1 else 0) for bound, side in ((self.low, -1), (self.high, 1))]


class Numeric(RowRule):
    """A column of numbers holds no words. It is checked only where the table is known to have some."""

    name, kind, sentence = "numeric", "schema", "{} holds no words"

    def broken(self, rows: Rows) -> Array:
        return rows[self.columns[0]].missing() & ~rows[WRITTEN + self.columns[0]].missing()

    def breach(self, count: str) -> str:
        return f"not a number in {count}"


class Whole(RowRule):
    name, kind, sentence = "whole", "values", "{} is a whole number"

    def broken(self, rows: Rows) -> Array:
        return _numeric(rows, self.columns[0], self) % 1 > 0

    def breach(self, count: str) -> str:
        return f"not whole in {count}"


@dataclass(frozen=True)
class Values(RowRule):
    """A closed set of labels. A learned one knows them by their `hashes`, and by name only if it can name them all."""

    labels: tuple[str, ...] = ()
    hashes: tuple[int, ...] = ()

    name, kind = "values", "labels"

    def arguments(self) -> list[str]:
        return list(map(quoted_if_needed, self.labels))

    def words(self) -> str:
        known = (
            listing(self.labels, len(self.labels)) if self.labels else f"the {len(self.hashes):,} labels seen so far"
        )
        return f"{self.columns[0]} is one of {known}"

    def breach(self, count: str) -> str:
        return f"a new label in {count}"

    def broken(self, rows: Rows) -> Array:
        if not self.hashes:
            allowed = {spelling for label in self.labels for spelling in (label, re.sub(r"(?<=\d)\.0+$", "", label))}
            return _texts_where(rows, self.columns[0], lambda text: text not in allowed)
        texts, codes = texts_of(rows, self.columns[0])
        return ~np.isin(label_hashes(texts), self.hashes)[codes] & _present(rows, self.columns)


@dataclass(frozen=True)
class Pattern(RowRule):
    expression: str = ""

    name, kind = "pattern", "labels"

    def arguments(self) -> list[str]:
        return ['"' + self.expression.replace('"', '""') + '"']

    def words(self) -> str:
        return f"{self.columns[0]} matches {self.expression}"

    def breach(self, count: str) -> str:
        return f"spelt in another way in {count}"

    def broken(self, rows: Rows) -> Array:
        matches = re.compile(self.expression).fullmatch
        return _texts_where(rows, self.columns[0], lambda text: not matches(text))


class WellEncoded(RowRule):
    name, kind, sentence = "well_encoded", "labels", "{} has no garbled characters"

    def broken(self, rows: Rows) -> Array:
        return _texts_where(rows, self.columns[0], lambda text: not text.isascii() and GARBLED.search(text))

    def breach(self, count: str) -> str:
        return f"garbled in {count}"


class Trimmed(RowRule):
    name, kind, sentence = "trimmed", "labels", "{} has no spaces around it"

    def applies_to(self, rows: Rows) -> bool:
        return PADDING + self.columns[0] in rows.columns

    def broken(self, rows: Rows) -> Array:
        return rows[PADDING + self.columns[0]].values > 0

    def breach(self, count: str) -> str:
        return f"padded with spaces in {count}"


class Ordered(RowRule):
    name, kind, sentence = "ordered", "pair", "{} is never above {}"

    def broken(self, rows: Rows) -> Array:
        first, second = (_numeric(rows, name, self) for name in self.columns)
        return first > second

    def breach(self, count: str) -> str:
        return f"{self.columns[0]} is above {self.columns[1]} in {count}"


class Unique(KeyRule):
    name, kind = "unique", "repeats"

    def words(self) -> str:
        return f"no two rows of a batch have the same {' and '.join(self.columns)}"

    def breach(self, count: str) -> str:
        return f"repeated in {count}"

    def keyed(self, rows: Rows) -> tuple[Array, Array, Array]:
        return _present(rows, self.columns), exact_keys(rows, self.columns), rows.position


@dataclass(frozen=True)
class NoDuplicates(KeyRule):
    # Rows count as equal only if their times are equal too.
    timed: bool = True

    name, kind, sentence = "no_duplicates", "duplicates", "no row comes twice"

    def breach(self, count: str) -> str:
        return f"a copy of another row in {count}"

    def keyed(self, rows: Rows) -> tuple[Array, Array, Array]:
        names = [column.name for column in data_columns(rows)] + [TIME] * (self.timed and TIME in rows.columns)
        return np.ones(len(rows), bool), exact_keys(rows, names), rows.position

    def examples(self, rows: Rows) -> list[str]:
        return row_names(rows)


class Determines(KeyRule):
    name, kind, sentence = "determines", "pair", "rows of a batch with the same {} have the same {}"

    def breach(self, count: str) -> str:
        return f"another {self.columns[1]} for the same {self.columns[0]} in {count}"

    def keyed(self, rows: Rows) -> tuple[Array, Array, Array]:
        return _present(rows, self.columns), exact_keys(rows, self.columns[:1]), exact_keys(rows, self.columns[1:])
