"""`scan --select`: a small set of columns that carries what the table knows about a target.

Each selected column is tested given the other selected ones, and each other column given all of them. The search could
have chosen any column, so Holm's correction is over all the columns, selected or not.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kerneltest.data.dataset import Dataset
from kerneltest.designs.layout import Layout
from kerneltest.inference.corrections import holm
from kerneltest.methods.scan.details import PairDetails, PairResult
from kerneltest.methods.scan.pair_tests import PairTests, adjusted
from kerneltest.methods.scan.run import scan
from kerneltest.methods.scan.search import Search
from kerneltest.regression.conditional import FEWEST_ROWS
from kerneltest.result import NOT_REJECTED, REJECTED, Inconclusive, Result, Results
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.errors import InputError, listing
from kerneltest.support.progress import track

# The full tests may add this many columns that the search missed. Each costs a new round of all the tests.
_MOST_ADDED = 2


def _of_a_chosen(tests: PairTests, search: Search, name: str, chosen: Sequence[str]) -> Result:
    """Return the test of a chosen column given the others.

    The few blocks or clusters of dependent rows cannot give very small p-values, however strong a column is. So one
    that would be a finding alone is inconclusive, and stays, if the correction is too much for it.
    """
    pair, others = (name, search.target), [other for other in chosen if other != name]
    (result,) = tests.answers([pair], [*search.given, *others], search.null)
    if result.verdict != REJECTED or tests.candidates[pair].designs[-1].exchangeable:
        return result
    cause = f"the rows have too few independent blocks to confirm p = {result.pvalue:.2g} among so many columns"
    return replace(result, why_inconclusive=Inconclusive(f"{cause}. Narrow them with --x."))


def _confirmed(tests: PairTests, search: Search, chosen: list[str]) -> tuple[list[str], list[PairResult]]:
    """Return the columns once the full tests agree with the choice, and those tests, the chosen columns' first.

    A chosen column that adds nothing is dropped for good, and another that adds something joins.
    """
    target, dropped, added = search.target, set[str](), 0
    while True:
        results = [_of_a_chosen(tests, search, name, chosen) for name in track(chosen, "Confirming", len(chosen))]
        pairs = [(name, target) for name in chosen]
        own = adjusted(pairs, results, partial(holm, count=len(search.columns))) if chosen else []
        if needless := [result for result in own if result.verdict == NOT_REJECTED]:
            dropped.add(max(needless, key=lambda result: result.pvalue).x)
            chosen = [name for name in chosen if name not in dropped]
            continue
        rest = [(name, target) for name in search.columns if name not in chosen]
        results += tests.answers(rest, [*search.given, *chosen], search.null) if rest else []
        tested = adjusted(pairs + rest, results, holm)
        more = [each for each in tested[len(chosen) :] if each.reject and each.x not in dropped]
        if added == _MOST_ADDED or not (more := [each for each in more if search.has_room([*chosen, each.x])]):
            return chosen, tested
        chosen, added = [*chosen, max(more, key=lambda each: each.effect).x], added + 1


def select(
    data: Dataset,
    x: Sequence[str],
    target: str,
    given: Sequence[str],
    *,
    features: FeatureSettings,
    null: NullSettings,
    declared: Layout,
) -> Results:
    """Return a result for each column of `x`: the selected ones in order, then the redundant ones, then the rest."""
    if data.n < FEWEST_ROWS:
        raise InputError(f"--select needs at least {FEWEST_ROWS} rows, and there are {data.n}.")
    alone = scan(data, x, [target], given, features=features, null=null.at_usual_level(), declared=declared)
    related = [pair.x for pair in alone if pair.verdict != NOT_REJECTED]
    counts = dict.fromkeys([*x, target], data.n)
    tests = PairTests.of(data, [(name, target) for name in x], counts, features, null, declared)
    ((design, _),) = Counter(each.designs[0] for each in tests.candidates.values()).most_common(1)
    search = Search(tests.data.sampled(), x, target, given, design, features, tests.one_of(len(x)))
    first = [name for name in related if search.has_room([name])][:1]
    chosen, tested = _confirmed(tests, search, search.proposal(first))

    def with_details(result: PairResult) -> PairResult:
        details = PairDetails(selected=result.x in chosen)
        if chosen and result.x in related and result.x not in chosen and result.verdict == NOT_REJECTED:
            details["covered_by"] = search.most_like(result.x, chosen)
        return replace(result, details=result.details | details)

    order = {name: place for place, name in enumerate(dict.fromkeys([*chosen, *related, *x]))}
    results = sorted(map(with_details, tested), key=lambda result: order[result.x])
    if more := [result.x for result in results if result.reject and result.x not in chosen]:
        tests.notes.append(f"{listing(more)} would add more, but a selection is kept small.")
    warnings, claim = tests.warnings(results, "columns"), f"some of the columns tell about {target}"
    return Results(results, warnings=warnings, view="methods.scan.findings:SelectionView", claim=claim)
