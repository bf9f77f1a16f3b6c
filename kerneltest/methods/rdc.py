"""Features for the randomised dependence coefficient (Lopez-Paz, Hennig and Schölkopf, 2013)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kerneltest.core.dataset import Dataset
from kerneltest.core.features import fit_features
from kerneltest.core.kernels import Gaussian
from kerneltest.core.points import Lens
from kerneltest.core.space import Space, fingerprint
from kerneltest.core.views import Variable, View
from kerneltest.errors import InputError
from kerneltest.options import Options

SINES = 20


def fit_copula_features(data: Dataset, names: Sequence[str], options: Options) -> Variable:
    """Random sines of the ranks, whitened, so that the top singular value is the top canonical correlation."""
    space = Space.fit(data, names, options)
    if not space.ranked or len(space.numeric) < len(names):
        raise InputError("--method rdc needs numeric columns. Use the default method for other kinds.")
    ranks = space.points(data.sample).as_ranks()
    rng = np.random.default_rng([options.seed, fingerprint(data.sample, names)])
    lens = Lens(Gaussian(), len(names) ** 0.5)
    count = min(options.rank or SINES, max(2, data.n // 4))
    fitted, _ = fit_features(lens, ranks, np.ones(len(ranks)), "fourier", 1e-5, count, rng)
    whitened = replace(fitted.rescaled(np.maximum(fitted.variances, 1e-12) ** -0.5), error=0.0)
    return Variable(space, [View(whitened, "random sines of ranks", on_ranks=True)], {1: 0})
