"""Null distributions for several two-sample sub-tests at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.core.columns import SOURCE, Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import MOST_STRAIN, evidence, resampled, shifts
from kerneltest.core.pairing import SHIFT_ROWS, Pairing, joined
from kerneltest.core.pvalues import Cautious, Decision, Evidence, Resampled
from kerneltest.core.serial import KeyRanges
from kerneltest.core.sums import Units
from kerneltest.errors import InputError
from kerneltest.options import Options

_MOST_CLUSTERS = 1024
_STRETCHES = 64


@dataclass(frozen=True)
class _PerTable:
    """Each table cut on its own, so that a small batch has as many stretches as a large reference."""

    ranges: Sequence[KeyRanges]

    def __call__(self, rows: Rows) -> Array:
        first, second = self.ranges
        return np.where(rows[SOURCE].values, len(first.starts) + 1 + second(rows), first(rows))


def table_units(pooled: Dataset, tables: Sequence[Dataset], serial: bool, options: Options) -> Units | None:
    if options.row_mode == "clusters":
        keys = [np.unique(table.sample.key()) for table in tables]
        if len(np.intersect1d(*keys)):
            return KeyRanges.fit(pooled.sample, _MOST_CLUSTERS)
        most = min(_MOST_CLUSTERS / max(map(len, keys)), 1)
        return _PerTable(
            [KeyRanges.fit(t.sample, max(1, int(most * len(own)))) for t, own in zip(tables, keys)]
        )
    shiftable = pooled.whole and 2 / options.level <= pooled.n <= SHIFT_ROWS
    if options.null == "bootstrap" or ((serial or options.row_mode == "series") and not shiftable):
        return _PerTable([KeyRanges.fit(table.sample, _STRETCHES) for table in tables])
    return None


def _current_rows(pairing: Pairing) -> Array:
    """Each unit's rows from the current table, recovered from its sum of the label's contrast."""
    reference, current = pairing.y.views[0][:, 0]
    return np.round((pairing.unit_totals[1][:, 0] - reference * pairing.unit_rows) / (current - reference))


def _relabel_clusters(pairing: Pairing, resamples: int, options: Options) -> Resampled:
    """Whole clusters change table. Unlike sign flips, this can find one odd day among many."""
    rows, in_current = pairing.unit_rows, _current_rows(pairing) > 0
    count, chosen = len(rows), int(in_current.sum())
    fewer = min(chosen, count - chosen)
    arrangements = np.prod((count - np.arange(min(fewer, 20))) / np.arange(1, min(fewer, 20) + 1))
    if (2 if 2 * chosen == count else 1) / arrangements > options.level:
        raise InputError(
            f"{count - chosen} and {chosen} clusters are too few to show anything at level {options.level:.3g}. "
            "Use more clusters in the reference, or a finer --group column."
        )
    labels = (
        np.random.default_rng([options.seed, 8]).permuted(np.tile(in_current, (resamples, 1)), axis=1) * 1.0
    )
    sizes = labels @ rows
    contrast = labels / sizes[:, None] - (1 - labels) / (pairing.n - sizes)[:, None]
    edges = np.cumsum([view.shape[1] for view in pairing.x.views])[:-1]
    totals = np.hsplit(pairing.unit_totals[0], edges)
    draws = np.column_stack([np.sum((contrast @ totals[view]) ** 2, axis=1) for view, _ in pairing.pairs])
    return resampled(pairing, draws, "cluster-permutation")


def _only(whole: Evidence, scales: list[int]) -> Evidence:
    if isinstance(whole, Cautious):
        return Cautious([_only(part, scales) for part in whole.parts])
    return whole.only(scales) if isinstance(whole, Resampled) else whole


@dataclass
class Combined:
    """One p-value for all sub-tests: calibrated on shared resamples, or by Bonferroni's bound on large tables."""

    pairings: Sequence[Pairing]
    shares: Array
    whole: bool
    options: Options
    _each: dict[str, list[Evidence]] = field(default_factory=dict)
    _overall: dict[str, Decision] = field(default_factory=dict)
    _together: dict[str, Resampled] = field(default_factory=dict)

    @property
    def _starts(self) -> Array:
        return np.cumsum([0] + [len(pairing.pairs) for pairing in self.pairings])

    def locate(self, scale: int) -> tuple[int, int]:
        """The sub-test and the view behind a decision's scale."""
        subtest = int(np.searchsorted(self._starts, scale, side="right")) - 1
        return subtest, self.pairings[subtest].pairs[scale - self._starts[subtest]][0]

    def decide(self, mode: str) -> Decision:
        separately = mode == "independent" and (not self.whole or self.options.null == "asymptotic")
        self._overall[mode] = self._by_bonferroni(mode) if separately else self._on_shared_resamples(mode)
        return self._overall[mode]

    def _on_shared_resamples(self, mode: str) -> Decision:
        options, count = self.options, self.options.resample_count()
        pairing = joined(self.pairings, list(self.shares))
        current = _current_rows(pairing)
        # Flips need several units' worth of rows on each side; a short batch is better moved along the series.
        short_batch = min(current.sum(), pairing.n - current.sum()) < pairing.n / 20 and self.whole
        found: Evidence
        if mode == "clusters" and ((current == 0) | (current == pairing.unit_rows)).all():
            found = _relabel_clusters(pairing, count, options)
        elif mode == "series" and short_batch:
            found = shifts(pairing, count, options.seed)
        else:
            permuting = mode == "independent" and options.null == "auto"
            found = evidence(
                pairing, mode, replace(options, null="permutation") if permuting else options, count
            )
        self._each[mode] = [_only(found, list(range(a, b))) for a, b in zip(self._starts, self._starts[1:])]
        if isinstance(found, Resampled):
            self._together[mode] = found
        return found.decide(options.alpha)

    def _by_bonferroni(self, mode: str) -> Decision:
        self._each[mode] = [
            evidence(pairing, mode, self.options, self.options.resample_count(share), MOST_STRAIN / 4)
            for pairing, share in zip(self.pairings, self.shares)
        ]
        decisions = [
            each.decide(self.options.alpha * share) for each, share in zip(self._each[mode], self.shares)
        ]
        best = int(np.argmin([decision.pvalue for decision in decisions] / self.shares))
        pvalue = min(decisions[best].pvalue / self.shares[best], 1.0)
        scale = int(self._starts[best]) + decisions[best].scale
        return replace(decisions[best], pvalue=float(pvalue), scale=scale).agreeing(self.options.alpha)

    def subtest_pvalues(self, mode: str) -> list[tuple[float, float]]:
        """Each sub-test's own p-value, and the one adjusted for all the others."""
        own = [each.decide(self.options.alpha).pvalue for each in self._each[mode]]
        if mode in self._together:
            by_scale = self._together[mode].adjusted()
            adjusted = [by_scale[a:b].min() for a, b in zip(self._starts, self._starts[1:])]
        else:
            adjusted = list(np.clip(own / self.shares, self._overall[mode].pvalue, 1))
        return [(min(one, other), float(other)) for one, other in zip(own, adjusted)]
