"""What a test against a baseline reports beside its verdict."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from kerneltest.data.columns import Array
from kerneltest.result import Details, Result, Results


class HistorySubtest(TypedDict):
    kind: str
    pvalue: float
    pvalue_adjusted: float
    effect: float
    changed: bool
    # In words, as in "median 872 → 1,403; usually 820 to 944".
    summary: str
    # 1 is as far from its nearest batches as nine in ten were.
    score: NotRequired[float]
    column: NotRequired[str]
    columns: NotRequired[list[str]]
    # The `measure`'s `value`, and for the history its `low` and `high` too. For a change of schema, the `type`.
    reference: dict[str, float | str]
    current: dict[str, float | str]


class HistoryDetails(Details):
    batches: int
    n_reference: int
    n_current: int
    subtests: list[HistorySubtest]
    added: list[str]
    lost: list[str]
    retyped: list[dict[str, str]]
    left_out: dict[str, str]
    new_categories: dict[str, list[str]]


@dataclass(frozen=True)
class HistoryPicture:
    batches: list[str]
    # The most unusual measures, for each batch. The new one is last.
    measures: dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class BatchResult(Result[HistoryDetails]):
    batch: str


class Injection(TypedDict):
    fault: str
    description: str
    tried: int
    caught: int
    # The columns in which it went unnoticed, with how often.
    missed: dict[str, int]


@dataclass(frozen=True)
class Backtest(Results):
    """One result for each batch that was judged."""

    injected: list[Injection] = field(default_factory=list)
