"""The details that `drift` reports beside its verdict, and the functions that summarise a column's change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from kerneltest.data.columns import CATEGORY, Array, Column, Rows
from kerneltest.result import Details
from kerneltest.support.spelling import format_numbers, number

TABLES = ("reference", "current")
# Sub-tests of these kinds are about all the columns together.
WHOLE_TABLE_KINDS = ("joint", "learned")
# This many typical rows, with this many columns each, are enough to recognise a pattern at a glance.
_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 6
# A label is cut to this length in a summary.
_SHOWN_CHARACTERS = 40
# At most this many findings get a plot of their own.
DRAWN_FINDINGS = 12
# This starts the name of a column's missingness flag. The NUL character keeps it apart from real columns' names.
_GAP_PREFIX = "\0missing "
# A summary gives the measure whose change, times this weight, is largest. The median is the plainest, so it is shown
# unless another moved much further.
_LOCATION_WEIGHTS = {"median": 3, "lower_quartile": 1, "upper_quartile": 1, "mean": 0.5}


class ColumnSummary(TypedDict, total=False):
    """The figures that describe a column or a pair in one table. The kind of sub-test decides which are present."""

    # The share of rows that have no value.
    missing: float
    lower_quartile: float | str
    median: float | str
    upper_quartile: float | str
    mean: float | str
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
    # For a pair, and against a baseline: what its `value` measures, and the range that was expected.
    measure: str
    low: float
    high: float


class WordChange(TypedDict):
    """A word of a text column, with the share of each table's texts that hold it."""

    word: str
    reference: float
    current: float


class Description(TypedDict, total=False):
    """What a sub-test is about, and how that differs between the tables."""

    # What changed, in words.
    summary: str
    column: str
    # A pair has two `columns` in place of `column`.
    columns: list[str]
    reference: ColumnSummary
    current: ColumnSummary
    # The columns that the boosted trees rely on most.
    uses: list[str]
    # For a text column, the words that became more and less common.
    rose: list[WordChange]
    fell: list[WordChange]
    # Against a history, a measure's distance from its forecast, in standard deviations.
    score: float
    # For a change in the rows of one label, the condition that they meet, such as `shop = web`.
    segment: str
    # For a rule, how it is typed, how many rows broke it, and some of their values.
    rule: str
    violations: int
    examples: list[str]
    # For a creep, the batch with which it began.
    since: str


class DriftSubtest(Description):
    """One sub-test's line in the result. The adjusted p-value allows for all the other sub-tests."""

    kind: str
    pvalue: float
    pvalue_adjusted: float
    effect: float
    changed: bool


class Segment(TypedDict):
    """The rows in which a change lies, named by a rule such as `vehicle = van`."""

    rule: str
    # The columns that the rule uses.
    columns: list[str]
    # The share of the current rows that meet the rule.
    share: float
    # The column or the pair that changed in those rows. `kind` and `summary` say how.
    changed: list[str]
    kind: str
    summary: str


class TypicalRow(TypedDict):
    """A row that is typical of the change. Its witness is a score of how far it is over- or under-represented."""

    row: int
    witness: float
    values: dict[str, float | str]


class Schema(TypedDict):
    """How the two tables' columns differ, and which were not compared."""

    added: list[str]
    lost: list[str]
    # Each has the name under "column", and its types under "reference" and "current".
    retyped: list[dict[str, str]]
    # For each column whose values were not compared, the reason.
    left_out: dict[str, str]
    new_categories: dict[str, list[str]]


class DriftDetails(Details, Schema):
    n_reference: int
    n_current: int
    subtests: list[DriftSubtest]
    segments: list[Segment]
    over_represented: list[TypicalRow]
    under_represented: list[TypicalRow]


@dataclass(frozen=True)
class DriftPicture:
    """The data that the plots need."""

    # The columns that changed most, each in the reference and in the current table.
    columns: dict[str, list[Column]]


def gap_name(name: str) -> str:
    """Return the name of the flag column that says where this column is missing."""
    return _GAP_PREFIX + name


def plain_name(name: str) -> str:
    """Return the column that a missingness flag belongs to. Any other name is returned as it is."""
    return name.removeprefix(_GAP_PREFIX)


def label_words(column: Column, value: float) -> str:
    """Return the condition that a column has this value, such as `region = south` or `rating is missing`."""
    if column.name != plain_name(column.name):
        return f"{plain_name(column.name)} is {'missing' if value else 'present'}"
    return f"{column.name} = {number(column.shown(value), 10)[:_SHOWN_CHARACTERS]}"


def column_change(old: ColumnSummary, new: ColumnSummary, missing: bool = False) -> tuple[str, list[Any], str]:
    """Return the measure that moved most, its old and new values, and a phrase such as `median 33.5 → 41.9`.

    With `missing`, the measure is the share of missing values.
    """
    if missing:
        measure = key = "missing"
    elif "label" in old:
        measure, key = old["label"][:_SHOWN_CHARACTERS] + ":", "share"
    elif "median" in old and "median" in new:
        key = max(_LOCATION_WEIGHTS, key=lambda name: _absolute_change(old, new, name) * _LOCATION_WEIGHTS[name])
        measure = key.replace("_", " ")
    else:
        return "values", [0, 0], "values"
    values: list[Any] = [old.get(key), new.get(key)]
    shown = values if isinstance(values[0], str) else format_numbers(values, shares=key not in _LOCATION_WEIGHTS)
    return measure, values, f"{measure} {shown[0]} → {shown[1]}"


def _absolute_change(old: Mapping[str, Any], new: Mapping[str, Any], key: str) -> float:
    """Return how far one measure moved, or 0 if it is absent or is spelt as text, as dates are."""
    return abs(new[key] - old[key]) if key in old and not isinstance(old[key], str) else 0


def schema_descriptions(schema: Schema) -> Iterator[Description]:
    """Describe each column that was lost or retyped."""
    lost = ({"column": name, "reference": "present", "current": "absent"} for name in schema["lost"])
    for change in (*lost, *schema["retyped"]):
        before, after = change["reference"], change["current"]
        summary = "the column is gone" if after == "absent" else f"{before} → {after}"
        yield Description(summary=summary, column=change["column"], reference={"type": before}, current={"type": after})


def summaries(columns: Sequence[Column], missing: Sequence[float]) -> list[ColumnSummary]:
    """Return a summary of one column in each table, given its values and its share of missing rows in each."""
    found = [ColumnSummary(missing=share) for share in missing]
    present = [column.values[~column.missing()] for column in columns]
    # The current table's column has the reference's labels as well as its own.
    column = columns[1]
    for summary, values in zip(found, present):
        if len(values) and column.numeric:
            quartiles = map(column.shown, np.quantile(values, [0.25, 0.5, 0.75]))
            summary["lower_quartile"], summary["median"], summary["upper_quartile"] = quartiles
            summary["mean"] = column.shown(np.sum(values / len(values)))
    if column.kind == CATEGORY and column.labels:
        shares = [np.bincount(values, minlength=len(column.labels)) / max(len(values), 1) for values in present]
        moved = int(np.argmax(np.abs(shares[1] - shares[0])))
        for summary, share in zip(found, shares):
            summary["label"], summary["share"] = column.labels[moved], share[moved]
    return found


def typical_rows(rows: Rows, witness: Array, names: Sequence[str], offset: int) -> list[TypicalRow]:
    """Return the rows with the highest witness, each with its values in the first few of the named columns.

    `offset` is the position of the table's first row among both tables' rows. Reported rows are numbered from 1.
    """
    return [
        TypicalRow(
            row=rows.position[index] - offset + 1,
            witness=witness[index],
            values={name: rows[name].shown(rows[name].values[index]) for name in names[:_SHOWN_COLUMNS]},
        )
        for index in np.argsort(-witness, kind="stable")[:_SHOWN_ROWS]
    ]
