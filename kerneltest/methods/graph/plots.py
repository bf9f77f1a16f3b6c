"""The plot of `graph`: causes above their effects, with what the table speaks against in red."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from kerneltest.data.columns import Array
from kerneltest.methods.graph.details import GraphResults
from kerneltest.report.blocks import Panel
from kerneltest.report.plots.axes import is_wide, label, legend

# Each kind of line has a name in the legend, a colour, a dash and an arrow head.
_EDGE = ("in the graph", "0.35", "-", "-|>")
_MEND = ("would mend it", "tab:red", "--", "-|>")
_BROKEN = ("also broken", "tab:orange", ":", "-")
# More broken statements than this would hide the graph.
_DRAWN_STATEMENTS = 12
# A line bends by the first of these shares of its length that keeps it this share of the picture away from other nodes.
_BENDS, _CLEARANCE = (0, 0.12, -0.12, 0.25, -0.25, 0.4, -0.4), 0.06


def _places(graph: nx.DiGraph) -> dict[Any, tuple[float, float]]:
    """Return each node's place. A layer's nodes are spread evenly, in the order of their parents' places."""
    places: dict[Any, tuple[float, float]] = {}
    for depth, layer in enumerate(nx.topological_generations(graph)):
        pulls = {node: np.mean([places[parent][0] for parent in graph.pred[node]] or [0.5]) for node in layer}
        for index, node in enumerate(sorted(layer, key=lambda node: (pulls[node], str(node)))):
            # Layers sway from side to side, and a crowded one up and down, so that lines and names overlap less.
            sway = 0.25 * (depth % 3 - 1)
            places[node] = ((index + 0.5 + sway) / len(layer), -depth - 0.25 * (index % 2) * (len(layer) > 4))
    return places


def _bend(ends: Array, others: Array) -> float:
    """Return the bend of a line between two points that misses the other points best. All are in the axes' shares."""
    along, (start, end) = np.linspace(0, 1, 30)[:, None], ends

    def clearance(bend: float) -> float:
        # This is the quadratic Bézier curve that matplotlib draws.
        control = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        return float(np.linalg.norm(curve[:, None] - others, axis=2).min(initial=_CLEARANCE))

    return max(_BENDS, key=clearance)


def _draw(results: GraphResults, axes: Any) -> None:
    places, boxes = _places(results.graph), {}
    size = 9 if is_wide(axes) and len(places) <= 30 else 7
    for node, place in places.items():
        hidden = not isinstance(node, str) or node in results.unobserved
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.35", "linestyle": "--" if hidden else "-"}
        name = label(node, 18) if isinstance(node, str) else "?"
        boxes[node] = axes.text(*place, name, ha="center", va="center", size=size, bbox=box, zorder=3).get_bbox_patch()
    axes.set(xlim=(0, 1), ylim=(min(y for _, y in places.values()) - 0.4, 0.4))
    # The picture is taken to be wider than high, or as wide if it shares its row.
    shares = {
        node: axes.transLimits.transform(place) * [1.5 if is_wide(axes) else 1, 1] for node, place in places.items()
    }
    mends = [(edge["cause"], edge["effect"]) for edge in results.mends]
    broken = [
        (each.x, each.y) for each in results if each.reject and {(each.x, each.y), (each.y, each.x)}.isdisjoint(mends)
    ]
    for (name, colour, dash, head), edges in (
        (_EDGE, results.graph.edges),
        (_MEND, mends),
        (_BROKEN, broken[:_DRAWN_STATEMENTS]),
    ):
        for start, end in edges:
            others = np.reshape([place for node, place in shares.items() if node not in (start, end)], (-1, 2))
            bend = _bend(np.array([shares[start], shares[end]]), others)
            style = {"arrowstyle": head, "color": colour, "linestyle": dash, "connectionstyle": f"arc3,rad={bend}"}
            axes.annotate(
                "",
                places[end],
                places[start],
                zorder=4,
                arrowprops=style | {"patchA": boxes[start], "patchB": boxes[end]},
            )
        if edges:
            axes.plot([], [], dash, color=colour, label=name)
    axes.set_axis_off()
    if mends:
        legend(axes)


def panels(results: GraphResults) -> Iterator[Panel]:
    title = "The graph, and where the table breaks it" if results.mends else "The graph"
    yield Panel(title, partial(_draw, results), wide=len(results.graph) > 8, tall=True)
