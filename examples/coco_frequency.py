"""COCO at one bandwidth fades as the dependence gets finer. Several bandwidths still find it."""

import matplotlib.pyplot as plt
import numpy as np

import kerneltest

FREQUENCIES = range(1, 7)
ONE_BANDWIDTH = {"method": "coco", "bandwidth": "median", "scale": "standard"}


def sinusoid(rng, n, frequency):
    """x and y, from the density 1 + sin(frequency * x) sin(frequency * y) on a square."""
    x, y = rng.uniform(-np.pi, np.pi, (2, 3 * n))
    kept = rng.uniform(0, 2, 3 * n) < 1 + np.sin(frequency * x) * np.sin(frequency * y)
    return x[kept][:n], y[kept][:n]


def trials(frequency, repeats=30, **options):
    """The mean statistic, the mean threshold, and the share of datasets rejected."""
    rng = np.random.default_rng(frequency)
    results = [kerneltest.indep(*sinusoid(rng, 500, frequency), resamples=199, **options) for _ in range(repeats)]
    return np.mean([(own.statistic, own.threshold, own.reject) for own in results], axis=0)


if __name__ == "__main__":
    figure, (*samples, size, power) = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
    for axes, frequency in zip(samples, (1, 3)):
        axes.scatter(*sinusoid(np.random.default_rng(0), 3000, frequency), 3, "grey", linewidths=0)
        axes.set(title=f"Frequency {frequency}", xlabel="x", ylabel="y")
    statistics, thresholds, found = np.transpose([trials(own, **ONE_BANDWIDTH) for own in FREQUENCIES])
    size.plot(FREQUENCIES, statistics, "o-", label="COCO")
    size.plot(FREQUENCIES, thresholds, "k--", label="threshold")
    size.set(title="At the median bandwidth", xlabel="frequency")
    power.plot(FREQUENCIES, found, "o-", label="COCO, median")
    power.plot(FREQUENCIES, [trials(own)[2] for own in FREQUENCIES], "s-", label="the default")
    power.set(title="Power, on 500 rows", xlabel="frequency")
    size.legend(frameon=False)
    power.legend(loc=(0.2, 0.25), frameon=False)
    figure.savefig("coco_frequency.png", dpi=90)
