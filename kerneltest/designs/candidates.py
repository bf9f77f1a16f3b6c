"""Running a test under each design that its rows may have, and merging the results.

A design says how the rows depend on each other: not at all, as a series, or in clusters. Where the table leaves it open
whether they are a series, the test runs both ways.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.designs.clusters import Clusters
from kerneltest.designs.lags import over_lags
from kerneltest.designs.layout import Layout
from kerneltest.designs.maps import MapTiles
from kerneltest.designs.recognition import EITHER, INDEPENDENT, OrderReader, Recognised, Variables
from kerneltest.designs.trends import trend_note
from kerneltest.result import Inconclusive, Result
from kerneltest.settings import DESIGNS, NullSettings
from kerneltest.support.errors import InputError

# This advice ends a message when the verdict depends on the design.
ROWS_ADVICE = (
    "If the file is only sorted or grouped, add --rows independent. "
    "If the rows follow each other in time, add --rows series."
)
_ALIKE = "neighbouring rows are alike"
_NO_LAYOUT = Layout()
# These values of --null are valid only for independent rows.
_NEED_EXCHANGEABLE_ROWS = ("permutation", "asymptotic")


@dataclass(frozen=True)
class Candidates:
    """The designs that a table may have. With more than one, a test runs under each."""

    designs: tuple[Design, ...]
    # This tells the user what was assumed, if anything was.
    note: str = ""
    layout: Layout = field(default_factory=Layout)
    # Whether the user named the design.
    declared: bool = False

    def described(self, design: Design) -> dict[str, Any]:
        """Return a result's `settings["design"]`."""
        return {"name": design.name, "assumed": not self.declared, **self.layout.described()}


def design_named(name: str) -> Design:
    return resolve_name(f"kerneltest.designs.{DESIGNS[name]}")()


def candidates_for(
    readers: Sequence[OrderReader],
    variables: Variables,
    null: NullSettings,
    declared: Layout = _NO_LAYOUT,
    plain: bool = False,
) -> Candidates:
    """Return the design that the user named, or those that the tables suggest.

    `declared` has the columns that options name. With `plain`, the rows can only be independent or a series.
    """
    if null.rows == "series" and len(variables) > 1:
        if declared.time:
            found = _in_named_time(readers[0], variables, declared)
        else:
            found = readers[0].in_time(panel=bool(null.lag or null.period))
        if null.period and found.layout.unit:
            raise InputError(f"--period is not used with a panel, as of {found.layout.unit} here. Leave it out.")
        return replace(_resolved(found, readers, null), declared=not found.note)
    if null.rows != "auto":
        return replace(_resolved(Recognised((null.rows,), layout=declared), readers, null), declared=True)
    by_table = [reader.read(variables) for reader in readers]
    # A series that is in order in one table counts for all, and any other layout only if all have it.
    precedence = {INDEPENDENT.designs: 0, EITHER.designs: 1, ("series",): 2}
    found = max(by_table, key=lambda each: (precedence.get(each.designs, 3), each.note))
    if (found.designs not in precedence or found.layout.shuffled) and (
        plain or (readers[1:] and not all(each.has(found.layout) for each in readers))
    ):
        found = EITHER
    # A null for independent rows that was asked for by name still runs.
    if null.null in _NEED_EXCHANGEABLE_ROWS and "independent" not in found.designs:
        found = Recognised(("independent", *found.designs), layout=found.layout)
    return _resolved(found, readers, null)


def _in_named_time(reader: OrderReader, variables: Variables, declared: Layout) -> Recognised:
    """Return a series in the time that --time names, or a panel if each time has several rows of unnamed units."""
    times = reader.data.sample.key()
    tied = len(np.unique(times)) <= len(times) / 2
    if tied and (panel := reader.as_panel(variables)) and panel.layout.unit:
        return replace(panel, layout=replace(declared, unit=panel.layout.unit))
    return Recognised(("series",), layout=declared)


def _resolved(found: Recognised, readers: Sequence[OrderReader], null: NullSettings) -> Candidates:
    """Return the designs of these names. Between two tables, a panel's units and a map's tiles are clusters."""
    names = ["clusters" if len(readers) > 1 and name in ("panel", "map") else name for name in found.designs]
    return Candidates(tuple(design_named(name).with_options(null) for name in names), found.note, found.layout)


def keyed_for_a_model(
    data: Dataset, x: Sequence[str], null: NullSettings, declared: Layout
) -> tuple[Dataset, Candidates | None]:
    """Return the table and its design for a test of a model, if other columns say how its rows relate.

    Its key is then each row's unit, its tile of a map, or its time in a shuffled series. Any other table comes back as
    it is, with no design.
    """
    reader = OrderReader(data)
    found = reader.read([x]) if null.rows == "auto" else Recognised((), layout=Layout(place=declared.place))
    if found.layout.shuffled:
        return found.layout.attached(data), _resolved(found, [reader], null)
    if not ((found.layout.place or found.layout.unit) and (declared.place or reader.has(found.layout))):
        return data, None
    design = MapTiles() if found.layout.place else Clusters()
    return found.layout.as_clusters([data])[0], Candidates((design,), found.note, found.layout, bool(declared.place))


def with_layout(tables: Sequence[Dataset], candidates: Candidates) -> list[Dataset]:
    """Return the one or two tables with the internal columns that the designs need."""
    if len(tables) == 1:
        return [candidates.layout.attached(tables[0])]
    if candidates.layout.shuffled:
        return list(map(candidates.layout.attached, tables))
    is_clustered = any(design.name == "clusters" for design in candidates.designs)
    return candidates.layout.as_clusters(tables) if is_clustered else list(tables)


def settings_under(design: Design, null: NullSettings) -> NullSettings:
    """Return the settings without a --null that the design does not allow."""
    return replace(null, null="auto") if null.null in _NEED_EXCHANGEABLE_ROWS and not design.exchangeable else null


def under_each_design(
    test: Callable[[Dataset, Design, NullSettings], Result],
    data: Dataset,
    variables: Variables,
    null: NullSettings,
    candidates: Candidates | None = None,
    conditional: bool = False,
) -> Result:
    """Run the test on the table, as each candidate design prepares it, and return the merged result.

    `variables` has each tested variable's columns, and `conditional` says that the test has --given columns. Without
    `candidates`, the rows may be independent or a series.
    """
    candidates = candidates or candidates_for([OrderReader(data)], variables, null, plain=True)
    if null.lag:

        def at_one_lag(shifted: Dataset, settings: NullSettings) -> Result:
            return under_each_design(test, shifted, variables, replace(settings, lag=None), candidates, conditional)

        return over_lags(at_one_lag, data, variables[0], null, candidates.designs[0].name)
    results, notes = {}, [candidates.note] * bool(candidates.note)
    for design in candidates.designs:
        prepared, remaining, trends = design.for_variables(data.sample, variables).prepared(
            data, variables, conditional
        )
        result = test(prepared, remaining, settings_under(design, null))
        kinds = result.settings["kinds"] | {trend.name: data.sample[trend.name].kind for trend in trends}
        settings = result.settings | {"kinds": kinds, "design": candidates.described(remaining)}
        results[design.name] = replace(result, settings=settings)
        notes += [trend_note(trends)] if trends else []
        # The largest p-value stands, and none is larger than this.
        if result.pvalue >= 1:
            break
    result = merged(results)
    return replace(result, warnings=[*result.warnings, *notes]).decided()


def merged(results: Mapping[str, Result]) -> Result:
    """Return one result from those of the designs, which are keyed by name with the most cautious design last.

    The largest p-value stands. If only another design rejects, the verdict is inconclusive, and the details say
    what that design found.
    """
    in_order = list(results.values())
    first, last = in_order[0], in_order[-1]
    if len(results) == 1:
        return first
    strongest = min(in_order, key=lambda result: result.pvalue)
    weakest = max(in_order, key=lambda result: result.pvalue)
    disputed = strongest.pvalue <= strongest.alpha < weakest.pvalue
    if disputed:
        described = strongest
    elif "subtests" in weakest.details:
        # Sub-tests have verdicts of their own, and only the most cautious null is safe for all of them.
        described = last
    else:
        described = weakest
    # A series too short to show anything is not inconclusive if the test for independent rows shows nothing either.
    why_inconclusive = weakest.why_inconclusive if strongest.pvalue <= strongest.alpha else first.why_inconclusive
    if disputed:
        figures = f"p = {first.pvalue:.3g} for separate rows, {last.pvalue:.3g} for a {last.settings['rows']}"
        why_inconclusive = Inconclusive(
            f"{_ALIKE}, and that decides the answer ({figures}). {ROWS_ADVICE}", strongest.pvalue
        )
    details = {**described.details, "pvalue_by_rows": {name: result.pvalue for name, result in results.items()}}
    if disputed and "segments" in details:
        details["segments"] = []
    return replace(
        weakest, effect=described.effect, details=details, picture=described.picture, why_inconclusive=why_inconclusive
    )


def corrected(results: Sequence[Result], adjust: Callable[[Sequence[float]], Array]) -> list[tuple[Result, float]]:
    """Return each result with the verdict of its adjusted p-value, and that p-value.

    `adjust` corrects one family of p-values for multiple testing. Each design's p-values are a family of their own. So
    are the p-values that the inconclusive results might have had: a reason for an inconclusive verdict stands only if
    such a p-value would still be a finding after the correction.
    """
    by_design = [result.details.get("pvalue_by_rows", {}) for result in results]
    names = dict.fromkeys(name for pvalues in by_design for name in pvalues) or [""]
    families = np.array(
        [[pvalues.get(name, result.pvalue) for pvalues, result in zip(by_design, results)] for name in names]
    )
    # A reason whose p-value is 0 says that the test could not have rejected, and no correction changes that.
    reasons = [result.why_inconclusive for result in results]
    at_best = [reason.pvalue if reason and reason.pvalue else 1.0 for reason in reasons]
    adjusted = np.array([adjust(family) for family in families])
    adjusted_at_best = adjust(np.minimum(families.min(axis=0), at_best))
    decided = []
    for result, smallest, largest, best in zip(results, adjusted.min(axis=0), adjusted.max(axis=0), adjusted_at_best):
        why_inconclusive = result.why_inconclusive
        if why_inconclusive and why_inconclusive.pvalue:
            why_inconclusive = replace(why_inconclusive, pvalue=float(best))
        if smallest <= result.alpha and not why_inconclusive:
            why_inconclusive = Inconclusive(
                f"{_ALIKE} in some of the tests, and that decides the corrected answer. {ROWS_ADVICE}", smallest
            )
        decided.append((replace(result, why_inconclusive=why_inconclusive).decided(largest), float(largest)))
    return decided
