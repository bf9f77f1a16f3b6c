"""What a table's columns say of its design. A name alone never makes a clock or a map: the values must agree."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, Array, Column, folded
from kerneltest.data.dataset import Dataset

_TIME_WORDS = "year|yr|quarter|month|week|day|date|hour|minute|second|time|timestamp|period|step|draw|iter|iteration"
_TIME_NAME = re.compile(
    rf"(?i:(^|[\W_])({_TIME_WORDS}|epoch|ts|wave|visit)s?($|[\W_\d]))|^t$|_at$|[a-z](Time|Date|Year|At)$"
)
_COORDINATES = _LONGITUDE, _LATITUDE, _EASTING, _NORTHING = [
    re.compile(rf"(.*[ .])?({words})([ .].*)?")
    for words in ("lon|long|lng|longitude", "lat|latitude", "eastings?", "northings?")
]
_FREQUENCY_NAMES = ("freq", "frequency", "count", "counts", "n")
# A clock's times lie on a grid: this share of its steps are whole multiples of the usual one.
_REGULAR_SHARE = 0.8
# A label with more levels than this, each in one run, marks clusters. With fewer, it is a sort key.
FEW_LEVELS = 10
# A panel fills this share of the grid of its units and times, and a shuffled series this share of its steps.
_FILLED_SHARE = 0.5


def may_show_the_design(name: str) -> bool:
    """Whether the name is that of a time or a coordinate, so that the column is worth reading."""
    return bool(_TIME_NAME.search(name) or any(pattern.fullmatch(folded(name)) for pattern in _COORDINATES))


def is_time(column: Column) -> bool:
    """Whether the column holds dates, or numbers on a grid under the name of a time. A measured duration is neither."""
    if column.kind == DATE or not (column.numeric and _TIME_NAME.search(column.name)):
        return column.kind == DATE
    distinct = np.unique(column.values[~column.missing()])
    if len(distinct) < 3 or not (distinct % 1).any():
        return len(distinct) > 1
    steps = np.diff(distinct) / np.median(np.diff(distinct))
    return bool(np.mean((np.abs(steps - steps.round()) < 0.1) & (steps > 0.5)) >= _REGULAR_SHARE)


def has_a_row_a_step(time: Column, rows: int) -> bool:
    """Whether a table of so many rows has one for most steps of this sampled time, and never two."""
    steps = np.diff(np.sort(time.values))
    return bool((steps > 0).all() and rows * steps.min() >= _FILLED_SHARE * steps.sum())


def is_globe(pair: Sequence[Column]) -> list[int]:
    """Return the indices of the longitude and the latitude among two columns, or [] if they are not those."""
    for indices in ([0, 1], [1, 0]):
        named = zip((pair[index] for index in indices), (_LONGITUDE, _LATITUDE), (360, 90))
        if all(
            column.numeric and name.fullmatch(folded(column.name)) and not (np.abs(column.values) > most).any()
            for column, name, most in named
        ):
            return indices
    return []


def _is_grid(x: Column, y: Column) -> bool:
    """Whether the columns are an easting and a northing."""
    return bool(x.numeric and y.numeric and _EASTING.fullmatch(folded(x.name)) and _NORTHING.fullmatch(folded(y.name)))


def places_among(columns: Sequence[Column]) -> tuple[str, ...]:
    """Return the names of the first pair of coordinates that most rows have, or () if there is none."""
    named = [column for column in columns if may_show_the_design(column.name) and column.missing().mean() < 0.1]
    pairs = ((x, y) for x, y in permutations(named, 2) if is_globe([x, y]) == [0, 1] or _is_grid(x, y))
    return next(((x.name, y.name) for x, y in pairs if level_count(x) > FEW_LEVELS), ())


def codes_of(*columns: Column) -> Array:
    """Return a number for each row that follows the order of these columns' values, the first column first."""
    codes = np.zeros(len(columns[0].values), int)
    for column in columns:
        distinct, inverse = np.unique(column.values, return_inverse=True)
        codes = np.unique(codes * len(distinct) + inverse, return_inverse=True)[1]
    return codes


def level_count(column: Column) -> int:
    return len(np.unique(column.values[~column.missing()]))


def _labels(columns: Sequence[Column]) -> Iterator[Column]:
    """Yield the columns that could name units or clusters: categories and whole numbers, without gaps."""
    for column in columns:
        if not (column.missing().any() or is_time(column)) and (
            column.kind == CATEGORY or not (column.values % 1).any()
        ):
            yield column


def panel_among(columns: Sequence[Column], rows: int, key: Column | None) -> tuple[str, tuple[str, ...]] | None:
    """Return the names of a unit and a time that form a grid in a table of so many rows, or None if no columns do.

    `key` is the time, if --time has named one.
    """
    clocks = [key] if key else [column for column in columns if is_time(column) and not column.missing().any()]
    few = [column for column in clocks if level_count(column) <= rows / 2]
    # Of two columns that make one time, the first is the year or the date, and the second counts within it.
    pairs = [(a, b) for a, b in permutations(few, 2) if b.values.max() <= 366 < a.values.min()]
    # Months that are spelt out form a grid with the years too, but are no units.
    labels = (column for column in _labels(columns) if not _TIME_NAME.search(column.name))
    units = [(column, codes_of(column)) for column in labels] if few else []
    for time in [*((column,) for column in few), *pairs]:
        times = codes_of(*time)
        for unit, codes in units:
            cells = (times.max() + 1) * (codes.max() + 1)
            sized = times.max() >= 2 and 0 < codes.max() < rows / 3 and _FILLED_SHARE * cells <= rows <= 1.05 * cells
            if (
                sized
                and rows >= 1.5 * (times.max() + 1)
                and len(np.unique(times * (codes.max() + 1) + codes)) == len(times)
            ):
                return unit.name, tuple(column.name for column in time)
    return None


def clusters_among(columns: Sequence[Column]) -> Iterator[Column]:
    """Yield the labels of many levels that each fill one run, or equally many rows. The coarsest come first."""
    for column in sorted(_labels(columns), key=level_count):
        counts = np.unique(column.values, return_counts=True)[1]
        in_runs = 1 + np.count_nonzero(np.diff(column.values)) == len(counts)
        if FEW_LEVELS < len(counts) <= len(column.values) / 1.5 and (in_runs or not np.ptp(counts)):
            yield column


def frequency_notes(data: Dataset, tested: Sequence[str]) -> list[str]:
    """Return a note if the tested columns are categories, and another looks like the number of cases in each row."""
    names = [name for name in data.names if folded(name) in _FREQUENCY_NAMES]
    if not (names and data.whole and all(data.sample[name].kind == CATEGORY for name in tested if name not in names)):
        return []
    columns = data.other_columns(np.sort(data.sample.position), names)
    counts = [
        each.name for each in columns if each.numeric and (each.values >= 0).all() and not (each.values % 1).any()
    ]
    return [
        f"{name} looks like a frequency. If each row stands for so many, pass --count {name}." for name in counts[:1]
    ]
