"""The usual ways in which a batch breaks. Each takes rows and one of their columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import CATEGORY, EMBEDDING, NUMBER, TEXT, Array, Column, Rows

Generator = np.random.Generator
_ANY = (NUMBER, CATEGORY, TEXT, EMBEDDING)


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    apply: Callable[[Rows, Column, Generator], Rows]
    # The kinds of column that it can befall; none if it befalls whole rows.
    kinds: tuple[str, ...] = ()
    # Whether it only changes a column that is related to another.
    needs_pair: bool = False


def _with(rows: Rows, column: Column, values: Array) -> Rows:
    return Rows(rows.columns | {column.name: replace(column, values=values)}, rows.position)


def _tenth_set(rows: Rows, column: Column, rng: Generator, value: object) -> Rows:
    values = column.values.copy()
    values[rng.permutation(len(rows))[: -(-len(rows) // 10)]] = value
    return _with(rows, column, values)


def _blanked(rows: Rows, column: Column, rng: Generator) -> Rows:
    return _tenth_set(rows, column, rng, {CATEGORY: -1, TEXT: ""}.get(column.kind, np.nan))


def _some_label(column: Column, rng: Generator) -> int:
    """That of a random row, so mostly a common one."""
    return int(rng.choice(column.values[column.values >= 0]))


def _respelt(rows: Rows, column: Column, rng: Generator) -> Rows:
    code, labels = _some_label(column, rng), list(column.labels)
    labels[code] = labels[code].swapcase() if labels[code].swapcase() != labels[code] else f"0{labels[code]}"
    return _with(rows, replace(column, labels=labels), column.values)


FAULTS = (
    Fault(
        "units",
        "a number is multiplied by 1.6",
        lambda rows, own, rng: _with(rows, own, own.values * 1.609344),
        (NUMBER,),
    ),
    Fault(
        "duplicates",
        "a fifth of the rows come twice",
        lambda rows, own, rng: rows.take(np.r_[: len(rows), : -(-len(rows) // 5)]),
    ),
    Fault("truncation", "the second half is cut off", lambda rows, own, rng: rows.take(slice(-(-len(rows) // 2)))),
    Fault(
        "shuffle",
        "a related column is shuffled",
        lambda rows, own, rng: _with(rows, own, rng.permutation(own.values)),
        _ANY,
        True,
    ),
    Fault("blanks", "a tenth of a column is blank", _blanked, _ANY),
    Fault("default", "a tenth of a number is 0", lambda rows, own, rng: _tenth_set(rows, own, rng, 0), (NUMBER,)),
    Fault(
        "lost label",
        "one label's rows are gone",
        lambda rows, own, rng: rows.take(own.values != _some_label(own, rng)),
        (CATEGORY,),
    ),
    Fault("respelt label", "one label is spelt anew", _respelt, (CATEGORY,)),
)
