"""The tables behind the baseline files in reference/, which version 0.2.0 wrote and every later one must open.

- baseline-1-dated.json: `baseline(days(range(10)), "at")`
- baseline-1-labelled.json: `baseline(days(range(10)), "run", ignore="at")`
"""

import numpy as np
import pandas as pd

ROWS = 48


def day(number):
    """One day in New York, with every kind of column. RandomState draws the same numbers in every NumPy."""
    rng, start = np.random.RandomState(number), pd.Timestamp("2024-02-01") + pd.Timedelta(days=number)
    rows, amount = np.arange(ROWS), rng.lognormal(3, 0.5, ROWS).round(2)
    words = ["late", "parcel", "broken", "thanks", "box", "door"]
    return pd.DataFrame(
        {
            "at": (start + pd.to_timedelta(30 * rows, "min")).tz_localize("America/New_York"),
            "run": f"run-{number}",
            "row": number * ROWS + rows,
            "id": [f"A-{number}-{row}" for row in rows],
            "amount": amount,
            "tax": (0.2 * amount + rng.normal(0, 0.2, ROWS)).round(2),
            "change": np.where(rng.rand(ROWS) < 0.1, np.nan, rng.normal(size=ROWS).round()),
            "weight": [f"{value:.1f} kg" for value in rng.gamma(9, 1, ROWS)],
            "huge": 2**60 + rng.randint(0, 50, ROWS).astype("int64"),
            "paid": rng.rand(ROWS) < 0.7,
            "gift": rng.randint(0, 2, ROWS),
            "shop": rng.choice(["north", "south", "web"], ROWS),
            "cohort": pd.Categorical(pd.to_datetime(rng.choice(["2023-01-01", "2023-06-01"], ROWS)).as_unit("ns")),
            "due": start + pd.to_timedelta(rng.randint(1, 9, ROWS), "D"),
            "wait": pd.to_timedelta(rng.randint(1, 900, ROWS), "s"),
            "note": [" ".join(rng.choice(words, 6)) for _ in rows],
            "vector": list(rng.normal(size=(ROWS, 3)).round(2)),
            "blank": None,
        }
    )


def days(numbers):
    return pd.concat(map(day, numbers), ignore_index=True)


def long_history():
    """Twenty rows a day for 150 days, without Sundays."""
    rng = np.random.default_rng(0)
    at = pd.Series(pd.date_range("2024-01-01", periods=150 * 20, freq="72min", tz="UTC", unit="us"))
    table = pd.DataFrame({"at": at, "day": at.dt.date, "amount": rng.lognormal(3, 0.5, len(at)).round(2)})
    return table[at.dt.day_of_week < 6].reset_index(drop=True)


def orders(count=41, rows=120, seed=0):
    """Days of orders from Monday 1 January 2024, with keys, opening hours, and half as many at weekends."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(count), rng.poisson(rows * np.where(np.arange(count) % 7 < 5, 1, 0.5)))
    n, product = len(day), rng.integers(6, size=len(day))
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(86_400 * day + rng.integers(8 * 3600, 22 * 3600, n)), "s")
    amount = rng.lognormal(3, 0.5, n).round(2)
    columns = {
        "at": at,
        "id": [f"A-{number}" for number in range(1000, 1000 + n)],
        "shop": rng.choice(["north", "south", "Zürich"], n),
        "product": np.array(list("pqrstu"))[product],
        "department": np.where(product < 3, "food", "drink"),
        "items": rng.integers(1, 6, n),
        "amount": amount,
        "refund": (amount * rng.random(n)).round(2),
    }
    return pd.DataFrame(columns)
