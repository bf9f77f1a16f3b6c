"""The rows and the model in the coordinates where the test runs, and the scales that it uses."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kerneltest.core.columns import Array
from kerneltest.core.features import pivoted_cholesky
from kerneltest.core.kernels import Gaussian, make_kernel
from kerneltest.core.points import Lens, Points, median_distance, pair_distances
from kerneltest.errors import InputError
from kerneltest.methods.fit.stein import Batch, View
from kerneltest.methods.fit.support import Support
from kerneltest.models.base import Model
from kerneltest.options import Options

_FRACTIONS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_MMD_FRACTIONS = (1, 1 / 4)
_COLUMN_FRACTIONS = (1, 1 / 3)
_POOL_ROWS = 1000


@dataclass(frozen=True)
class Frame:
    """The map from data to test coordinates: onto the whole line, then centred and scaled."""

    support: Support
    centre: Array
    spread: Array

    @classmethod
    def fit(cls, support: Support, x: Array, options: Options) -> "Frame":
        line = support.to_line(x)[0]
        if options.bandwidth == "auto":
            # With the tails pulled in, so that one wild value cannot squash a column.
            line = np.sort(line[:: max(1, len(line) // 20_000)], axis=0)
            trimmed = np.clip(line, line[len(line) // 50], line[-1 - len(line) // 50])
            line = np.where(trimmed[0] < trimmed[-1], trimmed, line)
        spread = np.ones(x.shape[1]) if options.scale == "none" else line.std(axis=0)
        return cls(support, line.mean(axis=0), np.where(spread > 0, spread, 1.0))

    def place(self, x: Array) -> Array:
        return (self.support.to_line(x)[0] - self.centre) / self.spread

    def restore(self, scaled: Array, column: int) -> Array:
        return self.support.from_line(scaled * self.spread[column] + self.centre[column], column)

    def batch(self, x: Array, score: Array, model: Model | None, replicates: int, rng: np.random.Generator) -> Batch:
        line, line_score = self.support.to_line(x, score)
        drawn = np.empty((0, *x.shape))
        if model and replicates:
            drawn = self.place(draw(model, self.support, rng, replicates * len(x))).reshape(replicates, *x.shape)
        return Batch((line - self.centre) / self.spread, line_score * self.spread, drawn)


def draw(model: Model, support: Support, rng: np.random.Generator, n: int) -> Array:
    return support.off_the_edge(model.sample(rng, n))


def choose_views(x: Array, sampleable: bool, finest: float, options: Options, rng: np.random.Generator) -> list[View]:
    """`finest` is the narrowest bandwidth that rounding leaves usable."""
    kernel = make_kernel(options.kernel)
    if not (kernel.radial if options.method == "mmd" else kernel.smooth):
        raise InputError(f"the {kernel} kernel cannot be used here. Use --kernel imq or gaussian.")
    kind = "mmd" if options.method == "mmd" else "ksd"
    if isinstance(options.bandwidth, float):
        return [View(kind, kernel, options.bandwidth, 1)]
    some = x[rng.permutation(len(x))[:_POOL_ROWS]]
    median = median_distance(pair_distances(Points.of(some))) or 1.0
    if options.bandwidth == "median":
        return [View(kind, kernel, median, 1)]
    widths = [median * fraction for fraction in _FRACTIONS if median * fraction >= finest] or [finest]
    views = [View(kind, kernel, width, 1) for width in widths]
    if kind == "ksd" and x.shape[1] > 1 and not options.exact:
        # In many dimensions no row has near neighbours, but each column's own shape is plain to see.
        unit = float(np.median(some.std(axis=0)))
        views += [View("columns", kernel, unit * f, 1) for f in _COLUMN_FRACTIONS if unit * f >= finest]
    if options.method == "auto" and sampleable:
        # The score cannot see how mass is shared between far-apart modes.
        views += [View("mmd", kernel, median * fraction, 0.5) for fraction in _MMD_FRACTIONS]
    return views


def with_landmarks(views: list[View], pool: Array, dense: bool, most: int, rng: np.random.Generator) -> list[View]:
    """`pool` must not be the tested rows themselves: a row that is also a landmark would stand out."""
    width = max(views[0].bandwidth / 16, min(view.bandwidth for view in views))
    points, weights = Points.of(pool), np.full(len(pool), 1 / len(pool))
    chosen = pivoted_cholesky(Lens(Gaussian(), width), points, weights, 1e-4, most, rng)[0][:most]
    grid = 1.5 * ndtri((np.arange(16)[:, None] + 0.5) / 16) * np.median(pool.std(axis=0))
    return [
        view.with_landmarks(grid)
        if view.kind == "columns"
        else view
        if dense and view.kind == views[0].kind
        else view.with_landmarks(pool[chosen])
        for view in views
    ]
