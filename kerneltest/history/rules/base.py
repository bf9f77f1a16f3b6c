"""What every rule offers, and the three ways in which one is checked: row by row, by key, or on a whole batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from typing import Any, ClassVar

import numpy as np

from kerneltest.data.columns import Array, Rows, stack
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import splitmix
from kerneltest.history.hashing import text_hashes
from kerneltest.history.relations import conflicts
from kerneltest.history.specs import SPELLING, WRITTEN, column_of
from kerneltest.history.summary import Summary
from kerneltest.history.texts import texts_of

# Examples are drawn from this many of the first rows that break a rule. This many distinct ones are shown.
_LOCATED_ROWS, EXAMPLES = 200, 5
# An example is cut to this many characters.
_SHOWN_CHARACTERS = 60
# Keys are compared exactly among this many rows in all rules together, which take some 400 MB while they are sorted.
# A larger batch is checked on a share of its keys, which are chosen by hash.
_COMPARED_KEYS = 10_000_000


@dataclass(frozen=True)
class Batch:
    """A batch that is to be checked. Without a history it has no summary, and without dates no periods."""

    data: Dataset
    summary: Summary | None = None
    # This counts the rows in each period, by the period's name. The rows that have no time are under "".
    periods: Mapping[str, int] = field(default_factory=dict)
    # This counts the table's rows that belong to no batch, under the column in which they have no value.
    unassigned: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Violations:
    """How a batch broke one rule: in `count` of the `checked` rows, which may be fewer than all."""

    count: int
    checked: int
    # These are the positions of the first such rows, if the rule can point to any.
    positions: Sequence[int] = ()
    examples: Sequence[str] = ()
    # Whether only a sample of the keys was checked.
    sampled: bool = False


def quoted_if_needed(text: str) -> str:
    """Return an argument of a rule as it has to be typed."""
    plain = text and text == text.strip() and not re.search(r"""[,()="]|^'""", text)
    return text if plain else '"' + text.replace('"', '""') + '"'


@dataclass(frozen=True)
class Rule:
    """Something that is true of every batch. Its text, such as `not_null(amount)`, is how users type it."""

    columns: tuple[str, ...]

    name: ClassVar[str]
    # Sub-tests of this kind look for the same faults, so --skip leaves out both.
    kind: ClassVar[str]
    # This states the rule, with the columns' names in the braces.
    sentence: ClassVar[str]

    def arguments(self) -> list[str]:
        """Return what follows the columns in the rule's text."""
        return []

    def __str__(self) -> str:
        return f"{self.name}({', '.join([*map(quoted_if_needed, self.columns), *self.arguments()])})"

    @property
    def family(self) -> str:
        """Rules of one family are about equally likely to have exceptions."""
        return self.name

    def words(self) -> str:
        return self.sentence.format(*self.columns)

    def breach(self, count: str) -> str:
        """Return a phrase for what was found, given the number of rows in words."""
        return f"broken by {count}"

    def applies_to(self, rows: Rows) -> bool:
        """Whether the rows hold what the rule needs."""
        return True

    def scan(self, rows: Rows, key_share: float) -> Any:
        """Return what the rule needs to keep of one block of rows. `key_share` of the keys are to be compared."""

    def violations(self, scans: Sequence[Any], batch: Batch) -> Violations:
        """Return the violations, given what `scan` kept of each block."""
        raise NotImplementedError

    def examples(self, rows: Rows) -> list[str]:
        """Return what to show of each of these rows, which broke the rule."""
        columns = (texts_of(rows, WRITTEN + name if WRITTEN + name in rows.columns else name) for name in self.columns)
        return [" / ".join(cells) for cells in zip(*([texts[code] for code in codes] for texts, codes in columns))]


def row_names(rows: Rows) -> list[str]:
    """Return a way to find each row: its first id, if it has one, and otherwise its number."""
    ids = [name.removeprefix(SPELLING) for name in rows.columns if name.startswith(SPELLING)]
    texts = rows[SPELLING + ids[0]].values if ids else [""] * len(rows)
    return [f"{ids[0]} {text}" if text else f"row {place + 1:,}" for text, place in zip(texts, rows.position.tolist())]


class RowRule(Rule):
    """A rule that each row obeys or breaks by itself."""

    def broken(self, rows: Rows) -> Array:
        """Return a mask of the rows that break the rule."""
        raise NotImplementedError

    def scan(self, rows: Rows, key_share: float) -> Violations:
        positions = rows.position[self.broken(rows)]
        return Violations(len(positions), len(rows), positions[:_LOCATED_ROWS].tolist())

    def violations(self, scans: Sequence[Violations], batch: Batch) -> Violations:
        positions = sorted(position for scan in scans for position in scan.positions)[:_LOCATED_ROWS]
        return Violations(sum(scan.count for scan in scans), sum(scan.checked for scan in scans), positions)


def exact_keys(rows: Rows, names: Sequence[str]) -> Array:
    """Return a 64-bit hash of each row's values in these columns. It is good only within one table."""
    keys = np.zeros(len(rows), np.uint64)
    for name in names:
        values = column_of(rows, name).values
        if values.dtype == object:
            bits = np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in values), np.uint64)
        else:
            numbers = values.reshape(len(rows), -1).sum(axis=1, dtype=float)
            bits = np.where(np.isnan(numbers), np.inf, numbers + 0.0).view(np.uint64)
        keys = splitmix(keys + splitmix(bits + np.uint64(1)))
        if SPELLING + name in rows.columns:
            # An id is read as a hash of 48 bits, which millions of ids could share by chance.
            keys = splitmix(keys + text_hashes(rows[SPELLING + name].values))
    return keys


class KeyRule(Rule):
    """A rule that rows with the same key must agree in some value."""

    def keyed(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Return a mask of the rows that count, and each row's key and value."""
        raise NotImplementedError

    def scan(self, rows: Rows, key_share: float) -> tuple[Array, Array, Array, list[bool]]:
        counted, keys, values = self.keyed(rows)
        if key_share < 1:
            counted = counted & (keys < np.uint64(2**64 * key_share))
        return keys[counted], values[counted], rows.position[counted], [key_share < 1]

    def violations(self, scans: Sequence[tuple[Array, Array, Array, list[bool]]], batch: Batch) -> Violations:
        keys, values, positions, sampled = map(np.concatenate, zip(*scans))
        broken = np.sort(positions[conflicts(keys, values)])
        return Violations(len(broken), len(keys), broken[:_LOCATED_ROWS].tolist(), sampled=bool(sampled[0]))


def _scanned(rules: Sequence[Rule], key_share: float, rows: Rows) -> list[list[Any]]:
    return [[rule.scan(rows, key_share) for rule in rules]]


def _located(positions: Array, rows: Rows) -> list[Rows]:
    return [rows.take(np.isin(rows.position, positions))]


def check(rules: Sequence[Rule], batch: Batch) -> list[Violations]:
    """Return each rule's violations in the batch. One pass finds them, and a second fetches the rows for examples."""
    if not rules:
        return []
    key_share = _COMPARED_KEYS / (batch.data.n * sum(isinstance(rule, KeyRule) for rule in rules) or 1)
    blocks = batch.data.sum(partial(_scanned, rules, key_share), "Checking rules")
    found = [rule.violations(scans, batch) for rule, scans in zip(rules, zip(*blocks))]
    if not (wanted := [position for violations in found for position in violations.positions]):
        return found
    rows = stack(batch.data.sum(partial(_located, np.unique(wanted)), "Finding examples"))

    def with_examples(rule: Rule, violations: Violations) -> Violations:
        if not violations.positions:
            return violations
        texts = rule.examples(rows.take(np.isin(rows.position, violations.positions)))
        examples = list(dict.fromkeys(text[:_SHOWN_CHARACTERS] for text in texts))[:EXAMPLES]
        return replace(violations, examples=examples)

    return list(map(with_examples, rules, found))
