"""A variable seen at several scales, each view a feature matrix built from that variable alone."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerneltest.core.columns import Array, Rows
from kerneltest.core.dataset import SAMPLE_ROWS, Dataset
from kerneltest.core.features import EXACT, FeatureMap, fit_features
from kerneltest.core.kernels import Linear, make_kernel
from kerneltest.core.points import Lens, Points, QuadraticLens
from kerneltest.core.space import MAX_LEVELS, POOL_ROWS, Pool, Space, fingerprint
from kerneltest.core.text import TextKernel, text_kernels
from kerneltest.errors import InputError
from kerneltest.options import Options

# A role is a fraction of the median distance, or one of these.
TREND = "trend"  # the linear kernel, which is the limit of a wide bandwidth
CURVE = "curve"  # the quadratic kernel: U shapes, changing spread, products of two columns
SHAPE = "shape"  # the median kernel's strongest directions with equal weights, so bends count as much as slopes
Role = float | str
# Up to this many rows a Gram matrix is cheap, so the rank is not capped.
DENSE_ROWS = 500
_FINE_ROWS = 100  # a scale that splits the data into more cells than this has too few rows in each
_CURVE_COLUMNS = 12
_TEXT_CHARACTERS = 1_000_000  # turned into vectors at a time


@dataclass(frozen=True)
class Side:
    """Views of a block of rows. With codes, the views have a line for each level instead of each row."""

    views: list[Array]
    codes: Array | None = None

    def rows(self, view: int) -> Array:
        return self.views[view] if self.codes is None else self.views[view].take(self.codes, axis=0)

    def all_rows(self) -> list[Array]:
        return [self.rows(view) for view in range(len(self.views))]


@dataclass(frozen=True)
class View:
    features: FeatureMap
    label: str
    bandwidth: float | None = None
    on_ranks: bool = False
    text_kernel: TextKernel | None = None

    def describe(self) -> dict[str, Any]:
        width = {"bandwidth": self.bandwidth} if self.bandwidth else {}
        return {
            "kernel": self.label,
            **width,
            "rank": len(self.features.offset),
            "error": self.features.error,
        }


@dataclass(frozen=True)
class Variable:
    space: Space
    views: list[View]
    roles: dict[Role, int]
    # Features of each level, for a variable whose rows are looked up.
    table: list[Array] | None = None
    # The features of a small table's rows, as the factorisation left them.
    fitted: tuple[Rows, Side] | None = None

    def __call__(self, rows: Rows) -> Side:
        if self.fitted and self.fitted[0] is rows:
            return self.fitted[1]
        if self.table is not None:
            return Side(self.table, self.space.levels(rows))
        volume = sum(len(text) for name in self.space.texts for text in rows[name].values)
        if volume > _TEXT_CHARACTERS and len(rows) > 1:
            halves = [self(rows.take(half)) for half in (slice(len(rows) // 2), slice(len(rows) // 2, None))]
            return Side([np.vstack(parts) for parts in zip(*(half.views for half in halves))])
        points = self.space.points(rows)
        bulk = self.fitted is None and self.space.ranked
        return Side(_apply(self.views, self.space, rows, points.single_precision() if bulk else points))

    def only(self, roles: Sequence[Role]) -> "Variable":
        """Without the views that these roles do not use."""
        kept = sorted({self.roles[role] for role in roles})
        side = self.fitted and (
            self.fitted[0],
            Side([self.fitted[1].views[v] for v in kept], self.fitted[1].codes),
        )
        return Variable(
            self.space,
            [self.views[view] for view in kept],
            {role: kept.index(self.roles[role]) for role in roles},
            self.table and [self.table[view] for view in kept],
            side,
        )


def _apply(views: Sequence[View], space: Space, rows: Rows, points: Points) -> list[Array]:
    ranks = points.as_ranks() if any(view.on_ranks for view in views) else points
    features = []
    for view in views:
        seen = ranks if view.on_ranks else points
        if view.text_kernel and view.text_kernel != space.text_kernel:
            seen = replace(space, text_kernel=view.text_kernel).points(rows)
        features.append(view.features(seen))
    return features


def check_exact_size(n: int) -> None:
    needed = 4 * 8 * n**2
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**33
    most = min(SAMPLE_ROWS, int((0.6 * memory / 32) ** 0.5))
    if n > most:
        raise InputError(
            f"--exact on {n:,} rows needs about {needed / 1e9:,.0f} GB; it takes at most {most:,} rows here. "
            "Leave it out: the default uses every row in little memory."
        )


class _Builder:
    """Fits one variable's views."""

    def __init__(self, data: Dataset, space: Space, options: Options, most: int | None) -> None:
        self.data, self.space, self.options, self.most = data, space, options, most
        self.seed = [options.seed, fingerprint(data.sample, space.names)]
        size = data.n + POOL_ROWS if options.exact else POOL_ROWS
        self.pool = Pool.draw(data.sample, space, np.random.default_rng(self.seed), size)
        self.points = self.pool_points = space.points(self.pool.rows)
        self.weights = self.pool.weights
        self.looked_up = space.coded and (not data.whole or self.pool.codes is None)
        if self.looked_up and not data.whole:
            self.points = space.level_points()
            # A level that the sample missed may still be in the table.
            self.weights = np.bincount(space.levels(data.sample), minlength=len(self.points)) + 0.01
        self.views: list[View] = []
        self.pool_features: list[Array] = []

    def limits(self, main: bool) -> tuple[float, int]:
        options, n = self.options, self.data.n
        if options.exact:
            return EXACT, n
        alone = options.bandwidth != "auto"
        tolerance = 5e-5 if alone else 1e-3 if main else 2e-2
        if options.rank or self.most:
            return tolerance, min(rank for rank in (options.rank, self.most) if rank)
        if options.features in ("nystrom", "fourier"):
            return tolerance, 100
        if self.data.whole:
            return tolerance, n if n <= DENSE_ROWS else 512 if alone else 256 if main else 96
        return tolerance, 256 if self.looked_up else 96 if main else 48

    def add(self, lens: Lens, label: str, points: Points, main: bool, **extra: Any) -> int:
        # A linear kernel has finite features, which random waves cannot improve on.
        method = "cholesky" if isinstance(lens.kernel, Linear) else self.options.features
        rng = np.random.default_rng([*self.seed, 1])
        fitted, features = fit_features(lens, points, self.weights, method, *self.limits(main), rng)
        self.views.append(View(fitted, label, lens.bandwidth if lens.kernel.radial else None, **extra))
        self.pool_features.append(features)
        return len(self.views) - 1

    def add_shape(self, floor: float) -> int:
        main = self.views[0]
        variances = main.features.variances
        count = min(int(np.sum(variances > floor * variances[0])), 64, self.data.n // 5)
        if count < 2:
            return 0
        factors = np.sqrt(variances[0] / variances[:count])
        label = f"{main.label}, leading directions"
        self.views.append(replace(main, features=main.features.rescaled(factors), label=label))
        self.pool_features.append(self.pool_features[0][:, :count] * factors)
        return len(self.views) - 1

    def text_roles(self, roles: Sequence[Role]) -> dict[Role, int]:
        for kernel in text_kernels(self.options.text_kernel)[: len(roles)]:
            points = replace(self.space, text_kernel=kernel).points(self.pool.rows) if self.views else self.points
            self.add(Lens(Linear()), str(kernel), points, True, text_kernel=kernel)
        last = len(self.views) - 1
        return {role: 0 if role in (1, SHAPE, CURVE) else min(1, last) if role == TREND else last for role in roles}

    def category_roles(self, roles: Sequence[Role]) -> dict[Role, int]:
        self.add(Lens(Linear()), "0/1", self.points, True)
        shape = self.add_shape(0.01) if SHAPE in roles else 0
        return {role: shape if role == SHAPE else 0 for role in roles}

    def radial_roles(self, roles: Sequence[Role]) -> dict[Role, int]:
        kernel, bandwidth = make_kernel(self.options.kernel), self.options.bandwidth
        if not kernel.radial:
            self.options.refuse(f"with the {kernel} kernel", "bandwidth")
            return dict.fromkeys(roles, self.add(Lens(kernel), str(kernel), self.points, True))
        distances = self.pool.distances(self.pool_points)
        median = self.pool.median(self.pool_points, distances) if isinstance(bandwidth, str) else bandwidth
        found: dict[Role, int] = {1: self.add(Lens(kernel, median), str(kernel), self.points, True)}
        if len(self.points) <= 2:
            return dict.fromkeys(roles, 0)
        if TREND in roles and self.space.numeric:
            found[TREND] = self.add(Lens(Linear()), "linear", self.points, False)
        if CURVE in roles and self.space.numeric and self.points.numeric.shape[1] <= _CURVE_COLUMNS:
            found[CURVE] = self.add(QuadraticLens(Linear()), "quadratic", self.points, False)
        if SHAPE in roles:
            found[SHAPE] = self.add_shape(0.25)
        wider = 0
        for fraction in sorted((role for role in roles if not isinstance(role, str) and role < 1), reverse=True):
            lens = Lens(kernel, median * fraction)
            overlap = np.mean(kernel.profile(distances[:20_000] / lens.bandwidth**2) ** 2)
            if overlap * min(_FINE_ROWS, self.data.n) >= 1:
                # On ranks, fine structure is as visible in the tails as in the middle, with fewer features.
                ranked = self.space.ranked and fraction < 0.5
                points, label = (self.points.as_ranks(), f"{kernel} on ranks") if ranked else (self.points, kernel)
                wider = self.add(lens, str(label), points, False, on_ranks=ranked)
            found[fraction] = wider
        return {role: found.get(role, 0) for role in roles}

    def finish(self, roles: dict[Role, int]) -> Variable:
        variable = Variable(self.space, self.views, roles)
        sample = self.data.sample
        if not self.data.whole:
            return replace(variable, table=self.pool_features) if self.looked_up else variable
        if self.pool.codes is not None:
            side = Side(self.pool_features, self.pool.codes)
            if len(self.points) > min(MAX_LEVELS, len(sample) // 2):
                side = Side([side.rows(view) for view in range(len(self.views))])
        elif self.looked_up:
            side = Side(_apply(self.views, self.space, sample, self.space.level_points()), self.space.levels(sample))
        else:
            side = replace(variable, fitted=(self.pool.rows, Side([])))(sample)
        return replace(variable, fitted=(sample, side))


def fit_variable(
    data: Dataset,
    names: Sequence[str],
    options: Options,
    roles: Sequence[Role],
    most: int | None = None,
    binned: bool = False,
) -> Variable:
    """Views for the roles asked for; roles that the variable cannot tell apart share a view."""
    if options.exact:
        check_exact_size(data.n)
    space = Space.fit(data, names, options, binned)
    builder = _Builder(data, space, options, most)
    wanted = list(dict.fromkeys([1, *roles])) if options.bandwidth == "auto" else [1]
    if len(names) == 1 and space.texts:
        found = builder.text_roles(list(dict.fromkeys([1, *roles])))
    elif len(names) == 1 and space.categories:
        found = builder.category_roles(wanted)
    else:
        found = builder.radial_roles(wanted)
    return builder.finish({role: found.get(role, 0) for role in [1, *roles]})


def view_sets(variables: Sequence[Variable], scales: Mapping[tuple[Role, ...], float]) -> dict[tuple[int, ...], float]:
    """The distinct combinations of views that the scales come to, with weights that sum to 1."""
    weights: dict[tuple[int, ...], float] = {}
    for roles, weight in scales.items():
        views = tuple(variable.roles[role] for variable, role in zip(variables, roles))
        weights[views] = weights.get(views, 0) + weight / sum(scales.values())
    return weights
