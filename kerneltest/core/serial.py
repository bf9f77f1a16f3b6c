"""Rows that depend on each other: noticing it, and cutting the rows into units that do not."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.errors import InputError
from kerneltest.options import Options

UNITS = 128
_FEWEST_BLOCKS = 12


def plainly_serial(features: Array, alone: bool = False) -> bool:
    """Whether rows resemble their next neighbours more than a shuffled file's would.

    `alone` asks for stronger evidence, for when no second side has to agree.
    """
    centred = features[:, :8] - features[:, :8].mean(axis=0)
    n, size = len(centred), float(np.abs(centred).max())
    if size < 1e-12:
        return False
    centred = centred.astype(float) / size
    covariance = centred.T @ centred / n
    norm = float(np.sum(covariance**2))
    kurtosis = np.mean(np.einsum("ij,ij->i", centred @ covariance, centred) ** 2) / norm**2
    sigmas = float(np.clip(0.62 * math.log(n), 2.1, 3.7)) + (0.7 if alone else 0)
    running = np.vstack([np.zeros(centred.shape[1]), np.cumsum(centred, axis=0)])
    for window in (1, 4, 16, 64, 256):
        if window > max(1, n / 20):
            break
        following = running[np.minimum(np.arange(n) + 1 + window, n)] - running[1:]
        score = (np.sum(centred * following) + window * np.trace(covariance)) / math.sqrt(n * window * norm)
        # Rare values and long windows skew the score, so the bar rises with them (Cornish-Fisher).
        skew = kurtosis / math.sqrt(n * window) + 2 * math.sqrt((window - 1) / n)
        if (abs(score) if window == 1 else score) > sigmas + (sigmas**2 - 1) / 6 * skew:
            return True
    return False


@dataclass(frozen=True)
class KeyRanges:
    """Units as ranges of the rows' key: stretches of a series, or whole clusters.

    Clusters that share a range form one larger cluster, which is as valid.
    """

    starts: Array

    @classmethod
    def fit(cls, sample: Rows, most: int = UNITS) -> "KeyRanges":
        keys = np.sort(sample.key())
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        count = min(most, len(keys))
        return cls(keys[np.arange(1, count) * len(keys) // count])

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")


def require_units(count: int, options: Options) -> None:
    """A test that could never reject is an error, unless it only runs as a precaution."""
    level = options.level
    needed = math.ceil(math.log2(2 / level))
    if count < needed and options.row_mode != "auto":
        raise InputError(
            f"{count} clusters or time points cannot show anything at level {level:.3g}; at least {needed} are "
            "needed. Use a finer --group or --time column."
        )


def _neighbour_correlation(sums: Array, counts: Array) -> float:
    flat = sums.reshape(len(sums), -1)
    spread = flat - np.outer(counts / counts.sum(), flat.sum(axis=0))
    total = np.sum(spread**2)
    return float(np.sum(spread[1:] * spread[:-1]) / total + 1 / len(flat)) if total else 0.0


def series_blocks(sums: Array, counts: Array, level: float) -> tuple[Array, float]:
    """Merge neighbouring units until their sums are nearly uncorrelated.

    Returns the first unit of each block, and the correlation that is left between neighbouring blocks.
    """
    fewest = max(_FEWEST_BLOCKS, math.ceil(math.log2(2 / level)) + 3)
    blocks = len(sums)
    while True:
        starts = np.arange(blocks) * len(sums) // blocks
        left = _neighbour_correlation(np.add.reduceat(sums, starts), np.add.reduceat(counts, starts))
        # A slow wave under much noise shows only in longer blocks, so long blocks are preferred anyway.
        if (left < 0.1 and blocks <= 64) or blocks <= fewest:
            return starts, max(left, 0.0)
        blocks = max(blocks // 2, fewest)


def random_signs(resamples: int, units: int, seed: int) -> Array:
    return np.random.default_rng([seed, 5]).integers(2, size=(resamples, units), dtype=np.int8) * 2.0 - 1
