import numpy as np
import pandas as pd
import pytest
from textbook import autoregressive

from kerneltest import InputError, indep


@pytest.mark.parametrize(
    ("x", "y", "options", "verdict"),
    [
        ("bill_length_mm", "flipper_length_mm", {}, "rejected"),
        ("species", "body_mass_g", {}, "rejected"),
        ("species", "sex", {}, "not-rejected"),
        ("island", "bill_length_mm", {}, "rejected"),
        ("island", "bill_length_mm", {"rows": "series"}, "not-rejected"),
        ("species,bill_depth_mm", "sex", {}, "rejected"),
    ],
)
def test_penguins(samples, x, y, options, verdict):
    assert indep(x, y, data=samples / "penguins.csv", **options).verdict == verdict


@pytest.mark.parametrize(
    "options", [{}, {"method": "coco"}, {"method": "rdc"}, {"features": "nystrom"}, {"features": "fourier"}]
)
def test_ring_has_no_correlation_but_is_dependent(samples, options):
    assert indep("x", "y", data=samples / "ring.csv", **options).pvalue == 0.001


def test_fine_structure_needs_the_narrow_scales(rng):
    x = rng.uniform(-1, 1, 400)
    y = np.cos(8 * np.pi * x) + rng.standard_normal(400)
    assert indep(x, y).pvalue <= 0.01 < indep(x, y, bandwidth="median").pvalue


def test_dependent_series_are_found_in_any_file_order(rng):
    x = autoregressive(rng, 1000)
    table = pd.DataFrame({"x": x, "y": x + autoregressive(rng, 1000), "at": pd.date_range("2024", periods=1000)})
    ordered, shuffled = (
        indep("x", "y", data=table, time="at"),
        indep("x", "y", data=table.sample(frac=1), time="at"),
    )
    assert ordered.reject and indep(table.x, table.y).reject
    assert (shuffled.statistic, shuffled.pvalue) == (ordered.statistic, ordered.pvalue)


def test_unrelated_random_walks_are_rarely_rejected(rng):
    assert sum(indep(*rng.standard_normal((2, 100)).cumsum(axis=1), resamples=99).reject for _ in range(80)) <= 10


def test_text_in_two_scripts(rng):
    vocabulary = [
        ("river", "река"),
        ("house", "дом"),
        ("winter", "зима"),
        ("bread", "хлеб"),
        ("horse", "лошадь"),
        ("light", "свет"),
    ]
    picks = rng.integers(6, size=(60, 4))
    english, russian = ([" ".join(vocabulary[i][side] for i in row) for row in picks] for side in (0, 1))
    for options in ({}, {"text_kernel": "words"}, {"text_kernel": "spectrum(k=3)"}):
        result = indep(english, russian, **options)
        assert result.pvalue == 0.001 and result.settings["kinds"] == {"x": "text", "y": "text"}
    assert indep(english, rng.permutation(russian)).pvalue > 0.01


def test_the_clusters_themselves_cannot_be_tested(rng):
    table = {"school": np.repeat(list("abcdefghijklmnopqrst"), 10), "score": rng.standard_normal(200)}
    with pytest.raises(InputError, match="Leave out --group"):
        indep("school", "score", data=table, group="school")
