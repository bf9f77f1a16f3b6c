"""Rows that depend on each other: noticing a series, and cutting the rows into units that are independent."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows

# Enough units for a smooth null, and few enough to keep a cross-covariance for each.
UNITS = 128
# A series shows in the strongest features; more would only add noise.
SERIAL_FEATURES = 8
# Each row is compared with the mean of this many following ones, so that a slow wave shows under noise.
_WINDOWS = (1, 4, 16, 64, 256)


def looks_serial(*variables: Array, within: Array | None = None) -> bool:
    """Whether the features of every variable resemble the following rows' more than a shuffled file's would.

    `within` labels stretches whose own means do not count, as a step between two tables is no series.
    """
    return all(autocorrelated(features, within, alone=len(variables) == 1) for features in variables)


def autocorrelated(features: Array, within: Array | None = None, alone: bool = False) -> bool:
    centred = features[:, :SERIAL_FEATURES].astype(float)
    for rows in [slice(None)] if within is None else [within == label for label in np.unique(within)]:
        centred[rows] -= centred[rows].mean(axis=0)
    n, size = len(centred), float(np.abs(centred).max())
    if size < 1e-12:
        return False
    centred /= size
    covariance = centred.T @ centred / n
    norm = float(np.sum(covariance**2))
    kurtosis = np.mean(np.einsum("ij,ij->i", centred @ covariance, centred) ** 2) / norm**2
    # A short series cannot give many sigmas, and on a long table a false alarm costs time. With no second
    # variable to agree, the bar is higher.
    sigmas = float(np.clip(0.62 * math.log(n), 2.1, 3.7)) + (0.7 if alone else 0)
    running = np.vstack([np.zeros(centred.shape[1]), np.cumsum(centred, axis=0)])
    # Under twenty windows, the score is far from normal.
    for window in (window for window in _WINDOWS if window <= max(1, n / 20)):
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
        keys = np.unique(sample.key())
        count = min(most, len(keys))
        return cls(keys[np.arange(1, count) * len(keys) // count])

    def __call__(self, rows: Rows) -> Array:
        return np.searchsorted(self.starts, rows.key(), side="right")
