import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kerneltest import InputError, fit


def ranks(ranking):
    return {own.details["spec"]: own.details["rank"] for own in ranking}


def test_the_ranking_is_by_aic_as_scipy_has_it(rng):
    x = rng.weibull(2.5, 600)
    ranking = fit(x, ["normal", "weibull", "gamma", "exponential"])
    laws = {
        "normal": (stats.norm, {}),
        "gamma": (stats.gamma, {"floc": 0}),
        "weibull": (stats.weibull_min, {"floc": 0}),
    }
    for own in (own for own in ranking if own.details["spec"] in laws):
        law, fixed = laws[own.details["spec"]]
        assert own.details["aic"] == pytest.approx(4 - 2 * law.logpdf(x, *law.fit(x, **fixed)).sum(), abs=0.01)
    assert [own.details["aic"] for own in ranking] == sorted(own.details["aic"] for own in ranking)
    assert (ranks(ranking)["weibull"], ranks(ranking)["exponential"]) == ("best", "worse")
    assert not ranking[0].reject and ranking[-1].reject and ranking[0].details["pvalue_against_best"] == 1


def test_vuongs_test_and_nested_families(rng):
    x = rng.lognormal(0, 0.6, 500)
    best, other = fit(x, ["gamma", "lognormal"])
    gains = stats.lognorm.logpdf(x, *stats.lognorm.fit(x, floc=0)) - stats.gamma.logpdf(x, *stats.gamma.fit(x, floc=0))
    assert other.details["pvalue_against_best"] == pytest.approx(
        stats.norm.sf(gains.mean() / gains.std() * 500**0.5), rel=1e-2
    )
    best, other = fit(rng.gamma(1.25, size=500), ["exponential", "gamma"])
    ratio = 2 * (best.details["log_likelihood"] - other.details["log_likelihood"])
    assert other.details["pvalue_against_best"] == pytest.approx(stats.chi2.sf(ratio, 1))
    assert "worse" not in ranks(fit(rng.exponential(size=500), ["exponential", "gamma", "weibull"])).values()


def test_the_families_suit_the_column(rng):
    counts = fit(rng.negative_binomial(2, 0.4, 500))
    assert list(ranks(counts)) == ["negbinom", "geometric", "poisson"]
    assert [own["model"] for own in counts.unfitted] == ["binomial"]
    signed = ranks(fit(rng.standard_t(3, 500).round(1), resamples=19))
    assert next(iter(signed)) == "t" and not signed.keys() & {"gamma", "beta", "poisson"}


def test_a_family_that_cannot_be_fitted_stops_no_other(cli, write, rng, tmp_path):
    data, models = write(pd.DataFrame({"x": rng.standard_normal(500)})), ["--model", "gamma", "--model", "normal"]
    ran = cli("fit", data, "--x", "x", *models, "--save-model", tmp_path / "best.json")
    assert "For x, normal is the best" in ran.out and "Not fitted: gamma: it cannot give -" in ran.out
    assert json.loads((tmp_path / "best.json").read_text())["family"] == "normal"
    assert [own["model"] for own in cli("fit", data, "--x", "x", *models, "--json").json["unfitted"]] == ["gamma"]
    assert cli("fit", data, "--x", "x", "--model", "gamma").refused("no model could be fitted")


@pytest.mark.parametrize(
    ("values", "message"),
    [(["a", "b"] * 20, "categorical"), ([3.0] * 40, "constant"), (np.arange(80.0).reshape(40, 2), "one column")],
)
def test_columns_that_cannot_be_ranked(values, message):
    with pytest.raises(InputError, match=message):
        fit(values)
