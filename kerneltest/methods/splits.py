"""Measuring the dependence across every split of several variables into two groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.statistics import SquaredNorm
from kerneltest.core.sums import Problem
from kerneltest.core.views import TREND, Role, Side, Variable, fit_variable, view_sets
from kerneltest.errors import InputError
from kerneltest.methods.indep import ROLES, SCALES, Sides, pair_problem
from kerneltest.methods.moments import Group, Moments
from kerneltest.methods.outcome import feature_settings
from kerneltest.options import Options

# One scale for all variables at a time, with its share of the level.
INTERACTION_SCALES: dict[Role, float] = {1: 3, TREND: 3, 1 / 2: 1, 1 / 4: 0.5}
# The joint moments have a cell for each combination of features, so each variable keeps the D-th root of this.
_CELLS, _CELLS_LARGE_TABLE, _CELLS_EXACT = 2744, 1024, 30_000_000
# For each variable, a view and how many of its features are used.
Scale = Sequence[tuple[int, int]]


def splits(count: int) -> list[tuple[Group, Group]]:
    """Every way to cut the variables into two groups, the smaller first."""
    everyone = range(count)
    groups = (group for size in range(1, count // 2 + 1) for group in combinations(everyone, size))
    halves = (group for group in groups if 2 * len(group) < count or 0 in group)
    return [(group, tuple(v for v in everyone if v not in group)) for group in halves]


@dataclass(frozen=True)
class Measured:
    # One for each split.
    pairings: list[Pairing]
    settings: dict[str, Any]
    # Streitberg's statistic at each scale, where it differs from the sub-tests' own.
    statistics: Sequence[float] = ()


@dataclass(frozen=True)
class _WickSides:
    """Each group's Wick product. The cross-covariance of a split's two is that split's share of the measure."""

    variables: Sequence[Variable]
    scales: Sequence[Scale]
    moments: Sequence[Moments]
    groups: Sequence[Group]
    whole: bool

    def __call__(self, rows: Rows) -> list[Side]:
        sides = [variable(rows) for variable in self.variables]
        features = [_leading(sides, scale, np.float64 if self.whole else np.float32) for scale in self.scales]
        return [
            Side([moments.wick(own, group, self.whole) for own, moments in zip(features, self.moments)])
            for group in self.groups
        ]


def _leading(sides: Sequence[Side], scale: Scale, dtype: type) -> list[Array]:
    return [
        Side([side.views[view][:, :rank].astype(dtype)], side.codes).rows(0) for side, (view, rank) in zip(sides, scale)
    ]


def _ranks(variables: Sequence[Variable], views: Sequence[int], data: Dataset, options: Options) -> Array:
    """Trim the widest variables until the joint moments fit."""
    ranks = np.array([len(variable.views[view].features.offset) for variable, view in zip(variables, views)])
    if options.exact:
        cells = np.prod(ranks, dtype=float) * max(1, data.n / ranks.min() / 10)
        # Three variables need no joint moments: their products fit in a Gram matrix.
        if len(ranks) > 3 and cells > _CELLS_EXACT:
            needed = f"about {np.ceil(cells * 240 / 1e9):,.0f} GB"
            raise InputError(f"--exact on these variables needs {needed}. Leave it out, or use fewer rows.")
        return ranks
    most = (_CELLS if data.whole else _CELLS_LARGE_TABLE) * (1 if options.bandwidth == "auto" else 4)
    cap = ranks.max()
    while np.prod(np.minimum(ranks, cap), dtype=float) > most:
        cap -= 1
    return np.minimum(ranks, cap)


def _describe(variable: Variable, view: int, rank: int) -> dict[str, Any]:
    features = variable.views[view].features
    kept = features.variances[:rank].sum() / (features.variances.sum() or 1)
    return variable.views[view].describe() | {"rank": rank, "error": 1 - kept * (1 - features.error)}


def interaction_measure(data: Dataset, variables: Sequence[Variable], options: Options) -> Measured:
    """Lancaster's for three variables, Streitberg's for more."""
    count, variables = len(variables), [variable.only(list(INTERACTION_SCALES)) for variable in variables]
    weights = view_sets(variables, {(role,) * count: weight for role, weight in INTERACTION_SCALES.items()})
    scales = [list(zip(views, _ranks(variables, views, data, options))) for views in weights]
    sides = [variable(data.sample) for variable in variables]
    moments = [Moments(_leading(sides, scale, np.float64)) for scale in scales]
    pairs, pairings = [(scale, scale) for scale in range(len(scales))], []
    # Three splits share a pass. More would hold too many products at once.
    for start in range(0, len(splits(count)), 3):
        groups = [group for split in splits(count)[start : start + 3] for group in split]
        encode = _WickSides(variables, scales, [own.for_groups(groups) for own in moments], groups, data.whole)
        problems = [Problem(i, i + 1, pairs, np.array(list(weights.values()))) for i in range(0, len(groups), 2)]
        pairings += measure(data, encode, problems, options)
    described = [[_describe(variable, *own) for variable, own in zip(variables, scale)] for scale in scales]
    listed = [{"variables": views, "weight": weight} for views, weight in zip(described, weights.values())]
    statistics = [own.streitberg() for own in moments] if count > 3 and data.whole else []
    return Measured(pairings, {**feature_settings(options, described[0]), "scales": listed}, statistics)


def factorisation(data: Dataset, groups: Sequence[Sequence[str]], options: Options) -> Measured:
    """HSIC across each split."""
    pairings, views = [], []
    for split in splits(len(groups)):
        sides = [fit_variable(data, [name for v in group for name in groups[v]], options, ROLES) for group in split]
        pairings += measure(data, Sides(sides), [pair_problem(sides, SCALES, SquaredNorm())], options)
        views += [side.views[0].describe() for side in sides]
    return Measured(pairings, feature_settings(options, views))
