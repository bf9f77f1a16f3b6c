"""An audit of three invented lenders: is approval independent of the group, given the income and the debt?"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import special

import kerneltest

# Each lender adds this to the log odds of the second group's applicants, given their income in standard deviations.
LENDERS = {
    "fair": lambda income: 0,
    "harsher on one group": lambda income: -0.7,
    "harsher on its poor,\nkinder to its rich": lambda income: 1.1 * np.tanh(2 * (income + 0.6)),
}


def applications(rng, lender, n=1500):
    """The groups differ in income and debt. All the lenders want a good income, and refuse a high debt on a low one."""
    group = rng.random(n) < 0.4
    income, debt = rng.standard_normal((2, n)) + np.outer([-0.8, 0.8], group)
    odds = 1 + 0.7 * income - 3.5 * (debt > 0.5) * (income < 0) + group * LENDERS[lender](income)
    return group, odds > rng.logistic(size=n), np.column_stack([income, debt])


def logistic_pvalue(group, approved, factors):
    """Wald's test of the group's coefficient in a logistic regression."""
    design, coefficients = np.column_stack([group, factors, np.ones(len(group))]), np.zeros(4)
    for _ in range(12):
        fitted = special.expit(design @ coefficients)
        covariance = np.linalg.inv(design.T * (fitted * (1 - fitted)) @ design)
        coefficients += covariance @ design.T @ (approved - fitted)
    return 2 * special.ndtr(-abs(coefficients[0]) / covariance[0, 0] ** 0.5)


TESTS = {
    "the two groups' rates": lambda group, approved, factors: kerneltest.indep(group, approved).pvalue,
    "logistic regression": logistic_pvalue,
    "kerneltest, given both": lambda *columns: kerneltest.indep(*columns).pvalue,
}


def flagged(lender, repeats=40):
    """The share of audits in which each test finds the lender unfair."""
    audits = [applications(np.random.default_rng(number), lender) for number in range(repeats)]
    return [np.mean([test(*audit) <= 0.05 for audit in audits]) for test in TESTS.values()]


if __name__ == "__main__":
    figure, axes = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    shares = np.array([flagged(lender) for lender in LENDERS])
    for index, name in enumerate(TESTS):
        axes.bar_label(axes.bar(np.arange(3) + 0.27 * (index - 1), shares[:, index], 0.27, label=name), fmt="%.2f")
    axes.set(xticks=range(3), xticklabels=list(LENDERS), ylabel="share of audits that find unfairness", ylim=(0, 1.1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig("fairness_audit.png", dpi=90)
