"""The job that runs `drift`, from its one or two sources to a result."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kerneltest.data.parallel import Mapper
from kerneltest.io.source import EmptyTable, Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.methods import baseline
from kerneltest.methods.baseline import ExtendSettings, HistorySettings, RuleSettings
from kerneltest.methods.drift import TABLE_KINDS, ArrivalSettings, SubtestSettings
from kerneltest.methods.job import BaseJob, job_for
from kerneltest.result import PASSED, Result
from kerneltest.settings import OutputSettings, ReadSettings
from kerneltest.support.errors import InputError


class _Empty(Source):
    """A file with nothing in it, which stands for a batch that has no rows."""


class Job(BaseJob):
    """Judges a batch by a history, compares two tables under each design that their rows may have, or checks rules.

    Each of those is imported only when it is used, since start-up time matters on small tables.
    """

    def validate(self) -> None:
        super().validate()
        if (rules := self.request.settings(RuleSettings)) != RuleSettings():
            from kerneltest.methods.baseline.matching import check_spelling

            check_spelling(rules)

    def opened(self, tables: Sequence[Any], open_one: Callable[[Any, ReadSettings], Source]) -> list[Source]:
        """Open the tables. A history is asked only for its window, and a new batch may be an empty file."""
        history, reading = self.request.settings(HistorySettings), self.request.reading
        if history.batch and len(tables) == 1:
            from kerneltest.methods.baseline.histories import window_of

            reading = replace(reading, recent=window_of(self.request))
        sources = [open_one(tables[0], reading)]
        if self.request.settings(ArrivalSettings).update:
            stored = isinstance(sources[0], BaselineSource) and isinstance(tables[0], str | os.PathLike)
            if not (stored and os.path.isfile(tables[0])):
                raise InputError("--update adds the batch to a baseline's file, and the first table is none.")
        try:
            return sources + [open_one(table, reading) for table in tables[1:]]
        except EmptyTable:
            if not (history.batch or isinstance(sources[0], BaselineSource)):
                raise
            return [*sources, _Empty("an empty file", [])]

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Result:
        request, reference = self.request, sources[0]
        history, rules = request.settings(HistorySettings), request.settings(RuleSettings)
        if isinstance(reference, BaselineSource) or history.batch:
            from kerneltest.methods.baseline import histories

            if len(sources) == 1 and isinstance(reference, BaselineSource):
                raise InputError(f"{reference.label} is a baseline. Name the batch to judge after it.")
            if len(sources) == 1:
                return histories.latest_batch(reference, request, mapper)
            against = histories.against_baseline if isinstance(reference, BaselineSource) else histories.against_table
            return against(reference, None if isinstance(sources[1], _Empty) else sources[1], request, mapper)

        if len(sources) == 1 and not rules.expect:
            raise InputError("name a second table to compare with, or the column of this one's batches with --batch.")
        for settings, names in (
            (history, history.options()),
            (rules, ["allow"]),
            (request.settings(ArrivalSettings), ["at"]),
        ):
            settings.refuse("without --batch or a baseline", *names)
        skip = request.settings(SubtestSettings).skipped(TABLE_KINDS, "between two tables")
        if len(sources) == 1:
            from kerneltest.methods.drift.stated import rules_alone

            return rules_alone(reference, request, mapper)
        result = self._compared(reference, sources[1], mapper)
        if rules.expect and "rule" not in skip:
            from kerneltest.methods.drift.stated import with_rules

            return with_rules(result, sources[1], request, mapper)
        return result

    def _compared(self, reference: Source, current: Source, mapper: Mapper | None) -> Result:
        from kerneltest.methods.drift.load import load_comparison
        from kerneltest.methods.drift.run import drift

        request = self.request
        both = load_comparison(reference, current, request.variables, request.reading, mapper)
        (before, after), candidates = self.recognised(reference, [both.reference, both.current], [both.x])
        test = partial(
            drift,
            current=after,
            x=both.x,
            given=both.given,
            schema=both.schema,
            method=request.method,
            choice=request.settings(SubtestSettings),
        )
        return self.under_each_design(test, before, [both.x], candidates, conditional=bool(both.given))

    def followed_up(self, result: Any, tables: Sequence[Any], sources: Sequence[Source]) -> Any:
        """With --update, add a batch that passed to the baseline's file. A rerun with --at replaces its stored copy."""
        request, arrival = self.request, self.request.settings(ArrivalSettings)
        if not arrival.update or not result.n:
            return result
        if result.status != PASSED or (result.reject and result.effect >= request.gate.min_effect):
            advice = (
                f"If its changes are meant, run: kerneltest baseline {sources[1].label} --extend {tables[0]} --accept"
            )
            return replace(result, warnings=[*result.warnings, f"The batch was not added to the baseline. {advice}"])
        history = request.settings(HistorySettings)
        groups = {
            HistorySettings: HistorySettings(batch=history.batch, accepted=history.accepted),
            ExtendSettings: ExtendSettings(os.fspath(tables[0]), replace=bool(arrival.at)),
            RuleSettings: RuleSettings(),
        }
        extension = replace(request, command=baseline.COMMAND, variables={}, groups=groups, outputs=OutputSettings())
        job = job_for(extension)
        with job.exclusive():
            updated: Any = job.run(sources[1:], None)
        done = (
            f"{change['action']} {change['batch']}" for change in updated.changes if change["action"] != "forgotten"
        )
        return replace(result, warnings=[*result.warnings, f"Updated {tables[0]}: {', '.join(done)}."])
