"""The tree of evidence, and the doubts that it carries."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerneltest import InputError, drift, scan
from kerneltest.designs.candidates import corrected
from kerneltest.inference.corrections import benjamini_hochberg
from kerneltest.inference.evidence import AllOf, AnyOf, markov_bound
from kerneltest.result import Inconclusive, verdict_of

PVALUES = st.floats(1e-6, 0.99)


def leaf(pvalue, why_inconclusive=None):
    return markov_bound(1 / pvalue, 1.0).or_inconclusive(why_inconclusive)


@given(a=PVALUES, b=PVALUES, c=PVALUES, level=st.floats(1e-4, 0.5))
def test_a_tree_is_bonferronis_bound_over_the_largest_of_each_group(a, b, c, level):
    first, both = leaf(a), AllOf([leaf(b), leaf(c)])
    root = AnyOf([AnyOf([first], [0.5]), both], [0.6, 0.4])
    adjusted, decision = root.adjusted(), root.decide(level)
    assert (adjusted[first], adjusted[both]) == pytest.approx((min(a / 0.3, 1), min(max(b, c) / 0.4, 1)))
    assert decision.pvalue == min(adjusted[first], adjusted[both]) == adjusted[root.deciding()[-1]]
    assert (decision.statistic > decision.threshold) == (decision.pvalue <= level)


def test_the_threshold_is_that_of_the_deciding_leafs_share():
    decision = AnyOf([leaf(0.5), leaf(0.001)], [0.8, 0.2]).decide(0.05)
    assert (decision.pvalue, decision.statistic, decision.threshold) == pytest.approx((0.005, 1000, 100))


@pytest.mark.parametrize(
    ("tree", "verdict"),
    [
        (AnyOf([leaf(0.5), leaf(0.5, Inconclusive("blind"))], [0.9, 0.1]), "inconclusive"),
        (AnyOf([leaf(0.01), leaf(0.5, Inconclusive("blind"))], [0.9, 0.1]), "rejected"),
        (AnyOf([leaf(0.5), leaf(0.5, Inconclusive("rough", 0.004))], [0.9, 0.1]), "inconclusive"),
        (AnyOf([leaf(0.5), leaf(0.5, Inconclusive("rough", 0.01))], [0.9, 0.1]), "not-rejected"),
        (AllOf([leaf(0.01), leaf(0.5, Inconclusive("blind"))]), "inconclusive"),
        (AllOf([leaf(0.3), leaf(0.5, Inconclusive("blind"))]), "not-rejected"),
    ],
)
def test_a_doubt_counts_only_if_it_could_change_the_verdict(tree, verdict):
    assert verdict_of(tree.pvalue, 0.05, tree.why_inconclusive) == verdict


def test_a_pair_far_from_the_cut_does_not_make_a_scan_inconclusive(rng):
    pairs = scan(pd.DataFrame(rng.standard_normal((500, 21))).add_prefix("c"), given="c0", fail_if="rejected")
    assert pairs.status == "passed"
    doubted = [replace(pairs[0], pvalue=0.2, why_inconclusive=Inconclusive("an error.", 0.01)), *pairs[1:]]
    assert doubted[0].decided().verdict == "inconclusive"
    assert corrected(doubted, benjamini_hochberg)[0][0].verdict == "not-rejected"


def test_a_kind_of_subtest_that_does_not_exist_is_refused(rng):
    with pytest.raises(InputError, match="no sub-test of duplicates between two tables"):
        drift(*rng.standard_normal((2, 50)), skip="duplicates")
