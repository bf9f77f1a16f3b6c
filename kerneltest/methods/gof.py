"""Goodness of fit by the kernel Stein discrepancy, with the MMD to the model beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kerneltest.core.columns import NUMBER, Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.pvalues import SMALLEST_P, Decision
from kerneltest.core.serial import KeyRanges, plainly_serial
from kerneltest.core.views import check_exact_size
from kerneltest.errors import InputError
from kerneltest.methods.fit.nulls import ROW_BY_ROW, simulated, unit_grams
from kerneltest.methods.fit.rounding import fit_and_redraw, grid_step, steps_that_matter, tilted_redraw
from kerneltest.methods.fit.stein import Batch, View
from kerneltest.methods.fit.support import Support, check_no_hidden_edge
from kerneltest.methods.fit.target import Frame, choose_views, draw, with_landmarks
from kerneltest.methods.fit.witness import Witness, column_misfits, smoothed
from kerneltest.methods.outcome import Outcome, conclude, named, settle
from kerneltest.models.base import Model
from kerneltest.models.files import ScoreFunction, model_record, resolve_model
from kerneltest.models.univariate import Uniform
from kerneltest.options import Options
from kerneltest.result import Result

MAX_CELLS = 200_000_000
MAX_COLUMNS = 500
MAX_PARAMETERS = 2000
_DENSE_ROWS = 1000
# Below these sizes the null is simulated; above, sign flips are accurate.
_SIMULATED_ROWS, _ROWS_PER_PARAMETER = 300, 100
Bounds = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class _Prepared:
    rows: Rows
    x: Array
    score: Array
    support: Support
    steps: Array
    # The model that the rows are tested against, if it can be sampled.
    model: Model | None = None
    details: dict[str, Any] = field(default_factory=dict)


def _matrix(rows: Rows, names: Sequence[str]) -> Array:
    for name in names:
        if rows[name].kind != NUMBER:
            raise InputError(f"gof needs numeric columns, and {name!r} is of kind {rows[name].kind}.")
    return np.column_stack([rows[name].values for name in names])


def _with_model(rows: Rows, x: Array, names: list[str], model: Model, rng: np.random.Generator) -> _Prepared:
    support = Support.of([model.support()] * len(names))
    steps = steps_that_matter(x, names, support)
    tested = model
    if isinstance(model, Uniform) and model.free:
        model = model.fit(x, rng)
        tested, inside = model.interior(x, steps[0])
        rows, x, support = rows.take(inside), x[inside], Support.of([tested.support()])
        if len(x) < 3:
            raise InputError("too few rows lie between the extremes to test a fitted uniform.")
    fitted, x = fit_and_redraw(tested, x, steps, support, rng)
    details = {"model": model_record(fitted if tested is model else model, names), "fitted": list(model.free)}
    return _Prepared(rows, x, fitted.score(x), support, steps, fitted, details)


def _with_score(
    rows: Rows,
    x: Array,
    names: list[str],
    score: ScoreFunction | Array,
    bounds: Bounds,
    rng: np.random.Generator,
) -> _Prepared:
    support = Support.of([bounds.get(name, (-np.inf, np.inf)) for name in names])
    steps = steps_that_matter(x, names, support)
    values = score(support.off_the_edge(np.clip(x, support.low, support.high))) if callable(score) else score
    for index, name in enumerate(names):
        if name not in bounds:
            check_no_hidden_edge(name, x[:, index], values[:, index])
    # Near an edge the logarithm magnifies any grid, so there even stored scores are redrawn.
    redrawn = steps * (support.bounded | callable(score))
    x = support.off_the_edge(tilted_redraw(x, values, redrawn, support, rng) if redrawn.any() else x)
    return _Prepared(rows, x, score(x) if callable(score) and redrawn.any() else values, support, steps - redrawn)


def _needs_simulation(model: Model, x: Array) -> tuple[bool, int]:
    """Whether sign flips would be inaccurate, and the number of fitted parameters."""
    count = model.parameter_scores(x[:1]).shape[1] if model.free else 0
    if count > MAX_PARAMETERS:
        raise InputError(
            f"gof fits at most {MAX_PARAMETERS:,} parameters, not {count:,}. Fix some, or use fewer columns."
        )
    if len(x) < max(_SIMULATED_ROWS, _ROWS_PER_PARAMETER * count):
        return True, count
    if model.name != "gmm" or not count:
        return False, count
    scores = model.parameter_scores(x[:: max(1, len(x) // max(4000, 10 * count))])
    unit = scores / (np.linalg.norm(scores, axis=0) + 1e-300)
    return not model.regular(len(x)) or np.linalg.eigvalsh(unit.T @ unit)[0] < 1e-3, count


def _test(
    found: _Prepared, frame: Frame, options: Options, rng: np.random.Generator
) -> tuple[Batch, list[View], Outcome, float]:
    model, (n, d) = found.model, found.x.shape
    simulate, parameters = _needs_simulation(model, found.x) if model else (False, 0)
    simulate = simulate and options.row_mode in ("auto", "independent")
    finest = 0.0 if model else 4 * float(np.max(found.steps / frame.spread))
    views = choose_views(frame.place(found.x), model is not None, finest, options, rng)
    replicates = (
        0 if all(view.kind != "mmd" for view in views) else int(np.clip(ROW_BY_ROW // n, 1, 2 if simulate else 8))
    )
    batch = frame.batch(found.x, found.score, model, replicates, rng)

    pool = batch.x[rng.permutation(n)[:1000]]
    pool = pool + 0.25 * min(view.bandwidth for view in views) * rng.standard_normal(pool.shape)
    if model:
        drawn = draw(model, frame.support, rng, 1000)
        own = (Frame.fit(frame.support, drawn, options) if simulate else frame).place(drawn)
        pool = own if n <= ROW_BY_ROW else np.vstack([own, pool])
    # A few landmarks drawn from the model cover one column, and refitting needs their speed.
    covered = options.bandwidth == "auto" and model is not None and (d == 1 or simulate)
    dense = options.exact or (n <= _DENSE_ROWS and not options.rank and not covered)
    most = options.rank or (32 if d == 1 and simulate else 64 if d == 1 or simulate else 128)
    views = with_landmarks(views, pool, dense, most, rng)

    starts = np.flatnonzero(np.diff(KeyRanges.fit(found.rows)(found.rows), prepend=-1))

    def scores(rows: Array | slice) -> Array:
        return model.parameter_scores(found.x[rows]) if model and model.free else found.x[rows][:, :0]

    # With nearly as many parameters as rows nothing would be left after projecting.
    projected = scores if 2 * parameters < n else lambda rows: found.x[rows][:, :0]
    grams = unit_grams(batch, views, starts, projected, options.seed)

    def decide(mode: str) -> Decision:
        flips = grams.flips(views, mode, options).decide(options.alpha)
        # On a fair number of rows flips are off by little, so they settle a case that is not close.
        plain_misfit = n >= max(_SIMULATED_ROWS, 10 * parameters) and flips.statistic > 4 * flips.threshold
        if mode != "independent" or not model or not simulate or plain_misfit:
            return flips
        return simulated(batch, views, model, frame, min(n, max(2000, 50 * parameters)), options).decide(options.alpha)

    order = batch.x[:200_000, :32]
    serial = options.row_mode == "auto" and any(plainly_serial(np.tanh(c)[:, None], alone=True) for c in order.T)
    return batch, views, settle(decide, serial, options), grams.effect()


def _check_options(options: Options, model: Model | ScoreFunction | None, bounds: Bounds, names: list[str]) -> None:
    if options.scale == "normal-scores":
        raise InputError("gof cannot use --scale normal-scores, which hides the shape. Use standard or none.")
    if options.null in ("permutation", "asymptotic"):
        raise InputError(f"gof has no {options.null} null. Leave out --null.")
    if isinstance(model, Model):
        options.refuse(f"with {model.name}, which has its own support", "bounds")
        return
    options.refuse("with a bare score", "save_model")
    if options.method == "mmd":
        raise InputError("--method mmd needs a model that can be sampled, not a bare score.")
    for name in bounds.keys() - set(names):
        raise InputError(f"--bounds names {name!r}, which is not in --x.")


def gof(
    data: Dataset,
    names: list[str],
    spec: Any,
    score_names: Sequence[str] | None,
    bounds: Bounds,
    options: Options,
) -> Result:
    """Null: the rows were drawn from the model (Chwialkowski et al., 2016; Liu et al., 2016)."""
    if len(names) > MAX_COLUMNS or data.n * len(names) > MAX_CELLS:
        raise InputError(f"gof takes at most {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Test a sample.")
    if score_names and len(score_names) != len(names):
        raise InputError(f"--score names {len(score_names)} columns and --x {len(names)}. Give one score for each.")
    if options.exact:
        check_exact_size(data.n)
    model, names = (None, names) if score_names else resolve_model(spec, names)
    _check_options(options, model, bounds, names)
    rows = data.collect()
    rows = rows.take(np.argsort(rows.key(), kind="stable")) if options.group else rows
    x, rng = _matrix(rows, names), np.random.default_rng([options.seed, 11])
    if isinstance(model, Model):
        label = f"a fitted {model.name} model" if model.free else f"the given {model.name} model"
        support = Support.of([model.support()] * len(names))
    else:
        label = f"the model whose score is {model.name if model else named(score_names or [])}"
        support = Support.of([bounds.get(name, (-np.inf, np.inf)) for name in names])
    hypothesis = f"{named(names)} was drawn from {label}"
    if support.outside(x).any():
        # Rounding may carry a value just past an edge.
        slack = np.array([grid_step(column) for column in x.T]) / 2 * (1 - 1e-9)
        if (outside := Support(support.low - slack, support.high + slack).outside(x)).any():
            return _refuted(data, rows, x, outside, names, support, hypothesis, options)

    if isinstance(model, Model):
        found = _with_model(rows, x, names, model, rng)
    else:
        found = _with_score(rows, x, names, model or _matrix(rows, score_names or []), bounds, rng)
    frame = Frame.fit(found.support, found.x, options)
    batch, views, outcome, effect = _test(found, frame, options, rng)
    strongest = views[outcome.decision.scale]
    details, picture = _explain(found, frame, batch, names, strongest, views[0].bandwidth, bool(options.plot))
    return conclude(
        data,
        options,
        outcome,
        method="+".join(dict.fromkeys("mmd" if view.kind == "mmd" else "ksd" for view in views)),
        hypothesis=hypothesis,
        effect=effect,
        settings={
            "kernel": options.kernel,
            "bandwidth": options.bandwidth,
            "scales": [view.describe() for view in views],
            "strongest_scale": outcome.decision.scale,
            "approximation": strongest.approximation(batch),
            "rounding_steps": {name: step for name, step in zip(names, found.steps) if step},
        },
        details=found.details | details,
        picture=picture,
    )


def _explain(
    found: _Prepared, frame: Frame, batch: Batch, names: list[str], strongest: View, widest: float, plot: bool
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    misfits = column_misfits(batch, widest) if len(names) > 2 else None
    columns = list(range(len(names))) if misfits is None else sorted(np.argsort(-misfits)[:2])
    drawn = draw(found.model, found.support, np.random.default_rng(0), 20_000) if found.model else None
    placed = None if drawn is None else frame.place(drawn)
    unit = float(np.median(np.ptp(np.quantile(batch.x[:20_000, columns], [0.16, 0.84], axis=0), axis=0))) / 2 or 1.0
    bandwidth = unit * float(np.clip(0.8 * min(len(batch.x), 20_000) ** -0.17, 0.15, 0.5))
    witness = Witness.find(batch, placed, columns, bandwidth, strongest.kind == "mmd", 200 if len(names) == 1 else 36)
    regions = witness.regions(frame, names)
    details = {"worst_regions": regions} | ({} if misfits is None else {"column_misfit": dict(zip(names, misfits))})
    if not plot:
        return details, None
    return details, {
        "names": [names[column] for column in columns],
        "x": found.x[:: -(-len(found.x) // 20_000), columns],
        "drawn": None if drawn is None else drawn[:, columns],
        "axes": [frame.restore(axis, column) for axis, column in zip(witness.axes, columns)],
        "excess": witness.excess,
        "density": None if placed is None else smoothed(placed[:, columns], witness.places, witness.bandwidth / 2),
        "norm": np.linalg.norm(witness.field, axis=1),
    }


def _refuted(
    data: Dataset,
    rows: Rows,
    x: Array,
    outside: Array,
    names: list[str],
    support: Support,
    hypothesis: str,
    options: Options,
) -> Result:
    """One row that the model calls impossible settles the matter."""
    options.refuse("when rows lie outside the model's support, as no model can be fitted", "save_model")
    first = int(np.argmax(outside))
    example = {"row": rows.position[first] + 1, "values": dict(zip(names, x[first]))}
    decision = Decision(SMALLEST_P, float(outside.mean()), 0.0, 0, "support")
    picture = {
        "names": names[:2],
        "x": x[:, :2],
        "support": replace(support, low=support.low[:2], high=support.high[:2]),
    }
    return conclude(
        data,
        options,
        Outcome(decision, "independent", {}),
        method="support",
        hypothesis=hypothesis,
        effect=1.0,
        settings={},
        details={"outside_support": {"count": outside.sum(), "first": example}},
        picture=picture if options.plot else None,
    )
