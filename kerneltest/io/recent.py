"""Finding where a table's latest periods begin, so that a source can leave its older rows unread.

The table's zone is not known yet, and rows are left out only to save time. So every bound here is a generous one.
Times are in seconds since 1970.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from kerneltest.data.columns import Array, folded
from kerneltest.settings import Recent

Item = TypeVar("Item")

# Times are rounded down to this many seconds, which leaves few distinct ones.
HOUR = 3600
# A local time may be ahead of UTC, but by less than this.
_DAY = 86_400


def _start(recent: Recent, times: Array) -> float | None:
    """Return a time after which these times fill enough periods, wherever those begin, or None if they do not."""
    ordered, edge = np.unique(times), math.inf
    for _ in range(recent.periods):
        if not (count := np.searchsorted(ordered, edge, "right")):
            return None
        edge = ordered[count - 1] - recent.seconds
    return float(edge)


def window_start(
    recent: Recent, latest_before: Callable[[float], float], times_in: Callable[[float, float], Array]
) -> float:
    """Return the time before which no row is wanted, or -inf. The search goes back in ever longer steps.

    `latest_before` gives the time of the last row before a bound, or an upper limit of it, or -inf if there is none.
    `times_in` gives the rows' times between two bounds. Rows from the future are faults, and fill no period.
    """
    edge, step, times = min(recent.until, time.time() + _DAY), (recent.periods + 1) * recent.seconds, np.empty(0)
    while math.isfinite(latest := latest_before(edge)):
        times = np.append(times, times_in(latest - step, edge))
        if (start := _start(recent, times)) is not None:
            return start
        edge, step = latest - step, 2 * step
    return -math.inf


class Span(NamedTuple):
    """Some rows whose first and last time are known without reading them. `times` reads all their times."""

    first: float
    last: float
    times: Callable[[], Array]


def in_window(recent: Recent, spans: Sequence[Span | None]) -> list[bool]:
    """Return whether each span may hold wanted rows. One that is None has unknown times, and so may."""
    known = [span._replace(times=cache(span.times)) for span in spans if span]

    def latest_before(edge: float) -> float:
        return max((min(span.last, edge) for span in known if span.first < edge), default=-math.inf)

    def times_in(low: float, high: float) -> Array:
        times = np.concatenate([[], *(span.times() for span in known if span.last >= low and span.first < high)])
        return times[(times >= low) & (times < high)]

    start = window_start(recent, latest_before, times_in)
    wanted = [not span or (span.last >= start and span.first <= recent.until) for span in spans]
    # If the window is empty, the whole table shows why.
    return wanted if any(wanted) else [True] * len(spans)


def _partition_span(column: str, partition: Mapping[str, object]) -> Span | None:
    for value in (value for key, value in partition.items() if folded(key) == folded(column)):
        with suppress(ValueError):
            written = datetime.fromisoformat(str(value))
            instant = written.replace(tzinfo=written.tzinfo or UTC).timestamp()
            return Span(instant, instant, np.array([instant]).copy)
    return None


def recent_partitions(
    recent: Recent | None, files: Sequence[Item], partitions: Sequence[Mapping[str, object]]
) -> list[Item]:
    """Return the files that may hold wanted rows, going by the dates that name their partitions."""
    if not recent:
        return list(files)
    return list(compress(files, in_window(recent, [_partition_span(recent.column, each) for each in partitions])))
