import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from textbook import autoregressive

from kerneltest import InputError, gof
from kerneltest.methods.fit.rounding import grid_step
from kerneltest.models.files import FAMILIES, resolve_model

COV = [[2, 0.6], [0.6, 1]]
MODELS = {
    "normal(mean=1,sd=2)": stats.norm(1, 2).logpdf,
    f"normal(mean=[1,0],cov={COV})": stats.multivariate_normal([1, 0], COV).logpdf,
    "t(df=4,loc=1,scale=2)": stats.t(4, 1, 2).logpdf,
    f"t(df=4,mean=[1,0],cov={COV})": stats.multivariate_t([1, 0], COV, 4).logpdf,
    "logistic(loc=1,scale=2)": stats.logistic(1, 2).logpdf,
    "laplace(loc=1,scale=2)": stats.laplace(1, 2).logpdf,
    "lognormal(mu=1,sigma=0.5)": stats.lognorm(0.5, scale=np.e).logpdf,
    "exponential(rate=2)": stats.expon(scale=0.5).logpdf,
    "gamma(shape=3,scale=2)": stats.gamma(3, scale=2).logpdf,
    "beta(a=2,b=5)": stats.beta(2, 5).logpdf,
    "uniform(low=-1,high=3)": stats.uniform(-1, 4).logpdf,
    "gmm(weights=[0.3,0.7],means=[[0,0],[5,1]],sds=[1,2])": lambda x: np.log(
        0.3 * stats.multivariate_normal([0, 0]).pdf(x) + 0.7 * stats.multivariate_normal([5, 1], 4).pdf(x)
    ),
}


def make(spec, columns=None):
    return resolve_model(spec, ["a", "b"][: columns or 1 + ("[" in spec)])[0]


def test_every_family_is_covered():
    assert {spec.partition("(")[0] for spec in MODELS} == set(FAMILIES)


@pytest.mark.parametrize("spec", MODELS)
def test_score_matches_finite_differences_of_the_log_density(rng, spec):
    model = make(spec)
    x = model.sample(rng, 50)
    assert model.log_density(x) == pytest.approx(MODELS[spec](x).ravel())
    steps = 1e-6 * np.eye(x.shape[1])
    numeric = np.column_stack([(model.log_density(x + step) - model.log_density(x - step)) / 2e-6 for step in steps])
    assert model.score(x) == pytest.approx(numeric, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("spec", MODELS)
def test_fit_is_a_maximum_of_the_likelihood(rng, spec):
    truth = make(spec)
    x = truth.sample(rng, 3000)
    fitted = make(truth.name, truth.dimension).fit(x, rng)
    assert 0 <= fitted.log_density(x).sum() - truth.log_density(x).sum() < 15
    assert fitted.parameter_scores(x).mean(axis=0) == pytest.approx(0, abs=3e-3)


@pytest.mark.parametrize(
    ("spec", "truth"),
    [
        ("t(df=4)", "t(df=4,loc=1,scale=2)"),
        ("gamma(rate=0.5)", "gamma(shape=3,rate=0.5)"),
        ("beta(a=2)", "beta(a=2,b=5)"),
        ("normal(mean=1)", "normal(mean=1,sd=2)"),
    ],
)
def test_given_parameters_stay_fixed(rng, spec, truth):
    partial, truth = make(spec), make(truth)
    fitted = partial.fit(truth.sample(rng, 5000), rng)
    for name, value in truth.values.items():
        assert fitted.values[name] == pytest.approx(value, rel=0.1 if name in partial.free else 0)


def test_mixture_survives_repeated_points(rng):
    x = np.vstack([rng.standard_normal((900, 2)), np.tile([3.0, 3.0], (300, 1))])
    assert gof(rng.permutation(x), "gmm(k=2)", resamples=19).reject


def test_finds_heavy_tails_wrong_weights_and_the_bad_column(rng):
    assert gof(rng.standard_t(3, 250), "normal").reject
    modes = rng.standard_normal(200) + np.where(rng.random(200) < 0.9, 5, -5)
    even = "gmm(weights=[0.5,0.5],means=[-5,5],sds=1)"
    weights = gof(modes, even)
    assert weights.pvalue == 0.001 and weights.effect > 0.1 and gof(modes, even, method="mmd").reject
    assert {(region["rows"], region["at"]["x"] > 0) for region in weights.details["worst_regions"]} == {
        ("too many", True),
        ("too few", False),
    }
    x = rng.standard_normal((1000, 6))
    x[:, 4] = rng.laplace(0, 2**-0.5, 1000)
    result = gof(x, "normal(mean=0,sd=1)")
    assert result.reject and max(result.details["column_misfit"], key=result.details["column_misfit"].get) == "x4"


def test_worst_region_is_in_the_datas_units(rng):
    x = rng.permutation(np.append(rng.normal(100, 10, 2000), rng.normal(115, 1, 120)))
    for model in ("normal(mean=100,sd=10)", lambda v: (100 - v) / 100):
        worst = gof(x, model).details["worst_regions"][0]
        assert worst["rows"] == "too many" and worst["at"]["x"] == pytest.approx(115, abs=2)


@pytest.mark.parametrize(
    ("spec", "family", "decimals"),
    [
        ("normal(mean=0,sd=1)", "normal", 1),
        ("normal(mean=50,sd=3)", "normal", 0),
        ("gamma(shape=0.7,rate=1)", "gamma", 1),
        ("lognormal(mu=0,sigma=1)", "lognormal", 1),
        ("beta(a=1,b=0.8)", "beta", 2),
        ("uniform(low=0,high=1)", "uniform", 1),
    ],
)
def test_rounding_is_no_misfit(rng, spec, family, decimals):
    x = make(spec).sample(rng, 20_000).round(decimals)
    assert gof(x, spec).pvalue > 0.005 and gof(x, family).pvalue > 0.005


def test_rounding_past_an_edge_refutes_nothing(rng):
    assert gof(rng.uniform(0, 3.16, 2000).round(1), "uniform(low=0,high=3.16)").pvalue > 0.005


def test_grid_step(rng):
    x = rng.standard_normal(500)
    assert [
        grid_step(v) for v in (x, x.round(1), x.round(1).astype(np.float32) + 5.0, np.round(6 * x) / 6)
    ] == pytest.approx([0, 0.1, 0.1, 1 / 6], abs=1e-5)


def test_bounds_for_a_bare_score(rng):
    x = rng.exponential(size=500)
    with pytest.raises(InputError, match="--bounds x="):
        gof(x, score=-np.ones(500))
    assert gof(x, score=-np.ones(500), bounds="x=0:").pvalue > 0.01
    assert gof(-x.round(2), lambda v: np.ones_like(v), bounds={"x": (None, 0)}).pvalue > 0.01
    assert gof(x, score=-2 * np.ones(500), bounds="x=0:").reject


def test_rows_outside_the_support_refute_the_model(rng):
    result = gof(np.append(rng.exponential(size=99), -0.5), "exponential(rate=1)")
    assert result.reject and result.details["outside_support"]["first"] == {"row": 100, "values": {"x": -0.5}}


def test_judging_samplers(samples, rng):
    verdicts = [
        gof(name, score=f"{name}_score", data=samples / "chains.csv", rows="series").verdict
        for name in ("metropolis", "langevin")
    ]
    assert verdicts == ["not-rejected", "rejected"]
    assert "pvalue_by_rows" in gof(autoregressive(rng, 500), lambda v: -v).details


def test_saved_model_reads_back_in_any_column_order(cli, write, rng, tmp_path):
    data = write(
        pd.DataFrame(rng.standard_normal((1200, 2)) + [0, 9] * (rng.random((1200, 1)) < 0.5), columns=["a", "b"])
    )
    saved = tmp_path / "model.json"
    fitted = cli("gof", data, "--x", "a,b", "--model", "gmm(k=2)", "--save-model", saved, "--json").json
    assert json.loads(saved.read_text())["format_version"] == 1
    again = cli("gof", data, "--x", "b,a", "--model", saved, "--json").json
    assert again["details"]["model"] == fitted["details"]["model"] and not again["reject"]


def test_version_one_model_files_open(write, rng):
    stored = (
        '{"format_version": 1, "family": "t", "columns": ["x"], "parameters": {"df": 5.0, "mean": 1.0, "scale": 2.0}}'
    )
    assert gof(rng.standard_normal(300), write(stored, "m.json")).details["model"] == json.loads(stored)
    with pytest.raises(InputError, match="version 2"):
        gof(rng.standard_normal(300), write(stored.replace(": 1,", ": 2,"), "m.json"))


def test_python_model_may_print(cli, write, rng):
    model = write("def score(x):\n    print('called')\n    return -x\n", "model.py")
    data = write(pd.DataFrame({"a": rng.standard_normal(200) + 1}))
    assert cli("gof", data, "--x", "a", "--model", f"{model}:score", "--json").json["reject"]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("nromal", "Did you mean 'normal'"),
        ("normal(men=0)", "no parameter 'men'"),
        ("normal(sd=-1)", "positive"),
        ("normal(cov=[[1,2],[2,1]])", "positive definite"),
        ("normal(0,1)", "key=number"),
        ("gamma", "one column"),
        ("gmm(k=0)", "whole number"),
        ("missing.json", "cannot read"),
        (lambda x: x[:, 0], "shape"),
        (lambda x: x * np.nan, "not finite"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_bad_models(rng, model, message):
    with pytest.raises(InputError, match=message):
        gof(rng.standard_normal((50, 2)), model)


def test_discrete_columns_are_refused(rng):
    with pytest.raises(InputError, match="discrete"):
        gof(rng.integers(1, 6, 200), "normal")


def test_too_many_fitted_parameters(rng):
    with pytest.raises(InputError, match="at most 2,000 parameters"):
        gof(rng.standard_normal((200, 70)), "normal")
