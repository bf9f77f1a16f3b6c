"""The parts of a table that `drift` compares: all columns jointly, each column's values, and each column's gaps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import CATEGORY, SOURCE, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.encoder import LINEAR, QUADRATIC, Encoder, Features, ScaleWeights, scale_weights
from kerneltest.features.fitting import fit_encoder
from kerneltest.settings import FeatureSettings

# Shares of the level. The joint test is there for changed relations, which the quadratic scale sees best.
SHARES = {"joint": 0.35, "values": 0.5, "missing": 0.15}
_JOINT_SCALES: ScaleWeights = {(1,): 4, (QUADRATIC,): 3, (1 / 2,): 2, (1 / 4,): 1}
_COLUMN_SCALES: ScaleWeights = {(1,): 2, (LINEAR,): 2, (QUADRATIC,): 2, (1 / 4,): 1, (1 / 16,): 0.5}
# With many columns, the narrow scales would cost most of the time for a sliver of the level.
_MANY_COLUMNS = 50
_LEAN_SCALES: ScaleWeights = {(1,): 1, (LINEAR,): 1, (QUADRATIC,): 1}
# Above this many rows, binned ranks lose nothing and are much faster.
_BINNED_ROWS = 5000
_GAP = "\0missing "


@dataclass(frozen=True)
class Part:
    kind: str
    column: str
    encoder: Encoder
    weights: dict[tuple[int, ...], float]
    # If the column has gaps, its features' means where it has none.
    means: Sequence[Array] = ()

    def __call__(self, rows: Rows) -> Features:
        """Missing rows are put at the mean, so that gaps count as missingness alone."""
        features = self.encoder(rows)
        if not self.means:
            return features
        missing, centred = rows[self.column].missing(), [m - mean for m, mean in zip(features.matrices, self.means)]
        if features.codes is None:
            return Features([np.where(missing[:, None], 0, matrix) for matrix in centred])
        matrices = [np.vstack([matrix, np.zeros(matrix.shape[1])]) for matrix in centred]
        return Features(matrices, np.where(missing, len(centred[0]), features.codes))


def annotated(source: int, gappy: Sequence[str], rows: Rows) -> Rows:
    """With the table that each row is from, and a flag for each column that has gaps."""
    gaps = {_GAP + n: Column(_GAP + n, CATEGORY, rows[n].missing().astype(np.int8), ("", "missing")) for n in gappy}
    label = Column(SOURCE, CATEGORY, np.full(len(rows), source, np.int8), ("reference", "current"))
    return Rows(rows.columns | gaps | {SOURCE: label}, rows.position)


def table_label(current_share: float, rows: Rows) -> Features:
    """Scaled so that its covariance with a feature is the difference in the tables' means."""
    return Features([np.array([[-1 / (1 - current_share)], [1 / current_share]])], rows[SOURCE].values)


def fit_parts(
    pooled: Dataset,
    names: Sequence[str],
    gappy: Sequence[str],
    kinds: Collection[str],
    settings: FeatureSettings,
    clusters: bool,
) -> list[Part]:
    """On both tables together, which keeps their permutation exact."""

    def fit(kind: str, column: str, columns: list[str], scales: ScaleWeights) -> Part:
        # In ranks, a cluster far above all the others is no odder than the lowest, so one could never stand out.
        binned, respaced = pooled.n > _BINNED_ROWS, clusters and settings.bandwidth == "auto"
        encoder = fit_encoder(pooled, columns, settings, [own[0] for own in scales], None, binned, respaced)
        part = Part(kind, column, encoder, scale_weights([encoder], scales))
        if kind != "values" or column not in gappy:
            return part
        present = encoder(pooled.sample).take(~pooled.sample[column].missing())
        return replace(part, means=[matrix.mean(axis=0) for matrix in present.all_rows()])

    parts = []
    if "joint" in kinds and (len(names) > 1 or (names and "values" not in kinds)):
        scales = _JOINT_SCALES if len(names) > 1 else _COLUMN_SCALES
        parts.append(fit("joint", "", [*names, *(_GAP + name for name in gappy)], scales))
    if "values" in kinds:
        scales = _COLUMN_SCALES if len(names) <= _MANY_COLUMNS else _LEAN_SCALES
        parts += [fit("values", name, [name], scales) for name in names if not pooled.sample[name].missing().all()]
    if "missing" in kinds:
        parts += [fit("missing", name, [_GAP + name], {(1,): 1}) for name in gappy]
    return parts
