"""Problems for --given, --select and graph: real covariates with a simulated response, and simulated graphs."""

from functools import cache

import numpy as np
import pandas as pd
from designs import load
from scipy import signal, stats

# Each table's numeric columns serve as covariates.
TABLES = {
    "Boston": ("MASS", "Boston"),
    "concrete": ("modeldata", "concrete"),
    "College": ("ISLR", "College"),
    "Hitters": ("ISLR", "Hitters"),
    "CASchools": ("AER", "CASchools"),
}


@cache
def covariates(name):
    if name == "breast cancer":
        from sklearn.datasets import load_breast_cancer

        return load_breast_cancer().data
    if name.endswith((".csv", ".gz")):
        return np.log(pd.read_csv(name).select_dtypes("number").to_numpy())
    return load(*TABLES[name]).select_dtypes("number").dropna().to_numpy(float)


def real_covariates(rng, name, strength, rows=None):
    """x is one column and z the others. y follows the two closest to x, and what no line in z explains of x."""
    table = covariates(name)
    table = stats.zscore(table[rng.permutation(len(table))[:rows]])
    while True:
        x, *others = table[:, rng.permutation(table.shape[1])].T
        z = np.column_stack(others)
        design = np.column_stack([np.ones(len(x)), z])
        unexplained = x - design @ np.linalg.lstsq(design, x, rcond=None)[0]
        if unexplained.std() > 0.01:
            break
    first, second = z[:, np.argsort(-np.abs(x @ z))[:2]].T
    link = strength * np.clip(stats.zscore(unexplained), -3, 3)
    return x, np.tanh(first) + 0.5 * np.abs(second) + link + 0.5 * rng.standard_normal(len(x)), z


def selection_problem(rng, n=1000, width=50):
    """Neighbouring columns correlate by 0.7. Five matter, two of them only through their product, or a U shape each."""
    columns = signal.lfilter([0.51**0.5], [1, -0.7], rng.standard_normal((n, width + 20)), axis=1)[:, 20:]
    chosen = rng.choice(width, 5, replace=False)
    a, b, c, d, e = columns[:, chosen].T
    hidden = 0.6 * d * e if rng.random() < 0.5 else 0.3 * (d**2 + e**2)
    y = 0.5 * a + 0.7 * np.sin(1.5 * b) + 0.8 * (c > 0.5) + hidden + rng.standard_normal(n)
    return pd.DataFrame(columns).add_prefix("c"), y, {f"c{index}" for index in chosen}


SHAPES = (np.positive, np.tanh, np.abs, lambda v: np.sin(1.5 * v), lambda v: 1.0 * (v > 0.3))


def graph_problem(rng, n=2000, width=12):
    """A table of numbers, counts, flags and labels, and its graph. Every edge has a clear effect, of some shape."""
    table, seen, edges = {}, {}, []
    for index in rng.permutation(width):
        name, latent = f"c{index}", rng.standard_normal(n)
        for parent in rng.permutation(list(seen))[: rng.choice([0, 1, 2, 3], p=[0.1, 0.3, 0.4, 0.2])]:
            latent += rng.choice([-1, 1]) * rng.uniform(0.5, 1) * stats.zscore(SHAPES[rng.integers(5)](seen[parent]))
            edges.append((str(parent), name))
        latent, kind = stats.zscore(latent), rng.choice(["number", "number", "skewed", "count", "flag", "label"])
        values = {
            "count": np.floor(np.exp(0.6 * latent + 1)),
            "flag": 1.0 * (latent > 0.3),
            "label": np.digitize(latent, [-0.8, 0, 0.9]),
        }.get(kind, latent)
        seen[name] = stats.zscore(values)
        shown = {"skewed": np.exp(latent), "flag": values > 0, "label": np.char.add("k", values.astype(str))}
        table[name] = shown.get(kind, values)
    return pd.DataFrame(table), edges
