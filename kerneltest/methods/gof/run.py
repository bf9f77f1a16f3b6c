"""Goodness of fit by the kernel Stein discrepancy, with the MMD to the model beside it."""

from collections.abc import Sequence

import numpy as np

from kerneltest.data.columns import NUMBER, Array, Rows, folded
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import stream
from kerneltest.errors import InputError
from kerneltest.features.fitting import check_exact_size
from kerneltest.methods.gof.details import GofDetails, SupportPicture, explain
from kerneltest.methods.gof.rounding import grid_step
from kerneltest.methods.gof.sample import from_model, from_score
from kerneltest.methods.gof.scales import Standardiser
from kerneltest.methods.gof.subtests import discrepancies
from kerneltest.methods.gof.support import Support
from kerneltest.methods.outcome import conclude, named, plotted_rows
from kerneltest.models.base import Model
from kerneltest.models.lookup import model_record, resolve_model
from kerneltest.nulls.family import Family
from kerneltest.nulls.pvalues import SMALLEST_P, Decision
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, ModelSettings, NullSettings

# The rows are held several times over, and each has features for every column.
MAX_CELLS, MAX_COLUMNS = 200_000_000, 500


def _matrix(rows: Rows, names: Sequence[str]) -> Array:
    for name in names:
        if rows[name].kind != NUMBER:
            raise InputError(f"gof needs numeric columns, and {name!r} is of kind {rows[name].kind}.")
    return np.column_stack([rows[name].values for name in names])


def _declared_bounds(target: ModelSettings, names: Sequence[str]) -> list[tuple[float, float] | None]:
    spellings = {folded(name): name for name in names}
    bounds = {
        name if name in names else spellings.get(folded(name), name): b for name, b in (target.bounds or {}).items()
    }
    for name in bounds.keys() - set(names):
        raise InputError(f"--bounds names {name!r}, which is not in --x.")
    return [bounds.get(name) for name in names]


def gof(
    data: Dataset,
    x: list[str],
    score: Sequence[str] = (),
    *,
    method: str,
    target: ModelSettings,
    features: FeatureSettings,
    null: NullSettings,
) -> Result[GofDetails]:
    """Null: the rows were drawn from the model (Chwialkowski et al., 2016; Liu et al., 2016)."""
    if len(x) > MAX_COLUMNS or data.n * len(x) > MAX_CELLS:
        raise InputError(f"gof takes at most {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. Test a sample.")
    if score and len(score) != len(x):
        raise InputError(f"--score names {len(score)} columns and --x {len(x)}. Give one score for each.")
    if features.scale == "normal-scores":
        raise InputError("gof cannot use --scale normal-scores, which hides the shape. Use standard or none.")
    if features.exact:
        check_exact_size(data.n)
    model, names = (None, x) if score else resolve_model(target.model, x)
    bounds = _declared_bounds(target, names)
    if isinstance(model, Model):
        target.refuse(f"with {model.name}, which has its own support", "bounds")
        label = f"a fitted {model.name} model" if model.free else f"the given {model.name} model"
        support = Support.of([model.support()] * len(names))
    elif method == "mmd":
        raise InputError("--method mmd needs a model that can be sampled, not a bare score.")
    else:
        label = f"the model whose score is {model.name if model else named(score)}"
        support = Support.of([ends or (-np.inf, np.inf) for ends in bounds])
    rows = data.collect()
    rows = rows.take(np.argsort(rows.key(), kind="stable")) if null.rows == "clusters" else rows
    values, hypothesis = _matrix(rows, names), f"{named(names)} was drawn from {label}"

    if (outside := _outside(values, support)).any():
        # One row that the model calls impossible settles the matter.
        first = int(np.argmax(outside))
        example = {"row": rows.position[first] + 1, "values": dict(zip(names, values[first]))}
        return conclude(
            "gof",
            data,
            Decision(SMALLEST_P, outside.mean(), 0.0, 0, "support"),
            null,
            method="support",
            hypothesis=hypothesis,
            effect=1.0,
            settings={"scale": features.scale},
            details=GofDetails(outside_support={"count": outside.sum(), "first": example}),
            picture=SupportPicture(names[0], values[np.append(plotted_rows(len(rows)), first), 0], support),
        )

    rng = stream(null.seed, "fit")
    if isinstance(model, Model):
        sample = from_model(rows, values, names, model, support, rng)
    else:
        sample = from_score(rows, values, names, model or _matrix(rows, score), support, list(map(bool, bounds)), rng)
    standard = Standardiser.fit(sample.support, sample.x, features)
    tests = discrepancies(sample, standard, method, features, null)
    scales, scored = [test.scales[0] for test in tests], tests[0].scored
    decision = Family(tests, null, [scale.weight for scale in scales]).decision
    strongest = scales[decision.scale]
    details, picture = explain(sample, standard, scored, names, strongest.name == "mmd", scales[0].kernel.bandwidth)
    if sample.reported:
        details = {"model": model_record(sample.reported, names), "fitted": list(sample.reported.free), **details}
    return conclude(
        "gof",
        data,
        decision,
        null,
        method="+".join(dict.fromkeys("mmd" if scale.name == "mmd" else "ksd" for scale in scales)),
        hypothesis=hypothesis,
        effect=max(test.effect for test in tests),
        settings={
            "scale": features.scale,
            "kernel": features.kernel,
            "bandwidth": features.bandwidth,
            "scales": [scale.describe() for scale in scales],
            "strongest_scale": decision.scale,
            "approximation": strongest.approximation(scored.thinned(500)),
            "rounding_steps": {name: step for name, step in zip(names, sample.steps) if step},
        },
        details=details,
        picture=picture,
    )


def _outside(x: Array, support: Support) -> Array:
    if not (outside := support.outside(x)).any():
        return outside
    # Rounding may carry a value just past an edge.
    slack = np.array([grid_step(column) for column in x.T]) / 2 * (1 - 1e-9)
    return Support(support.low - slack, support.high + slack).outside(x)
