"""Finding the seasons of a series: from its dates, or else from a sharp peak in its periodogram."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import fdtrc

from kerneltest.data.columns import Array
from kerneltest.inference.innovations import without

_CALENDAR = {"daily": 86_400.0, "weekly": 604_800.0, "yearly": 31_556_952.0}
# A season has a mean for each of its slots if those are no more than a week has hours, and each comes this often.
_MOST_SLOTS, _ROWS_A_SLOT = 168, 3
# Otherwise it has up to this many harmonics, one for every so many rows.
_MOST_HARMONICS, _ROWS_A_HARMONIC = 8, 40
# Removing a season that is not there costs little, so a calendar's season needs only this p-value.
_SEASON_PVALUE = 0.01
# A peak is this many times the periodogram's local mean, beyond the logarithm of the number of frequencies, by which
# noise gives one in about a hundred series. The local mean is taken over this many frequencies.
_PEAK_EXCESS, _NEIGHBOURS = 8.0, 48
# A peak needs this many cycles to be told from a slow wave.
_FEWEST_CYCLES = 4
# The least step is the clock's own, and no stray, if it occurs this often.
_COMMON_STEPS = 10
# The periodogram covers this many steps at most, and is this many times finer than its resolution.
_LONGEST, _PADDING = 250_000, 4
# A shorter series than this is quick to transform at any length.
_ROUNDED_LENGTH = 10_000


@dataclass(frozen=True)
class Season:
    """A cycle of this `period`, in the unit of the times. Its phase is counted from the time `origin`."""

    name: str
    period: float
    origin: float
    # It has this many slots, such as 7 days, or 0 if it is followed by harmonics.
    slots: int
    harmonics: int

    @classmethod
    def of(cls, name: str, period: float, times: Array) -> "Season":
        steps = period / step_of(times)
        slots = round(steps)
        # Months differ in length, so a year of them is only nearly whole. A year of weeks is not meant to be.
        whole = abs(steps - slots) < (0.3 if slots <= 12 else 0.01)
        has_slots = whole and slots <= min(_MOST_SLOTS, len(times) / _ROWS_A_SLOT)
        harmonics = int(np.clip(min(len(times) // _ROWS_A_HARMONIC, (steps - 1) // 2), 1, _MOST_HARMONICS))
        return cls(name, period, float(times.min()), slots * has_slots, harmonics)

    def terms(self, times: Array) -> Array:
        """Return the rows' indicators of their slots, or their sines and cosines."""
        phases = (times - self.origin) / self.period % 1
        if self.slots:
            return 1.0 * (np.round(phases * self.slots)[:, None] % self.slots == np.arange(1, self.slots))
        angles = 2 * np.pi * np.outer(phases, np.arange(1, self.harmonics + 1))
        return np.hstack([np.cos(angles), np.sin(angles)])


def step_of(times: Array) -> float:
    """Return the usual step from one time to the next. Gaps make steps longer, and so does sampling a large table."""
    steps = np.diff(np.unique(times))
    if not len(steps):
        return 1.0
    multiples = steps / steps.min()
    on_a_grid = np.mean(np.abs(multiples - multiples.round()) < 1e-3) > 0.99
    common = np.count_nonzero(multiples < 1.5) >= _COMMON_STEPS
    return float(steps.min() if on_a_grid and common else np.quantile(steps, 0.25, method="lower"))


def covariates(times: Array, seasons: Sequence[Season]) -> Array:
    """Return a constant, a straight line in time and the seasons' terms."""
    line = (times - times.mean()) / (np.ptp(times) or 1)
    return np.column_stack([np.ones(len(times)), line, *(season.terms(times) for season in seasons)])


def growing_covariates(times: Array, seasons: Sequence[Season]) -> Array:
    """Return the `covariates` and, if the rows are enough, each season's terms times the line, so that it may grow."""
    terms = covariates(times, seasons)
    enough = len(times) >= 2 * _ROWS_A_SLOT * terms.shape[1]
    return np.hstack([terms, terms[:, 1:2] * terms[:, 2:]]) if enough else terms


def _follows(features: Array, times: Array, season: Season, known: Sequence[Season]) -> bool:
    """Whether the season explains any of the features beyond a line, the known seasons and the row before."""
    fewer, more = covariates(times, known)[1:], covariates(times, [*known, season])[1:]
    added, left = more.shape[1] - fewer.shape[1], len(more) - more.shape[1] - 1
    if left < added:
        return False
    squares = []
    for terms in (fewer, more):
        now, before = without(terms, features[1:]), without(terms, features[:-1])
        explained = np.sum(now * before, axis=0) ** 2 / (np.sum(before**2, axis=0) + 1e-12)
        squares.append(np.maximum(np.sum(now**2, axis=0) - explained, 0) + 1e-9)
    ratios = np.maximum(squares[0] / squares[1] - 1, 0) * left / added
    return bool(fdtrc(added, left, ratios.max()) * features.shape[1] < _SEASON_PVALUE)


def _peak(values: Array, times: Array, known: Sequence[Season]) -> float | None:
    """Return the period, in steps, of the periodogram's sharpest peak apart from the known seasons, if it has one."""
    index = np.round((times - times.min()) / step_of(times)).astype(int)
    grid = np.bincount(index[index < _LONGEST], values[index < _LONGEST])
    length = len(grid)
    if length < 6 * _FEWEST_CYCLES:
        return None
    # A first-order filter and the taper keep a slow wave's power from leaking into the other frequencies.
    whitened = np.append(0, grid[1:] - np.maximum(grid[1:] @ grid[:-1] / (grid @ grid or 1), 0) * grid[:-1])
    taper = np.sin(
        np.pi / 2 * np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) * 10 / length + 0.1, 1)
    )
    # A length with a large prime factor is slow to transform, so a long series is padded to a round one.
    length = length if length < _ROUNDED_LENGTH else -(-length // (step := 2 ** (length.bit_length() - 5))) * step
    power = np.abs(np.fft.rfft(whitened * taper**2, _PADDING * length)) ** 2
    plain = power[::_PADDING]
    # The local mean is that of the median of a band, for bands that widen with the frequency.
    edges = [1]
    while edges[-1] < len(plain):
        edges.append(edges[-1] + int(np.clip(edges[-1], _NEIGHBOURS / 8, max(_NEIGHBOURS, edges[-1] / 20))))
    edges[-2:] = [len(plain)]
    centres, medians = np.transpose([((a + b) / 2, np.median(plain[a:b])) for a, b in pairwise(edges)])
    cycles = np.arange(len(power)) / _PADDING
    local = np.exp(np.interp(cycles, centres, np.log(medians / np.log(2) + 1e-9 * power.max() + 1e-300)))
    sharp = (power / local > np.log(length) + _PEAK_EXCESS) & (cycles >= _FEWEST_CYCLES)
    for season in known:
        # A season that grows or shifts leaves peaks beside its own and its harmonics'.
        repeats = length * step_of(times) / season.period
        sharp &= np.abs((cycles + repeats / 2) % repeats - repeats / 2) > min(_FEWEST_CYCLES, repeats / 4)
    if not sharp.any():
        return None
    count = cycles[np.argmax(power * sharp)]
    # A season is a whole number of steps, of which the peak may be a harmonic.
    for harmonic in range(1, 5):
        whole = round(harmonic * length / count)
        if abs(harmonic * length / whole - count) < 0.3:
            return float(whole)
    return float(length / count)


def seasons_of(features: Array, times: Array, dated: bool) -> Iterator[Season]:
    """Yield the seasons that a column's features follow. `dated` says that the times are seconds."""
    found: list[Season] = []
    step = step_of(times)
    for name, period in _CALENDAR.items() if dated else ():
        if 1.9 * step < period < 1.1 * (np.ptp(times) + step):
            season = Season.of(name, period, times)
            if _follows(features, times, season, found):
                found.append(season)
                yield season
    # Without dates, two peaks cover a day within a week. With them, one covers a cycle that is not the calendar's.
    for _ in range(1 if dated else 2):
        if not (steps := _peak(without(covariates(times, found), features[:, 0]), times, found)):
            return
        found.append(Season.of(f"{steps:.4g}-step", steps * step, times))
        yield found[-1]
