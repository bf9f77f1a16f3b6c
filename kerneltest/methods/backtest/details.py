"""The results of `backtest`, which tests each batch of a table against the batches before it."""

from dataclasses import dataclass, field
from typing import TypedDict

from kerneltest.methods.baseline.details import HistoryDetails
from kerneltest.result import Result, Results


@dataclass(frozen=True, kw_only=True, repr=False)
class BatchResult(Result[HistoryDetails]):
    """The result for one batch, with that batch's name."""

    batch: str


class Injection(TypedDict):
    """How often one kind of fault was put into a batch on purpose, and how often the test caught it."""

    fault: str
    description: str
    tried: int
    caught: int
    # This counts, for each column, the times that the fault went unnoticed there.
    missed: dict[str, int]


@dataclass(frozen=True, repr=False)
class Backtest(Results):
    """One result for each batch that was tested, and with --inject, a record for each kind of fault."""

    injected: list[Injection] = field(default_factory=list)
    # These are the periods that have no rows, although others like them do.
    missing: list[str] = field(default_factory=list)
