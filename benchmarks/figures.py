"""The figure of power against dimension in docs/interaction.md: python benchmarks/figures.py"""

from pathlib import Path

import harness
import matplotlib.pyplot as plt
import numpy as np
from problems import v_structure

import kerneltest

IMAGES = Path(__file__).parent.parent / "docs" / "images"
THREE_WAY = {
    "Lancaster": lambda x, y, z: kerneltest.interaction(x, y, z, resamples=99),
    "factorisation": lambda x, y, z: kerneltest.interaction(x, y, z, resamples=99, method="factorisation"),
    "x, y given z": lambda x, y, z: kerneltest.indep(x, y, z, resamples=99),
}


def three_way_trial(name, dimension, number):
    return THREE_WAY[name](*v_structure(harness.generator("V", number), 500, dimension)).reject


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
        three_way(pool, arguments.repeats or 20)
