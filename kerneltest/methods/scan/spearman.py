"""For every pair: the rows that have both columns, and Spearman's correlation."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.special import ndtr

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.scaling import NormalScores

# Ranks of this many cells are formed at a time.
_BLOCK_CELLS = 1_000_000


def _mid_ranks(levels: Array) -> Array:
    counts = np.bincount(levels)
    return (np.cumsum(counts) - (counts + len(levels)) / 2)[levels] / len(levels)


def _sums(x: Sequence[str], y: Sequence[str], steps: Mapping[str, NormalScores], whole: bool, rows: Rows) -> Array:
    def side(names: Sequence[str], block: Rows) -> list[Array]:
        present = np.array([~block[name].missing() for name in names], float)
        ranks = np.zeros(present.shape)
        for own, name in ((own, name) for own, name in zip(ranks, names) if name in steps):
            levels = steps[name].levels(block[name].values)
            own[:] = _mid_ranks(levels) if whole else ndtr(steps[name].scores)[levels] - 0.5
        return [present, ranks * present]

    sums, step = np.zeros((8, len(x), len(y))), len(rows) if whole else max(_BLOCK_CELLS // len(x), 1000)
    for start in range(0, len(rows), step):
        block = rows.take(slice(start, start + step))
        in_x, a = side(x, block)
        in_y, b = (in_x, a) if y is x else side(y, block)
        sums[:6] += [in_x @ in_y.T, a @ in_y.T, in_x @ b.T, a**2 @ in_y.T, in_x @ (b**2).T, a @ b.T]
        sums[6:] += np.broadcast_arrays(in_x.sum(axis=1)[:, None], in_y.sum(axis=1))
    return sums


def overlaps(data: Dataset, x: Sequence[str], y: Sequence[str]) -> tuple[Array, Array, dict[str, int]]:
    """Two matrices, x by y, and each column's own rows. The correlation is NaN unless both are numbers that vary.

    A large table's ranks come from its sample, which is good to the third decimal.
    """
    sample, numbers = data.sample, (name for name in {*x, *y} if data.sample[name].numeric)
    steps = {name: NormalScores.fit(sample[name].values, data.extremes.get(name), not data.whole) for name in numbers}
    counts, *sums, in_x, in_y = data.sum(partial(_sums, x, y, steps, data.whole), "Ranking")
    own_rows = dict(zip([*x, *y], map(int, [*in_x[:, 0], *in_y[0]])))
    a, b, aa, bb, ab = np.array(sums) / np.maximum(counts, 1)
    spreads = (aa - a**2) * (bb - b**2)
    correlations = (ab - a * b) / np.sqrt(np.where(spreads > 1e-20, spreads, np.nan))
    if data.whole and (counts < data.n).any():
        # Rows missing in one column leave holes in the other's ranks.
        levels = {
            name: np.where(sample[name].missing(), -1, own.levels(sample[name].values)) for name, own in steps.items()
        }
        holed = (counts < data.n) & np.isfinite(correlations)
        for i, j in np.argwhere(np.triu(holed, 1) if y is x else holed):
            both = (levels[x[i]] >= 0) & (levels[y[j]] >= 0)
            one, other = (_mid_ranks(levels[name][both]) for name in (x[i], y[j]))
            correlations[i, j] = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or np.nan)
    return counts.astype(int), np.clip(correlations, -1, 1), own_rows
