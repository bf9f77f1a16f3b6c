"""The wild bootstrap, which flips the signs of whole units' sums at random.

A unit is a group of rows that is taken to be independent of the others, such as a cluster or a block of a series.
"""

import math
from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.streams import stream
from kerneltest.inference.resampled import Resampled
from kerneltest.inference.stopping import EXCEEDANCES, USUAL_RESAMPLES, resample
from kerneltest.result import Inconclusive
from kerneltest.settings import NullSettings
from kerneltest.statistics.subtest import Subtest, UnitSums
from kerneltest.support.errors import InputError

# Fewer blocks than this give a coarse null.
_FEWEST_BLOCKS = 12
# More blocks than this are short, and hide a slow wave under the noise.
_MOST_BLOCKS = 64
# Neighbouring blocks that are less correlated than this need no more merging.
_SLIGHT_CORRELATION = 0.1
# The blocks' correlation r is capped here, as the variance inflation (1 + r) / (1 - r) has no bound.
MOST_CORRELATION = 0.9
# A statistic that needs the flipped matrices themselves gets this many at a time.
_MATRICES_AT_ONCE = 100


def fewest_units(level: float) -> int:
    """Return the fewest units whose flips can reach this level, given that k units give p-values down to 2 / 2^k."""
    return math.ceil(1 - math.log2(level))


def _smallest_pvalue(influence: Array, inflation: float, seed: int) -> float:
    """Return the p-value that the flips would give if every unit's sum pointed the same way, with size `influence`."""
    signs = 2.0 * stream(seed, "best case").integers(2, size=(USUAL_RESAMPLES, len(influence))) - 1
    exceedances = np.count_nonzero(inflation * (signs @ influence) ** 2 >= influence.sum() ** 2)
    # A few exceedances can occur by chance, and must not make a test at a strict level inconclusive.
    simulated = exceedances / USUAL_RESAMPLES if exceedances >= EXCEEDANCES else 0.0
    return max(simulated, 2.0 ** (1 - len(influence)))


def few_units_carry(units: UnitSums, scale: int, level: float) -> bool:
    """Whether the effective number of units, (Σ size)² / Σ size², is under twice the fewest that the level needs."""
    sizes = np.linalg.norm(units.parts[scale].reshape(len(units.rows), -1), axis=1)
    return bool(sizes.sum() ** 2 < 2 * fewest_units(level) * sizes @ sizes)


def series_blocks(
    units: UnitSums, level: float, fewest: int = _FEWEST_BLOCKS, most: int = _MOST_BLOCKS
) -> tuple[Array, float]:
    """Merge neighbouring units into between `fewest` and `most` blocks, until their sums are nearly uncorrelated.

    Returns the first unit of each block, and the correlation that is left between neighbouring blocks.
    """
    fewest, count = max(fewest, fewest_units(level) + 3), len(units.rows)
    flat = units.parts[0].reshape(count, -1)
    centred = flat - np.outer(units.rows / units.rows.sum(), flat.sum(axis=0))
    correlation = 0.0
    while True:
        starts = np.arange(count) * len(flat) // count
        sums = np.add.reduceat(centred, starts)
        total = np.sum(sums**2)
        # Centring biases the correlation by -1 / count.
        measured = float(np.sum(sums[1:] * sums[:-1]) / total + 1 / count) if total else 0.0
        # Doubling the blocks' length at best halves the correlation, and a few blocks can hide it by chance.
        correlation = max(measured, correlation / 2)
        if (correlation < _SLIGHT_CORRELATION and count <= most) or count <= fewest:
            return starts, float(np.clip(correlation, 0, MOST_CORRELATION))
        count = max(count // 2, fewest)


def require_units(count: int, needed: int, level: float) -> None:
    """Raise an InputError if there are fewer than `needed` units."""
    if count < needed:
        raise InputError(
            f"{count} clusters or time points cannot show anything at level {level:.3g}; at least "
            f"{fewest_units(level)} are needed. Use a finer --group or --time column. "
            "For a sampler's chains, add --rows series."
        )


def sign_flips(
    test: Subtest,
    settings: NullSettings,
    name: str,
    inflation: float = 1.0,
    *,
    influence: Array | None = None,
    blocks: tuple[Array, float] | None = None,
    variance_floors: Array | None = None,
) -> Resampled:
    """Return the evidence under the wild bootstrap, whose variance is multiplied by `inflation`.

    `name` is what the result calls this null. `influence` is each unit's contribution to the clearest possible finding,
    which tells whether the flips could reject at all. `blocks` merges neighbouring units, and is what `series_blocks`
    returns. `variance_floors` has a total variance for each scale, to which the flipped sums are widened if they fall
    short.
    """
    require_units(len(test.units.rows), 2, settings.level)
    null, parts, rows = Resampled.of(test, name), test.units.parts, test.units.rows
    if influence is None:
        # In two tables, the smaller one's rows count for more.
        influence = np.abs(test.units.y[0][:, 0]) if test.two_sample else rows
    if blocks:
        starts, correlation = blocks
        rows, influence, *parts = (np.add.reduceat(values, starts) for values in (rows, influence, *parts))
        # This factor gives the variance of a sum whose terms' correlations fall off geometrically.
        inflation *= (1 + correlation) / (1 - correlation)
    if test.units.x:
        # Centring on the overall mean takes a degree of freedom from the units.
        inflation /= 1 - np.sum((rows / test.n) ** 2)
    if variance_floors is not None:
        variances = inflation * np.array([np.vdot(part, part) for part in parts])
        parts = [
            part * (floor / variance) ** 0.5 if 0 < variance < floor else part
            for part, variance, floor in zip(parts, variances, variance_floors)
        ]

    def flipped(part: Array, signs: Array) -> Array:
        """Return one scale's statistic for each row of `signs`, which has the shape (resamples, units)."""
        flat = part.reshape(len(part), -1)
        if test.statistic.quadratic and flat.shape[1] < len(flat):
            return np.sum((signs @ flat) ** 2, axis=1)
        if test.statistic.quadratic:
            return np.einsum("bu,bu->b", signs @ (flat @ flat.T), signs)
        chunks = np.array_split(signs, -(-len(signs) // _MATRICES_AT_ONCE))
        means = ((chunk @ flat).reshape(-1, *part.shape[1:]) for chunk in chunks)
        return np.concatenate([test.statistic.flipped_value(mean, part.sum(axis=0)) for mean in means])

    def draw(numbers: range) -> Array:
        coins = stream(settings.seed, "signs", numbers.start).integers(2, size=(len(numbers), len(rows)), dtype=np.int8)
        signs = (2.0 * coins - 1) * np.sqrt(inflation)
        if not test.noise:
            return np.column_stack([flipped(part, signs) for part in parts])
        # An error that all the rows share, such as a saved fit's, gets normal multipliers in place of signs.
        normals = stream(settings.seed, "shared error", numbers.start).standard_normal(
            (len(numbers), len(test.noise[0]))
        )
        with_noise = (np.vstack([part[..., 0], noise]) for part, noise in zip(parts, test.noise))
        return np.column_stack([flipped(part, np.hstack([signs, normals])) for part in with_noise])

    if _smallest_pvalue(influence, inflation, settings.seed) > settings.level:
        cause = "the rows hold too few independent blocks or clusters to show anything"
        reason = Inconclusive(f"{cause} at level {settings.level:.3g}. Add rows, or raise --alpha.")
        null = replace(null, why_inconclusive=reason)
    return resample(null, draw, settings)
