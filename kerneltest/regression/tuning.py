"""Choosing each target's basis and ridge penalty, on a subsample called the tuning rows.

The choice is by generalised cross-validation (Golub, Heath and Wahba, 1979). Yes/no rules can be added to the
unpenalised part, and bases that favour the relevant columns to the candidates. A gain is a relative drop in error
times the number of rows, so a gain of 1 is one row's worth of error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import stream
from kerneltest.features.coordinates import Coordinates, Pool, fingerprint
from kerneltest.features.lowrank import gram_root
from kerneltest.features.points import Points
from kerneltest.regression.bases import Basis, Relevance, candidate_bases, fine_basis
from kerneltest.regression.ridge import Equations, Fit, Regression, Unpenalised
from kerneltest.regression.rules import find_rules
from kerneltest.settings import FeatureSettings
from kerneltest.support.errors import InputError

# These penalties, a factor of 3 apart, run from interpolating the rows to fitting only the unpenalised part.
_RIDGES = 3.0 ** np.arange(-16, 10)
# Each parameter costs this many rows in cross-validation, which keeps it from interpolating (Kim and Gu, 2004).
_PARAMETER_COST = 1.4
# The penalised parameters take up at most this share of the rows that the others leave.
_MOST_FITTED = 0.6
# This many rows are enough to choose between the candidates.
_TUNING_ROWS = 5000
# A joint kernel has this many landmarks times the root of the number of rows, and between these numbers of them.
_LANDMARKS_A_ROOT, _FEWEST_LANDMARKS, _MOST_LANDMARKS = 2, 60, 150
# A basis with a learned metric has this many times more, up to this many.
_LEARNED_FACTOR, _MOST_LEARNED = 3, 300
# The relevance is learned up to this many times, since each round starts from a better fit.
_RELEVANCE_ROUNDS = 3
# With more numeric columns than this, a learned metric is mostly noise.
_MOST_METRIC_COLUMNS = 60
# A fit's gradients are taken at this many rows.
_GRADIENT_ROWS = 200
# A fit gains a few rows' worth of error by chance, so it must gain more than this to count.
_SIGNIFICANT_GAIN = 8
# With fewer rows for each rule, the rules would fit the noise.
_ROWS_PER_RULE = 20
# A rougher regression's penalty is this many times the best, so that it cannot seem better by fitting its rows' noise.
_ROUGHER_PENALTY = 3
# With fewer clusters or times than this, single rows are dealt out to the halves.
_FEWEST_KEYS = 10
# Each label of a category is a column of the design matrix, so their number is limited.
_MOST_LABELS = 1000


def most_labels(n: int) -> int:
    """Return how many labels of categories a kernel regression on n rows has room for."""
    return min(max(n // 4, 4), _MOST_LABELS)


class _Candidate(NamedTuple):
    """A basis, with its design matrix and normal equations on the tuning rows."""

    basis: Basis
    design: Array
    equations: Equations


class _Choice(NamedTuple):
    """For each target, the index of its candidate, and its penalty, effective parameters and cross-validated error."""

    candidates: Array
    ridges: Array
    degrees: Array
    errors: Array


def _choose(candidates: Sequence[_Candidate], targets: Array, one_basis: bool = False) -> _Choice:
    """Return the best candidate and penalty for each column of `targets`. With `one_basis`, all share a candidate."""
    n, squares = len(targets), np.einsum("ij,ij->j", targets, targets)
    errors = np.empty((len(candidates), len(_RIDGES), targets.shape[1]))
    degrees = np.empty(errors.shape[:2])
    for index, (_, design, equations) in enumerate(candidates):
        moments, left = design.T @ targets, n - equations.free_rank
        free = moments[: equations.free]
        weights = equations.values / (equations.values + _RIDGES[:, None])
        explained = (weights * (2 - weights) / equations.values) @ equations.loadings(moments) ** 2
        residual = np.maximum(squares - np.sum(free * (equations.inverse @ free), axis=0) - explained, 1e-10 * squares)
        fitted = weights.sum(axis=1)
        errors[index] = residual / np.maximum(left - _PARAMETER_COST * fitted, 1e-3)[:, None] ** 2 + 1e-300
        errors[index, :-1][fitted[:-1] > _MOST_FITTED * left] = np.inf
        degrees[index] = equations.free_rank + fitted
    least = errors.min(axis=1)
    chosen = np.full(len(squares), np.log(least).sum(axis=1).argmin()) if one_basis else least.argmin(axis=0)
    ridges = errors[chosen, :, np.arange(len(squares))].argmin(axis=1)
    return _Choice(chosen, _RIDGES[ridges], degrees[chosen, ridges], least[chosen, np.arange(len(squares))])


def _at_positions(values: Array, rows: Rows) -> Array:
    return values[rows.position]


@dataclass
class Tuner:
    """The candidate regressions on some columns. `tune` chooses between them, and `learn` adds to them."""

    data: Dataset
    unpenalised: Unpenalised
    # These are the indices of the tuning rows in the sample.
    tuning: Array
    # These are distinct rows in random order, of which a joint kernel takes the first `size`.
    landmarks: Points
    size: int
    # If true, all the targets share one basis, as each basis costs a pass over the rows of a large table.
    one_basis: bool
    # The best penalties are multiplied by this.
    penalty_factor: float = 1.0

    def __post_init__(self) -> None:
        whole = len(self.tuning) == len(self.data.sample)
        self.rows = self.data.sample if whole else self.data.sample.take(self.tuning)
        self.points = self.unpenalised.coordinates.points(self.rows)
        self.candidates = self._candidates(candidate_bases(self.landmarks, self.size))
        # These are the targets that it has learned from, at the sampled rows.
        self.learned_targets: list[Array] = []

    @classmethod
    def of(cls, data: Dataset, names: Sequence[str], settings: FeatureSettings) -> "Tuner":
        """Return the tuner of regressions on the columns `names`."""
        coordinates = Coordinates.fit(data, names, settings).smoothed(data.sample)
        levels = sum(map(len, coordinates.categories.values()))
        if levels > most_labels(data.n):
            raise InputError(
                f"the given columns have {levels:,} categories beside their other values; "
                f"these rows allow {most_labels(data.n):,}. "
                "Merge rare categories, or give the categories alone."
            )
        rng = stream(settings.seed, "regression", fingerprint(data.sample, names))
        size = int(np.clip(_LANDMARKS_A_ROOT * data.n**0.5, _FEWEST_LANDMARKS, _MOST_LANDMARKS))
        landmarks = coordinates.points(
            Pool.draw(data.sample, coordinates, rng, min(_LEARNED_FACTOR * size, _MOST_LEARNED)).rows
        )
        tuning = np.sort(rng.permutation(len(data.sample))[:_TUNING_ROWS])
        return cls(
            data, Unpenalised.fit(coordinates, data.sample, len(tuning) // 5), tuning, landmarks, size, not data.whole
        )

    def _halved(self, kept: Array, side: int) -> "Tuner":
        """Return a tuner with only the sampled rows in the mask `kept`, and one `side`, 0 or 1, of the landmarks."""
        rows = self.data.sample.take(kept)
        half = Tuner(
            replace(Dataset.without_rows(len(rows)), sample=replace(rows, position=np.arange(len(rows)))),
            self.unpenalised.without_rules(),
            np.flatnonzero(np.isin(np.flatnonzero(kept), self.tuning)),
            self.landmarks.take(slice(side, None, 2)) if len(self.landmarks) > 3 else self.landmarks,
            self.size // 2,
            self.one_basis,
            _ROUGHER_PENALTY,
        )
        for target in self.learned_targets:
            half.learn(target[kept])
        return half

    def rougher(self, seed: int) -> Callable[[Array], Array]:
        """Return a function from targets at the sampled rows to their residuals under a rougher regression.

        Each half of the rows has a regression of its own, with half of the landmarks and a larger penalty. It learns
        anew from the same targets, so that it errs wherever more rows or more features would have helped.
        """
        # Rows that share a cluster or a time stay together, if there are enough of those to halve.
        keys = np.unique(self.data.sample.key(), return_inverse=True)[1]
        keys = keys if keys.max() >= _FEWEST_KEYS else np.arange(len(keys))
        sides = stream(seed, "halves").permutation(keys.max() + 1)[keys] % 2
        halves = [(sides == side, self._halved(sides == side, side)) for side in (0, 1)]

        def residuals(targets: Array) -> Array:
            left = np.empty(targets.shape)
            for kept, half in halves:
                values = targets[kept]
                regression = half.tune(values).refit(half.data, partial(_at_positions, values))
                left[kept] = regression.residuals(half.data.sample, values)
            return left

        return residuals

    def _candidates(self, bases: Sequence[Basis]) -> list[_Candidate]:
        free = self.unpenalised(self.rows, self.points)
        designs = (np.hstack([free, basis(self.points)]) for basis in bases)
        return [
            _Candidate(basis, design, Equations(design.T @ design, free.shape[1]))
            for basis, design in zip(bases, designs)
        ]

    def tune(self, targets: Array) -> Regression:
        """Return the regression of each column of `targets`, which holds the sampled rows, on the tuning rows."""
        targets = targets[self.tuning]
        choice = _choose(self.candidates, targets, self.one_basis)
        fits, designs = [], []
        for index in np.unique(choice.candidates):
            (basis, design, equations), chosen = self.candidates[index], np.flatnonzero(choice.candidates == index)
            ridges = self.penalty_factor * choice.ridges[chosen]
            fits.append(Fit(basis, chosen, ridges, equations.coefficients(design.T @ targets[:, chosen], ridges)))
            designs.append(design)
        return Regression(self.unpenalised, fits, choice.degrees, (self.rows.position, designs))

    def _residual_maker(self, target: Array) -> Callable[[Array], Array]:
        """Return a function from any columns to their residuals, under the basis and penalty that suit this target."""
        choice = _choose(self.candidates, target[:, None])
        _, design, equations = self.candidates[choice.candidates[0]]
        return lambda columns: columns - design @ equations.coefficients(design.T @ columns, choice.ridges)

    def learn(self, target: Array) -> bool:
        """Look for what explains a target, given at the sampled rows, and return whether anything was found.

        A target is a function of x or of y alone. What explains their sum would take up their dependence too.
        """
        if not (tuned := target[self.tuning]).std():
            return False
        tuned = tuned / tuned.std()
        if learned := any(
            [self._add_fine(tuned[:, None]), self._add_rules(tuned), self._add_relevance(tuned[:, None])]
        ):
            self.learned_targets.append(target)
        return learned

    @cached_property
    def _fine(self) -> Basis:
        return fine_basis(self.landmarks)

    def _add_fine(self, target: Array) -> bool:
        """Try a narrow kernel with all the landmarks, and return whether it fits the target best and so is kept."""
        if any(candidate.basis is self._fine for candidate in self.candidates):
            return False
        tried = self.candidates + self._candidates([self._fine])
        if better := bool(_choose(tried, target).candidates[0] == len(self.candidates)):
            self.candidates = tried
        return better

    def _relevance(self, candidates: Sequence[_Candidate], target: Array) -> Relevance:
        """Return where the best of these candidates' fits to the target changes most.

        The metric is the root of the mean outer product of the fit's gradients (Xia et al., 2002).
        """
        choice = _choose(candidates, target)
        basis, design, equations = candidates[choice.candidates[0]]
        linear, penalised = np.vsplit(equations.coefficients(design.T @ target, choice.ridges), [equations.free])
        points = self.points.take(slice(None, None, math.ceil(len(target) / _GRADIENT_ROWS)))
        numbers, width = points.numeric, points.numeric.shape[1]
        shifted = (replace(points, numeric=numbers + shift) for shift in 0.01 * np.eye(width))
        gradients = (np.hstack([basis(each) @ penalised for each in shifted]) - basis(points) @ penalised) / 0.01
        bends = gradients.std(axis=0)
        gradients[:, : self.unpenalised.linear_columns] += linear[1 : 1 + self.unpenalised.linear_columns, 0]
        # The mean gradient and its changes count equally, so that a steep plane does not hide the curves on it.
        metrics = [
            gram_root(each.T @ each) for each in (gradients - gradients.mean(axis=0), gradients.mean(axis=0)[None])
        ]
        metric = np.hstack([each / (np.linalg.norm((numbers @ each).std(axis=0)) + 1e-300) for each in metrics])
        return Relevance(bends / (bends.max() or 1), gram_root(metric @ metric.T))

    def _add_relevance(self, target: Array) -> bool:
        """Try bases that are finer where the target changes, and return whether they fit it well enough to be kept."""
        width = self.points.numeric.shape[1]
        if not 1 < width <= _MOST_METRIC_COLUMNS:
            return False
        best = self.candidates
        first = least = _choose(best, target).errors[0]
        for _ in range(_RELEVANCE_ROUNDS):
            tried = self._candidates(
                candidate_bases(self.landmarks, len(self.landmarks), self._relevance(best, target))
            )
            choice = _choose(tried, target)
            if len(target) * (least / choice.errors[0] - 1) < _SIGNIFICANT_GAIN:
                break
            best, least = [tried[choice.candidates[0]]], choice.errors[0]
        # The metric was fitted too, which cross-validation does not allow for.
        if len(target) * (first / least - 1) < _SIGNIFICANT_GAIN + 2 * width:
            return False
        self.candidates = self.candidates + best
        return True

    def _add_rules(self, target: Array) -> bool:
        """Add to the unpenalised part the yes/no rules that explain the target, and return whether there were any."""
        unpenalised = self.unpenalised
        if 1 < self.points.numeric.shape[1] <= unpenalised.linear_columns:
            # A threshold on a score or a total cuts across the linear trend, so rules may use that as a column. Slopes
            # that chance explains would only blur it.
            numbers = self.points.numeric - self.points.numeric.mean(axis=0)
            slopes = np.linalg.lstsq(numbers, target - target.mean(), rcond=None)[0]
            significant = np.abs(slopes) * np.linalg.norm(numbers, axis=0) > 3 * np.std(target - numbers @ slopes)
            if significant.sum() > 1:
                unpenalised = replace(unpenalised, combinations=(*unpenalised.combinations, slopes * significant))
        inputs, most = unpenalised.inputs(self.points), len(target) // _ROWS_PER_RULE - len(unpenalised.rules)
        if not (inputs.shape[1] and (rules := find_rules(inputs, target, self._residual_maker(target), most))):
            return False
        self.unpenalised = replace(unpenalised, rules=(*unpenalised.rules, *rules))
        self.candidates = self._candidates([candidate.basis for candidate in self.candidates])
        return True
