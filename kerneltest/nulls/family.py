"""From weighted sub-tests to one valid p-value, and to a verdict that allows for the order of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.nulls.choose import choose_null
from kerneltest.nulls.pvalues import Decision, Null
from kerneltest.result import INCONCLUSIVE, NOT_REJECTED, REJECTED
from kerneltest.settings import NullSettings
from kerneltest.statistics.subtest import Subtest

_EITHER = ("independent", "series")


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    # With `rows` as they were taken for the reported p-value.
    settings: NullSettings
    # Each p-value, if the rows were tested both as independent and as a series.
    by_rows: dict[str, float] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.decision.pvalue <= self.settings.alpha:
            return REJECTED
        return INCONCLUSIVE if min(self.by_rows.values(), default=1.0) <= self.settings.alpha else NOT_REJECTED


def either_way(decide: Callable[[NullSettings], Decision], serial: bool, settings: NullSettings) -> Outcome:
    """Rows that look like a series may only be sorted, so both nulls run and the larger p-value stands."""
    ways = [settings.rows] if settings.rows != "auto" else _EITHER if serial else _EITHER[:1]
    decisions = {rows: decide(replace(settings, rows=rows)) for rows in ways}
    pvalues = {rows: decision.pvalue for rows, decision in decisions.items()}
    rows = max(pvalues, key=pvalues.__getitem__)
    return Outcome(decisions[rows], replace(settings, rows=rows), pvalues if len(ways) > 1 else {})


def weakest(outcomes: Sequence[Outcome]) -> Outcome:
    """For the null that at least one of several holds, the largest p-value stands with no correction."""
    found = max(outcomes, key=lambda outcome: outcome.decision.pvalue)
    ways = _EITHER if any(outcome.by_rows for outcome in outcomes) else ()
    by_rows = {rows: max(outcome.by_rows.get(rows, outcome.decision.pvalue) for outcome in outcomes) for rows in ways}
    return replace(found, by_rows=by_rows)


class Family:
    """The null that all the sub-tests' nulls hold: calibrated on shared resamples, or else by Bonferroni's bound."""

    def __init__(self, subtests: Sequence[Subtest], settings: NullSettings, shares: Sequence[float] = (1,)) -> None:
        self.subtests, self.shares = subtests, np.divide(shares, sum(shares))
        self._starts = np.cumsum([0] + [len(subtest.weights) for subtest in subtests])
        # For each way to take the rows: every sub-test's null, and their p-values allowing for each other.
        self._found: dict[str, tuple[list[Null], Array]] = {}
        self.outcome = either_way(self._decide, any(subtest.serial for subtest in subtests), settings)

    def locate(self, scale: int) -> tuple[int, int]:
        """The sub-test, and its own scale, behind a decision's scale."""
        subtest = int(np.searchsorted(self._starts, scale, side="right")) - 1
        return subtest, scale - int(self._starts[subtest])

    def pvalues(self) -> list[tuple[float, float]]:
        """Each sub-test's own p-value and its adjusted one, under whichever null finds more."""
        outcome = self.outcome
        nulls, adjusted = self._found[
            min(outcome.by_rows, key=outcome.by_rows.__getitem__, default=outcome.settings.rows)
        ]
        return [(min(null.decide(outcome.settings.alpha).pvalue, p), float(p)) for null, p in zip(nulls, adjusted)]

    def _decide(self, settings: NullSettings) -> Decision:
        weights = np.concatenate([subtest.weights * share for subtest, share in zip(self.subtests, self.shares)])
        joined = type(self.subtests[0]).joined(self.subtests, weights, settings)
        if joined is None:
            nulls, adjusted, decision = self._by_bonferroni(settings)
        else:
            null = choose_null(replace(joined, serial=any(subtest.serial for subtest in self.subtests)), settings)
            nulls, decision = [null.only(range(*ends)) for ends in pairwise(self._starts)], null.decide(settings.alpha)
            adjusted = np.minimum.reduceat(null.adjusted(len(weights)), self._starts[:-1])
        self._found[settings.rows] = nulls, np.clip(adjusted, decision.pvalue, 1)
        return decision

    def _by_bonferroni(self, settings: NullSettings) -> tuple[list[Null], Array, Decision]:
        nulls, decisions = [], []
        for subtest, share in zip(self.subtests, self.shares):
            own = replace(settings, share=settings.share * share)
            nulls.append(choose_null(subtest, own))
            decisions.append(nulls[-1].decide(settings.alpha * share))
            if decisions[-1].resamples and isinstance(own.resamples, int):
                own.require_reach(own.resamples)
        adjusted = [decision.pvalue for decision in decisions] / self.shares
        best = int(np.argmin(adjusted))
        scale = int(self._starts[best]) + decisions[best].scale
        overall = replace(decisions[best], pvalue=min(float(adjusted[best]), 1.0), scale=scale)
        return nulls, adjusted, overall.agreeing(settings.alpha)
