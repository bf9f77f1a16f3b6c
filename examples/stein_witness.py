"""Where rows depart from the standard normal, by the Stein witness."""

import matplotlib.pyplot as plt
import numpy as np

import kerneltest

CASES = {"a shifted mean": (1, 1), "a changed variance": (0, 1.5)}


def judged(mean, sd, n=20_000):
    rows = np.random.default_rng(0).normal(mean, sd, n)
    return kerneltest.gof(rows, "normal(mean=0,sd=1)", method="ksd")


if __name__ == "__main__":
    figure = plt.figure(figsize=(11, 6.6), layout="constrained")
    for part, (name, (mean, sd)) in zip(figure.subfigures(2), CASES.items()):
        judged(mean, sd).plot(part).suptitle(f"With {name}: mean {mean}, sd {sd}", weight="bold")
    figure.savefig("stein_witness.png", dpi=90)
