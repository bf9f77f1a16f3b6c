"""The stepwise search behind `scan --select`. It is quick, and what it proposes is then put to the full test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from kerneltest.data.columns import CATEGORY, Array
from kerneltest.data.dataset import Dataset
from kerneltest.designs.autocorrelation import leading_features
from kerneltest.designs.base import Design
from kerneltest.regression.conditional import ConditionalMeasurement, VariablePairs, measure_given
from kerneltest.regression.tuning import most_labels
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.progress import track

# A set of more columns than this is no longer small, and each takes a regression on all the others.
MOST_SELECTED = 15
# At each step, the columns with this many of the largest effects are tested.
_TRIED = 3
# The products of two columns are compared with this many features of the target, and all of them share this level.
_TARGET_FEATURES, _PRODUCT_LEVEL = 2, 0.02
# This many columns are regressed at a time, whose features at 20,000 rows take about 200 MB.
_AT_A_TIME = 50


@dataclass(frozen=True)
class Search:
    """A search among `columns` for those that tell most about `target`, beyond the `given` ones."""

    data: Dataset
    columns: Sequence[str]
    target: str
    given: Sequence[str]
    design: Design
    features: FeatureSettings
    # These are the settings for one test among as many as there are columns.
    null: NullSettings

    @cached_property
    def _features(self) -> dict[str, Array]:
        features = {name: leading_features(self.data.sample, name) for name in (*self.columns, self.target)}
        return {name: values - values.mean(axis=0) for name, values in features.items()}

    def has_room(self, chosen: Sequence[str]) -> bool:
        """Whether so many columns may be selected, and a regression can hold all their labels."""
        columns = [self.data.sample[name] for name in (*self.given, *chosen)]
        labels = sum(len(column.labels) for column in columns if column.kind == CATEGORY)
        return len(chosen) <= MOST_SELECTED and (len(columns) == 1 or labels <= most_labels(self.data.n))

    def _measured(self, names: Sequence[str], chosen: Sequence[str]) -> list[ConditionalMeasurement]:
        """Return each named column's measurement against the target, given the chosen ones."""
        measured, given = [], [*self.given, *chosen]
        for start in range(0, len(names), _AT_A_TIME):
            variables = [[name] for name in (*names[start : start + _AT_A_TIME], self.target)]
            data, design, _ = self.design.prepared(self.data, variables, conditional=True)
            pairs = VariablePairs(variables, [(index, len(variables) - 1) for index in range(len(variables) - 1)])
            measured += measure_given(data, pairs, given, self.features, design, self.null, quick=True)
        return measured

    def _product(self, left: Array, chosen: Sequence[str]) -> list[str]:
        """Return the new columns of the pair whose product explains most of what is `left` of the target, if any does.

        Neither of two such columns need show on its own.
        """
        firsts = np.column_stack([self._features[name][:, 0] for name in self.columns])
        is_new = ~np.isin(self.columns, chosen)
        wanted = np.triu(is_new[:, None] | is_new, 1)
        scores = [
            wanted * np.abs((firsts.T * values) @ firsts) / np.sqrt((firsts.T**2 * values**2) @ firsts**2 + 1e-300)
            for values in left.T
        ]
        feature, i, j = map(int, np.unravel_index(np.argmax(scores), np.shape(scores)))
        products = left[:, [feature]] * firsts[:, [i]] * firsts[:, [j]]
        score = scores[feature][i, j] / math.sqrt(self.design.design_effect(products, self.data.sample))
        found = wanted.any() and 2 * ndtr(-score) * wanted.sum() * len(scores) <= _PRODUCT_LEVEL
        return [self.columns[index] for index in (i, j) if found and is_new[index]]

    def _next(self, chosen: Sequence[str]) -> list[str]:
        """Return the column that adds most to the chosen ones, or two that add something together, or none."""
        if not (self.given or chosen):
            return self._product(self._features[self.target][:, :_TARGET_FEATURES], chosen)
        names = [name for name in self.columns if name not in chosen and self.has_room([*chosen, name])]
        if not names:
            return []
        measured = self._measured(names, chosen)
        for index in np.argsort([-each.test.effect() for each in measured], kind="stable")[:_TRIED]:
            if measured[index].is_doubtful(self.null):
                return [names[index]]
        return self._product(measured[0].test.y.features.rows(0, _TARGET_FEATURES), chosen)

    def proposal(self, first: Sequence[str]) -> list[str]:
        """Return the columns in the order in which they joined the `first`, less those that later ones cover."""
        chosen = list(first)
        for _ in track(range(MOST_SELECTED), "Selecting", MOST_SELECTED):
            if not ((added := self._next(chosen)) and self.has_room(chosen + added)):
                break
            chosen += added
        for name in chosen[:-1]:
            others = [other for other in chosen if other != name]
            if not self._measured([name], others)[0].is_doubtful(self.null):
                chosen = others
        return chosen

    def most_like(self, name: str, chosen: Sequence[str]) -> str:
        """Return the chosen column on which this one depends most, by normalised HSIC of a few features."""

        def likeness(other: str) -> float:
            theirs = self._features[other]
            return float(np.sum((self._features[name].T @ theirs) ** 2) / (np.linalg.norm(theirs.T @ theirs) or 1))

        return max(chosen, key=likeness)
