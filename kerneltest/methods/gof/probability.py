"""Goodness of fit for one column, on the model's own probability scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Moments
from kerneltest.data.streams import stream
from kerneltest.data.units import KeyRanges
from kerneltest.errors import InputError
from kerneltest.methods.gof.column import FittedColumn
from kerneltest.methods.gof.details import Finding
from kerneltest.methods.gof.evidence import Evidence, Outlier
from kerneltest.methods.gof.rows import design_effect
from kerneltest.models.base import Model
from kerneltest.nulls.flips import sign_flips
from kerneltest.nulls.pvalues import Resampled
from kerneltest.nulls.stopping import resample
from kerneltest.progress import track
from kerneltest.settings import MAX_RESAMPLES, NullSettings
from kerneltest.statistics import probability as on_bins
from kerneltest.statistics.norms import SquaredNorm
from kerneltest.statistics.probability import EDGES, HERMITE, LEGENDRE, SHARES, TAIL_WEIGHTED, Projection
from kerneltest.statistics.subtest import Subtest, UnitSums

# Each polynomial direction, up and down: its share of the level, and what it means. Lower orders are the commoner
# faults, and heavy tails are commoner than light ones.
_DIRECTIONS = {
    "location": ((6, "the values lie higher than the model's"), (6, "the values lie lower than the model's")),
    "spread": ((2.2, "the values spread wider than the model's"), (1.3, "the values spread less than the model's")),
    "skew": ((1.3, "the values are more skewed to the right"), (1.3, "the values are more skewed to the left")),
    "tails": ((2.2, "the tails are heavier than the model's"), (0.5, "the tails are lighter than the model's")),
}
_SHAPE, _FINE = "the shape differs from the model's", "the values bunch in places where the model is smooth"
# A direction of which the fit leaves less than this has nothing to add.
_LEFT_BY_FIT = 0.25
# Projection stands in for refitting from this many rows, or so many for each parameter; an irregular fit needs more.
_PROJECTED_ROWS, _ROWS_PER_PARAMETER, _REFITTED_ROWS = 400, 120, 2000
# From this many rows, projection still settles a statistic that is so many times its threshold.
_ROUGH_ROWS, _PLAIN_MISFIT = 50, 4
# A model that fails to fit its own draws this often in a row is hopeless.
_FIT_ATTEMPTS = 20
# Among rows that depend on each other, the most extreme row has a bound of its own, with this share of the level.
_EXTREME_SHARE = 0.1
# A misfit of this size is plain to see in a histogram.
_GROSS_EFFECT = 0.02
# A direction is named if it stands so many standard errors out by itself.
_BORNE_OUT = 2.0


@dataclass(frozen=True)
class _Check:
    kind: str
    weight: float
    summary: str
    statistic: Callable[[Array], Array]


@dataclass
class Tally:
    """Counts in the bins, for each unit, and the row that lies furthest out."""

    moments: Moments
    outlier: Outlier

    def __iadd__(self, other: "Tally") -> "Tally":
        self.moments += other.moments
        self.outlier += other.outlier
        return self

    @cached_property
    def counts(self) -> Array:
        return self.moments.by_unit("counts").sum(axis=0)


def _tally(column: FittedColumn, units: KeyRanges | None, rows: Rows) -> Tally:
    moments, places = Moments(), column.places(rows)
    for unit, own in moments.each_unit(units(rows) if units else np.zeros(len(rows), np.int8)):
        moments.add(("counts", unit), column.counts(rows.take(own), places[own]))
    chances = 2 * np.minimum(places, 1 - places)
    far = rows.take(outer := np.flatnonzero(chances <= max(chances.min(), 1e-15)))
    heights = column.tested.at(far).log_density(column.values(far)[:, None])
    return Tally(moments, Outlier.among(far, [column.name], chances[outer], heights))


def tally(data: Dataset, column: FittedColumn, by_unit: bool) -> Tally:
    return data.sum(partial(_tally, column.without_rows(), KeyRanges.fit(data.sample) if by_unit else None), "Counting")


def _checks(column: FittedColumn) -> list[_Check]:
    cells = [_Check("shares", 2, "some values are commoner than the model has them", on_bins.deviance)]
    if column.tested.labels:
        return cells
    return [
        *(
            _Check(kind, weight, summary, on_bins.along(sign * feature))
            for (kind, both), feature in zip(_DIRECTIONS.items(), HERMITE.T)
            for sign, (weight, summary) in zip((1, -1), both)
            if column.projection.kept(feature[:, None]) > _LEFT_BY_FIT
        ),
        _Check("shape", 0.8, _SHAPE, on_bins.anderson_darling),
        _Check("shape", 2, _SHAPE, on_bins.likelihood_ratios),
        _Check("shape", 0.5, _SHAPE, on_bins.squared_mean(on_bins.waves(7))),
        *(
            cells
            if column.atoms is not None
            else (_Check("bunching", 0.3, _FINE, on_bins.squared_mean(on_bins.waves(count))) for count in (20, 60))
        ),
        _Check("extreme", 0.5, "", on_bins.furthest),
    ]


@dataclass(frozen=True)
class _Simulator:
    """Counts in the bins, of datasets for which the model is right."""

    column: FittedColumn
    n: int

    def _refit(self, model: Model, size: int, rng: np.random.Generator) -> tuple[Model, Array, tuple[Array, Array]]:
        column = self.column
        model = model.at(column.rows.take(np.arange(size) * len(column.rows) // size)) if model.per_row else model
        for _ in range(_FIT_ATTEMPTS):
            x = model.sample(rng, size)[:, 0]
            cells = column.rounding.cells_for(x) if column.coarse or model.discrete else (x, x)
            try:
                return column.refitted(model, x, cells, rng).widened(size), x, cells
            except (InputError, np.linalg.LinAlgError):
                # The data could be fitted, so only datasets that can be are comparable with it.
                continue
        raise InputError(f"{model.name} cannot be fitted reliably to so few rows. Fix some parameters, or add rows.")

    def refitted(self, rng: np.random.Generator) -> Array:
        model, x, (low, high) = self._refit(self.column.tested, self.n, rng)
        if self.column.atoms is not None:
            return self.column.spread_counts(model, *np.unique(x, return_counts=True))
        below = model.cdf(low)
        return on_bins.counted(below if low is high else below + (model.cdf(high) - below) * rng.random(self.n))

    def after_a_saved_fit(self, rng: np.random.Generator) -> Array:
        """A fit to as many rows stands in for the truth, as it lies as far from the saved one."""
        column, saved = self.column, self.column.tested
        assert saved.estimation is not None
        size = min(saved.estimation.rows, _REFITTED_ROWS)
        truth = self._refit(saved.freeing(*saved.estimation.parameters), size, rng)[0]
        shrink = (size / saved.estimation.rows) ** 0.5
        if column.atoms is not None:
            usual, chances = (np.diff(own.cdf(column.atoms)[:-1], prepend=0, append=1) for own in (saved, truth))
        else:
            usual, chances = SHARES, np.diff(self._moved_edges(truth.for_any_rows()), prepend=0, append=1)
        chances = np.maximum(usual + shrink * (chances - usual), 0)
        counts = rng.multinomial(self.n, chances / chances.sum())
        return counts.astype(float) if column.atoms is None else column.spread_counts(saved, column.atoms, counts)

    @cached_property
    def _saved_edges(self) -> tuple[Rows, Array, Array]:
        """Some rows, each with the value at every inner edge of the bins; for a count, also how far into it."""
        column, inner = self.column, EDGES[1:-1]
        some = np.linspace(0, len(column.rows) - 1, 8 if column.tested.per_row else 1).astype(int)
        rows, chances = column.rows.take(np.repeat(some, len(inner))), np.tile(inner, len(some))
        x = (model := column.tested.at(rows)).quantile(chances)
        below, above = model.cdf(x - model.discrete), model.cdf(x)
        return rows, x, np.clip((chances - below) / (above - below + 1e-300), 0, 1)

    def _moved_edges(self, truth: Model) -> Array:
        rows, x, parts = self._saved_edges
        truth = truth.at(rows)
        reached = truth.cdf(x - 1) * (1 - parts) + truth.cdf(x) * parts if truth.discrete else truth.cdf(x)
        return reached.reshape(-1, len(EDGES) - 2).mean(axis=0)


def _effect(column: FittedColumn, counts: Array, design: float) -> float:
    """Anderson and Darling's distance, or for labels the likelihood ratio's, less what chance gives it."""
    if labels := column.tested.labels:
        distance = (on_bins.deviance(counts) - design * len(labels)) / 2
    else:
        distance = on_bins.anderson_darling(counts) - design * column.projection.kept(TAIL_WEIGHTED)
    return float(max(distance, 0) / (max(distance, 0) + counts.sum()))


def _borne_out(counts: Array, design: float) -> set[str]:
    """A wrong location or spread moves the higher polynomials too, so each is read again without the lower ones."""
    sigmas = on_bins.moment_sigmas(counts) / np.sqrt(design)
    return {both[int(own < 0)][1] for both, own in zip(_DIRECTIONS.values(), sigmas) if abs(own) > _BORNE_OUT}


def _findings(
    null: Resampled, named: Sequence[Finding], level: float, gross: bool, borne_out: set[str]
) -> list[Finding]:
    """The strongest of each kind, with a wild row first. One that says how the shape differs replaces a vague one."""
    pvalues, found = null.adjusted(len(named)), dict[str, Finding]()
    for index in (index for index in np.argsort(-null.evidence, kind="stable").tolist() if pvalues[index] <= level):
        kind, summary = named[index]["kind"], named[index]["summary"]
        if kind in _DIRECTIONS and summary not in borne_out:
            kind, summary = "shape", _SHAPE
        found.setdefault(kind, Finding(kind=kind, summary=summary, pvalue=pvalues[index]))
    # A gross misfit shows at the finest scales too.
    vague = {"shape", "shares", "bunching"} - (set() if gross else {*list(found)[:1]} - {"shape"})
    telling = sorted(
        (own for kind, own in found.items() if kind not in vague), key=lambda own: gross or own["kind"] != "extreme"
    )
    return (telling or list(found.values()))[:3]


def _on_independent_rows(column: FittedColumn, found: Tally, null: NullSettings, most_refits: int) -> Resampled:
    checks, model, n = _checks(column), column.tested, round(found.counts.sum())
    simulator = _Simulator(column, n)
    # Tables of one size would otherwise all meet the same draws, and share that seed's luck.
    mark = [round(part.sum() + 0.01) for part in np.array_split(found.counts, 4)]

    def statistics(counts: Array) -> Array:
        projected = column.projection(counts)
        return np.column_stack([own.statistic(counts if own.kind == "extreme" else projected) for own in checks])

    def projected(numbers: range) -> Array:
        rng = stream(null.seed, "counts", *mark, numbers.start)
        return np.vstack(
            [
                statistics(column.drawn_counts(rng, n, len(numbers[at : at + 5000])))
                for at in range(0, len(numbers), 5000)
            ]
        )

    def one_by_one(simulate: Callable[[np.random.Generator], Array], numbers: range) -> Array:
        streams = (stream(null.seed, "simulation", *mark, own) for own in track(numbers, "Simulating", len(numbers)))
        return statistics(np.array(list(map(simulate, streams))))

    observed, weights = statistics(found.counts[None])[0], np.array([check.weight for check in checks])
    blank = Resampled(
        observed, np.empty((0, len(checks))), weights / weights.sum(), 1e-7 * (1 + np.abs(observed)), "simulation"
    )
    if model.estimation and model.estimation.parameters:
        return resample(replace(blank, name="refit-simulation"), partial(one_by_one, simulator.after_a_saved_fit), null)
    if not model.free:
        return resample(blank, projected, null)
    regular = model.at(column.rows).regular(column.values(column.rows)[:, None])
    if n > _REFITTED_ROWS or (regular and n >= max(_PROJECTED_ROWS, _ROWS_PER_PARAMETER * model.parameter_count)):
        return resample(replace(blank, name="projected-simulation"), projected, null)
    chance = on_bins.anderson_darling(column.projection(column.drawn_counts(stream(null.seed, "pilot"), n, 100))).max()
    if n >= _ROUGH_ROWS and on_bins.anderson_darling(column.projection(found.counts)) > _PLAIN_MISFIT * chance:
        return resample(replace(blank, name="projected-simulation"), projected, null)
    return resample(replace(blank, name="refit-simulation"), partial(one_by_one, simulator.refitted), null, most_refits)


def _on_units(column: FittedColumn, found: Tally, null: NullSettings) -> tuple[Resampled, list[Finding]]:
    """Sign flips need bounded features."""
    counts, model = found.moments.by_unit("counts"), column.tested
    rows, total = counts.sum(axis=1), found.counts.sum()
    scales = [
        (both[0][0] + both[1][0], feature[:, None], kind, both[bool(found.counts @ feature < 0)][1])
        for (kind, both), feature in zip(_DIRECTIONS.items(), LEGENDRE.T)
        if column.projection.kept(feature[:, None]) > _LEFT_BY_FIT and not model.labels
    ]
    scales += [
        (3, TAIL_WEIGHTED, "shape", _SHAPE),
        (1.5, on_bins.waves(20), "bunching", _SHAPE if model.discrete else _FINE),
    ]
    parts = [(column.projection(counts) @ own[1])[:, :, None] / total for own in scales]
    noise = []
    if model.estimation and model.estimation.parameters:
        directions = Projection.of(column.scores_by_bin(model.freeing(*model.estimation.parameters))).directions
        noise = [(directions.T * SHARES) @ own[1] / np.sqrt(model.estimation.rows) for own in scales]
    observed = np.array([np.sum(part.sum(axis=0) ** 2) for part in parts])
    weights = np.array([own[0] for own in scales])
    test = Subtest(
        n=round(total),
        statistic=SquaredNorm(),
        observed=observed,
        tolerance=1e-9 * observed + 1e-20,
        weights=weights / weights.sum(),
        noise=noise,
        sum_units=lambda: UnitSums(parts, rows),
    )
    # The fit takes a degree of freedom from the units, as their mean would.
    inflation = 1 / max(1 - rows @ rows / total**2, 0.5) if model.free else 1
    return sign_flips(test, null, inflation), [Finding(kind=own[2], summary=own[3], pvalue=1.0) for own in scales]


def judge_column(
    column: FittedColumn, found: Tally, null: NullSettings, share: float, most_refits: int = MAX_RESAMPLES
) -> list[Evidence]:
    """With this share of the level between them."""
    n, model, more = round(found.counts.sum()), column.tested, []
    if null.rows == "independent" and null.null != "bootstrap":
        settings, design = replace(null, alpha=null.alpha * share), 1.0
        resampled = _on_independent_rows(column, found, settings, most_refits)
        named = [
            found.outlier.finding(1)
            if own.kind == "extreme"
            else Finding(kind=own.kind, summary=own.summary, pvalue=1.0)
            for own in _checks(column)
        ]
    else:
        design = design_effect(column.places(column.rows)[:, None], column.rows, null)
        fit_rows = model.estimation.rows if model.estimation else n / design if model.free else np.inf
        if not model.labels:
            more = [found.outlier.bound(n, fit_rows, share * _EXTREME_SHARE, null.alpha)]
            share *= 1 - _EXTREME_SHARE
        settings = replace(null, alpha=null.alpha * share)
        resampled, named = _on_units(column, found, settings)
    decision, effect = resampled.decide(settings.alpha), _effect(column, found.counts, design)
    findings = _findings(resampled, named, settings.alpha, effect > _GROSS_EFFECT, _borne_out(found.counts, design))
    if (
        column.atoms is not None
        and len(np.unique(column.values(column.rows))) <= model.parameter_count + 1 >= len(column.atoms)
        and model.free
    ):
        cause = "the model has a parameter for every value, so it fits any such data"
        decision, findings = replace(decision, pvalue=1.0, doubt=f"{cause}. Fix its parameters."), []
    wild = any(own["kind"] == "extreme" for own in findings)
    return [Evidence(decision, share, max(effect, found.outlier.effect(n) * wild), findings, main=True), *more]
