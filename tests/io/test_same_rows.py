"""The same rows give the same result, whoever wrote them, in whatever format and in however many parts."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import FILES, WRITERS, in_parts

from kerneltest import drift, indep

COLUMNS = {
    "amount": lambda rng, n: rng.lognormal(0, 3, n) * 10.0 ** rng.integers(-12, 9),
    "price": lambda rng, n: rng.choice([0.1, 0.25, 19.99, -3.5, 1200], n),
    "count": lambda rng, n: rng.poisson(4, n),
    "flag": lambda rng, n: rng.random(n) < 0.4,
    "label": lambda rng, n: rng.choice(["red", "dark, green", 'the "blue"', "rosé", "#1", "two\nlines"], n),
    "review": lambda rng, n: [" ".join(rng.choice(["good", "bad,", "très", "cheap", "slow"], 8)) for _ in range(n)],
    "day": lambda rng, n: np.datetime64("2024-01-01") + rng.integers(300, size=n),
    "moment": lambda rng, n: (1_700_000_000 + rng.integers(10**7, size=n)).astype("M8[s]").astype("M8[us]"),
}


def random_table(seed, names, gaps):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 120))
    columns = {name: pa.array(COLUMNS[name](rng, n), mask=rng.random(n) < gaps) for name in names}
    return pa.table({**columns, "y": rng.standard_normal(n).round(6)})


def outcome(data, names):
    result = indep(names, "y", data=data, rows="independent", resamples=19)
    return (
        result.n,
        result.n_dropped,
        pytest.approx(result.statistic, rel=1e-5),
        result.pvalue,
        result.settings["kinds"],
    )


def assert_no_drift(one, other, names):
    result = drift(one, other, x=[*names, "y"], rows="independent", resamples=19)
    assert not result.details["retyped"] and not result.details["new_categories"]
    assert result.verdict == "not-rejected" and max(each["effect"] for each in result.details["subtests"]) < 1e-6
    assert result.statistic < 1e-9


@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_and_kind(tmp_path, writer):
    table = random_table(1, COLUMNS, 0.05)
    copy = WRITERS[writer](table, tmp_path)
    assert outcome(copy, list(COLUMNS)) == outcome(table, list(COLUMNS))
    assert_no_drift(table, copy, COLUMNS)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    gaps=st.sampled_from([0, 0.02, 0.2]),
    whole=st.sampled_from(list(WRITERS)),
    parted=st.sampled_from(list(FILES)),
    count=st.sampled_from([1, 3, 12]),
    glob=st.booleans(),
)
def test_copies_of_a_random_table(seed, names, gaps, whole, parted, count, glob):
    table = random_table(seed, names, gaps)
    with tempfile.TemporaryDirectory() as folder:
        copies = WRITERS[whole](table, Path(folder)), in_parts(table, Path(folder), parted, count, glob)
        assert outcome(copies[0], names) == outcome(copies[1], names) == outcome(table, names)
        assert_no_drift(*copies, names)
