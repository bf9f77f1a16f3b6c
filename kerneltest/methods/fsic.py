"""The linear-time independence test that also says where the dependence is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerneltest.core.columns import EMBEDDING, Array, Column, Rows
from kerneltest.core.dataset import Dataset, lottery
from kerneltest.core.nulls import evidence
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.points import Points, scores_from_ranks, squared_distances
from kerneltest.core.pvalues import Decision
from kerneltest.core.serial import KeyRanges, plainly_serial
from kerneltest.core.space import Space, fingerprint
from kerneltest.core.sums import Problem
from kerneltest.core.views import Side
from kerneltest.errors import InputError
from kerneltest.methods.indep import Sides, plotted_rows
from kerneltest.methods.locations import Probe, optimised_probes, random_probe
from kerneltest.methods.nfsic import Nfsic, with_products
from kerneltest.methods.outcome import conclude, named, settle
from kerneltest.options import Options
from kerneltest.result import Result

MOST_TRAINING_ROWS = 8000
_FEWEST_ROWS = 5
_SERIES_STRETCHES = 2
_SHOWN_COLUMNS = 4


@dataclass(frozen=True)
class _Geometry:
    space: Space
    # One column is searched on its ranks, where a narrow location has as many rows in a tail as in the middle.
    on_ranks: bool
    # A small table's points with its sorted row positions, as scaling thousands of columns is the main cost.
    known: tuple[Array, Points] | None = None

    @classmethod
    def fit(cls, data: Dataset, names: Sequence[str], options: Options) -> "_Geometry":
        space = Space.fit(data, names, options)
        geometry = cls(space, space.ranked and len(names) == 1)
        if not data.whole:
            return geometry
        rows = data.sample.take(np.argsort(data.sample.position)) if options.time else data.sample
        return replace(geometry, known=(rows.position, geometry.points(rows)))

    def arrange(self, points: Points) -> Points:
        return points.as_ranks() if self.on_ranks else points

    def points(self, rows: Rows) -> Points:
        if self.known:
            positions, points = self.known
            whole = np.array_equal(positions, rows.position)
            return points if whole else points.take(np.searchsorted(positions, rows.position))
        return self.arrange(self.space.points(rows))


@dataclass(frozen=True)
class _Probed:
    """Kernel values at the locations, standardised on the rows to be tested."""

    geometry: _Geometry
    probe: Probe
    mean: Array
    spread: Array
    table: Array | None = None

    @classmethod
    def fit(cls, geometry: _Geometry, probe: Probe, sample: Rows) -> "_Probed":
        values = probe(geometry.points(sample))
        # A location that no tested row comes near says nothing.
        spread = values.std(axis=0)
        probed = cls(geometry, probe, values.mean(axis=0), np.where(spread > 1e-9, spread, 1.0))
        if not geometry.space.coded:
            return probed
        return replace(probed, table=probed.features(geometry.arrange(geometry.space.level_points())))

    def features(self, points: Points) -> Array:
        standardised = (self.probe(points) - self.mean) / self.spread
        return with_products(standardised.astype(points.numeric.dtype))

    def __call__(self, rows: Rows) -> Side:
        if self.table is not None:
            return Side([self.table], self.geometry.space.levels(rows))
        return Side([self.features(self.geometry.points(rows))])


@dataclass(frozen=True)
class _Listed:
    positions: Array

    def __call__(self, rows: Rows) -> Array:
        return ~np.isin(rows.position, self.positions)


@dataclass(frozen=True)
class _OtherUnits:
    units: KeyRanges
    training: Array

    def __call__(self, rows: Rows) -> Array:
        return ~self.training[self.units(rows)]


def _split(data: Dataset, mode: str, options: Options) -> tuple[Rows, Dataset]:
    """Training rows, and the rest. Rows that depend on each other stay on one side, or the test would leak."""
    sample, rng = data.sample, np.random.default_rng([options.seed, 7])
    held_out: _Listed | _OtherUnits
    if mode == "independent":
        count = min(
            round(options.train_fraction * len(sample) / (1 if data.whole else data.fraction)),
            MOST_TRAINING_ROWS,
        )
        order = rng.permutation(len(sample)) if data.whole else np.argsort(lottery(sample.position, options.seed + 1))
        held_out = _Listed(sample.position[order[:count]])
    else:
        units = KeyRanges.fit(sample)
        count = len(units.starts) + 1
        place = np.arange(count) * _SERIES_STRETCHES % count if mode == "series" else rng.permutation(count)
        held_out = _OtherUnits(units, place < options.train_fraction * count)
    training, rest = sample.take(~held_out(sample)), data.where(held_out)
    if min(len(training), len(rest.sample)) < _FEWEST_ROWS:
        raise InputError(
            f"fsic needs at least {_FEWEST_ROWS} rows each to train and to test, and has {len(training)} and "
            f"{len(rest.sample)}. Change --train-fraction, or use --no-optimize or indep."
        )
    return training.take(slice(None, None, -(-len(training) // MOST_TRAINING_ROWS))), rest


def _looks_serial(points: Points, rng: np.random.Generator) -> bool:
    return plainly_serial(random_probe(points, 8, rng)(points)) or plainly_serial(_first_columns(points))


def _first_columns(points: Points) -> Array:
    commonest = [codes == np.bincount(codes + 1).argmax() - 1 for codes in points.codes.T[:4]]
    return np.column_stack([np.zeros(len(points)), points.numeric[:, :3], *commonest])


@dataclass(frozen=True)
class _Run:
    sides: list[_Probed]
    pairing: Pairing
    tested: Dataset


def fsic(data: Dataset, x: Sequence[str], y: Sequence[str], options: Options) -> Result:
    """Null: x is independent of y. NFSIC (Jitkrittum et al., 2017), tested on rows that the training never saw."""
    geometries = [_Geometry.fit(data, names, options) for names in (x, y)]
    seeds = [[options.seed, fingerprint(data.sample, names)] for names in (x, y)]
    serial = options.row_mode == "auto" and all(
        _looks_serial(geometry.points(data.sample), np.random.default_rng(seed))
        for geometry, seed in zip(geometries, seeds)
    )
    runs: dict[str, _Run] = {}

    def decide(mode: str) -> Decision:
        training, tested = (data.sample, data) if options.no_optimize else _split(data, mode, options)
        points = [geometry.points(training) for geometry in geometries]
        rngs = [np.random.default_rng(seed) for seed in seeds]
        if options.no_optimize:
            probes = [random_probe(own, options.locations, rng) for own, rng in zip(points, rngs)]
        else:
            probes = optimised_probes(points, options.locations, rngs)
        sides = [_Probed.fit(geometry, probe, tested.sample) for geometry, probe in zip(geometries, probes)]
        problem = Problem(0, 1, [(0, 0)], np.ones(1), Nfsic(options.locations))
        (pairing,) = measure(tested, Sides(sides), [problem], options, serial=[mode == "series"])
        runs[mode] = _Run(sides, pairing, tested)
        return evidence(pairing, mode, options).decide(options.alpha)

    outcome = settle(decide, serial, options)
    run = runs[outcome.mode]
    locations = _describe_locations(run, data.sample)
    statistic = run.pairing.statistic
    assert isinstance(statistic, Nfsic)
    return conclude(
        data,
        options,
        outcome,
        method="nfsic-med" if options.no_optimize else "nfsic-opt",
        hypothesis=f"{named(x)} is independent of {named(y)}",
        effect=_effect(run.pairing, options.locations),
        settings={
            "kernel": "gaussian",
            "bandwidths": {"x": run.sides[0].probe.bandwidth, "y": run.sides[1].probe.bandwidth},
            "locations": options.locations,
            "regulariser": statistic.regulariser,
            "train_rows": data.n - run.pairing.n,
            "test_rows": run.pairing.n,
        },
        details={"locations": locations},
        picture=_picture(run, data.sample) if options.plot else None,
    )


def _correlations(pairing: Pairing, count: int) -> Array:
    spreads = np.sqrt(pairing.x.variances[0][:count] * pairing.y.variances[0][:count])
    return pairing.cross[0][:count] / np.where(spreads > 0, spreads, np.inf)


def _effect(pairing: Pairing, count: int) -> float:
    """The largest squared correlation at a location, less its mean under independence."""
    return float(np.clip((np.max(_correlations(pairing, count) ** 2) * (pairing.n - 1) - 1) / (pairing.n - 2), 0, 1))


def _in_data_units(side: _Probed, sample: Rows) -> dict[str, Column]:
    """Each location as a row of the table; kinds that cannot move take the nearest row's value."""
    space, points = side.geometry.space, side.probe.points
    nearest = sample.take(squared_distances(side.geometry.points(sample), points).argmin(axis=0))
    columns = {name: nearest[name] for name in space.names}
    numeric, axis = scores_from_ranks(points.numeric) if side.geometry.on_ranks else points.numeric, 0
    for name, scaler in space.numeric.items():
        if columns[name].kind != EMBEDDING:
            columns[name] = replace(columns[name], values=scaler.restore(numeric[:, axis].astype(float)))
        axis += columns[name].values[0].size
    for codes, name in zip(points.codes.T, space.categories):
        columns[name] = replace(columns[name], values=codes)
    return columns


def _describe_locations(run: _Run, sample: Rows) -> list[dict[str, Any]]:
    count = len(run.sides[0].probe.points)
    places = [_in_data_units(side, sample) for side in run.sides]
    locations = []
    for index, correlation in enumerate(_correlations(run.pairing, count)):
        x, y = ({name: column.shown(column.values[index]) for name, column in own.items()} for own in places)
        telling = [_telling_columns(side, index) for side in run.sides]
        where = ", ".join(f"{name} = {_brief(own[name])}" for own, names in zip((x, y), telling) for name in names)
        direction = "more" if correlation >= 0 else "less"
        locations.append(
            {
                "x": x,
                "y": y,
                "sign": 1 if correlation >= 0 else -1,
                "strength": abs(correlation),
                "z": correlation * np.sqrt(run.pairing.n - 1),
                "place": where,
                "summary": f"rows near {where} are {direction} frequent than independence predicts",
            }
        )
    return sorted(locations, key=lambda location: -location["strength"])


def _telling_columns(side: _Probed, index: int) -> list[str]:
    """Of many columns, those in which a location lies furthest from the middle."""
    space, numeric = side.geometry.space, side.probe.points.numeric[index]
    if len(space.names) <= _SHOWN_COLUMNS or len(numeric) != len(space.numeric):
        return space.names[:_SHOWN_COLUMNS]
    furthest = [space.names[axis] for axis in np.argsort(-np.abs(numeric))]
    return [*space.categories, *furthest, *space.texts][:_SHOWN_COLUMNS]


def _brief(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def _picture(run: _Run, sample: Rows) -> dict[str, Any]:
    """The witness over one column of each side, with the others held at the strongest location."""
    strengths = _correlations(run.pairing, len(run.sides[0].probe.points))
    strongest, rows = int(np.argmax(np.abs(strengths))), run.tested.sample
    axes, responses = [], []
    for side in run.sides:
        places = _in_data_units(side, sample)
        name = _telling_columns(side, strongest)[0]
        column = rows[name]
        if column.numeric:
            low, high = np.quantile(column.values, [0.002, 0.998])
            grid = np.linspace(low, high, 80)
        else:
            grid = np.unique(column.values)[:30] if column.labels else column.values[:1]
        held = {key: replace(own, values=own.values[[strongest] * len(grid)]) for key, own in places.items()}
        line = replace(side.geometry, known=None).points(
            Rows(held | {name: replace(column, values=grid)}, np.arange(len(grid)))
        )
        values = Probe(line, side.probe.bandwidth)(side.geometry.points(rows))
        responses.append(values - values.mean(axis=0))
        shown = replace(column, values=column.values[plotted_rows(len(rows))])
        axes.append({"column": shown, "grid": grid, "locations": places[name].values})
    return {"axes": axes, "witness": responses[1].T @ responses[0] / len(rows), "strengths": strengths}
