import numpy as np
import pandas as pd
import pytest
from textbook import assert_valid, autoregressive

from kerneltest import fsic, indep, interaction, scan

TIME = np.linspace(0, 1, 120)
SERIES = {
    "line": lambda rng: 4 * TIME + rng.standard_normal(120),
    "steep, over a slow wave": lambda rng: -50 * TIME + autoregressive(rng, 120, 0.7),
    "growth": lambda rng: np.exp(4 * TIME + 0.3 * rng.standard_normal(120)),
    "counts": lambda rng: rng.poisson(1 + 30 * TIME),
    "flags": lambda rng: rng.random(120) < 0.1 + 0.8 * TIME,
}


@pytest.mark.parametrize("name", SERIES)
def test_a_shared_trend_is_no_dependence(name):
    assert_valid(lambda rng: indep(SERIES[name](rng), SERIES[name](rng), rows="series", resamples=19, rank=6).pvalue)


LONG = np.linspace(0, 1, 6000)
# No curve takes these out, and so many rows show what it leaves.
LONG_SERIES = {
    "growth under steady noise": lambda rng: np.exp(4 * LONG) + rng.standard_normal(6000),
    "a growing spread": lambda rng: np.exp(3 * LONG) * rng.standard_normal(6000),
    "rounded": lambda rng: np.round(12 * LONG + 0.6 * rng.standard_normal(6000)),
    "capped": lambda rng: np.minimum(3 * LONG + rng.standard_normal(6000), 2.5),
    "many labels": lambda rng: np.char.add("k", (15 * LONG + 2 * rng.standard_normal(6000)).astype(int).astype(str)),
}


@pytest.mark.parametrize("name", LONG_SERIES)
def test_a_trend_in_shape_is_no_dependence(name):
    draw, generators = LONG_SERIES[name], map(np.random.default_rng, range(8))
    results = [indep(draw(rng), draw(rng), rows="series", resamples=99, rank=12) for rng in generators]
    # At a true level of 0.05, four of eight happen once in 2500 times.
    assert sum(result.reject for result in results) < 4
    assert np.median([result.effect for result in results]) < 0.001


@pytest.mark.parametrize("rows", [1000, 25_000])
@pytest.mark.parametrize("test", [indep, fsic, lambda *pair, **more: scan(more.pop("data"), *pair, **more)[0]])
def test_dependence_shows_under_a_growing_spread(rng, test, rows):
    noise, growth = rng.standard_normal((rows, 2)), np.exp(np.linspace(0, 3, rows))[:, None]
    assert test("a", "b", data=pd.DataFrame(noise * growth, columns=["a", "b"]), rows="series").effect < 0.05
    noise[:, 1] += noise[:, 0]
    assert test("a", "b", data=pd.DataFrame(noise * growth, columns=["a", "b"]), rows="series").reject


@pytest.mark.parametrize(
    "run",
    [
        lambda table: indep("a", "b", data=table, time="day"),
        lambda table: indep("a", "b", "c", data=table, time="day"),
        lambda table: fsic("a", "b", data=table, time="day"),
        lambda table: interaction("a", "b", "c", data=table, time="day"),
        lambda table: scan(table, "a", "b", time="day")[0],
    ],
)
def test_every_command_removes_the_trend_and_finds_what_is_left(rng, run):
    noise = rng.standard_normal((400, 3))
    days = np.sort(rng.choice(2000, 400, replace=False))
    table = pd.DataFrame(noise + days[:, None] / 100, columns=list("abc")).assign(day=days)
    assert run(table).effect < 0.1
    table[["b", "c"]] += noise[:, :1]
    assert run(table.sample(frac=1, random_state=0)).reject


def test_one_trend_alone_stays_and_a_note_names_those_removed(rng):
    line, other, flat = SERIES["line"](rng), SERIES["line"](rng), rng.standard_normal(120)
    assert indep(line, flat, rows="series").warnings == []
    assert indep(line, other, rows="series").warnings == ["For the test as a series, a trend was removed from x, y."]


def test_a_trend_is_dependence_on_the_time_itself(rng):
    days = np.sort(rng.choice(1000, 120, replace=False))
    table = pd.DataFrame({"day": days, "sales": days / 100 + rng.standard_normal(120)})
    assert indep("day", "sales", data=table).reject and scan(table)[0].reject
    assert indep("day", "sales", data=table, time="day").reject


def test_memory_alone_is_no_trend():
    def run(rng):
        table = pd.DataFrame({"year": np.arange(1900, 2000), "level": autoregressive(rng, 100, 0.6)})
        return indep("year", "level", data=table, time="year", resamples=19, rank=6).pvalue

    assert_valid(run)


def confounded_in_time(rng, levels, shared=0.0, n=600):
    """z rises and drives x and y, which also rise on their own."""
    time, noise = np.linspace(0, 1, n), rng.standard_normal((3, n))
    z = 3 * time + noise[2]
    z = np.round(z * levels / 8) * 8 / levels if levels else z
    x, y = z**2 + 3 * time + [noise[0], noise[1] + shared * noise[0]]
    return pd.DataFrame({"x": x, "y": y, "z": pd.Categorical(z) if levels else z})


@pytest.mark.parametrize("levels", [0, 4, 40, 400])
def test_a_conditioner_that_has_a_trend(rng, levels):
    def run(shared):
        table = confounded_in_time(rng, levels, shared)
        return indep("x", "y", "z", data=table, rows="series"), scan(table, "x", "y", given="z", rows="series")[0]

    assert all(result.effect < 0.02 and result.pvalue > 0.005 for result in run(0.0))
    assert all(result.reject for result in run(1.0))


def test_the_level_for_many_levels_that_have_a_trend():
    assert_valid(
        lambda rng: indep("x", "y", "z", data=confounded_in_time(rng, 40, n=200), rows="series", resamples=19).pvalue
    )


@pytest.mark.parametrize("show", [np.positive, np.exp])
def test_levels_and_a_trend_that_add_or_multiply_in_a_large_table(rng, show):
    table = confounded_in_time(rng, 40, n=21_000)
    table[["x", "y"]] = show(table[["x", "y"]] / 3)
    assert indep("x", "y", "z", data=table, rows="series").effect < 0.001
