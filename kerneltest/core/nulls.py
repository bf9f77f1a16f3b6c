"""Which null distribution a pairing gets."""

from dataclasses import replace

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.limit import Limit
from kerneltest.core.marginal import Marginal
from kerneltest.core.pairing import SHIFT_ROWS, Pairing
from kerneltest.core.permutation import Orders, cheapest_route
from kerneltest.core.pvalues import Cautious, Evidence, MarkovBound, Resampled
from kerneltest.core.serial import random_signs, require_units, series_blocks
from kerneltest.core.shifts import shifts
from kerneltest.errors import InputError
from kerneltest.options import Options

LIMIT_ROWS = 1000
# The limit is trusted when about fifty rows or more carry the main scale's statistic, and ten that of a
# scale with a small share of the level.
MOST_STRAIN = 0.02
_MINOR_SHARE, _MINOR_SLACK = 0.15, 5
# Nanoseconds a resample up to which permuting beats giving up the scales that the limit cannot serve.
_AFFORDABLE = 3e6
# Neighbouring blocks this alike mean a trend or a random walk, which sign flips cannot handle.
_LONG_MEMORY = 0.3


def evidence(
    pairing: Pairing,
    mode: str,
    options: Options,
    resamples: int | None = None,
    most_strain: float = MOST_STRAIN,
) -> Evidence:
    """The null for rows that are `independent`, a `series` or `clusters`."""
    found = _choose(pairing, mode, options, resamples or options.resample_count(must_reach=False), most_strain)
    if resamples is None and not isinstance(found, Limit):
        options.resample_count()
    return found


def _choose(pairing: Pairing, mode: str, options: Options, resamples: int, most_strain: float) -> Evidence:
    if not any(pairing.x.trace(i) * pairing.y.trace(j) > 0 for i, j in pairing.pairs):
        return MarkovBound(0.0, 0.0)
    if mode == "series" and len(pairing.unit_rows) == 1:
        return shifts(pairing, resamples, options.seed)
    if mode == "independent" and options.null != "bootstrap":
        return _independent_rows(pairing, options, resamples, most_strain)
    return bootstrap(pairing, mode, options, resamples)


def bootstrap(pairing: Pairing, mode: str, options: Options, resamples: int, inflation: float = 1.0) -> Evidence:
    """Flip the signs of whole units' sums."""
    unit_cross, rows = pairing.unit_cross, pairing.unit_rows
    require_units(len(rows), options)
    if mode == "series":
        starts, left = series_blocks(unit_cross[0], rows, options.level)
        if left > _LONG_MEMORY and min(pairing.n, SHIFT_ROWS) * options.level >= 1:
            return shifts(pairing, resamples, options.seed)
        unit_cross, rows = (
            [np.add.reduceat(shares, starts) for shares in unit_cross],
            np.add.reduceat(rows, starts),
        )
        inflation *= 1 + 2 * left
    # Centring on the overall mean takes a degree of freedom from the units.
    inflation /= 1 - np.sum((rows / pairing.n) ** 2)
    signs = random_signs(resamples, len(rows), options.seed) * np.sqrt(inflation)
    draws = np.empty((resamples, len(unit_cross)))
    for scale, shares in enumerate(unit_cross):
        flat = shares.reshape(len(shares), -1)
        if pairing.statistic.quadratic:
            draws[:, scale] = np.einsum("bu,bu->b", signs @ (flat @ flat.T), signs)
            continue
        for start in range(0, resamples, 100):
            flipped = (signs[start : start + 100] @ flat).reshape(-1, *shares.shape[1:])
            draws[start : start + 100, scale] = pairing.statistic.flipped_value(flipped, pairing.cross[scale])
    name = {"independent": "bootstrap", "series": "block-bootstrap", "clusters": "cluster-bootstrap"}[mode]
    flips = resampled(pairing, draws, name)
    # Flips see only the coincidences that happened, so they take an empty cell of rare values for a finding.
    if max(pairing.statistic.strain(pairing.x, pairing.y, pair) for pair in pairing.pairs) > 0.2:
        return Cautious([flips, _independent_rows(pairing, replace(options, null="auto"), resamples, MOST_STRAIN)])
    return flips


def resampled(pairing: Pairing, draws: Array, name: str) -> Resampled:
    return Resampled(pairing.observed, draws, pairing.weights, pairing.tolerance(), name)


def reordered(pairing: Pairing, orders: Orders | None, resamples: int, seed: int, name: str) -> Resampled:
    route = cheapest_route(pairing.x, pairing.y, pairing.pairs, pairing.statistic, orders)
    if route is None:
        raise InputError(f"{pairing.n:,} rows are too many to permute. Leave out --null permutation.")
    return resampled(pairing, route.draw(resamples, seed), name)


def _independent_rows(pairing: Pairing, options: Options, resamples: int, most_strain: float) -> Evidence:
    x, y, pairs, statistic = pairing.x, pairing.y, pairing.pairs, pairing.statistic
    if options.null == "permutation" or (options.null == "auto" and pairing.n < LIMIT_ROWS):
        return reordered(pairing, None, resamples, options.seed, "permutation")
    live = [scale for scale, (i, j) in enumerate(pairs) if x.trace(i) * y.trace(j) > 0]
    limits = most_strain * np.where(pairing.weights < _MINOR_SHARE, _MINOR_SLACK, 1)
    limits[live[0]] = most_strain
    accurate = [scale for scale in live if statistic.strain(x, y, pairs[scale]) <= limits[scale]]
    if options.null == "asymptotic" or accurate == live:
        return _limit(pairing, live, options, resamples)
    route = cheapest_route(x, y, pairs, statistic)
    if live[0] in accurate and (route is None or route.cost > _AFFORDABLE):
        return _limit(pairing, accurate, options, resamples)
    if route:
        return resampled(pairing, route.draw(resamples, options.seed), "permutation")
    if route := cheapest_route(x, y, pairs[:1], statistic):
        draws = route.draw(resamples, options.seed)
        return Resampled(pairing.observed[:1], draws, pairing.weights[:1], pairing.tolerance()[:1], "permutation")
    return MarkovBound(float(pairing.observed[0]), statistic.null_mean(x, y, pairs[0]))


def _limit(pairing: Pairing, scales: list[int], options: Options, resamples: int) -> Evidence:
    x, y = pairing.x, pairing.y
    pairs = [pairing.pairs[scale] for scale in scales]
    spectra = [found for pair in pairs if (found := pairing.statistic.spectrum(x, y, pair)) is not None]
    if not spectra:
        return resampled(pairing, _gaussian_draws(pairing, resamples, options.seed), "asymptotic")
    overlaps = np.array([[np.sqrt(x.overlap(i, k)) * np.sqrt(y.overlap(j, m)) for k, m in pairs] for i, j in pairs])
    sizes = np.sqrt(np.diag(overlaps))
    correlation = np.minimum(overlaps / np.outer(sizes, sizes), 1) ** 2
    return Limit(pairing.observed[scales], spectra, correlation, pairing.weights[scales], scales, options.seed)


def _gaussian_draws(pairing: Pairing, resamples: int, seed: int) -> Array:
    """The limit of the cross-covariance itself, for a statistic with no chi-square form."""
    lefts, rights = _roots(pairing.x), _roots(pairing.y)
    rng = np.random.default_rng([seed, 6])
    draws = np.empty((resamples, len(pairing.pairs)))
    for start in range(0, resamples, 50):
        noise = rng.standard_normal((min(50, resamples - start), len(lefts[0]), len(rights[0])))
        for scale, (i, j) in enumerate(pairing.pairs):
            cross = lefts[i].T @ noise @ rights[j] / np.sqrt(pairing.n - 1)
            draws[start : start + 50, scale] = pairing.statistic.value(cross)
    return draws


def _roots(side: Marginal) -> list[Array]:
    count = len(side.views)
    values, vectors = np.linalg.eigh(np.block([[side.covariance(i, j) for j in range(count)] for i in range(count)]))
    kept = values > 1e-7 * values[-1]
    root = (vectors[:, kept] * np.sqrt(values[kept])).T
    return np.hsplit(root, np.cumsum([view.shape[1] for view in side.views])[:-1])
