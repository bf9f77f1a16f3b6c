"""The rules that compare a whole batch with its history, and so can only be learned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneltest.history.hashing import LABEL_BITS
from kerneltest.history.periods import period_start
from kerneltest.history.rules.base import EXAMPLES, Batch, Rule, Violations
from kerneltest.history.summary import SKETCHED_KEYS, ColumnSummary
from kerneltest.support.spelling import counted

# A label is missed if the batch should have had this many rows of it. By chance, none come once in 22,000 batches.
MISSED_ROWS = 10
# Two sketches share a hash or two by chance, but this many in about one batch of ten thousand.
_SHARED_KEYS = 3
# Up to this share of a batch's rows may belong to earlier batches of the history, since rows often arrive late.
_LATE_SHARE = 0.1


def _column(batch: Batch, name: str) -> ColumnSummary:
    assert batch.summary
    return batch.summary["columns"][name]


@dataclass(frozen=True)
class RegularLabel:
    """A label that every batch has. Its `name` is empty if the baseline knows only its hash."""

    hash: int
    name: str
    # It fills at least this share of nine in ten batches.
    share: float
    # It has this many rows in every batch, as in a panel, or 0 if its count varies.
    fixed_rows: float


@dataclass(frozen=True)
class Present(Rule):
    """Some labels are in every batch. A violation is a row that a vanished label should have had."""

    labels: tuple[RegularLabel, ...] = ()

    name, kind = "present", "labels"

    def words(self) -> str:
        return f"no batch lacks any of {counted(len(self.labels), 'regular label')} of {self.columns[0]}"

    def breach(self, count: str) -> str:
        return f"no sign of a label that should fill some {count}"

    def violations(self, scans: Sequence[Any], batch: Batch) -> Violations:
        summary = _column(batch, self.columns[0])
        if not summary["n"]:
            return Violations(0, 0)
        seen, shift = set(summary["hashes"]), LABEL_BITS - summary["bits"]
        missed = {
            label: label.fixed_rows or label.share * summary["n"]
            for label in self.labels
            if label.hash >> shift not in seen and (label.fixed_rows or label.share * summary["n"] >= MISSED_ROWS)
        }
        names = [label.name for label in sorted(missed, key=lambda label: -missed[label]) if label.name]
        count = round(sum(missed.values()))
        return Violations(count, summary["n"] + count, examples=names[:EXAMPLES])


@dataclass(frozen=True)
class HasFractions(Rule):
    """Some of a batch's numbers are not whole. A violation is a row that should have had a fraction."""

    # At least this share of the values have one, in nine of ten batches.
    share: float = 0.0

    name, kind, sentence = "has_fractions", "values", "not every {} of a batch is a whole number"

    def breach(self, count: str) -> str:
        return f"only whole numbers, where some {count} should have had a fraction"

    def violations(self, scans: Sequence[Any], batch: Batch) -> Violations:
        summary = _column(batch, self.columns[0])
        missed = 0 if summary.get("fractions") else round(self.share * summary["n"])
        return Violations(missed * (missed >= MISSED_ROWS), summary["n"])


def shared_keys(sketch: Sequence[int], other: Sequence[int]) -> int:
    """Return how many hashes two sketches share, or 0 if chance explains them."""
    shared = len(set(sketch).intersection(other))
    return shared if shared >= _SHARED_KEYS else 0


@dataclass(frozen=True)
class NewKeys(Rule):
    """No key of a batch was in an earlier one. It is checked on their sketches, so it sees only a bulk of old keys."""

    # Each past batch has its name and its sketch.
    sketches: tuple[tuple[str, Sequence[int]], ...] = ()

    name, kind, sentence = "new_keys", "repeats", "no {} was in an earlier batch"

    def breach(self, count: str) -> str:
        return f"already seen in {count}"

    def violations(self, scans: Sequence[Any], batch: Batch) -> Violations:
        sketch = _column(batch, self.columns[0]).get("sketch", [])
        sources = {name: other for name, other in self.sketches if shared_keys(sketch, other)}
        seen = set(sketch).intersection(key for other in sources.values() for key in other)
        examples = [f"in {name}" for name in list(sources)[-EXAMPLES:]]
        return Violations(len(seen), len(sketch), examples=examples, sampled=len(sketch) == SKETCHED_KEYS)


@dataclass(frozen=True)
class InPeriod(Rule):
    """A batch's times lie in its own period, apart from a few late rows. `first` names the history's first period."""

    first: str = ""

    name, kind, sentence = "in_period", "freshness", "{} lies in the batch's own period"

    def breach(self, count: str) -> str:
        return f"outside the batch's period in {count}"

    def violations(self, scans: Sequence[Any], batch: Batch) -> Violations:
        if not batch.periods:
            return Violations(0, 0)
        rows, main = sum(batch.periods.values()), main_period(batch.periods)
        outside = {name: count for name, count in batch.periods.items() if name != main}
        bounds = period_start(self.first), period_start(main)
        late = [name for name in outside if name and bounds[0] <= period_start(name) < bounds[1]]
        if sum(outside[name] for name in late) <= _LATE_SHARE * rows:
            outside = {name: count for name, count in outside.items() if name not in late}
        commonest = sorted(outside, key=lambda name: -outside[name])[:EXAMPLES]
        return Violations(sum(outside.values()), rows, examples=[name or "(missing)" for name in commonest])


def main_period(periods: Mapping[str, int]) -> str:
    """Return the name of the period that has the most rows, the latest of any that tie, or "" if no row has a time."""
    dated = [name for name in periods if name]
    return dated[len(dated) - 1 - int(np.argmax([periods[name] for name in dated[::-1]]))] if dated else ""
