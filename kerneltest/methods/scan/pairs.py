"""The HSIC tests of those pairs in a scan that each get a null distribution of their own.

One pass over a large table forms the sums for many pairs. A unit is a cluster, or a block of a series, whose sums are
kept apart so that its sign can be flipped.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments
from kerneltest.data.units import KeyRanges
from kerneltest.designs.base import Design
from kerneltest.designs.trends import Trend
from kerneltest.inference.evidence import Decided, Evidence
from kerneltest.methods.scales import HSIC_SCALES, describe_scales
from kerneltest.methods.scan.columns import Encoded, rows_with
from kerneltest.methods.scan.screen import Pair
from kerneltest.regression.conditional import VariablePairs, measure_given
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, add_features, encode_each

# One pass serves this many pairs, whose sums take some 40 MB.
_PAIRS_A_PASS = 2000
# The sums of this many pairs take as much, if they are kept for each unit.
_PAIRS_A_PASS_BY_UNIT = 60
# This many feature values are computed at a time, which take 64 MB. Features that are looked up do not count.
_BLOCK_CELLS = 8_000_000
# With conditioners, pairs are regressed in tiles of this many columns a side.
_TILE = 15


@dataclass(frozen=True)
class Tested:
    """The outcome of testing one pair against its own null distribution."""

    evidence: Decided
    effect: float
    n: int
    # The scales of x and y that gave the strongest evidence.
    strongest: dict[str, Any]
    # These are added to the result's settings.
    more_settings: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass
class _PairSums:
    """Each pair's sums over some rows. They add up over blocks of rows."""

    moments: list[Moments]

    def __iadd__(self, other: "_PairSums") -> "_PairSums":
        for total, more in zip(self.moments, other.moments):
            total += more
        return self


def _without_draws(evidence: Evidence, alpha: float) -> Decided:
    """Return the decision without its null distribution's draws, which for so many pairs would fill the memory."""
    return Decided(replace(evidence.decide(alpha), draws=np.empty(0)), evidence.why_inconclusive)


def _hypothesis(columns: Sequence[Encoded]) -> Hypothesis:
    return Hypothesis.of([column.encoder for column in columns], HSIC_SCALES)


def _sum_pairs(pairs: Sequence[Sequence[Encoded]], units: KeyRanges | None, rows: Rows) -> _PairSums:
    """Return each pair's sums over the rows that have both of its columns. Each column is encoded only once."""
    # One name may occur both with and without its trend, so the columns are told apart by identity.
    columns = {id(column): column for column in chain(*pairs)}
    sums = _PairSums([Moments() for _ in pairs])
    computed = [column for column in columns.values() if not column.encoder.table]
    features_a_row = sum(scale["rank"] for column in computed for scale in column.described)
    step = max(_BLOCK_CELLS // (features_a_row + 1), 1024)
    for start in range(0, len(rows), step):
        block = rows.take(slice(start, start + step))
        unit = units(block) if units else np.zeros(len(block), np.int8)
        features = {key: column(block) for key, column in columns.items()}
        gaps = {key: missing for key, column in columns.items() if (missing := block[column.name].missing()).any()}
        for pair, moments in zip(pairs, sums.moments):
            missing_rows = [gaps[id(column)] for column in pair if id(column) in gaps]
            both: Array | slice = np.flatnonzero(~np.logical_or.reduce(missing_rows)) if missing_rows else slice(None)
            if len(unit[both]):
                pair_features = [features[id(column)].take(both) for column in pair]
                add_features([_hypothesis(pair)], moments, pair_features, unit[both])
    return sums


def marginal_tests(
    data: Dataset, pairs: Sequence[Sequence[Encoded]], designs: Sequence[Design], nulls: Sequence[NullSettings]
) -> Iterator[Tested]:
    """Yield the test of each pair's independence, under the corresponding design and settings."""
    by_unit = designs[0].sums_by_unit(nulls[0])
    step = _PAIRS_A_PASS_BY_UNIT if by_unit else _PAIRS_A_PASS
    units = KeyRanges.fit(data.sample) if by_unit and not data.whole else None
    for start in range(0, len(pairs), step):
        batch = pairs[start : start + step]
        sums = [None] * len(batch) if data.whole else data.sum(partial(_sum_pairs, batch, units), "Summing").moments
        for columns, moments, design, null in zip(batch, sums, designs[start:], nulls[start:]):
            shared_rows = rows_with(data, [column.name for column in columns], seed=null.seed)
            # A pair whose sample holds all its rows is measured from that, and any other from the pass's sums.
            known = (None, None) if shared_rows.whole else (units, moments)
            (test,) = design.measure(shared_rows, partial(encode_each, columns), [_hypothesis(columns)], null, *known)
            evidence = _without_draws(design.test(test, null), null.alpha)
            scales = describe_scales([column.encoder for column in columns], test)
            yield Tested(evidence, design.effect(test), test.n, scales[evidence.decision.scale])


def conditional_tests(
    data: Dataset,
    nulls: Mapping[Pair, NullSettings],
    given: Sequence[str],
    gappy: set[str],
    features: FeatureSettings,
    design_of: Callable[[Pair], tuple[Design, bool]],
    detrended: dict[str, Trend],
) -> Iterator[tuple[Pair, Tested]]:
    """Yield each pair in `nulls` with its test of conditional independence.

    Pairs that have the same rows are regressed together. `gappy` are the columns with missing values. The trends
    that are removed are added to `detrended`. `design_of` gives a pair's design, and says whether it is tested alone.
    """
    indices = {name: index for index, name in enumerate(dict.fromkeys(chain(*nulls)))}
    tiles: dict[tuple[frozenset[str], Design, object], list[Pair]] = defaultdict(list)
    for pair in nulls:
        pair_design, is_alone = design_of(pair)
        tile = pair if is_alone else tuple(sorted(indices[name] // _TILE for name in pair))
        tiles[frozenset(gappy.intersection(pair)), pair_design, tile].append(pair)
    for (with_gaps, design, _), pairs in tiles.items():
        names = list(dict.fromkeys(chain(*pairs)))
        variables = [[name] for name in names]
        null = nulls[pairs[0]]
        shared_rows = rows_with(data, sorted(with_gaps), [*names, *given], null.seed)
        shared_rows, tile_design, trending = design.prepared(shared_rows, variables, conditional=True)
        detrended |= {trend.name: trend for trend in trending}
        questions = VariablePairs(variables, [(names.index(x), names.index(y)) for x, y in pairs])
        for pair, attempt in zip(pairs, measure_given(shared_rows, questions, given, features, tile_design, null)):
            x, y = (encoder.scales[0].describe() for encoder in attempt.encoders)
            decided = _without_draws(attempt.evidence(nulls[pair]), null.alpha)
            test, more_settings = attempt.test, {"regression": attempt.regression}
            yield pair, Tested(decided, test.effect(), test.n, {"x": x, "y": y}, more_settings, attempt.all_notes)
