"""Panels with batches along the axis: for `baseline`, `backtest`, and `drift` against a baseline."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.baseline import Baseline
from kerneltest.methods.drift.details import DRAWN_FINDINGS
from kerneltest.methods.history.details import Backtest, HistoryPicture
from kerneltest.report import findings, words
from kerneltest.report.plots.axes import (
    BLUE,
    GREY,
    RED,
    Panel,
    in_percent,
    is_wide,
    label,
    legend,
    logarithmic,
    null_panel,
)
from kerneltest.result import Result


def _batch_axis(axes: Any, names: Sequence[str]) -> None:
    """Inside the ends, where a long name would hang over."""
    margin, gaps = (0.08, 5) if is_wide(axes) else (0.12, 2)
    # An even step, as rounding each place could set two ticks side by side.
    first, step = (math.ceil(own * (len(names) - 1)) for own in (margin, (1 - 2 * margin) / gaps))
    ticks = range(first - (first > 0), len(names), max(step, 1))
    axes.set_xticks(ticks, ["\n".join(label(part, 12) for part in names[tick].rsplit(" ", 1)) for tick in ticks])


def _measure(batches: Sequence[str], values: Array, shares: bool, colour: str, axes: Any) -> None:
    axes.plot(values[:-1], ".-", color=GREY, linewidth=0.6, label="past batches")
    axes.plot(len(values) - 1, values[-1], "D", color=colour, label="this batch")
    if shares:
        in_percent(axes.yaxis)
    _batch_axis(axes, batches)
    legend(axes)


def _measures(result: Result, picture: HistoryPicture, prefix: str = "") -> Iterator[Panel]:
    for subtest, values, shares in picture.measures:
        colour = RED if subtest["changed"] and result.reject else BLUE
        yield Panel(prefix + findings.change(subtest), partial(_measure, picture.batches, values, shares, colour))


def batch(result: Result, picture: HistoryPicture) -> Iterator[Panel]:
    yield from _measures(result, picture)
    if result.threshold:
        yield null_panel(result)


def _timeline(results: Backtest, axes: Any) -> None:
    scores = np.maximum([own.statistic for own in results], 0.3)
    axes.plot(scores, ".", color=GREY, label="batch")
    axes.plot([own.threshold for own in results], color=BLUE, linewidth=1, label="threshold")
    alarms = [index for index, own in enumerate(results) if own.reject]
    axes.plot(alarms, scores[alarms], "D", color=RED, markersize=5, label="alarm")
    named, room = list[int](), len(results) / (8 if is_wide(axes) else 2.5)
    for index in sorted(alarms, key=lambda index: -scores[index]):
        if all(abs(index - other) > room for other in named):
            reason = results[index].details["subtests"][0]
            text = f"{label(results[index].batch, 16)}\n{label(words.subject(reason) or reason['kind'], 16)}"
            side = "left" if index < room / 3 else "right" if index > len(results) - room / 3 else "center"
            axes.annotate(text, (index, scores[index]), (0, 6), textcoords="offset points", ha=side, fontsize=8)
            named.append(index)
    low, high = scores.min(), max(scores.max(), *(own.threshold for own in results))
    axes.set(ylabel="how unusual (1 is ordinary)", ylim=(0.9 * low, 1.1 * high * (high / low) ** 0.22))
    logarithmic(axes.yaxis)
    _batch_axis(axes, [own.batch for own in results])
    legend(axes)


def backtest(results: Backtest) -> Iterator[Panel]:
    yield Panel("How unusual each batch was, beside the ones before it", partial(_timeline, results), wide=True)
    alarms = (index for index, own in enumerate(results) if own.reject)
    worst = sorted(alarms, key=lambda index: results[index].pvalue)[:DRAWN_FINDINGS]
    for own in (results[index] for index in sorted(worst)):
        yield from islice(_measures(own, own.picture, f"{own.batch}, "), 1)


def _sizes(baseline: Baseline, axes: Any) -> None:
    rows = [own["rows"] for own in baseline.batches]
    axes.plot(rows, ".-", color=GREY, linewidth=0.6)
    axes.set(ylabel="rows", ylim=(0, 1.1 * max(rows)))
    _batch_axis(axes, [own["name"] for own in baseline.batches])


def sizes(baseline: Baseline) -> Iterator[Panel]:
    yield Panel("The rows in each batch", partial(_sizes, baseline), wide=True)
