import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kerneltest import baseline
from kerneltest.history.scores import Tail, scores


def test_without_noise_a_score_is_the_distance_to_the_nearest_three_in_usual_units(rng):
    points = rng.standard_normal((40, 4))
    distances = np.array([np.sort(np.linalg.norm(points - point, axis=1))[1:4].mean() for point in points])
    found, _ = scores(points[None], np.zeros((1, 40)), np.zeros(1))
    earlier = [np.sort(np.linalg.norm(points[:index] - points[index], axis=1))[:3].mean() for index in range(20, 40)]
    relative = distances / max(np.quantile(distances, 0.9), np.quantile(earlier, 0.85))
    power = max(np.log(0.6) / np.log(np.median(distances) / np.quantile(distances, 0.9)), 1)
    assert found[0] == pytest.approx(relative * np.minimum(relative, 1.5) ** (power - 1))


def test_the_last_batch_ranks_as_any_other_would(rng):
    noise = rng.lognormal(size=(2000, 20))
    points = np.sqrt(0.3 + noise)[..., None] * rng.standard_normal((2000, 20, 2))
    found, _ = scores(points, noise, np.zeros(2000))
    assert np.mean(found.argmax(axis=1) == 19) == pytest.approx(1 / 20, abs=0.015)


@pytest.mark.parametrize("batches", [10, 35])
@pytest.mark.parametrize("draw", [lambda rng, n: 1 + rng.pareto(2, n), lambda rng, n: rng.lognormal(0, 0.5, n)])
def test_the_tail_holds_levels_below_one_in_the_batches(rng, batches, draw):
    pvalues = np.array([Tail.fit(draw(rng, batches)).pvalues(draw(rng, 100)) for _ in range(400)])
    assert 0.01 < np.mean(pvalues <= 0.05) < 0.07 and 0 < np.mean(pvalues <= 0.01) < 0.025


def test_the_threshold_is_where_the_pvalue_meets_the_level(rng):
    tail = Tail.fit(rng.lognormal(size=35))
    assert tail.pvalues(np.array([tail.threshold(0.003)])) == pytest.approx(0.003)
    below, above = tail.pvalues(tail.threshold(0.6) * np.array([0.999, 1.001]))
    assert below > 0.6 >= above


def test_a_pairs_summary_is_spearmans_and_the_hsic_of_its_features(rng):
    x = rng.standard_normal(1000).round(1)
    table = pd.DataFrame({"day": np.arange(1000) // 100, "x": x, "y": x + rng.standard_normal(1000)})
    table = table.assign(k=np.where(x > 0, "up", "down"), m=np.where(table.y > 0, "up", "down"))
    usual, last = baseline(table, "day"), table[-100:]
    found = dict(zip(map(tuple, usual.pairs), usual.batches[-1]["pairs"]))
    assert found["x", "y"][1] == pytest.approx(stats.spearmanr(last.x, last.y)[0], abs=1e-3)
    centring = np.eye(100) - 1 / 100
    k, m = (centring @ np.equal.outer(own, own) @ centring * (1 - np.eye(100)) for own in last[["k", "m"]].to_numpy().T)
    assert found["k", "m"][0] ** 2 == pytest.approx(np.sum(k * m) / np.linalg.norm(k) / np.linalg.norm(m), abs=2e-3)
