"""Where the model is wrong, from the Stein witness g(v) = mean[s(x) k(x, v) + ∇x k(x, v)].

g points from where the data has too many rows toward where the model wants them, so its divergence
marks the centres of excess and shortfall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.kernels import Gaussian
from kerneltest.methods.fit.stein import Batch, scaled_distances
from kerneltest.methods.fit.target import Frame

_ROWS = 20_000
_REGIONS = 5


def stein_witness(x: Array, score: Array, places: Array, bandwidth: float) -> tuple[Array, Array]:
    """The witness at each place under a Gaussian kernel, and its divergence."""
    field, divergence = np.zeros(places.shape), np.zeros(len(places))
    x, score = (np.clip(part, -1e9, 1e9).astype(np.float32) for part in (x, score))
    for start in range(0, len(x), 1000):
        own, pull = x[start : start + 1000], score[start : start + 1000]
        t = scaled_distances(own, places, bandwidth)
        value = Gaussian().profile(t)
        mass, pulled = value.sum(axis=0), value.T @ pull
        field += pulled - (value.T @ own - mass[:, None] * places) / bandwidth**2
        outward = value.T @ np.sum(own * pull, axis=1) - np.sum(pulled * places, axis=1)
        divergence += (outward + places.shape[1] * mass - np.einsum("ij,ij->j", value, t)) / bandwidth**2
    return field / len(x), divergence / len(x)


def smoothed(x: Array, places: Array, bandwidth: float) -> Array:
    parts = np.array_split(np.clip(x, -1e9, 1e9).astype(np.float32), len(x) // 1000 + 1)
    totals = [Gaussian().profile(scaled_distances(part, places, bandwidth)).sum(axis=0) for part in parts]
    return np.sum(totals, axis=0) / len(x)


def column_misfits(batch: Batch, bandwidth: float) -> Array:
    """Each column's share of the witness, under the joint kernel and under its own."""
    some = batch.take(slice(None, None, -(-len(batch.x) // 4000)))
    places = some.x[:: -(-len(some.x) // 100)]
    joint = np.mean(stein_witness(some.x, some.score, places, bandwidth)[0] ** 2, axis=0)
    alone = np.array(
        [
            np.mean(
                stein_witness(some.x[:, [i]], some.score[:, [i]], places[:, [i]], places[:, i].std() / 2 or 1)[0] ** 2
            )
            for i in range(places.shape[1])
        ]
    )
    misfit = (joint + alone) / (np.mean(some.score**2, axis=0) + 1)
    return misfit / (misfit.sum() or 1)


@dataclass(frozen=True)
class Witness:
    """The witness on a grid over one or two columns, in test coordinates."""

    columns: list[int]
    axes: list[Array]
    places: Array
    field: Array
    excess: Array
    bandwidth: float
    x: Array
    drawn: Array | None

    @classmethod
    def find(
        cls, batch: Batch, drawn: Array | None, columns: list[int], bandwidth: float, by_mass: bool, size: int
    ) -> "Witness":
        some = batch.take(slice(None, None, -(-len(batch.x) // _ROWS)))
        x, drawn = some.x[:, columns], None if drawn is None else drawn[:, columns]
        spreads = [
            np.quantile(part, [0.002, 0.998], axis=0) for part in (x, drawn if by_mass and drawn is not None else x)
        ]
        low, high = np.min(spreads, axis=(0, 1)), np.max(spreads, axis=(0, 1))
        axes = [np.linspace(a - 0.05 * (b - a), b + 0.05 * (b - a), size) for a, b in zip(low, high)]
        places = np.column_stack([grid.ravel() for grid in np.meshgrid(*axes)])
        bandwidth = max(bandwidth, 1.2 * float(np.max(high - low)) / 30 / (3 if len(columns) == 1 else 1))
        field, excess = stein_witness(x, some.score[:, columns], places, bandwidth)
        if by_mass and drawn is not None:
            excess = smoothed(x, places, bandwidth) - smoothed(drawn, places, bandwidth)
        return cls(columns, axes, places, field, excess, bandwidth, x, drawn)

    def regions(self, frame: Frame, names: Sequence[str]) -> list[dict[str, Any]]:
        regions: list[dict[str, Any]] = []
        left, radius = np.abs(self.excess), self.bandwidth
        while len(regions) < _REGIONS and left.max() > 0.25 * np.abs(self.excess).max():
            peak = int(np.argmax(left))
            place = self.places[peak]
            apart = np.linalg.norm(self.places - place, axis=1)
            left = np.where((apart < 3 * radius) & (self.excess * self.excess[peak] > 0), 0, left)
            if (np.abs(self.excess) * (apart < radius) * (self.excess * self.excess[peak] > 0)).argmax() != peak:
                continue  # the flank of a peak that is already listed
            samples = {"data_share": self.x} | ({} if self.drawn is None else {"model_share": self.drawn})
            shares = {key: np.mean((np.abs(rows - place) <= radius).all(axis=1)) for key, rows in samples.items()}
            too_many = self.excess[peak] > 0
            if "model_share" in shares and (shares["data_share"] > shares["model_share"]) != too_many:
                continue
            spans = {
                names[c]: frame.restore(at + radius * np.array([-1, 0, 1]), c) for c, at in zip(self.columns, place)
            }
            regions.append(
                {
                    "at": {name: span[1] for name, span in spans.items()},
                    "range": {name: span[[0, 2]] for name, span in spans.items()},
                    "rows": "too many" if too_many else "too few",
                    "witness": np.linalg.norm(self.field[apart < 2 * radius], axis=1).max(),
                    **shares,
                }
            )
        return regions
