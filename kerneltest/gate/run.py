"""Running the checks of a gate file, and correcting their p-values as one family by Holm's method.

A table that several checks use is read once.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

from kerneltest.designs.candidates import corrected
from kerneltest.gate.file import Check, Gate, read_gate
from kerneltest.inference.corrections import holm
from kerneltest.io.opening import open_table
from kerneltest.io.source import TEXT_OPTIONS, Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.methods import COMMANDS
from kerneltest.methods.baseline import HistorySettings
from kerneltest.methods.drift import ArrivalSettings
from kerneltest.methods.job import job_for
from kerneltest.result import (
    ERROR,
    FAILED,
    INCONCLUSIVE,
    PASSED,
    BrokenCheck,
    CheckResult,
    Inconclusive,
    Result,
    Results,
)
from kerneltest.run import report, run_on
from kerneltest.settings import OutputSettings, ReadSettings
from kerneltest.support.errors import InputError
from kerneltest.support.writing import PathLike, check_outputs, write_whole

# This takes a check's final result, and returns it after doing whatever depends on the verdict.
_FollowUp = Callable[[CheckResult], CheckResult]


class _Tables:
    """A cache that opens each table once, and reads the columns of all its checks together."""

    def __init__(self, checks: Sequence[Check], cleanup: ExitStack) -> None:
        self.checks, self.cleanup = checks, cleanup
        self.opened: dict[tuple[Any, ...], Source] = {}

    @staticmethod
    def _key(path: Path | str, reading: ReadSettings) -> tuple[Any, ...]:
        """Return what two checks must share to use one open table: its location and the options for parsing it."""
        location = os.path.realpath(path) if isinstance(path, Path) else path
        return location, reading.recent, reading.decimal, *(getattr(reading, name) for name in TEXT_OPTIONS)

    def open(self, path: Path | str, reading: ReadSettings) -> Source:
        key = self._key(path, reading)
        if key not in self.opened:
            source = self.opened[key] = open_table(path, reading, self.cleanup)
            wanted: list[str] = []
            for check in self.checks:
                settings = check.request.reading
                # A check that names no x uses every column.
                variables = {"x": ["*"], **check.request.variables}
                if not settings.scheduler and any(self._key(table, settings) == key for table in check.tables):
                    # A check that names a missing column reports that when its turn comes.
                    with suppress(InputError):
                        wanted += source.select(
                            [
                                settings.key,
                                settings.count or "",
                                settings.place or "",
                                *chain.from_iterable(variables.values()),
                            ]
                        )
            try:
                if wanted and not isinstance(source, BaselineSource):
                    source.raw(list(dict.fromkeys(wanted)))
            except InputError:
                # Each check then reads its own columns, and over a new connection if this one is broken.
                self.opened[key] = open_table(path, reading, self.cleanup)
        return self.opened[key]


def _scan_as_one_result(scanned: Results, min_effect: float) -> Result:
    """Return one result that stands for a scan of many pairs: its most significant among those with enough effect."""
    candidates = [pair for pair in scanned if pair.effect >= min_effect] or list(scanned)
    best = min(candidates, key=lambda pair: pair.pvalue_adjusted)
    details = {**best.details, "x": best.x, "y": best.y, "pairs": [pair.to_dict() for pair in scanned if pair.reject]}
    details.pop("pvalue_by_rows", None)
    inconclusive = (pair for pair in candidates if pair.verdict == INCONCLUSIVE)
    why_inconclusive = next(
        (Inconclusive(f"for {pair.x} and {pair.y}, {pair.why_inconclusive.reason}") for pair in inconclusive), None
    )
    claim = best.claim if best.reject else scanned.claim
    return replace(
        best,
        pvalue=best.pvalue_adjusted,
        details=details,
        warnings=scanned.warnings,
        why_inconclusive=why_inconclusive,
        claim=claim,
        picture=scanned,
    )


def _broken(check: Check, error: Exception) -> BrokenCheck:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return BrokenCheck(check.name, check.request.command.name, cause)


def _with_arrival_options(check: Check, tables: _Tables, options: ArrivalSettings) -> Check:
    """Return the check with the --at and --update of the whole gate, if it judges a batch by a history."""
    request = check.request
    if options == ArrivalSettings() or ArrivalSettings not in request.groups:
        return check
    stored = len(check.tables) > 1 and isinstance(tables.open(check.tables[0], request.reading), BaselineSource)
    if not (stored or request.settings(HistorySettings).batch):
        return check
    given = request.settings(ArrivalSettings)
    merged = ArrivalSettings(options.at or given.at, given.update or (options.update and stored))
    return replace(check, request=replace(request, groups={**request.groups, ArrivalSettings: merged}))


def _run_check(check: Check, tables: _Tables, options: ArrivalSettings) -> tuple[Result | BrokenCheck, _FollowUp]:
    """Return the check's uncorrected result, and what to do once it has its verdict.

    Any error is returned too, so that the other checks still run.
    """
    try:
        check = _with_arrival_options(check, tables, options)
        job = job_for(check.request)
        sources = job.opened(check.tables, tables.open)
        result = run_on(check.request, sources)
        if isinstance(result, Results):
            result = _scan_as_one_result(result, check.request.gate.min_effect)
        return cast(Result, result), partial(job.followed_up, tables=check.tables, sources=sources)
    except Exception as error:
        return _broken(check, error), lambda result: result


def _reported(result: CheckResult, check: Check, follow_up: _FollowUp) -> CheckResult | BrokenCheck:
    """Update the check's baseline and write its reports. Return its result, or the error if that fails.

    This comes after the correction, so that the files agree with the gate.
    """
    try:
        result = follow_up(result)
        report(result, check.request.outputs, f"check: {check.name}")
    except Exception as error:
        return _broken(check, error)
    return result


def _run_checks(gate: Gate, tables: _Tables, options: ArrivalSettings) -> Results:
    """Run every check, correct the p-values, and give the gate the worst of the checks' statuses."""
    runs = [_run_check(check, tables, options) for check in gate.checks]
    outcomes = [outcome for outcome, _ in runs]
    ran = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Result)}
    # A broken check still counts in the family, so that the others' verdicts do not loosen.
    for index, (result, pvalue) in zip(ran, corrected(list(ran.values()), partial(holm, count=len(outcomes)))):
        check = gate.checks[index]
        policy = check.request.gate
        settings = result.settings | {"fail_if": policy.fail_if}
        named = result.extended(CheckResult, name=check.name, pvalue_adjusted=pvalue, settings=settings)
        outcomes[index] = _reported(named.judged(policy.fail_if, policy.min_effect), check, runs[index][1])
    statuses = {result.status for result in outcomes}
    worst = next(status for status in (ERROR, INCONCLUSIVE, FAILED, PASSED) if status in statuses)
    return Results(outcomes, worst, view="gate.findings:GateView")


def run_gate(
    path: PathLike, html: PathLike | None, markdown: PathLike | None, junit: PathLike | None, at: Any, update: bool
) -> Results:
    """Run the gate file at `path`, write the reports that are asked for, and return the checks' results."""
    options = COMMANDS["drift"].request({}, {"at": at, "update": update}).settings(ArrivalSettings)
    gate = read_gate(path)
    check_outputs([*gate.outputs, *filter(None, (html, markdown, junit))], gate.inputs)
    with ExitStack() as cleanup:
        results = _run_checks(gate, _Tables(gate.checks, cleanup), options)
    if junit:
        from kerneltest.gate.junit import suite_of

        write_whole(junit, suite_of(results, gate.path.name))
    pages = OutputSettings(html=os.fspath(html or ""), markdown=os.fspath(markdown or ""))
    report(results, pages, f"check: {gate.path.name}")
    return results
