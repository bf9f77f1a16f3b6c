"""Two series that share only a season are not related, and a link beside the season is still found."""

import numpy as np
import pandas as pd
import pytest
from textbook import assert_valid, autoregressive

from kerneltest import InputError, indep
from kerneltest.designs.seasons import step_of

STEPS = np.arange(168)
WEEK, YEAR = 2.0 * (STEPS % 7 > 4), np.sin(STEPS * np.pi / 6)
DAYS, MONTHS = (pd.date_range("2001", periods=168, freq=step) for step in ("D", "MS"))
KERNEL = np.exp(-0.5 * (np.arange(-24, 25) / 6) ** 2)
CASES = {
    "a week": ({"day": DAYS}, lambda rng: WEEK + rng.standard_normal(168)),
    "a week of counts": ({"day": DAYS}, lambda rng: rng.poisson(1 + 2 * WEEK)),
    "a year that grows": ({"month": MONTHS}, lambda rng: np.exp(YEAR / 3 + STEPS / 80 + autoregressive(rng, 168) / 20)),
    "a year without noise": (
        {"month": MONTHS},
        lambda rng: 3 * YEAR + np.convolve(rng.normal(size=216), KERNEL, "valid"),
    ),
    "years, with the months spelt out": (
        {"year": MONTHS.year, "month": MONTHS.month_name()},
        lambda rng: 2 * YEAR + rng.standard_normal(168),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_shared_season_is_no_dependence(name):
    times, draw = CASES[name]

    def run(rng):
        return indep(
            "x", "y", data=pd.DataFrame({**times, "x": draw(rng), "y": draw(rng)}), resamples=19, rank=6
        ).pvalue

    assert_valid(run)


@pytest.fixture
def weekly(rng):
    return pd.DataFrame({"day": DAYS, "x": WEEK + rng.standard_normal(168), "y": WEEK + rng.standard_normal(168)})


def test_a_link_beside_the_season_is_found_in_any_order(weekly):
    linked = weekly.assign(y=weekly.y + weekly.x)
    result, shuffled = indep("x", "y", data=linked), indep("x", "y", data=linked[::-1], time="day")
    assert result.reject and shuffled.reject and "a weekly cycle" in result.warnings[-1]
    assert result.settings["design"] == {"name": "series", "assumed": True, "time": "day"}


def test_without_dates_the_period_is_found_or_named(weekly):
    for period in (None, 7):
        result = indep(weekly.x, weekly.y, rows="series", period=period)
        assert "a 7-step cycle" in result.warnings[0] and result.effect < 0.05


def test_seasons_can_be_left_in(weekly):
    result = indep("x", "y", data=weekly.assign(x=weekly.x + WEEK, y=weekly.y + WEEK), period="none")
    assert result.reject and not any("cycle" in note for note in result.warnings)


@pytest.mark.parametrize(
    "options", [{"period": 1}, {"period": 100}, {"period": "week"}, {"period": 7, "rows": "independent"}]
)
def test_a_period_that_makes_no_sense_is_refused(weekly, options):
    with pytest.raises(InputError, match="--period"):
        indep("x", "y", data=weekly, **options)


def test_a_sample_of_a_long_series_shows_its_step(rng):
    assert step_of(3600.0 * rng.choice(1_000_000, 20_000, replace=False)) == 3600
    assert step_of(MONTHS.to_julian_date().to_numpy()) == 30
