from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kerneltest

SAMPLES = Path(__file__).parents[2] / "sample_data"
NASTY = "<script>$x^$ [u](v) | \x1b[31m"


def table(seed, changed=False):
    """Long names, long numbers, and every kind of column."""
    rng, n = np.random.default_rng(seed), 240
    x = rng.standard_normal(n)
    words = ["fine", "came", "today", "parcel", "thanks", "<b>late</b>" if changed else "box"]
    rows = pd.DataFrame(
        {
            NASTY: 123_456 + 9000 * (x + changed),
            "y": (x**2 + rng.random(n)) / 700,
            "kind": rng.choice(
                ["$a$", "<img src=x>", "a label that goes on and on"], n, p=[0.2, 0.2, 0.6] if changed else None
            ),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 12, n), "D"),
            "note": [" ".join(rng.choice(words, 5)) for _ in range(n)],
            "twin": rng.permutation(x) if changed else x,
            "gappy": np.where(rng.random(n) < 0.4 * changed, np.nan, rng.random(n)),
        }
    )
    rows.loc[7, "y"] += 1e9 * changed
    return rows


QUICK = {"resamples": 99, "rows": "independent"}
RUNS = {
    "indep": lambda: kerneltest.indep(NASTY, "y", data=table(0), **QUICK),
    "indep of labels and dates": lambda: kerneltest.indep(["kind", NASTY], "day", data=table(0), **QUICK),
    "fsic": lambda: kerneltest.fsic(NASTY, "kind", data=table(0), no_optimize=True, **QUICK),
    "interaction": lambda: kerneltest.interaction(NASTY, "y", "kind", data=table(0), **QUICK),
    "gof": lambda: kerneltest.gof(NASTY, "normal(mean=0,sd=100000)", data=table(0), **QUICK),
    "gof of two columns": lambda: kerneltest.gof([NASTY, "y"], "normal(mean=0,sd=1)", data=table(0), **QUICK),
    "gof of a forecast": lambda: kerneltest.gof(NASTY, "normal(mean=@y,sd=100000)", data=table(0), **QUICK),
    "gof outside the support": lambda: kerneltest.gof(NASTY, "beta", data=table(0), **QUICK),
    "fit": lambda: kerneltest.fit(NASTY, ["normal", "laplace"], data=table(0), **QUICK),
    "drift": lambda: kerneltest.drift(table(0), table(1, changed=True), rows="independent"),
    "scan": lambda: kerneltest.scan(table(0), [NASTY, "y", "kind"], **QUICK),
    "baseline": lambda: kerneltest.baseline(table(0), "day", [NASTY, "y"]),
    "drift against a baseline": lambda: kerneltest.drift(RUNS["baseline"](), table(1, changed=True)[:40]),
    "backtest": lambda: kerneltest.backtest(
        pd.read_csv(SAMPLES / "deliveries.csv").rename(columns={"minutes": NASTY}).query("day > '2024-02-07'"),
        "day",
        NASTY,
        window=10,
    ),
}


@pytest.fixture(scope="session", params=RUNS)
def result(request):
    """Of each kind, with a column whose name is markup in every format."""
    return RUNS[request.param]()


@pytest.fixture
def tables():
    return table(0), table(1, changed=True)
