"""Hours, days, weeks and months in local time: which period a time falls in, and what the period is called.

An instant is in seconds since 1970 in UTC. An offset is the seconds by which a local clock is ahead of UTC.
"""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from kerneltest.data.columns import CLUSTER, DATE, NUMBER, Array, Column, Rows
from kerneltest.history.specs import PERIOD, PHASE, TIME
from kerneltest.support.errors import InputError, quoted
from kerneltest.support.spelling import fixed_offset

HOUR, DAY = 3600, 86_400
# A month has its mean length.
PERIOD_SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 2_629_746}
# No period has this number, so it marks the rows that belong to none.
NO_PERIOD = np.iinfo(np.int64).min
# Clocks change on a quarter of an hour, so one look-up of the offset serves each quarter.
_QUARTER_HOUR = 900
# Python's dates run from the year 1 to 9999. These seconds since 1970 lie a few days inside that range.
_EARLIEST, _LATEST = -62_135_000_000, 253_402_000_000


def offset_name(seconds: float) -> str:
    """Return an offset as text, such as -05:00."""
    sign = "-" if seconds < 0 else "+"
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{sign}{hours:02}:{minutes:02}"


@lru_cache(maxsize=200_000)
def _offset(zone: str, instant: float) -> float:
    try:
        return (datetime.fromtimestamp(instant, ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds()
    except ZoneInfoNotFoundError:
        raise InputError(f"the time zone {quoted(zone)} is unknown here. Name one with --timezone.") from None


def utc_offsets(zone: str, instants: Array) -> Array:
    """Return the seconds by which the zone's clocks are ahead of UTC at each instant."""
    fixed = 0 if zone == "UTC" else fixed_offset(zone)
    if fixed is not None:
        return np.full(len(instants), float(fixed))
    quarters, inverse = np.unique(np.clip(instants, _EARLIEST, _LATEST) // _QUARTER_HOUR, return_inverse=True)
    return np.array([_offset(zone, _QUARTER_HOUR * quarter) for quarter in quarters.tolist()])[inverse]


def period_numbers(every: str, instants: Array, offsets: Array) -> Array:
    """Return the number of each instant's period, which rises with time. `every` is hour, day, week or month.

    An hour is numbered by the instant at which it starts, since a clock that is put back shows one hour twice.
    """
    clock = np.floor(instants + offsets).astype(np.int64)
    if every == "hour":
        return clock - clock % HOUR - offsets.astype(np.int64)
    if every == "month":
        return clock.astype("M8[s]").astype("M8[M]").astype(np.int64)
    days = clock // DAY
    # Weeks start on Monday, and 1970 started on a Thursday.
    return days - (days + 3) % 7 if every == "week" else days


def period_name(every: str, zone: str | None, number: int) -> str:
    """Return the name of the period with this number, such as 2024-03, 2024-03-31 or 2024-03-31 09:00+01:00."""
    if every != "hour":
        return str(np.datetime64(number, "M" if every == "month" else "D"))
    offset = int(utc_offsets(zone or "UTC", np.array([number]))[0])
    clock = str(np.datetime64(number + offset, "s"))[: -len(":00")].replace("T", " ")
    return clock + offset_name(offset) if offset else clock


@lru_cache(maxsize=10_000)
def period_start(name: str) -> np.datetime64:
    """Return the start of the period with this name, as a key for sorting periods."""
    clock, offset = re.split(r"(?=[-+]\d\d:\d\d$)|$", name, maxsplit=1)
    return np.datetime64(clock, "s") - np.timedelta64(fixed_offset(offset) or 0, "s")


def local_start(name: str) -> np.datetime64:
    """Return the start of the period with this name by the local clock."""
    return period_start(re.sub(r"[-+]\d\d:\d\d$", "", name))


def _phases(every: str, instants: Array, offsets: Array) -> Array:
    """Return the share of its period that has passed at each instant, by the local clock."""
    clock = instants + offsets
    if every == "month":
        months = np.floor(clock).astype(np.int64).astype("M8[s]").astype("M8[M]")
        start, end = ((months + more).astype("M8[s]").astype(np.int64) for more in (0, 1))
        return (clock - start) / (end - start)
    length = PERIOD_SECONDS[every]
    # Weeks start on Monday, and 1970 started on a Thursday.
    return (clock + 3 * DAY) % length / length


def with_times(rows: Rows, every: str, instants: Array, offsets: Array) -> Rows:
    """Return the rows with helper columns for their times, periods and phases. An instant is NaN if it is missing."""
    missing, known = np.isnan(instants), np.nan_to_num(instants)
    helpers = [
        Column(TIME, DATE, instants),
        Column(PERIOD, CLUSTER, np.where(missing, NO_PERIOD, period_numbers(every, known, offsets))),
        Column(PHASE, NUMBER, np.where(missing, np.nan, _phases(every, known, offsets)).astype(np.float32)),
    ]
    return Rows(rows.columns | {column.name: column for column in helpers}, rows.position)
