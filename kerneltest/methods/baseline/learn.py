"""Learning a baseline from a table of batches: choosing what to follow, and then summarising each batch.

A column whose values change with every batch gets the kind `GAPS`, and its values are not compared.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

import numpy as np

from kerneltest.data.columns import CATEGORY, EMBEDDING, NUMBER, Rows, folded
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.history.baseline import Baseline
from kerneltest.history.labels import regular_labels
from kerneltest.history.naming import named_batches
from kerneltest.history.pairs import related_pairs
from kerneltest.history.relations import exact_relations
from kerneltest.history.rules.base import Rule
from kerneltest.history.rules.of_rows import Numeric
from kerneltest.history.specs import FOLLOWS_THE_BATCH, GAPS, ColumnSpec, holds_dates
from kerneltest.history.tally import Tally, batch_sizes, tallies
from kerneltest.history.upkeep import admitted, extended, with_accepted, without
from kerneltest.methods.baseline import ExtendSettings, HistorySettings
from kerneltest.settings import MIN_BATCHES
from kerneltest.support.errors import InputError, listing

# These match the names of calendar fields. A batch has at most two values of a slow one, and one a day of a quick one.
_SLOW_FIELD = re.compile(r"year|yr|quarter|month|mnth")
_QUICK_FIELD = re.compile(r"week|day|weekday|dow|(day|week) of (week|month|year)")
# A batch of each period can touch this many calendar days, if they are counted in another time zone.
_DAYS = {"hour": 2, "day": 2, "week": 8, "month": 32}


@dataclass(frozen=True)
class History:
    """A table that is cut into batches, and the baseline that they are for."""

    data: Dataset
    # This gives a batch's name from its number.
    name_of: Callable[[int], str]
    # The baseline gives the columns and the way of cutting. It already has batches only if it is being extended.
    baseline: Baseline
    # These columns of numbers hold some words, which are read as missing.
    with_words: Sequence[str] = ()

    @property
    def numeric_rules(self) -> list[Rule]:
        """The rules that make such words a finding in their own batch."""
        return [Numeric((name,)) for name in self.with_words if not self.baseline.allows(Numeric.name, [name])]

    def named(self, texts: Sequence[str], sizes: Mapping[int, int]) -> list[str]:
        """Return the names of those of the batches in `sizes` that the texts of --exclude or --accepted name."""
        return named_batches(texts, list(map(self.name_of, sizes)), self.baseline.every, self.baseline.timezone)

    def sizes(self, exclude: Sequence[str]) -> dict[int, int]:
        """Return the number of rows in each batch that is not excluded, by the batch's number."""
        sizes = batch_sizes(self.data)
        excluded = set(self.named(exclude, sizes))
        return {number: rows for number, rows in sizes.items() if self.name_of(number) not in excluded}

    def require(self, sizes: Mapping[int, int], least: int, purpose: str) -> None:
        """Refuse tiny batches, or fewer than the `least` that `purpose` needs."""
        if len(sizes) < least:
            advice = "Name a date or label column with --batch."
            if self.baseline.batch:
                advice = "Add more, or cut them finer with --every."
            counted = f"is {len(sizes)} batch" if len(sizes) == 1 else f"are {len(sizes)} batches"
            raise InputError(f"there {counted}, and {purpose} needs at least {least}. {advice}")
        if not self.baseline.batches and (usual := np.median(list(sizes.values()))) < MIN_ROWS:
            raise InputError(
                f"a batch usually has {usual:.0f} rows, and needs {MIN_ROWS}. Choose another --batch or --every."
            )

    def learned(self, sizes: Mapping[int, int], first: int) -> tuple[Baseline, Iterator[tuple[str, Tally]]]:
        """Return the baseline with its columns and pairs settled, and the name and tally of each batch in `sizes`.

        A new baseline settles them on the `first` batches. One that is being extended keeps those that it has, but one
        of file format 1 has yet to choose its relations.
        """
        baseline, remaining = self.baseline, tallies(self.data, sizes, self.baseline.keys)
        early = list(islice(remaining, first)) if baseline.relations is None else []
        samples, notes = [tally.sample for tally in early], list(self.data.notes)
        if early and not baseline.batches:
            baseline = _settled(baseline, samples)
            notes += _left_out_notes(baseline.columns)
        if early:
            baseline = replace(baseline, relations=exact_relations(samples, baseline.columns))
        return replace(baseline, warnings=notes), zip(map(self.name_of, sizes), chain(early, remaining))


def _left_out_notes(specs: Mapping[str, ColumnSpec]) -> list[str]:
    """Return a note for each reason why some columns' values are not followed."""
    reasons: dict[str, list[str]] = {}
    for name, spec in specs.items():
        if spec["kind"] == GAPS and not holds_dates(spec):
            reasons.setdefault(spec["reason"], []).append(name)
    return [
        f"Only gaps, repeats and rules are followed in {listing(names)}: {'each' if len(names) > 1 else 'it'} {reason}."
        for reason, names in reasons.items()
    ]


def _follows_the_batch(name: str, samples: Sequence[Rows], every: str | None) -> bool:
    """Whether every batch could bring a new value of the column, as with a calendar field or a run's number."""
    values = [np.unique(rows[name].values[~rows[name].missing()]) for rows in samples if len(rows) >= MIN_ROWS]
    if every:
        # A year of birth has such a name too, but more values than a batch's own dates could give.
        for pattern, most in ((_SLOW_FIELD, 2), (_QUICK_FIELD, _DAYS[every])):
            if pattern.fullmatch(folded(name)) and 2 * sum(len(distinct) <= most for distinct in values) >= len(values):
                return True
    if any(len(distinct) > 1 for distinct in values):
        # A number is a clock or a counter if nearly every batch begins beyond the end of the one before.
        beyond = [later[0] > earlier[-1] for earlier, later in pairwise(values) if len(earlier) and len(later)]
        return samples[0][name].numeric and len(beyond) >= MIN_BATCHES - 1 and bool(np.mean(beyond) > 0.9)
    # The column is constant within each batch. If it seldom changes, as with a version, a change is worth reporting.
    return len(np.unique(np.concatenate([[], *values]))) > len(values) / 2


def _settled(baseline: Baseline, samples: Sequence[Rows]) -> Baseline:
    """Return the baseline with what a sample of each batch decides: kinds, bandwidths and related pairs.

    An embedding's bandwidth is the median non-zero distance between consecutive sampled vectors.
    """
    specs = dict(baseline.columns)
    for name, spec in baseline.columns.items():
        if spec["kind"] in (NUMBER, CATEGORY) and _follows_the_batch(name, samples, baseline.every):
            specs[name] = ColumnSpec(kind=GAPS, reason=FOLLOWS_THE_BATCH)
        elif spec["kind"] == EMBEDDING:
            vectors = np.vstack([rows[name].values[~rows[name].missing()][:50] for rows in samples])
            distances = np.linalg.norm(np.diff(vectors, axis=0), axis=1)
            bandwidth = float(f"{np.median(distances[distances > 0]):.4g}") if distances.any() else 1.0
            specs[name] = {**spec, "bandwidth": bandwidth}
    return replace(baseline, columns=specs, pairs=related_pairs(samples, specs))


def _with_regular_labels(baseline: Baseline) -> Baseline:
    """Return the baseline with the names of the labels that most batches have, so that it can name a lost one."""
    specs = dict(baseline.columns)
    for name, spec in baseline.columns.items():
        if spec["kind"] == CATEGORY:
            candidates = [*spec.get("labels", ()), *baseline.labels_at_hand.get(name, {}).values()]
            specs[name] = {
                **spec,
                "labels": regular_labels([batch["columns"][name] for batch in baseline.batches], candidates),
            }
    return replace(baseline, columns=specs)


def amended(baseline: Baseline, settings: HistorySettings) -> Baseline:
    """Return the baseline without the batches of --exclude, and with those of --accepted marked."""

    def named(texts: Sequence[str]) -> list[str]:
        return named_batches(texts, [batch["name"] for batch in baseline.batches], baseline.every, baseline.timezone)

    result = with_accepted(without(baseline, named(settings.exclude)), named(settings.accepted))
    if (count := len(result.batches)) < MIN_BATCHES:
        raise InputError(f"--exclude leaves {count} batches, and a baseline needs at least {MIN_BATCHES}.")
    return result


def learn(history: History, sizes: Mapping[int, int], extending: ExtendSettings) -> Baseline:
    """Return the baseline with those of the table's batches that are in `sizes` added."""
    data, name_of, baseline = history.data, history.name_of, history.baseline
    history.require(sizes, 1 if baseline.batches else MIN_BATCHES, "a baseline")
    kept, left_out = admitted(baseline, sizes, {number: name_of(number) for number in sizes})
    learned, named_tallies = history.learned({number: sizes[number] for number in kept}, baseline.window)
    summaries = (learned.summary_of(name, tally) for name, tally in named_tallies)
    result = extended(learned, data, dict(zip(kept, summaries)), left_out, extending.replace)
    if (count := len(result.batches)) < MIN_BATCHES:
        cause = "have rows enough" if len(kept) < MIN_BATCHES else "differ"
        raise InputError(f"only {count} of the batches {cause}, and a baseline needs at least {MIN_BATCHES}.")
    if extending.accept:
        stored = ("added", "replaced", "completed", "unchanged")
        result = with_accepted(result, [change["batch"] for change in result.changes if change["action"] in stored])
    return _with_regular_labels(result)
