import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, indep


@pytest.fixture
def table(rng):
    return pd.DataFrame({"a": rng.standard_normal(100), "b": rng.standard_normal(100), "unused": np.nan})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--alpha nan", "--alpha"),
        ("--resamples 9", "--resamples 19"),
        ("--locations 3", "--locations"),
        ("--text-kernel words", "not used"),
        ("--exact --rank 5", "not used"),
        ("--kernel linear --bandwidth 2", "not used"),
        ("--kernel gausian", "'gaussian'"),
        ("--as unused=text", "does not use"),
        ("--rows series --null permutation", "independent rows"),
        ("--given b", "both"),
    ],
)
def test_bad_options(cli, write, table, arguments, words):
    assert cli("indep", write(table), "--x", "a", "--y", "b", *arguments.split()).refused(words)


def test_bad_library_arguments(table):
    for call, message in (
        (lambda: indep(table.a, table.b, locations=3), "not used by indep"),
        (lambda: indep(table.a, table.b, alpah=0.1), "'alpha'"),
        (lambda: indep(table.a, table.b[:50]), "differ in length"),
        (lambda: indep(np.zeros((5, 0)), table.b), "shape"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_exact_on_too_many_rows(rng):
    with pytest.raises(InputError, match=r"needs about 1,280 GB.*Leave it out"):
        indep(*rng.standard_normal((2, 200_000)), exact=True)
