"""What `drift` reports beside its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from kerneltest.data.columns import CATEGORY, Array, Column, Rows
from kerneltest.result import Details

# Enough to recognise a pattern at a glance.
_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 6


class ColumnSummary(TypedDict, total=False):
    missing: float
    lower_quartile: float | str
    median: float | str
    upper_quartile: float | str
    # For a category, the label whose share moved most.
    label: str
    share: float
    # For extremes: the reference's range, and the current values far outside it, with the furthest and its row.
    minimum: float | str
    maximum: float | str
    count: int
    value: float | str
    row: int
    # For a change of schema: the column's kind, or "absent".
    type: str


class DriftSubtest(TypedDict):
    kind: str
    pvalue: float
    pvalue_adjusted: float
    effect: float
    changed: bool
    column: NotRequired[str]
    reference: NotRequired[ColumnSummary]
    current: NotRequired[ColumnSummary]


class TypicalRow(TypedDict):
    row: int
    witness: float
    values: dict[str, float | str]


class Schema(TypedDict):
    added: list[str]
    lost: list[str]
    retyped: list[dict[str, str]]
    left_out: dict[str, str]
    new_categories: dict[str, list[str]]


class DriftDetails(Details, Schema):
    n_reference: int
    n_current: int
    subtests: list[DriftSubtest]
    over_represented: list[TypicalRow]
    under_represented: list[TypicalRow]


@dataclass(frozen=True)
class DriftPicture:
    # The columns that changed most, each in the reference and in the current table.
    columns: list[list[Column]]


def summaries(columns: Sequence[Column], missing: Sequence[float]) -> list[ColumnSummary]:
    """Of one column, in each table."""
    found = [ColumnSummary(missing=share) for share in missing]
    present, column = [each.values[~each.missing()] for each in columns], columns[1]
    for summary, values in zip(found, present):
        if len(values) and column.numeric:
            quartiles = map(column.shown, np.quantile(values, [0.25, 0.5, 0.75]))
            summary["lower_quartile"], summary["median"], summary["upper_quartile"] = quartiles
    if column.kind == CATEGORY and column.labels:
        shares = [np.bincount(values, minlength=len(column.labels)) / max(len(values), 1) for values in present]
        moved = int(np.argmax(np.abs(shares[1] - shares[0])))
        for summary, share in zip(found, shares):
            summary["label"], summary["share"] = column.labels[moved], share[moved]
    return found


def typical_rows(rows: Rows, witness: Array, names: Sequence[str], offset: int) -> list[TypicalRow]:
    return [
        TypicalRow(
            row=rows.position[index] - offset + 1,
            witness=witness[index],
            values={name: rows[name].shown(rows[name].values[index]) for name in names[:_SHOWN_COLUMNS]},
        )
        for index in np.argsort(-witness, kind="stable")[:_SHOWN_ROWS]
    ]
