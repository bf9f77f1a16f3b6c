"""Reading the columns that a test does not use, at some of the rows. They show how the table is ordered."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import CATEGORY, DATE, NUMBER, Array, Column
from kerneltest.data.parallel import Mapper, thread_map
from kerneltest.io.convert import Converter, distinct_labels
from kerneltest.io.kinds import infer, needs_values
from kerneltest.io.sampling import sample_block
from kerneltest.io.source import RawPart, Source, UnevenColumn
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError

# Times and labels stand at one end of a wide table, so this many columns are read from each.
_END_COLUMNS = 50


def _at(positions: Array, names: Sequence[str], part: RawPart) -> list[list[pa.ChunkedArray]]:
    """Return, for each block of a part, the named columns at those of the sorted positions that fall in it."""
    blocks = []
    for start, table in part():
        first, last = np.searchsorted(positions, [start, start + len(table)])
        blocks.append([table[name].take(positions[first:last] - start) for name in names])
    return blocks


def other_columns(
    source: Source,
    known: Sequence[str],
    settings: ReadSettings,
    mapper: Mapper | None,
    offset: int,
    positions: Array,
    names: Sequence[str] = (),
) -> list[Column]:
    """Return the numbers, dates and categories among `names`, or else beside the `known` columns, at these positions.

    `offset` is the position of the table's first row. A column that cannot be read is passed over, since the user did
    not ask for it.
    """
    ends = dict.fromkeys(source.names[:_END_COLUMNS] + source.names[-_END_COLUMNS:])
    names = [name for name in names or (name for name in ends if name not in known) if source.names.count(name) == 1]
    blocks, columns = [], []
    # In Parquet, one column can be damaged or too large alone. Elsewhere a failure is the whole table's.
    with suppress(InputError if source.shareable else UnevenColumn):
        parts = source.raw(names, remote=mapper is not None).parts if names else []
        by_part = (mapper or thread_map)(partial(_at, positions - offset, names), parts)
        blocks = [block for part_blocks in by_part for block in part_blocks]
    for name, pieces in zip(names, zip(*blocks)):
        with suppress(InputError, pa.ArrowException):
            values = pa.concat_arrays([chunk for piece in pieces for chunk in piece.chunks])
            sample = sample_block(values, 0, np.arange(len(values)), name) if needs_values(values.type) else None
            reading = infer(values.type, sample, None, source.decimal, settings)
            if reading.kind == CATEGORY:
                reading = replace(reading, labels=tuple(distinct_labels(values, reading).to_pylist()))
            if reading.kind in (NUMBER, DATE, CATEGORY):
                columns.append(Converter(source.label, {name: (name, reading)})(0, pa.table({name: values}))[name])
    return columns
