"""Finding the segment of a new batch in which a column changed, such as the rows with `vehicle = van`.

A baseline stores each numeric column's quartiles and share of missing values within the common labels of some
categories. A label is named if those moved far more than usual while the other labels stayed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.summary import Summary
from kerneltest.methods.drift.details import DriftSubtest, Segment
from kerneltest.methods.drift.search import MOST_CHANGE_OUTSIDE, SegmentSearch
from kerneltest.settings import MIN_BATCHES
from kerneltest.support.spelling import format_numbers

# A label stands out if its move is this many times what nine in ten of its past batches stayed within.
_STANDS_OUT = 3.0
# From this multiple on, another label counts as having moved too.
_MOVED = 1.5


def _label_move(
    batches: Sequence[Summary], category: str, label: str, name: str, missing: bool
) -> tuple[float, float, str] | None:
    """Return how far the column `name` moved within one label in the last batch, or None if too little is stored.

    The move is given as a multiple of the label's usual moves, in a unit that all labels share, and in words. It is
    that of the share of missing values if `missing` is set, and otherwise that of the quartiles.
    """
    # A column's stored figures are its share of missing values, and then its quartiles if it had enough values.
    figures = slice(1) if missing else slice(1, 4)
    summaries = (batch.get("within", {}).get(category, {}).get(label) for batch in batches)
    known = [summary for summary in summaries if summary and summary["numbers"].get(name, [])[figures]]
    if len(known) <= MIN_BATCHES or known[-1] is not batches[-1]["within"][category][label]:
        return None
    rows = np.array([summary["rows"] for summary in known])
    values: Array = np.array([summary["numbers"][name][figures] for summary in known])
    usual = np.median(values[:-1], axis=0)
    if missing:
        locations = np.arcsin(np.sqrt(values[:, 0]))
        spread = 1
        shown, measure = 0, "missing"
    else:
        # Tukey's trimean moves less jerkily than a median does among few distinct values.
        locations = values @ [0.25, 0.5, 0.25]
        # If the interquartile range is 0, the range of the past quartiles stands in, or else a fraction of the median.
        spread = usual[2] - usual[0] or np.ptp(values[:-1]) or 1e-3 * abs(usual[1])
        # The median is shown unless another quartile moved three times as far.
        shown = int(np.argmax(np.abs(values[-1] - usual) * [1, 3, 1]))
        measure = ("lower quartile", "median", "upper quartile")[shown]
    moves = np.abs(locations - np.median(locations[:-1]))
    # The moves of larger batches are scaled up to the last one's size. The usual move is at least the sampling noise.
    past_moves = moves[:-1] * np.sqrt(np.maximum(rows[:-1] / rows[-1], 1))
    usual_move = max(np.quantile(past_moves, 0.9), spread / np.sqrt(rows[-1]), 1e-300)
    words = f"{measure} {' → '.join(format_numbers([usual[shown], values[-1, shown]], missing))}"
    return min(float(moves[-1]) / usual_move, 1e6), float(moves[-1]), words


@dataclass(frozen=True)
class _Labels(SegmentSearch[int]):
    """The search for segments among the labels of one category. A cell is a label, and a rule is its index."""

    shares: Array
    # A label's score is its move as a multiple of its usual moves. `moves` is in a unit that all the labels share.
    scores: Array
    moves: Array

    def best_rule(self, among: Array) -> int | None:
        unusual = among & (self.scores > _STANDS_OUT)
        return int(np.argmax(self.moves * unusual)) if unusual.any() else None

    def cells(self, rule: int) -> Array:
        return np.arange(len(self.shares)) == rule

    def confirmed_change(self, inside: Array, first: bool) -> float:
        return float(self.moves[inside].max())

    def stands_out(self, inside: Array, outside: Array) -> bool:
        """Whether the labels outside that did not move hold enough rows to show that the change is not everywhere."""
        least_move = self.moves[~outside].min()
        moved_similarly = (self.scores > _MOVED) & (self.moves > MOST_CHANGE_OUTSIDE * least_move)
        moved_clearly = (self.scores > _STANDS_OUT) & (self.moves > MOST_CHANGE_OUTSIDE**2 * least_move)
        moved = moved_similarly | moved_clearly
        moved_share = self.shares[outside & moved].sum()
        steady_share = self.shares[outside & ~moved].sum()
        return bool(steady_share > max(4 * moved_share, (1 - self.shares[~outside].sum()) / 3))


def _segments(batches: Sequence[Summary], category: str, name: str, missing: bool) -> Iterator[tuple[float, Segment]]:
    """Yield each label of the category to which the change in the column `name` is confined, with its score."""
    by_label = batches[-1]["within"][category]
    label_moves = {label: move for label in by_label if (move := _label_move(batches, category, label, name, missing))}
    if not label_moves:
        return
    labels = list(label_moves)
    scores, moves, summaries = zip(*label_moves.values())
    shares = [by_label[label]["rows"] / batches[-1]["sampled"] for label in labels]
    for index in _Labels(np.array(shares), np.array(scores), np.array(moves)).rules():
        segment = Segment(
            rule=f"{category} = {labels[index]}",
            columns=[category],
            share=shares[index],
            changed=[name],
            kind="missing" if missing else "values",
            summary=summaries[index],
        )
        yield scores[index], segment


def _own_segment(batch: Summary, subtest: DriftSubtest) -> Segment:
    """Return the segment of a sub-test that is about the rows of one label."""
    rule = subtest["segment"]
    category, summary = next(
        (category, summary)
        for category, labels in batch["within"].items()
        for label, summary in labels.items()
        if f"{category} = {label}" == rule
    )
    share, words = summary["rows"] / batch["sampled"], subtest["summary"].removeprefix(f"where {rule}, ")
    return Segment(
        rule=rule, columns=[category], share=share, changed=[subtest["column"]], kind="values", summary=words
    )


def find_segments(batches: Sequence[Summary], subtests: Sequence[DriftSubtest]) -> list[Segment]:
    """Return the segments of each column that changed, from the category in which one label stands out most."""
    targets = dict.fromkeys(
        (name, subtest["kind"] == "missing")
        for subtest in subtests
        if subtest["changed"] and subtest["kind"] not in ("schema", "freshness", "creep") and "rule" not in subtest
        for name in subtest.get("columns", [subtest.get("column")])
        if name
    )
    segments: list[Segment] = []
    for name, missing in targets:
        by_category = [list(_segments(batches, category, name, missing)) for category in batches[-1].get("within", {})]
        best = max(by_category, key=lambda scored: max((score for score, _ in scored), default=0), default=[])
        segments += [segment for _, segment in best]
    named = {(segment["rule"], *segment["changed"]) for segment in segments}
    for subtest in subtests:
        if subtest["changed"] and "segment" in subtest and not any(subtest["column"] == name for _, name in named):
            segments.append(_own_segment(batches[-1], subtest))
    return segments
