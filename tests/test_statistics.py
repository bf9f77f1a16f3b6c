"""Each statistic against stored reference values and against its textbook version."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import textbook
from scipy import stats
from scipy.spatial.distance import cdist
from textbook import UNSCALED, gaussian, hsic

import kerneltest
from kerneltest.core.limit import ChiSquareMix
from kerneltest.core.points import Points
from kerneltest.core.pvalues import benjamini_hochberg, holm
from kerneltest.core.text import TextKernel, dot_products
from kerneltest.methods.locations import Probe, objective
from kerneltest.methods.nfsic import nfsic_with_gradients

REFERENCE = Path(__file__).parent / "reference"
VALUES = json.loads((REFERENCE / "values.json").read_text())


@pytest.mark.parametrize("case", VALUES["commands"], ids=lambda case: case["command"].split(" --kernel")[0])
def test_reference_commands(cli, monkeypatch, case):
    monkeypatch.chdir(REFERENCE)
    assert cli(*case["command"].split()[1:], "--json").json["statistic"] == pytest.approx(case["statistic"], rel=1e-9)


def test_reference_singular_values():
    result = kerneltest.indep("a,b", "c", data=REFERENCE / "points.csv", method="coco", **UNSCALED)
    assert result.details["singular_values"][:3] == pytest.approx(VALUES["coco_singular_values"]["values"], rel=1e-9)


def test_reference_nfsic():
    table, case = pd.read_csv(REFERENCE / "points.csv"), VALUES["nfsic"]
    sides = [Points.of(table[case[side].split(",")].to_numpy()) for side in "xy"]
    probes = [Probe(Points.of(np.array(case[f"locations_{side}"])), case[f"bandwidth_{side}"]) for side in "xy"]
    assert objective(sides, probes, case["regulariser"])[0] == pytest.approx(case["statistic"], rel=1e-9)


def test_nfsic_gradients_match_finite_differences(rng):
    sides = [Points.of(rng.standard_normal((60, d))) for d in (2, 1)]

    def at(theta):
        probes = [Probe(Points.of(theta[:6].reshape(3, 2)), np.exp(theta[6]))]
        return objective(sides, [*probes, Probe(Points.of(theta[7:10, None]), np.exp(theta[10]))], 0.1)

    theta = 0.5 * rng.standard_normal(11)
    numeric = [(at(theta + step)[0] - at(theta - step)[0]) / 2e-6 for step in 1e-6 * np.eye(11)]
    assert np.concatenate([np.ravel(part) for part in at(theta)[1]]) == pytest.approx(numeric, rel=1e-5, abs=1e-7)


def test_fsic_reports_nfsic_at_its_locations(rng):
    x, y = rng.standard_normal((2, 200))
    result = kerneltest.fsic(x, x * y, no_optimize=True, scale="none", locations=4)
    values = [
        gaussian(
            own,
            result.settings["bandwidths"][side],
            [place[side][side] for place in result.details["locations"]],
        )
        for own, side in ((x, "x"), (x * y, "y"))
    ]
    assert result.statistic == pytest.approx(nfsic_with_gradients(*values, result.settings["regulariser"])[0], rel=1e-7)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        ("gaussian", lambda r: np.exp(-((r / 1.5) ** 2) / 2)),
        ("imq", lambda r: (1 + (r / 1.5) ** 2) ** -0.5),
        ("imq(beta=-0.3)", lambda r: (1 + (r / 1.5) ** 2) ** -0.3),
        ("laplace", lambda r: np.exp(-r / 1.5)),
        ("distance", lambda r: -r / 2),
        ("linear", lambda r: -(r**2) / 2),
    ],
)
@pytest.mark.parametrize("columns", [1, 6])
def test_hsic_with_each_kernel(rng, kernel, formula, columns):
    x, y = rng.standard_normal((2, 70, columns)).round(1) + 3
    width = {} if kernel in ("distance", "linear") else {"bandwidth": 1.5}
    result = kerneltest.indep(x, y, kernel=kernel, scale="none", exact=True, **width)
    assert result.statistic == pytest.approx(hsic(formula(cdist(x, x)), formula(cdist(y, y))), rel=1e-9)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("strength", [0, 1])
def test_low_rank_is_close_to_exact(rng, columns, strength):
    x, noise = rng.standard_normal((2, 800, columns))
    y = strength * x**2 + noise
    expected = hsic(textbook.median_gram(x), textbook.median_gram(y))
    result = kerneltest.indep(x, y, bandwidth="median")
    assert result.statistic == pytest.approx(expected, rel=1e-3)
    assert result.settings["approximation"]["rank"] < 100
    assert kerneltest.indep(x, y, bandwidth="median", exact=True).statistic == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("features", "tolerance"), [("nystrom", 0.01), ("fourier", 0.3)])
def test_other_features_approach_the_statistic(rng, features, tolerance):
    x = rng.standard_normal(400)
    y = x + rng.standard_normal(400)
    result = kerneltest.indep(x, y, bandwidth="median", features=features, rank=400)
    assert result.statistic == pytest.approx(hsic(textbook.median_gram(x), textbook.median_gram(y)), rel=tolerance)


def test_categories_use_the_zero_one_kernel(rng):
    x, y = rng.choice(list("abcd"), (2, 90))
    expected = hsic(x[:, None] == x, y[:, None] == y)
    assert kerneltest.indep(x, y, bandwidth="median").statistic == pytest.approx(expected, rel=1e-9)


def test_rdc_is_a_canonical_correlation(rng):
    x, y = rng.choice([0.0, 1, 2], (2, 300))
    # Sines of three values span every function of them, so this is the table's top canonical correlation.
    joint = pd.crosstab(x, y).to_numpy() / 300
    expected = np.linalg.svd(joint / np.sqrt(np.outer(joint.sum(1), joint.sum(0))), compute_uv=False)[1]
    assert kerneltest.indep(x, y, method="rdc").statistic == pytest.approx(expected, rel=1e-4)


def test_text_kernels_count_substrings_and_words():
    texts = [
        "the cat sat on the mat",
        "The  Cat ate",
        "ночь и кошка",
        "кошка the cat",
        "हिन्दी भाषा",
        "भाषा cat",
    ]
    plain = [" ".join(text.lower().split()) for text in texts]
    bags = {
        4: [[text[i : i + 4] for i in range(len(text) - 3)] for text in plain],
        0: [text.split() for text in plain],
    }
    for length, bag in bags.items():
        vectors = TextKernel(length).vectors(texts)
        assert dot_products(vectors, vectors) == pytest.approx(textbook.count_gram(bag))


def test_unspaced_scripts_share_characters_as_words():
    vectors = TextKernel(0).vectors(["我爱猫", "猫很好"])
    assert dot_products(vectors, vectors)[0, 1] == pytest.approx(1 / 3)


def test_lancaster(rng):
    x, y, z = rng.standard_normal((3, 50, 3))
    assert kerneltest.interaction(x, y, z, **UNSCALED).statistic == pytest.approx(hsic(*map(gaussian, (x, y, z))))


@pytest.mark.parametrize("count", [4, 5, 6])
def test_streitberg_equals_the_full_sum_over_partitions(rng, count):
    columns = 2 * rng.standard_normal((count, 6))
    result = kerneltest.interaction(*columns, resamples=19, **UNSCALED)
    assert result.statistic == pytest.approx(textbook.streitberg([gaussian(own) for own in columns]), rel=1e-8)
    assert len(result.details["subtests"]) == 2 ** (count - 1) - 1


def test_streitberg_sub_tests_match_the_measure_when_their_split_holds(rng):
    a, b, c, d = rng.exponential(size=(4, 4000))
    result = kerneltest.interaction(a, b + c, c + d, d + b, bandwidth="median", rank=3)
    assert result.details["subtests"][0]["statistic"] == pytest.approx(result.statistic, rel=1e-6)


def test_mmd_with_unequal_sizes(rng):
    x, y = rng.standard_normal((70, 2)), rng.standard_normal((20, 2)) + 0.5
    assert kerneltest.drift(x, y, method="joint", **UNSCALED).statistic == pytest.approx(textbook.mmd(x, y), rel=1e-9)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [("gaussian", lambda r2: np.exp(-r2 / 4.5)), ("imq(beta=-0.3)", lambda r2: (1 + r2 / 2.25) ** -0.3)],
)
def test_ksd_exact_and_in_features(rng, kernel, formula):
    x = rng.standard_normal((300, 2)) + 0.4
    expected = textbook.ksd(x, -x, formula)
    options = {"kernel": kernel, "bandwidth": 1.5, "scale": "none"}
    assert kerneltest.gof(x, score=-x, exact=True, **options).statistic == pytest.approx(expected, rel=1e-5)
    assert kerneltest.gof(x, score=-x, rank=100, **options).statistic == pytest.approx(expected, rel=0.02)


def test_ksd_in_blocks_equals_ksd_row_by_row(rng):
    x = rng.standard_normal((4500, 2)) + 0.2
    exact, blocks = (kerneltest.gof(x, score=-x, bandwidth=1.5, exact=exact) for exact in (True, False))
    assert blocks.statistic == pytest.approx(exact.statistic, rel=0.02)
    assert blocks.effect == pytest.approx(exact.effect, rel=0.1)


def test_conditional_statistic_is_hsic_of_level_residuals(rng):
    z = rng.choice(list("abc"), 120)
    x, y = rng.standard_normal((2, 120)) + (z == "a")
    y += x
    residuals = [own - pd.Series(own).groupby(z).transform("mean").to_numpy() for own in (x, y)]
    result = kerneltest.indep(x, y, z, kernel="linear", scale="none")
    assert result.statistic == pytest.approx(np.mean(residuals[0] * residuals[1]) ** 2)


def test_chi_square_mix_against_simulation_and_a_far_tail(rng):
    weights = 0.7 ** np.arange(80)
    draws = rng.chisquare(1, (100_000, 80)) @ weights
    for tail in (0.5, 0.05, 0.005):
        assert ChiSquareMix(weights).survival(np.quantile(draws, 1 - tail)) == pytest.approx(tail, rel=0.1)
    assert ChiSquareMix(np.array([1, 1, 1, 1e-6])).survival(100) == pytest.approx(stats.chi2.sf(100, 3), rel=0.1)
    assert ChiSquareMix(weights).survival(1e9) > 0


def test_multiple_testing(rng):
    found = rng.random(20) ** 3
    assert benjamini_hochberg(found) == pytest.approx(stats.false_discovery_control(found))
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
