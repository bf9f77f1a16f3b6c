"""Merging the summaries of two parts of one batch, when their rows are not at hand.

The counts of rows, missing values and labels, and the extremes, combine exactly. The rest is estimated.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.hashing import label_hashes
from kerneltest.history.summary import (
    SKETCHED_KEYS,
    ColumnSummary,
    LabelSummary,
    SummariesByLabel,
    Summary,
    hashed_counts,
    summarise_numbers,
)
from kerneltest.history.tally import MOST_SAMPLED


def _sample_sizes(sampled: Sequence[int], rows: Array) -> Array:
    """Return the sizes that the parts' samples would have if both had been drawn at one rate."""
    rate = min(np.min(sampled / rows), MOST_SAMPLED / rows.sum())
    return np.maximum(np.round(rate * rows), 1).astype(int)


def _scaled_counts(counts: Sequence[int], total: int) -> Array:
    """Scale the counts to this total, in whole numbers."""
    return np.diff(np.round(np.cumsum(counts) * total / sum(counts)), prepend=0).astype(int)


def _values_like(part: ColumnSummary, size: int) -> Array:
    """Return `size` synthetic values that have the part's repeated values and quantiles."""
    *counts, rest = _scaled_counts([*part["counts"], part["n"] - sum(part["counts"])], size)
    repeated = np.repeat(part["repeated"], counts)
    if not rest:
        return repeated
    quantiles = part["quantiles"]
    # The tails are extrapolated from the outermost quantiles, since the least or the greatest value may be an outlier.
    padded = np.clip(np.pad(quantiles, 1, "reflect", reflect_type="odd"), part["least"], part["greatest"])
    levels = (np.arange(-1, len(quantiles) + 1) + 0.5) / len(quantiles)
    return np.append(repeated, np.interp((np.arange(rest) + 0.5) / rest, levels, padded))


def _merged_labels(parts: Sequence[ColumnSummary], sizes: Array) -> ColumnSummary:
    """Add up a category's counts by hash, after scaling each part's to its entry in `sizes`, in case it was sampled."""
    bits = min(part["bits"] for part in parts)
    hashes = np.concatenate([np.array(part["hashes"]) >> (part["bits"] - bits) for part in parts])
    counts = np.concatenate([_scaled_counts(part["counts"], size) for part, size in zip(parts, sizes)])
    merged = hashed_counts(hashes[counts > 0], counts[counts > 0], bits)
    named = sorted({label for part in parts for label in part["labels"]})
    counted = np.isin(label_hashes(named, merged["bits"]), merged["hashes"])
    return merged | ColumnSummary(labels=[label for label, kept in zip(named, counted) if kept])


def _merged_numbers(parts: Sequence[ColumnSummary], sizes: Array) -> ColumnSummary:
    merged = summarise_numbers(np.concatenate([_values_like(*pair) for pair in zip(parts, sizes)]).astype(float))
    least, greatest = min(part["least"] for part in parts), max(part["greatest"] for part in parts)
    return merged | ColumnSummary(least=least, greatest=greatest)


def _merged_for_rules(parts: Sequence[Any], present: Array, sizes: Array) -> Any:
    """Merge the figures from which a column's rules are learned. A key that is in both parts goes unnoticed."""
    shared = set(parts[0]).intersection(*parts)
    merged: dict[str, Any] = {key: sum(part[key] for part in parts) for key in shared & {"spelt", "garbled", "padded"}}
    for key in shared & {"shapes", "characters"}:
        merged[key] = dict(sum((Counter(part[key]) for part in parts), Counter()))
    for key in shared & {"repeats", "time_of_day"}:
        merged[key] = np.average([part[key] for part in parts], axis=0, weights=present).round(6).tolist()
    if "fractions" in shared:
        merged["fractions"] = int(
            np.ceil([part["fractions"] / part["n"] * size for part, size in zip(parts, sizes)]).sum()
        )
    if "sketch" in shared:
        merged["sketch"] = sorted({key for part in parts for key in part["sketch"]})[:SKETCHED_KEYS]
    return merged


def _merged_column(parts: Sequence[ColumnSummary], rows: Array) -> ColumnSummary:
    """Merge one column's summaries. `rows` holds the number of rows in each part."""
    missing = np.array([part["missing"] for part in parts])
    merged = ColumnSummary(missing=float(f"{np.average(missing, weights=rows):.4g}"))
    if not all(part["n"] for part in parts):
        return max(parts, key=lambda part: part["n"]) | merged
    present = np.maximum(rows * (1 - missing), 1)
    sizes = _sample_sizes([part["n"] for part in parts], present)
    merged |= ColumnSummary(n=int(sizes.sum())) | _merged_for_rules(parts, present, sizes)
    if all("commonest" in part for part in parts):
        # This is an upper bound, which is reached if both parts repeat the same value.
        merged["commonest"] = round(float(np.average([part["commonest"] for part in parts], weights=present)), 4)
    if all("hashes" in part for part in parts):
        merged |= _merged_labels(parts, present.round().astype(int))
    if all("quantiles" in part for part in parts):
        merged |= _merged_numbers(parts, sizes)
    if all("mean" in part for part in parts):
        means = np.array([part["mean"] for part in parts])
        mean = np.average(means, axis=0, weights=present)
        # The total variance is that within the parts plus that between their means.
        variances = [part["variance"] for part in parts] + np.sum((means - mean) ** 2, axis=1)
        merged["mean"] = mean.round(4).tolist()
        merged["variance"] = round(float(np.average(variances, weights=present)), 4)
    return merged


def _merged_within(parts: Sequence[Summary], sizes: Array) -> SummariesByLabel:
    """Merge the summaries of the numeric columns within each label of a category.

    Those of the part in which the label has more rows will do.
    """
    merged: SummariesByLabel = {}
    for part, size in zip(parts, sizes.tolist()):
        for category, labels in part.get("within", {}).items():
            for label, in_part in labels.items():
                rows = max(round(in_part["rows"] * size / part["sampled"]), 1)
                so_far = merged.setdefault(category, {}).get(label, LabelSummary(rows=0, numbers={}))
                numbers = in_part["numbers"] if rows > so_far["rows"] else so_far["numbers"]
                merged[category][label] = LabelSummary(rows=so_far["rows"] + rows, numbers=numbers)
    return merged


def merged(stored: Summary, rest: Summary) -> Summary:
    """Return the summary of a stored batch together with further rows of its period."""
    parts = (stored, rest)
    rows = np.array([stored["rows"], rest["rows"]])
    sizes = _sample_sizes([part["sampled"] for part in parts], rows)
    # Rows that are equal by chance grow commoner with a batch's size, at most in proportion.
    most_distinct = max(part["rows"] * (1 - part["duplicates"]) for part in parts)
    duplicates = min(stored["duplicates"] + rest["duplicates"], 1 - most_distinct / rows.sum())
    whole = stored | Summary(
        name=stored["name"],
        fingerprint=f"{sum(int(part['fingerprint'], 16) for part in parts) % 2**64:016x}",
        rows=int(rows.sum()),
        sampled=int(sizes.sum()),
        duplicates=float(f"{duplicates:.4g}"),
        columns={name: _merged_column([part["columns"][name] for part in parts], rows) for name in stored["columns"]},
        pairs=np.average([part["pairs"] for part in parts], axis=0, weights=rows).round(3).tolist(),
        within=_merged_within(parts, sizes),
        spans=sorted(stored["spans"] + rest["spans"]),
    )
    if "twins" in stored:
        whole["twins"] = min(stored["twins"] + rest["twins"], 2 * whole["duplicates"], 1)
    if stored.get("relations"):
        whole["relations"] = np.add(stored["relations"], rest["relations"]).tolist()
    if "phases" in stored:
        whole["copies"] = round(float(np.average([part["copies"] for part in parts], weights=rows)), 6)
        phases = [part["phases"] for part in parts]
        whole["phases"] = _merged_numbers(phases, sizes) | _merged_for_rules(phases, rows, sizes)
    return whole
