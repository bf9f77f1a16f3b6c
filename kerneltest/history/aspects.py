"""The aspects in which batches are compared, such as a column's distribution or its share of missing values.

An aspect gives every batch a point in one or more coordinates, and that point's sampling variance. Throughout, the
batches come oldest first and the last is the new one, and `counts` holds each batch's number of sampled values.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from kerneltest.data.columns import CATEGORY, NUMBER, TEXT, Array, quotient
from kerneltest.history.forecast import quantile
from kerneltest.history.hashing import LABEL_BITS
from kerneltest.history.labels import label_counts
from kerneltest.history.specs import FOLLOWS_THE_BATCH, GAPS, ColumnSpec
from kerneltest.history.summary import ColumnSummary, Summary, field_of, least_stored_share, weighted_values
from kerneltest.settings import MIN_BATCHES

# A number's ranks are spread over this many overlapping bins, which are the features of a triangular kernel.
_BINS = 12
# A label gets an aspect of its own if it fills this share of a fifth of the past batches.
_LABEL_SHARE = 0.02
# At most this many labels of a column get one.
_FOLLOWED_LABELS = 20
# A category's distribution has at most this many coordinates.
_FOLDED_LABELS = 64
# A floor is the least distance that counts, however steady the history. That for a share is in the arcsine of its
# root, where it comes to 0.01% from none, or one percentage point at a half.
_SHARE_FLOOR = 0.01
# The floor for a batch's size is in the logarithm of its rows.
_ROWS_FLOOR = 0.03
# The floor for an extreme value is in the logarithm of its distance from the median.
_EXTREME_FLOOR = 0.4
# A short or a late load is the commonest fault, so an aspect of the whole batch has the weight of this many others.
WHOLE_BATCH_WEIGHT = 10
# A column needs values in this many batches for any forecast.
_FEWEST_BATCHES = 4
# A label has a forecast only if it was in this many of the last few batches, as one of weekends is in three weeks.
_RECENT_SIGHTS, _RECENT_BATCHES = 6, 22
# These stand for the figures of a column that has too few values among one label's rows.
_NO_FIGURES = (1, np.nan, np.nan, np.nan, np.nan)
_SHOWN_QUANTILES = {
    "median": 0.5,
    "lower quartile": 0.25,
    "upper quartile": 0.75,
    "5th percentile": 0.05,
    "95th percentile": 0.95,
}


@dataclass(frozen=True)
class Aspect:
    """One way of comparing the batches, which becomes a sub-test of this `kind` on these `columns`."""

    kind: str
    columns: tuple[str, ...]
    # The points are batches by coordinates. The noise is each point's sampling variance, infinite if it has no value.
    points: Array
    noise: Array
    # These are figures that a person would look at, by name, with a value for each batch. The most unusual is shown.
    measures: Mapping[str, Array]
    # This says whether the measures are shares.
    shares: bool = False
    floor: float = _SHARE_FLOOR
    # A one-sided aspect counts only a rise.
    one_sided: bool = False
    # The effect is the size of the last batch's change, from 0 to 1.
    effect: float = 0.0
    # A counted aspect is a share of rows, whose sampling noise holds even if past batches showed none.
    counted: bool = False
    # This is the rule, if any, that the aspect is constant.
    rule: str = ""
    # This is the aspect's share of the level, relative to the others'.
    weight: float = 1.0
    # If the aspect is about the rows with one label, this is the category and the label.
    segment: tuple[str, str] | None = None
    # Whether a slow rise or fall in the aspect is looked for.
    may_creep: bool = False
    # Below this value, the measures are not stored, and say only that they are under it.
    cut_off: float = 0.0

    @property
    def subject(self) -> str:
        """What the aspect is about, such as "amount: missing"."""
        return ": ".join(filter(None, [" and ".join(self.columns), self.kind]))


def variance_of_mean(variance: float, counts: Array) -> Array:
    """Return the variance of a mean of each count of values, which is infinite for none."""
    return np.where(counts > 0, variance / np.maximum(counts, 1), np.inf)


def _median(values: Array) -> Array:
    return quantile(values.T, 0.5)


def _last_change(values: Array, counts: Array) -> Array:
    """Return the last batch's value less the median of the past batches', or 0 if either side has no values."""
    past = values[:-1][counts[:-1] > 0]
    return values[-1] - _median(past) if len(past) and counts[-1] else 0 * values[-1]


def share_aspect(
    kind: str, columns: tuple[str, ...], measure: str, shares: Array, counts: Array, one_sided: bool = False
) -> Aspect:
    """Return the aspect of one share p in each batch. Its point is arcsin(√p), whose variance is 1/(4n) for any p."""
    return Aspect(
        kind,
        columns,
        points=np.arcsin(np.sqrt(np.clip(shares, 0, 1)))[:, None],
        noise=variance_of_mean(0.25, counts),
        measures={measure: np.where(counts > 0, shares, np.nan)},
        shares=True,
        one_sided=one_sided,
        counted=True,
        effect=abs(float(_last_change(shares, counts))),
    )


def _whole_batch_aspects(batches: Sequence[Summary]) -> Iterator[Aspect]:
    """Yield the aspects for the number of rows and for the share of duplicate rows."""
    # A new batch is judged with any late rows of earlier batches that it holds, so the past ones count theirs too.
    rows = field_of(batches, "rows") + np.nan_to_num(field_of(batches, "late"))
    usual = np.median(rows[:-1])
    effect = 1 - min(rows[-1], usual) / max(rows[-1], usual)
    yield Aspect(
        "rows",
        (),
        points=np.log(rows)[:, None],
        noise=np.full(len(rows), 1 / np.median(rows)),
        measures={"rows": rows},
        floor=_ROWS_FLOOR,
        effect=effect,
        weight=WHOLE_BATCH_WEIGHT,
        may_creep=True,
    )
    # Where many rows are equal as it is, a load that ran twice shows best in that no row is left alone.
    for key, measure in (("duplicates", "a copy of an earlier row"), ("twins", "a copy of any other row")):
        shares = field_of(batches, key)
        counts = np.where(np.isnan(shares), 0, field_of(batches, "sampled"))
        aspect = share_aspect("duplicates", (), measure, np.nan_to_num(shares), counts, one_sided=True)
        # Rows that are equal by chance grow commoner with a batch's size, at most in proportion.
        expected = 1 - (1 - quantile(shares, 0.5)) ** np.maximum(rows / np.median(rows), 1)
        points = np.maximum(aspect.points - np.arcsin(np.sqrt(expected))[:, None], 0)
        yield replace(aspect, points=points, rule="no_duplicates", weight=WHOLE_BATCH_WEIGHT / 2)


def _mean_features(features: Array, weights: Array, counts: Array) -> tuple[Array, Array]:
    """Return each batch's weighted mean of the features, and its sampling variance, pooled over the batches.

    `features` is batches by values by features, and `weights` is batches by values.
    """
    means = np.einsum("bp,bpf->bf", weights, features)
    within = np.einsum("bp,bpf->b", weights, (features - means[:, None]) ** 2)[counts > 0]
    return means, variance_of_mean(float(np.average(within, weights=np.sqrt(counts[counts > 0]))), counts)


def _coarseness(summary: ColumnSummary) -> float:
    """Return the variance that storing only a few quantiles adds, in units of one row's variance.

    It matters for a tiny batch, which has fewer quantiles than there are bins.
    """
    if not summary.get("quantiles"):
        return 0.0
    return min(4 / len(summary["quantiles"]) ** 3, 1) * (1 - sum(summary["counts"]) / summary["n"]) ** 2


def _rank_bins(values: Array, weights: Array) -> Array:
    """Return each value's share in each bin, by its mid-rank among the values of all the batches."""
    _, inverse = np.unique(values, return_inverse=True)
    pooled = np.bincount(inverse.ravel(), weights.ravel()) / weights.sum()
    ranks = (np.cumsum(pooled) - pooled / 2)[inverse.reshape(values.shape), None]
    return np.maximum(1 - np.abs(ranks * (_BINS - 1) - np.arange(_BINS)), 0)


def _number_aspects(name: str, summaries: Sequence[ColumnSummary], counts: Array, suffix: str = "") -> Iterator[Aspect]:
    """Yield the aspects for a number's distribution of ranks, its location, and its least and greatest value.

    `suffix` follows each measure's name, as in "median length", if the numbers are not the column's values.
    """
    values, weights = weighted_values(summaries)
    means = np.sum(values * weights, axis=1)
    # Where batches lie further apart than their own rows do, as under a strong trend, ranks would show only that. Each
    # is then centred, so that they show its shape.
    within = _median(np.sum(weights * np.abs(values - means[:, None]), axis=1)[counts > 0])
    apart = _median(np.abs(means - _median(means[counts > 0]))[counts > 0]) > within > 0
    histograms, noise = _mean_features(_rank_bins(values - apart * means[:, None], weights), weights, counts)
    noise = noise * (1 + counts * np.array(list(map(_coarseness, summaries))))
    cumulative = np.cumsum(weights, axis=1)
    measures = {}
    for label, share in _SHOWN_QUANTILES.items():
        quantiles = values[np.arange(len(values)), np.argmax(cumulative >= share, axis=1)]
        measures[label + suffix] = np.where(counts > 0, quantiles, np.nan)
    # The mean is offered too, since quantiles hardly move in a column of few distinct values.
    measures["mean" + suffix] = np.where(counts > 0, means, np.nan)
    # The effect is the total variation distance from the usual histogram.
    effect = float(min(np.abs(_last_change(histograms, counts)).sum() / 2, 1))
    # In a column of few values, one row may be far more than the usual noise.
    one_row = 1 / quantile(counts, 0.5).clip(1)
    floor = max(_SHARE_FLOOR / 2, one_row)
    yield Aspect("values", (name,), histograms, noise, measures, floor=floor, effect=effect)

    # In ranks, a batch far above all others is no odder than the highest. In units of the spread it is.
    order = np.argsort(values, axis=None)
    median = values.flat[order[np.searchsorted(np.cumsum(weights.flat[order]), weights.sum() / 2)]]
    least, greatest = field_of(summaries, "least"), field_of(summaries, "greatest")
    mean_deviations = np.sum(weights * np.abs(values - median), axis=1)[counts > 0]
    spread = float(_median(mean_deviations))
    if not spread:
        # A column that is mostly one value takes its spread from the batches in which it varies.
        largest_deviations = np.fmax(greatest - median, median - least)[counts > 0]
        varying = largest_deviations[largest_deviations > 0]
        spread = float(np.median(varying if len(varying) > 2 else [max(abs(median), 1)]))
    features = np.arcsinh(quotient(values - median, spread))
    locations, noise = _mean_features(features[..., None], weights, counts)
    floor = max(_SHARE_FLOOR, one_row * quantile(np.ptp(features[counts > 0], axis=1), 0.9) / 2)
    if apart:
        effect = min(abs(float(_last_change(means, counts))) / (2 * spread), 1)
    yield Aspect("values", (name,), locations, noise, measures, floor=floor, effect=effect, may_creep=True)

    yield from extreme_aspects(name, least, greatest, median, spread, counts, suffix)


def extreme_aspects(
    name: str, least: Array, greatest: Array, median: float, spread: float, counts: Array, suffix: str
) -> Iterator[Aspect]:
    """Yield the aspects for how far each batch's least and greatest value lie from the `median`."""
    for label, ends, sign in (("least", least, -1), ("greatest", greatest, 1)):
        log_distances = np.log(quotient(np.maximum(sign * (np.nan_to_num(ends) - median), 0), spread) + 1)
        points = log_distances
        if counts.all():
            # A larger batch has further extremes. In a heavy tail they grow as the root of its rows.
            points = log_distances - np.log(np.maximum(counts / quantile(counts, 0.75), 1)) / 2
        yield Aspect(
            "extremes",
            (name,),
            points=points[:, None],
            noise=variance_of_mean(0, counts),
            measures={label + suffix: ends},
            floor=_EXTREME_FLOOR,
            one_sided=True,
            effect=1 - float(np.exp(-max(float(_last_change(log_distances, counts)), 0))),
        )


def _repeat_aspects(name: str, summaries: Sequence[ColumnSummary], counts: Array) -> Iterator[Aspect]:
    """Yield the aspect for one value that is suddenly common, as when a default stands in for lost values."""
    repeated = [summary.get("repeated", ()) for summary in summaries]
    values, rows = np.unique(np.fromiter(chain.from_iterable(repeated), float), return_inverse=True)
    if not len(values):
        return
    stored = np.zeros((len(values), len(summaries)))
    batches = np.repeat(np.arange(len(summaries)), list(map(len, repeated)))
    stored[rows, batches] = list(chain.from_iterable(summary.get("counts", ()) for summary in summaries))
    # A value that was not stored may fill anything up to the least stored share, so all are taken to fill that.
    cut_offs = np.array([least_stored_share(summary) if summary["n"] else 0 for summary in summaries])
    shares = np.maximum(stored / np.maximum(counts, 1), cut_offs)
    transformed = np.arcsin(np.sqrt(np.minimum(shares, 1)))
    usual = quantile(np.where(counts > 0, transformed, np.nan)[:, :-1], 0.75)[:, None]
    rises = transformed - np.maximum(usual, np.arcsin(np.sqrt(np.minimum(cut_offs, 1))))
    risen = int(np.argmax(rises[:, -1] + 1e-9 * shares[:, -1]))
    measure = f"the value {values[risen]:.10g}"
    aspect = share_aspect("repeats", (name,), measure, shares[risen], counts, one_sided=True)
    cut_off = float(np.max(cut_offs, where=shares[risen] == cut_offs, initial=0))
    # A batch's point is its largest rise in any value. So where some value or other often stands out, as in readings of
    # the weather, that counts as usual.
    yield replace(aspect, points=np.maximum(rises.max(axis=0), 0)[:, None], cut_off=cut_off)


def _whole_number_aspect(name: str, summaries: Sequence[ColumnSummary], counts: Array) -> Aspect:
    """Return the aspect for the share of whole numbers, which rounding or a new unit changes."""
    fractions = field_of(summaries, "fractions")
    known = np.where(np.isnan(fractions), 0, counts)
    shares = 1 - np.nan_to_num(fractions) / np.maximum(counts, 1)
    return replace(share_aspect("values", (name,), "whole numbers", shares, known), rule="whole")


def _label_aspects(
    name: str, summaries: Sequence[ColumnSummary], counts: Array, known: Mapping[int, str]
) -> Iterator[Aspect]:
    """Yield the aspects for a category's shares together, for its new labels, and for each common label alone.

    `known` has the labels' names by their hashes.
    """
    rows, hashes = label_counts(summaries)
    shares = rows / np.maximum(counts, 1)[:, None]
    # With fewer bits, a hash stands for many labels.
    exact = all(summary.get("bits", LABEL_BITS) == LABEL_BITS for summary in summaries)
    names = {index: known[key] for index, key in enumerate(hashes.tolist()) if exact and key in known}
    usual = np.average(shares, axis=0, weights=np.sqrt(counts))
    # Rare labels weigh more, as in a chi-squared test, but none so much that one row could decide.
    scales = 1 / np.sqrt(usual + 0.02) / 2
    changes = np.abs(_last_change(shares, counts))
    moved = int(np.argmax(changes * scales))
    # The rarest labels are folded together, so that the coordinates are few.
    folds = np.argsort(np.argsort(-usual, kind="stable")) % _FOLDED_LABELS
    yield Aspect(
        "values",
        (name,),
        points=(shares * scales) @ (folds[:, None] == np.arange(folds.max() + 1)),
        noise=variance_of_mean(float(np.sum(usual * (1 - usual) * scales**2)), counts),
        measures={names.get(moved, "a rare label"): np.where(counts > 0, shares[:, moved], np.nan)},
        shares=True,
        effect=float(min(changes.sum() / 2, 1)),
    )

    # A label counts as new in a past batch if no other past batch has it.
    batches = np.count_nonzero(rows[:-1], axis=0)
    new_shares = np.vstack([shares[:-1] * (batches == 1), shares[-1] * (batches == 0)])
    example = names.get(int(np.argmax(new_shares[-1]))) if new_shares[-1].any() else None
    measure = f"new labels such as {example}" if example else "new labels"
    yield replace(share_aspect("labels", (name,), measure, new_shares.sum(axis=1), counts, True), rule="values")

    # The labels are chosen by the past alone. One that comes on two days of the week is common enough.
    common = quantile(shares[:-1][counts[:-1] > 0].T, 0.8)
    followed = min(_FOLLOWED_LABELS, int(np.sum(common >= _LABEL_SHARE)))
    for index in np.argsort(-common, kind="stable")[:followed].tolist():
        came_or_went = not shares[-1, index] or not _median(shares[:-1, index])
        kind = "labels" if came_or_went else "values"
        single = share_aspect(kind, (name,), names.get(index, "a rare label"), shares[:, index], counts)
        yield replace(single, weight=followed**-0.5)


def _kernel_mean_aspects(name: str, summaries: Sequence[ColumnSummary], counts: Array, kind: str) -> Iterator[Aspect]:
    """Yield the aspects for a text's or an embedding's mean kernel features, and for its length or norm."""
    width = max(len(summary.get("mean", ())) for summary in summaries)
    means = np.array([summary.get("mean", [0.0] * width) for summary in summaries])
    distances = np.linalg.norm(means - np.median(means[counts > 0], axis=0), axis=1)
    measure = f"distance from the usual {'words' if kind == TEXT else 'vectors'}"
    measures = {measure: np.where(counts > 0, distances, np.nan)}
    noise = variance_of_mean(float(np.nanmedian(field_of(summaries, "variance"))), counts)
    yield Aspect("values", (name,), means, noise, measures, effect=float(min(distances[-1], 1)))
    yield from _number_aspects(name, summaries, counts, " length" if kind == TEXT else " norm")


def _pair_aspect(columns: tuple[str, str], dependence: Array, correlation: Array, counts: Array) -> Aspect:
    """Return the aspect for the relation of two columns: Fisher's z of their rank correlation or their dependence."""
    # The correlation is preferred where it accounts for most of the dependence, since it also has a sign.
    monotonic = abs(_median(correlation)) >= 0.8 * _median(dependence)
    label, values = ("rank correlation", correlation) if monotonic else ("dependence", dependence)
    # A batch with under ten values counts as having none.
    counts = np.where(counts >= 10, counts, 0)
    return Aspect(
        "pair",
        columns,
        points=np.arctanh(0.99 * values)[:, None],
        noise=variance_of_mean(1.5, counts),
        measures={label: np.where(counts > 0, values, np.nan)},
        effect=min(abs(float(_last_change(values, counts))), 1.0),
    )


def aspects(
    batches: Sequence[Summary],
    specs: Mapping[str, ColumnSpec],
    pairs: Sequence[Sequence[str]],
    names: Mapping[str, Mapping[int, str]],
) -> Iterator[Aspect]:
    """Yield the aspects of the whole batch, of each column's values, and of each followed pair.

    `names` has each category's known labels, by their hashes.
    """
    yield from _whole_batch_aspects(batches)
    counts_by_column = {}
    for name, spec in specs.items():
        summaries = [batch["columns"][name] for batch in batches]
        counts = counts_by_column[name] = field_of(summaries, "n")
        # Before its first value, a column had not been added yet.
        sampled = field_of(batches, "sampled") * (np.cumsum(counts) > 0)
        if np.count_nonzero(sampled) >= _FEWEST_BATCHES:
            missing = share_aspect("missing", (name,), "missing", field_of(summaries, "missing"), sampled)
            yield replace(missing, rule="not_null", may_creep=True)
        if np.count_nonzero(counts) < _FEWEST_BATCHES:
            continue
        commonest = field_of(summaries, "commonest")
        if not np.isnan(commonest).all() and spec.get("reason") != FOLLOWS_THE_BATCH:
            known_counts = np.where(np.isnan(commonest), 0, counts)
            shares = np.nan_to_num(commonest)
            yield share_aspect("repeats", (name,), "the commonest value", shares, known_counts, one_sided=True)
        if spec["kind"] == NUMBER:
            yield from _number_aspects(name, summaries, counts)
            yield from _repeat_aspects(name, summaries, counts)
            yield _whole_number_aspect(name, summaries, counts)
        elif spec["kind"] == CATEGORY:
            yield from _label_aspects(name, summaries, counts, names.get(name, {}))
        elif spec["kind"] != GAPS:
            yield from _kernel_mean_aspects(name, summaries, counts, spec["kind"])
    measured = np.array([batch["pairs"] for batch in batches]).reshape(len(batches), len(pairs), 2)
    for (x, y), (dependence, correlation) in zip(pairs, measured.transpose(1, 2, 0)):
        yield _pair_aspect((x, y), dependence, correlation, np.minimum(counts_by_column[x], counts_by_column[y]))


def segment_aspects(batches: Sequence[Summary]) -> Iterator[Aspect]:
    """Yield an aspect for each number within each common label of the last batch: its mean rank in the whole batch.

    A change in the whole column moves no rank, so only a change that is confined to some labels shows here.
    """
    sampled = field_of(batches, "sampled")
    for category, labels in batches[-1].get("within", {}).items():
        for label, latest in labels.items():
            past = [batch.get("within", {}).get(category, {}).get(label) for batch in batches]
            rows = np.array([summary["rows"] if summary else 0 for summary in past])
            # A column's figures are its share of missing values, its quartiles and its mean rank.
            numbers = [summary["numbers"] if summary else {} for summary in past]
            stored = [by_column.get(name, ()) for name in latest["numbers"] for by_column in numbers]
            flat = chain.from_iterable([values if len(values) == 5 else _NO_FIGURES for values in stored])
            missing, lower, median, upper, ranks = np.fromiter(flat, float).reshape(-1, len(past), 5).transpose(2, 0, 1)
            counts = rows * (1 - missing)
            # A uniform rank has the variance 1/12, and the label's rows are drawn without replacement.
            noise = variance_of_mean(1 / 12, counts) * np.maximum(1 - rows / sampled, 0.1)
            effects = np.minimum(2 * np.abs(ranks[:, -1] - quantile(ranks[:, :-1], 0.5)) * rows[-1] / sampled[-1], 1)
            points = np.where(counts > 0, ranks, 0)[..., None]
            known = counts > 0
            recent = known[:, -_RECENT_BATCHES:].sum(axis=1) >= _RECENT_SIGHTS
            for i in np.flatnonzero(known[:, -1] & (known.sum(axis=1) > MIN_BATCHES) & recent).tolist():
                measures = {"median": median[i], "lower quartile": lower[i], "upper quartile": upper[i]}
                columns, segment = (list(latest["numbers"])[i],), (category, label)
                yield Aspect("values", columns, points[i], noise[i], measures, effect=effects[i], segment=segment)
