"""The plots of `scan`: a heat map of the pairs' effects, and the data of the strongest pairs."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kerneltest.methods.scan.details import PairResult
from kerneltest.report import words
from kerneltest.report.blocks import Panel
from kerneltest.report.plots.axes import (
    data_panel,
    is_wide,
    label,
    legend,
)
from kerneltest.result import INCONCLUSIVE, REJECTED, Results

# A heat map has room to name this many columns across a page, and this many on a phone.
_WIDE_MAP, _NARROW_MAP = 30, 14
# This many related pairs get a panel of their own.
_DRAWN_PAIRS = 6
# A pair with one of these verdicts gets this marker on the map, and this name in the legend.
_MARKS = {REJECTED: ("o", "related"), INCONCLUSIVE: ("X", "inconclusive")}


def _heat_map(results: Results, axes: Any) -> None:
    """Draw the effects among the columns of the strongest pairs, for as many columns as can be read."""
    most = _WIDE_MAP if is_wide(axes) else _NARROW_MAP
    xs = list(dict.fromkeys(pair.x for pair in results))
    ys = list(dict.fromkeys(pair.y for pair in results))
    both = list(dict.fromkeys(name for pair in results for name in (pair.x, pair.y)))
    # Under --y, the columns of one side never meet each other, so each side gets one axis. Otherwise the map is square.
    two_sides = len(both) == len(xs) + len(ys) and len(both) > 2
    if not two_sides:
        xs = ys = both
    rows = {name: index for index, name in enumerate(xs[:most])}
    columns = {name: index for index, name in enumerate(ys[:most])}
    effects = np.full((len(rows), len(columns)), np.nan)
    cells: dict[str, list[tuple[int, int]]] = {verdict: [] for verdict in _MARKS}
    for pair in results:
        for row, column in ((pair.x, pair.y), (pair.y, pair.x)):
            if row in rows and column in columns:
                effects[rows[row], columns[column]] = pair.effect
                if pair.verdict in cells:
                    cells[pair.verdict].append((columns[column], rows[row]))
    image = axes.imshow(effects, "Reds", vmin=0, vmax=max(results[0].effect, 0.05), aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="effect", aspect=30)
    for verdict, (marker, name) in _MARKS.items():
        if cells[verdict]:
            axes.plot(*zip(*cells[verdict]), marker, color="black", markeredgecolor="white", markersize=8, label=name)
    size = 8 if len(rows) > 8 else 9
    length = 24 if is_wide(axes) else 17
    # The columns' names are turned upright if they would not fit side by side.
    characters = len(columns) * (min(max(map(len, columns)), length) + 2)
    room = 70 if is_wide(axes) else 22
    rotation = 90 if characters > room else 0
    axes.set_xticks(range(len(columns)), [label(name, length) for name in columns], rotation=rotation, fontsize=size)
    axes.set_yticks(range(len(rows)), [label(name, length) for name in rows], fontsize=size)
    if any(cells.values()):
        legend(axes)


def panels(results: Results) -> Iterator[Panel]:
    count = len({name for pair in results for name in (pair.x, pair.y)})
    title = "How strongly each pair is related"
    if count > _NARROW_MAP:
        title += ", among the columns of the strongest"
    yield Panel(title, partial(_heat_map, results), wide=count > 8, tall=True)
    for pair in [pair for pair in results if pair.reject][:_DRAWN_PAIRS]:
        yield data_panel(pair.picture.x, pair.picture.y, f"{pair.x} and {pair.y}: effect {words.effect(pair.effect)}")


def _added_effects(chosen: Sequence[PairResult], axes: Any) -> None:
    axes.barh(range(len(chosen)), [each.effect for each in chosen])
    axes.set_yticks(range(len(chosen)), [label(each.x, 20) for each in chosen])
    axes.invert_yaxis()
    axes.set_xlabel("effect, given the other selected columns")


def selection_panels(chosen: Sequence[PairResult]) -> Iterator[Panel]:
    if chosen:
        yield Panel(f"What each selected column adds about {chosen[0].y}", partial(_added_effects, chosen))
    for pair in chosen[: _DRAWN_PAIRS - 1]:
        yield data_panel(pair.picture.x, pair.picture.y, f"{pair.x} and {pair.y}, ignoring the others")
