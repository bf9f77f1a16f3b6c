"""Converting raw Arrow blocks into typed rows, and refusing any value that would otherwise be misread.

Each kind of column has one converter, which takes the stored values and the `Reading` that says how to read them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, LARGEST, NUMBER, TEXT, Array, Column, Rows
from kerneltest.io.arrow_types import single_chunk
from kerneltest.io.dates import dates_from_digits, parse_dates, serial_dates, temporal_seconds, written_offsets
from kerneltest.io.kinds import AS_STORED, Reading, holds_strings
from kerneltest.io.numbers import plain_numbers
from kerneltest.io.source import RawPart
from kerneltest.io.strings import (
    as_flags,
    as_labels,
    as_lists,
    as_strings,
    matches,
    with_times_respelt,
    without_missing_words,
    without_words,
)
from kerneltest.support.errors import InputError, quoted

_LARGEST_HALF = float(np.finfo(np.float16).max)
# These are about 4700 BC and the year 100,000, in seconds since 1970. A database stores infinity as a time beyond them.
_FINITE_TIMES = (-2.105e11, 3.1e12)
_ADVICE = "Fix it, leave the cell empty, leave the column out, or pass --as COL=category."


class UnreadableValue(InputError):
    """A value cannot be read like the others of its `column`."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class _BadValue(Exception):
    """A value that cannot be read, at this index of its block. `shown` stands for it in the message, if given."""

    def __init__(self, index: int | np.integer, complaint: str, shown: str = "") -> None:
        self.index, self.complaint, self.shown = int(index), complaint, shown

    def value_in(self, values: pa.Array) -> object:
        value = self.shown or values[self.index].as_py()
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _coded(values: pa.Array, reading: Reading) -> tuple[pa.Array, pa.Array]:
    """Return the labels, and each row's index among them. A long label is never copied for each of its rows."""
    if not pa.types.is_dictionary(values.type):
        stored = holds_strings(values.type) or pa.types.is_duration(values.type)
        values = (values if stored else as_strings(values)).dictionary_encode()
    labels = values.dictionary
    if reading.time_suffix != AS_STORED and pa.types.is_duration(labels.type):
        labels = pa.array(temporal_seconds(labels))
    labels = without_words(as_labels(as_strings(labels)), reading.missing)
    labels = labels if reading.time_suffix == AS_STORED else with_times_respelt(labels, reading.time_suffix)
    return (as_flags(labels) if reading.boolean else labels), values.indices


def distinct_labels(values: pa.Array, reading: Reading) -> pa.Array:
    """Return the distinct labels in order of first appearance."""
    labels, codes = _coded(values, reading)
    return pc.unique(labels.take(pc.unique(codes))).drop_null()


@dataclass(frozen=True)
class Converter:
    """A function from a raw block, and the position of its first row, to typed rows. `label` names the table."""

    label: str
    # For each column of the result, the stored column and how to read it.
    readings: Mapping[str, tuple[str, Reading]]
    # This is added to the rows' positions, when this table follows another.
    offset: int = 0

    def __call__(self, start: int, table: pa.Table) -> Rows:
        columns = {}
        for name, (stored, reading) in self.readings.items():
            raw = single_chunk(table[stored])
            try:
                values = _CONVERTERS[reading.kind](raw, reading)
            except _BadValue as bad:
                if reading.lenient:
                    columns[name] = Column(name, reading.kind, _clusters(raw, reading))
                    continue
                complaint = bad.complaint.replace("COL", stored)
                where = f"{self.label}, column {quoted(stored)}, row {start + bad.index + 1}"
                raise UnreadableValue(f"{where}: {quoted(bad.value_in(raw))} {complaint}", name) from None
            columns[name] = Column(name, NUMBER if reading.as_seconds else reading.kind, values, reading.labels)
        return Rows(columns, np.arange(len(table)) + (start + self.offset))

    def rows_of(self, part: RawPart) -> Iterator[Rows]:
        return (self(start, table) for start, table in part())


def _finite(values: Array) -> Array:
    """Return the values, after checking that none is infinite or beyond LARGEST."""
    flat = values.ravel()
    if len(flat) and max(float(np.fmax.reduce(flat)), -float(np.fmin.reduce(flat))) > LARGEST:
        row = np.nonzero(np.abs(values.astype(float)) > LARGEST)[0][0]
        raise _BadValue(row, "is infinite or too large. Fix it, or leave the cell empty.")
    return values


def _all_read(values: Array, strings: pa.Array, complaint: str) -> Array:
    """Return the parsed values, after checking that they are NaN only where the strings are missing."""
    unread = np.isnan(values) & strings.is_valid().to_numpy(zero_copy_only=False)
    if unread.any():
        raise _BadValue(np.argmax(unread), complaint)
    return values


def _floats(values: pa.Array) -> Array:
    if pa.types.is_decimal(values.type):
        # Arrow's direct cast can land one step away from the nearest float.
        values = values.cast(pa.string())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decoded(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _parsed(values: pa.Array, reading: Reading) -> Array:
    if reading.boolean:
        values = pc.replace_substring(pc.replace_substring(as_flags(as_strings(values)), "true", "1"), "false", "0")
    if not holds_strings(values.type):
        return _floats(_decoded(values))
    values = _decoded(values).cast(pa.string())
    if reading.numbers.decimal == "." and (plain := plain_numbers(values)) is not None:
        return plain
    strings = without_missing_words(as_strings(values))
    in_unit = f" in {reading.numbers.shown_unit}" if reading.numbers.shown_unit else ""
    complaint = f"is not a number{in_unit}, unlike the rest. {_ADVICE}"
    numbers = reading.numbers.parse(strings)
    return numbers if reading.skip_words else _all_read(numbers, strings, complaint)


def _numbers(values: pa.Array, reading: Reading) -> Array:
    numbers = _finite(_parsed(values, reading))
    if reading.origin:
        # The origin is subtracted in exact decimal arithmetic, before anything is rounded to a float.
        strings = as_strings(values)
        exact = pa.decimal128(37)
        whole = matches(strings, r"^-?\d{1,37}$")
        moved = pc.subtract(pc.if_else(whole, strings, None).cast(exact), pa.scalar(Decimal(reading.origin), exact))
        return np.where(whole, _floats(moved), numbers - reading.origin)
    if reading.half_precision:
        return np.where(
            np.abs(numbers) < _LARGEST_HALF, np.clip(numbers, -_LARGEST_HALF, _LARGEST_HALF).astype("f2"), numbers
        )
    return numbers


def _dates(values: pa.Array, reading: Reading) -> Array:
    """Return dates, times or durations as seconds, with NaN where they are missing."""
    if reading.ticks:
        return _numbers(values, reading) / reading.ticks
    if reading.serial:
        return serial_dates(_numbers(values, reading))
    if reading.digits:
        numbers = _numbers(values, reading)
        complaint = "is not a date like the rest. Fix it, or leave the cell empty."
        return _all_read(dates_from_digits(numbers, reading.digits), pa.array(numbers, from_pandas=True), complaint)
    if reading.offsets:
        return written_offsets(as_strings(values))
    values = _decoded(values)
    if pa.types.is_temporal(values.type):
        seconds = temporal_seconds(values)
        infinite = (seconds < _FINITE_TIMES[0]) | (seconds > _FINITE_TIMES[1])
        if infinite.any() and not pa.types.is_duration(values.type):
            row = np.argmax(infinite)
            complaint = "is no time that can be tested. Make it NULL, or leave the column out."
            raise _BadValue(row, complaint, "infinity" if seconds[row] > 0 else "-infinity")
        return seconds
    strings = without_missing_words(as_strings(values))
    return _all_read(parse_dates(strings, reading.date_order), strings, f"is not a date like the rest. {_ADVICE}")


def _presence(values: pa.Array) -> Array:
    """Return 0 where there is a value, and -1 where it is missing."""
    if holds_strings(values.type):
        values = without_missing_words(as_strings(values))
    return -values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False).astype(np.int32)


def _padding(values: pa.Array) -> Array:
    """Return 1 where a string has spaces around it, and otherwise 0. One that has nothing else is merely missing."""
    if pa.types.is_dictionary(values.type):
        return np.append(_padding(values.dictionary), np.int8(0))[pc.fill_null(values.indices, -1).to_numpy()]
    padded = pc.less(pc.binary_length(as_strings(values)), pc.binary_length(values))
    return pc.fill_null(padded, False).to_numpy(zero_copy_only=False).astype(np.int8)


def _categories(values: pa.Array, reading: Reading) -> Array:
    """Return each row's index in `reading.labels`, or -1 where it is missing."""
    if reading.presence:
        return _padding(values) if reading.padding else _presence(values)
    labels, codes = _coded(values, reading)
    return pc.fill_null(pc.index_in(labels, pa.array(reading.labels, pa.string())).take(codes), -1).to_numpy()


def _clusters(values: pa.Array, reading: Reading) -> Array:
    """Return a 48-bit hash of each row's label, or NaN for none. There may be too many clusters to list."""
    from pandas.util import hash_array

    labels, codes = _coded(values, reading)
    hashes = hash_array(labels.fill_null("").to_numpy(zero_copy_only=False), categorize=False) >> np.uint64(16)
    hashes = np.append(np.where(labels.is_null().to_numpy(zero_copy_only=False), np.nan, hashes), np.nan)
    return hashes[pc.fill_null(codes, -1).to_numpy()]


def _texts(values: pa.Array, reading: Reading) -> Array:
    strings = as_labels(as_strings(values)) if reading.as_label else as_strings(values)
    return pc.fill_null(without_words(strings, reading.missing), "").to_numpy(zero_copy_only=False)


def _embeddings(values: pa.Array, reading: Reading) -> Array:
    """Return an array of shape (rows, width). A vector that lacks any of its numbers is NaN throughout."""
    shape = (len(values), max(reading.width, 1))
    if holds_strings(values.type):
        values = without_missing_words(as_strings(values))
    if values.null_count == len(values):
        return np.full(shape, np.nan, np.float32)
    if holds_strings(values.type):
        odd = values.is_valid().to_numpy(zero_copy_only=False) & ~matches(values, r"^[\[{][-+\d.eE,\s]+[\]}]$")
        if (values := as_lists(values)) is None:
            raise _BadValue(np.argmax(odd), "is not a list of numbers like the other rows.")
    present = values.is_valid().to_numpy(zero_copy_only=False)
    ragged = pc.fill_null(pc.list_value_length(values), reading.width).to_numpy() != reading.width
    if ragged.any() or not reading.width:
        raise _BadValue(np.argmax(ragged), f"is not a list of {reading.width or 'some'} numbers like the other rows.")
    items = values.flatten()
    numbers = items.to_numpy(zero_copy_only=False) if items.type == pa.float32() else _floats(items)
    found = numbers.reshape(-1, reading.width)
    # Images are large, so they are copied only if some row has a gap.
    complete = ~np.isnan(found.max(axis=1))
    if present.all() and complete.all():
        return _finite(found)
    vectors = np.full(shape, np.nan, found.dtype)
    vectors[present] = found
    vectors[np.flatnonzero(present)[~complete]] = np.nan
    return _finite(vectors)


_CONVERTERS = {
    NUMBER: _numbers,
    DATE: _dates,
    CATEGORY: _categories,
    CLUSTER: _clusters,
    TEXT: _texts,
    EMBEDDING: _embeddings,
}
