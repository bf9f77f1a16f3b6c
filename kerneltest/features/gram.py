"""A variable that is given by its kernel matrix."""

import numpy as np
from numpy.typing import ArrayLike

from kerneltest.data.columns import Array
from kerneltest.data.dataset import SAMPLE_ROWS
from kerneltest.data.streams import stream
from kerneltest.errors import InputError

# The part of a matrix that may be asymmetric, or negative, through rounding or a few stored digits.
_ROUNDING = 0.01
# Directions this far under the matrix's own precision are noise.
_NOISE_STEPS = 100


class Gram:
    """A variable known only by a kernel of your own: the n by n matrix of its values between the rows.

    >>> import numpy as np, kerneltest
    >>> x, noise = np.random.default_rng(0).standard_normal((2, 200))
    >>> kerneltest.indep(kerneltest.Gram(np.exp(-np.abs(x[:, None] - x))), x**2 + noise).verdict
    'rejected'
    """

    def __init__(self, matrix: ArrayLike) -> None:
        stored = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
        if stored.ndim != 2 or stored.shape[0] != stored.shape[1] or not stored.size or stored.dtype.kind not in "biuf":
            raise InputError(
                f"a Gram matrix is square and holds numbers. This has the shape {stored.shape}, of {stored.dtype}."
            )
        if len(stored) > SAMPLE_ROWS:
            raise InputError(f"a Gram matrix has at most {SAMPLE_ROWS:,} rows. Pass the rows' features instead.")
        if not np.isfinite(stored).all():
            raise InputError(
                "the Gram matrix holds missing or infinite values. Leave those rows out of every variable."
            )
        # A row for each row, whose products are the centred matrix.
        self.features = _root(stored)

    def __len__(self) -> int:
        return len(self.features)


def _root(stored: Array) -> Array:
    """By pivoted Cholesky, which stops at the matrix's rank."""
    from scipy.linalg.lapack import dpstrf

    centred, size = stored.astype(float), float(np.abs(stored).max()) or 1.0
    centred /= size
    centred -= centred.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    # A few products with the matrix show its faults, without a second copy of it.
    probes = stream(0, "Gram probes").standard_normal((len(stored), 8))
    products, transposed = centred @ probes, centred.T @ probes
    noise = _NOISE_STEPS * np.finfo(stored.dtype if stored.dtype == np.float32 else float).eps
    allowed = _ROUNDING * np.linalg.norm(products) + noise * len(stored)
    if np.linalg.norm(products - transposed) > allowed:
        raise InputError(
            "the Gram matrix is not symmetric. Its rows and its columns must be the same rows, in one order."
        )
    factor, order, rank, _ = dpstrf(centred.T, tol=noise, lower=1, overwrite_a=1)
    features = np.zeros((len(stored), max(rank, 1)))
    features[order - 1, :rank] = np.tril(factor[:, :rank])
    if np.linalg.norm(products - features @ (features.T @ probes)) > allowed:
        raise InputError(
            "the Gram matrix is not positive semidefinite, so it is no kernel's. "
            "If it holds distances, pass -D / 2, or np.exp(-D / np.median(D))."
        )
    return features * np.sqrt(size)
