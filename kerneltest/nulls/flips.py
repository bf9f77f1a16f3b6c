"""The wild bootstrap: flip the signs of whole units' sums."""

import math

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.errors import InputError
from kerneltest.nulls.pvalues import Resampled
from kerneltest.nulls.stopping import resample
from kerneltest.settings import NullSettings
from kerneltest.statistics.subtest import Subtest, UnitSums

_NAMES = {"independent": "bootstrap", "series": "block-bootstrap", "clusters": "cluster-bootstrap"}
# Fewer blocks give a coarse null. More are short, and hide a slow wave under the noise.
_FEWEST_BLOCKS, _MOST_BLOCKS = 12, 64
# Blocks less correlated than the first count as independent. At the second, widening the null has to stop.
_SLIGHT_CORRELATION, _MOST_CORRELATION = 0.1, 0.9
# Flipped matrices formed at a time, for a statistic that needs them.
_FORMED = 100


def _fewest_units(level: float) -> int:
    """Flips of k units give p-values down to 2 / 2^k."""
    return math.ceil(1 - math.log2(level))


def series_blocks(units: UnitSums, level: float) -> tuple[Array, float]:
    """Merge neighbouring units until their sums are nearly uncorrelated.

    Returns the first unit of each block, and the correlation that is left between neighbouring blocks.
    """
    fewest, count = max(_FEWEST_BLOCKS, _fewest_units(level) + 3), len(units.rows)
    flat = units.parts[0].reshape(count, -1)
    spread = flat - np.outer(units.rows / units.rows.sum(), flat.sum(axis=0))
    while True:
        starts = np.arange(count) * len(flat) // count
        sums = np.add.reduceat(spread, starts)
        total = np.sum(sums**2)
        # Centring biases the correlation by -1 / count.
        left = float(np.sum(sums[1:] * sums[:-1]) / total + 1 / count) if total else 0.0
        if (left < _SLIGHT_CORRELATION and count <= _MOST_BLOCKS) or count <= fewest:
            return starts, float(np.clip(left, 0, _MOST_CORRELATION))
        count = max(count // 2, fewest)


def sign_flips(test: Subtest, settings: NullSettings, inflation: float = 1.0) -> Resampled:
    """`inflation` widens the null's variance."""
    parts, rows = test.units.parts, test.units.rows
    needed = _fewest_units(settings.level)
    # A series that was only suspected is tested as a precaution, however short.
    if len(rows) < needed and settings.rows != "independent" and not test.serial:
        raise InputError(
            f"{len(rows)} clusters or time points cannot show anything at level {settings.level:.3g}; at least "
            f"{needed} are needed. Use a finer --group or --time column."
        )
    if settings.rows == "series":
        starts, left = series_blocks(test.units, settings.level)
        parts, rows = [np.add.reduceat(part, starts) for part in parts], np.add.reduceat(rows, starts)
        # The variance of a sum whose terms' correlations fall off geometrically.
        inflation *= (1 + left) / (1 - left)
    if test.units.x:
        # Centring on the overall mean takes a degree of freedom from the units.
        inflation /= 1 - np.sum((rows / test.n) ** 2)

    def flipped(part: Array, signs: Array) -> Array:
        flat = part.reshape(len(part), -1)
        if test.statistic.quadratic:
            return np.einsum("bu,bu->b", signs @ (flat @ flat.T), signs)
        chunks = np.array_split(signs, -(-len(signs) // _FORMED))
        means = ((chunk @ flat).reshape(-1, *part.shape[1:]) for chunk in chunks)
        return np.concatenate([test.statistic.flipped_value(mean, part.sum(axis=0)) for mean in means])

    def draw(numbers: range) -> Array:
        coins = stream(settings.seed, "signs", numbers.start).integers(2, size=(len(numbers), len(rows)), dtype=np.int8)
        return np.column_stack([flipped(part, (2.0 * coins - 1) * np.sqrt(inflation)) for part in parts])

    return resample(Resampled.of(test, _NAMES[settings.rows]), draw, settings)
