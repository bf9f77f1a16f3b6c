"""A few plain functions of each column, whose products in twos show how the columns relate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kerneltest.data.columns import CATEGORY, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.features.encoder import Encoder
from kerneltest.features.scaling import NormalScores

# Each row costs the square of the terms' number, so past this many a column gets just one.
_TERMS = 1000
# A label needs this many sampled rows to show a relation. A column gets terms for so many labels, or kernel features.
_LABEL_ROWS, _MOST_LABELS, _KERNEL_TERMS = 10, 20, 4
# Shares of the level, beside 1 for a slope: a changed correlation is the commonest fault.
_SQUARE_WEIGHT = 0.4
# Squared normal scores stop here, so that a few rows do not carry their products.
_LARGEST_SQUARE = 6.0
# Above this many rows, binned ranks lose nothing and are much faster.
BINNED_ROWS = 2000


@dataclass(frozen=True)
class Terms:
    """A number's normal score and its square, a flag for each common label, or a text's leading kernel features."""

    name: str
    # Each term's share of the level.
    weights: Array
    scores: NormalScores | None = None
    # Codes of a category, or the rarer of a number's two values.
    labels: Array | None = None
    encoder: Encoder | None = None

    @classmethod
    def fit(cls, data: Dataset, name: str, most: int, encoder: Encoder | None) -> Self | None:
        column = data.sample[name]
        if not column.numeric and column.kind != CATEGORY:
            count = min(most, _KERNEL_TERMS, len(encoder.scales[0].features.offset)) if encoder else 0
            return cls(name, np.full(count, 1 / count), encoder=encoder.only([1])) if encoder else None
        values, counts = np.unique(column.values[~column.missing()], return_counts=True)
        if column.numeric and len(values) > 2:
            scores = NormalScores.fit(column.values, data.extremes.get(name), data.n > BINNED_ROWS)
            return cls(name, np.array([1, _SQUARE_WEIGHT])[:most], scores)
        order = np.argsort(-counts, kind="stable")
        # One of two labels says all.
        common = order[1:] if len(values) <= 2 else order[: min(most, _MOST_LABELS)]
        labels = values[common[counts[common] >= _LABEL_ROWS]]
        return cls(name, np.full(len(labels), len(labels) ** -0.5), labels=labels) if len(labels) else None

    def ranked_within(self, table: Dataset) -> Self:
        """With one table's own ranks, which no change in the column alone can move."""
        values, ends = table.sample[self.name].values, table.extremes.get(self.name)
        return replace(self, scores=NormalScores.fit(values, ends, table.n > BINNED_ROWS)) if self.scores else self

    def __call__(self, rows: Rows) -> Array:
        """Terms by rows."""
        values = rows[self.name].values
        if self.scores:
            scores = self.scores(values)
            squares = np.where(np.isnan(values), 1, np.minimum(scores**2, _LARGEST_SQUARE))
            return np.array([scores, squares - 1][: len(self.weights)], np.float32)
        if self.encoder:
            return self.encoder(rows).rows(0, len(self.weights)).T.astype(np.float32)
        return (values == np.asarray(self.labels)[:, None]).astype(np.float32)


def fit_terms(data: Dataset, names: Sequence[str], encoders: Mapping[str, Encoder]) -> list[Terms]:
    """From both tables together. A text or an embedding takes part if it has an encoder."""
    most = max(_TERMS // max(len(names), 1), 1)
    return [terms for name in names if (terms := Terms.fit(data, name, most, encoders.get(name)))]


@dataclass(frozen=True)
class Product:
    """Two columns' terms multiplied, less what each explains alone, so that it moves only when their relation does."""

    columns: tuple[Terms, Terms]
    # Which term of each.
    terms: tuple[int, int]
    coefficients: Array

    @classmethod
    def fit(cls, sample: Rows, columns: tuple[Terms, Terms], terms: tuple[int, int]) -> Self:
        blank = cls(columns, terms, np.empty(0))
        design = blank._design(sample)
        gram = design @ design.T
        coefficients = np.append(1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-10)[0])
        # The floor leaves room for a coincidence of rare values that the sample missed.
        spread = np.sqrt(max(coefficients @ gram @ coefficients, 1e-4) / len(sample))
        return replace(blank, coefficients=coefficients / spread)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def factors(self, rows: Rows) -> list[Array]:
        return [column(rows)[term].astype(float) for column, term in zip(self.columns, self.terms)]

    def present(self, rows: Rows) -> Array:
        return ~(rows[self.names[0]].missing() | rows[self.names[1]].missing())

    def _design(self, rows: Rows) -> Array:
        one, other = self.factors(rows)
        return np.array([one * other, np.ones(len(rows)), one, other, one**2, other**2]) * self.present(rows)

    def __call__(self, rows: Rows) -> Array:
        return self.coefficients @ self._design(rows)
