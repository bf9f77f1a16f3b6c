"""The aspects of dates and times: when in its period a batch's rows came, and how far other dates lie from it.

Clocks change by an hour twice a year, which moves local habits in a table that is kept in UTC. So times are compared
with an hour's slack.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.aspects import WHOLE_BATCH_WEIGHT, Aspect, extreme_aspects, share_aspect, variance_of_mean
from kerneltest.history.forecast import quantile
from kerneltest.history.periods import DAY, HOUR, PERIOD_SECONDS
from kerneltest.history.specs import ColumnSpec, holds_dates
from kerneltest.history.summary import ColumnSummary, Summary, field_of, weighted_values

# A shift of an hour turns the mean time of day by 0.26 radians, which this floor keeps to about three deviations.
_TIME_OF_DAY_FLOOR = 0.08
# The Kolmogorov distance of n values from their own distribution has about this variance, divided by n.
_KOLMOGOROV_VARIANCE = 0.07
# Dates that follow the batch go back by days, if at all, and this floor keeps that from being a finding.
_DAYS_FLOOR = 1.0


class _Times:
    """The stored times of some batches, each less its batch's origin, and their usual distribution."""

    def __init__(self, summaries: Sequence[ColumnSummary], origins: Array | float = 0.0) -> None:
        values, self.weights = weighted_values(summaries)
        self.counts = np.where(self.weights.any(axis=1), field_of(summaries, "n"), 0)
        self.values = values - np.reshape(origins, (-1, 1))
        self.least, self.greatest = (field_of(summaries, key) - origins for key in ("least", "greatest"))
        order = np.argsort(self.values[:-1], axis=None)
        self._pooled = self.values[:-1].ravel()[order]
        self._shares = np.append(0, np.cumsum(self.weights[:-1].ravel()[order])) / max(self.weights[:-1].sum(), 1)

    def share_before(self, times: Array, inclusive: bool) -> Array:
        """Return the share of the past batches' rows that came before each time."""
        return self._shares[np.searchsorted(self._pooled, times, "right" if inclusive else "left")]

    def quantiles(self, share: float) -> Array:
        places = np.argmax(np.cumsum(self.weights, axis=1) >= share, axis=1)
        return np.where(self.counts > 0, self.values[np.arange(len(places)), places], np.nan)

    def distribution(self, kind: str, name: str, slack: float, unit: float, suffix: str) -> Aspect:
        """Return the aspect for each batch's Kolmogorov distance from the usual times, less what `slack` explains."""
        cumulative = np.cumsum(self.weights, axis=1)
        early = cumulative - self.share_before(self.values + slack, True)
        late = self.share_before(self.values - slack, False) - (cumulative - self.weights)
        distances = np.max(np.maximum(early, late), axis=1, where=self.weights > 0, initial=0)
        shown = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
        measures = {label + suffix: self.quantiles(share) / unit for label, share in shown.items()}
        noise = variance_of_mean(_KOLMOGOROV_VARIANCE, self.counts)
        return Aspect(
            kind, (name,), distances[:, None], noise, measures, one_sided=True, effect=distances[-1], counted=True
        )


def _time_of_day_aspects(name: str, summaries: Sequence[ColumnSummary], counts: Array) -> Iterator[Aspect]:
    """Yield the aspects for the share of times at midnight, and for their mean on the clock's face."""
    time_of_day = np.array([summary.get("time_of_day", [0, 0, 0]) for summary in summaries])
    yield share_aspect("values", (name,), "at midnight", time_of_day[:, 0], counts)
    hours = np.where(counts > 0, np.arctan2(time_of_day[:, 2], time_of_day[:, 1]) * 12 / np.pi % 24, np.nan)
    noise = variance_of_mean(1 - float(np.median(np.sum(time_of_day[:, 1:] ** 2, axis=1))), counts)
    effect = min(float(np.linalg.norm(time_of_day[-1, 1:] - np.median(time_of_day[:-1, 1:], axis=0))), 1)
    measures = {"mean hour": hours}
    yield Aspect("values", (name,), time_of_day[:, 1:], noise, measures, floor=_TIME_OF_DAY_FLOOR, effect=effect)


def _phase_aspects(batches: Sequence[Summary], name: str, every: str) -> Iterator[Aspect]:
    """Yield the aspects for when in their period the rows came, and for a load that stopped early or began late."""
    summaries = [batch.get("phases", ColumnSummary(n=0)) for batch in batches]
    times = _Times(summaries)
    if np.count_nonzero(times.counts) < 4 or not times.counts[-1]:
        return
    length = PERIOD_SECONDS[every]
    unit, seconds = {"hour": ("minute", 60), "day": ("hour", HOUR)}.get(every, ("day", DAY))
    if length > DAY:
        yield from _time_of_day_aspects(name, summaries, times.counts)
    slack, suffix = HOUR / length * (every != "hour"), f" {unit} of the {every}"
    yield replace(times.distribution("freshness", name, slack, seconds / length, suffix), weight=WHOLE_BATCH_WEIGHT / 2)
    after_last = 1 - times.share_before(np.nan_to_num(times.greatest) + slack, True)
    before_first = times.share_before(np.nan_to_num(times.least) - slack, False)
    for label, shares, ends in (("last", after_last, times.greatest), ("first", before_first, times.least)):
        aspect = share_aspect("freshness", (name,), "", shares, times.counts, one_sided=True)
        measures = {label + suffix: ends * length / seconds}
        yield replace(aspect, measures=measures, shares=False, weight=WHOLE_BATCH_WEIGHT / 2 if label == "last" else 1)


def _date_aspects(name: str, summaries: Sequence[ColumnSummary], starts: Array | None) -> Iterator[Aspect]:
    """Yield the aspects of a column of dates. `starts` has the start of each batch's period, if all are dated."""
    fixed = _Times(summaries)
    if np.count_nonzero(fixed.counts) < 4 or not fixed.counts[-1]:
        return
    medians = fixed.quantiles(0.5)
    spread = float(quantile(fixed.quantiles(0.75) - fixed.quantiles(0.25), 0.5))

    def variation(values: Array) -> float:
        return float(quantile(np.abs(values[:-1] - quantile(values[:-1], 0.5)), 0.5))

    # Some dates move with the batch, as a day of delivery does. Others stay where they are, as birthdays do.
    if starts is not None and variation(medians - starts) < variation(medians):
        times, suffix = _Times(summaries, starts), " in days from the batch's start"
    elif starts is None and variation(medians) > spread / 2:
        times, suffix = _Times(summaries, np.nan_to_num(medians)), " in days from the batch's median"
        days = np.nan_to_num(medians)[:, None] / DAY
        year = {"median year": 1970 + medians / DAY / 365.2425}
        noise = variance_of_mean((spread / DAY) ** 2, fixed.counts)
        yield Aspect("freshness", (name,), -days, noise, year, floor=_DAYS_FLOOR, one_sided=True, effect=1.0)
    else:
        centre = quantile(medians[:-1], 0.5)
        times, suffix = _Times(summaries, centre), " in days from the usual median"
    yield times.distribution("values", name, HOUR, DAY, suffix)
    median = float(quantile(times.quantiles(0.5), 0.5)) / DAY
    yield from extreme_aspects(
        name, times.least / DAY, times.greatest / DAY, median, max(spread / DAY, _DAYS_FLOOR), times.counts, suffix
    )

    yield from _time_of_day_aspects(name, summaries, times.counts)


def time_aspects(
    batches: Sequence[Summary],
    specs: Mapping[str, ColumnSpec],
    batch: str | None,
    every: str | None,
    starts: Array | None,
) -> Iterator[Aspect]:
    """Yield the aspects of the column `batch` if it cuts the table by `every`, and those of other dates."""
    if batch and every:
        yield from _phase_aspects(batches, batch, every)
    for name in (name for name, spec in specs.items() if holds_dates(spec)):
        yield from _date_aspects(name, [summary["columns"][name] for summary in batches], starts)
