"""The job that runs `graph`: read the graph, match its nodes to columns, and test it."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import networkx as nx

from kerneltest.data.parallel import Mapper
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.io.source import Source
from kerneltest.methods.graph import GraphSettings, is_file
from kerneltest.methods.graph.details import GraphResults
from kerneltest.methods.graph.edges import read_graph, require_acyclic
from kerneltest.methods.graph.run import judge_graph
from kerneltest.methods.job import BaseJob
from kerneltest.methods.scan.job import load_pairs
from kerneltest.support.errors import InputError, listing


def _with_hint(name: str, columns: Sequence[str]) -> str:
    """Return a node's name, with the column that it may be a misspelling of."""
    return name + "".join(f" (did you mean {close}?)" for close in get_close_matches(name, columns, 1, 0.7))


class Job(BaseJob):
    @property
    def _edges(self) -> Any:
        return self.request.settings(GraphSettings).edges

    def validate(self) -> None:
        super().validate()
        read_graph(self._edges)

    def input_files(self, tables: Sequence[Any]) -> list[Any]:
        return [*super().input_files(tables), *[self._edges] * is_file(self._edges)]

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> GraphResults:
        request, source, graph = self.request, sources[0], read_graph(self._edges)
        names = [node for node in graph if isinstance(node, str)]
        columns = {name: source.column(name) for name in names if source.find(name)}
        unused = [name for name in source.names if name not in columns.values()]
        absent = [name for name in names if name not in columns]
        missing = listing([_with_hint(name, unused) for name in absent], 12)
        if len(set(columns.values())) < 2:
            raise InputError(
                f"the graph needs two nodes that are columns. {f'The table lacks {missing}.' * bool(absent)}"
            )
        # Two spellings of one column become one node, which may close a cycle.
        require_acyclic(graph := nx.relabel_nodes(graph, columns))
        declared = self.declared_layout(source)
        data, kept = load_pairs(source, {"x": sorted(set(columns.values()))}, declared, request.reading, mapper)
        check_settings_fit(data, request.features)
        if absent:
            note = f"Taken for unobserved, as the table has no such column: {missing}."
            data = replace(data, notes=[*data.notes, note])
        return judge_graph(data, graph, kept["x"], features=request.features, null=request.null, declared=declared)
