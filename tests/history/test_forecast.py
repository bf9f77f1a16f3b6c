"""Forecasts of a measure, and the p-values of their errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerneltest.history.aspects import Aspect
from kerneltest.history.creep import creeps
from kerneltest.history.forecast import Filters, quantile
from kerneltest.history.scores import Forecasts, Tails
from kerneltest.history.timeline import Timeline

DAYS = np.arange(61)
TIMELINE = Timeline.undated(len(DAYS))
SERIES = {
    "noise": lambda rng: rng.standard_normal((1000, 61)),
    "heavy tails": lambda rng: rng.standard_t(3, (1000, 61)),
    "walks": lambda rng: rng.standard_normal((1000, 61)).cumsum(axis=1),
    "weekends and growth": lambda rng: rng.standard_normal((1000, 61)) + 9 * (DAYS % 7 > 4) + 0.4 * DAYS,
}


def forecasts(series):
    aspects = [Aspect("", (), row[:, None], 0.0 * DAYS, {}, floor=1e-30, may_creep=True) for row in series]
    return Forecasts(aspects, TIMELINE)


def pvalues(series):
    made = forecasts(series)
    return Tails.fit(made.scores[:, :-1], made.one_sided).pvalues(made.scores[:, -1])


def test_a_forecast_is_the_gaussian_process_mean(rng):
    series, kernel = rng.standard_normal((1, 60)), 14
    covariance = 1e4 + np.eye(61) + 0.2 * np.minimum.outer(DAYS, DAYS) + 0.05 * np.outer(DAYS, DAYS)
    covariance += np.equal.outer(DAYS % 7, DAYS % 7)
    weights = np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])
    filters = Filters.of(TIMELINE)
    assert filters.forecasts(series, np.array([kernel]))[0, -1] == pytest.approx(series[0] @ weights, abs=1e-3)
    assert filters.variances[kernel, -1] == pytest.approx(covariance[-1, -1] - weights @ covariance[:-1, -1])


def test_quantiles_leave_out_gaps(rng):
    values = np.where(rng.random((5, 3, 20)) < 0.3, np.nan, rng.random((5, 3, 20)))
    assert quantile(values, 0.85) == pytest.approx(np.nanquantile(values, 0.85, axis=-1))


@pytest.mark.parametrize("name", SERIES)
def test_the_level_holds_and_a_jump_is_found(rng, name):
    series = SERIES[name](rng)
    ordinary = pvalues(series)
    # The far end of a heavy tail is taken for incidents. That is why measures get only an eighth of the level.
    allowed = 0.04 if name == "heavy tails" else 0.015
    assert 0.025 < np.mean(ordinary <= 0.05) < 0.075 and np.mean(ordinary <= 0.005) < allowed
    series[:, -1] += 12
    assert np.mean(pvalues(series) <= 0.005) > 0.9


def test_three_incidents_do_not_vouch_for_a_fourth(rng):
    series = SERIES["weekends and growth"](rng)[:200]
    series[:, [20, 41, 42, 60]] -= 12
    assert np.mean(pvalues(series) <= 0.001) > 0.9


@given(factor=st.sampled_from([1e-8, -1, 1e7]), offset=st.sampled_from([0, 1e4]))
def test_units_and_offsets_change_no_pvalue(factor, offset):
    series = SERIES["weekends and growth"](np.random.default_rng(0))[:20]
    assert pvalues(factor * (series + offset)) == pytest.approx(pvalues(series), rel=1e-3)


def test_a_creep_is_told_from_growth_and_from_a_step(rng):
    def found(change):
        every = creeps(forecasts(SERIES["weekends and growth"](rng)[:200] + change))
        return [creep.since for creep in every if creep.pvalue_of(creep.score) <= 0.01]

    starts = found(0.5 * np.maximum(DAYS - 42, 0))
    assert len(starts) > 160 and np.mean(np.abs(np.array(starts) - 43) <= 7) > 0.9
    assert len(found(0)) <= 4 and len(found(4 * (DAYS > 42))) <= 10
