"""A table of frequencies, read with each row repeated as often as its count says."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import NUMBER, Array
from kerneltest.data.dataset import BLOCK_ROWS
from kerneltest.io.source import Raw, Source
from kerneltest.io.survey import Survey
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, quoted

# The repeated rows are streamed, and this many take some minutes.
_MOST_ROWS = 2_000_000_000


def _block(table: pa.Table, ends: Array, start: int) -> list[tuple[int, pa.Table]]:
    """Return the repeated rows from `start` on. `ends` has the position after each stored row's last copy."""
    positions = np.arange(start, min(start + BLOCK_ROWS, ends[-1]))
    return [(start, table.take(np.searchsorted(ends, positions, "right")))]


class CountedSource(Source):
    def __init__(self, stored: Source, settings: ReadSettings) -> None:
        name = stored.column(str(settings.count))
        survey = Survey.of(stored, [name], replace(settings, time=None, group=None, as_={name: NUMBER}), None)
        counts = survey.dataset({name: (name, survey.readings[name])}, []).collect()[name].values
        if (wrong := ~(counts >= 0) | (counts % 1 > 0)).any():
            raise InputError(
                f"--count needs whole numbers from 0 up, and row {wrong.argmax() + 1} of {quoted(name)} has none."
            )
        if counts.sum() > _MOST_ROWS:
            raise InputError(f"{quoted(name)} adds up to over {_MOST_ROWS:,} rows, the limit.")
        names = [other for other in stored.names if other != name]
        super().__init__(stored.label, names, stored.notes, stored.decimal, stored.takes, versions=stored.versions)
        self.stored, self.ends = stored, np.cumsum(counts).astype(int)

    def not_found(self, name: str) -> str:
        return (
            f"{quoted(name)} is the --count, and cannot be tested too."
            if self.stored.find(name)
            else super().not_found(name)
        )

    def read(self, names: Sequence[str]) -> Raw:
        raw = self.stored.raw(names)
        table = pa.concat_tables(block.select(names) for part in raw.parts for _, block in part()).combine_chunks()
        parts = [partial(_block, table, self.ends, start) for start in range(0, self.ends[-1], BLOCK_ROWS)]
        return Raw(table.schema, parts, int(self.ends[-1]))
