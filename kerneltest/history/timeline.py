"""Where each batch lies in time and in the calendar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.periods import HOUR, PERIOD_SECONDS, local_start, period_start

_WEEK = 7
# A season is learned once the history holds this many of its cycles.
_CYCLES = 2


def most_incidents(batches: int) -> int:
    """Return how many of so many batches may be incidents. What happens more often is part of the usual."""
    return max(min(batches // 10, 3), batches // 20)


def steps_of(names: Sequence[str], every: str) -> Array:
    """Return each named period's number, in which one period follows another by 1."""
    starts = np.array(list(map(period_start, names)))
    if every == "month":
        return starts.astype("M8[M]").astype(int)
    return starts.astype(int) // PERIOD_SECONDS[every]


@dataclass(frozen=True)
class Timeline:
    """The places of some batches. A batch that is to be judged comes last, whenever it lies."""

    # These count periods from the first batch.
    steps: Array
    # Batches in the same slot of the season, such as the same weekday, have the same number. Without one, all have 0.
    slots: Array
    # This is 1 on the first day of a month, 2 on the last, and otherwise 0. Monthly jobs run on such days.
    month_ends: Array

    @classmethod
    def dated(cls, names: Sequence[str], every: str) -> "Timeline":
        steps = steps_of(names, every)
        local = np.array(list(map(local_start, names)))
        days, hours = local.astype("M8[D]"), local.astype(int) // HOUR
        seasons = {
            "hour": [(hours, _WEEK * 24), (hours, 24)],
            "day": [(steps, _WEEK)],
            "week": [(steps, 52)],
            "month": [(steps, 12)],
        }[every]
        slots = next((place % cycle for place, cycle in seasons if len(names) > _CYCLES * len(set(place % cycle))), 0)
        months = [(days + offset).astype("M8[M]") for offset in (-1, 0, 1)]
        month_ends = (months[0] != months[1]) + 2 * (months[1] != months[2])
        return cls(steps - steps[0], slots + 0 * steps, month_ends * (every == "day"))

    @classmethod
    def undated(cls, count: int, skipped: int = 0) -> "Timeline":
        """Return the timeline of batches that are taken to come daily, with `skipped` days before the last."""
        steps = np.arange(count)
        steps[-1] += skipped
        return cls(steps, steps % _WEEK * (count > _CYCLES * _WEEK), 0 * steps)

    def __getitem__(self, batches: slice) -> "Timeline":
        return Timeline(self.steps[batches], self.slots[batches], self.month_ends[batches])

    @property
    def peers(self) -> Array:
        """A mask of the earlier batches that fell on the same end of a month as the last one."""
        return (self.month_ends[:-1] == self.month_ends[-1]) & (self.month_ends[-1] > 0)
