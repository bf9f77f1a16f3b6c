"""`indep` with `given` as the test inside causal-learn's PC search. It needs: pip install causal-learn"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT_Base, register_ci_test

import kerneltest

PLACES = {"a": (0, 3), "b": (2, 3), "c": (1, 2), "d": (1, 1), "e": (1, 0)}
TRUTH = {("a", "c"), ("b", "c"), ("c", "d"), ("d", "e")}


class KernelTest(CIT_Base):
    def __init__(self, data, **options):
        super().__init__(data, **options)
        self.method, self.table = "kerneltest", pd.DataFrame(data)

    def __call__(self, x, y, condition_set=None):
        given = self.table[list(condition_set)] if condition_set else None
        return kerneltest.indep(self.table[x], self.table[y], given, rows="independent").pvalue


register_ci_test("kerneltest", KernelTest)


def observations(seed=0, n=1000):
    """Three of the four causes act through curves, which a correlation cannot see."""
    a, b, *noise = np.random.default_rng(seed).standard_normal((5, n))
    c = np.abs(a) + np.cos(1.5 * b) + 0.4 * noise[0]
    d = c + 0.6 * noise[1]
    return np.column_stack([a, b, c, d, np.abs(d - d.mean()) + 0.4 * noise[2]])


def arrows(rows, test):
    """Each from cause to effect. An edge whose direction is open goes both ways."""
    marks, names = pc(rows, 0.01, test, show_progress=False).G.graph, list(PLACES)
    return {(names[i], names[j]) for i, j in np.argwhere(marks == -1)}


if __name__ == "__main__":
    rows = observations()
    graphs = {"The truth": TRUTH, "PC with correlations": arrows(rows, "fisherz")}
    graphs["PC with kerneltest"] = arrows(rows, "kerneltest")
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.6), layout="constrained")
    for axes, (title, edges) in zip(panels, graphs.items()):
        for name, place in PLACES.items():
            axes.text(*place, name, ha="center", va="center", bbox={"boxstyle": "circle", "facecolor": "white"})
        for cause, effect in edges:
            style = {"arrowstyle": "-" if (effect, cause) in edges else "-|>", "shrinkA": 11, "shrinkB": 11}
            axes.annotate("", PLACES[effect], PLACES[cause], arrowprops=style)
        axes.set(title=title, xlim=(-1, 3), ylim=(-0.4, 3.4), xticks=[], yticks=[])
    figure.savefig("causal_search.png", dpi=90)
