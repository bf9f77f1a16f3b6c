"""The two comparison figures in docs/: python benchmarks/figures.py"""

import time
from pathlib import Path

import harness
import matplotlib.pyplot as plt
import numpy as np
from problems import sinusoid, v_structure

import kerneltest

IMAGES = Path(__file__).parent.parent / "docs" / "images"
MEDIAN = {"bandwidth": "median"}
LINEAR_TIME = {
    "indep (default)": (kerneltest.indep, {}),
    "NFSIC-opt": (kerneltest.fsic, {}),
    "NFSIC-med": (kerneltest.fsic, {"no_optimize": True}),
    "exact HSIC, median": (kerneltest.indep, {"exact": True, **MEDIAN}),
    "Nyström, median": (kerneltest.indep, {"features": "nystrom", **MEDIAN}),
    "Fourier, median": (kerneltest.indep, {"features": "fourier", **MEDIAN}),
    "RDC": (kerneltest.indep, {"method": "rdc"}),
}
THREE_WAY = {
    "Lancaster": lambda x, y, z: kerneltest.interaction(x, y, z, resamples=99),
    "factorisation": lambda x, y, z: kerneltest.interaction(x, y, z, resamples=99, method="factorisation"),
    "x, y given z": lambda x, y, z: kerneltest.indep(x, y, z, resamples=99),
}


def linear_time_trial(name, n, number):
    test, options = LINEAR_TIME[name]
    x, y = sinusoid(harness.generator("Sin(4)", number), n, 4)
    start = time.perf_counter()
    return test(x, y, **options).reject, time.perf_counter() - start


def three_way_trial(name, dimension, number):
    return THREE_WAY[name](*v_structure(harness.generator("V", number), 500, dimension)).reject


def linear_time(workers, repeats):
    figure, (power, seconds) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for name, marker in zip(LINEAR_TIME, "osDv^<x"):
        sizes = [n for n in (250, 1000, 4000, 16_000, 64_000) if n <= 16_000 or "exact" not in name]
        found = np.array([harness.repeat(workers, linear_time_trial, repeats, name, n) for n in sizes])
        power.semilogx(sizes, found[:, :, 0].mean(axis=1), marker=marker, label=name)
        seconds.loglog(sizes, np.median(found[:, :, 1], axis=1), marker=marker)
        print(name, found.mean(axis=1).round(2).tolist(), flush=True)
    power.set(xlabel="rows", ylabel="power at level 0.05", title="Power on Sin(4)")
    seconds.set(xlabel="rows", ylabel="seconds, one core", title="Time")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(IMAGES / "linear_time.png", dpi=100)


def three_way(workers, repeats):
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    dimensions = (1, 3, 5, 9, 15)
    for name, marker in zip(THREE_WAY, "osD"):
        found = [harness.repeat(workers, three_way_trial, repeats, name, p).mean() for p in dimensions]
        axes.plot(dimensions, found, marker=marker, label=name)
        print(name, np.round(found, 2).tolist(), flush=True)
    axes.set(
        xlabel="columns in each variable",
        ylabel="power at level 0.05",
        title="V-structure, 500 rows",
        xticks=dimensions,
    )
    axes.legend(frameon=False)
    figure.savefig(IMAGES / "v_structure_power.png", dpi=100)


if __name__ == "__main__":
    arguments = harness.parser(__doc__, 20).parse_args()
    with harness.pool(arguments) as pool:
        figures = {"linear_time": linear_time, "three_way": three_way}
        for figure_name in harness.chosen(figures, arguments):
            figures[figure_name](pool, arguments.repeats or 20)
