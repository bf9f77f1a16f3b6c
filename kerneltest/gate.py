"""The gate file: several checks, validated together, run on tables read once, and corrected as one family."""

import os
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from kerneltest.commands import COMMANDS, Request
from kerneltest.errors import InputError, quoted, suggestion
from kerneltest.io.address import Address
from kerneltest.io.opening import open_table
from kerneltest.io.source import TEXT_OPTIONS, Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.models.lookup import model_files
from kerneltest.nulls.pvalues import holm
from kerneltest.ordering.ways import corrected
from kerneltest.result import ERROR, FAILED, INCONCLUSIVE, PASSED, BrokenCheck, CheckResult, Result, Results
from kerneltest.run import input_files, output_files, report, run_on, validate
from kerneltest.settings import OutputSettings, ReadSettings
from kerneltest.writing import PathLike, check_outputs, write_whole

FORMAT_VERSION = 1
_TESTS = [name for name, command in COMMANDS.items() if "fail_if" in command.options and not command.on_batches]


@dataclass(frozen=True)
class Check:
    name: str
    request: Request
    tables: list[Path | str]


@dataclass(frozen=True)
class Gate:
    path: Path
    checks: list[Check]

    @property
    def inputs(self) -> list[Path | str]:
        return [self.path, *(path for check in self.checks for path in input_files(check.request, check.tables))]

    @property
    def outputs(self) -> list[str]:
        return [path for check in self.checks for path in output_files(check.request)]


def _read_gate(path: str | os.PathLike[str]) -> Gate:
    path = Path(path)
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    _refuse_unknown(document, ("alpha", "check", "format_version"), str(path))
    if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {document['format_version']!r}. Upgrade kerneltest to read it.")
    entries = document.get("check")
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} has no checks. Start each one with [[check]].")
    checks: list[Check] = []
    for number, entry in enumerate(entries, 1):
        try:
            checks.append(_read_check(entry, path.parent, document.get("alpha"), len(entries)))
            if any(check.name == checks[-1].name for check in checks[:-1]):
                raise InputError("an earlier check has this name. Give each its own.")
        except InputError as error:
            raise InputError(f"{path}, check {quoted(entry.get('name', number))}: {error}") from None
    return Gate(path, checks)


def _refuse_unknown(table: Mapping[str, Any], known: Sequence[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} takes no key {quoted(key)}. {suggestion(key, known)}")


def _columns(key: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'{key} must list column names, as in {key} = ["a", "b"].')
    return names


def _read_check(entry: dict[str, Any], folder: Path, alpha: Any, count: int) -> Check:
    test = entry.get("test")
    if not isinstance(test, str) or test not in _TESTS:
        raise InputError(f"test must be one of {', '.join(_TESTS)}.")
    if "alpha" in entry:
        raise InputError("alpha is set once, at the top, for the whole file.")
    command = COMMANDS[test]
    tables, options = list(command.tables.values()), {name.rstrip("_"): name for name in command.options}
    _refuse_unknown(entry, ["name", "test", *tables, *(own.name for own in command.variables), *options], test)
    for key in ("name", *tables, "fail_if", *(own.name for own in command.variables if own.required)):
        if key not in entry:
            raise InputError(f"the key {key!r} is required.")
    for key in ("name", *tables, "model", *OutputSettings.options()):
        if not isinstance(entry.get(key, key), str) or not entry.get(key, key).strip():
            raise InputError(f"{key} must be text that is not empty.")

    given = {"seed": zlib.crc32(entry["name"].encode()), "alpha": alpha}
    given |= {name: entry[key] for key, name in options.items() if key in entry}
    files = [*OutputSettings.options(), *(["model"] if model_files(entry.get("model")) else [])]
    given |= {key: os.path.join(folder, entry[key]) for key in files if key in entry}
    variables: dict[str, Any] = {}
    for own in (own for own in command.variables if own.name in entry):
        value = entry[own.name]
        repeats = value if isinstance(value, list) else [value]
        variables[own.name] = [_columns(own.name, v) for v in repeats] if own.repeats else _columns(own.name, value)
    request = command.request(variables, given, share=1 / count)
    validate(request)
    return Check(
        entry["name"], request, [entry[key] if Address.of(entry[key]) else folder / entry[key] for key in tables]
    )


class _Tables:
    """Opens each table once, and reads the columns of all its checks together."""

    def __init__(self, checks: Sequence[Check], cleanup: ExitStack) -> None:
        self.checks, self.cleanup = checks, cleanup
        self.opened: dict[tuple[Any, ...], Source] = {}

    @staticmethod
    def _key(path: Path | str, reading: ReadSettings) -> tuple[Any, ...]:
        place = os.path.realpath(path) if isinstance(path, Path) else path
        return place, reading.decimal, *(getattr(reading, name) for name in TEXT_OPTIONS)

    def open(self, path: Path | str, reading: ReadSettings) -> Source:
        key = self._key(path, reading)
        if key not in self.opened:
            source = self.opened[key] = open_table(path, reading, self.cleanup)
            wanted: list[str] = []
            for check in self.checks:
                own, variables = check.request.reading, {"x": ["*"], **check.request.variables}
                if not own.scheduler and any(self._key(table, own) == key for table in check.tables):
                    # A check that names a missing column reports that when its turn comes.
                    with suppress(InputError):
                        wanted += source.select([own.key, *(name for names in variables.values() for name in names)])
            try:
                if wanted and not isinstance(source, BaselineSource):
                    source.raw(list(dict.fromkeys(wanted)))
            except InputError:
                # Each check then reads its own columns, and over a new connection if this one is broken.
                self.opened[key] = open_table(path, reading, self.cleanup)
        return self.opened[key]


def _as_one(scanned: Results, min_effect: float) -> Result:
    """A scan counts as its most significant pair among those with enough effect."""
    large = [pair for pair in scanned if pair.effect >= min_effect] or list(scanned)
    pair = min(large, key=lambda each: each.pvalue_adjusted)
    details = {**pair.details, "x": pair.x, "y": pair.y, "pairs": [each.to_dict() for each in scanned if each.reject]}
    details.pop("pvalue_by_rows", None)
    doubt = next((f"for {each.x} and {each.y}, {each.doubt}" for each in large if each.verdict == INCONCLUSIVE), "")
    claim = pair.claim if pair.reject else "some of the columns are related"
    return replace(
        pair,
        pvalue=pair.pvalue_adjusted,
        details=details,
        warnings=scanned.warnings,
        doubt=doubt,
        claim=claim,
        picture=scanned,
    )


def _broken(check: Check, error: Exception) -> BrokenCheck:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return BrokenCheck(check.name, check.request.command.name, cause)


def _run_check(check: Check, tables: _Tables) -> Result | BrokenCheck:
    request = check.request
    try:
        result = run_on(request, [tables.open(path, request.reading) for path in check.tables])
        return _as_one(result, request.gate.min_effect) if isinstance(result, Results) else cast(Result, result)
    except Exception as error:
        return _broken(check, error)


def _reported(result: CheckResult, check: Check) -> CheckResult | BrokenCheck:
    """Only after the correction, so that a check's own files agree with the gate."""
    try:
        report(result, check.request.outputs, f"check: {check.name}")
    except Exception as error:
        return _broken(check, error)
    return result


def _run_checks(gate: Gate) -> Results:
    with ExitStack() as cleanup:
        tables = _Tables(gate.checks, cleanup)
        outcomes = [_run_check(check, tables) for check in gate.checks]
    ran = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Result)}
    # A broken check still counts in the family, so that the others' verdicts do not loosen.
    for index, (result, pvalue) in zip(ran, corrected(list(ran.values()), partial(holm, count=len(outcomes)))):
        name, policy = gate.checks[index].name, gate.checks[index].request.gate
        settings = result.settings | {"fail_if": policy.fail_if}
        named = result.extended(CheckResult, name=name, pvalue_adjusted=pvalue, settings=settings)
        outcomes[index] = _reported(named.judged(policy.fail_if, policy.min_effect), gate.checks[index])
    statuses = {result.status for result in outcomes}
    return Results(outcomes, next(status for status in (ERROR, INCONCLUSIVE, FAILED, PASSED) if status in statuses))


def run_gate(path: PathLike, html: PathLike | None, markdown: PathLike | None, junit: PathLike | None) -> Results:
    gate = _read_gate(path)
    check_outputs([*gate.outputs, *filter(None, (html, markdown, junit))], gate.inputs)
    results = _run_checks(gate)
    if junit:
        from kerneltest.report.junit import suite_of

        write_whole(junit, suite_of(results, gate.path.name))
    pages = OutputSettings(html=os.fspath(html or ""), markdown=os.fspath(markdown or ""))
    report(results, pages, f"check: {gate.path.name}")
    return results
