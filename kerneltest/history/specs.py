"""What a baseline records once about each column, and the helper columns that its batches' rows carry."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from kerneltest.data.columns import CATEGORY, Column, Rows

# A column has this kind if every batch changes its values, as with ids and dates. It is followed in its missing values
# ("gaps"), its repeats and its rules, and dates also by how far they lie from the batch's own.
GAPS = "gaps"
# These are two reasons for that kind.
FOLLOWS_THE_BATCH = "follows the batch or the calendar"
HOLDS_DATES = "holds dates or times"
# The reason for an id begins with one of these.
_ID_REASONS = ("looks like an id", "counts rows")

# A helper column's name starts with a null character, so that it cannot clash with a user's.
# This one numbers each row's batch.
BATCH = "\0batch"
# Where batches are dated, these hold each row's time, the number of its period, and the share of that period that has
# passed by the local clock.
TIME, PERIOD, PHASE = "\0time", "\0period", "\0phase"
# These start the names of an id's text, of a flag for spaces around a value, and of a column that only a rule needs.
SPELLING, PADDING, UNFOLLOWED = "\0spelling ", "\0padding ", "\0unfollowed "
# This starts the name of a flag's or a number's text as it was written, such as YES or "unknown".
WRITTEN = "\0written "


class ColumnSpec(TypedDict):
    """How a baseline reads and summarises one column. It is the same for all batches."""

    kind: str
    unit: NotRequired[str]
    # The origin is subtracted from whole numbers that floating point could not otherwise tell apart.
    origin: NotRequired[int]
    # A flag holds only yes and no.
    flag: NotRequired[bool]
    # An embedding has a number of coordinates, and a bandwidth for its Gaussian kernel.
    width: NotRequired[int]
    bandwidth: NotRequired[float]
    # Long whole numbers are stored to this many leading digits.
    digits: NotRequired[int]
    # This says why the column has the kind `gaps`.
    reason: NotRequired[str]
    # These are the names of a category's labels that most batches have in several rows.
    labels: NotRequired[list[str]]
    # In a category that was first stored in file format 1, the dates among the labels may have any spelling.
    any_spelling: NotRequired[bool]


def is_id(spec: ColumnSpec) -> bool:
    return spec.get("reason", "").startswith(_ID_REASONS)


def holds_dates(spec: ColumnSpec) -> bool:
    return spec.get("reason") == HOLDS_DATES


def possible_keys(specs: Mapping[str, ColumnSpec]) -> list[str]:
    """Return the columns that could be keys. One key that came twice makes a column of ids look like a category."""
    return [name for name, spec in specs.items() if is_id(spec) or spec["kind"] == CATEGORY]


def data_columns(rows: Rows) -> list[Column]:
    """Return the table's columns without the helper columns."""
    return [column for name, column in rows.columns.items() if not name.startswith("\0")]


def column_of(rows: Rows, name: str) -> Column:
    """Return the named column, whether the baseline follows it or only a rule needs it."""
    return rows[name] if name in rows.columns else rows[UNFOLLOWED + name]
