"""What every test does last: the `--rows auto` rule, the verdict, and the Result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kerneltest.core.dataset import Dataset
from kerneltest.core.pvalues import Decision
from kerneltest.errors import listing
from kerneltest.options import Options
from kerneltest.result import INCONCLUSIVE, NOT_REJECTED, REJECTED, Result, gate_status, plain


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    # How the rows were taken for the reported p-value.
    mode: str
    # Each p-value, if the rows were tested both as independent and as a series.
    both: dict[str, float]

    def verdict(self, alpha: float) -> str:
        if self.decision.pvalue <= alpha:
            return REJECTED
        return INCONCLUSIVE if min(self.both.values(), default=1.0) <= alpha else NOT_REJECTED


def settle(decide: Callable[[str], Decision], serial: bool, options: Options) -> Outcome:
    """Rows that look like a series may only be sorted, so both nulls run and the larger p-value stands."""
    mode = options.row_mode
    if mode != "auto" or not serial:
        mode = "independent" if mode == "auto" else mode
        return Outcome(decide(mode), mode, {})
    decisions = {mode: decide(mode) for mode in ("independent", "series")}
    mode = max(decisions, key=lambda name: decisions[name].pvalue)
    return Outcome(decisions[mode], mode, {name: decision.pvalue for name, decision in decisions.items()})


def named(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"({listing(columns, 4)})"


def conclude(
    data: Dataset,
    options: Options,
    outcome: Outcome,
    *,
    method: str,
    hypothesis: str,
    effect: float,
    settings: dict[str, Any],
    details: dict[str, Any],
    picture: dict[str, Any] | None = None,
    warnings: Sequence[str] = (),
) -> Result:
    decision, verdict = outcome.decision, outcome.verdict(options.alpha)
    kinds = {name: column.kind for name, column in data.sample.columns.items() if not name.startswith("\0")}
    shared = {
        "null": decision.null,
        "resamples": decision.resamples,
        "seed": options.seed,
        "scale": options.scale,
        "rows": outcome.mode,
        "kinds": kinds,
    }
    if options.min_effect:
        shared["min_effect"] = options.min_effect
    if outcome.both:
        details = {**details, "pvalue_by_rows": outcome.both}
    return Result(
        test=options.test,
        method=method,
        null_hypothesis=hypothesis,
        statistic=float(decision.statistic),
        threshold=float(decision.threshold),
        pvalue=float(decision.pvalue),
        alpha=options.alpha,
        reject=verdict == REJECTED,
        verdict=verdict,
        effect=float(effect),
        n=data.n,
        n_dropped=data.n_dropped,
        status=gate_status(verdict, effect, options.fail_if, options.min_effect),
        settings=plain(shared | settings),
        details=plain(details),
        warnings=[*data.notes, *warnings],
        picture={**picture, "null": decision.draws} if picture is not None else {},
    )


def feature_settings(options: Options, views: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The settings of a test in kernel features, given the views of its strongest scale."""
    features = "exact" if options.exact else "cholesky" if options.features == "auto" else options.features
    error = 0.0 if options.exact else max(view["error"] for view in views)
    return {
        "kernel": options.kernel,
        "bandwidth": options.bandwidth,
        "approximation": {"features": features, "rank": max(view["rank"] for view in views), "error": error},
    }
