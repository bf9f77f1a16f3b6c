"""Interaction of three to six variables: Lancaster's test, Streitberg's, and the factorisation test."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from kerneltest.core.dataset import Dataset
from kerneltest.core.nulls import evidence
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.pvalues import Decision
from kerneltest.core.statistics import SquaredNorm
from kerneltest.core.views import Variable, fit_variable
from kerneltest.methods.indep import ROLES, SCALES, Sides, pair_problem, plotted_rows
from kerneltest.methods.outcome import Outcome, conclude, named, settle
from kerneltest.methods.splits import INTERACTION_SCALES, factorisation, interaction_measure, splits
from kerneltest.options import Options
from kerneltest.result import NOT_REJECTED, REJECTED, Result


def _decide_each(pairings: Sequence[Pairing], options: Options) -> list[Outcome]:
    def outcome(pairing: Pairing) -> Outcome:
        return settle(lambda mode: evidence(pairing, mode, options).decide(options.alpha), pairing.serial, options)

    return [outcome(pairing) for pairing in pairings]


def _weakest(outcomes: Sequence[Outcome], statistics: Sequence[float], alpha: float) -> Outcome:
    """The null is a union, so the largest p-value stands, with no further correction."""
    weakest = max(outcomes, key=lambda outcome: outcome.decision.pvalue)
    both = {}
    if any(outcome.both for outcome in outcomes):
        modes = ("independent", "series")
        both = {mode: max(outcome.both.get(mode, outcome.decision.pvalue) for outcome in outcomes) for mode in modes}
    decision = weakest.decision
    if statistics:
        decision = _in_units_of(decision, statistics[decision.scale]).agreeing(alpha)
    return Outcome(decision, weakest.mode, both)


def _in_units_of(decision: Decision, statistic: float) -> Decision:
    factor = statistic / decision.statistic if decision.statistic else 1.0
    return replace(decision, statistic=statistic, threshold=decision.threshold * factor, draws=decision.draws * factor)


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
    roles = [*INTERACTION_SCALES, *(ROLES if count == 3 else [])]
    variables = [fit_variable(data, group, options, roles) for group in groups]
    if options.method == "factorisation":
        method, measured = "factorisation", factorisation(data, groups, options)
    else:
        method, measured = "lancaster" if count == 3 else "streitberg", interaction_measure(data, variables, options)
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
