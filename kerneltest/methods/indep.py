"""Independence of two variables by HSIC, COCO or RDC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import evidence
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.statistics import SquaredNorm, Statistic, TopSingularValue
from kerneltest.core.sums import Problem
from kerneltest.core.views import CURVE, SHAPE, TREND, Role, Side, Variable, fit_variable, view_sets
from kerneltest.methods.outcome import conclude, feature_settings, named, settle
from kerneltest.methods.rdc import fit_copula_features
from kerneltest.options import Options
from kerneltest.result import Result

# The scales of x and y that `--bandwidth auto` tests, with each one's share of the level.
SCALES: dict[tuple[Role, ...], float] = {
    (1, 1): 1,
    (TREND, TREND): 7,
    (SHAPE, SHAPE): 2,
    (CURVE, CURVE): 2,
    (CURVE, TREND): 0.75,
    (TREND, CURVE): 0.75,
    (1 / 2, 1 / 2): 0.5,
    (1 / 4, 1 / 4): 0.5,
    (1 / 8, 1 / 8): 1,
    (1 / 4, 1): 0.75,
    (1, 1 / 4): 0.75,
    (1 / 16, 1): 0.5,
    (1, 1 / 16): 0.5,
}
ROLES = list(dict.fromkeys(role for pair in SCALES for role in pair))
# COCO takes a singular value decomposition for every resample and scale.
_COCO_SCALES: dict[tuple[Role, ...], float] = {
    (1, 1): 4,
    (1 / 2, 1 / 2): 1,
    (1 / 4, 1 / 4): 1,
    (1 / 8, 1 / 8): 1,
}
_COCO_RANK = 48
PLOTTED_ROWS = 3000


@dataclass(frozen=True)
class Sides:
    """Encodes each variable on its own."""

    variables: Sequence[Callable[[Rows], Side]]

    def __call__(self, rows: Rows) -> list[Side]:
        return [variable(rows) for variable in self.variables]


def pair_problem(
    variables: Sequence[Variable],
    scales: dict[tuple[Role, ...], float],
    statistic: Statistic,
    x: int = 0,
    y: int = 1,
) -> Problem:
    weights = view_sets(variables, scales)
    return Problem(x, y, [(i, j) for i, j in weights], np.array(list(weights.values())), statistic)


def indep(data: Dataset, x: Sequence[str], y: Sequence[str], options: Options) -> Result:
    """Null: x is independent of y. HSIC and COCO are from Gretton et al. (2005, 2007)."""
    scales, statistic = (SCALES, SquaredNorm()) if options.method == "hsic" else (_COCO_SCALES, TopSingularValue())
    if options.method == "rdc":
        options.refuse("with --method rdc", "kernel", "bandwidth", "exact", "features", "scale", "text_kernel")
        variables = [fit_copula_features(data, names, options) for names in (x, y)]
        scales = {(1, 1): 1}
    else:
        most = _COCO_RANK if options.method == "coco" and not options.rank else None
        roles = [role for pair in scales for role in pair]
        variables = [fit_variable(data, names, options, roles, most) for names in (x, y)]
    (pairing,) = measure(data, Sides(variables), [pair_problem(variables, scales, statistic)], options)
    outcome = settle(lambda mode: evidence(pairing, mode, options).decide(options.alpha), pairing.serial, options)

    best = outcome.decision.scale
    described = describe_scales(variables, pairing)
    settings = feature_settings(options, [described[best]["x"], described[best]["y"]])
    if options.method == "rdc":
        settings = {"approximation": settings["approximation"] | {"features": "random sines"}}
    return conclude(
        data,
        options,
        outcome,
        method=options.method,
        hypothesis=f"{named(x)} is independent of {named(y)}",
        effect=pairing.effect(),
        settings={**settings, "scales": described, "strongest_scale": best},
        details={"singular_values": np.linalg.svd(pairing.cross[best], compute_uv=False)[:10]},
        picture=witness_picture(data, x, y, pairing, best) if options.plot else None,
    )


def describe_scales(variables: Sequence[Variable], pairing: Pairing) -> list[dict[str, Any]]:
    return [
        {"x": variables[0].views[i].describe(), "y": variables[1].views[j].describe(), "weight": weight}
        for (i, j), weight in zip(pairing.pairs, pairing.weights)
    ]


def plotted_rows(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:PLOTTED_ROWS])


def witness_picture(data: Dataset, x: Sequence[str], y: Sequence[str], pairing: Pairing, scale: int) -> dict[str, Any]:
    """Some rows, with the first two pairs of witness functions: the cross-covariance's singular vectors."""
    # A linear view has only one pair; the median scale has more.
    scale = scale if min(pairing.cross[scale].shape) > 1 else 0
    left, _, right = np.linalg.svd(pairing.cross[scale], full_matrices=False)
    rows = data.sample if pairing.x.sampled == len(data.sample) else data.collect()
    shown = plotted_rows(len(rows))
    rows = rows.take(shown)
    i, j = pairing.pairs[scale]
    return {
        "x": [rows[name] for name in x[:50]],
        "y": [rows[name] for name in y[:50]],
        "f": pairing.x.side.rows(i)[shown] @ left[:, :2],
        "g": pairing.y.side.rows(j)[shown] @ right[:2].T,
    }
