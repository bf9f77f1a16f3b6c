"""Adding a table's batches to a baseline, which keeps summaries of the latest `window` batches.

Accepted rows leave a baseline only by age, or when the user replaces them. It keeps no rows, so rows that it has seen
are recognised by a batch's fingerprint (a sum of row hashes) and spans (the first and last time of each part in which
the batch came).

Batches are cut by the column `baseline.batch`, into periods of the length `baseline.every` if it holds times. Without
such a column, each file is a batch. Each of the table's batches meets the first of these fates that fits:

1. It is left out, if it has only a few stray rows or is older than the window.
2. It is added, if no stored batch is a version of it.
3. Nothing changes, if it has the stored rows.
4. It replaces the stored version, if the user asked for that.
5. It completes the stored version, with those of its rows that cannot be in it already.
6. It is left out with a note, or the run is refused if that would defeat its purpose.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import Rows
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.history.baseline import Action, Baseline, Change
from kerneltest.history.merging import merged
from kerneltest.history.periods import NO_PERIOD, period_start
from kerneltest.history.specs import BATCH, TIME
from kerneltest.history.summary import Summary
from kerneltest.history.tally import batch_sizes, fingerprint_of_first, tallies
from kerneltest.support.errors import InputError, listing
from kerneltest.support.spelling import counted, natural_sort_key

# These are the reasons for which rows are left out.
TOO_FEW, TOO_OLD, OVERLAP = "too few for a batch", "older than the window", "in a batch that is already stored"
# Rows that make up less of a batch than this hardly change its summary.
_SMALL_SHARE = 0.05
# The latest batch looks unfinished if it has under this share of the 10th percentile of the batches' rows.
_UNFINISHED_SHARE = 0.75
# Rows that come to under this share of a batch are a fragment: late, early or wrongly dated rows, and no whole batch.
_FRAGMENT_SHARE = 0.25
# A completed batch may last this many times as long as the longest other one.
_LONGEST_SPAN = 1.5
# A file's name identifies its batch if it holds a date, whereas a name such as today.csv does not.
_DATED_NAME = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")


def follow_one_pattern(labels: Iterable[str]) -> bool:
    """Whether the labels differ only in their numbers, as run-9 and run-10 do."""
    return len({re.sub(r"\d+", "0", label) for label in labels}) == 1


def is_stray(rows: int, usual: float) -> bool:
    """Whether these rows are too few for a batch of the `usual` size, and so came early or carry a wrong date."""
    return rows < min(MIN_ROWS, usual / 10)


def _small_batch_size(batches: Sequence[Summary]) -> float:
    """Return the 10th percentile of the batches' numbers of rows, or 0 if there are no batches."""
    return float(np.quantile([batch["rows"] for batch in batches] or [0], 0.1))


def _in_order(baseline: Baseline, new: Sequence[str]) -> list[str]:
    """Return the names of the stored batches and of new ones, oldest first."""
    stored = [batch["name"] for batch in baseline.batches]
    names = list(dict.fromkeys([*stored, *new]))
    if baseline.every:
        return sorted(names, key=period_start)
    if follow_one_pattern(names) and stored == sorted(stored, key=natural_sort_key):
        return sorted(names, key=natural_sort_key)
    return names


def is_far_ahead(name: str, stored: Sequence[str]) -> bool:
    """Whether the gap from the last stored period to this one exceeds the whole stored range."""
    first, last = period_start(stored[0]), period_start(stored[-1])
    return bool(period_start(name) - last > last - first)


def admitted(baseline: Baseline, sizes: Mapping[int, int], names: Mapping[int, str]) -> tuple[list[int], list[Change]]:
    """Return the numbers of the table's batches that belong in the window, and a record of those left out.

    `sizes` and `names` give each batch's rows and name, by its number. No summary is needed for the choice.
    """
    stored = {batch["name"] for batch in baseline.batches}
    usual = float(np.median([batch["rows"] for batch in baseline.batches] or list(sizes.values())))
    fragment_size = _FRAGMENT_SHARE * _small_batch_size(baseline.batches) if baseline.batch else 0
    # The table's last batch may have only just begun.
    misdated = (
        baseline.every and stored and is_far_ahead(names[max(sizes)], [batch["name"] for batch in baseline.batches])
    )
    just_begun = None if misdated else max(sizes)
    new = {number: rows for number, rows in sizes.items() if names[number] not in stored}
    strays = {
        number
        for number, rows in new.items()
        if is_stray(rows, usual) or (rows < fragment_size and number != just_begun)
    }
    kept = [number for number in sizes if number not in strays][-baseline.window :]
    if baseline.batch:
        window = set(_in_order(baseline, [names[number] for number in kept])[-baseline.window :])
        kept = [number for number in kept if names[number] in window]
    return kept, [
        Change(batch=names[number], action="left-out", rows=rows, reason=TOO_FEW if number in strays else TOO_OLD)
        for number, rows in sizes.items()
        if number not in kept
    ]


def _same_rows(stored: Summary, new: Summary) -> bool:
    """Whether two summaries describe the same rows.

    The fingerprint changes with a table's format and its columns, so an equal summary counts too.
    """
    if new["fingerprint"] in (stored["fingerprint"], *stored.get("parts", ())):
        return True
    if any(stored.get(key) != new.get(key) for key in ("rows", "duplicates", "pairs")):
        return False
    # A batch of file format 1 has fewer figures, and only typed formats tell of padding.
    columns: list[Any] = [(stored["columns"][name], column) for name, column in new["columns"].items()]
    return all(before[key] == after[key] for before, after in columns for key in before.keys() & after.keys())


def _duration(*batches: Summary) -> float:
    """Return the seconds from the first time in these batches to the last."""
    return float(np.ptp([span for batch in batches for span in batch["spans"]]))


def _without_covered(spans: Mapping[int, Sequence[Sequence[float]]], rows: Rows) -> Rows:
    """Unassign the rows whose times lie inside a stored span of their batch. `spans` is keyed by batch number."""
    numbers, times = rows[BATCH].values.copy(), rows[TIME].values
    for number, covered in spans.items():
        for first, last in covered:
            numbers[(numbers == number) & (times >= first) & (times <= last)] = NO_PERIOD
    return Rows(rows.columns | {BATCH: replace(rows[BATCH], values=numbers)}, rows.position)


@dataclass
class _Extension:
    """The state of one extension of a baseline. `batches` starts as the baseline's, and ends as the result's.

    A `number` identifies a batch of the table, and an `index` is a position in `batches`. `differing` maps the number
    of each batch that differs from its stored version to the index of that version.
    """

    baseline: Baseline
    data: Dataset
    # These summarise the table's batches, by number.
    arrived: Mapping[int, Summary]
    batches: list[Summary]
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def record(self, action: Action, name: str, rows: int, reason: str = "") -> None:
        change = Change(batch=name, action=action, rows=rows)
        if reason:
            change["reason"] = reason
        self.changes.append(change)

    def stored_index(self, new: Summary, replacing: bool) -> int | None:
        """Return the index of the stored batch of which `new` is a version, or None.

        Where each file is a batch, the files may all have one name, so their rows are compared first.
        """
        named = [index for index, stored in enumerate(self.baseline.batches) if stored["name"] == new["name"]]
        if self.baseline.batch:
            return named[0] if named else None
        same = [index for index, stored in enumerate(self.batches) if stored["fingerprint"] == new["fingerprint"]]
        same += [index for index in named if _same_rows(self.batches[index], new)]
        if same:
            return max(same)
        if named and (replacing or _DATED_NAME.search(new["name"])):
            return max(named)
        return None

    def add(self, replacing: bool) -> dict[int, int]:
        """Add the new batches, and replace stored ones if asked to. Return the others that differ from theirs."""
        differing = {}
        largest = max((batch["rows"] for batch in self.arrived.values()), default=0)
        for number, new in self.arrived.items():
            if (index := self.stored_index(new, replacing)) is None:
                self.batches.append(new)
                self.record("added", new["name"], new["rows"])
                continue
            stored = self.batches[index]
            # Late rows that come with a corrected batch are not meant to replace the batch that they belong to.
            is_fragment = self.baseline.batch and new["rows"] < _FRAGMENT_SHARE * stored["rows"] < largest
            # A fingerprint is blind to the times, and to a shuffled column, which --replace may be meant to mend.
            is_correction = replacing and any(stored.get(key) != new.get(key) for key in ("pairs", "spans"))
            if _same_rows(stored, new) and not is_correction:
                self.record("unchanged", stored["name"], new["rows"])
            elif replacing and not is_fragment:
                self.batches[index] = new
                self.record("replaced", new["name"], new["rows"])
                if new["rows"] < stored["rows"]:
                    self.notes.append(f"{stored['name']} had {stored['rows']:,} rows, and now has {new['rows']:,}.")
            else:
                differing[number] = index
        return differing

    def uncovered(self, differing: Mapping[int, int]) -> dict[int, Summary]:
        """Summarise the rows whose times lie outside their batch's stored spans."""
        stored = {number: self.batches[index] for number, index in differing.items()}
        spans = {number: batch["spans"] for number, batch in stored.items() if "spans" in batch}
        if not spans:
            return {}
        data = self.data.changed(partial(_without_covered, spans))
        sizes = {number: rows for number, rows in batch_sizes(data).items() if number in spans}
        return {
            number: self.baseline.summary_of(stored[number]["name"], tally)
            for number, tally in zip(sizes, tallies(data, sizes, self.baseline.keys))
        }

    def holds_stored_rows(self, number: int, stored: Summary) -> bool:
        """Whether the table's batch begins with exactly the stored rows. Only the latest batch can have grown so."""
        if stored is not self.baseline.batches[-1] or self.arrived[number]["rows"] <= stored["rows"]:
            return False
        return fingerprint_of_first(self.data, number, stored["rows"]) == int(stored["fingerprint"], 16)

    def continues(self, stored: Summary, rest: Summary) -> bool:
        """Whether `rest`, which lies outside the stored batch's spans, is more of that batch.

        If the column records when rows were loaded, `rest` may be a rerun of the same rows. It is taken for one if the
        batch would then last far longer than any other.
        """
        others = [_duration(batch) for batch in self.baseline.batches if "spans" in batch and batch is not stored]
        return not others or _duration(stored, rest) <= _LONGEST_SPAN * max(others)

    def complete(self, differing: Mapping[int, int]) -> None:
        """Add to each stored batch the rows that cannot be in it already, and leave out the others."""
        uncovered = self.uncovered(differing)
        last = max(self.arrived, default=0)
        for number, index in differing.items():
            stored, new = self.batches[index], self.arrived[number]
            rest = uncovered.get(number)
            covered = new["rows"] - (rest["rows"] if rest else 0)
            # Merging makes a summary approximate, so it is not done for a few late rows that come with a later batch.
            few_late = number < last and _are_few(new["rows"] - covered, stored["rows"])
            # If the table has more rows inside the spans than are stored, merging would lose those.
            would_lose = not _are_few(max(covered - stored["rows"], 0), stored["rows"])
            parts = [*stored.get("parts", [stored["fingerprint"]]), new["fingerprint"]]
            if self.holds_stored_rows(number, stored):
                self.batches[index] = {**stored, **new, "parts": parts}
            elif rest and not few_late and not would_lose and self.continues(stored, rest):
                self.batches[index] = {**merged(stored, rest), "parts": parts}
                if covered:
                    self.record("left-out", new["name"], covered, OVERLAP)
            else:
                self.record("left-out", new["name"], new["rows"], OVERLAP)
                self.refuse_if_unfinished(stored, new)
                continue
            self.record("completed", new["name"], self.batches[index]["rows"] - stored["rows"])

    def refuse_if_unfinished(self, stored: Summary, new: Summary) -> None:
        """Raise an error if leaving out the rows of `new` would keep the latest batch short for good."""
        if stored is self.baseline.batches[-1] and not _are_few(new["rows"], stored["rows"]):
            small = stored["rows"] < _UNFINISHED_SHARE * _small_batch_size(self.baseline.batches[:-1])
            if small or not _are_few(max(new["rows"] - stored["rows"], 0), stored["rows"]):
                raise _overlap_error(stored, new)

    def refuse_if_all_left_out(self, differing: Mapping[int, int]) -> None:
        """Raise an error if the table brings only other versions of stored batches, as it was meant to change them."""
        if all(change["action"] == "left-out" for change in self.changes):
            for number, index in differing.items():
                if not _are_few(self.arrived[number]["rows"], self.batches[index]["rows"]):
                    raise _overlap_error(self.batches[index], self.arrived[number])

    def count_late_rows(self) -> None:
        """Store the count of left-out late rows in the one batch that they came with.

        `drift` counts all of a new table's rows, late ones too, so the past batches' sizes must include theirs.
        """
        late = sum(change["rows"] for change in self.changes if change.get("reason") == OVERLAP)
        added = self.batches[len(self.baseline.batches) :]
        if len(added) == 1 and 0 < late < added[0]["rows"]:
            self.batches[-1] = {**added[0], "late": late}


def _are_few(rows: int, stored: int) -> bool:
    """Whether this many rows are negligible beside a batch of `stored` rows."""
    return rows < max(MIN_ROWS, _SMALL_SHARE * stored)


def _overlap_error(stored: Summary, new: Summary) -> InputError:
    return InputError(
        f"batch {stored['name']} is stored with {counted(stored['rows'], 'row')}, and these {new['rows']:,} of it may "
        "repeat some of them. Nothing was changed. To store the batch anew, give all its rows with --replace."
    )


def _notes(before: Baseline, changes: Sequence[Change]) -> list[str]:
    """Return a sentence for each way in which rows were dropped."""
    notes = []
    for reason, advice in (
        (OVERLAP, " To store one anew, give all its rows with --replace."),
        (TOO_FEW, ""),
        (TOO_OLD, ""),
    ):
        dropped = [change for change in changes if change.get("reason") == reason]
        # A new baseline is meant to keep only the end of a long history.
        if dropped and (before.batches or reason != TOO_OLD):
            rows = sum(change["rows"] for change in dropped)
            names = [change["batch"] for change in dropped]
            notes.append(f"Left out {counted(rows, 'row')} of {listing(names, 3)}: {reason}.{advice}")
    return notes


def extended(
    baseline: Baseline, data: Dataset, arrived: Mapping[int, Summary], left_out: Sequence[Change], replacing: bool
) -> Baseline:
    """Return the baseline with the table's batches in it, and a record of every change.

    `arrived` summarises the batches that `admitted` chose, by their numbers in the table.
    """
    extension = _Extension(baseline, data, arrived, list(baseline.batches))
    differing = extension.add(replacing)
    extension.complete(differing)
    extension.refuse_if_all_left_out(differing)
    extension.count_late_rows()
    batches = extension.batches
    if baseline.batch:
        by_name = {batch["name"]: batch for batch in batches}
        batches = [by_name[name] for name in _in_order(baseline, list(by_name))]
    changes = [*baseline.changes, *extension.changes, *left_out]
    notes = [*baseline.warnings, *_notes(baseline, changes), *extension.notes]
    return within_window(replace(baseline, batches=batches, changes=changes, warnings=notes))


def within_window(baseline: Baseline) -> Baseline:
    """Return the baseline with only its latest `window` batches, and a record of those that it forgot."""
    old, kept = baseline.batches[: -baseline.window], baseline.batches[-baseline.window :]
    changes = [Change(batch=batch["name"], action="forgotten", rows=batch["rows"]) for batch in old]
    return replace(baseline, batches=kept, changes=[*baseline.changes, *changes])


def without(baseline: Baseline, names: Sequence[str]) -> Baseline:
    """Return the baseline without the batches of these names, and with a record of each."""
    removed = (batch for batch in baseline.batches if batch["name"] in names)
    changes = [Change(batch=batch["name"], action="excluded", rows=batch["rows"]) for batch in removed]
    kept = [batch for batch in baseline.batches if batch["name"] not in names]
    return replace(baseline, batches=kept, changes=[*baseline.changes, *changes])


def with_accepted(baseline: Baseline, names: Sequence[str]) -> Baseline:
    """Return the baseline with these batches' changes marked as meant. Of files that share a name, the last is."""
    indices = {batch["name"]: index for index, batch in enumerate(baseline.batches) if batch["name"] in names}
    batches, changes = list(baseline.batches), list(baseline.changes)
    for name, index in indices.items():
        batches[index] = {**batches[index], "accepted": True}
        changes.append(Change(batch=name, action="accepted", rows=batches[index]["rows"]))
    return replace(baseline, batches=batches, changes=changes)
