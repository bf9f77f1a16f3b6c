"""Many pairs of columns, each tested for independence, at a false discovery rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Self

import numpy as np

from kerneltest.data.columns import KEY, Array, Rows
from kerneltest.data.dataset import MIN_ROWS, SAMPLE_ROWS, Dataset, memory_parts
from kerneltest.data.order import SERIAL_FEATURES, autocorrelated
from kerneltest.data.streams import row_uniforms
from kerneltest.errors import InputError, listing
from kerneltest.features.encoder import Encoder, Features
from kerneltest.features.fitting import fit_encoder
from kerneltest.methods.outcome import conclude, describe_features
from kerneltest.methods.scales import HSIC_NAMES, HSIC_SCALES, describe_scales
from kerneltest.nulls.choose import FAR_BEYOND
from kerneltest.nulls.family import Family
from kerneltest.nulls.pvalues import benjamini_hochberg
from kerneltest.nulls.stopping import EXCEEDANCES, FEW_RESAMPLES, USUAL_RESAMPLES, next_look
from kerneltest.progress import track
from kerneltest.result import PairDetails, PairResult, Result, Results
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


@dataclass(frozen=True)
class _Encoded:
    """One column, encoded once."""

    encoder: Encoder
    features: Features
    present: Array
    # Each row's line in the features.
    lines: Array
    # Ranks as fractions, for Spearman's correlation.
    ranks: Array | None
    serial: bool

    @classmethod
    def of(cls, rows: Rows, name: str, settings: FeatureSettings) -> Self:
        present = ~rows[name].missing()
        own = Rows({name: rows[name]}, rows.position).take(present)
        data = Dataset.of(own, settings.seed)
        encoder = fit_encoder(data, [name], settings, HSIC_NAMES, None if data.whole else _RANK, data.n > _BINNED_ROWS)
        features = encoder(data.sample if data.whole else own)
        serial = autocorrelated(encoder(data.sample).rows(0, SERIAL_FEATURES))
        lines = np.zeros(len(rows), np.int32)
        lines[present] = np.arange(len(own)) if features.codes is None else features.codes
        ranks = None
        if rows[name].numeric:
            ranks = np.zeros(len(rows), np.float32)
            ranks[present] = _ranks(own[name].values)
        if features.codes is not None:
            features = Features(features.matrices, lines)
        elif not data.whole:
            features = Features([matrix.astype(np.float32) for matrix in features.matrices])
        return cls(replace(encoder, fitted=None), features, present, lines, ranks, serial)

    def __call__(self, rows: Rows) -> Features:
        return self.features.take(self.lines[rows.position] if self.features.codes is None else rows.position)


def _ranks(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values) - 0.5)[inverse]


def _spearman(one: _Encoded, other: _Encoded, both: Array) -> PairDetails:
    if one.ranks is None or other.ranks is None:
        return {}
    # Rows missing in one column leave holes in the other's ranks.
    ranks = [r if both.all() else _ranks(r[both]) for r in (one.ranks, other.ranks)]
    spread = math.sqrt(float(ranks[0] @ ranks[0]) * float(ranks[1] @ ranks[1]))
    return {"spearman": float(np.clip(ranks[0] @ ranks[1] / spread, -1, 1))} if spread else {}


class _Scanner:
    def __init__(self, data: Dataset, names: Sequence[str], settings: FeatureSettings) -> None:
        self.settings, self.total = settings, data.n + data.n_dropped
        rows = data.collect()
        rows = Rows(rows.columns, np.arange(len(rows)))
        self.encoded = {name: _Encoded.of(rows, name, settings) for name in track(names, "Features", len(names))}
        self.kinds = {name: rows[name].kind for name in names}
        self.rows = Rows({KEY: rows[KEY]} if KEY in rows.columns else {}, rows.position)
        self.uniforms = row_uniforms(rows.position, settings.seed)

    def shared_rows(self, pair: tuple[str, str]) -> Array:
        return self.encoded[pair[0]].present & self.encoded[pair[1]].present

    def test(self, pair: tuple[str, str], null: NullSettings) -> Result[PairDetails]:
        one, other = columns = [self.encoded[name] for name in pair]
        both = self.shared_rows(pair)
        rows = self.rows if both.all() else self.rows.take(both)
        fraction = min(1.0, SAMPLE_ROWS / len(rows))
        sample = rows.take(self.uniforms[rows.position] < fraction)
        data = Dataset(memory_parts(rows, 2**20), len(rows), self.total - len(rows), sample, {}, fraction)
        if null.rows == "auto" and not (one.serial and other.serial):
            null = replace(null, rows="independent")
        encoders = [one.encoder, other.encoder]
        (test,) = measure(data, partial(encode_each, columns), [Hypothesis.of(encoders, HSIC_SCALES)], null)
        outcome = Family([test], null).outcome
        strongest = describe_scales(encoders, test)[outcome.decision.scale]
        settings = describe_features(self.settings, [strongest["x"], strongest["y"]])
        return conclude(
            "scan",
            data,
            outcome,
            method="hsic",
            hypothesis=f"{pair[0]} is independent of {pair[1]}",
            effect=test.effect(),
            settings={**settings, "strongest": strongest, "kinds": {name: self.kinds[name] for name in pair}},
            details=_spearman(one, other, both),
        )


def _test_all(scanner: _Scanner, pairs: list[tuple[str, str]], null: NullSettings) -> list[Result[PairDetails]]:
    """A first look at every pair, then more care only for those whose verdict it could change."""
    strictest = replace(null, share=null.share / len(pairs))
    if isinstance(null.resamples, int):
        strictest.require_reach(null.resamples)
        return [scanner.test(pair, strictest) for pair in track(pairs, "Pairs", len(pairs))]
    asked = np.full(len(pairs), FEW_RESAMPLES if len(pairs) > _FEW_PAIRS else USUAL_RESAMPLES)
    results = [scanner.test(pair, replace(null, resamples=int(asked[0]))) for pair in track(pairs, "Pairs", len(pairs))]
    careful = np.zeros(len(pairs), bool)
    while True:
        least = np.array([result.least_pvalue for result in results])
        drawn = np.array([result.settings["resamples"] for result in results])
        # The step-up rule's cut, if all the pairs beyond the resamples' reach are real.
        hoped = np.where((drawn == asked) & (least <= EXCEEDANCES / (asked + 1)), 0, least)
        cut = strictest.level * max(int(np.sum(benjamini_hochberg(list(hoped)) <= null.level)), 1)
        wanted = np.array([next_look(p, count, cut, _CLEAR / cut) for p, count in zip(least, asked)]) * (drawn == asked)
        # The first look trusted the limit at the plain level, and a corrected one needs more rows.
        wanted[~careful & (drawn == 0) & (least <= cut) & (least > cut * FAR_BEYOND)] = USUAL_RESAMPLES
        if not wanted.any():
            return results
        for index in track(np.flatnonzero(wanted), "Close pairs", int(np.count_nonzero(wanted))):
            asked[index], careful[index] = max(wanted[index], USUAL_RESAMPLES), True
            at_cut = replace(null, share=cut / null.alpha, resamples=int(asked[index]))
            results[index] = scanner.test(pairs[index], at_cut)


def scan(
    data: Dataset, x: Sequence[str], y: Sequence[str], *, features: FeatureSettings, null: NullSettings
) -> Results:
    """One null for each pair: its columns are independent. Benjamini and Hochberg's rule decides."""
    if data.n * (len(x) + len(y)) > MAX_CELLS:
        raise InputError(f"scan holds its columns in memory, up to {MAX_CELLS:,} cells. Narrow it with --x or --y.")
    scanner = _Scanner(data, [*x, *y], features)
    wanted = list(product(x, y) if y else combinations(x, 2))
    enough = {pair: np.count_nonzero(scanner.shared_rows(pair)) >= MIN_ROWS for pair in wanted}
    pairs, warnings = [pair for pair in wanted if enough[pair]], list(data.notes)
    if not pairs:
        raise InputError(" ".join(["scan needs two columns that can be tested.", *warnings[:3]]))
    if len(pairs) < len(wanted):
        skipped = [" with ".join(pair) for pair in wanted if not enough[pair]]
        warnings.append(f"Left out, as fewer than {MIN_ROWS} rows have both: {listing(skipped)}.")

    tested = _test_all(scanner, pairs, null)
    adjusted = benjamini_hochberg([result.pvalue for result in tested])
    hopeful = benjamini_hochberg([result.least_pvalue for result in tested])
    results = [
        PairResult(**result.corrected(pvalue, least, null_distribution=()), x=pair[0], y=pair[1])
        for pair, result, pvalue, least in zip(pairs, tested, adjusted, hopeful)
    ]
    return Results(sorted(results, key=lambda result: -result.effect), warnings=warnings)
