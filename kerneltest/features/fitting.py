"""Fitting an Encoder: which kernels suit a variable, and how many features each of them gets.

A scale is one kernel at one bandwidth, and its rank is its number of features. The main scale is the kernel at the
median distance, or at the bandwidth that the user chose. The others are minor, and get fewer features.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kerneltest.data.columns import Array, quotient
from kerneltest.data.dataset import SAMPLE_ROWS, Dataset
from kerneltest.data.streams import stream
from kerneltest.features.coordinates import MAX_LEVELS, POOL_ROWS, Coordinates, Pool, fingerprint
from kerneltest.features.encoder import LINEAR, QUADRATIC, WHITENED, Encoder, Features, Scale, ScaleName
from kerneltest.features.kernels import Kernel, Linear, Quadratic, make_kernel
from kerneltest.features.lowrank import fit_features
from kerneltest.features.points import Points
from kerneltest.features.text import TextKernel, text_kernels
from kerneltest.settings import FeatureSettings
from kerneltest.support.errors import InputError

# Up to this many rows a Gram matrix is cheap, so the rank is not capped.
_DENSE_ROWS = 500
# A bandwidth that splits the data into more neighbourhoods than this has too few rows in each.
_MOST_CELLS = 100
# Twelve columns have 90 quadratic features, which is about the rank that a minor scale gets.
_QUADRATIC_COLUMNS = 12
# Whitening raises weak directions to the strongest, so it keeps only those with at least this share of its variance.
_WHITENED_FLOOR = 0.25
# A category's directions are its labels, which are not noise however rare, so it has a lower floor.
_WHITENED_LABEL_FLOOR = 0.01
# A category keeps as many labels as a main scale has features. Beyond that, rare labels share buckets.
_MOST_LABELS = 256
# Published comparisons usually take this many Nyström landmarks or Fourier features.
_RANDOM_FEATURES = 100


def check_exact_size(n: int) -> None:
    """Raise an InputError if --exact on n rows would not fit in memory."""
    # An exact test holds four n by n matrices of doubles, which may take at most 60% of the memory.
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**33
    most = min(SAMPLE_ROWS, int((0.6 * memory / 32) ** 0.5))
    if n > most:
        raise InputError(
            f"--exact on {n:,} rows needs about {32 * n**2 / 1e9:,.0f} GB; it takes at most {most:,} rows here. "
            "Leave it out: the default uses every row in little memory."
        )


class _Fitter:
    """A builder that adds one variable's scales one by one, and then makes its Encoder.

    Each `for_` method adds the scales that suit one kind of variable, and returns the index of each by its name. A name
    that it leaves out gets the main scale.
    """

    def __init__(self, data: Dataset, coordinates: Coordinates, settings: FeatureSettings, most: int | None) -> None:
        self.data, self.coordinates, self.settings, self.most = data, coordinates, settings, most
        self.fingerprint = fingerprint(data.sample, coordinates.names)
        size = data.n + POOL_ROWS if settings.exact else POOL_ROWS
        self.pool = Pool.draw(data.sample, coordinates, stream(settings.seed, "pool", self.fingerprint), size)
        # The features are fitted to these weighted points: the distinct rows of a subsample, or else every level.
        self.points = self.pool_points = coordinates.points(self.pool.rows)
        self.weights = self.pool.weights
        self.looked_up = coordinates.coded and (not data.whole or self.pool.codes is None)
        if self.looked_up:
            self.points = coordinates.level_points()
            # A level that the sample missed may still be in the table.
            counts = np.bincount(coordinates.levels(data.sample), minlength=len(self.points))
            self.weights = counts + (0 if data.whole else 0.01)
        self.scales: list[Scale] = []
        self.matrices: list[Array] = []

    def limits(self, main: bool) -> tuple[float, int]:
        """Return the share of the kernel's variance that a scale may miss, and the most features that it may have."""
        settings, n = self.settings, self.data.n
        if settings.exact:
            return 1e-14, n
        # A single bandwidth is held close to the textbook value. Minor scales only need to detect a dependence.
        if settings.bandwidth != "auto":
            tolerance, small_table_rank = 5e-5, 512
        elif main:
            tolerance, small_table_rank = 1e-3, 256
        else:
            tolerance, small_table_rank = 2e-2, 96
        if settings.rank or self.most:
            return tolerance, min(rank for rank in (settings.rank, self.most) if rank)
        if settings.features in ("nystrom", "fourier"):
            return tolerance, _RANDOM_FEATURES
        # Time grows with the rows times the square of the rank, unless features are looked up.
        if self.data.whole:
            return tolerance, n if n <= _DENSE_ROWS else small_table_rank
        if self.looked_up:
            return tolerance, 256
        return tolerance, 96 if main else 48

    def add(
        self,
        kernel: Kernel,
        label: str,
        points: Points,
        main: bool,
        on_ranks: bool = False,
        text_kernel: TextKernel | None = None,
    ) -> int:
        """Fit a kernel's features as a new scale, and return its index."""
        # A linear kernel has finite features, which random ones cannot improve on.
        method = "cholesky" if isinstance(kernel, Linear) else self.settings.features
        rng = stream(self.settings.seed, "landmarks", self.fingerprint)
        fitted, matrix = fit_features(kernel, points, self.weights, method, *self.limits(main), rng)
        self.scales.append(Scale(fitted, label, kernel.bandwidth if kernel.radial else None, on_ranks, text_kernel))
        self.matrices.append(matrix)
        return len(self.scales) - 1

    def add_whitened(self, floor: float) -> int:
        """Add the main scale's leading directions with equal variances, and return the new scale's index.

        It keeps those with over `floor` of the strongest one's variance. With fewer than two, the main scale serves.
        """
        main = self.scales[0]
        variances = main.features.variances
        # Each direction needs five rows at least, and there are few enough directions to stay cheap.
        count = min(int(np.sum(variances > floor * variances[0])), 64, self.data.n // 5)
        if count < 2:
            return 0
        factors = np.sqrt(variances[0] / variances[:count])
        label = f"{main.label}, leading directions"
        self.scales.append(replace(main, features=main.features.rescaled(factors), label=label))
        self.matrices.append(self.matrices[0][:, :count] * factors)
        return len(self.scales) - 1

    def for_text(self, names: Sequence[ScaleName]) -> dict[ScaleName, int]:
        """Add the text kernels.

        By default, short substrings serve as the median scale, words as the linear one, and long substrings as the
        narrow ones.
        """
        for named in text_kernels(self.settings.text_kernel)[: len(names)]:
            kernel = replace(named, folded=self.coordinates.text_kernel.folded)
            coordinates = replace(self.coordinates, text_kernel=kernel)
            points = coordinates.points(self.pool.rows) if self.scales else self.points
            self.add(Linear(), str(kernel), points, main=True, text_kernel=kernel)
        last = len(self.scales) - 1
        return dict.fromkeys(names, last) | {1: 0, WHITENED: 0, QUADRATIC: 0, LINEAR: min(1, last)}

    def for_category(self, names: Sequence[ScaleName]) -> dict[ScaleName, int]:
        """Add the 0/1 kernel, which is the linear kernel on one-hot vectors."""
        label = "0/1 on buckets of labels" if self.coordinates.buckets else "0/1"
        self.add(Linear(), label, self.points, main=True)
        return {WHITENED: self.add_whitened(_WHITENED_LABEL_FLOOR)} if WHITENED in names else {}

    def for_gram(self) -> dict[ScaleName, int]:
        """Add the linear kernel on the features that were factored out of the user's Gram matrix."""
        return {1: self.add(Linear(), "precomputed", self.points, main=True)}

    def for_points(self, names: Sequence[ScaleName]) -> dict[ScaleName, int]:
        """Add the scales of numbers, an embedding or a group of columns."""
        kernel, bandwidth = make_kernel(self.settings.kernel), self.settings.bandwidth
        if not kernel.radial:
            self.settings.refuse(f"with the {kernel} kernel", "bandwidth")
            return {1: self.add(kernel, str(kernel), self.points, main=True)}
        distances = self.pool.distances(self.pool_points, rough=bandwidth == "auto" and not self.settings.exact)
        median = self.pool.median(self.pool_points, distances) if isinstance(bandwidth, str) else bandwidth
        index: dict[ScaleName, int] = {1: self.add(kernel.at(median), str(kernel), self.points, main=True)}
        if len(self.points) <= 2:
            return index
        if LINEAR in names and self.coordinates.numeric:
            index[LINEAR] = self.add(Linear(), "linear", self.points, main=False)
        if QUADRATIC in names and self.coordinates.numeric and self.points.numeric.shape[1] <= _QUADRATIC_COLUMNS:
            index[QUADRATIC] = self.add(Quadratic(), "quadratic", self.points, main=False)
        if WHITENED in names:
            index[WHITENED] = self.add_whitened(_WHITENED_FLOOR)
        # A bandwidth that is too narrow for the data is replaced by the narrowest that is not.
        narrowest = 0
        for fraction in sorted((name for name in names if not isinstance(name, str) and name < 1), reverse=True):
            narrow = kernel.at(median * fraction)
            # The mean squared kernel value is about 1 / (the number of neighbourhoods).
            overlap = np.mean(kernel.profile(quotient(distances[:SAMPLE_ROWS], narrow.bandwidth**2)) ** 2)
            if overlap * min(_MOST_CELLS, self.data.n) >= 1:
                # On ranks, fine structure is as visible in the tails as in the middle, with fewer features.
                ranked = self.coordinates.ranked and fraction < 0.5
                points = self.points.as_ranks() if ranked else self.points
                label = f"{kernel} on ranks" if ranked else str(kernel)
                narrowest = self.add(narrow, label, points, main=False, on_ranks=ranked)
            index[fraction] = narrowest
        return index

    def finish(self, index: dict[ScaleName, int]) -> Encoder:
        """Return the encoder. If the sample is the whole table, the encoder also keeps the sample's features."""
        sample = self.data.sample
        single_precision = self.coordinates.ranked and not self.data.whole
        table = self.matrices if self.looked_up else None
        encoder = Encoder(self.coordinates, self.scales, index, single_precision, table)
        if not self.data.whole:
            return encoder
        if self.pool.codes is None:
            return replace(encoder, fitted=(sample, encoder(sample)))
        features = Features(self.matrices, self.pool.codes)
        # Storing features by level pays only if the levels are few, and repeat.
        if len(self.points) > min(MAX_LEVELS, len(sample) // 2):
            features = Features(features.all_rows())
        return replace(encoder, fitted=(sample, features))


def fit_encoder(
    data: Dataset,
    columns: Sequence[str],
    settings: FeatureSettings,
    scales: Iterable[ScaleName],
    most: int | None = None,
    binned: bool = False,
    respaced: bool = False,
) -> Encoder:
    """Return an encoder of these columns with the median scale and `scales`, each with at most `most` features.

    `binned` asks for ranks in bins, not exact ones. `respaced` keeps the distances between values, which ranks forget.
    """
    if settings.exact:
        check_exact_size(data.n)
    coordinates = Coordinates.fit(data, columns, settings, binned)
    if respaced or data.smooth.issuperset(columns):
        coordinates = coordinates.respaced(data.sample)
    if not settings.exact and data.n > _DENSE_ROWS:
        coordinates = coordinates.bucketed(data.sample, max(settings.rank or 0, _MOST_LABELS), settings.seed)
    fitter = _Fitter(data, coordinates, settings, most)
    names = list(dict.fromkeys([1, *scales]))
    wanted = names if settings.bandwidth == "auto" else names[:1]
    if len(columns) == 1 and columns[0] in settings.grams:
        index = fitter.for_gram()
    elif len(columns) == 1 and coordinates.texts:
        index = fitter.for_text(names)
    elif len(columns) == 1 and coordinates.categories:
        index = fitter.for_category(wanted)
    else:
        index = fitter.for_points(wanted)
    return fitter.finish({name: index.get(name, 0) for name in names})
