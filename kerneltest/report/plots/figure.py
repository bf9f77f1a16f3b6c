"""A result's panels as one figure, or each as an image of its own."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from kerneltest.history.baseline import Baseline
from kerneltest.methods.drift.details import DriftPicture
from kerneltest.methods.fsic.details import LocationPicture
from kerneltest.methods.gof.details import Ranking, SupportPicture
from kerneltest.methods.gof.regions import ColumnPicture
from kerneltest.methods.gof.witness import MisfitPicture
from kerneltest.methods.history.details import Backtest, HistoryPicture
from kerneltest.methods.indep.details import PairPicture, WitnessPicture
from kerneltest.methods.interaction.details import InteractionPicture
from kerneltest.methods.outcome import Outcome
from kerneltest.report import findings, words
from kerneltest.report.blocks import Lead
from kerneltest.report.layout import blocks_of
from kerneltest.report.plots import changes, checks, history, models, relations
from kerneltest.report.plots.axes import Panel, legend_lines, null_panel, prepare
from kerneltest.result import PairResult, Result, Results

# The style and the warning filters are the whole process's, which two threads would hand back wrong.
_DRAWING = threading.RLock()
_STYLE: Any = {
    # Names are text: no formulas between dollar signs.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "kerneltest",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.use_mathtext": False,
}
# A panel's inches. At this width its labels are still legible on a phone.
_WIDTH, _HEIGHT, _WIDE = 4.2, 3.1, 9.4
_BY_PICTURE: dict[type, Callable[[Result, Any], Iterator[Panel]]] = {
    WitnessPicture: relations.indep,
    LocationPicture: relations.fsic,
    InteractionPicture: relations.interaction,
    PairPicture: relations.pair,
    # A scan that is one check of a gate.
    Results: lambda _, scanned: relations.scan(scanned),
    SupportPicture: models.support,
    MisfitPicture: models.misfit,
    ColumnPicture: models.column,
    DriftPicture: changes.drift,
    HistoryPicture: history.batch,
}


class _NotebookFigure(Figure):
    """A notebook shows a plain Figure only once pyplot has chosen a backend."""

    def _repr_png_(self) -> bytes:
        return _saved(self, "png")


def panels_of(result: Outcome) -> list[Panel]:
    if isinstance(result, Result):
        draw = _BY_PICTURE.get(type(result.picture))
        return list(draw(result, result.picture)) if draw else [null_panel(result)]
    if isinstance(result, Baseline):
        return list(history.sizes(result))
    if isinstance(result, Backtest):
        return list(history.backtest(result))
    if isinstance(result, Ranking):
        return list(models.ranking(result))
    return list(relations.scan(result) if isinstance(result[0], PairResult) else checks.gate(result))


@contextmanager
def _styled(**more: Any) -> Iterator[None]:
    with _DRAWING, matplotlib.rc_context(_STYLE | more), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _saved(figure: Figure, file_type: str, dpi: int = 110) -> bytes:
    content = io.BytesIO()
    with _styled():
        figure.savefig(content, format=file_type, dpi=dpi, metadata={"Date": None} if file_type == "svg" else None)
    return content.getvalue()


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(words.visible(text), int(10.5 * inches), max_lines=3, placeholder="…")


def _height(panel: Panel, wide: bool) -> float:
    return _HEIGHT * (1 if not panel.tall else 2.1 if wide else 1.3)


def _rows(panels: list[Panel]) -> list[list[Panel]]:
    narrow = [own for own in panels if not own.wide]
    width = 4 if len(narrow) in (7, 8) or len(narrow) > 9 else 2 if len(narrow) == 4 else 3
    return [[own] for own in panels if own.wide] + [narrow[at : at + width] for at in range(0, len(narrow), width)]


def _caption(result: Outcome) -> str:
    lead = next(block.text for block in blocks_of(result) if isinstance(block, Lead))
    return f"{lead} ({findings.figures(result)})" if isinstance(result, Result) else lead


def figure_of(result: Outcome, figure: Any = None) -> Figure:
    rows = _rows(panels_of(result) or [Panel("", lambda axes: axes.set_axis_off())])
    count, heights = max(map(len, rows)), [max(_height(own, own.wide) for own in row) + 0.4 for row in rows]
    with _styled():
        if figure is None:
            width = max(count * _WIDTH, _WIDE if rows[0][0].wide else 5.5)
            figure = _NotebookFigure((width, sum(heights) + 0.4), layout="constrained")
        inches = figure.bbox.width / figure.dpi
        grid = figure.add_gridspec(len(rows), count, height_ratios=heights)
        for at, row in enumerate(rows):
            for place, panel in enumerate(row):
                axes = figure.add_subplot(grid[at, :] if panel.wide else grid[at, place])
                panel.draw(prepare(axes))
                title = _wrapped(panel.title, inches / (1 if panel.wide else count) - 0.3)
                axes.set_title(title, y=1, pad=6 + 13 * legend_lines(axes))
        figure.suptitle(_wrapped(_caption(result), inches * 0.9), weight="bold")
    return figure


def image_of(result: Outcome, file_type: str) -> bytes:
    return _saved(figure_of(result), file_type)


def svg_of(panel: Panel, wide: bool) -> bytes:
    """Without its title. Its text is left to the browser's fonts, which know every script."""
    with _styled(**{"svg.fonttype": "none"}):
        figure = Figure((_WIDE if wide else _WIDTH, _height(panel, wide)), layout="constrained")
        panel.draw(prepare(figure.subplots()))
        return _saved(figure, "svg", 160)
