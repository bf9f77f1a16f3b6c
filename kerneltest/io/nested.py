"""The fields of nested objects as columns: the field `amount` of the object `order` is the column `order.amount`.

An object stays among a source's columns, so that it can still be read whole, but only its fields are listed.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# An object with more fields than this has data for keys, such as ids, and is not split.
MAX_FIELDS = 500
# Objects are split to this depth, which no real record reaches.
_MAX_DEPTH = 10

# A path is a column's name, followed by the name of a field at each depth.
Path = tuple[str, ...]


def _is_object(kind: pa.DataType) -> bool:
    if not pa.types.is_struct(kind) or kind.num_fields > MAX_FIELDS:
        return False
    names = {field.name for field in kind}
    return len(names) == kind.num_fields and not all(pa.types.is_null(field.type) for field in kind)


def paths_in(fields: Iterable[pa.Field], above: Path = ()) -> Iterator[tuple[Path, pa.Field]]:
    """Yield each column of a schema with its path, and after an object, its own fields."""
    for field in fields:
        yield (path := (*above, field.name)), field
        if _is_object(field.type) and len(path) <= _MAX_DEPTH:
            yield from paths_in(field.type, path)


def objects_among(paths: Iterable[Path]) -> frozenset[str]:
    """Return the names of the objects whose fields have these paths."""
    return frozenset(".".join(path[:-1]) for path in paths if len(path) > 1)


def flat_schema(schema: pa.Schema) -> tuple[pa.Schema, frozenset[str]]:
    """Return the schema with a column for each nested field too, and the names of the objects."""
    found = list(paths_in(schema))
    flat = pa.schema([field.with_name(".".join(path)) for path, field in found])
    return flat, objects_among(path for path, _ in found)


def with_fields(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch in its flat schema. A field is missing wherever its object is."""
    if not any(map(pa.types.is_struct, batch.schema.types)):
        return batch
    names, columns = [], []
    for field, values in zip(batch.schema, batch.columns):
        for path, _ in paths_in([field]):
            names.append(".".join(path))
            columns.append(pc.struct_field(values, list(path[1:])) if path[1:] else values)
    return pa.record_batch(columns, names)


def fields_of_cells(path: Path, cells: Sequence[Any]) -> Iterator[tuple[Path, list[Any]]]:
    """Yield the path and the values of each nested field in a column whose cells may be dictionaries."""
    keys = dict.fromkeys(key for cell in cells if isinstance(cell, dict) for key in cell)
    if len(keys) <= MAX_FIELDS and len(path) <= _MAX_DEPTH:
        for key in keys:
            values = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
            yield (*path, str(key)), values
            yield from fields_of_cells((*path, str(key)), values)
