"""Exact relations between two columns: one is never above the other, or one determines the other.

A baseline chooses some candidates once, and then counts the rows that break each of them in every batch.
"""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from kerneltest.data.columns import CATEGORY, NUMBER, Array, Column, Rows
from kerneltest.data.streams import stream
from kerneltest.history.pairs import thinned
from kerneltest.history.specs import ColumnSpec, holds_dates, possible_keys

ORDERED, DETERMINES = "ordered", "determines"
# Relations are looked for among this many of the first columns, and at most this many are followed.
_RELATED_COLUMNS, _MOST_RELATIONS = 40, 40
# They are chosen on about seven batches, which outvote a bad one. A thousand rows of each rule out a coincidence.
_SCREENED_BATCHES, _SCREENED_ROWS = 7, 1000
# A relation says something only if this share of the rows would break it once one column is shuffled.
_LEAST_AT_STAKE = 0.1
# Two numbers are close if their gap is under this share of the median gap. An order is taken for a limit if they are
# close in this share of the rows, and in this many. Evenly spread gaps would be close in 5%.
_CLOSE_GAP, _CLOSE_SHARE, _CLOSE_ROWS = 0.1, 0.02, 10


def conflicts(keys: Array, values: Array) -> Array:
    """Return a mask of the rows whose value is not the commonest one among the rows with their key."""
    order = np.lexsort([values, keys])
    keys, values = keys[order], values[order]
    new_key = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    # A run is the rows of one key and one value.
    starts = np.flatnonzero(new_key | np.append(True, values[1:] != values[:-1]))
    lengths, key_of_run = np.diff(starts, append=len(keys)), np.cumsum(new_key)[starts]
    by_length = np.lexsort([-lengths, key_of_run])
    outvoted = np.ones(len(starts), bool)
    outvoted[by_length[np.flatnonzero(np.diff(key_of_run[by_length], prepend=0))]] = False
    mask = np.empty(len(keys), bool)
    mask[order] = np.repeat(outvoted, lengths)
    return mask


def _broken(relation: str, first: Column, second: Column, shuffled: bool = False) -> int:
    """Return the number of rows that break the relation, or that would if the second column were shuffled."""
    both = ~(first.missing() | second.missing())
    x, y = first.values[both], second.values[both]
    if shuffled:
        y = stream(0, "relations").permutation(y)
    return int(np.count_nonzero(x > y if relation == ORDERED else conflicts(x, y)))


def broken_rows(rows: Rows, relations: Sequence[Sequence[str]]) -> list[int]:
    """Return the number of rows that break each relation, which is given as its name and its two columns."""
    return [_broken(relation, rows[first], rows[second]) for relation, first, second in relations]


def _is_a_limit(screened: Sequence[Rows], first: str, second: str) -> bool:
    """Whether one number comes right up to the other. If it only happens to be smaller, its rows thin out before."""
    x, y = (np.concatenate([rows[name].values for rows in screened]) for name in (first, second))
    # The gaps are relative, since two numbers that are both small are close without any limit.
    gaps = ((y - x) / (np.abs(x) + np.abs(y) + 1e-300))[~np.isnan(x + y)]
    close = np.count_nonzero((gaps >= 0) & (gaps <= _CLOSE_GAP * np.median(gaps)))
    return bool(close >= max(_CLOSE_SHARE * len(gaps), _CLOSE_ROWS))


def exact_relations(samples: Sequence[Rows], specs: Mapping[str, ColumnSpec]) -> list[list[str]]:
    """Return the relations that hold in most of a few batches, with those that put the most rows at stake first."""
    screened = [thinned(rows, _SCREENED_ROWS) for rows in samples[:: -max(len(samples) // _SCREENED_BATCHES, 1)]]
    numbers = [name for name, spec in specs.items() if spec["kind"] == NUMBER][:_RELATED_COLUMNS]
    dates = [name for name, spec in specs.items() if holds_dates(spec)][:_RELATED_COLUMNS]
    labels = [name for name, spec in specs.items() if spec["kind"] == CATEGORY][:_RELATED_COLUMNS]
    candidates = [[ORDERED, *pair] for names in (dates, numbers) for pair in permutations(names, 2)]
    keys = possible_keys(specs)[:_RELATED_COLUMNS]
    candidates += [[DETERMINES, key, name] for key in keys for name in labels if key != name]

    def holds(relation: str, first: str, second: str) -> bool:
        failures = 0
        for rows in screened:
            failures += _broken(relation, rows[first], rows[second]) > 0
            if 2 * failures >= len(screened):
                return False
        return True

    def at_stake(relation: str, first: str, second: str) -> float:
        return float(np.median([_broken(relation, rows[first], rows[second], True) / len(rows) for rows in screened]))

    stakes = [(at_stake(*candidate), candidate) for candidate in candidates if holds(*candidate)]
    ranked = sorted(stakes, key=lambda item: (-item[0], item[1]))
    telling = (candidate for stake, candidate in ranked if stake >= _LEAST_AT_STAKE)
    return [each for each in telling if each[1] not in numbers or _is_a_limit(screened, *each[1:])][:_MOST_RELATIONS]
