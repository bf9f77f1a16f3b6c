"""Ordinary pipeline faults, put into a batch as a DataFrame. Each returns the damaged batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

CALENDAR = {"year", "month", "day", "wday", "hour"}


@dataclass(frozen=True)
class Fault:
    # The role of the columns that it needs, and how many of them.
    role: str
    apply: Callable
    columns: int = 1


def some(batch, share, rng):
    return rng.permutation(len(batch)) < math.ceil(share * len(batch))


def changed(change, share=1.0):
    def apply(batch, rng, name):
        column = batch[name].astype(float) if batch[name].dtype.kind in "iu" and share < 1 else batch[name]
        return batch.assign(
            **{name: column.mask(some(batch, share, rng), change(column)) if share < 1 else change(column)}
        )

    return apply


def swapped(batch, rng, one, other):
    return batch.assign(**{one: batch[other], other: batch[one]})


def unknown_codes(column):
    return pd.Series([f"ZZ{index % 7}" for index in range(len(column))], column.index)


def respelt(column):
    return "K" + column.astype(str).str.replace("-", "")


def repeated(batch, rng, name):
    values, count = batch[name].to_numpy().copy(), math.ceil(len(batch) / 10)
    values[-count:] = values[:count]
    return batch.assign(**{name: values})


ONE_ROW = 1e-9
FAULTS = {
    "yesterday again": Fault("yesterday", None, 0),
    "no rows": Fault("rows", lambda batch, rng: batch[:0], 0),
    "three rows": Fault("rows", lambda batch, rng: batch[:3], 0),
    "the last 30% lost": Fault("rows", lambda batch, rng: batch[: int(0.7 * len(batch))], 0),
    "the last 50% lost": Fault("rows", lambda batch, rng: batch[: len(batch) // 2], 0),
    "all rows twice": Fault("rows", lambda batch, rng: pd.concat([batch, batch]), 0),
    "2% of the rows twice": Fault("rows", lambda batch, rng: pd.concat([batch, batch[some(batch, 0.02, rng)]]), 0),
    "times 8 hours late": Fault("clock", changed(lambda times: times + pd.Timedelta(hours=8))),
    "times cut to midnight": Fault("clock", changed(lambda times: times.dt.normalize())),
    "times in 1970": Fault(
        "time",
        changed(lambda times: pd.to_datetime(times.dt.as_unit("ms").astype("int64"), utc=times.dt.tz is not None)),
    ),
    "a tenth of the times in 2099": Fault(
        "time", changed(lambda times: times + pd.Timedelta(days=365 * (2099 - times.dt.year.min())), 0.1)
    ),
    "a number times 100": Fault("number", changed(lambda values: values * 100)),
    "a number times 1.2": Fault("number", changed(lambda values: values * 1.2)),
    "a number negated": Fault("number", changed(np.negative)),
    "1% of a number negated": Fault("number", changed(np.negative, 0.01)),
    "a number rounded to whole": Fault("fraction", changed(np.round)),
    "a number once -999": Fault("number", changed(lambda values: -999, ONE_ROW)),
    "two numbers swapped": Fault("number", swapped, 2),
    "two labels swapped": Fault("label", swapped, 2),
    "2% gaps where there were none": Fault("complete", changed(lambda values: None, 0.02)),
    "a new label in 1%": Fault("label", changed(lambda labels: "unknown value", 0.01)),
    "a new label in 5%": Fault("label", changed(lambda labels: "unknown value", 0.05)),
    "labels in capitals": Fault("label", changed(lambda labels: labels.str.upper())),
    "labels padded": Fault("label", changed(lambda labels: labels + "  ")),
    "labels cut to ten characters": Fault("label", changed(lambda labels: labels.str[:10])),
    "5% unknown codes": Fault("label", changed(unknown_codes, 0.05)),
    "keys respelt": Fault("key", changed(respelt)),
    "5% of keys blank": Fault("key", changed(lambda keys: None, 0.05)),
    "10% of keys repeated": Fault("unique key", repeated),
}


def roles(history, batch, keys):
    """The columns that can play each role."""
    others = [name for name in history if name not in {batch, *CALENDAR, *keys}]
    times = [name for name in history if history[name].dtype.kind == "M"]
    numbers = [name for name in others if history[name].dtype.kind in "iuf"]
    words = [name for name in others if pd.api.types.infer_dtype(history[name]) == "string"]
    return {
        "time": times,
        "clock": [name for name in times if history[name].dt.hour.nunique() > 2],
        "number": numbers,
        "fraction": [name for name in numbers if (history[name] % 1 > 0).any()],
        "label": [name for name in words if history[name].nunique() < len(history) / 4],
        "complete": [name for name in others if history[name].notna().all()],
        "key": list(keys),
        "unique key": [name for name in keys if history[name].is_unique],
    }


def damaged(batch, yesterday, columns, turn, rng):
    """Yield each fault's name, its columns and the damaged batch. The columns take turns."""
    for name, fault in FAULTS.items():
        able = columns.get(fault.role, [])
        if len(able) >= fault.columns:
            names = [able[(turn + place) % len(able)] for place in range(fault.columns)]
            broken = fault.apply(batch, rng, *names) if fault.apply else yesterday
            same = (
                len(broken) == len(batch)
                and names
                and all(((broken[n] == batch[n]) | broken[n].isna() & batch[n].isna()).all() for n in names)
            )
            if not same:
                yield name, names, broken
