"""The rows that `gof` tests, with their scores: after the fit, and with rounded values redrawn."""

from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.errors import InputError
from kerneltest.methods.gof.rounding import fit_and_redraw, steps_that_matter, tilted_redraw
from kerneltest.methods.gof.support import Support, check_no_hidden_edge
from kerneltest.models.base import Model
from kerneltest.models.lookup import ScoreFunction
from kerneltest.models.univariate import Uniform


@dataclass(frozen=True)
class Sample:
    rows: Rows
    x: Array
    score: Array
    support: Support
    # The step of each column's rounding.
    steps: Array
    # The model that the rows are tested against, if it can be sampled, and the one that the user is shown.
    model: Model | None = None
    reported: Model | None = None


def from_model(
    rows: Rows, x: Array, names: list[str], model: Model, support: Support, rng: np.random.Generator
) -> Sample:
    steps, reported = steps_that_matter(x, names, support), None
    if isinstance(model, Uniform) and model.free:
        reported = model.fit(x, rng)
        model, inside = reported.interior(x, steps[0])
        rows, x, support = rows.take(inside), x[inside], Support.of([model.support()])
        if len(x) < 3:
            raise InputError("too few rows lie between the extremes to test a fitted uniform.")
    fitted, x = fit_and_redraw(model, x, steps, support, rng)
    return Sample(rows, x, fitted.score(x), support, steps, fitted, reported or fitted)


def from_score(
    rows: Rows,
    x: Array,
    names: list[str],
    score: ScoreFunction | Array,
    support: Support,
    declared: list[bool],
    rng: np.random.Generator,
) -> Sample:
    """`declared` says of each column whether the user gave its bounds."""
    steps = steps_that_matter(x, names, support)
    values = score(support.off_the_edge(np.clip(x, support.low, support.high))) if callable(score) else score
    for index in np.flatnonzero(np.logical_not(declared)):
        check_no_hidden_edge(names[index], x[:, index], values[:, index])
    # Near an edge the logarithm magnifies any grid, so there even stored scores are redrawn.
    redrawn = steps * (support.bounded | callable(score))
    x = support.off_the_edge(tilted_redraw(x, values, redrawn, support, rng) if redrawn.any() else x)
    return Sample(rows, x, score(x) if callable(score) and redrawn.any() else values, support, steps - redrawn)
