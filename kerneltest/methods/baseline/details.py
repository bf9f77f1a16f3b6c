"""What a test against a history reports beside its verdict."""

from dataclasses import dataclass
from typing import NotRequired

from kerneltest.data.columns import Array
from kerneltest.inference.evidence import SMALLEST_P, Evidence, impossible
from kerneltest.methods.drift.details import Description, DriftSubtest, Schema, Segment
from kerneltest.result import Details

# This names the null distribution of every sub-test against a history.
PAST_BATCHES = "past-batches"


class HistoryDetails(Details, Schema):
    """The details of a test against a history. `n_reference` counts the rows of all its past `batches`."""

    # This is the new batch's date or label, if it has one.
    batch: NotRequired[str]
    batches: int
    n_reference: int
    n_current: int
    subtests: list[DriftSubtest]
    segments: list[Segment]
    # These are the rules that were checked. Those that any row broke are among the sub-tests too.
    rules: list[str]


@dataclass(frozen=True)
class Band:
    """One measure, such as a column's median, in every batch, with the range that was expected of it."""

    name: str
    values: Array
    expected: Array
    low: Array
    high: Array
    shares: bool


@dataclass(frozen=True)
class Finding:
    """One sub-test before it is judged: its line in the result, its evidence, and its share of the level."""

    kind: str
    description: Description
    effect: float
    evidence: Evidence
    weight: float
    band: Band | None = None

    @classmethod
    def certain(cls, kind: str, description: Description, statistic: float = 1) -> "Finding":
        """Return a finding that no ordinary batch can give, and that so needs no share of the level."""
        return cls(kind, description, 1.0, impossible(statistic, PAST_BATCHES), 1.0)

    def subtest(self, alpha: float) -> DriftSubtest:
        pvalue = max(self.evidence.pvalue, SMALLEST_P)
        adjusted = min(pvalue / self.weight, 1.0)
        figures = DriftSubtest(
            kind=self.kind, pvalue=pvalue, pvalue_adjusted=adjusted, effect=self.effect, changed=adjusted <= alpha
        )
        return {**figures, **self.description}


@dataclass(frozen=True)
class HistoryPicture:
    """The data for the plots of a test against a history. `batches` names the batches, with the new one last."""

    batches: list[str]
    # These are the most unusual sub-tests that have a measure to draw.
    measures: list[tuple[DriftSubtest, Band]]
