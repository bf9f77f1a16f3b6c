"""The test of many pairs of columns for independence, at a false discovery rate."""

import math
from collections.abc import Sequence
from itertools import combinations, product

from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.designs.layout import Layout
from kerneltest.inference.corrections import benjamini_hochberg
from kerneltest.methods.scan.details import PairDetails
from kerneltest.methods.scan.lagged import lagged_tests
from kerneltest.methods.scan.pair_tests import PairTests, adjusted
from kerneltest.methods.scan.screen import Pair
from kerneltest.methods.scan.spearman import spearman_and_counts
from kerneltest.regression.conditional import FEWEST_ROWS
from kerneltest.result import Result, Results
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.errors import InputError, listing


def scan(
    data: Dataset,
    x: Sequence[str],
    y: Sequence[str],
    given: Sequence[str],
    *,
    features: FeatureSettings,
    null: NullSettings,
    declared: Layout,
) -> Results:
    """Test each column of `x` against each of `y`, or against the rest of `x` if `y` is empty.

    Each pair's null is that its columns are independent, given `given`. Benjamini and Hochberg's rule decides, and the
    results come with the largest effect first.
    """
    if not x or (len(x) < 2 and not y):
        raise InputError(" ".join(["scan needs two columns that can be tested.", *data.notes[:3]]))
    counts, correlations, present_counts = spearman_and_counts(data, x, y or x)
    cells = product(range(len(x)), range(len(y))) if y else combinations(range(len(x)), 2)
    # This has each pair's cell in `counts` and `correlations`.
    cell_of = {(x[i], (y or x)[j]): (i, j) for i, j in cells}
    fewest = FEWEST_ROWS if given else MIN_ROWS
    pairs = [pair for pair, cell in cell_of.items() if counts[cell] >= fewest]
    tests = PairTests.of(data, pairs, present_counts, features, null, declared)
    if skipped := [" with ".join(pair) for pair in cell_of if pair not in tests.candidates]:
        tests.notes.append(f"Left out, as fewer than {fewest} rows have both: {listing(skipped)}.")
    if not pairs:
        raise InputError(" ".join(["scan needs two columns that can be tested.", *tests.notes[-3:]]))
    scanner = tests.scanner(given)

    def result(pair: Pair) -> Result[PairDetails]:
        found = {design: scanner.looks[pair, design].found for design in tests.candidates[pair].designs}
        spearman = correlations[cell_of[pair]]
        # Beside a conditional test, the plain correlation would mislead.
        details = PairDetails() if given or math.isnan(spearman) else PairDetails(spearman=spearman)
        return tests.result(pair, given, found, int(counts[cell_of[pair]]), details)

    if null.lag:
        tested = lagged_tests(tests.data, tests.candidates, given, features, null)
    else:
        # The pairs' first designs are one family for the false discovery rate, and their last designs another.
        for index in (0, -1):
            scanner.look_at_all([(pair, tests.candidates[pair].designs[index]) for pair in pairs], present_counts)
        tested = list(map(result, pairs))
    results = sorted(adjusted(pairs, tested, benjamini_hochberg), key=lambda pair: -pair.effect)
    return Results(results, warnings=tests.warnings(results, "pairs"), view="methods.scan.findings:ScanView")
