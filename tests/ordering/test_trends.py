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
    assert indep(line, other, rows="series").warnings == [
        "For the test as a series, a trend in time was removed from x, y."
    ]


def test_a_trend_is_dependence_on_the_time_itself(rng):
    days = np.sort(rng.choice(1000, 120, replace=False))
    table = pd.DataFrame({"day": days, "sales": days / 100 + rng.standard_normal(120)})
    assert indep("day", "sales", data=table).reject and scan(table)[0].reject
    assert indep("day", "sales", data=table, time="day").verdict != "not-rejected"
    assert "pvalue_by_rows" in indep("day", "sales", data=table.assign(sales=autoregressive(rng, 120))).details
