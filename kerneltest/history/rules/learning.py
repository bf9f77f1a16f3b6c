"""Learning the rules that held in a table's past batches, from their summaries alone.

A candidate is taken for a rule if all but a few batches obeyed it. One that broke it in several rows is an incident,
and is left out, so that it cannot vouch for the next. One or two rows may be rare exceptions, and do count.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from kerneltest.data.columns import CATEGORY, NUMBER, Array
from kerneltest.history.forecast import quantile
from kerneltest.history.hashing import LABEL_BITS
from kerneltest.history.labels import label_counts
from kerneltest.history.relations import ORDERED
from kerneltest.history.rules.base import Rule, Violations
from kerneltest.history.rules.of_batches import (
    MISSED_ROWS,
    HasFractions,
    InPeriod,
    NewKeys,
    Present,
    RegularLabel,
    shared_keys,
)
from kerneltest.history.rules.of_rows import (
    Determines,
    NoDuplicates,
    NotNull,
    Ordered,
    Pattern,
    Range,
    Trimmed,
    Unique,
    Values,
    WellEncoded,
    Whole,
)
from kerneltest.history.specs import ColumnSpec, is_id
from kerneltest.history.summary import ColumnSummary, Summary, field_of, weighted_values
from kerneltest.history.tally import HASHED_ROWS
from kerneltest.history.texts import NOT_ASCII, pattern_of_characters, pattern_of_shapes
from kerneltest.history.timeline import most_incidents
from kerneltest.inference.evidence import SMALLEST_P
from kerneltest.settings import MIN_BATCHES

# This many violations in one batch, with none in most others, are no coincidence.
_INCIDENT_ROWS = 3
# A label that is first seen after this many batches came late. A week shows those of every weekday.
_FIRST_BATCHES = 7
# An extreme is taken for a bound if this share of the batches reach it exactly.
_REACHED_SHARE = 0.5
# Extremes roam if their interquartile range is this share of a batch's range. A bound is within their reach if it lies
# under this many such ranges from their median, which is four standard deviations.
_ROAMING_SHARE, _WITHIN_REACH = 0.25, 3
# A fence lies this many times the whole range of the values beyond them, which no season or growth reaches.
_FENCE_WIDTHS = 4
# A rule's text lists at most this many labels, and a pattern at most this many shapes.
_LISTED_LABELS, _LISTED_SHAPES = 12, 4


@dataclass(frozen=True)
class LearnedRule:
    """A rule with its past: in `checked` rows it had `exceptions`, apart from those of the batches in `incidents`."""

    rule: Rule
    checked: float
    exceptions: int
    incidents: Sequence[int]

    def pvalue(self, found: Violations) -> float:
        """Return the probability of so many violations in the new batch, if all rows broke the rule at one rate.

        Given the total, the new batch's part of it is binomial (Przyborowski and Wilenski, 1940).
        """
        if not found.count:
            return 1.0
        share = found.checked / (found.checked + self.checked)
        return max(float(bdtrc(found.count - 1, found.count + self.exceptions, share)), SMALLEST_P)


def _wanders_near(bound: float, ends: Array, spread: float) -> bool:
    """Whether the batches' extremes roam so widely that they may well pass the bound, as temperatures pass zero.

    `spread` is a batch's usual range. The extremes at a true limit vary by a small part of that.
    """
    low, middle, high = (float(quantile(ends, share)) for share in (0.25, 0.5, 0.75))
    return middle != bound and high - low > max(_ROAMING_SHARE * spread, abs(middle - bound) / _WITHIN_REACH)


def _fences(summaries: Sequence[ColumnSummary]) -> Iterator[tuple[float, int]]:
    """Yield a round bound far outside the values on each side, with that side, unless the tail there is heavy."""
    least, greatest = field_of(summaries, "least"), field_of(summaries, "greatest")
    width = float(quantile(greatest, 0.9) + quantile(-least, 0.9))
    for outwards, side in ((-least, -1), (greatest, 1)):
        usual, far = (float(quantile(outwards, share)) for share in (0.5, 0.9))
        if width > 0 and 2 * (far - usual) <= width:
            step = 10.0 ** math.floor(math.log10(width))
            yield float(f"{side * step * math.ceil((far + _FENCE_WIDTHS * width) / step):.12g}"), side


@dataclass(frozen=True)
class _Learner:
    """Learns from these batches. Those in the mask `accepted` were right, so nothing that they break is a rule."""

    batches: Sequence[Summary]
    accepted: Array

    def held(self, rule: Rule, violations: Array, checked: Array) -> list[LearnedRule]:
        """Return the rule if it held, or else nothing. A batch has NaN, or no checked rows, if it cannot tell."""
        known = (checked > 0) & ~np.isnan(violations)
        broken = known & (violations > 0)
        if known.sum() < MIN_BATCHES or broken.sum() > most_incidents(known.sum()) or (broken & self.accepted).any():
            return []
        incidents = known & (violations.round() >= _INCIDENT_ROWS)
        usual = known & ~incidents
        exceptions = int(np.maximum(violations[usual & broken].round(), 1).sum())
        return [LearnedRule(rule, float(checked[usual].sum()), exceptions, np.flatnonzero(incidents).tolist())]

    def closed_set(self, counts: Array) -> tuple[Array, Array]:
        """Return which items belong to a closed set, and each batch's violations. `counts` is batches by items.

        An item that fills several rows of only a few batches is an incident, and no member. Any other is a member, but
        if it came late, the first sight of it was an exception, which shows how often to expect more (Good, 1953).
        """
        seen = counts > 0
        meant = seen[self.accepted].any(axis=0)
        burst = (
            (seen.sum(axis=0) <= most_incidents(len(counts)))
            & (counts.max(axis=0, initial=0) >= _INCIDENT_ROWS)
            & ~meant
        )
        first = np.argmax(seen, axis=0)
        late = ~burst & ~meant & ((first >= np.argmax(seen.any(axis=1)) + _FIRST_BATCHES) | (seen.sum(axis=0) == 1))
        exceptions = np.minimum(np.bincount(first[late], minlength=len(counts)), _INCIDENT_ROWS - 1)
        return ~burst & ~self.retired(counts), counts[:, burst].sum(axis=1) + exceptions

    def retired(self, counts: Array) -> Array:
        """Return which items were common until an accepted batch, and have not been seen since, as after a renaming."""
        retired = np.zeros(counts.shape[1], bool)
        for index in np.flatnonzero(self.accepted & counts.any(axis=1)).tolist():
            retired |= (quantile(counts[:index].T, 0.1) >= MISSED_ROWS) & ~counts[index:].any(axis=0)
        return retired

    def of_whole_rows(self) -> list[LearnedRule]:
        """Return the rule that no row comes twice, if need be counting only rows that are equal in their times too."""
        checked = np.minimum(field_of(self.batches, "rows"), HASHED_ROWS)
        untimed = self.held(NoDuplicates((), timed=False), field_of(self.batches, "duplicates") * checked, checked)
        if untimed and not untimed[0].exceptions:
            return untimed
        return self.held(NoDuplicates(()), field_of(self.batches, "copies") * checked, checked) or untimed

    def of_number(self, name: str, spec: ColumnSpec, summaries: Sequence[ColumnSummary]) -> Iterator[LearnedRule]:
        counts = field_of(summaries, "n")
        fractions = field_of(summaries, "fractions")
        yield from self.held(Whole((name,)), fractions, counts)
        share = float(quantile(np.where(counts > 0, fractions / np.maximum(counts, 1), np.nan), 0.1))
        if share * np.median(counts) >= MISSED_ROWS:
            missed = np.where(fractions > 0, 0, share * counts + 0 * fractions)
            yield from self.held(HasFractions((name,), share), missed, counts)
        if "origin" in spec or not counts.any():
            return
        spread = float(np.nanmedian(field_of(summaries, "greatest") - field_of(summaries, "least")))
        signed = False
        for key, side in (("least", -1), ("greatest", 1)):
            ends = field_of(summaries, key)[counts > 0]
            distinct, reached = np.unique(ends, return_counts=True)
            is_bound = reached.max() >= _REACHED_SHARE * reached.sum() and "digits" not in spec
            # A column's sign is a rule of its own, since a bound is more often passed without a fault.
            for bound in sorted({0.0, float(distinct[np.argmax(reached)]) if is_bound else 0.0}):
                if not _wanders_near(bound, ends, spread) and (learned := self.of_bound(name, summaries, bound, side)):
                    signed = True
                    yield from learned
        # A column without any bound still has values that are absurd, such as -999 among temperatures.
        for bound, side in () if signed else _fences(summaries):
            yield from self.of_bound(name, summaries, bound, side)

    def of_bound(self, name: str, summaries: Sequence[ColumnSummary], bound: float, side: int) -> list[LearnedRule]:
        """Return the rule that no value is below the bound, or if `side` is 1, above it."""
        ends = field_of(summaries, "least" if side < 0 else "greatest")
        beyond = np.flatnonzero(side * ends > side * bound)
        if len(beyond) > most_incidents(len(ends)):
            return []
        rows = field_of(self.batches, "rows") * ~np.isnan(ends)
        values, weights = weighted_values([summaries[index] for index in beyond.tolist()])
        violations = np.zeros(len(ends))
        violations[beyond] = np.maximum(rows[beyond] * np.sum(weights * (side * values > side * bound), 1), 1)
        return self.held(Range((name,), *((bound, math.inf) if side < 0 else (-math.inf, bound))), violations, rows)

    def of_labels(self, name: str, summaries: Sequence[ColumnSummary], names: Mapping[int, str]) -> list[LearnedRule]:
        """Return the rules that a category's labels are a closed set, and that some are in every batch."""
        whole = [summary if summary.get("bits") == LABEL_BITS else ColumnSummary(n=0) for summary in summaries]
        counts, hashes = label_counts(whole)
        totals = counts.sum(axis=1)
        if np.count_nonzero(totals) < MIN_BATCHES:
            return []
        members, violations = self.closed_set(counts)
        allowed = tuple(hashes[members].tolist())
        listed = len(allowed) <= _LISTED_LABELS and all(label in names for label in allowed)
        labels = tuple(sorted(names[label] for label in allowed)) if listed else ()
        learned = self.held(Values((name,), labels, allowed), violations, totals)

        return learned + self.of_regular_labels(name, counts, hashes, names)

    def of_regular_labels(self, name: str, counts: Array, hashes: Array, names: Mapping[int, str]) -> list[LearnedRule]:
        """Return the rule that some labels are in every batch. `counts` is batches by the labels of these `hashes`."""
        totals = counts.sum(axis=1)
        known = counts[totals > 0]
        # The candidates are in nearly every batch, and in every accepted one.
        common = np.flatnonzero((known == 0).sum(axis=0) <= most_incidents(len(known)))
        common = common[(counts[self.accepted & (totals > 0)][:, common] > 0).all(axis=0)]
        shares = np.quantile(known[:, common] / known.sum(axis=1, keepdims=True), 0.1, axis=0)
        low, high = np.quantile(known[:, common], [0.1, 0.9], axis=0)
        # A count that never varies is a promise only in a panel, where that goes for most of the rows.
        is_panel = 2 * low[low == high].sum() > np.median(known.sum(axis=1))
        fixed = np.where((low == high) & is_panel, low, 0)
        # A batch that lacks a label has missed the rows that were expected of it, unless those were too few to tell.
        expected = np.where(fixed > 0, fixed, shares * totals[:, None])
        missed = expected * (counts[:, common] == 0) * ((fixed > 0) | (expected >= MISSED_ROWS))
        regular = (fixed > 0) | (shares * np.median(totals[totals > 0]) >= MISSED_ROWS)
        # The labels that were never missed may still make a rule, if the others were missed in too many batches.
        for kept in (regular, regular & ~missed.any(axis=0)):
            figures = zip(hashes[common][kept].tolist(), shares[kept].tolist(), fixed[kept].tolist())
            rule = Present((name,), tuple(RegularLabel(key, names.get(key, ""), *rest) for key, *rest in figures))
            if kept.any() and len(hashes) > 1 and (present := self.held(rule, missed[:, kept].sum(axis=1), totals)):
                return present
        return []

    def of_shapes(self, name: str, spec: ColumnSpec, summaries: Sequence[ColumnSummary]) -> list[LearnedRule]:
        """Return the rule that a column's texts have a few shapes, or for ids, at least a few kinds of character."""
        spelt = np.nan_to_num(field_of(summaries, "spelt"))
        for key, pattern_of in (("shapes", pattern_of_shapes), ("characters", pattern_of_characters)):
            tallies: list[Mapping[str, int]] = [summary.get(key, {}) for summary in summaries]  # type: ignore[misc]
            items = sorted({item for tally in tallies for item in tally})
            members, violations = self.closed_set(np.array([[tally.get(i, 0) for i in items] for tally in tallies]))
            # A batch that has no such counts had too many shapes to store.
            violations = np.where([bool(tally) for tally in tallies], violations, spelt)
            if members.any() and (members.sum() <= _LISTED_SHAPES if key == "shapes" else is_id(spec)):
                rule = Pattern((name,), pattern_of(np.array(items, object)[members]))
                if learned := self.held(rule, violations, spelt):
                    return learned
        return []

    def of_keys(self, name: str, summaries: Sequence[ColumnSummary]) -> Iterator[LearnedRule]:
        checked = np.minimum(field_of(self.batches, "rows"), HASHED_ROWS) * (1 - field_of(summaries, "missing"))
        yield from self.held(Unique((name,)), field_of(summaries, "repeats") * checked, checked)
        sketches = [summary.get("sketch", []) for summary in summaries]
        violations, earlier = np.zeros(len(sketches)), set[int]()
        for index, sketch in enumerate(sketches):
            if shared_keys(sketch, list(earlier.intersection(sketch))):
                violations[index] = max(shared_keys(sketch, other) for other in sketches[:index])
                if np.count_nonzero(violations) > most_incidents(len(sketches)):
                    return
            earlier.update(sketch)
        rule = NewKeys((name,), tuple((batch["name"], sketch) for batch, sketch in zip(self.batches, sketches)))
        yield from self.held(rule, violations, np.array(list(map(len, sketches))))

    def of_column(self, name: str, spec: ColumnSpec, names: Mapping[int, str]) -> Iterator[LearnedRule]:
        summaries = [batch["columns"][name] for batch in self.batches]
        rows = field_of(self.batches, "rows")
        yield from self.held(NotNull((name,)), field_of(summaries, "missing") * rows, rows)
        if spec["kind"] == NUMBER:
            yield from self.of_number(name, spec, summaries)
            return
        of_labels = self.of_labels(name, summaries, names) if spec["kind"] == CATEGORY else []
        yield from of_labels
        if is_id(spec) or spec["kind"] == CATEGORY:
            yield from self.of_keys(name, summaries)
        # A closed set of labels or a pattern already rules out garbled ones.
        closed = any(isinstance(learned.rule, Values) for learned in of_labels)
        patterns = [] if closed else self.of_shapes(name, spec, summaries)
        yield from patterns
        only_ascii = any(NOT_ASCII not in str(learned.rule) for learned in patterns)
        if not (closed or only_ascii):
            yield from self.held(WellEncoded((name,)), field_of(summaries, "garbled"), field_of(summaries, "spelt"))
        yield from self.held(Trimmed((name,)), field_of(summaries, "padded"), field_of(self.batches, "sampled"))

    def of_relations(self, relations: Sequence[Sequence[str]]) -> Iterator[LearnedRule]:
        unknown = np.full(len(relations), np.nan)
        counts = np.array([batch.get("relations") or unknown for batch in self.batches], float)
        for (relation, *columns), violations in zip(relations, counts.T):
            rule = (Ordered if relation == ORDERED else Determines)(tuple(columns))
            yield from self.held(rule, violations, field_of(self.batches, "sampled"))

    def of_times(self, column: str) -> list[LearnedRule]:
        """Return the rule that a batch keeps to one period, unless the stored ones came in pieces."""
        # A batch of file format 1 does not say how it came.
        rows = field_of(self.batches, "rows") * ["spans" in batch for batch in self.batches]
        pieces = np.array([len(batch.get("spans", ())) > 1 for batch in self.batches])
        # A batch that came in pieces counts as an incident.
        return self.held(InPeriod((column,), self.batches[0]["name"]), _INCIDENT_ROWS * pieces, rows)


def learn_rules(
    batches: Sequence[Summary],
    specs: Mapping[str, ColumnSpec],
    relations: Sequence[Sequence[str]],
    names: Mapping[str, Mapping[int, str]],
    time_column: str | None,
    accepted: Array,
) -> list[LearnedRule]:
    """Return the rules that the batches obeyed. `names` has each category's known labels, by their hashes."""
    if len(batches) < MIN_BATCHES:
        return []
    learner = _Learner(batches, accepted)
    learned = learner.of_whole_rows() + (learner.of_times(time_column) if time_column else [])
    for name, spec in specs.items():
        learned += learner.of_column(name, spec, names.get(name, {}))
    return [*learned, *learner.of_relations(relations)]
