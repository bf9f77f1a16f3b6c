import numpy as np
import pytest
import textbook

import kerneltest


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [("gaussian", lambda r2: np.exp(-r2 / 4.5)), ("imq(beta=-0.3)", lambda r2: (1 + r2 / 2.25) ** -0.3)],
)
def test_ksd_exact_and_in_features(rng, kernel, formula):
    x = rng.standard_normal((300, 2)) + 0.4
    expected = textbook.ksd(x, -x, formula)
    options = {"kernel": kernel, "bandwidth": 1.5, "scale": "none"}
    assert kerneltest.gof(x, score=-x, exact=True, **options).statistic == pytest.approx(expected, rel=1e-5)
    assert kerneltest.gof(x, score=-x, rank=100, **options).statistic == pytest.approx(expected, rel=0.02)


def test_ksd_in_blocks_equals_ksd_row_by_row(rng):
    x = rng.standard_normal((4500, 2)) + 0.2
    exact, blocks = (kerneltest.gof(x, score=-x, bandwidth=1.5, exact=exact) for exact in (True, False))
    assert blocks.statistic == pytest.approx(exact.statistic, rel=0.02)
    assert blocks.effect == pytest.approx(exact.effect, rel=0.1)
