"""Many pairs of columns, each tested for independence, at a false discovery rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, product
from typing import Self

import numpy as np

from kerneltest.data.columns import KEY, Array, Column, Rows
from kerneltest.data.dataset import MIN_ROWS, SAMPLE_ROWS, Dataset, memory_parts
from kerneltest.data.streams import row_uniforms
from kerneltest.errors import InputError, listing
from kerneltest.features.encoder import Encoder, Features
from kerneltest.features.fitting import fit_encoder
from kerneltest.features.scaling import rank_fractions
from kerneltest.methods.outcome import conclude, describe_features
from kerneltest.methods.scales import HSIC_NAMES, HSIC_SCALES, describe_scales
from kerneltest.nulls.choose import FAR_BEYOND
from kerneltest.nulls.family import decide
from kerneltest.nulls.pvalues import benjamini_hochberg
from kerneltest.nulls.stopping import EXCEEDANCES, FEW_RESAMPLES, USUAL_RESAMPLES, next_look
from kerneltest.ordering.notice import EITHER, OrderReader
from kerneltest.ordering.trends import Trend
from kerneltest.ordering.ways import corrected, merged, read_order, taken_as, trend_note
from kerneltest.progress import track
from kerneltest.result import DOUBTED, INCONCLUSIVE, PairDetails, PairResult, Result, Results
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each, measure

# About 16 GB, with each cell's code and rank.
MAX_CELLS = 1_000_000_000
# This many pairs can all afford the usual number of resamples.
_FEW_PAIRS = 20
# Every column's features are held at once, so ranks are binned early and a large table gets few features.
_BINNED_ROWS, _RANK = 2000, 96
# A pair that no resample matches is clear of the cut once this many would be expected at the cut.
_CLEAR = 4
_Pair = tuple[str, str]
# A pair, and the way that its rows are taken.
_Job = tuple[_Pair, str]


@dataclass(frozen=True)
class _Encoded:
    """One column, encoded once."""

    encoder: Encoder
    features: Features
    # Each row's line in the features.
    lines: Array
    # Centred ranks, for Spearman's correlation.
    ranks: Array | None

    @classmethod
    def of(cls, column: Column, settings: FeatureSettings) -> Self:
        present, name = ~column.missing(), column.name
        own = Rows({name: column}, np.arange(len(present))).take(present)
        data = Dataset.of(own, settings.seed)
        encoder = fit_encoder(data, [name], settings, HSIC_NAMES, None if data.whole else _RANK, data.n > _BINNED_ROWS)
        features = encoder(data.sample if data.whole else own)
        lines = np.zeros(len(present), np.int32)
        lines[present] = np.arange(len(own)) if features.codes is None else features.codes
        ranks = None
        if column.numeric:
            ranks = np.zeros(len(present), np.float32)
            ranks[present] = rank_fractions(own[name].values) - 0.5
        if features.codes is not None:
            features = Features(features.matrices, lines)
        elif not data.whole:
            features = Features([matrix.astype(np.float32) for matrix in features.matrices])
        return cls(replace(encoder, fitted=None), features, lines, ranks)

    def __call__(self, rows: Rows) -> Features:
        return self.features.take(self.lines[rows.position] if self.features.codes is None else rows.position)


def _spearman(one: _Encoded, other: _Encoded, both: Array) -> PairDetails:
    if one.ranks is None or other.ranks is None:
        return {}
    # Rows missing in one column leave holes in the other's ranks.
    ranks = [r if both.all() else rank_fractions(r[both]) - 0.5 for r in (one.ranks, other.ranks)]
    spread = math.sqrt(float(ranks[0] @ ranks[0]) * float(ranks[1] @ ranks[1]))
    return {"spearman": float(np.clip(ranks[0] @ ranks[1] / spread, -1, 1))} if spread else {}


class _Scanner:
    def __init__(self, data: Dataset, settings: FeatureSettings) -> None:
        self.settings, self.total = settings, data.n + data.n_dropped
        rows = data.collect()
        self.table = Rows(rows.columns, np.arange(len(rows)))
        self.rows = Rows({KEY: rows[KEY]} if KEY in rows.columns else {}, self.table.position)
        self.uniforms = row_uniforms(self.table.position, settings.seed)
        self.sample = self.table.take(self.uniforms < SAMPLE_ROWS / len(rows))
        self.present = {name: ~column.missing() for name, column in rows.columns.items()}
        self.trend, self.encoded = cache(partial(Trend.fit, self.sample)), cache(self._encoded)
        self.detrended: dict[str, None] = {}

    def _encoded(self, name: str, detrended: bool) -> _Encoded:
        trend = self.trend(name) if detrended else None
        self.detrended |= {name: None} if trend else {}
        return _Encoded.of(trend(self.table) if trend else self.table[name], self.settings)

    def shared_rows(self, pair: _Pair) -> Array:
        return self.present[pair[0]] & self.present[pair[1]]

    def test(self, pair: _Pair, null: NullSettings) -> Result[PairDetails]:
        detrended = null.rows == "series" and all(map(self.trend, pair))
        columns, both = [self.encoded(name, detrended) for name in pair], self.shared_rows(pair)
        rows = self.rows if both.all() else self.rows.take(both)
        fraction = min(1.0, SAMPLE_ROWS / len(rows))
        sample = rows.take(self.uniforms[rows.position] < fraction)
        data = Dataset(memory_parts(rows, 2**20), len(rows), self.total - len(rows), sample, {}, fraction)
        encoders = [column.encoder for column in columns]
        (test,) = measure(data, partial(encode_each, columns), [Hypothesis.of(encoders, HSIC_SCALES)], null)
        decision = decide(test, null)
        strongest = describe_scales(encoders, test)[decision.scale]
        settings = describe_features(self.settings, [strongest["x"], strongest["y"]])
        return conclude(
            "scan",
            data,
            replace(decision, draws=np.empty(0)),
            null,
            method="hsic",
            hypothesis=f"{pair[0]} is independent of {pair[1]}",
            effect=test.effect(),
            settings={**settings, "strongest": strongest, "kinds": {name: self.table[name].kind for name in pair}},
            details=_spearman(self.encoded(pair[0], False), self.encoded(pair[1], False), both),
        )


@dataclass(frozen=True)
class _Look:
    result: Result[PairDetails]
    asked: int
    # The level that it was held to.
    level: float

    def next(self, cut: float) -> int:
        """The resamples for another look, if one could change its verdict at this cut."""
        pvalue, drawn = self.result.pvalue, self.result.settings["resamples"]
        if drawn == self.asked and (count := next_look(pvalue, drawn, cut, _CLEAR / cut)):
            return max(count, USUAL_RESAMPLES)
        # The limit needs more rows for a close call at a strict level, and a short series may not reach one.
        close = FAR_BEYOND * cut < pvalue <= cut if not drawn else drawn < self.asked and cut < pvalue <= 2 / drawn
        return max(self.asked, USUAL_RESAMPLES) if close and cut < self.level / 2 else 0


def _look_at_all(scanner: _Scanner, jobs: Sequence[_Job], null: NullSettings, looks: dict[_Job, _Look]) -> None:
    """A first look at each, then more care only for those whose verdict it could change."""

    def look(job: _Job, count: int, level: float) -> None:
        settings = replace(taken_as(job[1], null), share=level / null.alpha, resamples=count)
        looks[job] = _Look(scanner.test(job[0], settings), count, level)

    strictest, new = replace(null, share=null.share / len(jobs)), [job for job in jobs if job not in looks]
    first = (FEW_RESAMPLES if len(jobs) > _FEW_PAIRS else USUAL_RESAMPLES), null.level
    if isinstance(null.resamples, int):
        strictest.require_reach(null.resamples)
        first = null.resamples, strictest.level
    for job in track(new, "Pairs", len(new)):
        look(job, *first)
    while null.resamples == "auto":
        # The step-up rule's cut, if all the pairs beyond the resamples' reach are real.
        hoped = [0 if _unmeasured(looks[job]) else looks[job].result.pvalue for job in jobs]
        cut = strictest.level * max(int(np.sum(benjamini_hochberg(hoped) <= null.level)), 1)
        wanted = [(job, count) for job in jobs if (count := looks[job].next(cut))]
        if not wanted:
            return
        for job, count in track(wanted, "Close pairs", len(wanted)):
            look(job, count, cut)


def _unmeasured(look: _Look) -> bool:
    return look.result.settings["resamples"] == look.asked and look.result.pvalue <= EXCEEDANCES / (look.asked + 1)


def scan(
    data: Dataset, x: Sequence[str], y: Sequence[str], *, features: FeatureSettings, null: NullSettings
) -> Results:
    """One null for each pair: its columns are independent. Benjamini and Hochberg's rule decides."""
    if data.n * (len(x) + len(y)) > MAX_CELLS:
        raise InputError(f"scan holds its columns in memory, up to {MAX_CELLS:,} cells. Narrow it with --x or --y.")
    scanner, readers = _Scanner(data, features), [OrderReader(data)]
    wanted = list(product(x, y) if y else combinations(x, 2))
    enough = {pair: np.count_nonzero(scanner.shared_rows(pair)) >= MIN_ROWS for pair in wanted}
    orders = {pair: read_order(readers, [[name] for name in pair], null) for pair in wanted if enough[pair]}
    warnings = [*data.notes, *dict.fromkeys(own.note for own in orders.values() if own.note and own.ways != EITHER)]
    if not orders:
        raise InputError(" ".join(["scan needs two columns that can be tested.", *warnings[:3]]))
    if skipped := [" with ".join(pair) for pair in wanted if not enough[pair]]:
        warnings.append(f"Left out, as fewer than {MIN_ROWS} rows have both: {listing(skipped)}.")

    looks: dict[_Job, _Look] = {}
    for way in (0, -1):
        _look_at_all(scanner, [(pair, order.ways[way]) for pair, order in orders.items()], null, looks)
    tested = [merged({rows: looks[pair, rows].result for rows in own.ways}, own.note) for pair, own in orders.items()]
    results = [
        result.extended(PairResult, x=pair[0], y=pair[1], pvalue_adjusted=pvalue)
        for pair, (result, pvalue) in zip(orders, corrected(tested, benjamini_hochberg))
    ]
    results.sort(key=lambda result: -result.effect)
    warnings += [trend_note(list(scanner.detrended))] if scanner.detrended else []
    if doubted := [result for result in results if result.verdict == INCONCLUSIVE]:
        first = doubted[0]
        warnings.append(f"{DOUBTED}{len(doubted):,} of the pairs. For {first.x} and {first.y}, {first.doubt}")
    return Results(results, warnings=warnings)
