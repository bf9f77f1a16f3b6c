"""The columns that say how a table's rows relate, and the internal columns that a design reads them from."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, KEY, PLACE, UNIT, Array, Column, Rows
from kerneltest.data.dataset import Dataset, in_order
from kerneltest.designs.clues import is_globe
from kerneltest.designs.seasons import step_of
from kerneltest.designs.tiles import Tiles
from kerneltest.support.errors import InputError, quoted

# To compare two tables, or a table and a model, a map is cut into this many tiles. Each is taken for a cluster.
_COMPARED_TILES = 25


def _with_looked_up(positions: Array, columns: Sequence[Column], rows: Rows) -> Rows:
    """Return the rows with more columns, whose values are known at these sorted positions.

    A row at another position takes a time between those around it, and the label before it.
    """
    index = np.maximum(np.searchsorted(positions, rows.position, "right") - 1, 0)
    added = {
        column.name: replace(
            column,
            values=np.interp(rows.position, positions, column.values) if column.numeric else column.values[index],
        )
        for column in columns
    }
    return Rows(rows.columns | added, rows.position)


def _with_tiles(tiles: Tiles, rows: Rows) -> Rows:
    return Rows(rows.columns | {KEY: Column(KEY, CLUSTER, tiles(rows))}, rows.position)


def _not_among(positions: Array, rows: Rows) -> Array:
    return ~np.isin(rows.position, positions)


def _positions(rows: Rows) -> list[Array]:
    return [rows.position]


def _labels(name: str, column: Column) -> Column:
    """Return a column of labels as numbers that are the same in every table."""
    if column.kind != CATEGORY:
        return Column(name, CLUSTER, column.values)
    return Column(name, CLUSTER, np.array([zlib.crc32(label.encode()) for label in column.labels])[column.values])


def _times(column: Column, finer: Sequence[Column]) -> Column:
    """Return the times, with those that are tied spread over their step by a finer column, as a year is by months."""
    times = column.values
    for part in finer:
        low, span = part.values.min(), np.ptp(part.values) + step_of(part.values)
        times = times + step_of(times) * (part.values - low) / span
    return replace(column, name=KEY, values=times)


def _untied(times: Column, positions: Array) -> Column:
    """Return the rows' places in the file if every time has equally many rows, as years have months.

    The times must be in order. Dates stay as they are, since they give the seasons.
    """
    counts = np.unique(times.values, return_counts=True)[1][1:-1]
    if times.kind == DATE or (len(counts) and (np.ptp(counts) or counts[0] == 1)):
        return times
    return replace(times, values=positions * np.sign(times.values[-1] - times.values[0]))


def _places(columns: Sequence[Column], on_a_sphere: bool) -> Column:
    """Return the places as points. Degrees of longitude and latitude become points on a sphere."""
    points = np.column_stack([column.values for column in columns])
    if on_a_sphere and (order := is_globe(columns)):
        longitude, latitude = np.radians(points[:, order]).T
        vectors = np.column_stack([np.cos(longitude), np.sin(longitude), np.tan(latitude)]) * np.cos(latitude)[:, None]
        # The first two coordinates are those in which the places spread most, as tiles are cut along them.
        centred = vectors - vectors.mean(axis=0)
        points = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    return Column(PLACE, EMBEDDING, points)


@dataclass(frozen=True)
class Layout:
    """The names of the columns that hold the rows' times, units and places. With a unit and a time, it is a panel."""

    # A time may take two columns, such as a year and a month.
    time: tuple[str, ...] = ()
    unit: str = ""
    place: tuple[str, ...] = ()
    # Whether the rows of a series are out of their time's order.
    shuffled: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.time, *filter(None, [self.unit]), *self.place]

    def described(self) -> dict[str, Sequence[str]]:
        """Return the columns by the options that would name them."""
        named = {"time": ",".join(self.time), "group": self.unit, "place": list(self.place)}
        return {option: names for option, names in named.items() if names}

    def attached(self, data: Dataset, on_a_sphere: bool = True) -> Dataset:
        """Return the table with the internal columns for these, and without the rows that lack one of them."""
        # --time and --group alone have been read with the tested columns.
        has_key = KEY in data.sample.columns
        names = [name for name in self.names if not (has_key and name in (self.time or [self.unit]))]
        if not names:
            return data
        # A single column that is in order is known well enough from the sample.
        everywhere = not data.whole and bool(self.place or self.shuffled or (self.unit and self.time))
        positions = np.sort(np.concatenate(data.sum(_positions, "Reading")) if everywhere else data.sample.position)
        found = {column.name: column for column in data.other_columns(positions, names)}
        for name in names:
            if name not in found or not (name == self.unit or found[name].numeric):
                needed = "labels that rows share" if name == self.unit else "numbers"
                raise InputError(f"column {quoted(name)} cannot say how the rows relate, as it holds no {needed}.")
        missing = np.any([column.missing() for column in found.values()], axis=0)
        if missing.all():
            raise InputError(f"no row has a value in {' and '.join(map(quoted, names))}.")
        rows = Rows(found, positions).take(~missing)
        columns = [_places([rows[name] for name in self.place], on_a_sphere)] if self.place else []
        if self.time and not has_key:
            times = _times(rows[self.time[0]], [rows[name] for name in self.time[1:]])
            columns.append(times if self.unit else _untied(times, rows.position))
        if self.unit in found:
            columns.append(_labels(UNIT if self.time else KEY, rows[self.unit]))
        if missing.any() and (self.place or self.unit):
            kept = data.where(partial(_not_among, positions[missing]))
            data = replace(kept, n_dropped=data.n_dropped + data.n - kept.n)
        data = data.changed(partial(_with_looked_up, rows.position, columns))
        # Shifts need the sample in time order, as it is under --time. A panel may be tested as a series too.
        return replace(data, sample=in_order(data.sample)) if self.shuffled or (self.unit and self.time) else data

    def as_clusters(self, tables: Sequence[Dataset]) -> list[Dataset]:
        """Return the tables with a key that is each row's unit, or its tile of the map."""
        if not self.place:
            return [Layout(unit=self.unit).attached(table) for table in tables]
        placed = [self.attached(table, on_a_sphere=False) for table in tables]
        tiles = Tiles.fit(max((table.sample for table in placed), key=len), _COMPARED_TILES)
        return [table.changed(partial(_with_tiles, tiles)) for table in placed]
