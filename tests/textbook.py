"""Plain versions of each statistic, straight from its definition, and helpers for simulation."""

import math
from collections import Counter
from functools import reduce

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist

UNSCALED = {"kernel": "gaussian", "bandwidth": 1.5, "scale": "none", "exact": True}


def matrix(values):
    return np.asarray(values, float).reshape(len(values), -1)


def gaussian(x, bandwidth=1.5, other=None):
    return np.exp(-cdist(matrix(x), matrix(x if other is None else other), "sqeuclidean") / (2 * bandwidth**2))


def centred(gram):
    centring = np.eye(len(gram)) - 1 / len(gram)
    return centring @ gram @ centring


def hsic(*grams):
    """With three Gram matrices, the Lancaster statistic."""
    return np.mean(reduce(np.multiply, map(centred, grams)))


def normal_scores(x):
    return stats.norm.ppf(stats.rankdata(matrix(x), axis=0) / (len(x) + 1))


def median_gram(x):
    distances = pdist(normal_scores(x))
    return gaussian(normal_scores(x), np.median(distances[distances > 0]))


def mmd(x, y):
    return gaussian(x).mean() + gaussian(y).mean() - 2 * gaussian(x, other=y).mean()


def count_gram(bags):
    counts = [Counter(bag) for bag in bags]
    gram = np.array([[sum(one[key] * other[key] for key in one) for other in counts] for one in counts], float)
    return gram / np.sqrt(np.outer(np.diag(gram), np.diag(gram)))


def all_partitions(items):
    if not items:
        yield []
        return
    for partition in all_partitions(items[1:]):
        yield [[items[0]], *partition]
        for index, block in enumerate(partition):
            yield [*partition[:index], [items[0], *block], *partition[index + 1 :]]


def streitberg(grams):
    """The squared norm of the signed measure on all n^D cells, over every partition, with uncentred kernels."""
    n, count = len(grams[0]), len(grams)
    cells = np.indices((n,) * count)
    measure = np.zeros((n,) * count)
    for partition in all_partitions(list(range(count))):
        same_row = np.all([cells[v] == cells[block[0]] for block in partition for v in block], axis=0)
        measure += (-1) ** (len(partition) - 1) * math.factorial(len(partition) - 1) * same_row / n ** len(partition)
    smoothed = measure
    for gram in grams:
        smoothed = np.tensordot(smoothed, gram, (0, 0))
    return np.sum(measure * smoothed)


def ksd(x, score, kernel, step=1e-4):
    """The kernel's derivatives by finite differences."""
    x, score = matrix(x), matrix(score)

    def gram(left, right):
        return kernel(cdist(x + left, x + right, "sqeuclidean"))

    total = score @ score.T * gram(0, 0)
    for axis, move in enumerate(step * np.eye(x.shape[1])):
        total += score[:, axis] * (gram(move, 0) - gram(-move, 0)) / (2 * step)
        total += score[:, [axis]] * (gram(0, move) - gram(0, -move)) / (2 * step)
        total += (gram(move, move) - gram(move, -move) - gram(-move, move) + gram(-move, -move)) / (4 * step**2)
    return total.mean()


def autoregressive(rng, n, correlation=0.9):
    from scipy.signal import lfilter

    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal(n + 200))[200:]


def assert_valid(trial, uniform=False):
    """Wald's sequential test that `trial`, given a generator, rejects at level 0.05 no more often than it should.

    It runs as many trials as that takes. A true rate of 0.05 fails once in a thousand, and one of 0.10 nine times in
    ten. With `uniform`, small p-values must not be scarce either.
    """
    found, log_ratio = [], 0.0
    while math.log(0.1) < log_ratio < math.log(900):
        found.append(trial(np.random.default_rng([2024, len(found)])))
        log_ratio += math.log(0.10 / 0.05 if found[-1] <= 0.05 else 0.90 / 0.95)
    found = np.array(found)
    assert log_ratio < 0, f"{np.mean(found <= 0.05):.3f} of {len(found)} were rejected"
    assert np.sum(found <= 0.2) <= stats.binom.isf(0.001, len(found), 0.2), np.mean(found <= 0.2)
    if uniform:
        assert np.sum(found <= 0.4) >= stats.binom.ppf(0.001, len(found), 0.35), np.mean(found <= 0.4)
