"""The last step of every method, which puts its findings in a Result."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import stream
from kerneltest.designs.base import Design
from kerneltest.inference.evidence import Evidence
from kerneltest.result import REJECTED, DetailsT, Result, plain, verdict_of
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.errors import listing

# More points than this only blacken a plot.
_PLOTTED_ROWS = 3000


class Statements(TypedDict):
    """The null hypothesis in words, and the claim that is made if it is rejected."""

    hypothesis: str
    claim: str


def named(columns: Sequence[str], most: int = 4) -> str:
    """Return a variable's name: that of its one column, or its columns in brackets."""
    return columns[0] if len(columns) == 1 else f"({listing(columns, most)})"


def independence_statements(x: Sequence[str], y: Sequence[str], given: Sequence[str] = ()) -> Statements:
    """Return the statements of a test that x is independent of y, perhaps given other columns."""
    return {
        "hypothesis": f"{named(x)} is independent of {named(y)}" + (f" given {named(given, 20)}" if given else ""),
        "claim": f"{named(x)} and {named(y)} are related" + (f", allowing for {named(given)}" if given else ""),
    }


def plotted_rows(count: int) -> Array:
    """Return the sorted indices of the rows to plot, a fixed random subset of `count` rows."""
    return np.sort(stream(0, "plotted rows").permutation(count)[:_PLOTTED_ROWS])


def conclude(
    test: str,
    data: Dataset,
    evidence: Evidence,
    design: Design | None,
    null: NullSettings,
    *,
    method: str,
    hypothesis: str,
    claim: str,
    effect: float,
    settings: dict[str, Any],
    details: DetailsT,
    picture: Any = None,
) -> Result[DetailsT]:
    """Read the verdict from the evidence, and return the Result of the command named `test`.

    `design` is None for a test of whole batches. `settings` and `details` are reported in the result, and `picture`
    holds what its plots need.
    """
    # The names of internal columns start with a null character.
    kinds = {name: column.kind for name, column in data.sample.columns.items() if not name.startswith("\0")}
    decision = evidence.decide(null.alpha)
    verdict = verdict_of(evidence.pvalue, null.alpha, evidence.why_inconclusive)
    shared = {"null": decision.null, "resamples": decision.resamples}
    if design:
        shared |= {"seed": null.seed, "rows": design.name}
    return Result(
        test=test,
        method=method,
        null_hypothesis=hypothesis,
        claim=claim,
        statistic=float(decision.statistic),
        threshold=float(decision.threshold),
        pvalue=float(decision.pvalue),
        alpha=null.alpha,
        reject=verdict == REJECTED,
        verdict=verdict,
        effect=float(effect),
        n=data.n,
        n_dropped=data.n_dropped,
        settings=plain(shared | {"kinds": kinds} | settings),
        details=plain(details),
        warnings=list(data.notes),
        null_distribution=decision.draws.copy(),
        picture=picture,
        why_inconclusive=evidence.why_inconclusive,
        view=f"methods.{test}.findings:View",
    )


def describe_features(settings: FeatureSettings, scales: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings to report for a kernel test, given `Scale.describe` of the scales with most evidence."""
    if settings.exact:
        features, error = "exact", 0.0
    else:
        features = "cholesky" if settings.features == "auto" else settings.features
        error = max((scale["error"] for scale in scales), default=0.0)
    return {
        "scale": settings.scale,
        "kernel": settings.kernel,
        "bandwidth": settings.bandwidth,
        "approximation": {
            "features": features,
            "rank": max((scale["rank"] for scale in scales), default=0),
            "error": error,
        },
    }
