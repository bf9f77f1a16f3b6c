"""Testing x, some rows earlier, against y. A range of lags shares the level by Bonferroni's bound."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from kerneltest.data.columns import CLUSTER, KEY, UNIT, Array, Rows
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.designs.seasons import step_of
from kerneltest.inference.evidence import strongest_reason
from kerneltest.result import Result
from kerneltest.settings import NullSettings
from kerneltest.support.errors import InputError
from kerneltest.support.progress import track
from kerneltest.support.spelling import counted


class Lag(TypedDict):
    """One lag's test. Its p-value allows for the other lags."""

    lag: int
    pvalue: float
    effect: float


def _places(times: Array, positions: Array, one_unit: bool) -> Array:
    """Return each row's place in the order of the times. Rows that were dropped for a missing value still count."""
    distinct, ranks = np.unique(times, return_inverse=True)
    if not one_unit or len(distinct) < len(times) or np.ptp(positions) < len(positions):
        return ranks
    moves = np.diff(positions[np.argsort(times)])
    if (moves > 0).all() or (moves < 0).all():
        return np.append(0, np.abs(moves).cumsum())[ranks]
    # In a shuffled file, only the gaps between the times show where the dropped rows were.
    return np.append(0, np.maximum(np.round(np.diff(distinct) / step_of(times)), 1).cumsum().astype(int))[ranks]


def lagged(rows: Rows, x: Sequence[str], lag: int, design: str) -> Rows:
    """Return the rows that have one `lag` rows before them in their own unit or cluster, with x taken from that one."""
    timed = KEY in rows.columns and rows[KEY].kind != CLUSTER and design != "clusters"
    units = rows[UNIT].values if UNIT in rows.columns else rows.key() * (design == "clusters")
    units = np.unique(units, return_inverse=True)[1]
    places = _places(rows.key(), rows.position, not units.any()) if timed else rows.position
    order = np.lexsort([places, units])
    # The units are laid end to end on one axis, too far apart for a lag to reach from one into the next.
    steps = units[order] * (int(places.max()) + abs(lag) + 1) + places[order]
    if (np.diff(steps) == 0).any():
        raise InputError(
            "--lag needs one row for each time. Give a finer --time, or name the rows' units with --group."
        )
    earlier = np.minimum(np.searchsorted(steps, steps - lag), len(steps) - 1)
    found = steps[earlier] == steps - lag
    if found.sum() < MIN_ROWS:
        raise InputError(f"a lag of {lag} leaves {counted(int(found.sum()), 'row')}, and the test needs {MIN_ROWS}.")
    kept = np.argsort(order[found])
    now, before = rows.take(order[found][kept]), rows.take(order[earlier[found]][kept])
    return Rows(now.columns | {name: before[name] for name in x}, now.position)


def _in_words(lag: int, x: str) -> str:
    return f"with {x} {counted(abs(lag), 'row')} {'earlier' if lag > 0 else 'later'}" if lag else "in the same row"


def over_lags(
    test: Callable[[Dataset, NullSettings], Result], data: Dataset, x: Sequence[str], null: NullSettings, design: str
) -> Result:
    """Run the test at each of the lags in `null`, and return the result of the strongest, with all in its details."""
    assert null.lag
    lags, rows = range(null.lag[0], null.lag[1] + 1), data.collect()
    settings = null.part(1 / len(lags))
    if isinstance(null.resamples, int):
        settings.require_enough_resamples(null.resamples)
    results = {}
    for lag in track(lags, "Lags", len(lags)):
        shifted = Dataset.of(lagged(rows, x, lag, design), null.seed)
        results[lag] = test(replace(shifted, n_dropped=data.n_dropped, notes=data.notes), settings)
    # The p-values of strong relations all lie at the least that resampling can give, so the effect settles ties.
    least = min(result.pvalue for result in results.values())
    best = max((lag for lag in lags if results[lag].pvalue <= least), key=lambda lag: results[lag].effect)
    result, name = results[best], x[0] if len(x) == 1 else "x"
    listed = [
        Lag(lag=lag, pvalue=min(len(lags) * each.pvalue, 1.0), effect=each.effect) for lag, each in results.items()
    ]
    reason = strongest_reason(each.why_inconclusive for each in results.values())
    at_any = f"at every lag from {lags[0]} to {lags[-1]}"
    pvalue = min(len(lags) * least, 1.0)
    named = len(lags) == 1 or pvalue <= null.alpha
    return replace(
        result,
        pvalue=pvalue,
        alpha=null.alpha,
        null_hypothesis=f"{result.null_hypothesis} {at_any if lags[1:] else _in_words(best, name)}",
        claim=f"{result.claim}, {_in_words(best, name) if named else at_any.replace('every', 'some')}",
        details={**result.details, "lag": best, "lags": listed},
        why_inconclusive=reason and replace(reason, pvalue=len(lags) * reason.pvalue),
    ).decided()
