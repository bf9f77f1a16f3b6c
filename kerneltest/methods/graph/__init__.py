"""The `graph` command, which tests each independence that a causal graph implies."""

import os
import re
from dataclasses import dataclass
from typing import Any

from kerneltest.commands import Command
from kerneltest.settings import Settings, option


@dataclass(frozen=True)
class GraphSettings(Settings):
    # This is a path, the graph's text, or in Python a list of pairs or a DiGraph.
    edges: str | None = option(
        None, lambda edges: edges, "FILE", "The graph: lines such as a -> b, or DOT or dagitty's edges."
    )


def is_file(edges: Any) -> bool:
    """Whether the value of --edges names a file, and is not the graph itself."""
    return isinstance(edges, os.PathLike) or (isinstance(edges, str) and not re.search("->|<-|→|←", edges))


COMMAND = Command(
    "graph",
    """Does this causal graph hold?

    Tests each independence that the graph implies, and names the edges that would mend it.""",
    "sample_data/loans.csv --edges sample_data/loans_graph.txt",
    [],
    settings=[GraphSettings],
    without=("save_model", "save", "lag", "exact", "null"),
    place_in_help=7,
)
