"""How often each test finds a real effect, with default options: python benchmarks/power.py"""

from functools import partial

import harness
import numpy as np
import peers
from problems import DEPENDENT, autoregressive, confounded, gaussian_sign, sentences, sinusoid, v_structure

import kerneltest


def _laplace(dimension, rng):
    return kerneltest.gof(rng.laplace(0, 2**-0.5, (1000, dimension)), "normal(mean=0,sd=1)")


def _wrong_weights(rng):
    values = rng.standard_normal(200) + np.where(rng.random(200) < 0.9, 5, -5)
    return kerneltest.gof(values, "gmm(weights=[0.5,0.5],means=[-5,5],sds=1)")


def _sign_changing(rng):
    x, z, noise = rng.standard_normal((3, 300))
    return kerneltest.indep(x, x * z + noise, z)


def _series(rng):
    x = autoregressive(rng, 1000)
    return kerneltest.indep(x, x + autoregressive(rng, 1000))


def _extracts(rng):
    starts = 5 * rng.choice(len(sentences()[0]) // 5, 10, replace=False)
    return kerneltest.indep(*([" ".join(side[start : start + 5]) for start in starts] for side in sentences()))


def _drift(change, rng):
    reference, current = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (2, 5000))
    if change == "shuffled":
        current = rng.permuted(current, axis=0)
    else:
        current[rng.random(5000) < 0.2, 0] = np.nan
    return kerneltest.drift(reference, current)


def _on(test, problem, n, setting, rng, **keywords):
    return test(*problem(rng, n, setting, **keywords))


# Name: the trial, and the power aimed at.
OTHERS = {
    "fsic: Sin(4), n = 4000": (partial(_on, kerneltest.fsic, sinusoid, 4000, 4), 0.9),
    "fsic: Sin(6), n = 4000": (partial(_on, kerneltest.fsic, sinusoid, 4000, 6), 0.5),
    "fsic: GSign(4), n = 4000": (partial(_on, kerneltest.fsic, gaussian_sign, 4000, 4), 0.9),
    "fsic: GSign(5), n = 4000": (partial(_on, kerneltest.fsic, gaussian_sign, 4000, 5), 0.6),
    "gof: Laplace against N(0, I), d = 5, n = 1000": (partial(_laplace, 5), 0.95),
    "gof: Laplace against N(0, I), d = 15, n = 1000": (partial(_laplace, 15), 0.75),
    "gof: 90/10 against a 50/50 mixture, n = 200": (_wrong_weights, 0.95),
    **{
        f"interaction: V-structure, p = {p}, n = 500": (
            partial(_on, kerneltest.interaction, v_structure, 500, p),
            aim,
        )
        for p, aim in ((1, 1), (5, 0.9), (9, 0.55))
    },
    **{
        f"indep --given: {shape}, n = 300": (
            partial(_on, kerneltest.indep, confounded, 300, shape, strength=0.3),
            0.9,
        )
        for shape in ("linear", "2 sin(4z)", "five columns")
    },
    **{
        f"indep --given: {shape}, n = 1000": (
            partial(_on, kerneltest.indep, confounded, 1000, shape, strength=0.15),
            0.9,
        )
        for shape in ("a rule on 2 of 2", "a rule on 2 of 10")
    },
    "indep --given: y = xz + noise, n = 300": (_sign_changing, 0.9),
    "indep: y = x + AR(0.9), both series, n = 1000": (_series, 0.9),
    "indep: five-sentence translations, n = 10": (_extracts, 0.65),
    "drift: correlated columns shuffled apart, n = 5000": (partial(_drift, "shuffled"), 0.99),
    "drift: 20% of a column blanked, n = 5000": (partial(_drift, "blanked"), 0.99),
}


def independence_trial(name, peer, number):
    x, y = DEPENDENT[name](harness.generator(name, number), 300)
    return peers.INDEPENDENCE[peer](x, y) <= 0.05 if peer else kerneltest.indep(x, y).reject


def other_trial(name, number):
    return OTHERS[name][0](harness.generator(name, number)).reject


def main():
    options = harness.parser(__doc__, "500 beside the peers, else 100").parse_args()
    tools = [None, *({} if options.no_peers else peers.INDEPENDENCE)]
    with harness.pool(options) as workers:
        harness.heading("indep, n = 300", "kerneltest", *tools[1:])
        table = []
        for name in harness.chosen([f"twelve: {name}" for name in DEPENDENT], options):
            name, count = name.removeprefix("twelve: "), options.repeats or 500
            table.append([harness.repeat(workers, independence_trial, count, name, tool).mean() for tool in tools])
            harness.row(name, *(f"{power:.2f}" for power in table[-1]))
        if table:
            harness.row("**mean**", *(f"**{power:.2f}**" for power in np.mean(table, axis=0)))
        print()
        harness.heading("Problem", "Power", "Target")
        for name in harness.chosen(OTHERS, options):
            if "translations" not in name or options.text:
                found = harness.repeat(workers, other_trial, options.repeats or 100, name)
                harness.row(name, f"{found.mean():.2f}", f"{OTHERS[name][1]:.2f}")


if __name__ == "__main__":
    main()
