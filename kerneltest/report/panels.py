"""Panels that several plots share, for columns of any kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, EMBEDDING, NUMBER, TEXT, Array, Column
from kerneltest.report import words
from kerneltest.result import Result

BLUE, RED, GREY = "#2b6cb0", "#c53030", "#7b8794"
# More labels than this overlap.
_MOST_TICKS = 15
# A column, or a name with numbers.
Axis = Column | tuple[str, Array]


def label(text: str, most: int = 40) -> str:
    shown = words.visible(text)
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def _column(axis: Axis) -> Column:
    return axis if isinstance(axis, Column) else Column(axis[0], NUMBER, axis[1])


def positions(column: Column, values: Array | None = None) -> Array:
    """Where values go on an axis: a text by its length, an embedding by its first coordinate."""
    values = column.values if values is None else values
    if column.kind == TEXT:
        return np.array([len(text) for text in values], float)
    if column.kind == CATEGORY:
        return np.where(values < 0, np.nan, values)
    return values[:, 0] if column.kind == EMBEDDING else values


def correlation(one: Array, other: Array) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


def most_related(columns: Sequence[Column], witness: Array) -> Column:
    """The column along which the witness is smoothest."""
    return min(columns, key=lambda c: np.mean(np.diff(witness[np.argsort(positions(c), kind="stable")]) ** 2))


def _name_axis(axis: Any, column: Column) -> None:
    axis.set_label_text(label(column.name) + {TEXT: " (length)", EMBEDDING: " (first coordinate)"}.get(column.kind, ""))
    slant = {"rotation": 30, "ha": "right"} if axis.axis_name == "x" else {}
    if column.kind == CATEGORY and len(column.labels) <= _MOST_TICKS:
        axis.set_ticks(range(len(column.labels)), [label(text, 14) for text in column.labels], **slant)
    elif column.kind == DATE and not column.missing().all():
        ticks = np.linspace(np.nanmin(column.values), np.nanmax(column.values), 4)
        axis.set_ticks(ticks, [str(column.shown(tick))[:16] for tick in ticks], **slant)


def name_axes(axes: Any, x: Column, y: Column) -> None:
    _name_axis(axes.xaxis, x)
    _name_axis(axes.yaxis, y)


def scatter(axes: Any, x: Axis, y: Axis, colour: Any, title: str) -> None:
    columns, rng = (_column(x), _column(y)), np.random.default_rng(0)
    places = [positions(c) + (rng.uniform(-0.25, 0.25, len(c.values)) if c.kind == CATEGORY else 0) for c in columns]
    axes.scatter(*places, 9 if len(places[0]) < 1000 else 4, colour, alpha=0.6, linewidths=0, rasterized=True)
    name_axes(axes, *columns)
    axes.set_title(title)


def heat(axes: Any, grids: Sequence[Array], values: Array, meaning: str) -> None:
    size = float(np.abs(values).max()) or 1.0
    smooth = "gouraud" if min(values.shape) > 30 else "nearest"
    mesh = axes.pcolormesh(*grids, values, cmap="RdBu_r", vmin=-size, vmax=size, shading=smooth, rasterized=True)
    axes.figure.colorbar(mesh, ax=axes, label=meaning, ticks=[0])


def compare(axes: Any, reference: Column, current: Column) -> None:
    present = [positions(column)[~column.missing()] for column in (reference, current)]
    pooled = np.concatenate(present)
    if reference.kind == CATEGORY and len(current.labels) <= 60:
        edges = np.arange(len(current.labels) + 1) - 0.5
    else:
        low, high = np.quantile(pooled, [0.005, 0.995]) if len(pooled) else (0, 0)
        edges = np.linspace(low, high, 36) if high > low else np.array([low - 0.5, low + 0.5])
        if not (pooled % 1).any():
            width = max(1, round((high - low) / 30))
            edges = np.arange(np.floor(low) - 0.5, high + width, width)
    for values, column, name, colour in zip(present, (reference, current), ("reference", "current"), (BLUE, RED)):
        axes.stairs(
            np.histogram(values, edges)[0] / len(column.values),
            edges,
            color=colour,
            label=name,
            fill=True,
            alpha=0.45,
        )
    _name_axis(axes.xaxis, current)
    axes.set_ylabel("share of rows")
    axes.legend(frameon=False)


def null(axes: Any, result: Result) -> None:
    draws = result.null_distribution
    values = np.append(draws, [result.statistic, result.threshold])
    low, high = float(values.min()), float(values.max())
    if len(draws) and low > 0 and high > 20 * np.median(draws):
        # A logarithmic axis, labelled without formulas.
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        edges = np.geomspace(max(low, float(np.median(draws)) / 30), high, 60)
    else:
        edges = np.linspace(low, high if high > low else low + 1, 50)
        axes.locator_params(axis="x", nbins=4)
    axes.stairs(np.histogram(draws, edges)[0], edges, color=GREY, fill=True, label="if the null held")
    axes.axvline(result.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    axes.axvline(result.statistic, color=RED, linewidth=2, label="observed")
    axes.set(title="Null distribution", xlabel="statistic", yticks=[])
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    axes.legend(fontsize=8, loc="upper center", framealpha=1)
