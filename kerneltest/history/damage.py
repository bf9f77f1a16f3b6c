"""The usual ways in which a batch of data breaks. `backtest --inject` applies them and counts those caught."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, NUMBER, TEXT, Array, Column, Rows
from kerneltest.history.baseline import Baseline
from kerneltest.history.periods import DAY, HOUR, utc_offsets, with_times
from kerneltest.history.specs import PADDING, SPELLING, TIME, holds_dates, is_id
from kerneltest.history.texts import texts_of

Generator = np.random.Generator
Damage = Callable[[Rows, Sequence[str], Generator], Rows]
# This share of any batch comes to one row.
_ONE_ROW = 1e-12
_YEAR_2099 = 4_070_908_800.0


@dataclass(frozen=True)
class Fault:
    """One way to damage a batch. `apply` takes its rows and the names of `count` columns that can play the `role`."""

    name: str
    description: str
    apply: Damage
    role: str = ""
    count: int = 1


def _with(rows: Rows, *columns: Column) -> Rows:
    return Rows(rows.columns | {column.name: column for column in columns}, rows.position)


def _some(rows: Rows, share: float, rng: Generator) -> Array:
    return rng.permutation(len(rows)) < math.ceil(share * len(rows))


def _first(share: float) -> Damage:
    return lambda rows, names, rng: rows.take(slice(math.ceil(share * len(rows))))


def _twice(share: float) -> Damage:
    def apply(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
        doubled = rows.take(np.append(np.arange(len(rows)), np.flatnonzero(_some(rows, share, rng))))
        return Rows(doubled.columns, np.arange(len(doubled)))

    return apply


def _numbers(change: Callable[[Array], Any], share: float = 1) -> Damage:
    """Return the damage that changes this share of a column of numbers or times."""

    def apply(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
        column = rows[names[0]]
        return _with(
            rows, replace(column, values=np.where(_some(rows, share, rng), change(column.values), column.values))
        )

    return apply


def _blank(share: float) -> Damage:
    def apply(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
        chosen = _some(rows, share, rng)
        for column in (rows[name] for name in (names[0], SPELLING + names[0]) if name in rows.columns):
            values = column.values.copy()
            values[chosen] = {CATEGORY: -1, TEXT: ""}.get(column.kind, np.nan)
            rows = _with(rows, replace(column, values=values))
        return rows

    return apply


def _swapped(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    return _with(rows, replace(rows[names[0]], name=names[1]), replace(rows[names[1]], name=names[0]))


def _shuffled(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    return _with(rows, replace(rows[names[0]], values=rng.permutation(rows[names[0]].values)))


def _respelt(change: Callable[[str], str]) -> Damage:
    return lambda rows, names, rng: _with(
        rows, replace(rows[names[0]], labels=list(map(change, rows[names[0]].labels)))
    )


def _new_labels(share: float, count: int) -> Damage:
    """Return the damage that gives this share of the rows one of `count` labels that were never seen."""

    def apply(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
        column = rows[names[0]]
        codes = np.where(
            _some(rows, share, rng), len(column.labels) + rng.integers(count, size=len(rows)), column.values
        )
        return _with(rows, replace(column, values=codes, labels=[*column.labels, *(f"ZZ{i}" for i in range(count))]))

    return apply


def _label_lost(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    codes = rows[names[0]].values
    return rows.take(codes != rng.choice(codes[codes >= 0]))


def _padded(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    return _with(rows, replace(rows[PADDING + names[0]], values=(~rows[names[0]].missing()).astype(np.int8)))


def _keys_respelt(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    texts, codes = texts_of(rows, names[0])
    respelt = np.array([text and "K" + text.replace("-", "") for text in texts], object)[codes]
    return _with(rows, Column(SPELLING + names[0], TEXT, respelt))


def _keys_repeated(rows: Rows, names: Sequence[str], rng: Generator) -> Rows:
    count = math.ceil(len(rows) / 10)
    sources = np.append(np.arange(len(rows) - count), np.arange(count))
    columns = (rows[name] for name in (names[0], SPELLING + names[0]) if name in rows.columns)
    return _with(rows, *(replace(column, values=column.values[sources]) for column in columns))


# The batch before stands in for this one, which the caller sees to.
REPEAT = Fault("repeat", "the last batch comes again", _first(1))
FAULTS = (
    REPEAT,
    Fault("no rows", "there are no rows", _first(0)),
    Fault("three rows", "there are only three rows", lambda rows, names, rng: rows.take(slice(3))),
    Fault("early stop", "the last 30% is lost", _first(0.7)),
    Fault("truncation", "the last half is lost", _first(0.5)),
    Fault("double load", "every row comes twice", _twice(1)),
    Fault("duplicates", "2% of the rows come twice", _twice(0.02)),
    Fault("late times", "times are 8 hours late", _numbers(lambda times: times + 8 * HOUR), "clock"),
    Fault("midnight", "times are cut to midnight", _numbers(lambda times: times // DAY * DAY), "clock"),
    Fault("1970", "times are in 1970", _numbers(lambda times: times / 1e6), "time"),
    Fault("2099", "a tenth of the times are in 2099", _numbers(lambda times: _YEAR_2099 + times % DAY, 0.1), "time"),
    Fault("cents", "a number is multiplied by 100", _numbers(lambda values: values * 100), "number"),
    Fault("units", "a number is multiplied by 1.2", _numbers(lambda values: values * 1.2), "number"),
    Fault("sign", "a number is negated", _numbers(np.negative), "number"),
    Fault("some signs", "1% of a number is negated", _numbers(np.negative, 0.01), "number"),
    Fault("rounding", "a number is rounded to whole", _numbers(np.round), "fraction"),
    Fault("default", "a number is once -999", _numbers(lambda values: -999, _ONE_ROW), "number"),
    Fault("swapped numbers", "two numbers are swapped", _swapped, "number", 2),
    Fault("swapped labels", "two categories are swapped", _swapped, "label", 2),
    Fault("shuffle", "a related column is shuffled", _shuffled, "related"),
    Fault("blanks", "2% of a full column is blank", _blank(0.02), "complete"),
    Fault("rare new label", "1% of the rows have a new label", _new_labels(0.01, 1), "label"),
    Fault("new label", "5% of the rows have a new label", _new_labels(0.05, 1), "label"),
    Fault("unknown codes", "5% of the rows have unknown codes", _new_labels(0.05, 7), "label"),
    Fault("lost label", "one label's rows are gone", _label_lost, "label"),
    Fault("respelt label", "labels are in capitals", _respelt(str.upper), "label"),
    Fault("padded labels", "labels are padded with spaces", _padded, "typed label"),
    Fault("cut labels", "labels are cut to ten characters", _respelt(lambda label: label[:10]), "label"),
    Fault("respelt keys", "keys are spelt anew", _keys_respelt, "key"),
    Fault("blank keys", "5% of the keys are blank", _blank(0.05), "key"),
    Fault("repeated keys", "10% of the keys are repeated", _keys_repeated, "key"),
)


def _roles(baseline: Baseline, rows: Rows) -> dict[str, list[str]]:
    """Return the columns that can play each role."""
    specs = {name: spec for name, spec in baseline.columns.items() if not rows[name].missing().all()}
    numbers, labels = ([name for name in specs if specs[name]["kind"] == kind] for kind in (NUMBER, CATEGORY))
    times = [TIME] * (TIME in rows.columns) + [
        name for name in specs if holds_dates(specs[name]) and rows[name].kind == DATE
    ]
    return {
        "time": times,
        "clock": [name for name in times if np.nanstd(rows[name].values % DAY) > 0],
        "number": numbers,
        "fraction": [name for name in numbers if (rows[name].values % 1 > 0).any()],
        "label": labels,
        "typed label": [name for name in labels if PADDING + name in rows.columns],
        "related": [name for name in specs if any(name in pair for pair in baseline.pairs)],
        "complete": [name for name in specs if not any(past["columns"][name]["missing"] for past in baseline.batches)],
        "key": [name for name in specs if is_id(specs[name])],
    }


def _is_unchanged(before: Rows, after: Rows) -> bool:
    def same(old: Column, new: Column | None) -> bool:
        if new is None or old is new:
            return old is new
        if old.kind == new.kind == CATEGORY:
            texts = [np.array([*column.labels, ""], object)[column.values] for column in (old, new)]
            return np.array_equal(texts[0], texts[1])
        return np.array_equal(old.values, new.values, equal_nan=old.kind != TEXT)

    return len(before) == len(after) and all(
        same(column, before.columns.get(name)) for name, column in after.columns.items()
    )


def damaged(baseline: Baseline, rows: Rows, fault: Fault, turn: int, rng: Generator) -> tuple[str, Rows] | None:
    """Return the damaged column's name and the damaged rows, or None if the fault does not apply or changes nothing.

    The columns to which the fault applies take turns. A fault of whole rows has no column.
    """
    able = _roles(baseline, rows).get(fault.role, [])
    if fault.role and len(able) < fault.count:
        return None
    names = [able[(turn + place) % len(able)] for place in range(fault.count)] if fault.role else [""]
    if names[0] != TIME:
        broken = fault.apply(rows, names, rng)
        return None if _is_unchanged(rows, broken) else (names[0], broken)
    # The batch's own times are damaged by the local clock, and then cut into periods anew.
    offsets = utc_offsets(baseline.timezone or "UTC", rows[TIME].values)
    clock = fault.apply(_with(rows, replace(rows[TIME], values=rows[TIME].values + offsets)), names, rng)[TIME].values
    return str(baseline.batch), with_times(rows, str(baseline.every), clock - offsets, offsets)
