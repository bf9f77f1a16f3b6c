"""Null distributions for goodness of fit: sign flips with the fit projected out, or simulating and refitting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kerneltest.core.columns import Array
from kerneltest.core.parallel import thread_map
from kerneltest.core.pvalues import Resampled
from kerneltest.core.serial import random_signs, require_units, series_blocks
from kerneltest.errors import InputError
from kerneltest.methods.fit.stein import Batch, View
from kerneltest.methods.fit.target import Frame, draw
from kerneltest.methods.moments import gram_root
from kerneltest.models.base import Model
from kerneltest.options import Options
from kerneltest.progress import track

# Up to this many rows, each row's features are formed.
ROW_BY_ROW = 4000
_BLOCK_ROWS = 2000
_FIRST_LOOK = 199
ParameterScores = Callable[[Array | slice], Array]


@dataclass(frozen=True)
class UnitGrams:
    """For each view, the inner products of the units' feature sums, after removing what the fit explains."""

    grams: list[Array]
    unit_rows: Array
    # Each view's mean of h(x, x).
    diagonals: Array

    @property
    def observed(self) -> Array:
        return np.maximum([gram.sum() for gram in self.grams], 0) / self.unit_rows.sum() ** 2

    def effect(self) -> float:
        """The off-diagonal mean of h over its diagonal mean, at the largest scale."""
        n = self.unit_rows.sum()
        return float(np.clip(np.max((n * self.observed / (self.diagonals + 1e-300) - 1) / (n - 1)), 0, 1))

    def flips(self, views: Sequence[View], mode: str, options: Options) -> Resampled:
        grams, rows, inflation = self.grams, self.unit_rows, 1.0
        if mode != "independent":
            require_units(len(rows), options)
        if mode == "series":
            starts, left = series_blocks(gram_root(grams[0]), rows, options.level)
            grams = [np.add.reduceat(np.add.reduceat(gram, starts), starts, axis=1) for gram in grams]
            # A chain that mixes slowly leaves its blocks correlated, which flips alone would ignore.
            left = min(left, 0.9)
            inflation = (1 + left) / (1 - left)
        signs = random_signs(options.resample_count(), len(grams[0]), options.seed)
        draws = np.column_stack([np.einsum("bu,bu->b", signs @ gram, signs) for gram in grams])
        name = {"independent": "bootstrap", "series": "block-bootstrap", "clusters": "cluster-bootstrap"}[mode]
        return _resampled(self.observed, draws * inflation / rows.sum() ** 2, views, name)


def _resampled(observed: Array, draws: Array, views: Sequence[View], name: str) -> Resampled:
    return Resampled(observed, draws, np.array([view.weight for view in views]), 1e-9 * observed, name)


def _regressor(scores: Array) -> Array:
    """The matrix that turns row values into their least-squares coefficients on the parameter scores."""
    sizes = np.sqrt(np.sum(scores**2, axis=0)) + 1e-300
    return np.linalg.pinv(scores / sizes, 1e-7) / sizes[:, None] if scores.shape[1] else scores.T


def unit_grams(batch: Batch, views: Sequence[View], starts: Array, scores: ParameterScores, seed: int) -> UnitGrams:
    """Units are the runs of rows that begin at `starts`."""
    n = len(batch.x)
    bounds = list(zip(starts, [*starts[1:], n]))
    count = scores(slice(1)).shape[1]
    every_row = n <= max(ROW_BY_ROW, 30 * count) or any(view.landmarks is None for view in views)
    some = np.arange(n) if every_row else np.random.default_rng([seed, 9]).choice(n, max(ROW_BY_ROW, 30 * count), False)
    sample, regressor = batch.take(some), _regressor(scores(some))
    blocks = [slice(start, start + 500) for start in range(0, len(some), 500)]
    if every_row:
        # Each unit's sum of residuals, as weights on the rows.
        members = np.repeat(np.eye(len(starts)), np.diff([*starts, n]), axis=1)
        weights = members - np.add.reduceat(scores(some), starts) @ regressor
    else:
        totals = list(
            track(thread_map(lambda ends: _totals(batch, views, scores, *ends), bounds), "Summing", len(bounds))
        )
        *unit_sums, unit_scores = (np.array(column) for column in zip(*totals))

    def one(index: int) -> tuple[Array, float]:
        view, diagonal = views[index], 0.0
        summed = np.zeros((1, 1))
        for block in blocks:
            if view.landmarks is None:
                gram = view.gram(sample.take(block), sample)
                summed, diagonal = (
                    summed + weights[:, block] @ (gram @ weights.T),
                    diagonal + np.trace(gram[:, block]),
                )
            else:
                rows = view.rows(sample.take(block))
                summed, diagonal = (
                    summed + (weights if every_row else regressor)[:, block] @ rows,
                    diagonal + np.sum(rows**2),
                )
        if view.landmarks is not None:
            sums = summed if every_row else unit_sums[index] - unit_scores @ summed
            summed = sums @ sums.T
        return summed, diagonal / len(some)

    grams, diagonals = zip(*thread_map(one, range(len(views))))
    return UnitGrams(list(grams), np.diff([*starts, n]), np.array(diagonals))


def _totals(batch: Batch, views: Sequence[View], scores: ParameterScores, start: int, stop: int) -> list[Array]:
    blocks = [slice(first, min(first + _BLOCK_ROWS, stop)) for first in range(start, stop, _BLOCK_ROWS)]
    parts = [batch.take(block).astype(np.float32) for block in blocks]
    totals = [np.sum([view.total(part) for part in parts], axis=0) for view in views]
    return [*totals, np.sum([scores(block).sum(axis=0) for block in blocks], axis=0)]


def plain_statistics(batches: Sequence[Batch], views: Sequence[View]) -> Array:
    """Each dataset's statistic at each view, with nothing projected out."""
    n = len(batches[0].x)
    stacked = Batch(*(np.stack([getattr(batch, part) for batch in batches]) for part in ("x", "score", "drawn")))
    blocks = [stacked.take(slice(start, start + _BLOCK_ROWS)).astype(np.float32) for start in range(0, n, _BLOCK_ROWS)]
    columns = [
        [view.gram(batch, batch).sum() for batch in batches]
        if view.landmarks is None
        else np.sum(np.sum([view.total(block) for block in blocks], axis=0) ** 2, axis=-1)
        for view in views
    ]
    return np.column_stack(columns) / n**2


def simulated(
    batch: Batch, views: Sequence[View], model: Model, frame: Frame, size: int, options: Options
) -> Resampled:
    """Draw datasets from the model and treat each as the data was treated, fit included (Key et al., 2025).

    n times the statistic hardly changes with n, so a large table is simulated at a smaller `size`.
    """
    support, group = frame.support, max(1, 3000 // size)

    def dataset(number: int) -> Batch:
        rng = np.random.default_rng([options.seed, 10, number])
        for _ in range(20):
            x = draw(model, support, rng, size)
            try:
                fitted = model.fit(x, rng) if model.free else model
            except (InputError, np.linalg.LinAlgError):
                # The data could be fitted, so only datasets that can be are comparable with it.
                continue
            return Frame.fit(support, x, options).batch(x, fitted.score(x), fitted, len(batch.drawn), rng)
        raise InputError(f"{model.name} cannot be fitted reliably to so few rows. Fix some parameters, or add rows.")

    def draws(first: int, last: int) -> Array:
        groups = [range(start, min(start + group, last)) for start in range(first, last, group)]
        found = thread_map(lambda numbers: plain_statistics([dataset(number) for number in numbers], views), groups)
        return np.vstack(list(track(found, "Simulating", len(groups)))) * size / len(batch.x)

    observed, count = plain_statistics([batch], views)[0], options.resample_count()
    name = "refit-simulation" if model.free else "simulation"
    first = _resampled(observed, draws(0, _FIRST_LOOK if options.resamples == "auto" else count), views, name)
    if len(first.draws) == count or first.decide(options.alpha).pvalue > 3 * max(options.alpha, 0.05):
        return first
    return _resampled(observed, np.vstack([first.draws, draws(_FIRST_LOOK, count)]), views, name)
