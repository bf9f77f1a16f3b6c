"""Simulated problems whose truth is known. Each takes a generator and a number of rows."""

import functools
import os

import numpy as np
import pandas as pd


def autoregressive(rng, n, correlation=0.9):
    """A stationary AR(1) series with unit variance."""
    series = rng.standard_normal(n)
    for index in range(1, n):
        series[index] = correlation * series[index - 1] + np.sqrt(1 - correlation**2) * series[index]
    return series


def metropolis(rng, n, step=2.4):
    """A random-walk Metropolis chain whose target is the standard normal."""
    chain = np.empty(n)
    current = rng.standard_normal()
    for index, (move, luck) in enumerate(zip(step * rng.standard_normal(n), rng.exponential(size=n))):
        if (current + move) ** 2 - current**2 < 2 * luck:
            current += move
        chain[index] = current
    return chain


def clustered(rng, n, count, clusters=30):
    """Independent columns that each have a cluster effect, and the cluster of each row."""
    group = rng.integers(clusters, size=n)
    return [rng.standard_normal(clusters)[group] + rng.standard_normal(n) for _ in range(count)], group


def sinusoid(rng, n, frequency):
    """Density proportional to 1 + sin(ωx) sin(ωy) on (-π, π)²."""
    x, y = rng.uniform(-np.pi, np.pi, (2, 3 * n + 100))
    kept = 2 * rng.random(len(x)) < 1 + np.sin(frequency * x) * np.sin(frequency * y)
    return x[kept][:n], y[kept][:n]


def gaussian_sign(rng, n, dimension):
    x = rng.standard_normal((n, dimension))
    return x, np.abs(rng.standard_normal(n)) * np.sign(x).prod(axis=1)


def v_structure(rng, n, dimension):
    """x and y are independent causes of z, and every pair is independent. Extra columns are noise."""
    x, y, z = rng.standard_normal((3, n, dimension))
    z[:, 0] = np.sign(x[:, 0] * y[:, 0]) * rng.exponential(2**-0.5, n)
    return x, y, z


def confounded(rng, n, shape, strength=0.0):
    """x and y both follow z; they are dependent given z when `strength` is not 0."""
    widths = {"five columns": 5, "a rule on 2 of 2": 2, "a rule on 2 of 10": 10, "z₁z₂ + sin(2z₃)": 5}
    z = rng.standard_normal((n, widths.get(shape, 1)))
    mean = {"linear": z[:, 0], "2 sin(4z)": 2 * np.sin(4 * z[:, 0]), "five columns": z.sum(axis=1) / 2}.get(shape)
    if shape == "categorical":
        mean = rng.integers(4, size=n)
        z = np.array(list("abcd"))[mean]
    elif shape == "levels of two rows":
        mean, z = 0, pd.Categorical(rng.permutation(np.arange(n) // 2))
    elif shape.startswith("a rule"):
        mean = 2.0 * (z[:, 0] > 0) * (z[:, 1] > 0)
    elif mean is None:
        mean = z[:, 0] * z[:, 1] + np.sin(2 * z[:, 2])
    noise = rng.standard_normal((2, n))
    return mean + noise[0], mean + noise[1] + strength * noise[0], z


def regression(function, noise=1.0, uniform=False):
    def draw(rng, n):
        x = rng.uniform(-1, 1, n) if uniform else rng.standard_normal(n)
        return x, function(x) + noise * rng.standard_normal(n)

    return draw


def _circle(rng, n):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.array([np.cos(angle), np.sin(angle)]) + 0.42 * rng.standard_normal((2, n))


def _spread(rng, n):
    x = rng.standard_normal(n)
    return x, np.exp(0.2 * x) * rng.standard_normal(n)


def _five_columns(rng, n):
    x, y = rng.standard_normal((2, n, 5))
    y[:, 0] += 0.3 * x[:, 0]
    return x, y


def _two_columns(rng, n, unit=1.0, outliers=0):
    x = rng.standard_normal((n, 2))
    y = 0.2 * x[:, 0] + rng.standard_normal(n)
    x[:outliers, 0] = 9999
    return x * [1, unit], y


_linear = regression(lambda x: 0.16 * x)
DEPENDENT = {
    "linear": _linear,
    "quadratic": regression(lambda x: 0.17 * x**2),
    "noisy circle": _circle,
    "changing spread": _spread,
    "fast sine": regression(lambda x: np.sin(8 * np.pi * x), 1.3, uniform=True),
    "Sin(2)": lambda rng, n: sinusoid(rng, n, 2),
    "Sin(4)": lambda rng, n: sinusoid(rng, n, 4),
    "linear, skewed": lambda rng, n: np.exp(2 * np.array(_linear(rng, n))),
    "GSign(3)": lambda rng, n: gaussian_sign(rng, n, 3),
    "five columns a side": _five_columns,
    "mixed units": lambda rng, n: _two_columns(rng, n, unit=1000),
    "three outliers": lambda rng, n: _two_columns(rng, n, outliers=3),
}


@functools.cache
def sentences():
    """The two columns of the file given with --text."""
    return pd.read_csv(os.environ["BENCHMARK_TEXT"], keep_default_na=False).to_numpy()[:, :2].T
