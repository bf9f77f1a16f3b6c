"""What the null distributions need to know of one variable on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.moments import Moments
from kerneltest.features.encoder import Features


@dataclass(frozen=True)
class _RowsOnDemand(Sequence[Array]):
    scales: list[tuple[Features, int]]

    def __len__(self) -> int:
        return len(self.scales)

    def __getitem__(self, index: Any) -> Any:
        features, scale = self.scales[index]
        return features.rows(scale)


@dataclass
class Marginal:
    n: int
    # Centred on the whole table. Its rows are the sample's, in order.
    features: Features
    # Rows at each level in the whole table, for features with codes.
    counts: Array | None
    # Each feature's variance in the whole table.
    variances: list[Array]
    _covariances: dict[tuple[int, int], Array] = field(default_factory=dict)

    @classmethod
    def of(cls, moments: Moments, index: int, features: Features) -> Self:
        n = int(moments.by_unit("rows").sum())
        means = features.split(moments.by_unit("total", index).sum(axis=0) / n)
        matrices = [matrix - mean.astype(matrix.dtype) for matrix, mean in zip(features.matrices, means)]
        counts = moments.arrays.get(("levels", index))
        if counts is None:
            squares = features.split(moments.arrays["squares", index] / n)
            variances = [square - mean**2 for square, mean in zip(squares, means)]
        else:
            variances = [counts @ matrix**2 / n for matrix in matrices]
        for matrix, variance, mean in zip(matrices, variances, means):
            # A feature that is constant on these rows holds only rounding noise, which must not be tested.
            flat = variance <= (1e-6 if matrix.dtype == np.float32 else 1e-12) * mean**2
            matrix[:, flat], variance[flat] = 0, 0
        return cls(n, Features(matrices, features.codes), counts, variances)

    @classmethod
    def of_rows(cls, matrices: Sequence[Array]) -> Self:
        centred = Features([matrix - matrix.mean(axis=0) for matrix in matrices])
        return cls(len(centred), centred, None, [matrix.var(axis=0) for matrix in matrices])

    @classmethod
    def joined(cls, marginals: Sequence[Self], held: bool) -> Self:
        """Several variables of the same rows as one with all their scales, `held` in memory or looked up in turn."""
        matrices = _RowsOnDemand([(each.features, scale) for each in marginals for scale in range(len(each.variances))])
        features = Features(list(matrices) if held else matrices)
        return cls(marginals[0].n, features, None, [variance for each in marginals for variance in each.variances])

    @property
    def matrices(self) -> Sequence[Array]:
        return self.features.matrices

    @property
    def complete(self) -> bool:
        """Whether every row's features are known, though perhaps not their order."""
        return self.counts is not None or len(self.features) == self.n

    @property
    def shares(self) -> Array:
        return np.full(len(self.features), 1 / len(self.features)) if self.counts is None else self.counts / self.n

    @property
    def rare_rows(self) -> int:
        """The rows that do not have the commonest value."""
        return self.n if self.counts is None else int(self.n - self.counts.max())

    def trace(self, scale: int) -> float:
        return float(self.variances[scale].sum())

    def covariance(self, one: int, other: int | None = None) -> Array:
        other = one if other is None else other
        if one > other:
            return self.covariance(other, one).T
        if (one, other) not in self._covariances:
            if self.counts is None:
                product = np.divide(self.matrices[one].T @ self.matrices[other], len(self.features), dtype=float)
            else:
                product = (self.matrices[one] * self.shares[:, None]).T @ self.matrices[other]
            if not self.complete:
                # The sample gives the correlations; the variances are known exactly.
                product = product * np.outer(self._stretch(one), self._stretch(other))
                if one == other:
                    np.fill_diagonal(product, self.variances[one])
            self._covariances[one, other] = product
        return self._covariances[one, other]

    def _stretch(self, scale: int) -> Array:
        return np.sqrt(self.variances[scale] / (np.mean(self.matrices[scale] ** 2, axis=0, dtype=float) + 1e-300))

    def spectrum(self, scale: int) -> Array:
        return np.maximum(np.linalg.eigvalsh(self.covariance(scale)), 0)

    def overlap(self, one: int, other: int) -> float:
        return float(np.sum(self.covariance(one, other) ** 2))

    def concentration(self, scale: int) -> float:
        """About 1/p when a share p of the rows carries the scale: a kurtosis for many features."""
        features, covariance, shares = self.matrices[scale], self.covariance(scale), self.shares
        norm = self.overlap(scale, scale)
        if norm <= 0:
            return 1.0
        squares = np.einsum("ij,ij->i", features, features, dtype=float)
        if not 0.5 < shares @ squares / self.trace(scale) < 2:
            # The sample missed the rows that matter.
            return float(self.n)
        pull = np.einsum("ij,ij->i", features @ covariance.astype(features.dtype), features, dtype=float)
        return float(max(shares @ pull**2 / norm**2, shares @ (squares - shares @ squares) ** 2 / norm, 1))
