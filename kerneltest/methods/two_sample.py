"""Null distributions for several two-sample sub-tests at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from kerneltest.core.columns import SOURCE, Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import MOST_STRAIN, evidence
from kerneltest.core.pairing import Pairing, joined
from kerneltest.core.pvalues import Cautious, Decision, Evidence, Resampled
from kerneltest.core.serial import KeyRanges
from kerneltest.core.shifts import shifts
from kerneltest.core.sums import Units
from kerneltest.errors import InputError
from kerneltest.options import DEFAULT_RESAMPLES, Options

_MOST_CLUSTERS = 1024
_STRETCHES = 64
_JOINED_CELLS = 45_000_000
_TAIL_STRAIN = MOST_STRAIN / 4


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
        if len(np.intersect1d(keys[0], keys[1])):
            return KeyRanges.fit(pooled.sample, _MOST_CLUSTERS)
        most = min(_MOST_CLUSTERS / max(map(len, keys)), 1)
        return _PerTable([KeyRanges.fit(t.sample, max(1, int(most * len(own)))) for t, own in zip(tables, keys)])
    if options.null == "bootstrap" or serial or options.row_mode == "series":
        return _PerTable([KeyRanges.fit(table.sample, _STRETCHES) for table in tables])
    return None


def _current_rows(pairing: Pairing) -> Array:
    """Each unit's rows from the current table, recovered from its sum of the label's contrast."""
    reference, current = pairing.y.views[0][:, 0]
    return np.round((pairing.unit_totals[1][:, 0] - reference * pairing.unit_rows) / (current - reference))


def _relabel_clusters(pairings: Sequence[Pairing], shares: Array, options: Options) -> Resampled:
    """Whole clusters change table. Unlike sign flips, this can find one odd day among many."""
    pairing, resamples = pairings[0], options.resample_count()
    rows, in_current = pairing.unit_rows, _current_rows(pairing) > 0
    count, chosen = len(rows), int(in_current.sum())
    fewer = min(chosen, count - chosen)
    arrangements = np.prod((count - np.arange(min(fewer, 20))) / np.arange(1, min(fewer, 20) + 1))
    if (2 if 2 * chosen == count else 1) / arrangements > options.level:
        raise InputError(
            f"{count - chosen} and {chosen} clusters are too few to show anything at level {options.level:.3g}. "
            "Use more clusters in the reference, or a finer --group column."
        )
    labels = np.random.default_rng([options.seed, 8]).permuted(np.tile(in_current, (resamples, 1)), axis=1) * 1.0
    sizes = labels @ rows
    contrast = labels / sizes[:, None] - (1 - labels) / (pairing.n - sizes)[:, None]
    draws = []
    for own in pairings:
        totals = np.hsplit(own.unit_totals[0], np.cumsum([view.shape[1] for view in own.x.views])[:-1])
        draws += [np.sum((contrast @ totals[view]) ** 2, axis=1) for view, _ in own.pairs]
    return Resampled(
        np.concatenate([own.observed for own in pairings]),
        np.column_stack(draws),
        np.concatenate([own.weights * share for own, share in zip(pairings, shares)]),
        np.concatenate([own.tolerance() for own in pairings]),
        "cluster-permutation",
    )


def _only(whole: Evidence, scales: list[int]) -> Evidence:
    if isinstance(whole, Cautious):
        return Cautious([_only(part, scales) for part in whole.parts])
    return whole.only(scales) if isinstance(whole, Resampled) and len(whole.observed) > scales[-1] else whole


def _adjusted(whole: Evidence, starts: Array) -> Array:
    """Each sub-test's p-value allowing for all the others, as far as resamples tell."""
    if isinstance(whole, Cautious):
        return np.max([_adjusted(part, starts) for part in whole.parts], axis=0)
    if isinstance(whole, Resampled) and len(whole.observed) >= starts[-1]:
        return np.minimum.reduceat(whole.adjusted(), starts[:-1])
    return np.zeros(len(starts) - 1)


@dataclass
class Combined:
    """One p-value for all sub-tests: calibrated on shared resamples, or by Bonferroni's bound on large tables."""

    pairings: Sequence[Pairing]
    shares: Array
    whole: bool
    options: Options
    _each: dict[str, list[Evidence]] = field(default_factory=dict)
    _overall: dict[str, Decision] = field(default_factory=dict)
    _together: dict[str, Evidence] = field(default_factory=dict)

    @property
    def _starts(self) -> Array:
        return np.cumsum([0] + [len(pairing.pairs) for pairing in self.pairings])

    def locate(self, scale: int) -> tuple[int, int]:
        """The sub-test and the view behind a decision's scale."""
        subtest = int(np.searchsorted(self._starts, scale, side="right")) - 1
        return subtest, self.pairings[subtest].pairs[scale - self._starts[subtest]][0]

    def decide(self, mode: str) -> Decision:
        found = self._on_shared_resamples(mode)
        if found is None:
            self._overall[mode] = self._by_bonferroni(mode)
        else:
            self._each[mode] = [_only(found, list(range(a, b))) for a, b in pairwise(self._starts)]
            self._together[mode] = found
            self._overall[mode] = found.decide(self.options.alpha)
        return self._overall[mode]

    def _on_shared_resamples(self, mode: str) -> Evidence | None:
        options, first = self.options, self.pairings[0]
        current = _current_rows(first)
        if mode == "clusters" and ((current == 0) | (current == first.unit_rows)).all():
            return _relabel_clusters(self.pairings, self.shares, options)
        cells = first.x.sampled * sum(view.shape[1] for pairing in self.pairings for view in pairing.x.views)
        if cells > _JOINED_CELLS or (mode == "independent" and (not self.whole or options.null == "asymptotic")):
            return None
        pairing = joined(self.pairings, list(self.shares))
        if mode == "series" and self.whole and first.n * options.level >= 2:
            moved = shifts(pairing, options.resample_count(), options.seed)
            if min(current.sum(), first.n - current.sum()) < first.n / 20:
                # A short batch has too few stretches to flip.
                return moved
            # Shifts alone favour the observed label when the series jumps where the tables meet.
            return Cautious([moved, evidence(pairing, mode, options)])
        permuting = mode == "independent" and options.null == "auto"
        return evidence(pairing, mode, replace(options, null="permutation") if permuting else options)

    def _alone(self, pairing: Pairing, share: float, mode: str) -> Evidence:
        """The many resamples that a small share of the level needs are drawn only if a first look calls for them."""
        options = replace(self.options, level=self.options.level * share)
        if options.resamples == "auto":
            found = evidence(pairing, mode, options, DEFAULT_RESAMPLES, _TAIL_STRAIN)
            decision = found.decide(options.alpha)
            if not decision.resamples or decision.pvalue > max(0.02, 3 * options.level):
                return found
        return evidence(pairing, mode, options, most_strain=_TAIL_STRAIN)

    def _by_bonferroni(self, mode: str) -> Decision:
        self._each[mode] = [self._alone(pairing, share, mode) for pairing, share in zip(self.pairings, self.shares)]
        decisions = [each.decide(self.options.alpha * share) for each, share in zip(self._each[mode], self.shares)]
        best = int(np.argmin([decision.pvalue for decision in decisions] / self.shares))
        pvalue = min(decisions[best].pvalue / self.shares[best], 1.0)
        scale = int(self._starts[best]) + decisions[best].scale
        return replace(decisions[best], pvalue=float(pvalue), scale=scale).agreeing(self.options.alpha)

    def subtest_pvalues(self, mode: str) -> list[tuple[float, float]]:
        """Each sub-test's own p-value, and the one adjusted for all the others."""
        own = [each.decide(self.options.alpha).pvalue for each in self._each[mode]]
        together = self._together.get(mode)
        adjusted = _adjusted(together, self._starts) if together else own / self.shares
        adjusted = np.clip(adjusted, self._overall[mode].pvalue, 1)
        return [(min(one, other), float(other)) for one, other in zip(own, adjusted)]
