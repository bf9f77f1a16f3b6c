"""The table of null distributions in docs/methods.md, row by row."""

import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, drift, gof, indep


def normal(rng, n, count=2, effect=0):
    """The second column follows the first by six standard errors for each unit of effect."""
    columns = rng.standard_normal((count, n))
    columns[1] += 6 * effect / np.sqrt(n) * columns[0]
    return columns


def flags(rng, effect):
    x, y = rng.random((2, 30_000)) < 0.001
    return x, y | (x & (rng.random(30_000) < effect / 3))


def days(rng, effect):
    values = rng.standard_normal((2, 200)) + np.array([[0], [effect]])
    return (pd.DataFrame({"day": first + np.arange(200) // 10, "value": own}) for first, own in zip((0, 20), values))


def rising(rng, effect):
    return np.arange(200), rng.standard_normal(200) + effect * np.linspace(0, 3, 200)


def skewed(rng, shape, effect):
    values = rng.standard_normal(shape)
    return values + effect * values**2


CASES = [
    ("permutation", lambda rng, effect: indep(*normal(rng, 999, 2, effect))),
    ("asymptotic", lambda rng, effect: indep(*normal(rng, 30_000, 2, effect))),
    ("permutation", lambda rng, effect: indep(*flags(rng, effect))),
    ("autoregression", lambda rng, effect: indep(*rising(rng, effect), rows="series")),
    ("innovations", lambda rng, effect: indep(*normal(rng, 8000, 2, effect).cumsum(axis=1), rows="series")),
    ("cluster-bootstrap", lambda rng, effect: indep(*normal(rng, 600, 2, effect), group=np.arange(600) // 10)),
    ("cluster-permutation", lambda rng, effect: drift(*days(rng, effect), group="day")),
    ("bootstrap", lambda rng, effect: indep(*normal(rng, 600, 3, effect))),
    ("permutation-within-levels", lambda rng, effect: indep(*normal(rng, 200, 2, effect), rng.integers(3, size=200))),
    ("projected-simulation", lambda rng, effect: gof(skewed(rng, 400, effect), "normal")),
    ("bootstrap", lambda rng, effect: gof(skewed(rng, (600, 2), effect), "normal")),
    ("refit-simulation", lambda rng, effect: gof(skewed(rng, 45, effect), "normal")),
    ("simulation", lambda rng, effect: gof(skewed(rng, 60, effect), "normal(mean=0,sd=1)")),
    # Asked for by name.
    ("bootstrap", lambda rng, effect: gof(skewed(rng, 200, effect), "normal", null="bootstrap")),
    ("innovations", lambda rng, effect: indep(*normal(rng, 600, 2, effect), rows="series", null="bootstrap")),
    ("cluster-bootstrap", lambda rng, effect: drift(*days(rng, effect), group="day", null="bootstrap")),
    ("asymptotic", lambda rng, effect: drift(*days(rng, effect), x="value", null="asymptotic")),
    ("permutation", lambda rng, effect: indep(*normal(rng, 30_000, 2, effect), null="permutation", resamples=199)),
]


@pytest.mark.parametrize(("name", "run"), CASES, ids=[name for name, _ in CASES])
def test_the_null_that_is_chosen_tells_an_effect_from_none(name, run):
    without, planted = (run(np.random.default_rng(0), effect) for effect in (0, 1))
    assert without.settings["null"] == name
    assert planted.pvalue <= 0.01 < without.pvalue


@pytest.mark.parametrize("null", ["permutation", "asymptotic"])
def test_a_null_that_is_not_valid_is_refused(rng, null):
    for call in (lambda: gof(rng.random(60), "normal", null=null), lambda: indep(*normal(rng, 60, 3), null=null)):
        with pytest.raises(InputError, match=null):
            call()
