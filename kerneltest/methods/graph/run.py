"""The test of a causal graph: every statement that it implies, corrected as one family by Holm's method."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx

from kerneltest.data.dataset import Dataset
from kerneltest.designs.layout import Layout
from kerneltest.inference.corrections import holm
from kerneltest.methods.graph.details import GraphResults, StatementResult
from kerneltest.methods.graph.statements import Statement, implied, mends
from kerneltest.methods.scan.pair_tests import PairTests, adjusted
from kerneltest.methods.scan.spearman import spearman_and_counts
from kerneltest.regression.conditional import FEWEST_ROWS
from kerneltest.result import INCONCLUSIVE, NOT_REJECTED, REJECTED, Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.errors import InputError, listing
from kerneltest.support.progress import track

# The results come in this order, and the first one's verdict is the graph's.
_VERDICTS = (REJECTED, INCONCLUSIVE, NOT_REJECTED)


def _tested(tests: PairTests, statements: Sequence[Statement]) -> list[Result]:
    """Return each statement's uncorrected result. Those with the same given columns share their regressions."""
    by_given = defaultdict(list)
    for statement in statements:
        by_given[statement.given].append(statement)
    results, null = dict[Statement, Result](), tests.one_of(len(statements))
    for given, alike in track(by_given.items(), "Statements", len(by_given)):
        try:
            results |= zip(alike, tests.answers([(x, y) for x, y, _ in alike], given, null))
        except InputError as error:
            condition = f" given {listing(given)}" * bool(given)
            raise InputError(f"cannot test {alike[0].y}{condition}: {error}") from None
    return [results[statement] for statement in statements]


def judge_graph(
    data: Dataset,
    graph: nx.DiGraph,
    observed: Sequence[str],
    *,
    features: FeatureSettings,
    null: NullSettings,
    declared: Layout,
) -> GraphResults:
    """Test the null that the table's distribution has every independence that the graph implies among `observed`."""
    statements = list(implied(graph, observed))
    if not statements:
        cause = "the graph implies no independence among the table's columns, so no data could speak against it."
        raise InputError(" ".join([cause, *data.notes[:3]]))
    counts, _, present_counts = spearman_and_counts(data, observed, observed)
    pairs = [(x, y) for x, y, _ in statements]
    for x, y in pairs:
        if (count := counts[observed.index(x), observed.index(y)]) < FEWEST_ROWS:
            raise InputError(f"graph needs {FEWEST_ROWS} rows that have both {x} and {y}, and there are {count:.0f}.")
    tests = PairTests.of(data, pairs, present_counts, features, null, declared)
    ranked = sorted(
        zip(statements, adjusted(pairs, _tested(tests, statements), holm)),
        key=lambda entry: (_VERDICTS.index(entry[1].verdict), -entry[1].effect),
    )
    new_edges = list(mends(graph, [statement for statement, result in ranked if result.reject]))
    mended_by = {statement: [edge["cause"], edge["effect"]] for edge, mended in new_edges for statement in mended}
    results = [
        replace(result, test="graph", view="methods.graph.findings:View").extended(
            StatementResult,
            x=statement.x,
            y=statement.y,
            pvalue_adjusted=result.pvalue_adjusted,
            given=list(statement.given),
            mended_by=mended_by.get(statement, []),
        )
        for statement, result in ranked
    ]
    return GraphResults(
        results,
        warnings=tests.warnings(results, "statements"),
        view="methods.graph.findings:GraphView",
        claim="the table breaks the graph",
        verdict=results[0].verdict,
        pvalue=min(result.pvalue_adjusted for result in results),
        mends=[edge for edge, _ in new_edges],
        unobserved=[node for node in graph if isinstance(node, str) and node not in observed],
        graph=graph,
    )
