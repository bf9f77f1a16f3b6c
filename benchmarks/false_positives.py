"""How often each test rejects a true null, with default options: python benchmarks/false_positives.py"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import peers
from problems import autoregressive, clustered, confounded, metropolis, sentences
from scipy.spatial.distance import cdist
from two_samples import changed_mix

import kerneltest


@dataclass
class Case:
    # Takes a generator; returns the test's arguments and keywords.
    draw: Callable
    test: Callable
    repeats: int = 1000
    peers: dict = field(default_factory=dict)


def plain(*values, **keywords):
    return values, keywords


def flags(rng, n, share):
    while True:
        flag = rng.random(n) < share
        if flag.any():
            return flag.astype(float)


PAIRS = {
    "normal": lambda rng, n: rng.standard_normal((2, n)),
    "t(2) against lognormal": lambda rng, n: (rng.standard_t(2, n), rng.lognormal(size=n)),
    "ties": lambda rng, n: (rng.poisson(2, n), np.round(rng.standard_normal(n))),
    "two 3% flags": lambda rng, n: (flags(rng, n, 0.03), flags(rng, n, 0.03)),
    "five columns a side": lambda rng, n: rng.standard_normal((2, n, 5)),
}
LARGE_PAIRS = {
    "normal, n = 100,000": lambda rng: rng.standard_normal((2, 100_000)),
    "two 0.1% flags, n = 100,000": lambda rng: (flags(rng, 100_000, 0.001), flags(rng, 100_000, 0.001)),
}
# From noise, and time that runs from 0 to 1.
TRENDS = {
    "growth under steady noise": lambda noise, time: np.exp(4 * time) + noise,
    "a growing spread": lambda noise, time: (1 + 3 * time) * noise,
    "rounded, on a line": lambda noise, time: np.round(12 * time + noise),
    "30 labels that drift": lambda noise, time: pd.Categorical(np.digitize(2 * time + noise, np.linspace(-1, 3, 29))),
}
FAMILIES = {
    "normal(mean=1,sd=2)": lambda rng, n: rng.normal(1, 2, n),
    "t(df=5,loc=0,scale=1)": lambda rng, n: rng.standard_t(5, n),
    "logistic(loc=0,scale=1)": lambda rng, n: rng.logistic(size=n),
    "laplace(loc=0,scale=1)": lambda rng, n: rng.laplace(size=n),
    "lognormal(mu=0,sigma=1)": lambda rng, n: rng.lognormal(size=n),
    "exponential(rate=1)": lambda rng, n: rng.exponential(size=n),
    "gamma(shape=2,rate=1)": lambda rng, n: rng.gamma(2, size=n),
    "beta(a=2,b=3)": lambda rng, n: rng.beta(2, 3, n),
    "uniform(low=0,high=1)": lambda rng, n: rng.random(n),
    "weibull(shape=1.5,scale=1)": lambda rng, n: rng.weibull(1.5, n),
    "pareto(shape=2,scale=1)": lambda rng, n: 1 + rng.pareto(2, n),
    "gumbel(loc=0,scale=1)": lambda rng, n: rng.gumbel(size=n),
    "gev(shape=0.2,loc=0,scale=1)": lambda rng, n: (rng.exponential(size=n) ** -0.2 - 1) / 0.2,
    "poisson(mean=3)": lambda rng, n: rng.poisson(3, n),
    "negbinom(mean=3,size=2)": lambda rng, n: rng.negative_binomial(2, 0.4, n),
    "binomial(n=10,p=0.4)": lambda rng, n: rng.binomial(10, 0.4, n),
    "geometric(p=0.3)": lambda rng, n: rng.geometric(0.3, n),
    "scipy:rayleigh(loc=0,scale=1)": lambda rng, n: rng.rayleigh(size=n),
    "gmm(weights=[0.4,0.6],means=[3,0],sds=1)": lambda rng, n: rng.standard_normal(n) + 3 * (rng.random(n) < 0.4),
}


def _pair(draw, n, rng):
    return plain(*draw(rng, n))


def _series(count, n, rng, **keywords):
    return plain(*(autoregressive(rng, n) for _ in range(count)), **keywords)


def _clusters(count, rng):
    columns, group = clustered(rng, 300, count)
    return plain(*columns, group=group)


def _trending(show, n, rng):
    return plain(*(show(autoregressive(rng, n, 0.5), np.linspace(0, 1, n)) for _ in range(2)), rows="series")


def _confounded_in_time(step, n, rng):
    time = np.linspace(0, 3, n)
    z = time + autoregressive(rng, n, 0.5)
    z = np.round(z / step) * step if step else z
    return plain(*(z**2 + time + autoregressive(rng, n, 0.5) for _ in range(2)), z, rows="series")


def _flagged_clusters(rng):
    group = np.repeat(np.arange(400), 20)
    return plain(*(flags(rng, 400, 0.03)[group] for _ in range(2)), group=group)


def _sample(draw, n, model, rng):
    return plain(draw(rng, n), model)


def _mixture(count, width, n, rng):
    """Clusters of random size, place and shape, some of which overlap."""
    means = rng.uniform(0, 4 * count ** (1 / width), (count, width))
    roots = 0.7 * np.eye(width) + rng.normal(0, 0.25, (count, width, width))
    owners = rng.choice(count, n, p=rng.dirichlet(np.full(count, 5)))
    return plain(means[owners] + (roots[owners] @ rng.standard_normal((n, width, 1)))[..., 0], f"gmm(k={count})")


def _given(shape, n, rng):
    return plain(*confounded(rng, n, shape))


def _chain(sampler, rng, **keywords):
    draws = sampler(rng, 500)
    return plain(draws, score=-draws, **keywords)


def _forecast(model, rng, **keywords):
    table = pd.DataFrame({"mean": np.exp(rng.standard_normal(300)), "sd": rng.uniform(0.5, 2, 300)})
    noise = rng.standard_normal(300) * (table["sd"] if "@sd" in model else 1)
    table["y"] = rng.poisson(table["mean"]) if "poisson" in model else table["mean"] + noise
    return plain("y", model, data=table, **keywords)


def _uneven(kind, n, rng):
    degrees = rng.normal(67, 3.6, n)
    whole, few = degrees.round(), rng.random(n) < 0.01
    rounded = {
        "1% to half units": np.where(few, (2 * degrees).round() / 2, whole),
        "converted and rounded again": ((whole - 32) / 1.8).round(1),
        "1% filled with the mean": np.where(few, whole.mean(), whole),
        "three significant digits": [float(f"{value:.3g}") for value in degrees + 33],
    }
    return plain(rounded[kind], "normal")


def _saved(draw, family, rng):
    return plain(draw(rng, 2000), kerneltest.gof(draw(rng, 200), family, resamples=19).details["model"])


def _chains(count, width, rng):
    mixing = np.linalg.cholesky(0.6 + 0.4 * np.eye(width))
    white = np.vstack([np.column_stack([metropolis(rng, 500) for _ in range(width)]) for _ in range(count)])
    group = np.repeat(np.arange(count), 500)
    return plain(white @ mixing.T, score=-white @ np.linalg.inv(mixing), group=group, rows="series")


def _split(sizes, rng):
    """Dependent inside each group, independent between them."""
    shared = [rng.standard_normal(100) for _ in sizes]
    return plain(*(own + 0.7 * rng.standard_normal(100) for own, size in zip(shared, sizes) for _ in range(size)))


def _mixed_table(rng, n):
    amount = rng.lognormal(size=n)
    table = pd.DataFrame({"amount": amount, "items": rng.poisson(amount), "region": rng.choice(list("abcd"), n)})
    return table.mask(rng.random(table.shape) < 0.1)


def _days(rng, first, count):
    day = np.repeat(np.arange(count), 20)
    return pd.DataFrame(
        {"value": 0.5 * rng.standard_normal(count)[day] + rng.standard_normal(len(day)), "day": first + day}
    )


def _new_day(factors, rng):
    """Days of 50 rows that differ little or not at all, so that a small day's noise stands out."""
    day = np.append(np.repeat(np.arange(35), 50), np.full(round(50 * np.exp(rng.uniform(*np.log(factors)))), 35))
    values = rng.choice([0, 0.2]) * rng.standard_normal((36, 2))[day] + rng.standard_normal((len(day), 2))
    table = pd.DataFrame(values).assign(day=day)
    return plain(table[day < 35], table[day == 35], group="day")


def _shuffled_text(rng):
    english, french = sentences()
    return plain(english, rng.permutation(french), resamples=99)


def _gate(table):
    """One check for each of twenty columns, against the last."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(table).add_prefix("c").to_parquet(Path(folder, "batch.parquet"))
        check = '[[check]]\nname = "{0}"\ntest = "indep"\ndata = "batch.parquet"\n'
        check += 'x = "c{0}"\ny = "c20"\nfail_if = "rejected"\n'
        Path(folder, "gate.toml").write_text("".join(check.format(index) for index in range(20)))
        return kerneltest.check(Path(folder, "gate.toml"))


def _grams(rng):
    points = rng.standard_normal((2, 1200, 5))
    return plain(*(kerneltest.Gram(np.exp(-cdist(own, own, "sqeuclidean") / 5)) for own in points))


def cases():
    found = {}
    both = {"hyppo": peers.hyppo_hsic, "causal-learn": peers.causal_learn}
    for name, test in (("indep", kerneltest.indep), ("fsic", kerneltest.fsic)):
        others = both if name == "indep" else {}
        compared = {"two 3% flags": others}
        for label, draw in PAIRS.items():
            for n in (30, 300):
                found[f"{name}: {label}, n = {n}"] = Case(partial(_pair, draw, n), test, peers=compared.get(label, {}))
        for label, draw in LARGE_PAIRS.items():
            found[f"{name}: {label}"] = Case(lambda rng, draw=draw: plain(*draw(rng)), test)
        found[f"{name}: AR(0.9) series, n = 300"] = Case(partial(_series, 2, 300), test, peers=others)
        found[f"{name}: 30 clusters, --group"] = Case(partial(_clusters, 2), test)
    found["indep: normal, n = 1500"] = Case(partial(_pair, PAIRS["normal"], 1500), kerneltest.indep)
    found["indep: shuffled translations, n = 1000, --resamples 99"] = Case(_shuffled_text, kerneltest.indep, 300)
    for shape in ("linear", "2 sin(4z)", "five columns", "categorical"):
        others = {} if shape == "categorical" else {"causal-learn": peers.causal_learn}
        found[f"indep --given: {shape}, n = 300"] = Case(partial(_given, shape, 300), kerneltest.indep, peers=others)
    for shape, n, repeats in (
        ("a rule on 2 of 2", 1000, 1000),
        ("a rule on 2 of 10", 1000, 300),
        ("z₁z₂ + sin(2z₃)", 500, 1000),
        ("levels of two rows", 45_000, 300),
    ):
        found[f"indep --given: {shape}, n = {n:,}"] = Case(partial(_given, shape, n), kerneltest.indep, repeats)
    found["indep: two series with one straight trend, n = 200"] = Case(
        lambda rng: plain(*(np.linspace(0, 4, 200) + rng.standard_normal((2, 200))), rows="series"), kerneltest.indep
    )
    for label, show in TRENDS.items():
        found[f"indep: two series, {label}, n = 30,000"] = Case(partial(_trending, show, 30_000), kerneltest.indep, 300)
        found[f"fsic: two series, {label}, n = 3000"] = Case(partial(_trending, show, 3000), kerneltest.fsic)
    for name, test in (("indep", kerneltest.indep), ("fsic", kerneltest.fsic)):
        for n, repeats in ((300, 1000), (15_000, 300)):
            found[f"{name}: two series, random walks, n = {n:,}"] = Case(
                lambda rng, n=n: plain(*rng.standard_normal((2, n)).cumsum(axis=1), rows="series"), test, repeats
            )
    for label, step, n, repeats in (("a number", 0, 500, 300), ("about 30 values", 0.25, 2000, 1000)):
        found[f"indep --given: three series with trends, given {label}, n = {n}"] = Case(
            partial(_confounded_in_time, step, n), kerneltest.indep, repeats
        )
    found["indep: two 3% flags of 400 whole clusters, --group"] = Case(_flagged_clusters, kerneltest.indep)
    for spec, draw in FAMILIES.items():
        family = spec.partition("(")[0]
        found[f"gof: {family}, fixed, n = 300"] = Case(partial(_sample, draw, 300, spec), kerneltest.gof)
        found[f"gof: {family}, fitted, n = 500"] = Case(partial(_sample, draw, 500, family), kerneltest.gof)
    found["gof: gmm(k=3), fitted, n = 500"] = Case(partial(_mixture, 3, 1, 500), kerneltest.gof, 300)
    found["gof: gmm(k=5) of two columns, fitted, n = 1000"] = Case(partial(_mixture, 5, 2, 1000), kerneltest.gof, 300)
    found["gof: scipy:zipf(a=1.2), fixed, n = 300"] = Case(
        partial(_sample, lambda rng, n: rng.zipf(1.2, n), 300, "scipy:zipf(a=1.2)"), kerneltest.gof
    )
    for spec in ("normal(mean=1,sd=2)", "gamma(shape=2,rate=1)"):
        family = spec.partition("(")[0]
        found[f"gof: {family}, fitted, n = 50"] = Case(partial(_sample, FAMILIES[spec], 50, family), kerneltest.gof)
    for spec in ("normal(mean=1,sd=2)", "exponential(rate=1)"):
        family = spec.partition("(")[0]
        draw = lambda rng, n, spec=spec: FAMILIES[spec](rng, n).round(1)  # noqa: E731
        found[f"gof: {family}, fitted, rounded to 0.1, n = 500"] = Case(
            partial(_sample, draw, 500, family), kerneltest.gof
        )
    found["gof: categorical, fixed, n = 100"] = Case(
        lambda rng: plain(rng.choice(list("abc"), 100, p=[0.7, 0.25, 0.05]), "categorical(a=0.7,b=0.25,c=0.05)"),
        kerneltest.gof,
    )
    for spec in ("normal(mean=1,sd=2)", "gamma(shape=2,rate=1)", "negbinom(mean=3,size=2)", "uniform(low=0,high=1)"):
        family = spec.partition("(")[0]
        found[f"gof: {family}, fitted, n = 5000"] = Case(partial(_sample, FAMILIES[spec], 5000, family), kerneltest.gof)
        found[f"gof: {family}, saved from 200 rows, n = 2000"] = Case(
            partial(_saved, FAMILIES[spec], family), kerneltest.gof
        )
    found["gof: two normal columns, saved from 200 rows, n = 2000"] = Case(
        partial(_saved, lambda rng, n: rng.standard_normal((n, 2)), "normal"), kerneltest.gof, 300
    )
    for model in ("normal(mean=@mean,sd=@sd)", "normal(mean=@mean)", "poisson(mean=@mean)"):
        found[f"gof: {model}, n = 300"] = Case(partial(_forecast, model), kerneltest.gof)
    found["gof: normal(mean=@mean), --given, n = 300"] = Case(
        partial(_forecast, "normal(mean=@mean)", given="sd"), kerneltest.gof
    )
    for kind in (
        "1% to half units",
        "converted and rounded again",
        "1% filled with the mean",
        "three significant digits",
    ):
        found[f"gof: normal, fitted, whole units, {kind}, n = 1000".replace("whole units, three", "three")] = Case(
            partial(_uneven, kind, 1000), kerneltest.gof
        )
    for count, width in ((2, 1), (3, 1), (4, 1), (4, 5)):
        name = f"gof: {count} Metropolis chains of 500, {width} parameter" + "s" * (width > 1)
        found[name] = Case(partial(_chains, count, width), kerneltest.gof, 1000 if width == 1 else 300)
    found["gof: 31 normal columns, by their score, n = 500"] = Case(
        lambda rng: plain(x := rng.standard_normal((500, 31)), score=-x), kerneltest.gof, 300
    )
    found["gof: AR(0.9) chain, n = 500"] = Case(partial(_chain, autoregressive), kerneltest.gof)
    found["gof: Metropolis chain, n = 500"] = Case(partial(_chain, metropolis), kerneltest.gof)
    for label, sizes in (("all independent", (1, 1, 1)), ("x, y dependent", (2, 1)), ("a 2|2 split", (2, 2))):
        found[f"interaction: {label}, n = 100"] = Case(partial(_split, sizes), kerneltest.interaction)
    found["interaction: AR(0.9) series, n = 100"] = Case(partial(_series, 3, 100), kerneltest.interaction)
    found["interaction: 30 clusters, --group"] = Case(partial(_clusters, 3), kerneltest.interaction)
    for label, sizes in (("300 and 300", (300, 300)), ("1000 and 20", (1000, 20))):
        found[f"drift: three columns, {label} rows"] = Case(
            lambda rng, sizes=sizes: plain(*(rng.standard_normal((size, 3)) for size in sizes)),
            kerneltest.drift,
        )
    found["drift: mixed kinds with gaps"] = Case(
        lambda rng: plain(_mixed_table(rng, 300), _mixed_table(rng, 200)), kerneltest.drift
    )
    found["drift: 15 and 15 days, --group"] = Case(
        lambda rng: plain(_days(rng, 0, 15), _days(rng, 15, 15), group="day"),
        kerneltest.drift,
        peers={"hyppo": lambda old, new: peers.hyppo_mmd(old["value"], new["value"])},
    )
    for label, factors in (("0.1", (0.1, 0.1)), ("0.1 to 10", (0.1, 10)), ("10", (10, 10))):
        found[f"drift: 35 days and one {label} times their size, --group"] = Case(
            partial(_new_day, factors), kerneltest.drift
        )
    for label, draw in (
        ("lognormal (σ = 2)", lambda rng: rng.lognormal(0, 2, (2, 500))),
        ("Pareto(1)", lambda rng: rng.pareto(1, (2, 500))),
    ):
        found[f"drift: {label}, 500 and 500 rows"] = Case(lambda rng, draw=draw: plain(*draw(rng)), kerneltest.drift)
    found["indep --given: three AR(0.9) series, n = 150"] = Case(
        lambda rng: plain(*(autoregressive(rng, 150) for _ in range(3))), kerneltest.indep
    )
    found["scan: any of 190 pairs, n = 50"] = Case(
        lambda rng: plain(rng.standard_normal((50, 20))), kerneltest.scan, 300
    )
    found["scan: any of 435 pairs, n = 300"] = Case(
        lambda rng: plain(rng.standard_normal((300, 30))), kerneltest.scan, 300
    )
    found["drift: 20 related columns, 1000 and 1000 rows"] = Case(
        lambda rng: plain(*(rng.standard_normal((2, 1000, 20)) + rng.standard_normal((2, 1000, 1)))),
        kerneltest.drift,
        300,
    )
    for label, continuous in (("four segments", False), ("a score", True)):
        found[f"drift --given: a changed mix of {label}, 2000 a side"] = Case(
            lambda rng, continuous=continuous: plain(*changed_mix(rng, 0, continuous), given="segment"),
            kerneltest.drift,
            300,
        )
    found["indep: two Gram matrices, n = 1200"] = Case(_grams, kerneltest.indep, 300)
    found["check: any of 20 checks, n = 50"] = Case(lambda rng: plain(rng.standard_normal((50, 21))), _gate)
    for slow in ("scipy:rayleigh, fitted, n = 500", "gmm, fitted, n = 500", "negbinom, saved from 200 rows, n = 2000"):
        found[f"gof: {slow}"] = replace(found[f"gof: {slow}"], repeats=300)
    return found


CASES = cases()


def trial(name, peer, number):
    case = CASES[name]
    values, keywords = case.draw(harness.generator(name, number))
    if peer:
        return case.peers[peer](*values)
    result = case.test(*values, **keywords)
    return min(each.pvalue_adjusted for each in result) if isinstance(result, kerneltest.Results) else result.pvalue


def main():
    options = harness.parser(__doc__, "1000, or 300 for slow rows; peers get 100").parse_args()
    harness.heading("True null", "Datasets", "At 0.05", "At 0.01", "Peers at 0.05")
    with harness.pool(options) as workers:
        for name in harness.chosen(CASES, options):
            if "translations" in name and not options.text:
                continue
            count = options.repeats or CASES[name].repeats
            pvalues = harness.repeat(workers, trial, count, name, None)
            others = [
                f"{peer} {np.mean(harness.repeat(workers, trial, min(count, 100), name, peer) <= 0.05):.2f}"
                for peer in ({} if options.no_peers else CASES[name].peers)
            ]
            harness.row(
                name,
                count,
                f"{np.mean(pvalues <= 0.05):.3f}",
                f"{np.mean(pvalues <= 0.01):.3f}",
                ", ".join(others),
            )


if __name__ == "__main__":
    main()
