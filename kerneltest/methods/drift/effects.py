"""How large each part's change is."""

from collections.abc import Mapping, Sequence

import numpy as np

from kerneltest.data.columns import SOURCE, Array
from kerneltest.data.dataset import Dataset
from kerneltest.data.ties import Moves, with_moves
from kerneltest.features.encoder import Features
from kerneltest.methods.drift.parts import Part
from kerneltest.statistics.covariance import CrossCovariance


def table_samples(part: Part, pooled: Dataset, tables: Sequence[Dataset]) -> list[Features]:
    if not pooled.whole:
        return [part(table.sample) for table in tables]
    return [part(pooled.sample).take(pooled.sample[SOURCE].values == table) for table in (0, 1)]


def _effect(gap: Array, covariances: Sequence[Array], sizes: Sequence[int]) -> float:
    """Normalised HSIC against the label, as if the tables were the same size."""
    unbiased = gap @ gap - sum(np.trace(covariance) / size for covariance, size in zip(covariances, sizes))
    total = np.linalg.norm((covariances[0] + covariances[1]) / 2 + np.outer(gap, gap) / 4)
    return float(np.clip(unbiased / (4 * total), 0, 1)) if total > 0 else 0.0


def mean_effect(gap: float, samples: Sequence[Array], sizes: Sequence[int]) -> float:
    """Of one feature."""
    return _effect(np.array([gap]), [np.var(values, ddof=1).reshape(1, 1) for values in samples], sizes)


def _covariance(features: Features, scale: int) -> Array:
    matrix = features.matrices[scale]
    counts = None if features.codes is None else np.bincount(features.codes, minlength=len(matrix))
    return np.atleast_2d(np.cov(matrix, rowvar=False, fweights=counts))


def effects(
    parts: Sequence[Part],
    tests: Sequence[CrossCovariance],
    samples: Sequence[Sequence[Features]],
    tables: Sequence[Dataset],
    moves: Mapping[str, Moves],
) -> list[float]:
    """The largest scale's. Repeated values that moved by a hair are put back first, as ranks would magnify that."""
    found = []
    for part, test, own in zip(parts, tests, samples):
        moved = moves.keys() & set(part.encoder.coordinates.names)
        own = [own[0], part(with_moves(moves, tables[1].sample))] if moved else own
        sizes, values = [len(rows) for rows in own] if moved else [table.n for table in tables], [0.0]
        for (scale, _), matrix in zip(test.pairs, test.matrices):
            gap = own[1].rows(scale).mean(axis=0) - own[0].rows(scale).mean(axis=0) if moved else matrix[:, 0]
            if test.x.trace(scale) > 0:
                values.append(_effect(gap, [_covariance(features, scale) for features in own], sizes))
        found.append(max(values))
    return found
