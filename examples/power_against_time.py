"""What NFSIC's power costs in time, beside other tests of independence, as the rows grow."""

import time

import matplotlib.pyplot as plt
import numpy as np
from coco_frequency import sinusoid

import kerneltest

SIZES = (250, 1000, 4000, 16_000)
TESTS = {
    "indep, the default": (kerneltest.indep, {}),
    "NFSIC, optimised": (kerneltest.fsic, {}),
    "NFSIC, random locations": (kerneltest.fsic, {"no_optimize": True}),
    "exact HSIC, median": (kerneltest.indep, {"exact": True, "bandwidth": "median"}),
    "Nyström, median": (kerneltest.indep, {"features": "nystrom", "bandwidth": "median"}),
    "Fourier, median": (kerneltest.indep, {"features": "fourier", "bandwidth": "median"}),
    "RDC": (kerneltest.indep, {"method": "rdc"}),
}


def trials(name, n, repeats=20):
    """The share of datasets rejected, and the median seconds."""
    (test, options), rng, rejected, seconds = TESTS[name], np.random.default_rng(n), [], []
    for _ in range(repeats):
        x, y = sinusoid(rng, n, 4)
        start = time.perf_counter()
        rejected.append(test(x, y, **options).reject)
        seconds.append(time.perf_counter() - start)
    return np.mean(rejected), np.median(seconds)


if __name__ == "__main__":
    figure, (by_rows, by_time) = plt.subplots(1, 2, figsize=(11, 3.8), sharey=True, layout="constrained")
    for name, marker in zip(TESTS, "osDv^<x"):
        power, seconds = np.transpose([trials(name, n) for n in SIZES])
        by_rows.plot([f"{n:,}" for n in SIZES], power, marker=marker, label=name)
        by_time.semilogx(seconds, power, marker=marker)
    by_rows.set(xlabel="rows", ylabel="power at level 0.05")
    by_time.set(xlabel="seconds for one test")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig("power_against_time.png", dpi=90)
