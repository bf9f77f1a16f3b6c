"""The batches that a user names, as with --at or --exclude, and the periods that have none."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from kerneltest.history.periods import (
    DAY,
    local_start,
    period_name,
    period_numbers,
    period_start,
    utc_offsets,
)
from kerneltest.history.timeline import steps_of
from kerneltest.support.errors import InputError, quoted
from kerneltest.support.spelling import fixed_offset

_DAYS_AGO = {"today": 0, "yesterday": 1}
# A date may be a month, a day, or a time with or without an offset. Its year comes first.
_DATE = re.compile(r"(\d{4})[-/.]?(\d\d)(?:[-/.]?(\d\d)(?:[T ](\d\d)(?::(\d\d))?[\d:.]*(Z|[-+]\d\d:\d\d)?)?)?")
# Periods' numbers differ by this much from one to the next.
_STRIDES = {"hour": 3600, "day": 1, "week": 7, "month": 1}
# Batches may be missing at the same place in a cycle of this many periods, as on Sundays or at night.
_CYCLES = {"hour": (168, 24), "day": (7,), "week": (), "month": (12,)}
# No more than this many of the periods in one gap are listed.
_LONGEST_GAP = 1000


def parse_time(text: str, zone: str | None) -> tuple[np.datetime64, int | None]:
    """Return the local time that a user typed, in a unit as fine as it was given, and its offset if it has one."""
    if (word := text.strip().lower()) in _DAYS_AGO:
        now = datetime.now(UTC)
        offset = utc_offsets(zone, np.array([now.timestamp()]))[0] if zone else now.astimezone().utcoffset()
        seconds = offset if isinstance(offset, float) else offset.total_seconds() if offset else 0
        return np.datetime64(int(now.timestamp() + seconds) - _DAYS_AGO[word] * DAY, "s"), None
    try:
        if not (found := _DATE.fullmatch(text.strip())):
            raise ValueError
        year, month, day, hour, minute, offset_text = found.groups()
        written = "-".join(filter(None, [year, month, day])) + (f"T{hour}:{minute or '00'}" if hour else "")
        return np.datetime64(written), (fixed_offset(offset_text) or 0) if offset_text else None
    except ValueError:
        raise InputError(f"{quoted(text)} is no date. Write one as in 2024-03-31, or today or yesterday.") from None


def period_of(text: str, every: str, zone: str | None) -> tuple[int, str]:
    """Return the number and the name of the period that holds the time that a user typed."""
    time, given_offset = parse_time(text, zone)
    clock = np.array([time.astype("M8[s]").astype(float)])
    if given_offset is None:
        instants = clock - utc_offsets(zone or "UTC", clock - utc_offsets(zone or "UTC", clock))
    else:
        instants = clock - (given_offset if zone else 0)
    number = int(period_numbers(every, instants, utc_offsets(zone or "UTC", instants))[0])
    return number, period_name(every, zone, number)


def named_batches(texts: Sequence[str], names: Sequence[str], every: str | None, zone: str | None) -> list[str]:
    """Return those of the batches' `names`, which are in order, that the texts name singly or as FROM..TO."""
    chosen = set()
    for text in texts:
        first, _, last = (text, "", "") if text in names else map(str.strip, text.partition(".."))
        last = last or first
        if every:
            start = local_start(period_of(first, every, zone)[1])
            end = parse_time(last, zone)[0] + 1
            chosen |= {name for name in names if start <= local_start(name) < end}
        elif last in names:
            # The first of a range may have been forgotten by now.
            chosen |= set(names[names.index(first) if first in names else 0 : names.index(last) + 1])
    return [name for name in names if name in chosen]


def usually_filled(periods: Sequence[str], names: Sequence[str], every: str) -> list[str]:
    """Return those of the periods that should have rows, going by the batches `names`. A Sunday may never have any."""
    filled = steps_of(names, every)
    span = np.arange(filled.min(), filled.max() + 1)
    cycle = next((cycle for cycle in _CYCLES[every] if len(span) >= 2 * cycle), 1)
    shares = np.bincount(filled % cycle, minlength=cycle) / np.bincount(span % cycle, minlength=cycle)
    return [name for name in periods if shares[steps_of([name], every)[0] % cycle] > 0.5]


def periods_after(name: str, every: str, zone: str | None, count: int) -> list[str]:
    """Return the names of the periods that follow this one."""
    start = period_start(name).astype({"hour": "M8[s]", "month": "M8[M]"}.get(every, "M8[D]")).astype(int)
    return [period_name(every, zone, int(start) + _STRIDES[every] * step) for step in range(1, count + 1)]


def gaps(names: Sequence[str], every: str, zone: str | None, history: Sequence[str]) -> list[list[str]]:
    """Return each run of periods between the batches `names` that has no rows, but should have by the `history`."""
    lengths = np.minimum(np.diff(steps_of(names, every)) - 1, _LONGEST_GAP).tolist()
    runs = (periods_after(name, every, zone, length) for name, length in zip(names, lengths) if length > 0)
    return list(filter(None, (usually_filled(run, history, every) for run in runs)))
