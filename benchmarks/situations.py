"""Whole situations drawn from a seed: the command, the table's size and kinds, and how its rows relate.

Each column is a standard normal latent variable, shown as some kind of value. The null holds by construction, unless
a gross effect is planted: one that anybody would see in a plot of the table.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import kerneltest

COMMANDS = {
    "indep": 18,
    "given": 11,
    "fsic": 8,
    "interaction": 8,
    "drift": 24,
    "drift given": 9,
    "gof": 10,
    "scan": 8,
    "scan given": 4,
}
# Sizes at which the package changes its method or its storage.
THRESHOLDS = (100, 300, 500, 1000, 2000, 4000, 4096, 5000, 20_000)
NUMBERS = ("normal", "skewed", "heavy tails", "rounded", "counts", "mostly zero")
KINDS = (*NUMBERS, "flag", "few labels", "many labels", "date", "text")
FAMILIES = {
    "normal": (stats.norm(3, 2), "mean=3,sd=2"),
    "t": (stats.t(4), "df=4,loc=0,scale=1"),
    "laplace": (stats.laplace(), "loc=0,scale=1"),
    "logistic": (stats.logistic(), "loc=0,scale=1"),
    "lognormal": (stats.lognorm(0.8), "mu=0,sigma=0.8"),
    "gamma": (stats.gamma(2), "shape=2,rate=1"),
    "exponential": (stats.expon(), "rate=1"),
    "beta": (stats.beta(2, 3), "a=2,b=3"),
    "weibull": (stats.weibull_min(1.5), "shape=1.5,scale=1"),
    "gumbel": (stats.gumbel_r(), "loc=0,scale=1"),
    "poisson": (stats.poisson(6), "mean=6"),
    "negbinom": (stats.nbinom(4, 0.3), "n=4,p=0.3"),
}


@dataclass
class Situation:
    # The slices that it belongs to.
    tags: dict
    run: partial


class Layout:
    """How the rows relate. With under 20 clusters, or 20 stretches of a series, not even a gross effect shows."""

    def __init__(self, rng, n, choices):
        self.rng, self.n, self.keywords = rng, n, {}
        self.name = rng.choice(choices) if n >= 100 and rng.random() < 0.45 else "independent"
        if self.name == "clusters":
            count = int(log_uniform(rng, 20, min(n / 3, 3000)))
            sizes = rng.lognormal(0, rng.uniform(0, 1.3), count)
            self.group = np.append(np.arange(count), rng.choice(count, n - count, p=sizes / sizes.sum()))
            self.group = np.sort(self.group) if rng.random() < 0.5 else rng.permutation(self.group)
            self.alike, self.keywords = rng.uniform(0, 0.7), {"group": "cluster"}
        elif self.name == "panel":
            self.times = int(log_uniform(rng, 4, min(n / 5, 2000)))
            self.alike, self.common = min(rng.uniform(0.3, 0.95), 1 - 30 / n), rng.uniform(0, 1)
            self.keywords = [{}, {"group": "unit", "time": "year"}][rng.integers(2)]
        elif self.name == "map":
            self.places, self.reach = rng.uniform(-20, 20, (n, 2)), log_uniform(rng, max(1, 120 / n**0.5), 30)
            self.alike, self.keywords = rng.uniform(0.4, 0.95), [{}, {"place": "lon,lat"}][rng.integers(2)]
        elif self.name in ("series", "trend", "season"):
            self.alike = min(rng.uniform(0.3, 0.98), 1 - 30 / n)
            self.keywords = [{}, {"rows": "series"}, {"time": "day"}][rng.integers(3)]

    def latent(self, count):
        noise = self.rng.standard_normal((self.n, count))
        if self.name == "clusters":
            effects = self.rng.standard_normal((self.group.max() + 1, count))[self.group]
            return np.sqrt(self.alike) * effects + np.sqrt(1 - self.alike) * noise
        if self.name == "map":
            # Random waves of many lengths make a rough field.
            waves = self.rng.standard_normal((count, 2, 60)) / np.abs(self.rng.standard_normal((count, 1, 60)))
            phases = self.rng.uniform(0, 2 * np.pi, (count, 60))
            fields = [np.cos(self.places @ each / self.reach + phase).sum(axis=1) for each, phase in zip(waves, phases)]
            return np.sqrt(self.alike) * stats.zscore(np.transpose(fields)) + np.sqrt(1 - self.alike) * noise
        if self.name in ("series", "trend", "season", "panel"):
            noise[0] /= np.sqrt(1 - self.alike**2)
            noise = signal.lfilter([np.sqrt(1 - self.alike**2)], [1, -self.alike], noise, axis=0)
        if self.name == "panel":
            unit, time = np.divmod(np.arange(self.n), self.times)
            levels = self.rng.standard_normal((unit[-1] + 1, count))
            common = self.common * np.linspace(-1.5, 1.5, self.times)[time, None]
            return stats.zscore(noise + 0.7 * levels[unit] + common)
        if self.name == "season":
            return stats.zscore(
                noise + np.outer(np.sin(np.arange(self.n) * np.pi / 12), self.rng.uniform(0.3, 2, count))
            )
        return noise

    def table(self, columns):
        table = pd.DataFrame(columns)
        if self.name == "trend":
            for name in table.select_dtypes(float):
                table[name] += table[name].std() * self.rng.uniform(1, 8) * np.linspace(0, 1, self.n)
        if self.name == "sorted":
            table = table.sort_values(table.columns[0], ignore_index=True, kind="stable")
        if self.name == "clusters":
            table["cluster"] = self.group
        if self.name == "map":
            table[["lon", "lat"]] = self.places
        if self.name == "panel":
            unit, time = np.divmod(np.arange(self.n), self.times)
            table = table.assign(unit=np.char.add("u", unit.astype(str)), year=1900 + time)
            return table.sort_values("year", kind="stable", ignore_index=True) if self.rng.random() < 0.5 else table
        if "time" in self.keywords or (self.name == "season" and not self.keywords):
            table["day"] = pd.date_range("2020", periods=self.n, freq="h")
        return table


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(max(low, high))))


def draw_rows(rng, most):
    luck = rng.random()
    if luck < 0.25:
        return int(rng.choice([size for size in THRESHOLDS if size < most]) + rng.integers(-2, 3))
    return int(log_uniform(rng, 20, min(most, 1000) if luck < 0.8 else most))


def draw_width(rng, n, most=60):
    """Mostly few columns. A wide table has at least five rows for each, and a bounded number of cells."""
    return 1 if rng.random() < 0.5 else int(log_uniform(rng, 1, min(most, n / 5, 600_000 / n) + 1))


def draw_kind(rng, n, kinds=KINDS):
    """Its name, and the function from latent values to it."""
    kind = rng.choice([kind for kind in kinds if kind != "text" or n <= 2000])
    unit, offset = log_uniform(rng, 1e-3, 1e3), rng.choice([0, 100])
    shape, rare = rng.uniform(0.5, 2), special.ndtri(1 - log_uniform(rng, min(15 / n, 0.5), 0.5))
    count = rng.integers(2, 5) if kind == "few labels" else int(log_uniform(rng, 3, n / 6))
    cuts = special.ndtri(np.cumsum(rng.dirichlet(np.full(count, 5 * shape)))[:-1])
    gaps = rng.uniform(0, 0.2) * (n >= 50 and rng.random() < 0.2)
    show = {
        "normal": lambda z: unit * (z + offset),
        "skewed": lambda z: unit * np.exp(shape * z),
        "heavy tails": lambda z: unit * np.tan(np.pi * (special.ndtr(z.clip(-7, 7)) - 0.5)),
        "rounded": lambda z: unit * np.round(2 * shape * z + offset),
        "counts": lambda z: np.floor(np.exp(0.7 * z + shape)),
        "mostly zero": lambda z: np.where(z > rare, unit * np.exp(z), 0),
        "flag": lambda z: z > rare,
        "date": lambda z: np.datetime64("2020-01-01") + (200 * z).astype("timedelta64[D]"),
        "text": lambda z: [
            " ".join(f"w{w:x}{w % 7}" for w in (3 * v + 40 + rng.normal(size=8)).astype(int)) for v in z
        ],
    }.get(kind, lambda z: np.char.add("k", np.searchsorted(cuts, z).astype(str)))
    return kind, lambda z, gappy=True: pd.Series(show(z)).mask(rng.random(len(z)) < gaps * gappy)


def variable(rng, latent, stem, kinds=KINDS):
    """The first column's kind, and the columns. Only the first has gaps, so most rows stay complete."""
    later = [kind for kind in kinds if kind != "text"]
    drawn = [draw_kind(rng, len(latent), later if index else kinds) for index in range(latent.shape[1])]
    return drawn[0][0], {f"{stem}{i}": show(latent[:, i], not i) for i, (_, show) in enumerate(drawn)}


def related(rng, latent):
    """Columns of one variable depend on each other, which no null forbids."""
    shared = rng.uniform(0, 0.7)
    return np.column_stack([latent[:, :1], np.sqrt(shared) * latent[:, :1] + np.sqrt(1 - shared) * latent[:, 1:]])


def following(cause, latent):
    return 0.98 * cause + 0.2 * latent


def random_tree(rng, z, depth):
    if not depth:
        return np.full(len(z), rng.standard_normal())
    left = z[:, rng.integers(z.shape[1])] < rng.uniform(-0.8, 0.8)
    return np.where(left, random_tree(rng, z, depth - 1), random_tree(rng, z, depth - 1))


def random_network(rng, z):
    used = z[:, rng.permutation(z.shape[1])[: rng.integers(1, 5)]]
    hidden = used @ rng.standard_normal((used.shape[1], 6)) * rng.uniform(1, 2) / np.sqrt(used.shape[1])
    return np.tanh(hidden + rng.standard_normal(6)) @ rng.standard_normal(6)


def _independence(test, count, rng, n, planted):
    # Half of the rows train fsic, and three splits must all be rejected in an interaction.
    n = n if test is kerneltest.indep else max(n, 60)
    layout = Layout(rng, n, ["clusters", "clusters", "series", "series", "trend", "sorted", "season", "panel", "map"])
    kinds = ("normal", "skewed") if layout.name == "trend" else KINDS
    cause, columns, names = layout.latent(1), {}, []
    for stem in "xyzw"[:count]:
        latent = related(rng, layout.latent(draw_width(rng, n, 60 // count)))
        # Under the null of an interaction, all but one variable may depend on each other.
        joins = planted or (count > 2 and stem != "x" and rng.random() < 0.7)
        kind, own = variable(rng, following(cause, latent) if joins else latent, stem, kinds)
        columns, names = columns | own, [*names, list(own)]
    return layout, kind, len(columns), partial(test, *names, data=layout.table(columns))


def _confounded(rng, z, most_levels):
    """The confounder's kind, its values, and the columns that it is a function of."""
    kind = rng.choice(["tree", "network", "tree and network", "levels"])
    parts = [random_tree(rng, z, rng.integers(1, 4))] * ("tree" in kind) + [random_network(rng, z)] * (
        "network" in kind
    )
    given = {f"z{i}": np.exp(own) if rng.random() < 0.25 else own for i, own in enumerate(z.T)}
    if kind == "levels":
        level = np.searchsorted(np.sort(rng.choice(z[:, 0], int(log_uniform(rng, 2, most_levels)))), z[:, 0])
        parts, given = [rng.standard_normal(len(z) + 1)[level]], {"z0": pd.Categorical(level)}
    return kind, rng.uniform(0.3, 2) * sum(part / (part.std() or 1) for part in parts), given


def _given(rng, n, planted):
    n = max(n, 40)
    layout = Layout(rng, n, ["clusters", "series", "panel", "map"])
    kind, confounder, given = _confounded(rng, layout.latent(draw_width(rng, n / 4, 12)), n / 3)
    x, y = layout.latent(2).T
    x, y = confounder + x, confounder + (following(x, y) if planted else y)
    shows = [lambda v: v, lambda v: v, lambda v: np.exp(v.clip(max=600) / 2), np.round, lambda v: v > np.median(v)]
    # A flag that the confounder all but fixes leaves a handful of rows to differ in, and no gross effect.
    shows = shows[:-1] if planted and n < 100 * (1 + confounder.var()) else shows
    columns = {name: shows[rng.integers(len(shows))](own) for name, own in (("x", x), ("y", y))} | given
    return layout, kind, len(columns), partial(kerneltest.indep, "x", "y", list(given), data=layout.table(columns))


def _drift(rng, n, planted):
    n = max(n, 30)
    layout = Layout(rng, n, ["clusters", "series"])
    # From a batch of ten rows, or a tenth of a series, to one as large as the reference.
    size = int(log_uniform(rng, n / 10 if layout.name == "series" else max(10, n / 200), n / 2))
    current = np.arange(n) >= n - size
    if layout.name == "clusters":
        # Often one new day, of any size, among days that are much alike.
        count = layout.group.max() + 1
        new = 1 if count > 30 and rng.random() < 0.6 else int(log_uniform(rng, 3, count / 2))
        size = int(np.clip(new * n / count * log_uniform(rng, 0.1, 10), max(10, new), n / 2))
        layout.group = np.append(layout.group[: n - size], count + np.arange(size) % new)
        layout.alike, current = layout.alike * rng.random() ** 2, layout.group >= count
    latent = related(rng, layout.latent(draw_width(rng, n)))
    kinds = [kind for kind in KINDS if kind != "date"]
    if latent.shape[1] > 1 and size >= 300 and layout.name == "independent" and rng.random() < 0.6:
        # A close relation, which the effect breaks while no column changes.
        kept, kinds = ~(current & planted), NUMBERS[:5]
        latent[kept, 1] = following(latent[kept, 0], rng.standard_normal(kept.sum()))
    else:
        latent[current, : max(1, latent.shape[1] // 4)] += 4 * planted
    kind, columns = variable(rng, latent, "c", kinds)
    table = layout.table(columns)
    return layout, kind, len(columns), partial(kerneltest.drift, table[~current], table[current], x=list(columns))


def _drift_given(rng, n, planted):
    """The conditioners move by up to a standard deviation, and the other columns follow them."""
    n = max(n, 200)
    layout = Layout(rng, n, ["clusters", "series"])
    current = np.arange(n) >= n - int(log_uniform(rng, max(60, n / (4 if layout.name == "series" else 50)), n / 2))
    if layout.name == "clusters":
        current = layout.group > layout.group.max() / 2
    z = layout.latent(draw_width(rng, n / 40, 5))
    z += np.outer(current, rng.uniform(-1, 1, z.shape[1]) / np.sqrt(z.shape[1]))
    kind, confounder, given = _confounded(rng, z, n / 30)
    noise = related(rng, layout.latent(draw_width(rng, n / 4, 12)))
    noise[current, 0] += 4 * planted
    # Off centre, a column of counts or labels would be constant.
    confounder -= confounder.mean()
    latent = (noise + np.outer(confounder, rng.uniform(-1, 1, noise.shape[1]))) / np.sqrt(1 + confounder.var() / 3)
    _, columns = variable(rng, latent, "c", [*NUMBERS, "few labels"])
    table = layout.table(columns | given)
    run = partial(kerneltest.drift, table[~current], table[current], x=list(columns), given=list(given))
    return layout, kind, len(columns) + len(given), run


def _scan_given(rng, n, planted):
    n = max(n, 100)
    layout = Layout(rng, n, ["clusters", "series"])
    kind, confounder, given = _confounded(rng, layout.latent(draw_width(rng, n / 10, 5)), n / 5)
    noise = layout.latent(rng.integers(2, 7))
    noise[:, 1] = following(noise[:, 0], noise[:, 1]) if planted else noise[:, 1]
    confounder -= confounder.mean()
    _, columns = variable(rng, (noise + confounder[:, None]) / np.sqrt(1 + confounder.var()), "c", NUMBERS[:5])
    table = layout.table(columns | given)
    return layout, kind, len(columns) + len(given), partial(kerneltest.scan, table, list(columns), given=list(given))


def _gof(rng, n, planted):
    n = max(n, 50)
    layout, family = Layout(rng, n, ["clusters", "series", "sorted"]), rng.choice(list(FAMILIES))
    law, parameters = FAMILIES[family]
    latent = layout.latent(draw_width(rng, n / 20, 8) if family == "normal" else 1)
    # Two narrow humps in place of one.
    latent = np.sign(latent) + 0.15 * layout.latent(latent.shape[1]) if planted else latent
    values = law.ppf(special.ndtr(latent.clip(-7, 7)))
    if rng.random() < 0.3 and hasattr(law.dist, "pdf"):
        step = law.std() * log_uniform(rng, 0.003, 0.1)
        values = np.round(values / step) * step
    table = layout.table({f"x{i}": own for i, own in enumerate(values.T)})
    model = f"{family}({parameters})" if rng.random() < 0.4 else family
    return layout, family, latent.shape[1], partial(kerneltest.gof, "x*", model, data=table)


def _scan(rng, n, planted):
    n = max(n, 40)
    layout = Layout(rng, n, ["clusters", "series", "sorted", "season", "panel", "map"])
    latent = layout.latent(int(log_uniform(rng, 2, 25 if layout.name in ("independent", "sorted") else 9)))
    latent[:, 1] = following(latent[:, 0], latent[:, 1]) if planted else latent[:, 1]
    kind, columns = variable(rng, latent, "c")
    return layout, kind, len(columns), partial(kerneltest.scan, layout.table(columns), list(columns))


def situation(seed, planted=False, most_rows=200_000):
    rng = np.random.default_rng([seed, planted])
    command = str(rng.choice(list(COMMANDS), p=np.array(list(COMMANDS.values())) / 100))
    make = {
        "indep": partial(_independence, kerneltest.indep, 2),
        "fsic": partial(_independence, kerneltest.fsic, 2),
        "interaction": partial(_independence, kerneltest.interaction, rng.choice([3, 3, 4])),
        "given": _given,
        "drift": _drift,
        "gof": _gof,
        "scan": _scan,
        "drift given": _drift_given,
        "scan given": _scan_given,
    }[command]
    layout, kind, columns, run = make(rng, draw_rows(rng, most_rows), planted)
    tags = {
        "command": command,
        "rows": next((f"to {size:,}" for size in (100, 1000, 5000, 20_000) if layout.n <= size), "over 20,000"),
        "columns": next((f"to {size}" for size in (3, 12) if columns <= size), "over 12"),
        "kind": str(kind),
        "order": str(layout.name),
    }
    return Situation(tags, partial(run, seed=seed, **layout.keywords))


def outcome(found):
    """The p-value, verdict and null, and whether a segment was named; for a scan, of its most significant pair."""
    result = found.run()
    if isinstance(result, kerneltest.Results):
        pair = min(result, key=lambda each: (each.pvalue_adjusted, each.verdict == "not-rejected"))
        return pair.pvalue_adjusted, pair.verdict, pair.settings["null"], False
    return result.pvalue, result.verdict, result.settings["null"], bool(result.details.get("segments"))
