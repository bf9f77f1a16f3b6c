"""Missing values as values of their own, for `scan --select`.

Dropping each row that has a gap would leave few, and a gap may itself tell about the target.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import CATEGORY, TEXT, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.support.errors import listing


def _stand_in(column: Column) -> Any:
    """Return a value that the column does not have. A number's lies just above its median, and so bends no trend."""
    if column.kind == CATEGORY:
        return len(column.labels)
    if not column.numeric:
        return " " if column.kind == TEXT else 0.0
    values = column.values[~column.missing()]
    median = np.quantile(values, 0.5, method="lower") if len(values) else 0.0
    above = values[values > median]
    return (median + above.min()) / 2 if len(above) else median + (np.ptp(np.append(values, median)) or 1)


def _filled(stand_ins: Mapping[str, Any], rows: Rows) -> Rows:
    columns = dict(rows.columns)
    for name, value in stand_ins.items():
        column = rows[name]
        labels = [*column.labels, "(missing)"] if column.kind == CATEGORY else ()
        columns[name] = replace(column, values=np.where(column.missing(), value, column.values.T).T, labels=labels)
    return Rows(columns, rows.position)


def _gappy(names: Sequence[str], rows: Rows) -> list[str]:
    return [name for name in names if rows[name].missing().any()]


def with_gaps_as_values(data: Dataset, names: Sequence[str]) -> Dataset:
    """Return the table with one more value in place of these columns' missing ones, and a note of it."""
    if not (gappy := list(dict.fromkeys(data.sum(partial(_gappy, names), "Counting")))):
        return data
    filled = data.changed(partial(_filled, {name: _stand_in(data.sample[name]) for name in gappy}))
    return replace(filled, notes=[*data.notes, f"Being missing counts as a value of {listing(gappy)}."])
