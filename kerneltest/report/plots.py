"""Pictures of what a test found."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from kerneltest.methods.drift.details import DriftPicture
from kerneltest.methods.fsic.details import LocationPicture
from kerneltest.methods.gof.details import Ranking, SupportPicture
from kerneltest.methods.gof.regions import ColumnPicture
from kerneltest.methods.gof.witness import MisfitPicture
from kerneltest.methods.history.details import Backtest, HistoryPicture
from kerneltest.methods.indep.details import WitnessPicture
from kerneltest.methods.interaction.details import InteractionPicture
from kerneltest.report import panels, words
from kerneltest.report.panels import BLUE, GREY, RED, label
from kerneltest.result import Result, Results

# The style and the warning filters are the whole process's, which two threads would hand back wrong.
_DRAWING = threading.Lock()
# Names are text: no formulas between dollar signs.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "kerneltest",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _indep(figure: Figure, result: Result, picture: WitnessPicture) -> None:
    f, g = picture.f, picture.g
    x, y = panels.most_related(picture.x, f[:, 0]), panels.most_related(picture.y, g[:, 0])
    figure.set_size_inches(12, 6)
    grid = figure.subplots(2, 4)
    panels.scatter(grid[0, 0], x, y, GREY, "The data")
    panels.null(grid[1, 0], result)
    for pair in range(2):
        if pair >= f.shape[1]:
            for axes in grid[pair, 1:]:
                axes.set_axis_off()
            continue
        panels.scatter(grid[pair, 1], x, (f"f{pair + 1}(x)", f[:, pair]), BLUE, f"Witness {pair + 1} of x")
        panels.scatter(grid[pair, 2], y, (f"g{pair + 1}(y)", g[:, pair]), BLUE, f"Witness {pair + 1} of y")
        title = f"Their correlation: {panels.correlation(f[:, pair], g[:, pair]):.2f}"
        panels.scatter(grid[pair, 3], (f"f{pair + 1}(x)", f[:, pair]), (f"g{pair + 1}(y)", g[:, pair]), RED, title)


def _fsic(figure: Figure, result: Result, picture: LocationPicture) -> None:
    figure.set_size_inches(12, 4.2)
    data, surface, null = figure.subplots(1, 3, width_ratios=[3, 4, 2.5])
    x, y = picture.columns
    panels.scatter(data, x, y, GREY, "The data")
    grids = list(map(panels.positions, picture.columns, picture.grids))
    panels.heat(surface, grids, picture.witness, "fewer ← rows than independence predicts → more")
    places = list(map(panels.positions, picture.columns, picture.places))
    strengths = picture.strengths
    for marker, chosen in (("^", strengths >= 0), ("v", strengths < 0)):
        sizes = 30 + 120 * np.abs(strengths[chosen]) / (np.abs(strengths).max() or 1)
        surface.scatter(places[0][chosen], places[1][chosen], sizes, "white", marker=marker, edgecolors="black")
    panels.name_axes(surface, x, y)
    surface.set_title("The witness, and the locations (▲ more, ▼ fewer)")
    panels.null(null, result)


def _interaction(figure: Figure, result: Result, picture: InteractionPicture) -> None:
    columns, witnesses, names = picture.columns, picture.witnesses, picture.names
    figure.set_size_inches(11, 6.8)
    grid = figure.subplots(2, 3)
    pairwise = result.details.get("pairwise")
    for index, (i, j) in enumerate([(0, 1), (0, 2), (1, 2)]):
        title = f"As a pair: p = {words.pvalue(pairwise[index]['pvalue'])}" if pairwise else "As a pair"
        panels.scatter(grid[0, index], columns[i], columns[j], GREY, title)
    rest = np.prod(witnesses[2:], axis=0)
    others = label(", ".join(names[2:]))
    panels.scatter(
        grid[1, 0],
        columns[0],
        columns[1],
        np.where(rest > 0, RED, BLUE),
        f"Coloured by the witness of {others}",
    )
    product = (f"f({names[0]}) · g({names[1]})", witnesses[0] * witnesses[1])
    title = f"The interaction: correlation {panels.correlation(product[1], rest):.2f}"
    panels.scatter(grid[1, 1], product, (f"witness of {others}", rest), RED, title)
    panels.null(grid[1, 2], result)


def _support(figure: Figure, result: Result, picture: SupportPicture) -> None:
    figure.set_size_inches(7, 4)
    axes = figure.subplots()
    axes.hist(picture.values, 60, color=GREY)
    for edge in picture.ends:
        axes.axvline(edge, color=RED)
    axes.set(xlabel=label(picture.name), title="The data, and the edges of the model's support")


def _data_and_models(axes: Any, picture: ColumnPicture, title: str) -> None:
    edges, middles = picture.edges, (picture.edges[1:] + picture.edges[:-1]) / 2
    axes.stairs(
        np.histogram(picture.x, edges)[0] / len(picture.x), edges, color=GREY, fill=True, alpha=0.6, label="data"
    )
    for (name, chances), colour, line in zip(
        picture.chances.items(), (RED, BLUE, "black", "#2f855a"), ("-", "--", ":", "-.")
    ):
        style = (
            {"linestyle": "", "marker": "D"}
            if picture.labels
            else {"linestyle": line, "marker": "." * (len(edges) < 25)}
        )
        axes.plot(middles, chances, color=colour, label=label(name), **style)
    if 0 < len(picture.labels) <= 30:
        axes.set_xticks(middles, [label(own, 14) for own in picture.labels], rotation=30, ha="right")
    else:
        axes.locator_params(axis="x", nbins=6)
    axes.set(title=title, xlabel=label(picture.name), ylabel="share of rows")
    axes.legend(frameon=False)


def _calibration(axes: Any, picture: ColumnPicture, n: int, title: str) -> None:
    """How many rows fall in each twentieth of the model."""
    edges, band = 100 * picture.nominal[::5], 2 * np.sqrt(19 / n)
    axes.stairs(20 * np.diff(picture.reached[::5]), edges, color=GREY, fill=True, alpha=0.6)
    axes.axhspan(max(1 - band, 0), 1 + band, color=BLUE, alpha=0.15, linewidth=0)
    axes.axhline(1, color=BLUE, label="a right model, give or take")
    axes.set(title=title, xlabel="each row's percentile under the model", ylabel="rows, over those expected")
    axes.margins(y=0.2)
    axes.legend(frameon=False, loc="upper center")


def _column(figure: Figure, result: Result, picture: ColumnPicture) -> None:
    figure.set_size_inches(13, 4.4)
    first, calibration, null = figure.subplots(1, 3, width_ratios=[3.6, 3.4, 2.4])
    if picture.chances:
        _data_and_models(first, picture, "Data and model")
    else:
        nominal, reached = picture.nominal[50:], picture.reached
        first.plot([0, 100], [0, 100], color=BLUE, linestyle="--", label="a right model")
        first.plot(200 * nominal - 100, 100 * (reached[50:] - reached[50::-1]), color=RED, label="the rows")
        first.set(title="Coverage", xlabel="central interval, %", ylabel="rows inside it, %")
        first.legend(frameon=False)
    _calibration(calibration, picture, result.n, "Calibration")
    panels.null(null, result)


def _gof(figure: Figure, result: Result, picture: MisfitPicture) -> None:
    figure.set_size_inches(13, 4.6)
    data, witness, null = figure.subplots(1, 3, width_ratios=[3.4, 4, 2.4])
    (_gof_line if len(picture.names) == 1 else _gof_plane)(data, witness, picture)
    for number, region in enumerate(result.details["worst_regions"] if result.reject else [], 1):
        place = list(region["at"].values())
        height = place[1] if len(place) > 1 else np.interp(place[0], picture.axes[0], picture.excess)
        badge = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.85}
        witness.annotate(str(number), (place[0], height), ha="center", va="center", bbox=badge)
    panels.null(null, result)


def _gof_line(data: Any, witness: Any, picture: MisfitPicture) -> None:
    axis, excess = picture.axes[0], picture.excess
    edges = np.linspace(axis[0], axis[-1], int(np.clip(2 * len(picture.x) ** 0.4, 12, 70)))
    for values, name, style in (
        (picture.x, "data", {"color": GREY, "fill": True}),
        (picture.drawn, "model", {"color": RED, "lw": 2}),
    ):
        if values is not None:
            counts = np.histogram(values, edges)[0]
            data.stairs(counts / len(values) / np.diff(edges), edges, label=name, **style)
    data.legend(frameon=False)
    data.set(title="Data and model", xlabel=label(picture.names[0]), ylabel="density")
    witness.fill_between(axis, np.maximum(excess, 0), color=RED, alpha=0.6, lw=0, label="too many rows")
    witness.fill_between(axis, np.minimum(excess, 0), color=BLUE, alpha=0.6, lw=0, label="too few rows")
    witness.plot(
        axis,
        picture.norm * np.abs(excess).max() / (picture.norm.max() or 1),
        "k:",
        label="witness norm",
    )
    witness.legend(frameon=False)
    witness.set(title="Where the model is wrong", xlabel=label(picture.names[0]), yticks=[0])


def _gof_plane(data: Any, witness: Any, picture: MisfitPicture) -> None:
    axes, names = picture.axes, picture.names
    size = 2 if len(picture.x) > 3000 else 7
    data.scatter(*picture.x.T, size, GREY, linewidths=0, rasterized=True)
    if picture.density is not None and np.ptp(picture.density) > 0:
        density = picture.density.reshape(len(axes[1]), -1)
        data.contour(*axes, density, density.max() * np.array([0.03, 0.1, 0.25, 0.5, 0.8]), colors=RED, linewidths=1)
    data.set_title("Data" if picture.density is None else "Data, and the model's contours")
    panels.heat(witness, axes, picture.excess.reshape(len(axes[1]), -1), "too few ← rows → too many")
    witness.set_title("Where the model is wrong")
    for panel in (data, witness):
        panel.set(xlabel=label(names[0]), ylabel=label(names[1]), xlim=axes[0][[0, -1]], ylim=axes[1][[0, -1]])
        panel.locator_params(nbins=5)


def _drift(figure: Figure, result: Result, picture: DriftPicture) -> None:
    figure.set_size_inches(12, 6.6)
    grid = figure.subplots(2, 3)
    ranked = result.details["subtests"][:12][::-1]
    names = [
        (words.subject(test) or "all columns") + f" ({test['kind']})" * (test["kind"] not in ("pair", "values"))
        for test in ranked
    ]
    colours = [RED if test["changed"] else GREY for test in ranked]
    grid[0, 0].barh(range(len(ranked)), [test["effect"] for test in ranked], color=colours)
    grid[0, 0].set_yticks(range(len(ranked)), map(label, names))
    grid[0, 0].set(title="What changed (red)", xlabel="effect")
    columns = picture.columns
    if len(columns) > 1:
        for table, colour in enumerate((BLUE, RED)):
            panels.scatter(grid[0, 1], columns[0][table], columns[1][table], colour, "Reference (blue), current (red)")
    else:
        grid[0, 1].set_axis_off()
    panels.null(grid[0, 2], result)
    for index, axes in enumerate(grid[1]):
        if index < len(columns):
            panels.compare(axes, *columns[index])
        else:
            axes.set_axis_off()


def _scan(figure: Figure, results: Results) -> None:
    """The columns of the strongest pairs, as many as can be read."""
    names = list(dict.fromkeys(name for pair in results for name in (pair.x, pair.y)))[:40]
    place = {name: index for index, name in enumerate(names)}
    effects = np.full((len(names), len(names)), np.nan)
    side = max(5, 2.5 + 0.3 * len(names))
    figure.set_size_inches(side + 1.2, side)
    axes = figure.subplots()
    for pair in results:
        if pair.x in place and pair.y in place:
            cells = [place[pair.x], place[pair.y]]
            effects[cells, cells[::-1]] = pair.effect
            if pair.reject:
                axes.plot(cells, cells[::-1], "o", color="black", markeredgecolor="white", markersize=5)
    figure.colorbar(axes.imshow(effects, "Reds", vmin=0, vmax=max(results[0].effect, 0.05)), label="effect", shrink=0.7)
    axes.set_xticks(range(len(names)), map(label, names), rotation=60, ha="right")
    axes.set_yticks(range(len(names)), map(label, names))
    axes.set_title("Dependence between columns (dots: rejected)")


def _batch_axis(axes: Any, names: Sequence[str]) -> None:
    ticks = np.unique(np.linspace(0, len(names) - 1, 6).round().astype(int))
    axes.set_xticks(ticks, [label(names[tick], 16) for tick in ticks], rotation=25, ha="right")


def _history(figure: Figure, result: Result, picture: HistoryPicture) -> None:
    count = max(len(picture.measures), 1)
    figure.set_size_inches(12, 3.5 if count <= 3 else 6.5)
    grid = figure.subplots(-(-count // 3), min(count, 3), squeeze=False).ravel()
    for axes, (name, values) in zip(grid, picture.measures.items()):
        axes.plot(values[:-1], ".-", color=GREY, linewidth=0.6)
        axes.plot(len(values) - 1, values[-1], "D", color=RED if result.reject and result.threshold else BLUE)
        axes.set_title(label(name, 50))
        _batch_axis(axes, picture.batches)
    for axes in grid[len(picture.measures) :]:
        axes.set_axis_off()


def _timeline(figure: Figure, results: Backtest) -> None:
    figure.set_size_inches(12, 4.5)
    axes = figure.subplots()
    scores = np.maximum([own.statistic for own in results], 0.3)
    axes.semilogy(scores, ".", color=GREY, label="batch")
    axes.plot([own.threshold for own in results], color=BLUE, linewidth=1, label="threshold")
    alarms = [index for index, own in enumerate(results) if own.reject]
    axes.plot(alarms, scores[alarms], "D", color=RED, markersize=5, label="alarm")
    named: list[int] = []
    for index in sorted(alarms, key=lambda index: -scores[index]):
        # Names need room.
        if all(abs(index - other) > len(results) / 12 for other in named):
            reason = results[index].details["subtests"][0]
            text = f"{label(results[index].batch, 16)}\n{label(words.subject(reason) or reason['kind'], 20)}"
            axes.annotate(text, (index, scores[index]), (0, 6), textcoords="offset points", ha="center", fontsize=8)
            named.append(index)
    axes.margins(y=0.2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.set_ylabel("how unusual (1 is ordinary)")
    axes.set_title(f"{len(alarms):,} alarms in {len(results):,} batches")
    figure.legend(loc="outside right upper")
    _batch_axis(axes, [own.batch for own in results])


def _null_only(figure: Figure, result: Result, picture: None) -> None:
    panels.null(figure.subplots(), result)


_DRAW: dict[type, Callable[[Figure, Result, Any], None]] = {
    WitnessPicture: _indep,
    LocationPicture: _fsic,
    InteractionPicture: _interaction,
    SupportPicture: _support,
    MisfitPicture: _gof,
    ColumnPicture: _column,
    DriftPicture: _drift,
    HistoryPicture: _history,
}


def render(result: Result | Results, file_type: str) -> bytes:
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        if isinstance(result, Backtest):
            _timeline(figure, result)
        elif isinstance(result, Ranking):
            figure.set_size_inches(11, 4.4)
            data, calibration = figure.subplots(1, 2, width_ratios=[3, 2])
            _data_and_models(data, result.picture, "The data, and the leading models")
            _calibration(calibration, result.picture, result[0].n, f"Calibration of {label(result[0].details['spec'])}")
        elif isinstance(result, Results):
            _scan(figure, result)
        else:
            _DRAW.get(type(result.picture), _null_only)(figure, result, result.picture)
            numbers = f"p = {words.pvalue(result.pvalue)}, effect {words.effect(result.effect)}"
            outcome = f"{result.verdict.replace('-', ' ').capitalize()}: {numbers}"
            figure.suptitle(
                textwrap.fill(words.visible(f"Null: {result.null_hypothesis}. {outcome}"), 130), weight="bold"
            )
        content = io.BytesIO()
        figure.savefig(content, format=file_type, dpi=110, metadata={"Date": None} if file_type == "svg" else None)
    return content.getvalue()
