"""A few of the random situations that benchmarks/scenarios.py draws by the thousand."""

import numpy as np
import pytest
from scipy import stats
from situations import outcome, situation

# Sizes around the package's lower thresholds. The benchmark goes to 200,000.
MOST_ROWS = 600


@pytest.mark.parametrize("first", [0, 30])
def test_true_nulls_are_seldom_rejected(first):
    found = [outcome(situation(seed, most_rows=MOST_ROWS)) for seed in range(first, first + 30)]
    pvalues = np.array([own[0] for own in found])
    assert pvalues.min() > 1e-4
    for level in (0.01, 0.05, 0.3):
        assert np.sum(pvalues <= level) <= stats.binom.isf(0.001, len(found), level), np.flatnonzero(pvalues <= level)


def test_gross_effects_are_found():
    missed = [seed for seed in range(30) if outcome(situation(seed, True, MOST_ROWS))[1] != "rejected"]
    assert len(missed) <= 1, missed
