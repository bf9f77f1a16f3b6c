"""Summarising a batch of rows in a few numbers for each column, which a baseline stores in place of the rows.

A summary depends on no other batch, so a baseline can add new batches and forget old ones. The summaries are written to
a file, so rare labels and those that look personal are stored only as hashes.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, NUMBER, TEXT, Array, Column, Rows
from kerneltest.history.embeddings import READ_TEXTS, kernel_features
from kerneltest.history.hashing import LABEL_BITS, label_hashes, text_hashes
from kerneltest.history.pairs import dependences, thinned
from kerneltest.history.periods import DAY
from kerneltest.history.relations import broken_rows
from kerneltest.history.specs import GAPS, PADDING, PHASE, TIME, ColumnSpec, data_columns, holds_dates, is_id
from kerneltest.history.tally import TIMED_ROWS, WHOLE_ROWS, Tally
from kerneltest.history.texts import GARBLED, shapes_of, texts_of

# A numeric column is stored as its commonest values and quantiles of the rest. These are the most of each.
MOST_REPEATED, QUANTILES = 24, 32
# A value counts as repeated if it fills this share of the rows, and at least two.
_REPEATED_SHARE = 0.01
# A small batch gets one quantile for this many rows.
_ROWS_PER_QUANTILE = 4
# Whole numbers from here up may be ids that were not recognised, so they are rounded.
_LONG_NUMBER = 1e8
# The rounding leaves about this many steps in their interquartile range.
_STEPS_IN_SPREAD = 100

# Labels are counted by fewer bits of their hash where a column would otherwise need more counts than this.
_MOST_COUNTS = 1000
# A label is stored by name only if it is common: it must fill this share of the rows, and this many.
_NAMED_SHARE, NAMED_ROWS = 0.02, 5
# It must also be short: at most this many characters and words.
_NAMED_CHARACTERS, _NAMED_WORDS = 40, 4
# It must not look like the number of a card, an account or a telephone, or like an e-mail address.
_PERSONAL = re.compile(r"(\d[-. ()]{0,2}){9}(?![\d:])|\w@[\w-]+\.\w")

# A key's sketch is its smallest hashes. This many show that a tenth of a batch's keys were in an earlier one.
SKETCHED_KEYS = 64
# A column gets a sketch if this share of its values are distinct, as order numbers are in a table of order lines.
_DISTINCT_SHARE = 0.2
# A batch's shapes are stored if it has no more than this many.
_MOST_SHAPES = 8

# At most this many numeric columns are summarised within the labels of at most this many categories.
_NUMBERS_WITHIN, _CATEGORIES_WITHIN = 20, 5
# A label needs this many rows for such a summary.
_ROWS_WITHIN = 10


class ColumnSummary(TypedDict, total=False):
    """The summary of one column in one batch. Which keys it has depends on the column's kind."""

    # This is the share of all the batch's rows in which the column is missing.
    missing: float
    # This counts the values on which the rest of the summary is based: a sample, except for a category's labels.
    n: int
    # These four describe a number, a date, a text's length or an embedding's norm. Quantiles leave out repeated values.
    least: float
    greatest: float
    quantiles: list[float]
    repeated: list[float]
    # There is a count for each of the `repeated` values, or for each of a category's `hashes`.
    counts: list[int]
    # A category's labels are stored as hashes of this many bits, and its common labels by name too.
    bits: int
    hashes: list[int]
    labels: list[str]
    # These are the mean and the total variance of a text's or an embedding's kernel features.
    mean: list[float]
    variance: float
    # For a text, an embedding or the kind `gaps`, this is the share of rows that repeat the commonest value.
    commonest: float
    # Batches of file format 1 have none of the rest. This counts a number's values that are not whole.
    fractions: int
    # For dates, these are the share that fall on midnight, and the mean cosine and sine of the time of day.
    time_of_day: list[float]
    # For a possible key, these are the share of values that repeat another, and the sketch of its values.
    repeats: float
    sketch: list[int]
    # Among `spelt` ids, labels or texts, these count those of each shape, those whose shape has each character, and
    # those with a garbled encoding.
    spelt: int
    shapes: dict[str, int]
    characters: dict[str, int]
    garbled: int
    # This counts the sampled values with spaces around them, if the table's format can tell.
    padded: int


class LabelSummary(TypedDict):
    """The summary of the sampled rows that have one label of a category."""

    rows: int
    # Each numeric column has its share of missing values, followed, if enough rows have a value, by its quartiles
    # and by their mean rank in the batch, from 0 to 1. File format 1 has no ranks.
    numbers: dict[str, list[float]]


# The keys are a category's name, and then one of its labels.
SummariesByLabel = dict[str, dict[str, LabelSummary]]


class Summary(TypedDict):
    """The summary of one batch."""

    name: str
    # The fingerprint is the sum of the rows' hashes, in hexadecimal.
    fingerprint: str
    rows: int
    sampled: int
    # This is the share of rows that repeat another.
    duplicates: float
    columns: dict[str, ColumnSummary]
    # Each followed pair of columns has its dependence and its rank correlation.
    pairs: list[list[float]]
    # This is the share of rows that are equal to another, the first of each kind included.
    twins: NotRequired[float]
    # This counts the sampled rows that break each of the baseline's relations.
    relations: NotRequired[list[int]]
    # A dated batch has its share of rows that repeat another in their time too, and a summary of their phases: the
    # shares of the period that had passed at their times.
    copies: NotRequired[float]
    phases: NotRequired[ColumnSummary]
    # The user has said that this batch's changes were meant.
    accepted: NotRequired[bool]
    # Some categories have a summary for each of their common labels.
    within: NotRequired[SummariesByLabel]
    # A dated batch has the first and the last time of each part in which it came.
    spans: NotRequired[list[list[float]]]
    # A batch that was completed later has the fingerprints of the parts in which it came.
    parts: NotRequired[list[str]]
    # This counts the rows of earlier batches that came with this one, and were left out.
    late: NotRequired[int]


def field_of(summaries: Sequence[Mapping], key: str) -> Array:
    """Return each summary's value for this key, or NaN where it has none."""
    return np.array([summary.get(key, np.nan) for summary in summaries], float)


def _rounded(values: Array, digits: int) -> list[float]:
    """Round the values to this many significant digits."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]


def _as_decimals(values: Array) -> list[float]:
    """Round values below 1e5 to seven digits, which makes a single-precision value equal to its decimal."""
    return np.where(np.abs(values) < 1e5, _rounded(values, 7), values).tolist()


def digits_to_store(values: Array) -> int | None:
    """Return how many leading digits of long whole numbers show their distribution, or None for other numbers."""
    if not len(values) or (values % 1).any() or (size := np.median(np.abs(values))) < _LONG_NUMBER:
        return None
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) or size
    return max(int(np.ceil(np.log10(size * _STEPS_IN_SPREAD / spread))) + 1, 3)


def _with_digits(summary: ColumnSummary, digits: int) -> ColumnSummary:
    """Return the summary with its stored values rounded to this many significant digits."""
    least, greatest = _rounded(np.array([summary["least"], summary["greatest"]]), digits)
    quantiles, repeated = (_rounded(np.array(values), digits) for values in (summary["quantiles"], summary["repeated"]))
    return summary | ColumnSummary(least=least, greatest=greatest, quantiles=quantiles, repeated=repeated)


def summarise_numbers(values: Array) -> ColumnSummary:
    """Summarise values by their extremes, their commonest repeats, and evenly spaced quantiles of the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_REPEATED]
    repeated = np.sort(commonest[counts[commonest] >= max(2, _REPEATED_SHARE * len(values))])
    rest = np.repeat(np.delete(distinct, repeated), np.delete(counts, repeated))
    count = min(QUANTILES, math.ceil(len(rest) / _ROWS_PER_QUANTILE))
    quantiles = rest
    if count:
        positions = (np.arange(count) + 0.5) * len(rest) / count - 0.5
        quantiles = np.interp(positions, np.arange(len(rest)), rest)
    spread = np.ptp(quantiles) if count > 1 else 0
    if spread:
        # Four digits are kept beyond the leading ones that all the quantiles share.
        digits = int(np.clip(4 + np.log10(np.abs(quantiles).min() / spread + 1), 4, 15)) + 1
        rounded_quantiles = _rounded(quantiles, digits)
    else:
        rounded_quantiles = _as_decimals(quantiles)
    return ColumnSummary(
        n=len(values),
        least=float(distinct[0]),
        greatest=float(distinct[-1]),
        quantiles=rounded_quantiles,
        repeated=_as_decimals(distinct[repeated]),
        counts=counts[repeated].tolist(),
    )


def hashed_counts(hashes: Array, counts: Array, bits: int) -> ColumnSummary:
    """Add up the counts by hash, with fewer bits if there would be too many."""
    while len(np.unique(hashes)) > _MOST_COUNTS:
        hashes, bits = hashes >> 1, bits - 1
    distinct, inverse = np.unique(hashes, return_inverse=True)
    totals = np.bincount(inverse, counts).astype(int)
    return ColumnSummary(n=int(totals.sum()), bits=bits, hashes=distinct.tolist(), counts=totals.tolist())


def may_be_named(label: str) -> bool:
    short = len(label) <= _NAMED_CHARACTERS and len(label.split()) <= _NAMED_WORDS
    return short and not _PERSONAL.search(label)


def _summarise_labels(counts: Array, labels: Sequence[str]) -> ColumnSummary:
    """Summarise a category by its counts for each hash, and the names of its common labels."""
    used = np.flatnonzero(counts)
    hashed = hashed_counts(label_hashes([labels[code] for code in used.tolist()]), counts[used], LABEL_BITS)
    common = (labels[code] for code in used[counts[used] >= max(NAMED_ROWS, _NAMED_SHARE * hashed["n"])])
    return hashed | ColumnSummary(labels=sorted(filter(may_be_named, common)))


def least_stored_share(summary: ColumnSummary) -> float:
    """Return the share of a number's rows below which a repeated value was not stored."""
    full = len(summary["repeated"]) >= MOST_REPEATED
    return (min(summary["counts"]) if full else max(2, _REPEATED_SHARE * summary["n"])) / summary["n"]


def weighted_values(summaries: Sequence[ColumnSummary]) -> tuple[Array, Array]:
    """Return each batch's stored values in order, and the share of its rows that each stands for.

    Both are batches by values. The values are the repeated ones and the quantiles, padded with zero weights.
    """
    width, padded, row_counts = MOST_REPEATED + QUANTILES, [], []
    for summary in summaries:
        quantiles = summary.get("quantiles", [])
        stored, counts = (
            (summary["repeated"] + quantiles, summary["counts"]) if "quantiles" in summary else ([0.0], [0])
        )
        rows_per_quantile = (summary["n"] - sum(counts)) / len(quantiles) if quantiles else 0
        padded += stored + stored[:1] * (width - len(stored))
        row_counts += counts + [rows_per_quantile] * len(quantiles) + [0] * (width - len(stored))
    values, weights = (np.array(flat, float).reshape(-1, width) for flat in (padded, row_counts))
    order = np.argsort(values, axis=1, kind="stable")
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)
    return np.take_along_axis(values, order, 1), np.take_along_axis(weights, order, 1)


def _time_of_day(seconds: Array) -> list[float]:
    angles = 2 * np.pi * (seconds % DAY) / DAY
    return np.mean([angles == 0, np.cos(angles), np.sin(angles)], axis=1).round(4).tolist()


def _summarise_keys(name: str, tally: Tally) -> ColumnSummary:
    """Return the share of a column's values that repeat, with a sketch of them if many are distinct.

    The sketch is a bottom-k sample (Cohen and Kaplan, 2007). Its hashes are cut to 17 significant bits, which is enough
    to compare two batches, and too few to find an id by trying them all.
    """
    repeats = tally.repeats[name]
    summary = ColumnSummary(repeats=float(f"{repeats.share(tally.rows):.4g}"))
    if summary["repeats"] <= 1 - _DISTINCT_SHARE:
        smallest = (repeats.distinct[:SKETCHED_KEYS] / 2.0**64).astype(np.float32)
        summary["sketch"] = (smallest.view(np.uint32) >> 6).tolist()
    return summary


def _summarise_spelling(rows: Rows, name: str, spec: ColumnSpec) -> ColumnSummary:
    """Count the ids, labels or texts by how they are spelt. Free text has too many shapes to count."""
    texts, codes = texts_of(thinned(rows, READ_TEXTS), name)
    counts = {text: count for text, count in zip(texts, np.bincount(codes).tolist()) if text}
    garbled = sum(count for text, count in counts.items() if not text.isascii() and GARBLED.search(text))
    summary = ColumnSummary(spelt=sum(counts.values()), garbled=garbled)
    if PADDING + name in rows.columns:
        summary["padded"] = int(np.count_nonzero(rows[PADDING + name].values))
    if spec["kind"] == TEXT:
        return summary
    shapes: Counter[str] = Counter()
    for shape, count in zip(shapes_of(counts), counts.values()):
        shapes[shape] += count
    characters = sorted(set("".join(shapes)))
    summary["characters"] = {
        item: sum(count for shape, count in shapes.items() if item in shape) for item in characters
    }
    return summary | ColumnSummary(shapes=dict(sorted(shapes.items()))) if len(shapes) <= _MOST_SHAPES else summary


def _commonest_share(values: Array) -> float:
    """Return the share of the values that repeat the commonest one, not counting its first occurrence."""
    return round(float(np.unique(values, return_counts=True)[1].max() - 1) / len(values), 4)


def _summarise_column(column: Column, spec: ColumnSpec, tally: Tally) -> ColumnSummary:
    values = column.values[~column.missing()]
    if not len(values):
        return ColumnSummary(n=0)
    if holds_dates(spec) and column.kind == DATE:
        dates = ColumnSummary(commonest=_commonest_share(values), time_of_day=_time_of_day(values))
        return summarise_numbers(values) | dates
    if spec["kind"] == GAPS:
        return ColumnSummary(n=len(values), commonest=_commonest_share(values))
    if spec["kind"] == NUMBER:
        return summarise_numbers(values) | ColumnSummary(fractions=int(np.count_nonzero(values % 1)))
    if spec["kind"] == CATEGORY:
        counts = tally.label_counts.get(column.name)
        return _summarise_labels(np.bincount(values) if counts is None else counts, column.labels)
    if spec["kind"] == TEXT:
        values = values[:: math.ceil(len(values) / READ_TEXTS)]
        sizes = np.array(list(map(len, values)))
        keys = text_hashes(values)
    else:
        # The norms are rounded, since those of unit vectors differ in their last digits only.
        sizes = np.array(_rounded(np.linalg.norm(values, axis=1), 3))
        keys = values.sum(axis=1)
    features = kernel_features(values, spec)
    return summarise_numbers(sizes.astype(float)) | ColumnSummary(
        mean=features.mean(axis=0).round(4).tolist(),
        variance=round(float(features.var(axis=0).sum()), 4),
        commonest=_commonest_share(keys),
    )


def _ranks(values: Array) -> Array:
    """Return each value's mid-rank among those that are present, from 0 to 1. A missing value gets 0."""
    ordered = np.sort(values[~np.isnan(values)])
    doubled = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), 0, doubled / max(2 * len(ordered), 1))


def _summarise_within_labels(
    rows: Rows, specs: Mapping[str, ColumnSpec], columns: Mapping[str, ColumnSummary]
) -> Iterator[tuple[str, dict[str, LabelSummary]]]:
    """Yield the first few categories and flags, each with a summary of the numeric columns within its labels."""
    numbers = [name for name, spec in specs.items() if spec["kind"] == NUMBER][:_NUMBERS_WITHIN]
    if not numbers:
        return
    values = np.array([rows[name].values for name in numbers])
    ranks = np.array([_ranks(column_values) for column_values in values])
    flags = {name: {"0": 0, "1": 1} for name, spec in specs.items() if spec["kind"] == NUMBER and spec.get("flag")}
    named = {
        name: {label: rows[name].labels.index(label) for label in summary["labels"]}
        for name, summary in columns.items()
        if summary.get("labels")
    }
    for category, codes in list((named | flags).items())[:_CATEGORIES_WITHIN]:
        by_label = {}
        for label, code in codes.items():
            # This is numeric columns by the label's rows. Missing values sort last.
            members = rows[category].values == code
            ordered = np.sort(values[:, members], axis=1)
            label_rows = ordered.shape[1]
            if label_rows < _ROWS_WITHIN:
                continue
            counts = np.count_nonzero(~np.isnan(ordered), axis=1)
            quartiles = np.take_along_axis(ordered, np.maximum(counts[:, None] - 1, 0) * [1, 2, 3] // 4, 1).tolist()
            mean_ranks = (ranks[:, members].sum(axis=1) / np.maximum(counts, 1)).round(3).tolist()
            by_column = {}
            for name, count, column_quartiles, rank in zip(numbers, counts.tolist(), quartiles, mean_ranks):
                if name == category:
                    continue
                by_column[name] = [round(1 - count / label_rows, 3)]
                if count >= _ROWS_WITHIN:
                    by_column[name] += [_compact_number(value, specs[name].get("digits")) for value in column_quartiles]
                    by_column[name].append(rank)
            by_label[label] = LabelSummary(rows=label_rows, numbers=by_column)
        yield category, by_label


def _compact_number(value: float, digits: int | None) -> float:
    """Round a value for the file: to `digits` digits if given, and to seven unless it is a whole number."""
    value = float(f"{value:.{digits}g}") if digits else value
    return int(value) if value.is_integer() and abs(value) < 1e15 else float(f"{value:.7g}")


def summarise(
    name: str,
    tally: Tally,
    specs: Mapping[str, ColumnSpec],
    pairs: Sequence[Sequence[str]],
    relations: Sequence[Sequence[str]] | None,
) -> Summary:
    """Return a batch's summary. Missing values, labels and extremes cover every row, and the other figures a sample."""
    rows = tally.sample
    columns = {}
    for index, column in enumerate(data_columns(rows)):
        if not (spec := specs.get(column.name)):
            continue
        figures = ColumnSummary(missing=float(f"{tally.missing[index] / tally.rows:.4g}"))
        figures |= _summarise_column(column, spec, tally)
        if "least" in figures and column.numeric:
            figures["least"], figures["greatest"] = float(tally.least[index]), float(tally.greatest[index])
        if figures["n"] and (digits := spec.get("digits")):
            figures = _with_digits(figures, digits)
        if figures["n"] and column.name in tally.repeats:
            figures |= _summarise_keys(column.name, tally)
        if figures["n"] and (is_id(spec) or spec["kind"] in (CATEGORY, TEXT)):
            figures |= _summarise_spelling(rows, column.name, spec)
        columns[column.name] = figures
    summary = Summary(
        name=name,
        fingerprint=f"{tally.fingerprint:016x}",
        rows=tally.rows,
        sampled=len(rows),
        duplicates=float(f"{tally.repeats[WHOLE_ROWS].share(tally.rows):.4g}"),
        twins=float(f"{tally.repeats[WHOLE_ROWS].share(tally.rows, with_originals=True):.4g}"),
        columns=columns,
        pairs=dependences(rows, specs, pairs).round(3).tolist(),
        relations=broken_rows(rows, relations or ()),
        within=dict(_summarise_within_labels(rows, specs, columns)),
    )
    if PHASE in rows.columns and len(phases := rows[PHASE].values[~rows[PHASE].missing()]):
        summary["spans"] = [list(tally.span)]
        summary["copies"] = float(f"{tally.repeats[TIMED_ROWS].share(tally.rows):.4g}")
        time_of_day = _time_of_day(rows[TIME].values[~rows[TIME].missing()])
        summary["phases"] = summarise_numbers(phases.astype(float).round(4)) | ColumnSummary(time_of_day=time_of_day)
    return summary
