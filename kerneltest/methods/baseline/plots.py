"""Plots with batches along the x axis, for `baseline` and for `drift` against a baseline."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from kerneltest.history.baseline import Baseline
from kerneltest.methods.baseline.details import Band, HistoryPicture
from kerneltest.methods.drift import findings
from kerneltest.report.blocks import Panel
from kerneltest.report.plots.axes import BLUE, GREY, RED, in_percent, is_wide, label, legend
from kerneltest.result import Result


def batch_axis(axes: Any, names: Sequence[str]) -> None:
    """Label the x axis with a few batches' names. They keep away from the ends, where a long name would hang over."""
    margin, intervals = (0.08, 5) if is_wide(axes) else (0.12, 2)
    first = max(math.ceil(margin * (len(names) - 1)) - 1, 0)
    # The step is a whole number, since rounding each position could set two ticks side by side.
    step = max(math.ceil((1 - 2 * margin) / intervals * (len(names) - 1)), 1)
    ticks = range(first, len(names), step)
    axes.set_xticks(ticks, ["\n".join(label(part, 12) for part in names[tick].rsplit(" ", 1)) for tick in ticks])


def _draw_measure(batches: Sequence[str], band: Band, colour: str, axes: Any) -> None:
    """Draw one measure in the past batches and in the new one, which is last, over the range that was expected."""
    axes.fill_between(range(len(batches)), band.low, band.high, color=BLUE, alpha=0.2, step="mid", label="expected")
    axes.plot(band.values[:-1], ".-", color=GREY, linewidth=0.6, label="past batches")
    axes.plot(len(batches) - 1, band.values[-1], "D", color=colour, label="this batch")
    if band.shares:
        in_percent(axes.yaxis)
    batch_axis(axes, batches)
    legend(axes)


def measure_panels(result: Result, picture: HistoryPicture, prefix: str = "") -> Iterator[Panel]:
    """Yield a panel for each of the most unusual sub-tests, with `prefix` before its title."""
    for subtest, band in picture.measures:
        colour = RED if subtest["changed"] and result.reject else BLUE
        yield Panel(prefix + findings.change_words(subtest), partial(_draw_measure, picture.batches, band, colour))


def _draw_sizes(baseline: Baseline, axes: Any) -> None:
    rows = [summary["rows"] for summary in baseline.batches]
    axes.plot(rows, ".-", color=GREY, linewidth=0.6)
    axes.set(ylabel="rows", ylim=(0, 1.1 * max(rows)))
    batch_axis(axes, [summary["name"] for summary in baseline.batches])


def sizes(baseline: Baseline) -> Iterator[Panel]:
    """Yield the panel for a baseline itself."""
    yield Panel("The rows in each batch", partial(_draw_sizes, baseline), wide=True)
