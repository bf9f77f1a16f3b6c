"""Rounded values: finding each column's step, and redrawing each value inside its cell."""

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.errors import InputError
from kerneltest.methods.gof.support import Support
from kerneltest.models.base import Model
from kerneltest.models.univariate import Bounded

# A coarse column with fewer values is a count or a rating, not a rounded measurement.
_FEWEST_VALUES = 20
# A density is nearly flat inside a cell, so a few steps mix, and a few rounds settle the fit.
_METROPOLIS_STEPS, _ROUNDS = 6, 4


def grid_step(values: Array) -> float:
    """The spacing of the grid that the values lie on, or 0."""
    distinct = np.unique(values[:: max(1, len(values) // 200_000)])
    gaps = np.diff(distinct)
    # Differences of the size of floating-point error are no steps.
    gaps = gaps[gaps > 1e-9 * gaps.max(initial=0)]
    if len(gaps) < 1:
        return 0.0
    for parts in range(1, 11 if len(gaps) > 12 else 2):
        step = gaps.min() / parts
        short = gaps[gaps < 200 * step]
        if np.abs(short / step - np.round(short / step)).max() < 0.05 and 2 * len(short) > len(gaps):
            repeated_or_many = len(distinct) < len(values) or len(short) > 10
            return float(short.sum() / np.round(short / step).sum()) if repeated_or_many else 0.0
    return 0.0


def steps_that_matter(x: Array, names: list[str], support: Support) -> Array:
    """Each column's step, or 0 if no scale could see it. A plainly discrete column is an error."""
    steps = np.array([grid_step(column) for column in x.T])
    for index, (name, column) in enumerate(zip(names, x.T)):
        if column.min() == column.max():
            raise InputError(f"column {name!r} is constant, which no continuous model gives. Leave it out.")
        if steps[index] > column.std() / 2 and (count := len(np.unique(column))) < _FEWEST_VALUES:
            raise InputError(
                f"column {name!r} is discrete ({count} values, {steps[index]:.3g} apart), and gof tests continuous "
                "models. Compare it with a reference sample using drift."
            )
        spread = np.ptp(np.quantile(column[:: max(1, len(column) // 20_000)], [0.25, 0.75]))
        room = min(column.min() - support.low[index], support.high[index] - column.max())
        if steps[index] < 1e-3 * spread and room > 20 * steps[index]:
            steps[index] = 0
    return steps


def _cells(x: Array, steps: Array, support: Support) -> tuple[Array, Array]:
    return np.maximum(x - steps / 2, support.low), np.minimum(x + steps / 2, support.high)


def _redrawn(model: Model, start: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    if isinstance(model, Bounded):
        ends, first, inverse = np.unique(low[:, 0], return_index=True, return_inverse=True)
        below, above = model.cdf(ends)[inverse, None], model.cdf(high[first, 0])[inverse, None]
        drawn = model.quantile(np.minimum(rng.uniform(below, np.maximum(above, below)), 1 - 1e-16))
        # Far in a tail the distribution function has no digits left, and the cell is as good as flat.
        return np.where((above - below > 1e-13) & (drawn > low) & (drawn < high), drawn, start)
    current, height = start.copy(), model.log_density(start)
    for _ in range(_METROPOLIS_STEPS):
        proposed = low + (high - low) * rng.random(low.shape)
        proposed_height = model.log_density(proposed)
        accepted = height - proposed_height < rng.exponential(size=len(low))
        np.copyto(current, proposed, where=accepted[:, None])
        np.copyto(height, proposed_height, where=accepted)
    return current


def fit_and_redraw(
    model: Model, x: Array, steps: Array, support: Support, rng: np.random.Generator
) -> tuple[Model, Array]:
    """Stochastic EM: the fit and the unrounded values improve each other in turn."""
    low, high = _cells(x, steps, support)
    x = support.off_the_edge(low + (high - low) * rng.random(x.shape) if steps.any() else x)
    model = model.fit(x, rng) if model.free else model
    coarse = isinstance(model, Bounded) or (steps > 0.05 * x.std(axis=0)).any()
    rounds = 0 if not steps.any() else 1 if not coarse else _ROUNDS * (3 if isinstance(model, Bounded) else 1)
    for _ in range(min(rounds, 1) if isinstance(model, Bounded) and not model.free else rounds):
        x = support.off_the_edge(_redrawn(model, x, low, high, rng))
        model = model.fit(x, rng) if model.free else model
    return model, x


def tilted_redraw(x: Array, score: Array, steps: Array, support: Support, rng: np.random.Generator) -> Array:
    """With only a score, the log density is taken as straight inside each cell."""
    low, high = _cells(x, steps, support)
    tilt = np.clip(score * (high - low), -30, 30)
    tilt[np.abs(tilt) < 1e-6] = 1e-6
    return low + (high - low) * np.log1p(rng.random(x.shape) * np.expm1(tilt)) / tilt
