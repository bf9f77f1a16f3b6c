"""The kernel features whose mean summarises a batch's texts or vectors. They are the same in every run."""

import zlib

import numpy as np

from kerneltest.data.columns import TEXT, Array
from kerneltest.data.streams import splitmix
from kerneltest.features.text import words_in
from kerneltest.history.specs import ColumnSpec

# This many features keep a batch's mean to about a kilobyte.
_FEATURES = 128
# The first thousand characters of 2000 texts are enough to show a batch's vocabulary.
READ_TEXTS, _READ_CHARACTERS = 2000, 1000


def _word_features(texts: Array) -> Array:
    """Return a row of features for each text: its words hashed with signs, for the kernel that counts shared words."""
    words = [words_in(text[:_READ_CHARACTERS]) for text in texts]
    counts = np.array(list(map(len, words)), int)
    hashes = np.fromiter((zlib.crc32(word.encode()) for text_words in words for word in text_words), int, counts.sum())
    cells = np.repeat(np.arange(len(texts)), counts) * _FEATURES + hashes % _FEATURES
    sums = np.bincount(cells, np.where(hashes >> 31, 1.0, -1.0), len(texts) * _FEATURES).reshape(-1, _FEATURES)
    return sums / np.sqrt(np.maximum(counts, 1))[:, None]


def _fourier_features(vectors: Array, bandwidth: float) -> Array:
    """Return a row of random Fourier features for each vector, which roughly approximate a Gaussian kernel.

    The directions come from a hash, since stored means must stay comparable if NumPy's random generators change.
    """
    cells = np.arange(1, 1 + vectors.shape[1] * _FEATURES // 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    signs = np.where(splitmix(cells) >> np.uint64(63), 1.0, -1.0).reshape(vectors.shape[1], -1)
    angles = vectors @ (signs * np.linspace(0.5, 1.5, signs.shape[1]) / bandwidth)
    return np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(signs.shape[1])


def kernel_features(values: Array, spec: ColumnSpec) -> Array:
    return _word_features(values) if spec["kind"] == TEXT else _fourier_features(values, spec["bandwidth"])
