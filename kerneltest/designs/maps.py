"""The design of rows that are places on a map, so that near ones are alike.

The places are put in a random order, and each is predicted from its nearest earlier ones by kriging (Vecchia, 1988).
What is left are its innovations, whose signs are flipped in blocks of tiles.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kerneltest.data.columns import PLACE, Array, Rows
from kerneltest.data.streams import row_uniforms
from kerneltest.data.units import UNITS
from kerneltest.designs.base import Design
from kerneltest.designs.tiles import Tiles
from kerneltest.inference.evidence import Evidence
from kerneltest.inference.flips import series_blocks, sign_flips
from kerneltest.inference.innovations import Blocks, innovation_evidence, innovations
from kerneltest.inference.resampled import Resampled
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import CrossCovariance
from kerneltest.statistics.subtest import Subtest

# More neighbours than this hardly improve a prediction.
_NEIGHBOURS = 16
# The places are added in generations that each grow the map by this factor, with one search tree for each.
_GROWTH = 1.1
# A rough field and a smooth one each get a prediction. Their covariances are exp(-(d / range) ** power), with the range
# in units of the furthest neighbour's distance, and this much noise.
_FIELDS = ((1, 4.0, 0.02), (2, 1.5, 1e-6))
# Each place has a matrix of its neighbours, so this many places are solved at once.
_SOLVED_AT_ONCE = 2000
# Sums are kept for tiles of this many places, but for no fewer tiles than this.
_TILE_PLACES, _FEWEST_TILES = 6, 25
# All the tiles are taken to share at most this much of a tile's variance. More would leave no power at all.
_MOST_HIDDEN = 0.2


def _earlier_neighbours(points: Array, count: int) -> Array:
    """Return the indices of each point's nearest earlier points, for all but the first `count` points."""
    from scipy.spatial import KDTree

    found, start = [], count
    while start < len(points):
        stop = math.ceil(_GROWTH * start)
        found.append(KDTree(points[:start]).query(points[start:stop], count)[1].reshape(-1, count))
        start = stop
    return np.vstack(found)


def _kriging_weights(offsets: Array) -> list[Array]:
    """Return the neighbours' weights in each prediction. `offsets` is places by neighbours by coordinates."""
    squares = np.sum(offsets**2, axis=2)
    between = np.maximum(squares[:, :, None] + squares[:, None] - 2 * offsets @ offsets.swapaxes(1, 2), 0)
    weights = [np.full(squares.shape, 1 / squares.shape[1])]
    for power, reach, noise in _FIELDS:
        among, towards = (np.exp(-((each / reach**2) ** (power / 2))) for each in (between, squares))
        sides = np.stack([towards, np.ones_like(towards)], axis=2)
        simple, level = np.linalg.solve(among + noise * np.eye(squares.shape[1]), sides).transpose(2, 0, 1)
        # In ordinary kriging the weights add up to 1, so that the local mean need not be known.
        weights.append(simple + level * ((1 - simple.sum(axis=1)) / level.sum(axis=1))[:, None])
    return weights


def _kriging(rows: Rows) -> Callable[[Array], Array]:
    """Return the filter that leaves the innovations of these places."""
    from scipy.sparse import csr_array

    order = np.argsort(row_uniforms(rows.position, 0, "order of places", run=1))
    points, count = rows[PLACE].values[order], min(_NEIGHBOURS, len(rows) // 8)
    if count < 2:
        return np.positive
    neighbours = _earlier_neighbours(points, count)
    offsets = points[neighbours] - points[count:, None]
    reach = np.linalg.norm(offsets[:, -1], axis=1) + 1e-300
    chunks = np.array_split(offsets / reach[:, None, None], math.ceil(len(offsets) / _SOLVED_AT_ONCE))
    starts, shape = count * np.arange(len(neighbours) + 1), (len(neighbours), len(rows))
    predictions = [
        csr_array((np.vstack(weights).ravel(), order[neighbours].ravel(), starts), shape)
        for weights in zip(*map(_kriging_weights, chunks))
    ]
    # The first places have only far neighbours, and so large innovations, which would drown the others.
    shrinkage = np.sqrt(np.minimum(np.median(reach) / reach, 1))[:, None]

    def apply(features: Array) -> Array:
        left = np.zeros_like(features)
        predictors = [shrinkage * (prediction @ features) for prediction in predictions]
        left[order[count:]] = innovations(shrinkage * features[order[count:]], predictors)
        return left

    return apply


@dataclass(frozen=True)
class Map(Design):
    """The design of places on a map."""

    name = "map"

    def sums_by_unit(self, settings: NullSettings) -> bool:
        return False

    def _bootstrap(self, test: CrossCovariance, settings: NullSettings) -> Evidence:
        sample = test.data.sample
        places = len(np.unique(sample[PLACE].values, axis=0))
        units = Tiles.fit(sample, min(max(places // _TILE_PLACES, _FEWEST_TILES), UNITS))
        blocks = Blocks(units, Tiles.fit(sample, math.isqrt(places) // 2))
        return innovation_evidence(test, _kriging, blocks, settings, self.inflation, self.residuals)


def _map_factor(correlation: float) -> float:
    """Return how many times more a sum varies if touching tiles are so correlated: a series' factor, each way."""
    return ((1 + correlation) / (1 - correlation)) ** 2


@dataclass(frozen=True)
class MapTiles(Design):
    """The design of a map against a model, where the values count and not their innovations. Its units are tiles."""

    name = "map"

    def flips(self, test: Subtest, settings: NullSettings, inflation: float = 1.0) -> Resampled:
        """Return the evidence under sign flips of tiles, widened for the likeness of tiles that touch."""
        units, count = test.units, len(test.units.rows)
        alike = max(
            series_blocks(replace(units, parts=[part]), settings.level, count, count)[1] for part in units.parts
        )
        # Centring hides what all the tiles share, whose share of the variance is the factor over their number.
        alike += (1 - alike) * min(_map_factor(alike) / count, _MOST_HIDDEN)
        # The widening spares the misfit that all the tiles have in common.
        factor = inflation * _map_factor(alike)
        scatters = (part - np.multiply.outer(units.rows / test.n, part.sum(axis=0)) for part in units.parts)
        floors = np.array([factor * np.sum(scatter**2) for scatter in scatters])
        return sign_flips(test, settings, "block-bootstrap", inflation, variance_floors=floors)
