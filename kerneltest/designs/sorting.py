"""The columns that a file is sorted by. A cell is a run of rows that agree on the sort keys found so far."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from kerneltest.data.columns import CATEGORY, Array, Column
from kerneltest.designs.clues import FEW_LEVELS, is_time, level_count
from kerneltest.features.scaling import rank_fractions


def sorted_within(column: Column, cells: Array) -> bool:
    """Whether the column is sorted inside the cells, and changes in at least one. `cells` has each row's cell.

    A number is sorted if it never falls or never rises, and a label if each level is in one run.
    """
    present = ~column.missing()
    values, cells = column.values[present], cells[present]
    steps = np.diff(values)[np.diff(cells) == 0]
    changes = np.count_nonzero(steps)
    if column.kind == CATEGORY or len(np.unique(values)) <= 2:
        in_order = len(np.unique(np.column_stack([cells, values]), axis=0)) == changes + len(np.unique(cells))
    else:
        in_order = (steps >= 0).all() or (steps <= 0).all()
    # A rare value or two can stand first or last by chance.
    return bool(changes and in_order and np.count_nonzero(values != np.median(values)) >= 3)


def _is_row_counter(column: Column, cells: Array) -> bool:
    """Whether the column only numbers the rows: it never repeats in a cell, and has equal steps or an id's name."""
    steps = np.diff(column.values)[np.diff(cells) == 0]
    named_id = re.search(r"(?i:(^|[\W_])id)$|Id$", column.name)
    return bool(steps.all() and (np.ptp(steps) < 1e-6 * abs(steps[0]) or named_id))


def split_cells(cells: Array, column: Column) -> Array:
    """Return each row's cell once the cells are also cut wherever the column changes."""
    values = np.nan_to_num(column.values, nan=np.inf)
    return np.append(0, np.cumsum((np.diff(cells) != 0) | (values[1:] != values[:-1])))


@dataclass(frozen=True)
class SortKeys:
    """The columns that a file is sorted by."""

    # Each is sorted inside the cells of those before it. Labels with few levels come first, and then numbers.
    names: list[str]
    # These keys are the numbers that are sorted inside the labels' cells.
    numbers: list[str]
    # This has each row's cell, by the labels alone.
    cells: Array
    # These are the first number's ranks, scaled to run from -1 to 1.
    ranks: Array

    def removed_from(self, features: Array) -> Array:
        """Return the features less each cell's mean, or less its polynomial in the sorted number if there is one."""
        cuts = np.flatnonzero(np.diff(self.cells)) + 1
        residuals = []
        for cell, ranks in zip(np.split(features, cuts), np.split(self.ranks, cuts)):
            # The degree grows by one for every eight rows, but less in a short table, where it would absorb a series.
            degree = int(np.clip(min(len(self.cells) // 8 - 3, len(cell) // 8 + 2), 2, 10)) if self.numbers else 0
            basis = legendre.legvander(ranks, degree)
            residuals.append(cell - basis @ np.linalg.lstsq(basis, cell, rcond=1e-10)[0])
        return np.vstack(residuals)


def sort_keys(columns: Sequence[Column], rows: int, time: str) -> SortKeys:
    """Return the sort keys of so many rows, from the coarsest to the finest. No time counts but the one named."""
    levels = {column.name: level_count(column) for column in columns}
    labels: list[str] = []
    cells = np.zeros(rows, int)
    while True:
        in_order = sorted(
            (column for column in columns if sorted_within(column, cells)),
            key=lambda column: levels[column.name],
        )
        if not in_order or levels[in_order[0].name] > FEW_LEVELS:
            break
        finer = split_cells(cells, in_order[0])
        # Cells of under five rows would absorb any series.
        if 5 * (finer[-1] + 1) > len(cells):
            break
        labels.append(in_order[0].name)
        cells = finer
    numbers = [
        column
        for column in in_order
        if column.numeric and (column.name == time or not (is_time(column) or _is_row_counter(column, cells)))
    ]
    if not numbers:
        return SortKeys(labels, [], cells, np.zeros(len(cells)))
    # A file sorted by one number may have its ties sorted by another.
    ties = split_cells(cells, numbers[0])
    names = [column.name for column in numbers]
    tie_breakers = [
        column.name
        for column in columns
        if column.numeric and len(ties) - ties[-1] > 20 and sorted_within(column, ties)
    ]
    ranks = 2 * rank_fractions(np.nan_to_num(numbers[0].values, nan=np.inf)) - 1
    return SortKeys(list(dict.fromkeys(labels + names + tie_breakers)), names, cells, ranks)
