"""The power of `gof` beside the classical tests, and how often `fit` is right: python benchmarks/goodness.py"""

from functools import partial

import harness
import numpy as np
from scipy import stats

import kerneltest


def _mixed(share, shift, spread):
    return lambda rng, n: np.where(rng.random(n) < share, rng.normal(shift, spread, n), rng.standard_normal(n))


# Name: the draw, its rows, and the power aimed at. The rows are so many that no test is sure to reject.
NOT_NORMAL = {
    "gamma(4)": (lambda rng, n: rng.gamma(4, size=n), 50, 0.55),
    "t(3)": (lambda rng, n: rng.standard_t(3, n), 50, 0.6),
    "t(10)": (lambda rng, n: rng.standard_t(10, n), 500, 0.65),
    "t(5)": (lambda rng, n: rng.standard_t(5, n), 200, 0.65),
    "Laplace": (lambda rng, n: rng.laplace(size=n), 80, None),
    "uniform": (lambda rng, n: rng.random(n), 50, None),
    "beta(2, 5)": (lambda rng, n: rng.beta(2, 5, n), 60, None),
    "lognormal(0.3)": (lambda rng, n: rng.lognormal(0, 0.3, n), 60, None),
    "two humps, 3 sd apart": (_mixed(0.5, 3, 1), 80, None),
    "a tenth 3 sd higher": (_mixed(0.1, 3, 1), 70, None),
    "5% four times as wide": (_mixed(0.05, 0, 4), 60, None),
    "a spike of a tenth": (_mixed(0.1, 0.7, 0.03), 200, None),
    "five claws": (lambda rng, n: _mixed(0.5, rng.integers(-2, 3, n) / 2, 0.1)(rng, n), 200, None),
}
FAMILIES = {
    "normal": stats.norm(10, 2),
    "t": stats.t(4),
    "logistic": stats.logistic(),
    "laplace": stats.laplace(),
    "gumbel": stats.gumbel_r(),
    "gev": stats.genextreme(-0.2),
    "uniform": stats.uniform(),
    "lognormal": stats.lognorm(0.6),
    "exponential": stats.expon(),
    "gamma": stats.gamma(3),
    "weibull": stats.weibull_min(2),
    "pareto": stats.pareto(2.5),
    "beta": stats.beta(2, 3),
    "poisson": stats.poisson(4),
    "negbinom": stats.nbinom(3, 0.4),
    "binomial": stats.binom(12, 0.5),
    "geometric": stats.geom(0.25),
}


def _anderson_darling(x):
    """At level 0.05, with Stephens's (1986) correction for the fit."""
    n, z = len(x), np.sort(x - x.mean()) / x.std(ddof=1)
    statistic = -n - np.mean((2 * np.arange(n) + 1) * (stats.norm.logcdf(z) + stats.norm.logsf(z[::-1])))
    return statistic * (1 + 0.75 / n + 2.25 / n**2) > 0.752


def normality_trial(name, number):
    draw, n, _ = NOT_NORMAL[name]
    x = draw(harness.generator(name, number), n)
    return kerneltest.gof(x, "normal").reject, stats.shapiro(x).pvalue <= 0.05, _anderson_darling(x)


def _gamma(shape, rng):
    return kerneltest.gof(rng.gamma(shape, 5, 500), "gamma(shape=5,scale=5)").reject, np.nan


def _dispersed(rng):
    x = rng.negative_binomial(12.5, 5 / 7, 200)
    chance = stats.chi2.sf(len(x) * x.var() / x.mean(), len(x) - 1)
    return kerneltest.gof(x, "poisson").reject, min(chance, 1 - chance) <= 0.025


def _narrow_direction(rng):
    axes, spreads = np.linalg.qr(rng.standard_normal((31, 31)))[0], np.linspace(0.1, 2.2, 31)
    x = rng.standard_normal((4000, 31)) * np.append(spreads[:-1], 0.8 * spreads[-1]) @ axes.T
    return kerneltest.gof(x, score=-x @ (axes / spreads**2) @ axes.T).reject, np.nan


# Name: the trial, its part of the repeats, and the target.
OTHERS = {
    "gamma(5.2) against gamma(5), n = 500": (partial(_gamma, 5.2), 1, "0.42"),
    "gamma(5.3) against gamma(5), n = 500": (partial(_gamma, 5.3), 1, "0.75"),
    "fitted Poisson: mean 5, variance 7, n = 200": (_dispersed, 1, "the peer's, less 0.10"),
    "by score: 31 correlated normals, the widest direction at 0.8, n = 4000": (_narrow_direction, 0.04, "0.90"),
}


def other_trial(name, number):
    return OTHERS[name][0](harness.generator(name, number))


def fit_trial(number):
    """Whether the true family is first, and whether it is no worse than the first."""
    family = list(FAMILIES)[number % len(FAMILIES)]
    ranking = kerneltest.fit(FAMILIES[family].rvs(500, random_state=harness.generator("fit", number)))
    own = next((own.details for own in ranking if own.details["spec"] == family), {"rank": "worse"})
    return ranking[0].details["spec"] == family, own["rank"] != "worse"


def main():
    options = harness.parser(__doc__, "500; fewer for slow rows").parse_args()
    count, table = options.repeats or 500, []
    with harness.pool(options) as workers:
        harness.heading("Against a fitted normal", "kerneltest", "Shapiro-Wilk", "Anderson-Darling", "Target")
        for name in (
            own.removeprefix("normality: ") for own in harness.chosen([f"normality: {n}" for n in NOT_NORMAL], options)
        ):
            table.append(harness.repeat(workers, normality_trial, count, name).mean(axis=0))
            _, n, target = NOT_NORMAL[name]
            harness.row(f"{name}, n = {n}", *(f"{power:.2f}" for power in table[-1]), f"{target:.2f}" if target else "")
        if table:
            harness.row("**mean**", *(f"**{power:.2f}**" for power in np.mean(table, axis=0)), "above both")
        print()
        harness.heading("Problem", "Power", "Dispersion test", "Target")
        for name in harness.chosen(OTHERS, options):
            own, peer = harness.repeat(workers, other_trial, max(int(count * OTHERS[name][1]), 1), name).mean(axis=0)
            harness.row(name, f"{own:.2f}", "" if np.isnan(peer) else f"{peer:.2f}", OTHERS[name][2])
        for _ in harness.chosen(["ranking"], options):
            found = harness.repeat(workers, fit_trial, len(FAMILIES) * max(count // 50, 1))
            first, level = found.mean(axis=0)
            print(
                f"\nOf {len(found)} tables, fit put the true family first in {first:.2f}, and no worse in {level:.2f}."
            )


if __name__ == "__main__":
    main()
