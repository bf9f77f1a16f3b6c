"""Mixtures of 2 and of 10 Gaussians, each fitted to clustered points on a map and then tested."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import kerneltest


def incidents(n=4000):
    """An invented town: ten neighbourhoods along a bay, each with a size and a direction of its own."""
    rng = np.random.default_rng(0)
    angles = np.linspace(1.2, 5.0, 10)
    centres = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(5, 10, (10, 1))
    shapes = 0.7 * np.eye(2) + rng.normal(0, 0.2, (10, 2, 2))
    home = rng.choice(10, n, p=rng.dirichlet(np.full(10, 10)))
    points = centres[home] + np.einsum("nij,nj->ni", shapes[home], rng.standard_normal((n, 2)))
    return pd.DataFrame(points, columns=["km east", "km north"])


def judged(points, components):
    return kerneltest.gof(points, f"gmm(k={components})")


if __name__ == "__main__":
    figure = plt.figure(figsize=(11, 7.4), layout="constrained")
    for part, components in zip(figure.subfigures(2), (2, 10)):
        result = judged(incidents(), components)
        outcome = f"{result.verdict.replace('-', ' ')}, p = {result.pvalue:.2g}, effect {result.effect:.2g}"
        result.plot(part).suptitle(f"{components} components: {outcome}", weight="bold")
    figure.savefig("map_mixtures.png", dpi=90)
