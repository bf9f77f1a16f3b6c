"""Images and other arrays, one for each row, as lists of numbers: the form of an embedding."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from kerneltest.errors import InputError, quoted


def as_vectors(name: str, array: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """The first axis counts the rows."""
    # Single precision holds every pixel exactly, in half the memory.
    small = array.dtype.itemsize <= 2 or array.dtype == np.float32
    try:
        numbers = array.astype(np.float32 if small else float, copy=False) if array.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        numbers = None
    if numbers is None or not (width := math.prod(array.shape[1:])):
        raise InputError(f"{quoted(name)} has the shape {array.shape}, and so must hold real numbers.")
    offsets, mask = np.arange(len(array) + 1) * width, None if missing is None else pa.array(missing)
    return pa.LargeListArray.from_arrays(offsets, np.ma.filled(numbers, np.nan).ravel(), mask=mask)


def _is_array(item: Any) -> bool:
    return isinstance(item, list | tuple) or (hasattr(item, "__array_interface__") and np.ndim(item) > 0)


def _is_nested(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and _is_array(item[0])
    return _is_array(item) and np.ndim(item) > 1


def from_cells(name: str, cells: Any) -> pa.Array | None:
    """None unless the cells hold arrays of numbers, of two or more dimensions."""
    if not _is_nested(next((own for own in cells if own is not None and not isinstance(own, float)), None)):
        return None
    try:
        arrays = [np.asarray(own) if _is_array(own) else None for own in cells]
    except ValueError:
        return None
    blank = np.zeros_like(next(own for own in arrays if own is not None))
    if blank.dtype.kind not in "biuf":
        return None
    for row, own in enumerate(arrays, 1):
        if own is not None and own.shape != blank.shape:
            shapes = f"the shape {own.shape} in row {row}, and {blank.shape} before it"
            raise InputError(f"{quoted(name)} has {shapes}. Resize them to one.")
    missing = np.array([own is None for own in arrays])
    return as_vectors(name, np.stack([blank if own is None else own for own in arrays]), missing)
