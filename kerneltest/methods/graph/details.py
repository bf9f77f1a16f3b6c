"""What `graph` returns."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from kerneltest.methods.scan.details import PairResult
from kerneltest.result import Results


class Mend(TypedDict):
    """A new edge, and how many broken statements it would mend beyond the edges before it."""

    cause: str
    effect: str
    mends: int
    # This is true if the opposite edge would mend the same ones.
    either_direction: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class StatementResult(PairResult):
    """The test of one statement: that x is independent of y, given some columns. Its verdict is Holm's."""

    given: list[str]
    # If the statement is broken, this is the edge that would mend it, as its cause and effect.
    mended_by: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False, kw_only=True)
class GraphResults(Results):
    """The tests of a graph's statements, the broken ones first, with one verdict on the whole."""

    verdict: str
    # This is the least adjusted p-value.
    pvalue: float
    mends: list[Mend]
    # These nodes are no columns of the table.
    unobserved: list[str]
    # The plot draws this networkx graph.
    graph: Any = field(compare=False)
