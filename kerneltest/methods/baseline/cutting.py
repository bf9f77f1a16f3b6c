"""Cutting a table into batches, by each row's time, its label or its file.

Each way of cutting returns the dataset with the helper column `BATCH`, which numbers the batches in order, and a
function from a batch's number to its name. A `Reading` says how to parse a stored column, and a `Survey` is a first
look at the table's columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, NUMBER, Array, Column, Rows
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.history.baseline import Baseline
from kerneltest.history.periods import DAY, HOUR, offset_name, period_name, utc_offsets, with_times
from kerneltest.history.specs import BATCH, PERIOD
from kerneltest.history.upkeep import follow_one_pattern
from kerneltest.io.agreement import Surveyed
from kerneltest.io.arrow_types import value_type
from kerneltest.io.dates import RECENT, dates_from_digits, epoch_ticks, serial_dates, written_offsets
from kerneltest.io.kinds import Reading, holds_strings
from kerneltest.io.sources.parts import PartsSource
from kerneltest.io.survey import Survey
from kerneltest.methods.baseline.readings import Readings
from kerneltest.support.errors import InputError, quoted
from kerneltest.support.spelling import fixed_offset, natural_sort_key

# This helper column holds the offsets from UTC that are written after the times.
_OFFSET = "\0offset"
# A number such as 20240131 may spell a date if it has one of these lengths.
_DATE_DIGITS = (8, 10, 12, 14)
# The date must lie in the years 1900 to 2100, which these seconds since 1970 bound.
_FIRST_SECOND, _LAST_SECOND = -2.21e9, 4.11e9
# This gives a batch's name from its number.
NameOf = Callable[[int], str]


def _numbered(rows: Rows, numbers: Array) -> Rows:
    return Rows(rows.columns | {BATCH: Column(BATCH, CLUSTER, numbers)}, rows.position)


def _by_position(ends: Array, rows: Rows) -> Rows:
    """Number the rows' batches by position in the table. Each batch ends before its entry in `ends`."""
    return _numbered(rows, np.searchsorted(ends, rows.position, "right"))


def as_one_batch(data: Dataset) -> Dataset:
    """Return the dataset with every row in batch 0."""
    return data.changed(partial(_by_position, np.empty(0)))


def _by_label(batch_numbers: Array, rows: Rows) -> Rows:
    """Number the rows' batches by label. `batch_numbers` has an entry for each label's code."""
    return _numbered(rows, batch_numbers[rows[BATCH].values])


def times_in(survey: Survey, batch: str, needed: bool) -> Reading | None:
    """Return how to read the batch column as times, or None if it holds labels. `needed` rules out labels."""
    column = Surveyed(survey, batch)
    reading = column.reading
    if needed and reading.kind == CATEGORY:
        reading = column.inferred(column.sample, None)
    if reading.kind != NUMBER:
        return reading if reading.kind == DATE else None
    numbers = reading.numbers.parse(column.sample.present)
    if not len(numbers):
        return None
    for digits in _DATE_DIGITS:
        seconds = dates_from_digits(numbers, digits)
        if np.mean((seconds > _FIRST_SECOND) & (seconds < _LAST_SECOND)) > 0.99:
            return Reading(DATE, reading.numbers, digits=digits)
    # A spreadsheet's serial dates count days. Whole ones might as well number the runs of a job, and serve as labels.
    if RECENT[0] < np.median(serial_dates(numbers)) < RECENT[1] and (needed or (numbers % 1).any()):
        return Reading(DATE, reading.numbers, serial=True)
    if not (ticks := epoch_ticks(numbers)):
        return None
    # The numbers could be times since 1970. If many rows share each, with several to a day, they name runs of a job.
    distinct = np.unique(numbers)
    names_runs = len(numbers) >= MIN_ROWS * len(distinct) and len(np.unique(distinct // ticks // DAY)) < len(distinct)
    return None if names_runs and not needed else Reading(DATE, reading.numbers, ticks=ticks)


@dataclass(frozen=True)
class _Clock:
    """A function that cuts one table's times into periods of the length `every`.

    A time that comes with a zone or an offset is cut by its own clock, or by that of `zone` if `converted` is set. A
    plain time, which has neither, is local time in `zone`, unless `plain_is_utc` is set. With no `zone`, every time is
    cut by its clock as written.
    """

    every: str
    # The table stores its times in this zone, if in any.
    table_zone: str | None
    # This is the baseline's zone.
    zone: str | None = None
    converted: bool = False
    plain_is_utc: bool = False

    def table_offsets(self, rows: Rows) -> Array:
        """Return the offset from UTC that each time comes with, or NaN."""
        if _OFFSET in rows.columns:
            return rows[_OFFSET].values
        if self.table_zone:
            return utc_offsets(self.table_zone, np.nan_to_num(rows[BATCH].values))
        return np.full(len(rows), np.nan)

    def __call__(self, rows: Rows) -> Rows:
        """Return the rows with the helper columns for the times that `BATCH` holds, which then holds their periods."""
        instants = np.nan_to_num(rows[BATCH].values)
        offsets = self.table_offsets(rows).copy()
        zone = self.zone or "UTC"
        local = np.isnan(offsets) & (not self.plain_is_utc)
        if self.converted and zone != self.table_zone:
            offsets = utc_offsets(zone, instants)
        # A local time's offset depends on its instant, which is first estimated by reading the clock as UTC.
        offsets[local] = utc_offsets(zone, instants[local] - utc_offsets(zone, instants[local]))
        instants[local] -= offsets[local]
        if not self.zone:
            instants, offsets = instants + offsets, 0 * offsets
        columns = {name: column for name, column in rows.columns.items() if name != _OFFSET}
        instants[rows[BATCH].missing()] = np.nan
        timed = with_times(Rows(columns, rows.position), self.every, instants, offsets)
        return _numbered(timed, timed[PERIOD].values)


def _rows_with_a_batch(survey: Survey, readings: Readings, batch: str) -> Dataset:
    """Return the dataset of the rows that have a value in the batch column, with a note of any others."""
    data = survey.dataset(readings, [BATCH])
    if not data.n:
        raise InputError(f"column {quoted(batch)} has no values, so no row belongs to a batch.")
    dropped = [f"Left out {data.n_dropped:,} rows that have no {batch}."] if data.n_dropped else []
    return replace(data, notes=[*data.notes, *dropped])


def cut_by_time(
    survey: Survey, readings: Readings, batch: str, times: Reading, baseline: Baseline, keep_untimed: bool = False
) -> tuple[Dataset, NameOf, Baseline]:
    """Cut the table into periods in the baseline's zone, reading the column `batch` as `times` says.

    The baseline is returned too, since a new one that has no zone takes that of the times. Rows that have no time
    are left out, unless `keep_untimed` is set.
    """
    stored_type = value_type(survey.raw.schema.field(batch).type)
    every = str(baseline.every)
    helpers = {BATCH: (batch, times)}
    if holds_strings(stored_type) and np.isfinite(written_offsets(Surveyed(survey, batch).sample.present)).any():
        helpers[_OFFSET] = (batch, replace(times, offsets=True))
    wanted = {**readings, **helpers}
    data = survey.dataset(wanted, []) if keep_untimed else _rows_with_a_batch(survey, wanted, batch)
    clock = _Clock(every, "UTC" if times.ticks else getattr(stored_type, "tz", None))
    notes = []
    offsets = clock.table_offsets(data.sample)
    known_offsets = offsets[~np.isnan(offsets)]
    if len(known_offsets) and not (baseline.batches or baseline.timezone):
        median_offset = np.sort(known_offsets)[len(known_offsets) // 2]
        baseline = replace(baseline, timezone=clock.table_zone or offset_name(median_offset))
    zone = baseline.timezone
    converted = bool(zone) and (baseline.timezone_given or fixed_offset(str(zone)) is None)
    # An offset does not say when the clocks change. Times within an hour of it are taken to come from the same place.
    if zone and not converted and len(known_offsets) and np.abs(known_offsets - (fixed_offset(zone) or 0)).min() > HOUR:
        converted = True
        notes.append(f"{batch} is in another zone than the history, so it was cut at the history's offset, {zone}.")
    # Times that are mostly midnight are dates, which no zone moves.
    plain_is_utc = baseline.timezone_given and bool(np.mean(data.sample[BATCH].values % DAY > 0) > 0.5)
    if plain_is_utc and not len(known_offsets) and zone != "UTC":
        notes.append(f"{batch} has no zone, so it was taken for UTC. If it is local time, learn without --timezone.")
    if len(known_offsets) and not zone:
        notes.append(f"The history's times had no zone, so {batch} was cut by its clock as written, not converted.")
    data = data.changed(replace(clock, zone=zone, converted=converted, plain_is_utc=plain_is_utc))
    return replace(data, notes=[*data.notes, *notes]), partial(period_name, every, zone), baseline


def cut_by_label(survey: Survey, readings: Readings, batch: str) -> tuple[Dataset, NameOf]:
    """Cut the table into one batch for each label of the column `batch`."""
    reading = survey.with_labels({batch: Reading(CATEGORY)})[batch] if not survey.readings[batch].untestable else None
    if reading is None or reading.untestable:
        raise InputError(f"--batch needs dates or labels that rows share, and {quoted(batch)} holds neither.")
    # run-2 comes before run-10. Labels that follow no one pattern come as they first appear.
    names = sorted(reading.labels, key=natural_sort_key) if follow_one_pattern(reading.labels) else list(reading.labels)
    batch_numbers = pc.index_in(pa.array(reading.labels), pa.array(names)).to_numpy()
    data = _rows_with_a_batch(survey, {**readings, BATCH: (batch, reading)}, batch)
    return data.changed(partial(_by_label, batch_numbers)), names.__getitem__


def cut_by_file(survey: Survey, readings: Readings) -> tuple[Dataset, NameOf]:
    """Cut the table into one batch for each file. A batch takes its file's name, or its path if names repeat."""
    source = survey.source
    parts = source.part_rows if isinstance(source, PartsSource) else []
    # The chunks of a single file all bear its label, and make one batch.
    if len({label for label, _ in parts}) <= 1:
        parts = [(source.label, survey.raw.rows)]
    paths = [label.removeprefix(source.label).lstrip("/") or label for label, _ in parts]
    names = [PurePath(path).name for path in paths]
    if len(set(names)) < len(names):
        names = paths
    data = survey.dataset(readings, []).changed(partial(_by_position, np.cumsum([rows for _, rows in parts])))
    return data, names.__getitem__
