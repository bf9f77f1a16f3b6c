"""A fitted Encoder as JSON and back. Reading builds only the classes listed here, and runs nothing from the file."""

import base64
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from kerneltest.errors import InputError
from kerneltest.features import kernels, lowrank, scaling
from kerneltest.features.coordinates import Coordinates
from kerneltest.features.encoder import Encoder, Scale
from kerneltest.features.points import Points
from kerneltest.features.text import TextKernel, sparse_rows

_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Encoder, Scale, Coordinates, Points, TextKernel, kernels.Quadratic, *kernels.KERNELS.values()),
        *(lowrank.FeatureMap, lowrank.Landmarks, lowrank.FourierBasis, scaling.NormalScores, scaling.Affine),
    )
}


def to_record(value: Any) -> Any:
    """Anything but a number or a string becomes a list that starts with its kind."""
    if is_dataclass(value):
        return [type(value).__name__, {f.name: to_record(getattr(value, f.name)) for f in fields(value) if f.compare}]
    if isinstance(value, np.ndarray):
        return ["array", value.dtype.str, list(value.shape), base64.b64encode(value.tobytes()).decode()]
    if isinstance(value, dict):
        return ["dict", *([key, to_record(item)] for key, item in value.items())]
    if isinstance(value, list | tuple):
        return ["tuple", *map(to_record, value)]
    if hasattr(value, "indptr"):
        return ["sparse", *map(to_record, (value.data, value.indices, value.indptr))]
    return value.item() if isinstance(value, np.generic) else value


def _restored(record: Any) -> Any:
    match record:
        case ["array", dtype, shape, content]:
            return np.frombuffer(base64.b64decode(content), dtype).reshape(shape)
        case ["dict", *items]:
            return {key: _restored(item) for key, item in items}
        case ["tuple", *items]:
            return tuple(map(_restored, items))
        case ["sparse", *parts]:
            return sparse_rows(*map(_restored, parts))
        case [name, values]:
            return _CLASSES[name](**{key: _restored(item) for key, item in values.items()})
    return record


def from_record(record: Any) -> Encoder:
    try:
        if isinstance(encoder := _restored(record), Encoder):
            return encoder
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError("the stored features are damaged, or come from another version of kerneltest.")
