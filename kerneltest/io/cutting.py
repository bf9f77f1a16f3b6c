"""Numbering each row's batch: by its time, its label or its file."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, Array, Column, Rows
from kerneltest.errors import InputError, quoted
from kerneltest.history.tally import BATCH
from kerneltest.io.kinds import Reading
from kerneltest.io.sources.parts import PartsSource
from kerneltest.io.storage import natural
from kerneltest.io.survey import Survey

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M"}
Numbering = Callable[[Rows], Array]


def numbered(numbering: Numbering, rows: Rows) -> Rows:
    return Rows(rows.columns | {BATCH: Column(BATCH, CLUSTER, numbering(rows))}, rows.position)


def _periods(every: str, rows: Rows) -> Array:
    periods = np.floor(rows[BATCH].values).astype("M8[s]").astype(f"M8[{_UNITS[every]}]").astype(np.int64)
    # Weeks start on Monday, and 1970 on a Thursday.
    return periods - (periods + 3) % 7 if every == "week" else periods


def _period_name(every: str, number: int) -> str:
    name = str(np.array(number).astype(f"M8[{_UNITS[every]}]"))
    return name.replace("T", " ") + ":00" if every == "hour" else name


def _places(places: Array, rows: Rows) -> Array:
    return places[rows[BATCH].values]


def by_position(ends: Array, rows: Rows) -> Array:
    return np.searchsorted(ends, rows.position, "right")


def cut(survey: Survey, batch: str | None, every: str | None) -> tuple[Reading | None, Numbering, Callable[[int], str]]:
    """How to read the batch column, how to number each row's batch in order, and how to name one."""
    source = survey.source
    if batch is None:
        parts = source.part_rows if isinstance(source, PartsSource) else []
        # A file's own chunks all bear its label.
        parts = parts if len(dict(parts)) > 1 else [(source.label, survey.raw.rows)]
        names = [PurePath(label.removeprefix(source.label).lstrip("/") or label).name for label, _ in parts]
        names = (
            names
            if len(set(names)) == len(names)
            else [label.removeprefix(source.label).lstrip("/") for label, _ in parts]
        )
        return None, partial(by_position, np.cumsum([rows for _, rows in parts])), names.__getitem__
    if every:
        return survey.readings[batch], partial(_periods, every), partial(_period_name, every)
    reading = survey.with_labels({batch: Reading(CATEGORY)})[batch] if not survey.readings[batch].untestable else None
    if reading is None or reading.untestable:
        raise InputError(f"--batch needs dates or labels that rows share, and {quoted(batch)} holds neither.")
    # run-2 comes before run-10. Labels that follow no one pattern come as they first appear.
    patterned = len({re.sub(r"\d+", "0", label) for label in reading.labels}) == 1
    names = sorted(reading.labels, key=natural) if patterned else list(reading.labels)
    places = pc.index_in(pa.array(reading.labels), pa.array(names)).to_numpy()
    return reading, partial(_places, places), names.__getitem__
