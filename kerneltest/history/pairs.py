"""Choosing the pairs of columns whose dependence a baseline follows, and measuring it in a batch."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from kerneltest.data.columns import CATEGORY, EMBEDDING, NUMBER, TEXT, Array, Column, Rows
from kerneltest.history.embeddings import READ_TEXTS, kernel_features
from kerneltest.history.specs import GAPS, ColumnSpec
from kerneltest.statistics.all_pairs import AllPairs, Stacked

# A pair of columns is followed only if its dependence, from 0 to 1, is at least this.
_LEAST_DEPENDENCE = 0.2
# Pairs are looked for among this many of the first columns.
_PAIRED_COLUMNS = 200
# Beyond each column's closest partner, pairs are added until there are this many.
_MOST_PAIRS = 40
# In a pair, a category is represented by indicators of this many of its commonest labels.
_PAIRED_LABELS = 20
# Pairs are chosen on about seven batches, which outvote a bad one. A thousand rows of each show a relation.
_SCREENED_BATCHES, _SCREENED_ROWS = 7, 1000


def _pair_features(column: Column, spec: ColumnSpec) -> Array:
    """Return each row's centred features, for measuring the column's dependence on another. Missing rows get 0.

    A number's features are its rank, which comes first, and two cosines of it. A category's are indicators of labels.
    """
    present = ~column.missing()
    values = column.values[present]
    if spec["kind"] in (TEXT, EMBEDDING):
        raw = kernel_features(values, spec)
    else:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if spec["kind"] == NUMBER:
            ranks = ((np.cumsum(counts) - counts / 2) / max(len(values), 1))[codes]
            raw = np.column_stack([3.5 * ranks, np.cos(2 * np.pi * ranks), 0.6 * np.cos(3 * np.pi * ranks)])
        else:
            raw = codes[:, None] == np.argsort(-counts, kind="stable")[:_PAIRED_LABELS]
    features = np.zeros((len(present), raw.shape[1] if spec["kind"] != CATEGORY else _PAIRED_LABELS))
    features[present, : raw.shape[1]] = raw - raw.sum(axis=0) / max(len(raw), 1)
    return features


def thinned(rows: Rows, most: int) -> Rows:
    """Return at most this many of the rows, evenly spaced."""
    return rows.take(slice(None, None, math.ceil(len(rows) / most) or 1))


def dependences(rows: Rows, specs: Mapping[str, ColumnSpec], pairs: Sequence[Sequence[str]]) -> Array:
    """Return a row for each pair: its dependence, and its rank correlation, which is 0 unless both are numbers.

    The dependence is the root of HSIC(x, y) / √(HSIC(x, x) · HSIC(y, y)), where each HSIC leaves out the product of
    every row with itself. Only the rows that have both values count.
    """
    names = {name for pair in pairs for name in pair}
    if any(specs[name]["kind"] == TEXT for name in names):
        rows = thinned(rows, READ_TEXTS)
    features = {name: _pair_features(rows[name], specs[name]) for name in names}
    present = {name: ~rows[name].missing() for name in names}
    measures = np.zeros((len(pairs), 2))
    for index, (x_name, y_name) in enumerate(pairs):
        x, y = features[x_name], features[y_name]
        both = present[x_name] & present[y_name]
        if both.any() and not both.all():
            x, y = (matrix - matrix.mean(axis=0) for matrix in (x[both], y[both]))
        x_squares, y_squares = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)
        xx, yy, xy = x.T @ x, y.T @ y, x.T @ y
        hsic_xx = np.sum(xx**2) - x_squares @ x_squares
        hsic_yy = np.sum(yy**2) - y_squares @ y_squares
        if min(hsic_xx, hsic_yy) > 1e-9:
            hsic_xy = np.sum(xy**2) - x_squares @ y_squares
            measures[index, 0] = np.sqrt(np.clip(hsic_xy / np.sqrt(hsic_xx * hsic_yy), 0, 1))
            if specs[x_name]["kind"] == specs[y_name]["kind"] == NUMBER:
                measures[index, 1] = xy[0, 0] / np.sqrt(xx[0, 0] * yy[0, 0])
    return measures


def _all_dependences(rows: Rows, specs: Mapping[str, ColumnSpec], names: Sequence[str]) -> Array:
    """Return roughly the dependence of `dependences` for all pairs at once, in the order of `combinations`."""
    features = [_pair_features(rows[name], specs[name])[:, :_PAIRED_LABELS] for name in names]
    stacked = Stacked([np.hstack(features).T], [[column.shape[1] for column in features]])
    squares = np.array([np.sum(column**2, axis=1) for column in features])
    hsic = AllPairs.of(stacked, stacked).hsic() * len(rows) ** 2 - squares @ squares.T
    norms = np.sqrt(np.maximum(np.diag(hsic), 1e-9))
    return np.sqrt(np.clip(hsic / np.outer(norms, norms), 0, 1))[np.triu_indices(len(names), 1)]


def related_pairs(samples: Sequence[Rows], specs: Mapping[str, ColumnSpec]) -> list[list[str]]:
    """Choose the pairs of columns whose dependence is to be followed, from a sample of each batch.

    Each column's closest partner is taken first, so that a broken join shows in whichever column it lands.
    """
    names = [name for name, spec in specs.items() if spec["kind"] != GAPS][:_PAIRED_COLUMNS]
    if not (pairs := list(combinations(names, 2))):
        return []
    step = max(len(samples) // _SCREENED_BATCHES, 1)
    screened = [thinned(rows, _SCREENED_ROWS) for rows in samples[::-step]]
    strengths = np.median([_all_dependences(rows, specs, names) for rows in screened], axis=0)
    floor = max(_LEAST_DEPENDENCE, 2 / np.sqrt(np.median(list(map(len, screened)))))
    ranked = [pairs[index] for index in np.argsort(-strengths, kind="stable") if strengths[index] >= floor]
    # The strongest pairs come last here, so each column ends up with its strongest.
    strongest = {name: pair for pair in reversed(ranked) for name in pair}
    chosen = set(strongest.values())
    others = [pair for pair in ranked if pair not in chosen]
    chosen.update(others[: max(_MOST_PAIRS - len(chosen), 0)])
    return [list(pair) for pair in pairs if pair in chosen]
