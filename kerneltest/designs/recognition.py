"""Recognising a table's design from its own columns.

The columns say once what the table could be: a panel, a series, a map, clusters, or a file that is only sorted. Such a
layout matters to a test only if the tested variables follow it, in that rows which it puts side by side are alike. A
variable is a list of column names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, KEY, Array, Column, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import thread_map
from kerneltest.data.units import group_means
from kerneltest.designs import clues
from kerneltest.designs.autocorrelation import autocorrelation, leading_features, serial_threshold
from kerneltest.designs.layout import Layout
from kerneltest.designs.sorting import SortKeys, sort_keys, sorted_within, split_cells
from kerneltest.designs.trends import SHORT_SERIES, Trend
from kerneltest.support.errors import listing

# This many columns of a wide variable are enough to show a series in it.
_MOST_COLUMNS = 64
# Columns with fewer rows than this are not worth a thread.
_THREADED_ROWS = 5000
# Fewer times than this make no series.
_FEWEST_TIMES = 8
# Among fewer places than this, a field that would mislead a test often goes unseen.
_FEW_PLACES = 100

Variables = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Recognised:
    """The names of the designs that a table may have. With more than one, a test runs under each."""

    designs: tuple[str, ...]
    # With one design, this tells the user what was assumed.
    note: str = ""
    layout: Layout = field(default_factory=Layout)


INDEPENDENT, EITHER = Recognised(("independent",)), Recognised(("independent", "series"))


def _assumption(design: str) -> str:
    return f"The rows were taken for {design}. If they are separate draws, pass --rows independent."


def _of_the_labels(layout: Layout, variables: Variables) -> Recognised | None:
    """Return the design if the units' own labels are tested, which asks whether the units differ."""
    if len(variables) < 2 or not _has(variables, [layout.unit]):
        return None
    return Recognised(("independent",), f"To test {layout.unit} itself, the rows within it were taken for independent.")


def _spaced_columns(variable: Sequence[str]) -> Sequence[str]:
    """Return at most `_MOST_COLUMNS` of a variable's columns, evenly spaced."""
    return variable[:: -(-len(variable) // _MOST_COLUMNS)]


def _has(variables: Variables, names: Sequence[str]) -> bool:
    return any(name in variable for variable in variables for name in names)


@dataclass(frozen=True, eq=False)
class _View:
    """One way to look for likeness between rows: it turns a column's features into a sequence."""

    arrange: Callable[[Array], Array]


def _in_order(order: Array) -> _View:
    return _View(lambda features: features[order])


class OrderReader:
    """Finds the design that one table's columns and order suggest.

    The other columns are read only if one has the name of a time or a coordinate, or the tested ones are serial.
    """

    def __init__(self, data: Dataset) -> None:
        self.data, self._as_stored = data, _View(np.asarray)
        self._features = cache(lambda name: leading_features(data.sample, name))
        self._scores = cache(lambda name, view: autocorrelation(view.arrange(self._features(name))))
        self._trend = cache(lambda name: Trend.fit(self._timed, name, None))

    def read(self, variables: Variables) -> Recognised:
        """Return the designs for a test of these variables.

        Of several variables, two must follow a layout to mislead a test. One that is tested alone needs no partner.
        """
        serial = self._follow(variables, [self._as_stored])
        if not (serial or any(map(clues.may_show_the_design, self.data.names))):
            return INDEPENDENT
        found = self.as_panel(variables) or self._as_series(variables, serial) or self._as_map(variables)
        if found or not serial:
            return found or INDEPENDENT
        if found := self._as_sorted(variables) or self._as_clusters(variables):
            return found
        # A time of a few values is a sort key if that explains the likeness, and otherwise still makes a series.
        return Recognised(("series",), self._series_note) if self._time.time and not self._time.shuffled else EITHER

    def has(self, layout: Layout) -> bool:
        """Whether the table has the columns of a layout that another table showed, with several units in them."""
        enough_units = not layout.unit or (
            layout.unit in self._columns and clues.level_count(self._columns[layout.unit]) > clues.FEW_LEVELS
        )
        return enough_units and all(name in self._columns for name in (*layout.place, *layout.time * layout.shuffled))

    def in_time(self, panel: bool) -> Recognised:
        """Return the design of rows that the user says follow each other, with any time that is in order.

        With `panel`, they may also be a grid of units and times.
        """
        if not any(map(clues.may_show_the_design, self.data.names)):
            return Recognised(("series",))
        time = Layout() if self._time.shuffled else self._time
        return self._named_panel() if panel and self._panel else Recognised(("series",), layout=time)

    def _named_panel(self) -> Recognised:
        assert self._panel
        layout = self._panel[0]
        times = "--time" if KEY in layout.time else " and ".join(layout.time)
        return Recognised(("panel",), _assumption(f"a panel of {layout.unit} by {times}"), layout)

    @property
    def _series_note(self) -> str:
        name = self._time.time[0]
        return _assumption(f"a series by {name}" if self._time.shuffled else f"a series, as {name} is in order")

    def as_panel(self, variables: Variables) -> Recognised | None:
        if not self._panel:
            return None
        layout, views = self._panel
        return _of_the_labels(layout, variables) or (self._named_panel() if self._follow(variables, views) else None)

    def _as_series(self, variables: Variables, serial: bool) -> Recognised | None:
        if not self._time.time:
            return None
        times = clues.codes_of(*(self._columns[name] for name in self._time.time)).max() + 1
        if self._time.shuffled:
            serial = self._follow(variables, [self._by_time])
        # A weekly cycle hardly shows from one row to the next, and a few rows cannot rule out a trend.
        short = len(self.data.sample) == times < SHORT_SERIES
        needed = min(len(variables), 2)
        if times >= _FEWEST_TIMES and (serial or (needed > 1 and (short or self._seasonal(variables) >= needed))):
            return Recognised(("series",), self._series_note, self._time)
        return None

    def _seasonal(self, variables: Variables) -> int:
        """Return how many of the variables follow a season."""
        trends = ([self._trend(name) for name in _spaced_columns(variable)] for variable in variables)
        return sum(any(trend and trend.seasons for trend in variable) for variable in trends)

    def _as_map(self, variables: Variables) -> Recognised | None:
        if not self._map or (len(variables) > 1 and _has(variables, self._map[0].place)):
            return None
        layout, views = self._map
        note = _assumption(f"places on a map, at {' and '.join(layout.place)}")
        # Few places hide a field, so one variable that shows it is then enough.
        tested = [[name for variable in variables for name in variable]] if self.data.n < _FEW_PLACES else variables
        follows = self._follow(variables, views) or self._follow(tested, views)
        return Recognised(("map",), note, layout) if follows else None

    def _as_sorted(self, variables: Variables) -> Recognised | None:
        """Return independent rows if neighbours are alike only because the file is sorted."""
        keys, needed = self._keys, min(len(variables), 2)
        serial = [variable for variable in variables if self._is_serial(variable, needed, self._as_stored)]
        still_serial = [variable for variable in serial if self._stays_serial(variable, needed)]
        # A sort key varies slowly, so it still misleads beside a variable that wanders, or beside another that
        # only ever rises.
        sorted_by = [
            variable for variable in serial if variable not in still_serial and set(variable) & set(keys.names)
        ]
        wanders = any(
            self._scores(name, self._unsorted)[0] > self._threshold(variable, needed)
            for variable in still_serial
            for name in _spaced_columns(variable)
            if name not in keys.names
        )
        monotone = sum(bool(set(variable) & set(keys.numbers)) for variable in sorted_by)
        key_misleads = (sorted_by and wanders) or monotone >= 2
        if keys.names and len(still_serial) < needed and not key_misleads:
            note = f"The rows were taken for independent, as the file is sorted by {listing(keys.names)}."
            return Recognised(("independent",), note)
        return None

    def _as_clusters(self, variables: Variables) -> Recognised | None:
        """Return clusters if a label groups the rows, and the means of its groups are no series."""
        if not self._clusters:
            return None
        layout, means = self._clusters
        clusters = Recognised(("clusters",), _assumption(f"clusters of {layout.unit}"), layout)
        return _of_the_labels(layout, variables) or (None if self._follow(variables, [means]) else clusters)

    def _threshold(self, variable: Sequence[str], needed: int) -> float:
        return serial_threshold(len(self.data.sample), alone=needed == 1 or len(variable) > 1)

    def _follow(self, variables: Variables, views: Sequence[_View]) -> bool:
        """Whether enough of the variables are serial in one of these views to mislead a test."""
        needed = min(len(variables), 2)
        return any(sum(self._is_serial(variable, needed, view) for variable in variables) >= needed for view in views)

    def _is_serial(self, variable: Sequence[str], needed: int, view: _View) -> bool:
        """Whether any of the variable's columns is autocorrelated. `needed` variables must be, to mislead the test."""
        names = variable if needed == 1 else _spaced_columns(variable)
        threshold = self._threshold(variable, needed)
        mapper = thread_map if len(self.data.sample) > _THREADED_ROWS else map
        return any(max(scores) > threshold for scores in mapper(lambda name: self._scores(name, view), names))

    def _stays_serial(self, variable: Sequence[str], needed: int) -> bool:
        """Whether any of the variable's columns is still autocorrelated once the sort keys are removed."""
        names = variable if needed == 1 else _spaced_columns(variable)
        threshold = self._threshold(variable, needed)
        # Removing the sort keys also takes part of a true series, so less is asked of two variables that must agree.
        lowered = threshold - 1 if needed > 1 else threshold
        scores = (self._scores(name, self._unsorted) for name in names if name not in self._keys.names)
        return any(positive > lowered or negative > threshold for positive, negative in scores)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """The table's numbers and categories at the sampled rows, without the internal columns."""
        sample = self.data.sample
        order = np.argsort(sample.position)
        others = Rows({column.name: column for column in self.data.other_columns(sample.position[order])}, order)
        columns = others.take(np.argsort(order)).columns | sample.columns
        return {
            name: column
            for name, column in columns.items()
            if not name.startswith("\0") and (column.numeric or column.kind == CATEGORY)
        }

    @cached_property
    def _panel(self) -> tuple[Layout, list[_View]] | None:
        """The panel's layout, with the rows in order of their units and in order of their times."""
        key = self.data.sample.columns.get(KEY)
        if not (found := clues.panel_among(list(self._columns.values()), self.data.n, key)):
            return None
        unit = clues.codes_of(self._columns[found[0]])
        time = clues.codes_of(*([key] if key else (self._columns[name] for name in found[1])))
        orders = np.lexsort([time, unit]), np.lexsort([unit, time])
        return Layout(found[1], found[0]), list(map(_in_order, orders))

    @cached_property
    def _time(self) -> Layout:
        """The finest time that is in order, with any finer one that counts within it, or else one with a row a step."""
        clocks = [column for column in self._columns.values() if clues.is_time(column)]
        one_cell = np.zeros(len(self.data.sample), int)
        if not (ordered := [column for column in clocks if sorted_within(column, one_cell)]):
            shuffled = (column for column in clocks if clues.has_a_row_a_step(column, self.data.n))
            return next((Layout((column.name,), shuffled=True) for column in shuffled), Layout())
        first = max(ordered, key=clues.level_count)
        cells = split_cells(one_cell, first)
        counting = (each for each in clocks if each is not first and each.kind != DATE and not each.missing().any())
        finer = [each.name for each in counting if sorted_within(each, cells) and clues.level_count(each) <= 366]
        return Layout((first.name, *finer[:1]))

    @cached_property
    def _by_time(self) -> _View:
        return _in_order(np.argsort(self._columns[self._time.time[0]].values))

    @cached_property
    def _timed(self) -> Rows:
        return self._time.attached(self.data).sample

    @cached_property
    def _map(self) -> tuple[Layout, list[_View]] | None:
        """The map's layout, with the rows in an order that keeps near places together."""
        if not (place := clues.places_among(list(self._columns.values()))):
            return None
        from scipy.spatial import KDTree

        order = KDTree(np.nan_to_num(np.column_stack([self._columns[name].values for name in place])), 2).indices
        return Layout(place=place), [_in_order(order)]

    @cached_property
    def _clusters(self) -> tuple[Layout, _View] | None:
        """The clusters' layout, with their means in the order in which they first come."""
        if not (label := next(clues.clusters_among(list(self._columns.values())), None)):
            return None
        _, first, codes = np.unique(label.values, return_index=True, return_inverse=True)
        codes = np.argsort(np.argsort(first))[codes]

        def means(features: Array) -> Array:
            # The sort keys come off first, since clusters often stand in order of a treatment.
            rest = self._keys.removed_from(features) if not self._keys.numbers else features
            return group_means(rest, codes)

        return Layout(unit=label.name), _View(means)

    @cached_property
    def _keys(self) -> SortKeys:
        time = self._time.time[0] if self._time.time else ""
        return sort_keys(list(self._columns.values()), len(self.data.sample), time)

    @cached_property
    def _unsorted(self) -> _View:
        return _View(self._keys.removed_from)
