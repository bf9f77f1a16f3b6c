"""Panels for `indep`, `fsic`, `interaction` and `scan`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import CATEGORY, Array, Column
from kerneltest.methods.fsic.details import LocationPicture
from kerneltest.methods.indep.details import PairPicture, WitnessPicture
from kerneltest.methods.interaction.details import InteractionPicture
from kerneltest.report import words
from kerneltest.report.plots.axes import (
    BLUE,
    RED,
    Panel,
    correlation,
    heat,
    is_wide,
    label,
    legend,
    name_axes,
    null_panel,
    positions,
    scatter,
)
from kerneltest.result import INCONCLUSIVE, REJECTED, Result, Results

# Columns that a heat map can name, across a page and on a phone; and pairs that get a panel of their own.
_WIDE_MAP, _NARROW_MAP, _DRAWN_PAIRS = 30, 14, 6
_MARKS = {REJECTED: ("o", "related"), INCONCLUSIVE: ("X", "inconclusive")}


def _data(x: Column, y: Column, title: str = "") -> Panel:
    # Labels read better down the side.
    x, y = (y, x) if x.kind == CATEGORY and y.kind != CATEGORY else (x, y)
    return Panel(title or f"{y.name} against {x.name}", partial(scatter, x=x, y=y))


def _most_related(columns: Sequence[Column], witness: Array) -> Column:
    """The column along which the witness is smoothest."""
    return min(columns, key=lambda c: np.mean(np.diff(witness[np.argsort(positions(c), kind="stable")]) ** 2))


def indep(result: Result, picture: WitnessPicture) -> Iterator[Panel]:
    x, y = _most_related(picture.x, picture.f[:, 0]), _most_related(picture.y, picture.g[:, 0])
    for number, (first, *both) in enumerate(zip((_data(x, y), null_panel(result)), picture.f.T, picture.g.T), 1):
        f, g = zip((f"f{number}(x)", f"g{number}(y)"), both)
        yield first
        for column, witness in ((x, f), (y, g)):
            draw = partial(scatter, x=column, y=witness, colour=BLUE)
            yield Panel(f"Witness {number} of {column.name}", draw, technical=True)
        title = f"Their correlation: {correlation(*both):.2f}"
        yield Panel(title, partial(scatter, x=f, y=g, colour=RED), technical=True)
    if min(picture.f.shape[1], picture.g.shape[1]) < 2:
        yield null_panel(result)


def _locations(picture: LocationPicture, axes: Any) -> None:
    heat(axes, list(map(positions, picture.columns, picture.grids)), picture.witness, "fewer ← rows → more")
    places, strengths = list(map(positions, picture.columns, picture.places)), picture.strengths
    for marker, chosen in (("^", strengths >= 0), ("v", strengths < 0)):
        sizes = 30 + 120 * np.abs(strengths[chosen]) / (np.abs(strengths).max() or 1)
        axes.scatter(places[0][chosen], places[1][chosen], sizes, "white", marker=marker, edgecolors="black")
    name_axes(axes, *picture.columns)


def fsic(result: Result, picture: LocationPicture) -> Iterator[Panel]:
    x, y = picture.columns
    yield Panel(f"{y.name} against {x.name}", partial(scatter, x=x, y=y))
    yield Panel("More rows (▲) and fewer (▼) than if they were unrelated", partial(_locations, picture))
    yield null_panel(result)


def interaction(result: Result, picture: InteractionPicture) -> Iterator[Panel]:
    columns, witnesses, names = picture.columns, picture.witnesses, picture.names
    pairwise = result.details.get("pairwise")
    for index, (i, j) in enumerate([(0, 1), (0, 2), (1, 2)]):
        pvalue = f": p = {words.pvalue(pairwise[index]['pvalue'])}" if pairwise else ""
        yield _data(columns[i], columns[j], f"{names[i]} and {names[j]} as a pair{pvalue}")
    rest, others = np.prod(witnesses[2:], axis=0), ", ".join(names[2:])
    split = partial(scatter, x=columns[0], y=columns[1], flagged=rest > 0, names=("one part", "the other"))
    yield Panel(f"{names[0]} and {names[1]}, with the rows parted by {others}", split)
    product = (f"f({names[0]}) · g({names[1]})", witnesses[0] * witnesses[1])
    draw = partial(scatter, x=product, y=(f"witness of {others}", rest), colour=RED)
    yield Panel(f"The interaction: correlation {correlation(product[1], rest):.2f}", draw, technical=True)
    yield null_panel(result)


def pair(result: Result, picture: PairPicture) -> Iterator[Panel]:
    yield _data(picture.x, picture.y)


def _heat_map(results: Results, axes: Any) -> None:
    """The columns of the strongest pairs, as many as can be read."""
    most = _WIDE_MAP if is_wide(axes) else _NARROW_MAP
    xs, ys = (list(dict.fromkeys(getattr(own, side) for own in results)) for side in "xy")
    both = list(dict.fromkeys(name for own in results for name in (own.x, own.y)))
    # Under --y, the columns of one side never meet each other.
    apart = len(both) == len(xs) + len(ys) > 2
    rows, columns = ({name: at for at, name in enumerate(own[:most])} for own in ((xs, ys) if apart else (both, both)))
    effects, cells = np.full((len(rows), len(columns)), np.nan), {own: list[tuple[int, int]]() for own in _MARKS}
    for own in results:
        for row, column in ((own.x, own.y), (own.y, own.x)):
            if row in rows and column in columns:
                effects[rows[row], columns[column]] = own.effect
                cells.get(own.verdict, []).append((columns[column], rows[row]))
    image = axes.imshow(effects, "Reds", vmin=0, vmax=max(results[0].effect, 0.05), aspect="auto")
    axes.figure.colorbar(image, ax=axes, label="effect", aspect=30)
    for verdict, (marker, name) in _MARKS.items():
        if cells[verdict]:
            axes.plot(*zip(*cells[verdict]), marker, color="black", markeredgecolor="white", markersize=8, label=name)
    size = 8 if len(rows) > 8 else 9
    length = 24 if is_wide(axes) else 17
    upright = len(columns) * (min(max(map(len, columns)), length) + 2) > (70 if is_wide(axes) else 22)
    axes.set_xticks(
        range(len(columns)), [label(name, length) for name in columns], rotation=90 * upright, fontsize=size
    )
    axes.set_yticks(range(len(rows)), [label(name, length) for name in rows], fontsize=size)
    if any(cells.values()):
        legend(axes)


def scan(results: Results) -> Iterator[Panel]:
    count = len({name for own in results for name in (own.x, own.y)})
    title = "How strongly each pair is related" + (", among the columns of the strongest" * (count > _NARROW_MAP))
    yield Panel(title, partial(_heat_map, results), wide=count > 8, tall=True)
    for own in [own for own in results if own.reject][:_DRAWN_PAIRS]:
        yield _data(own.picture.x, own.picture.y, f"{own.x} and {own.y}: effect {words.effect(own.effect)}")
