import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textbook import assert_valid, autoregressive

from kerneltest import InputError, drift, fit, fsic, gof, indep, interaction, scan


def panel(rng, units=24, times=10):
    """Each unit has a level and a memory of its own, and all follow one trend."""
    keys = {"state": np.repeat([f"s{unit}" for unit in range(units)], times), "year": np.tile(range(times), units)}
    values = {
        name: np.concatenate([autoregressive(rng, times) + rng.standard_normal() for _ in range(units)])
        for name in "abc"
    }
    return pd.DataFrame(values).add(3 * keys["year"] / times, axis=0).assign(**keys)


def fields(rng, n=240):
    places = rng.random((n, 2))
    covariance = np.exp(-np.linalg.norm(places[:, None] - places, axis=2) / 0.3) + 0.05 * np.eye(n)
    values = np.linalg.cholesky(covariance) @ rng.standard_normal((n, 3))
    return pd.DataFrame(np.hstack([places, values]), columns=["lon", "lat", *"abc"])


DESIGNS = {"panel": (panel, {"group": "state", "time": "year"}), "map": (fields, {"place": ["lon", "lat"]})}
RUNS = {
    "indep": lambda table, **options: indep("a", "b", data=table, **options),
    "given": lambda table, **options: indep("a", "b", "c", data=table, **options),
    "scan": lambda table, **options: scan(table, "a", "b", **options)[0],
    "fsic": lambda table, **options: fsic("a", "b", data=table, **options),
    "interaction": lambda table, **options: interaction(
        "a", "b", "d", data=table.assign(d=table.c + table.b), **options
    ),
}


@pytest.mark.parametrize("make", [panel, lambda rng: panel(rng, 4, 60), fields], ids=["panel", "few units", "map"])
def test_unrelated_columns_hold_the_level_undeclared(make):
    assert_valid(
        lambda rng: indep("a", "b", data=make(rng).sample(frac=1, random_state=0), resamples=39, rank=6).pvalue
    )


@pytest.mark.parametrize("command", RUNS)
@pytest.mark.parametrize("name", DESIGNS)
def test_every_command_finds_a_link_whether_declared_or_not(rng, name, command):
    make, declared = DESIGNS[name]
    table = make(rng, 60) if name == "panel" else make(rng, 600)
    for options in ({}, declared):
        result = RUNS[command](table.assign(b=table.b + 2 * table.a), **options)
        assert result.reject and result.settings["design"] == {"name": name, "assumed": not options, **declared}


def test_a_panel_finds_what_lies_only_between_its_units(rng):
    table = panel(rng, 40)
    level = 3 * np.repeat(rng.standard_normal(40), 10)
    assert indep("a", "b", data=table.assign(a=table.a + level, b=table.b + level)).reject


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(0.01, 1000), st.floats(-1000, 1000))
def test_the_units_of_times_and_places_change_nothing(factor, offset):
    places, years = fields(np.random.default_rng(0)), panel(np.random.default_rng(0))
    moved = places.assign(east=factor * places.lon + offset, north=factor * places.lat)
    on_a_plane = indep("a", "b", data=places.rename(columns={"lon": "u", "lat": "v"}), place="u,v")
    assert indep("a", "b", data=moved, place="east,north").pvalue == pytest.approx(on_a_plane.pvalue, abs=0.03)
    results = [
        indep("a", "b", data=table, group="state", time="year")
        for table in (years, years.assign(year=factor * years.year + offset))
    ]
    assert results[0].pvalue == results[1].pvalue


def test_a_name_alone_makes_no_map(rng):
    table = fields(rng)
    assert indep("a", "b", data=table.assign(lat=1000 * table.lat)).settings["rows"] == "independent"


def test_drift_and_gof_keep_a_unit_or_a_tile_together(rng):
    table, places = panel(rng, 40), fields(rng, 600)
    for result in (
        drift(table[:200], table[200:].assign(a=table.a + 4), x="a", group="state", time="year"),
        drift(places[:300], places[300:].assign(a=places.a + 2), x="a", place="lon,lat"),
        gof("a", "normal(mean=-1,sd=1)", data=table, group="state", time="year"),
    ):
        assert result.reject and result.settings["rows"] == "clusters"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"place": "lon"}, "two columns"), ({"place": "lon,lat", "time": "c"}, "--time"), ({"place": "lon,name"}, "name")],
)
def test_a_map_that_cannot_be_served_is_refused(rng, options, cause):
    with pytest.raises(InputError, match=cause):
        indep("a", "b", data=fields(rng).assign(name=["p", "q"] * 120), **options)


def test_a_label_that_changes_once_makes_no_panel(rng):
    step = np.arange(120)
    table = pd.DataFrame({"year": 2000 + step // 12, "month": step % 12, "law": step > 80})
    result = indep("law", "a", data=table.assign(a=autoregressive(rng, 120) + step / 30))
    assert result.settings["rows"] == "series"


def test_a_panel_takes_no_period(rng):
    with pytest.raises(InputError, match="--period"):
        indep("a", "b", data=panel(rng), period=4)


def test_a_conditioner_is_not_blamed_for_a_common_trend(rng):
    table = panel(rng, 100, 20)
    assert indep("a", "b", "c", data=table.assign(a=table.a + table.c, b=table.b + table.c)).pvalue > 0.01


def test_eastings_and_northings_make_a_map(rng):
    table = fields(rng).rename(columns={"lon": "Easting", "lat": "northing_m"})
    assert indep("a", "b", data=table).settings["design"]["place"] == ["Easting", "northing_m"]


@pytest.mark.parametrize("name", DESIGNS)
def test_a_model_is_judged_by_whole_units_or_tiles(name, rng):
    make, options = DESIGNS[name]
    table, expected = make(rng).sample(frac=1, random_state=0), "clusters" if name == "panel" else name
    assumed, declared = gof("a", "normal", data=table), gof("a", "normal", data=table, **options)
    assert assumed.settings["rows"] == declared.settings["rows"] == expected
    assert assumed.settings["design"]["assumed"] and "taken for" in assumed.warnings[-1] and not declared.warnings
    assert assumed.pvalue > 0.01 and declared.pvalue > 0.01
    assert fit("a", ["normal"], data=table)[0].settings["rows"] == expected
    assert gof("a", "normal", data=table.assign(a=np.exp(2 * table.a))).reject


def test_a_column_that_all_units_share_holds_the_level_in_a_shuffled_panel():
    def pvalue(rng):
        table = pd.DataFrame({"state": np.repeat(list("pqrstuvw"), 60), "year": np.tile(1950 + np.arange(60), 8)})
        a, b = (np.tile(autoregressive(rng, 60, 0.7), 8) for _ in "ab")
        table = table.assign(a=a, b=b + rng.standard_normal(480)).sample(frac=1, random_state=0)
        return indep("a", "b", data=table, resamples=39, rank=6).pvalue

    assert_valid(pvalue)
