"""A category's labels across batches: their counts by hash, and the names that are known for them."""

from collections.abc import Iterable, Sequence

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.hashing import LABEL_BITS, label_hashes
from kerneltest.history.summary import NAMED_ROWS, ColumnSummary, may_be_named


def label_counts(summaries: Sequence[ColumnSummary]) -> tuple[Array, Array]:
    """Return a category's counts as batches by labels, and each label's hash, cut to the bits that all batches have."""
    filled = {index: summary for index, summary in enumerate(summaries) if summary["n"]}
    if not filled:
        return np.zeros((len(summaries), 0)), np.zeros(0, int)
    bits = min(summary["bits"] for summary in filled.values())
    hashes = [np.array(summary["hashes"]) >> (summary["bits"] - bits) for summary in filled.values()]
    distinct, labels = np.unique(np.concatenate(hashes), return_inverse=True)
    cells = np.repeat(list(filled), list(map(len, hashes))) * len(distinct) + labels
    counts = np.concatenate([summary["counts"] for summary in filled.values()])
    return np.bincount(cells, counts, len(summaries) * len(distinct)).reshape(len(summaries), -1), distinct


def by_hash(labels: Iterable[str]) -> dict[int, str]:
    """Return the labels by their hashes. Of two that share one, the later is kept."""
    listed = list(labels)
    return dict(zip(label_hashes(listed).tolist(), listed))


def regular_labels(summaries: Sequence[ColumnSummary], candidates: Iterable[str]) -> list[str]:
    """Return those of the candidates that most batches have in several rows. Such a label is no personal detail."""
    counts, hashes = label_counts([summary for summary in summaries if summary.get("bits") == LABEL_BITS])
    regular = set(hashes[2 * np.sum(counts >= NAMED_ROWS, axis=0) > len(summaries)].tolist())
    listed = list(dict.fromkeys(candidates)) if regular else []
    keys = label_hashes(listed)
    # A rare label may share its hash with a regular one, and must not be stored in its place.
    alone = np.bincount(keys, minlength=1)[keys] == 1
    return sorted(
        label for label, key, sure in zip(listed, keys, alone) if key in regular and sure and may_be_named(label)
    )
