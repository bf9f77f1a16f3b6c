"""The plots of `backtest`: a timeline of the batches' scores, and the main change behind each of the worst alarms."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from kerneltest.methods.backtest.details import Backtest
from kerneltest.methods.baseline.plots import batch_axis, measure_panels
from kerneltest.methods.drift import findings
from kerneltest.methods.drift.details import DRAWN_FINDINGS
from kerneltest.report.blocks import Panel
from kerneltest.report.plots.axes import BLUE, GREY, RED, is_wide, label, legend, logarithmic

# Smaller p-values are drawn as this one, so that a broken rule does not flatten the rest.
_LEAST_PVALUE = 1e-6


def _draw_timeline(results: Backtest, axes: Any) -> None:
    """Draw how unusual each batch was, as 1 / p on a logarithmic axis, and name the highest alarms that have room."""
    scores = 1 / np.maximum([result.pvalue for result in results], _LEAST_PVALUE)
    axes.plot(scores, ".", color=GREY, label="batch")
    axes.axhline(1 / results[0].alpha, color=BLUE, linewidth=1, label="threshold")
    alarms = [index for index, result in enumerate(results) if result.reject]
    axes.plot(alarms, scores[alarms], "D", color=RED, markersize=5, label="alarm")
    named: list[int] = []
    # Two named alarms must lie more than this many batches apart, so that their texts do not overlap.
    room = len(results) / (8 if is_wide(axes) else 2.5)
    for index in sorted(alarms, key=lambda index: -scores[index]):
        if all(abs(index - other) > room for other in named):
            reason = results[index].details["subtests"][0]
            text = f"{label(results[index].batch, 16)}\n{label(findings.subject(reason) or reason['kind'], 16)}"
            side = "center"
            if index < room / 3:
                side = "left"
            elif index > len(results) - room / 3:
                side = "right"
            axes.annotate(text, (index, scores[index]), (0, 6), textcoords="offset points", ha=side, fontsize=8)
            named.append(index)
    # The top leaves room for the names.
    axes.set(ylabel="one batch in so many is this unusual", ylim=(0.7, max(scores.max(), 1 / results[0].alpha) ** 1.25))
    logarithmic(axes.yaxis)
    batch_axis(axes, [result.batch for result in results])
    legend(axes)


def panels(results: Backtest) -> Iterator[Panel]:
    yield Panel("How unusual each batch was, beside the ones before it", partial(_draw_timeline, results), wide=True)
    alarms = (index for index, result in enumerate(results) if result.reject)
    worst = sorted(alarms, key=lambda index: results[index].pvalue)[:DRAWN_FINDINGS]
    for index in sorted(worst):
        result = results[index]
        # A broken rule has no measure to draw.
        if any(subtest["changed"] for subtest, _ in result.picture.measures):
            yield from islice(measure_panels(result, result.picture, f"{result.batch}, "), 1)
