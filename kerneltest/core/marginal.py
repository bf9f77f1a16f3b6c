"""What the null distributions need to know of one side on its own."""

from dataclasses import dataclass, field

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.views import Side


@dataclass
class Marginal:
    n: int
    # Centred on the whole table. Its rows are the sample's, in order.
    side: Side
    # Rows at each level in the whole table, for a coded side.
    counts: Array | None
    # Each feature's variance in the whole table.
    variances: list[Array]
    _covariances: dict[tuple[int, int], Array] = field(default_factory=dict)

    @property
    def views(self) -> list[Array]:
        return self.side.views

    @property
    def sampled(self) -> int:
        return len(self.views[0] if self.side.codes is None else self.side.codes)

    @property
    def complete(self) -> bool:
        """Whether every row's features are known, though perhaps not their order."""
        return self.counts is not None or self.sampled == self.n

    @property
    def shares(self) -> Array:
        return np.full(self.sampled, 1 / self.sampled) if self.counts is None else self.counts / self.n

    def trace(self, view: int) -> float:
        return float(self.variances[view].sum())

    def covariance(self, one: int, other: int | None = None) -> Array:
        other = one if other is None else other
        if one > other:
            return self.covariance(other, one).T
        if (one, other) not in self._covariances:
            if self.counts is None:
                product = self.views[one].T @ self.views[other] / np.float64(self.sampled)
            else:
                product = (self.views[one] * self.shares[:, None]).T @ self.views[other]
            if not self.complete:
                # The sample gives the correlations; the variances are known exactly.
                product = product * np.outer(self._stretch(one), self._stretch(other))
                if one == other:
                    np.fill_diagonal(product, self.variances[one])
            self._covariances[one, other] = product
        return self._covariances[one, other]

    def _stretch(self, view: int) -> Array:
        return np.sqrt(self.variances[view] / (np.mean(self.views[view] ** 2, axis=0, dtype=float) + 1e-300))

    def spectrum(self, view: int) -> Array:
        return np.maximum(np.linalg.eigvalsh(self.covariance(view)), 0)

    def overlap(self, one: int, other: int) -> float:
        return float(np.sum(self.covariance(one, other) ** 2))

    def concentration(self, view: int) -> float:
        """About 1/p when a share p of the rows carries the view: a kurtosis for many features."""
        features, covariance, shares = self.views[view], self.covariance(view), self.shares
        norm = self.overlap(view, view)
        if norm <= 0:
            return 1.0
        squares = np.einsum("ij,ij->i", features, features, dtype=float)
        if not 0.5 < shares @ squares / self.trace(view) < 2:
            # The sample missed the rows that matter.
            return float(self.n)
        pull = np.einsum("ij,ij->i", features @ covariance.astype(features.dtype), features, dtype=float)
        return float(max(shares @ pull**2 / norm**2, shares @ (squares - shares @ squares) ** 2 / norm, 1))


def join(marginals: list[Marginal]) -> Marginal:
    """Several sides of the same rows as one side with all their views."""
    views = [item.side.rows(view) for item in marginals for view in range(len(item.views))]
    return Marginal(marginals[0].n, Side(views), None, [part for item in marginals for part in item.variances])
