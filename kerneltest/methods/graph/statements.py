"""What a causal graph implies by d-separation (Pearl, 1988), and the edges that would end those implications."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import networkx as nx

from kerneltest.methods.graph.details import Mend

# The pairs of this many of the most clearly broken statements are tried as new edges.
_TRIED_PAIRS = 50


class Statement(NamedTuple):
    """The claim that x is independent of y, given some other columns."""

    x: str
    y: str
    given: tuple[str, ...]

    def follows_from(self, graph: nx.DiGraph) -> bool:
        return bool(nx.is_d_separator(graph, self.x, self.y, set(self.given)))


def implied(graph: nx.DiGraph, observed: Collection[str]) -> Iterator[Statement]:
    """Yield a statement for each pair of observed nodes that some observed nodes separate.

    The later node of a pair is independent of the earlier, given its own parents. If one of those is unobserved, a
    minimal separating set takes their place.
    """
    order = [node for node in nx.lexicographical_topological_sort(graph, key=str) if node in observed]
    for x, y in combinations(order, 2):
        if graph.has_edge(x, y):
            continue
        given = set(graph.predecessors(y))
        if not given <= set(observed):
            given = nx.find_minimal_d_separator(graph, x, y, restricted=set(observed) - {x, y})
        if given is not None:
            yield Statement(x, y, tuple(sorted(given)))


def _mended_by(graph: nx.DiGraph, cause: str, effect: str, broken: Sequence[Statement]) -> set[Statement]:
    """Return the statements that would no longer follow with this edge, or none if it would close a cycle."""
    if nx.has_path(graph, effect, cause):
        return set()
    larger = graph.copy()
    larger.add_edge(cause, effect)
    return {statement for statement in broken if not statement.follows_from(larger)}


def mends(graph: nx.DiGraph, broken: Sequence[Statement]) -> Iterator[tuple[Mend, set[Statement]]]:
    """Yield new edges, each with the broken statements that it is the first to mend.

    The edge that mends most is taken each time. Of equals, that whose pair comes first in `broken` is taken.
    """
    pairs = [edge for x, y, _ in broken[:_TRIED_PAIRS] for edge in ((x, y), (y, x))]
    mended = {edge: _mended_by(graph, *edge, broken) for edge in pairs}
    graph, left = graph.copy(), set(broken)
    while allowed := {edge: found & left for edge, found in mended.items() if not nx.has_path(graph, *edge[::-1])}:
        cause, effect = max(allowed, key=lambda edge: len(allowed[edge]))
        if not (found := allowed[cause, effect]):
            return
        yield (
            Mend(cause=cause, effect=effect, mends=len(found), either_direction=allowed.get((effect, cause)) == found),
            found,
        )
        graph.add_edge(cause, effect)
        left -= found
