"""Interaction of three to six variables: Lancaster's test, Streitberg's, and the factorisation test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import evidence
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.pvalues import Decision
from kerneltest.core.statistics import SquaredNorm
from kerneltest.core.sums import Problem
from kerneltest.core.views import TREND, Role, Side, Variable, fit_variable, view_sets
from kerneltest.errors import InputError
from kerneltest.methods.indep import ROLES, SCALES, Sides, pair_problem, plotted_rows
from kerneltest.methods.moments import Group, Moments, compressed, row_products
from kerneltest.methods.outcome import Outcome, conclude, feature_settings, named, settle
from kerneltest.options import Options
from kerneltest.result import NOT_REJECTED, REJECTED, Result

# One scale for all variables at a time, with its share of the level.
_SCALES: dict[Role, float] = {1: 3, TREND: 3, 1 / 2: 1, 1 / 4: 0.5}
# The joint moments have one cell for each combination of features, so each variable keeps the D-th root of this.
_CELLS, _CELLS_LARGE_TABLE, _CELLS_EXACT = 4096, 1024, 30_000_000
Split = tuple[Group, Group]


def splits(count: int) -> list[Split]:
    """Every way to cut the variables into two groups, the smaller first."""
    everyone = range(count)
    groups = (group for size in range(1, count // 2 + 1) for group in combinations(everyone, size))
    return [
        (group, tuple(v for v in everyone if v not in group))
        for group in groups
        if 2 * len(group) < count or 0 in group
    ]


@dataclass(frozen=True)
class _SplitSides:
    """For each split, each group's Wick product, whose cross-covariance is that split's share of the measure."""

    variables: Sequence[Variable]
    # For each scale, each variable's view and how many of its features are used.
    scales: Sequence[Sequence[tuple[int, int]]]
    moments: Sequence[Moments]
    groups: Sequence[Group]

    def __call__(self, rows: Rows) -> list[Side]:
        sides = [variable(rows) for variable in self.variables]
        features = [leading(sides, scale) for scale in self.scales]
        return [
            Side([compressed(moments.wick(own, group)) for own, moments in zip(features, self.moments)])
            for group in self.groups
        ]


def leading(sides: Sequence[Side], scale: Sequence[tuple[int, int]]) -> list[Array]:
    cut = [Side([side.views[view][:, :rank]], side.codes) for side, (view, rank) in zip(sides, scale)]
    small = len(cut[0].views[0] if cut[0].codes is None else cut[0].codes) <= 20_000
    return [Side([side.views[0].astype(float if small else np.float32)], side.codes).rows(0) for side in cut]


def _ranks(variables: Sequence[Variable], views: Sequence[int], cells: int) -> list[int]:
    """Trim the widest variables until the joint moments fit."""
    ranks = np.array([len(variable.views[view].features.offset) for variable, view in zip(variables, views)])
    cap = ranks.max()
    while np.prod(np.minimum(ranks, cap), dtype=float) > cells:
        cap -= 1
    return list(np.minimum(ranks, cap))


@dataclass(frozen=True)
class _Measured:
    pairings: list[Pairing]
    settings: dict[str, Any]
    # Streitberg's statistic at each scale, where it differs from the sub-tests' own.
    statistics: Sequence[float] = ()


def _interaction_measure(data: Dataset, variables: list[Variable], options: Options) -> _Measured:
    count = len(variables)
    weights = view_sets(variables, {(role,) * count: weight for role, weight in _SCALES.items()})
    cells = _CELLS if data.whole else _CELLS_LARGE_TABLE
    cells = (
        _CELLS_EXACT if options.exact else max(cells, 3**count) * (1 if options.bandwidth == "auto" else 8)
    )
    scales = [list(zip(views, _ranks(variables, views, cells))) for views in weights]
    described = [
        [_trimmed(variable, view, rank) for variable, (view, rank) in zip(variables, scale)]
        for scale in scales
    ]
    if options.exact:
        _check_exact(data.n, variables, scales)

    sides = [variable(data.sample) for variable in variables]
    moments = [Moments(leading(sides, scale)) for scale in scales]
    pairs, pairings = [(scale, scale) for scale in range(len(scales))], []
    # Three splits share a pass. More would hold too many products at once.
    for start in range(0, len(splits(count)), 3):
        groups = [group for split in splits(count)[start : start + 3] for group in split]
        encode = _SplitSides(variables, scales, [item.for_groups(groups) for item in moments], groups)
        problems = [
            Problem(i, i + 1, pairs, np.array(list(weights.values()))) for i in range(0, len(groups), 2)
        ]
        pairings += measure(data, encode, problems, options)
    statistics = [item.streitberg() for item in moments] if count > 3 and data.whole else []
    listed = [{"variables": views, "weight": weight} for views, weight in zip(described, weights.values())]
    return _Measured(pairings, {**feature_settings(options, described[0]), "scales": listed}, statistics)


def _trimmed(variable: Variable, view: int, rank: int) -> dict[str, Any]:
    features = variable.views[view].features
    kept = features.variances[:rank].sum() / (features.variances.sum() or 1)
    return variable.views[view].describe() | {"rank": rank, "error": 1 - kept * (1 - features.error)}


def _check_exact(n: int, variables: Sequence[Variable], scales: Sequence[Sequence[tuple[int, int]]]) -> None:
    for scale in scales:
        ranks = [len(variable.views[view].features.offset) for variable, (view, _) in zip(variables, scale)]
        cells = np.prod(ranks, dtype=float)
        if cells > _CELLS_EXACT or n * cells / min(ranks) > 10 * _CELLS_EXACT:
            needed = 24 * max(cells, n * cells / min(ranks)) / 1e9
            raise InputError(
                f"--exact on these variables needs about {needed:,.0f} GB. Leave it out, or use fewer rows."
            )


@dataclass(frozen=True)
class _GramSides:
    """Lancaster's sides from products of whole Gram matrices, for when features would be too many."""

    variables: Sequence[Variable]
    views: Sequence[Sequence[int]]

    def __call__(self, rows: Rows) -> list[Side]:
        sides = [variable(rows) for variable in self.variables]
        features = [[side.rows(view) for side, view in zip(sides, views)] for views in self.views]
        groups = [group for split in splits(3) for group in split]
        return [
            Side([row_products([own[v] for v in group], compress=True) for own in features])
            for group in groups
        ]


def _exact_lancaster(data: Dataset, variables: list[Variable], options: Options) -> _Measured:
    weights = view_sets(variables, {(role,) * 3: weight for role, weight in _SCALES.items()})
    pairs = [(scale, scale) for scale in range(len(weights))]
    problems = [Problem(i, i + 1, pairs, np.array(list(weights.values()))) for i in (0, 2, 4)]
    described = [
        [variable.views[view].describe() for variable, view in zip(variables, views)] for views in weights
    ]
    listed = [{"variables": views, "weight": weight} for views, weight in zip(described, weights.values())]
    pairings = measure(data, _GramSides(variables, list(weights)), problems, options)
    return _Measured(pairings, {**feature_settings(options, described[0]), "scales": listed})


def _factorisation(data: Dataset, groups: Sequence[Sequence[str]], options: Options) -> _Measured:
    pairings, views = [], []
    for split in splits(len(groups)):
        sides = [
            fit_variable(data, [name for v in group for name in groups[v]], options, ROLES) for group in split
        ]
        pairings += measure(data, Sides(sides), [pair_problem(sides, SCALES, SquaredNorm())], options)
        views += [side.views[0].describe() for side in sides]
    return _Measured(pairings, feature_settings(options, views))


def _decide_each(pairings: Sequence[Pairing], options: Options) -> list[Outcome]:
    def outcome(pairing: Pairing) -> Outcome:
        return settle(
            lambda mode: evidence(pairing, mode, options).decide(options.alpha), pairing.serial, options
        )

    return [outcome(pairing) for pairing in pairings]


def _weakest(outcomes: Sequence[Outcome], statistics: Sequence[float], alpha: float) -> Outcome:
    """The null is a union, so the largest p-value stands, with no further correction."""
    weakest = max(outcomes, key=lambda outcome: outcome.decision.pvalue)
    both = {}
    if any(outcome.both for outcome in outcomes):
        modes = ("independent", "series")
        both = {
            mode: max(outcome.both.get(mode, outcome.decision.pvalue) for outcome in outcomes)
            for mode in modes
        }
    decision = weakest.decision
    if statistics:
        decision = _in_units_of(decision, statistics[decision.scale]).agreeing(alpha)
    return Outcome(decision, weakest.mode, both)


def _in_units_of(decision: Decision, statistic: float) -> Decision:
    factor = statistic / decision.statistic if decision.statistic else 1.0
    return replace(
        decision, statistic=statistic, threshold=decision.threshold * factor, draws=decision.draws * factor
    )


def _row(pairing: Pairing, outcome: Outcome, alpha: float) -> dict[str, Any]:
    decision = outcome.decision
    numbers = {"statistic": decision.statistic, "threshold": decision.threshold, "pvalue": decision.pvalue}
    return {**numbers, "effect": pairing.effect(), "verdict": outcome.verdict(alpha)}


def _v_structure(names: Sequence[str], pairwise: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Three variables that interact, though some pair shows no dependence."""
    apart = [pair["pair"] for pair in pairwise if pair["verdict"] == NOT_REJECTED]
    candidates = [{"parents": pair, "collider": next(n for n in names if n not in pair)} for pair in apart]
    if not candidates:
        return {}
    if len(candidates) == 1:
        (first, second), collider = apart[0], candidates[0]["collider"]
        summary = (
            f"{first} and {second} show no dependence as a pair, yet the three interact. That fits a V-structure, "
            f"{first} → {collider} ← {second}, but does not prove cause."
        )
    else:
        options = " or ".join(f"{c['parents'][0]} → {c['collider']} ← {c['parents'][1]}" for c in candidates)
        summary = (
            f"{len(candidates)} of the 3 pairs show no dependence, yet the three interact. That fits a V-structure, "
            f"but the tests cannot tell which: {options}."
        )
    return {"v_structure": {"candidates": candidates, "summary": summary}}


def interaction(data: Dataset, groups: Sequence[Sequence[str]], options: Options) -> Result:
    """Null: the variables split into two independent groups (Sejdinovic et al., 2013; Streitberg, 1990)."""
    count, names, alpha = len(groups), [named(group) for group in groups], options.alpha
    roles = [*_SCALES, *ROLES] if count == 3 else list(_SCALES)
    variables = [fit_variable(data, group, options, roles) for group in groups]
    if options.method == "factorisation":
        method, measured = "factorisation", _factorisation(data, groups, options)
    elif count == 3 and options.exact:
        method, measured = "lancaster", _exact_lancaster(data, variables, options)
    else:
        lean = [variable.only(list(_SCALES)) for variable in variables]
        method, measured = (
            "lancaster" if count == 3 else "streitberg",
            _interaction_measure(data, lean, options),
        )
    outcomes = _decide_each(measured.pairings, options)
    outcome = _weakest(outcomes, measured.statistics, alpha)
    subtests = [
        {"split": [[names[v] for v in group] for group in split], **_row(pairing, own, alpha)}
        for split, pairing, own in zip(splits(count), measured.pairings, outcomes)
    ]
    details = {
        "subtests": subtests,
        "possible_splits": [s["split"] for s in subtests if s["verdict"] != REJECTED],
    }
    if count == 3:
        pairs = list(combinations(range(3), 2))
        problems = [pair_problem([variables[i], variables[j]], SCALES, SquaredNorm(), i, j) for i, j in pairs]
        pairings = measure(data, Sides(variables), problems, options)
        pairwise = [
            {"pair": [names[i], names[j]], **_row(pairing, own, alpha)}
            for (i, j), pairing, own in zip(pairs, pairings, _decide_each(pairings, options))
        ]
        details |= {
            "pairwise": pairwise,
            **(_v_structure(names, pairwise) if outcome.decision.pvalue <= alpha else {}),
        }
    return conclude(
        data,
        options,
        outcome,
        method=method,
        hypothesis=f"{', '.join(names[:-1])} and {names[-1]} split into two independent groups",
        effect=min(subtest["effect"] for subtest in subtests),
        settings=measured.settings,
        details=details,
        picture=_picture(data, groups, variables) if options.plot else None,
    )


def _picture(data: Dataset, groups: Sequence[Sequence[str]], variables: Sequence[Variable]) -> dict[str, Any]:
    """The first column of each variable, and the functions whose product has the largest mean."""
    shown = plotted_rows(len(data.sample))
    features = [variable(data.sample).rows(0)[shown, :8].astype(float) for variable in variables]
    witnesses = [own[:, 0] for own in features]
    for _ in range(30):
        for index, own in enumerate(features):
            direction = own.T @ np.prod(witnesses[:index] + witnesses[index + 1 :], axis=0)
            witness = own @ direction
            witnesses[index] = witness / witness.std() if witness.std() else own[:, 0]
    rows = data.sample.take(shown)
    return {
        "columns": [rows[group[0]] for group in groups],
        "witnesses": witnesses,
        "names": list(map(named, groups)),
    }
