"""Values in memory as tables: NumPy arrays, pandas objects, and anything that exports Arrow data.

A `stem` is the name of the argument that held the values, such as x. Columns without a name are named after it.
"""

import math
import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.features.gram import Gram
from kerneltest.io.arrow_types import is_list, plain, value_type
from kerneltest.io.nested import Path, fields_of_cells, objects_among, paths_in
from kerneltest.io.scratch import Scratch
from kerneltest.io.source import Raw, Source
from kerneltest.io.sources.arrow import StreamSource
from kerneltest.io.sources.tensors import as_vectors, from_cells
from kerneltest.support.errors import InputError, first_line, quoted

# An object with one of these attributes knows its own size, and so is in memory already.
_SIZE_ATTRIBUTES = ("nbytes", "estimated_size", "memory_usage")


def open_values(value: Any, label: str, scratch: Scratch) -> Source:
    # A query or a reader may be larger than memory, so it is streamed.
    if hasattr(value, "__arrow_c_stream__") and not any(hasattr(type(value), name) for name in _SIZE_ATTRIBUTES):
        return StreamSource(label, value, scratch)
    return FrameSource(label, _table_columns(value))


def _table_columns(value: Any) -> list[tuple[str, Any]]:
    columns = columns_of(value, "x")
    if isinstance(value, pd.DataFrame):
        # A named index is a column, as it is in the frame's files.
        for level, name in enumerate(value.index.names):
            if name is not None and name not in value:
                columns.append((str(name), value.index.get_level_values(level)))
    elif isinstance(value, Mapping):
        _check_pairing(value.items())
    return columns


def are_names(value: Any, table: Any) -> bool:
    """Whether an argument names columns of the table, rather than holding values.

    A list as long as a table in memory holds values, unless each item is one of its columns.
    """
    if not isinstance(value, list | tuple | set | pd.Index):
        return isinstance(value, str | int)
    if isinstance(table, str | os.PathLike) or not isinstance(table, Sized):
        return True
    columns = dict(columns_of(table, "x"))
    known = len(value) <= len(columns) and all(str(item) in columns for item in value)
    return known or all(len(value) != len(column) for column in columns.values())


def with_values(table: Any, values: Any, stem: str) -> tuple["FrameSource", list[str]]:
    """Return a table in memory with the values as more columns, and their names.

    A column that the table already has is not added again. Another of the same name gets the stem as a prefix.
    """
    if isinstance(table, str | os.PathLike):
        raise InputError(f"{stem} holds values, which cannot be paired with a file's rows. Name a column instead.")
    _check_pairing([("the table", table), (stem, values)])
    columns, names = _table_columns(table), []
    for name, column in columns_of(values, stem):
        while name in (known := dict(columns)) and not _to_arrow(name, known[name]).equals(_to_arrow(name, column)):
            name = f"{stem}.{name}"
        if name not in known:
            columns.append((name, column))
        names.append(name)
    return FrameSource("the data", columns), names


def _check_pairing(arguments: Iterable[tuple[Any, Any]]) -> None:
    """Refuse pandas objects whose indexes hold the same labels in different orders. Rows are paired by position."""
    indexed = [(name, value.index) for name, value in arguments if isinstance(value, pd.Series | pd.DataFrame)]
    others = [(name, index) for name, index in indexed[1:] if not index.equals(indexed[0][1])]
    distinct = indexed[:1] + others
    for position, (name, index) in enumerate(distinct):
        for other, labels in distinct[:position]:
            if (
                len(index) == len(labels)
                and not index.equals(labels)
                and index.isin(labels).all()
                and labels.isin(index).all()
            ):
                raise InputError(
                    f"the indexes of {other} and {name} hold the same labels in another order. "
                    "Align them with .reindex, or pass .to_numpy() to pair the rows by position."
                )


def _polars_column(column: Any) -> pa.Array | pa.ChunkedArray:
    """Return a Polars column in Arrow.

    A type that Arrow lacks, such as Int128, becomes one that cannot be tested, so that the other columns can be.
    """
    try:
        return pa.chunked_array(column)
    except (OSError, pa.ArrowException):
        return pa.nulls(len(column), pa.struct([("value", pa.null())]))


def _arrow_columns(value: Any, stem: str) -> list[tuple[str, Any]]:
    try:
        rows = pa.chunked_array(value if hasattr(value, "__arrow_c_stream__") else [pa.array(value)])
    except (OSError, pa.ArrowException) as error:
        if hasattr(value, "get_columns"):
            return [(column.name, _polars_column(column)) for column in value.get_columns()]
        raise InputError(f"Arrow cannot read this {type(value).__name__}: {first_line(str(error))}.") from error
    if pa.types.is_struct(rows.type):
        return list(zip((field.name for field in rows.type), rows.flatten()))
    return [(getattr(value, "name", None) or stem, rows)]


def columns_of(value: Any, stem: str) -> list[tuple[str, Any]]:
    """Return any values as named columns. Those of a bare array are named after the stem: x, or x0, x1 and so on."""
    if isinstance(value, pa.Table | pa.RecordBatch):
        return list(zip(value.schema.names, value.columns))
    if isinstance(value, pd.DataFrame | Mapping):
        return [(str(name), column) for name, column in value.items()]
    if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        name = getattr(value, "name", None)
        return [(stem if name is None else str(name), value)]
    if hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__"):
        return _arrow_columns(value, stem)
    if hasattr(value, "collect") or hasattr(value, "compute"):
        raise InputError(f"a {type(value).__name__} holds no rows yet. Collect or compute it first, or name its files.")
    if isinstance(value, str):
        raise InputError(f"{stem} is the text {quoted(value)}. Pass values, or name the table with data=.")
    if isinstance(value, Gram):
        return [(stem, value)]
    if isinstance(value, list | tuple) and (vectors := from_cells(stem, value)) is not None:
        return [(stem, vectors)]
    if isinstance(value, np.ndarray):
        array = np.asarray(value) if isinstance(value, np.matrix) else value
    else:
        array = np.asarray(value, None if hasattr(value, "__array__") else object)
    if array.ndim > 2:
        return [(stem, as_vectors(stem, array))]
    if not array.ndim or (array.ndim == 2 and not array.shape[1]):
        raise InputError(f"{stem} must be an array, a Series or a DataFrame; its shape is {array.shape}.")
    if array.dtype.names:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim == 1 or array.shape[1] == 1:
        return [(stem, array.reshape(-1))]
    return [(f"{stem}{index}", array[:, index]) for index in range(array.shape[1])]


def _mixes_times(values: Any) -> bool:
    """Whether Python objects mix dates with times, or zones. Arrow would make them all like the first."""
    if getattr(values, "dtype", object) != np.dtype(object):
        return False
    dates = (item for item in values if isinstance(item, date) and item is not pd.NaT)
    return len({(isinstance(item, datetime), str(getattr(item, "tzinfo", None))) for item in dates}) > 1


def _to_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """Return one column as an Arrow array. An array in each row, or a Gram matrix's features, become lists."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        nested = is_list(values.type) and is_list(values.type.value_type)
        return (from_cells(name, values.to_pylist()) if nested else None) or values
    kind = getattr(values, "dtype", None)
    if hasattr(values, "__arrow_c_stream__") and not isinstance(values, pd.Series):
        return _to_arrow(name, pa.chunked_array(values))
    if isinstance(values, Gram):
        return as_vectors(name, values.leading_features)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return as_vectors(name, values) if math.prod(values.shape[1:]) != 1 else _to_arrow(name, values.reshape(-1))
    if (kind is None or kind == np.dtype(object)) and (vectors := from_cells(name, values)) is not None:
        return vectors
    if isinstance(kind, np.dtype) and kind.kind == "c":
        raise InputError(f"column {quoted(name)} holds complex numbers. Pass its real and imaginary parts.")
    if isinstance(kind, np.dtype) and kind.kind == "f":
        numbers = np.ma.asarray(values)
        return pa.array(np.ma.filled(numbers.astype(f"f{min(kind.itemsize, 8)}"), np.nan))
    if isinstance(kind, pd.SparseDtype):
        return _to_arrow(name, np.asarray(values))
    try:
        converted = pa.array(values, from_pandas=True)
        special = getattr(value_type(converted.type), "extension_name", "").startswith("pandas.")
        if not special and not (pa.types.is_temporal(converted.type) and _mixes_times(values)):
            return converted
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    # Mixed objects, periods and intervals are read as a file's cells would be.
    return pa.array([None if pd.isna(item) is True else str(item) for item in values], pa.string())


def _nested_fields(name: str, values: Any) -> dict[Path, Any]:
    """Return the values of each field in a column of nested objects. Any other column has none."""
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        values = pa.array(values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        paths = (path for path, _ in paths_in([pa.field(name, values.type)]) if path[1:])
        return {path: pc.struct_field(values, list(path[1:])) for path in paths}
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        first = next((cell for cell in values if cell is not None and not isinstance(cell, float)), None)
        if isinstance(first, dict):
            return dict(fields_of_cells((name,), list(values)))
    return {}


class FrameSource(Source):
    """Named columns in memory. `grams` names those that are given as a Gram matrix."""

    def __init__(self, label: str, columns: Sequence[tuple[str, Any]]) -> None:
        flat = [item for name, values in columns for item in [((name,), values), *_nested_fields(name, values).items()]]
        super().__init__(label, [".".join(path) for path, _ in flat], objects=objects_among(path for path, _ in flat))
        self.columns = {".".join(path): values for path, values in flat}
        self.grams = frozenset(name for name, values in columns if isinstance(values, Gram))
        lengths = {len(values): name for name, values in columns}
        if len(lengths) > 1:
            listed = ", ".join(f"{name} has {length:,}" for length, name in lengths.items())
            raise InputError(f"the columns differ in length: {listed}.")

    def use_whole_grams(self) -> None:
        """Read each Gram matrix by all its features, in place of only the leading ones."""
        self.columns |= {name: as_vectors(name, self.columns[name].features) for name in self.grams}

    def read(self, names: Sequence[str]) -> Raw:
        return Raw.of(plain(pa.table({name: _to_arrow(name, self.columns[name]) for name in names})))


def gather(arguments: Mapping[str, Any]) -> tuple[FrameSource, dict[str, list[str]]]:
    """Return several arguments as one table, paired by position, and each argument's columns in it."""
    columns: dict[str, Any] = {}
    groups: dict[str, list[str]] = {}
    _check_pairing(arguments.items())
    for stem, value in arguments.items():
        if value is None:
            continue
        groups[stem] = []
        for name, values in columns_of(value, stem):
            if name in groups[stem]:
                raise InputError(f"{stem} has more than one column named {quoted(name)}. Rename one of them.")
            # The same column twice keeps its name, so that it is refused as at the command line.
            while name in columns and not _to_arrow(name, columns[name]).equals(_to_arrow(name, values)):
                name = f"{stem}.{name}"
            columns[name] = values
            groups[stem].append(name)
        if not groups[stem]:
            raise InputError(f"{stem} has no columns.")
    return FrameSource("the data", list(columns.items())), groups
