"""Simulated series, panels and maps. A case takes a random generator, and returns the result of one test."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from kerneltest import gof, indep

TIME = np.linspace(0, 1, 300)


def autoregressive(rng, n, correlation):
    noise = rng.standard_normal(n)
    noise[0] /= np.sqrt(1 - correlation**2)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)


def ar(correlation, n=300):
    return lambda rng: autoregressive(rng, n, correlation)


def noisy(signal):
    return lambda rng: signal + rng.standard_normal(len(signal))


def walk(rng):
    return rng.standard_normal(300).cumsum()


def smooth(rng):
    return np.convolve(rng.standard_normal(396), np.exp(-0.5 * (np.arange(-48, 49) / 12) ** 2), "valid")


def series(draw, link=0.0):
    def run(rng):
        x = draw(rng)
        return indep(x, link * x + draw(rng) if link else draw(rng), rows="series")

    return run


def timed(times, draw, name="date"):
    return lambda rng: indep("x", "y", data=pd.DataFrame({name: times, "x": draw(rng), "y": draw(rng)}))


def dates(count, step):
    return pd.date_range("2000-01-01", periods=count, freq=step)


def against_the_year(draw):
    def run(rng):
        values = draw(rng)
        return indep("year", "v", data=pd.DataFrame({"year": 1900 + np.arange(len(values)), "v": values}))

    return run


def slow_under_noise(rng):
    x = autoregressive(rng, 300, 0.95)
    return indep(x, 0.25 * x + rng.standard_normal(300), rows="series")


def shared_volatility(rng):
    return indep(*np.exp(0.5 * autoregressive(rng, 300, 0.9)) * rng.standard_normal((2, 300)), rows="series")


def lagged(link):
    def run(rng):
        x = autoregressive(rng, 503, 0.7)
        return indep(x[3:], link * x[:-3] + autoregressive(rng, 500, 0.7), lag="-10:10")

    return run


def panel_table(rng, units=48, times=12, common=0.0, link=0.0):
    """Each unit has a level and a memory of its own, and follows a common trend by a factor of its own."""
    x, y = (
        np.array([autoregressive(rng, times, 0.9) for _ in range(units)])
        + rng.standard_normal((units, 1))
        + common * rng.uniform(0.3, 1.7, (units, 1)) * np.linspace(0, 1, times)
        for _ in "xy"
    )
    keys = {
        "state": np.repeat([f"s{unit}" for unit in range(units)], times),
        "year": np.tile(1980 + np.arange(times), units),
    }
    return pd.DataFrame(keys | {"x": x.ravel(), "y": (y + link * x).ravel()})


def panel(order=None, declared=False, **shape):
    def run(rng):
        table = panel_table(rng, **shape)
        table = table.sort_values(order) if order else table.sample(frac=1, random_state=0)
        return indep("x", "y", data=table, **{"group": "state", "time": "year"} if declared else {})

    return run


def rough(distances):
    return np.exp(-distances / 0.25) + 0.05 * (distances == 0)


def map_table(rng, covariance=rough, link=0.0, n=400, clumps=0):
    places = rng.random((n, 2))
    if clumps:
        places = places[rng.integers(clumps, size=n)] + 0.03 * rng.standard_normal((n, 2))
    factor = np.linalg.cholesky(covariance(np.linalg.norm(places[:, None] - places, axis=2)) + 1e-8 * np.eye(n))
    x, y = (factor @ rng.standard_normal((n, 2))).T
    return pd.DataFrame({"lon": places[:, 0], "lat": places[:, 1], "x": x, "y": y + link * x})


def maps(**shape):
    return lambda rng: indep("x", "y", data=map_table(rng, **shape))


WEEK, DAY = 2.0 * (np.arange(300) % 7 > 4), 2 * np.sin(np.arange(300) * np.pi / 12)
YEAR = np.sin(np.arange(120) * np.pi / 6)
NULLS = {
    "AR(0.9)": series(ar(0.9)),
    "AR(0.9), 40 rows": series(ar(0.9, 40)),
    "AR(0.97) under noise": series(lambda rng: autoregressive(rng, 300, 0.97) + rng.standard_normal(300)),
    "random walks": series(walk),
    "twice-integrated walks": series(lambda rng: walk(rng).cumsum()),
    "very smooth series": series(smooth),
    "a steep trend": series(lambda rng: 50 * TIME + autoregressive(rng, 300, 0.7)),
    "a hump": series(lambda rng: 3 * np.sin(np.pi * TIME) + autoregressive(rng, 300, 0.5)),
    "a growing spread": series(lambda rng: np.exp(3 * TIME) * rng.standard_normal(300)),
    "a step at the same time": series(noisy(2.0 * (TIME > 0.5))),
    "flags with a trend": series(lambda rng: rng.random(300) < 0.1 + 0.8 * TIME),
    "flags in long runs": series(lambda rng: autoregressive(rng, 300, 0.97).argsort().argsort() > 210),
    "a weekly cycle, without dates": series(noisy(WEEK)),
    "a daily cycle, without dates": series(noisy(DAY)),
    "a weekly cycle, undeclared": timed(dates(300, "D"), noisy(WEEK)),
    "a daily cycle of counts, undeclared": timed(dates(300, "h"), lambda rng: rng.poisson(np.exp(DAY / 2))),
    "a yearly cycle of months, undeclared": timed(dates(120, "MS"), noisy(2 * YEAR)),
    "two rising series of 12 years": timed(1900 + np.arange(12), noisy(np.arange(12) / 2.1), "year"),
    "AR(0.5) against the year": against_the_year(ar(0.5, 100)),
    "AR(0.9) against the year": against_the_year(ar(0.9, 200)),
    "a panel of 48 by 12, by state": panel(["state", "year"]),
    "the same by year": panel(["year", "state"]),
    "the same shuffled, with a common trend": panel(common=3),
    "a panel of 15 by 20, declared": panel(declared=True, units=15, times=20, common=3),
    "a panel of 5 by 80": panel(["state", "year"], units=5, times=80, common=4),
    "two maps": maps(),
    "two maps under noise": maps(covariance=lambda distances: np.exp(-distances / 0.2) + (distances == 0)),
    "two maps of 12 clumps": maps(clumps=12),
    "two very smooth maps": maps(covariance=lambda distances: np.exp(-((distances / 0.2) ** 2))),
    "gof: a fitted normal on a map": lambda rng: gof("x", "normal", data=map_table(rng)),
    "gof: a fixed normal on a map": lambda rng: gof("x", "normal(mean=0,sd=1.025)", data=map_table(rng)),
    "gof: a fitted normal in a panel": lambda rng: gof("x", "normal", data=panel_table(rng)),
    "21 lags of AR(0.7)": lagged(0),
}
EFFECTS = {
    "y = 0.2x + AR(0.9)": series(ar(0.9), 0.2),
    "the same for random walks": series(walk, 0.2),
    "y = 0.25 AR(0.95) + N": slow_under_noise,
    "a shared volatility": shared_volatility,
    "a rise of six sd against the year": against_the_year(lambda rng: ar(0.5, 100)(rng) + np.linspace(0, 6, 100)),
    "a panel: y = 0.2x + its own": panel(["year", "state"], link=0.2),
    "a map: y = 0.2x + field": maps(link=0.2),
    "21 lags: y = 0.3 x three rows earlier + AR(0.7)": lagged(0.3),
}
