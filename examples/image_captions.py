"""Images against their captions: scikit-learn's handwritten digits, with captions made from their labels."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import kerneltest

DIGITS = load_digits()
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
WORDS = ["a small", "a smudged", "a neat", "a faint", "a bold"], ["in ink", "on a form", "by hand", "from a letter"]
SIZES = (10, 20, 40, 80, 160)


def captioned(rng, n, right=1.0):
    """Images, as an n by 8 by 8 array, and their captions. Only the share `right` was written for its image."""
    chosen = rng.choice(len(DIGITS.images), n, replace=False)
    labels = np.where(rng.random(n) < right, DIGITS.target[chosen], rng.integers(0, 10, n))
    return DIGITS.images[chosen], [f"{rng.choice(WORDS[0])} {NAMES[own]} {rng.choice(WORDS[1])}" for own in labels]


def power(n, right, repeats=40):
    rng = np.random.default_rng(n)
    results = (kerneltest.indep(*captioned(rng, n, right), as_={"y": "text"}, resamples=199) for _ in range(repeats))
    return np.mean([own.reject for own in results])


if __name__ == "__main__":
    figure = plt.figure(figsize=(11, 3.6), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[3, 2])
    for axes, image, caption in zip(left.subplots(2, 3).ravel(), *captioned(np.random.default_rng(0), 6)):
        axes.imshow(image, "Greys")
        axes.set_title(caption, fontsize=9)
        axes.set_axis_off()
    axes = right.subplots()
    for share, name, line in ((1, "all captions right", "o-"), (0.5, "half of them", "s-"), (0, "none", "k:")):
        axes.plot([str(n) for n in SIZES], [power(n, share) for n in SIZES], line, label=name)
    axes.set(xlabel="images", ylabel="share rejected at level 0.05")
    axes.legend(frameon=False)
    figure.savefig("image_captions.png", dpi=90)
