"""The null for a series: slide one side along the other."""

from dataclasses import replace

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.marginal import Marginal
from kerneltest.core.pairing import SHIFT_ROWS, Pairing
from kerneltest.core.permutation import cheapest_route
from kerneltest.core.pvalues import Resampled
from kerneltest.core.views import Side

_STEP_FEATURES, _STEP_SHARE = 3, 0.2


def shifts(pairing: Pairing, resamples: int, seed: int) -> Resampled:
    """A long table lends an even thinning of its rows, whose extra noise errs on the safe side."""
    step = -(-pairing.x.sampled // SHIFT_ROWS)
    x, y = ([side.side.rows(view)[::step] for view in range(len(side.views))] for side in (pairing.x, pairing.y))
    n, pairs, statistic = len(x[0]), list(pairing.pairs), pairing.statistic
    found = Resampled(pairing.observed, np.empty(0), pairing.weights, pairing.tolerance(), "shifts")
    if statistic.quadratic and not pairing.labelled:
        # Series that wander give few distinct shifts, but their steps from row to row give many.
        for views in (x, y):
            views.append(np.diff(views[0][:, :_STEP_FEATURES], axis=0, prepend=views[0][:1, :_STEP_FEATURES]))
            views[-1] = views[-1] - views[-1].mean(axis=0)
        pairs.append((len(x) - 1, len(y) - 1))
        value = float(np.sum((x[-1].T @ y[-1] / n) ** 2))
        size = float(np.sum(x[-1] ** 2) * np.sum(y[-1] ** 2)) / n**2
        found = replace(
            found,
            observed=np.append(found.observed, value),
            weights=np.append(found.weights * (1 - _STEP_SHARE), _STEP_SHARE),
            tolerance=np.append(found.tolerance, statistic.tolerance(value, size)),
            reported_as=[*range(len(pairing.pairs)), 0],
        )
    # Wrapping around puts a jump in a wandering series, and only the unshifted pair would be free of it. So the
    # series continues as its mirror image. A table's label wraps around instead, which keeps both sizes.
    ring = np.arange(n) if pairing.labelled else np.concatenate([np.arange(n), np.arange(n)[::-1]])
    offsets = 1 + np.random.default_rng([seed, 4]).permutation(len(ring) - 1)[:resamples]

    def orders(rng: np.random.Generator, numbers: range) -> Array:
        return ring[(offsets[numbers.start : numbers.stop, None] + np.arange(n)) % len(ring)]

    sides = (Marginal(n, Side(views), None, [view.var(axis=0) for view in views]) for views in (x, y))
    route = cheapest_route(next(sides), next(sides), pairs, statistic, orders)
    assert route is not None
    return replace(found, draws=route.draw(len(offsets), seed))
