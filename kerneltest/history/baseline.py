"""The `Baseline`: summaries of a table's accepted batches, against which a new batch is tested."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from kerneltest.history.aspects import Aspect, aspects
from kerneltest.history.file import FIELDS, FORMAT_VERSION, parse_baseline, write_baseline
from kerneltest.history.labels import by_hash
from kerneltest.history.naming import periods_after
from kerneltest.history.periods import period_start
from kerneltest.history.rules.learning import LearnedRule, learn_rules
from kerneltest.history.rules.parsing import Allowance
from kerneltest.history.scores import Forecasts, Tails
from kerneltest.history.specs import GAPS, ColumnSpec, possible_keys
from kerneltest.history.summary import LabelSummary, SummariesByLabel, Summary, summarise
from kerneltest.history.tally import Tally
from kerneltest.history.time_aspects import time_aspects
from kerneltest.history.timeline import Timeline
from kerneltest.result import PASSED, SCHEMA_VERSION
from kerneltest.settings import USUAL_ALPHA
from kerneltest.support.viewing import Viewable

# A baseline remembers this many batches, unless --window says otherwise.
DEFAULT_WINDOW = 60

Action = Literal["added", "completed", "replaced", "unchanged", "accepted", "excluded", "forgotten", "left-out"]


class Change(TypedDict):
    """A record of what learning or extending a baseline did with some rows of one batch."""

    batch: str
    action: Action
    rows: int
    # Only rows that were left out have a reason.
    reason: NotRequired[str]


@dataclass(frozen=True, repr=False)
class Baseline(Viewable):
    """Summaries of accepted batches, oldest first. `kerneltest.drift(baseline, current)` judges a new one by them."""

    # `batch` is the column that names the batches, and `every` is the period, such as "day", if it holds times.
    # With neither, each file was a batch.
    batch: str | None
    every: str | None
    # At most this many batches are remembered.
    window: int
    columns: dict[str, ColumnSpec]
    # These are the history's other columns. A new batch may have them without their being reported as added.
    ignored: list[str]
    # The dependence of each of these pairs of columns is followed from batch to batch.
    pairs: list[list[str]]
    batches: list[Summary]
    # Periods are cut in this zone, a name or an offset. Unless --timezone gave it, it is that of the history's times.
    timezone: str | None = None
    timezone_given: bool = False
    # The rows that break each of these relations are counted in every batch. It is None until they are chosen.
    relations: list[list[str]] | None = None
    # These are the rules that the user added with --expect, and the learned ones switched off with --allow.
    expected: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    # The rest describes the run that made this object, and is not stored.
    warnings: list[str] = field(default_factory=list, compare=False)
    changes: list[Change] = field(default_factory=list, compare=False)
    # This has the labels of each category in the table at hand, by their hashes. The file names only common ones.
    labels_at_hand: Mapping[str, Mapping[int, str]] = field(default_factory=dict, compare=False)
    # This is the format of the file that the baseline was read from.
    format_version: int = field(default=FORMAT_VERSION, compare=False)
    status = PASSED
    view = "methods.baseline.findings:BaselineView"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the baseline as JSON, whole or not at all. A name that ends in .gz, .bz2 or .xz compresses it."""
        write_baseline(path, {key: getattr(self, key) for key in FIELDS[FORMAT_VERSION]})

    @classmethod
    def parse(cls, content: bytes, label: str) -> "Baseline":
        """Return the baseline that a file's bytes hold. `label` names the file in errors."""
        fields, version = parse_baseline(content, label)
        return cls(**fields, format_version=version)

    def to_dict(self) -> dict[str, Any]:
        """Return what `kerneltest baseline --json` prints."""
        return {
            "schema_version": SCHEMA_VERSION,
            "batches": [{"name": batch["name"], "rows": batch["rows"]} for batch in self.batches],
            "changes": self.changes,
            "window": self.window,
            "timezone": self.timezone,
            "kinds": {name: spec["kind"] for name, spec in self.columns.items() if spec["kind"] != GAPS},
            "left_out": {name: spec["reason"] for name, spec in self.columns.items() if spec["kind"] == GAPS},
            "pairs": self.pairs,
            "rules": self.rules,
            "suspect": self.suspect,
            "status": self.status,
            "warnings": self.warnings,
        }

    @property
    def rules(self) -> list[str]:
        """The rules that a new batch has to obey, as users type them: those that were added, and then the learned."""
        return list(dict.fromkeys([*self.expected, *(str(learned.rule) for learned in self.learned_rules)]))

    @property
    def suspect(self) -> list[str]:
        """The names of the batches that look like incidents."""
        return list(self.incidents)

    @property
    def keys(self) -> list[str]:
        """The columns whose repeats a batch's tally has to count."""
        return possible_keys(self.columns)

    def summary_of(self, name: str, tally: Tally) -> Summary:
        return summarise(name, tally, self.columns, self.pairs, self.relations)

    @cached_property
    def label_names(self) -> dict[str, dict[int, str]]:
        """The known labels of each category, by their hashes."""
        names = {}
        for name, spec in self.columns.items():
            stored = {label for batch in self.batches for label in batch["columns"][name].get("labels", ())}
            names[name] = {**self.labels_at_hand.get(name, {}), **by_hash([*sorted(stored), *spec.get("labels", ())])}
        return names

    @property
    def accepted(self) -> list[int]:
        """The indices of the batches whose changes were meant."""
        return [index for index, batch in enumerate(self.batches) if batch.get("accepted")]

    def allows(self, rule: str, columns: Sequence[str], arguments: Sequence[str] = ()) -> bool:
        """Whether the user has switched off the rule of this name on these columns."""
        return any(allowance.covers(rule, columns, arguments) for allowance in self._allowances)

    @cached_property
    def _allowances(self) -> list[Allowance]:
        return list(map(Allowance.parse, self.allowed))

    @cached_property
    def learned_rules(self) -> list[LearnedRule]:
        """The rules that held in the batches, apart from those that are switched off."""
        accepted = np.isin(np.arange(len(self.batches)), self.accepted)
        time_column = self.batch if self.every else None
        learned = learn_rules(self.batches, self.columns, self.relations or (), self.label_names, time_column, accepted)
        return [each for each in learned if not self.allows(each.rule.name, each.rule.columns, each.rule.arguments())]

    def aspects(self, batches: Sequence[Summary], dated: bool) -> list[Aspect]:
        """Return the aspects of these batches. `dated` says that all their names are those of periods."""
        starts = np.array([period_start(batch["name"]) for batch in batches]).astype(float) if dated else None
        of_values = aspects(batches, self.columns, self.pairs, self.label_names)
        return [*of_values, *time_aspects(batches, self.columns, self.batch, self.every, starts)]

    def timeline(self, skipped: int = 0) -> Timeline:
        """Return the timeline of the batches and of one more, which comes after `skipped` periods without any."""
        names = [batch["name"] for batch in self.batches]
        if not self.every:
            return Timeline.undated(len(names) + 1, skipped)
        return Timeline.dated(
            [*names, periods_after(names[-1], self.every, self.timezone, skipped + 1)[-1]], self.every
        )

    @cached_property
    def incidents(self) -> dict[str, list[str]]:
        """The batches that look like incidents, oldest first, each with the rules and measures that it broke."""
        names = [batch["name"] for batch in self.batches]
        reasons: list[list[str]] = [[] for _ in names]
        for learned in self.learned_rules:
            for index in learned.incidents:
                reasons[index].append(str(learned.rule))
        tested = self.aspects(self.batches, dated=bool(self.every))
        forecasts = Forecasts(tested, self.timeline()[:-1], self.accepted)
        pvalues = Tails.fit(forecasts.scores, forecasts.one_sided).incidents
        for aspect, index in np.argwhere(pvalues * len(tested) <= USUAL_ALPHA / len(names) ** 0.5).tolist():
            reasons[index].append(tested[aspect].subject)
        return {name: list(dict.fromkeys(found)) for name, found in zip(names, reasons) if found}

    def only(self, names: Collection[str]) -> "Baseline":
        """Return the baseline restricted to these columns. The others join `ignored`."""
        if all(name in names for name in self.columns):
            return self
        pairs = [index for index, pair in enumerate(self.pairs) if all(name in names for name in pair)]
        relations = [index for index, (_, x, y) in enumerate(self.relations or ()) if x in names and y in names]
        batches: list[Summary] = [
            {
                **batch,
                "columns": {name: column for name, column in batch["columns"].items() if name in names},
                "pairs": [batch["pairs"][index] for index in pairs],
                "relations": [batch["relations"][index] for index in relations] if batch.get("relations") else [],
                "within": _within_only(batch.get("within", {}), names),
            }
            for batch in self.batches
        ]
        return replace(
            self,
            columns={name: spec for name, spec in self.columns.items() if name in names},
            ignored=[*self.ignored, *(name for name in self.columns if name not in names)],
            pairs=[self.pairs[index] for index in pairs],
            relations=self.relations and [self.relations[index] for index in relations],
            batches=batches,
        )


def _within_only(within: SummariesByLabel, names: Collection[str]) -> SummariesByLabel:
    """Restrict a batch's summaries within labels to the categories and numeric columns in `names`."""

    def restricted(summary: LabelSummary) -> LabelSummary:
        return {**summary, "numbers": {name: values for name, values in summary["numbers"].items() if name in names}}

    return {
        category: {label: restricted(summary) for label, summary in labels.items()}
        for category, labels in within.items()
        if category in names
    }
