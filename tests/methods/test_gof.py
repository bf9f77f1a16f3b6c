import numpy as np
import pytest
from textbook import autoregressive

from kerneltest import InputError, gof
from kerneltest.methods.gof.rounding import grid_step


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


def test_discrete_columns_are_refused(rng):
    with pytest.raises(InputError, match="discrete"):
        gof(rng.integers(1, 6, 200), "normal")


def test_too_many_fitted_parameters(rng):
    with pytest.raises(InputError, match="at most 2,000 parameters"):
        gof(rng.standard_normal((200, 70)), "normal")
