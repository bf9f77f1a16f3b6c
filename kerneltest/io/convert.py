"""Raw Arrow blocks into typed rows, refusing any value that would otherwise be misread."""

import hashlib
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, NUMBER, TEXT, Array, Column, Rows
from kerneltest.errors import InputError, quoted
from kerneltest.io.dates import parse_dates, temporal_seconds
from kerneltest.io.delimited import MAX_CELL
from kerneltest.io.kinds import Reading, as_strings, needs_values
from kerneltest.io.numbers import plain_numbers, without_missing_words
from kerneltest.io.source import RawPart

# Squares of larger numbers overflow.
_LARGEST = 1e150
_QUOTES = str.maketrans("‘’“”\u00a0", "''\"\" ")


class _BadValue(Exception):
    def __init__(self, index: int | np.integer, complaint: str) -> None:
        self.index, self.complaint = int(index), complaint


def single_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def category_strings(values: pa.Array, reading: Reading) -> pa.Array:
    """Labels that differ only in how an accent or a quotation mark is encoded are one label."""
    encoded = values if pa.types.is_dictionary(values.type) else as_strings(values).dictionary_encode()
    labels = as_strings(encoded.dictionary)
    if reading.boolean:
        labels = pc.utf8_lower(without_missing_words(labels))
    elif not pc.all(pc.string_is_ascii(labels), min_count=0).as_py():
        spelt = (label and unicodedata.normalize("NFC", label).translate(_QUOTES) for label in labels.to_pylist())
        labels = pa.array(spelt, pa.string())
    return labels.take(encoded.indices)


@dataclass(frozen=True)
class Converter:
    label: str
    # For each column of the result, the stored column and how to read it.
    readings: Mapping[str, tuple[str, Reading]]
    # Added to the positions, when this table follows another.
    offset: int = 0

    def __call__(self, start: int, table: pa.Table) -> Rows:
        columns = {}
        for name, (stored, reading) in self.readings.items():
            raw = single_chunk(table[stored])
            try:
                values = _CONVERTERS[reading.kind](raw, reading)
            except _BadValue as bad:
                complaint = bad.complaint.replace("COL", stored)
                where = f"{self.label}, column {quoted(stored)}, row {start + bad.index + 1}"
                raise InputError(f"{where}: {quoted(raw[bad.index].as_py())} {complaint}") from None
            columns[name] = Column(name, reading.kind, values, reading.labels)
        return Rows(columns, np.arange(len(table)) + (start + self.offset))

    def rows_of(self, part: RawPart) -> Iterator[Rows]:
        return (self(start, table) for start, table in part())


def _finite(values: Array) -> Array:
    flat = values.ravel()
    if len(flat) and max(float(np.fmax.reduce(flat)), -float(np.fmin.reduce(flat))) > _LARGEST:
        row = np.nonzero(np.abs(values.astype(float)) > _LARGEST)[0][0]
        raise _BadValue(row, "is infinite or too large. Fix it, or leave the cell empty.")
    return values


def _all_read(values: Array, strings: pa.Array, complaint: str) -> Array:
    unread = np.isnan(values) & strings.is_valid().to_numpy(zero_copy_only=False)
    if unread.any():
        raise _BadValue(np.argmax(unread), complaint)
    return values


def _floats(values: pa.Array) -> Array:
    if pa.types.is_decimal(values.type):
        # Arrow's direct cast can land one step away from the nearest float.
        values = values.cast(pa.string())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _numbers(values: pa.Array, reading: Reading) -> Array:
    if not needs_values(values.type):
        return _finite(_floats(values))
    plain = plain_numbers(values) if reading.numbers.decimal == "." and pa.types.is_string(values.type) else None
    if plain is not None:
        return _finite(plain)
    strings = without_missing_words(as_strings(values))
    complaint = "is not a number, unlike the rest. Fix it, leave the cell empty, or pass --as COL=category."
    return _finite(_all_read(reading.numbers.parse(strings), strings, complaint))


def _dates(values: pa.Array, reading: Reading) -> Array:
    if pa.types.is_temporal(values.type):
        return temporal_seconds(values)
    strings = without_missing_words(as_strings(values))
    complaint = "is not a date like the rest. Fix it, leave the cell empty, or pass --as COL=category."
    return _all_read(parse_dates(strings, reading.date_order), strings, complaint)


def _categories(values: pa.Array, reading: Reading) -> Array:
    strings = category_strings(values, reading)
    return pc.fill_null(pc.index_in(strings, pa.array(reading.labels, pa.string())), -1).to_numpy()


def _clusters(values: pa.Array, reading: Reading) -> Array:
    """A hash of each label, as there may be too many clusters to list."""
    encoded = as_strings(values).dictionary_encode()
    digests = (hashlib.blake2b(label.encode(), digest_size=6).digest() for label in encoded.dictionary.to_pylist())
    hashes = np.array([*map(int.from_bytes, digests), np.nan])
    return hashes[pc.fill_null(encoded.indices, -1).to_numpy()]


def _texts(values: pa.Array, reading: Reading) -> Array:
    strings = pc.fill_null(as_strings(values), "")
    too_long = pc.utf8_length(strings).to_numpy() > MAX_CELL
    if too_long.any():
        raise _BadValue(np.argmax(too_long), f"is longer than the limit of {MAX_CELL:,} characters.")
    return strings.to_numpy(zero_copy_only=False)


def _embeddings(values: pa.Array, reading: Reading) -> Array:
    vectors = np.full((len(values), max(reading.width, 1)), np.nan, np.float32)
    if values.null_count == len(values):
        return vectors
    present = values.is_valid().to_numpy(zero_copy_only=False)
    ragged = pc.fill_null(pc.list_value_length(values), reading.width).to_numpy() != reading.width
    if ragged.any() or not reading.width:
        raise _BadValue(np.argmax(ragged), f"is not a list of {reading.width or 'some'} numbers like the other rows.")
    vectors = vectors if values.type.value_type == pa.float32() else vectors.astype(float)
    vectors[present] = _floats(values.drop_null().flatten()).reshape(-1, reading.width)
    vectors[np.isnan(vectors).any(axis=1)] = np.nan
    return _finite(vectors)


_CONVERTERS = {
    NUMBER: _numbers,
    DATE: _dates,
    CATEGORY: _categories,
    CLUSTER: _clusters,
    TEXT: _texts,
    EMBEDDING: _embeddings,
}
