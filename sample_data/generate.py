"""Writes the synthetic sample tables, whose truth is known: python sample_data/generate.py [FOLDER]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def ring(rng):
    """Dependent, with no correlation."""
    angle = rng.uniform(0, 2 * np.pi, 500)
    return pd.DataFrame({"x": np.cos(angle), "y": np.sin(angle)}) + 0.15 * rng.standard_normal((500, 2))


def sinusoid(rng):
    """Density proportional to 1 + sin(2x) sin(2y)."""
    x, y = rng.uniform(-np.pi, np.pi, (2, 5000))
    kept = 2 * rng.random(5000) < 1 + np.sin(2 * x) * np.sin(2 * y)
    return pd.DataFrame({"x": x[kept], "y": y[kept]})[:2000]


def independent(rng):
    return pd.DataFrame(
        {"a": rng.standard_normal(500), "b": rng.lognormal(size=500), "c": rng.choice(list("pqr"), 500)}
    )


def v_structure(rng):
    """The sign of z is that of xy, so every pair is independent and the three are not."""
    x, y = rng.standard_normal((2, 500))
    return pd.DataFrame({"x": x, "y": y, "z": np.sign(x * y) * rng.exponential(2**-0.5, 500)})


def confounded(rng):
    """Both sales follow the temperature, and nothing else links them."""
    temperature = rng.uniform(5, 35, 500)
    ice_cream = 20 + 0.15 * temperature**2 + 15 * rng.standard_normal(500)
    sunscreen = 40 + 60 / (1 + np.exp((22 - temperature) / 2)) + 8 * rng.standard_normal(500)
    return pd.DataFrame({"temperature": temperature, "ice_cream": ice_cream + 40, "sunscreen": sunscreen}).round(1)


def waits(rng):
    """Gamma with shape 2 and rate 1/3, rounded to a tenth."""
    return pd.DataFrame({"minutes": rng.gamma(2, 3, 800).round(1)})


def chains(rng):
    """Two samplers aimed at the standard normal. The second skips Langevin's correction, so it is too wide."""
    draws = np.zeros((3000, 2))
    for step in range(1, len(draws)):
        exact, biased = draws[step - 1]
        proposed = exact + 2.4 * rng.standard_normal()
        accepted = proposed**2 - exact**2 < 2 * rng.exponential()
        draws[step] = proposed if accepted else exact, 0.4 * biased + 1.2**0.5 * rng.standard_normal()
    table = pd.DataFrame(draws, columns=["metropolis", "langevin"])
    return table.join(0 - table.add_suffix("_score"))


def _orders(rng, n, first):
    items = 1 + rng.poisson(2, n)
    return pd.DataFrame(
        {
            "order": np.arange(first, first + n),
            "region": rng.choice(["north", "south", "east", "west"], n, p=[0.4, 0.3, 0.2, 0.1]),
            "items": items,
            "amount": (items * rng.lognormal(2.5, 0.4, n)).round(2),
            "hour": (hour := rng.uniform(6, 22, n).round(1)),
            "delivery_minutes": (25 + 0.3 * (hour - 14) ** 2 + rng.gamma(4, 2, n)).round(),
            "rating": np.where(rng.random(n) < 0.05, np.nan, rng.binomial(4, 0.75, n) + 1),
        }
    )


def orders_reference(rng):
    return _orders(rng, 2000, 1)


def orders_today(rng):
    """A faulty export: amounts are 25% too high, and more ratings are missing."""
    table = _orders(rng, 1000, 2001)
    return table.assign(amount=(1.25 * table["amount"]).round(2), rating=table["rating"].mask(rng.random(1000) < 0.15))


def _day_of_deliveries(rng, day, storm=False):
    """Weekends are quieter and use fewer vans, and each day has its own traffic."""
    weekend = day.day_of_week >= 5
    n = rng.poisson((140 if weekend else 190) * rng.lognormal(0, 0.04))
    vehicle = rng.choice(["bike", "van", "car"], n, p=[0.38, 0.27, 0.35] if weekend else [0.4, 0.35, 0.25])
    distance = np.where(vehicle == "bike", 2.5, 7) * rng.lognormal(0, 0.3, n)
    minutes = (8 + 2.5 * distance + rng.gamma(3, 1.5, n)) * rng.lognormal(0.6 * storm, 0.04)
    return pd.DataFrame(
        {
            "day": day.date(),
            "depot": rng.choice(["north", "south", "port"], n, p=[0.5, 0.3, 0.2]),
            "vehicle": vehicle,
            "distance": distance.round(2),
            "minutes": minutes.round(1),
            "rating": np.where(rng.random(n) < 0.1, np.nan, rng.binomial(4, 0.75, n) + 1),
        }
    )


def deliveries(rng):
    """Ten weeks. A storm slows every delivery on 20 February."""
    days = pd.date_range("2024-01-01", periods=70)
    return pd.concat(_day_of_deliveries(rng, day, day == pd.Timestamp("2024-02-20")) for day in days)


def deliveries_today(rng):
    """The next day, with its distances in kilometres instead of miles."""
    table = _day_of_deliveries(rng, pd.Timestamp("2024-03-11"))
    return table.assign(distance=(1.609 * table["distance"]).round(2))


def vans_in_kilometres(rng):
    """Another next day, on which only the vans report kilometres."""
    table = _day_of_deliveries(rng, pd.Timestamp("2024-03-11"))
    return table.assign(distance=(table["distance"] * np.where(table["vehicle"] == "van", 1.609, 1)).round(2))


def forecasts(rng):
    """The errors are 30% wider than the forecasts say."""
    forecast = rng.uniform(200, 800, 500).round()
    sd = (2 * np.sqrt(forecast)).round(1)
    return pd.DataFrame({"forecast": forecast, "sd": sd, "demand": rng.normal(forecast, 1.3 * sd).round()})


def shop(rng):
    """Visits and returns both grow and peak at weekends. Visits also follow the adverts of three days earlier."""
    days = pd.date_range("2024-01-01", periods=364)
    adverts, weekend, growth = rng.gamma(4, 25, 367), days.day_of_week >= 5, np.linspace(0, 1, 364)
    visits = 400 + 150 * growth + 120 * weekend + 0.4 * adverts[:-3] + 30 * rng.standard_normal(364)
    returns = 30 + 15 * growth + 12 * weekend + 4 * rng.standard_normal(364)
    return pd.DataFrame({"day": days.date, "adverts": adverts[3:], "visits": visits, "returns": returns}).round()


def loans(rng):
    """The decision follows the credit score and the income. Beyond those, it is harsher on women."""
    n = 1500
    sex, age = rng.choice(["female", "male"], n), rng.uniform(21, 70, n)
    income = 42 * np.exp(0.15 * (sex == "male") - ((age - 50) / 35) ** 2 + 0.3 * rng.standard_normal(n))
    debt = 0.4 * income * rng.gamma(3, 1 / 3, n)
    savings = income * (age - 18) / 60 * rng.lognormal(0, 0.5, n)
    score = 720 - 150 * debt / income + 30 * rng.standard_normal(n)
    odds = (score - 655) / 35 + 2 * np.log(income / 38) - 0.8 * (sex == "female") + 0.8
    approved = np.where(odds > rng.logistic(size=n), "yes", "no")
    numbers = {"age": age.round(), "income": income, "debt": debt, "savings": savings, "score": score.round()}
    branch = rng.choice(["east", "north", "west"], n)
    return pd.DataFrame({"sex": sex, **numbers, "branch": branch, "approved": approved}).round(1)


TABLES = (
    ring,
    sinusoid,
    independent,
    v_structure,
    confounded,
    waits,
    chains,
    orders_reference,
    orders_today,
    deliveries,
    deliveries_today,
    vans_in_kilometres,
    forecasts,
    shop,
    loans,
)

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for seed, make in enumerate(TABLES):
        make(np.random.default_rng(seed)).to_csv(folder / f"{make.__name__}.csv", index=False, float_format="%.6g")
