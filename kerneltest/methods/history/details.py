"""What a test against a baseline reports beside its verdict."""

from dataclasses import dataclass, field
from typing import TypedDict

from kerneltest.data.columns import Array
from kerneltest.methods.drift.details import DriftSubtest, Schema, Segment
from kerneltest.result import Details, Result, Results


class HistoryDetails(Details, Schema):
    batches: int
    n_reference: int
    n_current: int
    subtests: list[DriftSubtest]
    segments: list[Segment]


@dataclass(frozen=True)
class HistoryPicture:
    batches: list[str]
    # The most unusual sub-tests, each with its measure in every batch, the new one last, and whether that is a share.
    measures: list[tuple[DriftSubtest, Array, bool]]


@dataclass(frozen=True, kw_only=True, repr=False)
class BatchResult(Result[HistoryDetails]):
    batch: str


class Injection(TypedDict):
    fault: str
    description: str
    tried: int
    caught: int
    # The columns in which it went unnoticed, with how often.
    missed: dict[str, int]


@dataclass(frozen=True, repr=False)
class Backtest(Results):
    """One result for each batch that was judged."""

    injected: list[Injection] = field(default_factory=list)
