"""A model's discrepancy from the rows: the squared mean of features whose mean is zero under the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from kerneltest.data.columns import EMBEDDING, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments, sum_moments
from kerneltest.data.parallel import thread_map
from kerneltest.data.streams import stream
from kerneltest.data.units import KeyRanges
from kerneltest.features.lowrank import gram_root
from kerneltest.features.stein import Scored, SteinFeatures
from kerneltest.settings import NullSettings
from kerneltest.statistics.norms import SquaredNorm
from kerneltest.statistics.subtest import Subtest, UnitSums

# Each row's features are formed for this many rows, and at least thirty for a parameter: enough to regress them.
FORMED_ROWS, _ROWS_PER_PARAMETER = 4000, 30
# Kernel values for this many rows stay in the processor's cache, and a thread's part is a few of them.
_BLOCK_ROWS, _FORMED_BLOCK_ROWS, _PART_ROWS = 2000, 500, 16_000


@dataclass(frozen=True)
class Simulator:
    """Datasets drawn from the model, each treated as the data was."""

    draw: Callable[[int], Scored]
    rows: int
    refits: bool
    # Whether there are rows enough for sign flips to be off by little.
    flips_are_close: bool


@dataclass(kw_only=True)
class Discrepancy(Subtest):
    scales: Sequence[SteinFeatures]
    scored: Scored
    # The Stein kernel's off-diagonal mean over its diagonal mean.
    effect: float
    # Where sign flips would be inaccurate.
    simulator: Simulator | None = None

    def values(self, datasets: Sequence[Scored]) -> Array:
        """Each dataset's statistic at each scale, with nothing projected out."""
        n = len(datasets[0].x)
        stacked = Scored(*(np.stack([getattr(each, part) for each in datasets]) for part in ("x", "score", "drawn")))
        blocks = [stacked.take(slice(s, s + _BLOCK_ROWS)).single_precision() for s in range(0, n, _BLOCK_ROWS)]
        columns = [
            [scale.gram(each, each).sum() for each in datasets]
            if scale.landmarks is None
            else np.sum(np.sum([scale.total(block) for block in blocks], axis=0) ** 2, axis=-1)
            for scale in self.scales
        ]
        return np.column_stack(columns) / n**2

    @classmethod
    def joined(cls, subtests: Sequence[Self], weights: Array, null: NullSettings) -> Self:
        return subtests[0]._with_scales_of(subtests, weights, scales=[one for each in subtests for one in each.scales])


def measure_discrepancies(
    rows: Rows,
    scored: Scored,
    scales: Sequence[SteinFeatures],
    fit_scores: Callable[[Array], Array],
    simulator: Simulator | None,
    null: NullSettings,
) -> list[Discrepancy]:
    """One for each scale. `fit_scores` gives some rows' parameter scores, which span what the fit explains."""
    n, cut = len(rows), KeyRanges.fit(rows)
    formed = max(FORMED_ROWS, _ROWS_PER_PARAMETER * fit_scores(np.arange(1)).shape[1])
    every_row = n <= formed or any(scale.landmarks is None for scale in scales)
    some = np.arange(n) if every_row else stream(null.seed, "formed rows").choice(n, formed, replace=False)
    sample, scores = scored.take(some), fit_scores(some)
    sizes = np.linalg.norm(scores, axis=0) + 1e-300
    # Turns values at these rows into their least-squares coefficients on the scores.
    regressor = np.linalg.pinv(scores / sizes, 1e-7) / sizes[:, None] if scores.shape[1] else scores.T
    if every_row:
        members = cut(rows) == np.arange(len(cut.starts) + 1)[:, None]
        counts, weights = members.sum(axis=1), members - (members @ scores) @ regressor
    else:
        numbered = Rows(rows.columns | {"\0row": Column("\0row", EMBEDDING, np.arange(n))}, rows.position)
        data = Dataset.of(numbered, null.seed, _PART_ROWS)
        moments = sum_moments(data, partial(_add_totals, scored, scales, fit_scores), _BLOCK_ROWS, cut)
        counts, weights = moments.by_unit("rows"), regressor

    def one(index: int) -> Discrepancy:
        sums, diagonal = _weighted_sums(scales[index], sample, weights)
        if not every_row:
            sums = moments.by_unit("features", index) - moments.by_unit("scores") @ sums
        observed = np.array([np.sum(sums.sum(axis=0) ** 2)]) / n**2
        return Discrepancy(
            n=n,
            statistic=SquaredNorm(),
            observed=observed,
            tolerance=1e-9 * observed,
            weights=np.ones(1),
            scales=[scales[index]],
            scored=scored,
            sum_units=lambda: UnitSums([sums[:, :, None] / n], counts),
            effect=float(np.clip((n * observed[0] / (diagonal + 1e-300) - 1) / (n - 1), 0, 1)),
            simulator=simulator,
        )

    return list(thread_map(one, range(len(scales))))


def _weighted_sums(scale: SteinFeatures, sample: Scored, weights: Array) -> tuple[Array, float]:
    """The rows' features summed with each line of weights, and their mean squared norm."""
    total, diagonal = np.zeros((1, 1)), 0.0
    for start in range(0, len(sample.x), _FORMED_BLOCK_ROWS):
        block = slice(start, start + _FORMED_BLOCK_ROWS)
        if scale.landmarks is None:
            gram = scale.gram(sample.take(block), sample)
            total, diagonal = total + weights[:, block] @ (gram @ weights.T), diagonal + np.trace(gram[:, block])
        else:
            features = scale.rows(sample.take(block))
            total, diagonal = total + weights[:, block] @ features, diagonal + np.sum(features**2)
    return gram_root(total) if scale.landmarks is None else total, diagonal / len(sample.x)


def _add_totals(
    scored: Scored,
    scales: Sequence[SteinFeatures],
    fit_scores: Callable[[Array], Array],
    moments: Moments,
    rows: Rows,
    unit: Array,
) -> None:
    for label, own in moments.each_unit(unit):
        index = rows["\0row"].values[own]
        block = scored.take(index).single_precision()
        moments.add(("scores", label), fit_scores(index).sum(axis=0))
        for number, scale in enumerate(scales):
            moments.add(("features", number, label), scale.total(block))
