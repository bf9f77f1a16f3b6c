"""What `fsic` reports beside its verdict: the locations, in the data's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import numpy as np

from kerneltest.data.columns import EMBEDDING, Array, Column, Rows
from kerneltest.features.encoder import Encoder
from kerneltest.features.lowrank import Landmarks
from kerneltest.features.points import Points, scores_from_ranks, squared_distances
from kerneltest.methods.outcome import plotted_rows
from kerneltest.result import Details

# As many as fit in a line of the table.
_SHOWN_COLUMNS = 4


class Location(TypedDict):
    x: dict[str, float | str]
    y: dict[str, float | str]
    sign: int
    strength: float
    z: float
    place: str
    summary: str


class FsicDetails(Details):
    locations: list[Location]


@dataclass(frozen=True)
class LocationPicture:
    """The witness over one column of x and one of y, with the others held at the strongest location."""

    columns: Sequence[Column]
    grids: Sequence[Array]
    places: Sequence[Array]
    witness: Array
    strengths: Array


@dataclass(frozen=True)
class Placed:
    """One variable's locations, as points and as rows of the table."""

    encoder: Encoder
    locations: Landmarks
    # The sample's.
    points: Points
    rows: Rows

    @classmethod
    def of(cls, encoder: Encoder, locations: Landmarks, points: Points, sample: Rows) -> Self:
        """Kinds that cannot move take the nearest row's value."""
        coordinates, numeric, axis = encoder.coordinates, locations.points.numeric, 0
        nearest = sample.take(squared_distances(points, locations.points).argmin(axis=0))
        columns = {name: nearest[name] for name in coordinates.names}
        numeric = scores_from_ranks(numeric) if encoder.scales[0].on_ranks else numeric
        for name, scaler in coordinates.numeric.items():
            if columns[name].kind != EMBEDDING:
                columns[name] = replace(columns[name], values=scaler.restore(numeric[:, axis].astype(float)))
            axis += columns[name].values[0].size
        for codes, name in zip(locations.points.codes.T, coordinates.categories):
            columns[name] = replace(columns[name], values=codes)
        return cls(encoder, locations, points, Rows(columns, nearest.position))

    def telling_columns(self, index: int) -> list[str]:
        """Of many columns, those in which a location lies furthest from the middle."""
        coordinates, numeric = self.encoder.coordinates, self.locations.points.numeric[index]
        names = coordinates.names
        if len(names) <= _SHOWN_COLUMNS or len(numeric) != len(coordinates.numeric):
            return names[:_SHOWN_COLUMNS]
        furthest = [names[axis] for axis in np.argsort(-np.abs(numeric))]
        return [*coordinates.categories, *furthest, *coordinates.texts][:_SHOWN_COLUMNS]


def describe_locations(variables: Sequence[Placed], correlations: Array, n: int) -> list[Location]:
    locations = []
    for index, correlation in enumerate(correlations):
        x, y = ({name: own.shown(own.values[index]) for name, own in each.rows.columns.items()} for each in variables)
        shown = x | y
        where = ", ".join(
            f"{name} = {_brief(shown[name])}" for each in variables for name in each.telling_columns(index)
        )
        sign, direction = (1, "more") if correlation >= 0 else (-1, "less")
        summary = f"rows near {where} are {direction} frequent than independence predicts"
        z = correlation * np.sqrt(n - 1)
        locations.append(Location(x=x, y=y, sign=sign, strength=abs(correlation), z=z, place=where, summary=summary))
    return sorted(locations, key=lambda location: -location["strength"])


def _brief(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"


def location_picture(variables: Sequence[Placed], strengths: Array, sample: Rows) -> LocationPicture:
    strongest, axes = int(np.argmax(np.abs(strengths))), []
    for each in variables:
        column = sample[each.telling_columns(strongest)[0]]
        if column.numeric:
            grid = np.linspace(np.quantile(column.values, 0.002), np.quantile(column.values, 0.998), 80)
        else:
            grid = np.unique(column.values)[:30] if column.labels else column.values[:1]
        held = each.rows.take(np.full(len(grid), strongest))
        line = each.encoder.coordinates.points(Rows(held.columns | {column.name: replace(column, values=grid)}, grid))
        line = line.as_ranks() if each.encoder.scales[0].on_ranks else line
        values = each.locations.kernel.gram(each.points.single_precision(), line)
        shown = replace(column, values=column.values[plotted_rows(len(sample))])
        axes.append((shown, grid, each.rows[column.name].values, values - values.mean(axis=0)))
    columns, grids, marks, (x, y) = zip(*axes)
    return LocationPicture(columns, grids, marks, y.T @ x / len(sample), strengths)
