"""What `scan` returns for each pair."""

from dataclasses import dataclass

from kerneltest.data.columns import Column
from kerneltest.designs.lags import Lag
from kerneltest.result import Details, Result


class PairDetails(Details, total=False):
    """The details of one pair. Spearman's correlation is given for two numbers, except with --given."""

    spearman: float
    # With --lag, these are the strongest lag, and the test at each.
    lag: int
    lags: list[Lag]
    # With --select, this says whether x was chosen. One that is related to y but adds nothing names the chosen column
    # that is most like it.
    selected: bool
    covered_by: str


@dataclass(frozen=True, kw_only=True, repr=False)
class PairResult(Result[PairDetails]):
    """The test of one pair of columns. Its verdict follows the p-value adjusted for the false discovery rate."""

    x: str
    y: str
    pvalue_adjusted: float


@dataclass(frozen=True)
class PairPicture:
    """A sample of a pair's two columns, for its plot."""

    x: Column
    y: Column
