"""The gate file: several checks, validated together, run on tables read once, and corrected as one family."""

import os
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from kerneltest.core.pvalues import holm
from kerneltest.errors import InputError, quoted, suggestion
from kerneltest.models.files import family
from kerneltest.options import TESTS, Options, make_options, options_of
from kerneltest.report.files import check_outputs
from kerneltest.result import (
    ERROR,
    FAILED,
    INCONCLUSIVE,
    PASSED,
    BrokenCheck,
    CheckResult,
    Result,
    Results,
)
from kerneltest.run import Lists, run, validate
from kerneltest.session import model_file, name_lists, output_files, write_outputs
from kerneltest.specs import model_path, parse_spec
from kerneltest.tables.files import open_table
from kerneltest.tables.source import Source

FORMAT_VERSION = 1
# For each test, the keys that it needs and those that it may have, beside its options.
_KEYS = {
    "indep": (("x", "y"), ("given",)),
    "fsic": (("x", "y"), ()),
    "interaction": (("x", "y", "z"), ("var",)),
    "gof": (("x",), ("model", "score")),
    "drift": (("reference",), ("x",)),
    "scan": ((), ("x", "y")),
}
_VARIABLES: tuple[str, ...] = ("x", "y", "z", "given", "score")
_ALWAYS = ("name", "test", "data", "fail_if")


@dataclass(frozen=True)
class Check:
    name: str
    options: Options
    tables: list[Path]
    lists: Lists
    model: str | None


@dataclass(frozen=True)
class Gate:
    path: Path
    alpha: float
    checks: list[Check]

    @property
    def inputs(self) -> list[Path | str]:
        tables = [table for check in self.checks for table in check.tables]
        return [self.path, *tables, *(path for check in self.checks for path in model_file(check.model))]

    @property
    def outputs(self) -> list[str]:
        return [path for check in self.checks for path in output_files(check.options)]


def read_gate(path: str | os.PathLike[str]) -> Gate:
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
    alpha = make_options("indep", {"alpha": document.get("alpha")}).alpha
    checks: list[Check] = []
    for number, entry in enumerate(entries, 1):
        try:
            checks.append(_read_check(entry, path.parent, alpha, len(entries)))
            if any(check.name == checks[-1].name for check in checks[:-1]):
                raise InputError("an earlier check has this name. Give each its own.")
        except InputError as error:
            raise InputError(f"{path}, check {quoted(entry.get('name', number))}: {error}") from None
    gate = Gate(path, alpha, checks)
    check_outputs(gate.outputs, gate.inputs)
    return gate


def _refuse_unknown(table: Mapping[str, Any], known: Sequence[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} takes no key {quoted(key)}. {suggestion(key, known)}")


def _columns(key: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'{key} must list column names, as in {key} = ["a", "b"].')
    return names


def _read_check(entry: dict[str, Any], folder: Path, alpha: float, count: int) -> Check:
    test = entry.get("test")
    if not isinstance(test, str) or test not in TESTS:
        raise InputError(f"test must be one of {', '.join(TESTS)}.")
    if "alpha" in entry:
        raise InputError("alpha is set once, at the top, for the whole file.")
    needed, optional = _KEYS[test]
    option_keys = [name.rstrip("_") for name in options_of(test)]
    _refuse_unknown(entry, [*_ALWAYS, *needed, *optional, *option_keys], test)
    for key in (*_ALWAYS, *needed):
        if key not in entry:
            raise InputError(f"the key {key!r} is required.")
    for key in ("name", "data", "reference", "model", "plot", "save_model"):
        if not isinstance(entry.get(key, key), str) or not entry.get(key, key).strip():
            raise InputError(f"{key} must be text that is not empty.")

    given = {"seed": zlib.crc32(entry["name"].encode()), "alpha": alpha}
    given |= {key: entry[key] for key in option_keys if key in entry}
    given |= {key: folder / entry[key] for key in ("plot", "save_model") if key in entry}
    options = replace(make_options(test, given), level=alpha / count)
    options.resample_count(must_reach=options.resamples != "auto")
    variables = {key: _columns(key, entry[key]) for key in _VARIABLES if key in entry}
    extra = entry.get("var", [])
    variables |= {f"var{n}": _columns("var", v) for n, v in enumerate(extra if isinstance(extra, list) else [extra], 4)}
    model = entry.get("model")
    if model and model_path(model)[0]:
        model = os.path.join(folder, model)
    elif model:
        name, parameters = parse_spec(model)
        kind, columns = family(name), variables["x"]
        # With globs or commas the number of columns is not known until the table is open.
        if not any(mark in column for column in columns for mark in ",*?["):
            kind(parameters, len(columns))
    validate(options, name_lists(variables), model)
    tables = [folder / entry[key] for key in ("reference", "data") if key in entry]
    return Check(entry["name"], options, tables, name_lists(variables), model)


class _Tables:
    """Opens each table once, and reads the columns of all its checks together."""

    def __init__(self, checks: Sequence[Check], cleanup: ExitStack) -> None:
        self.checks, self.cleanup = checks, cleanup
        self.opened: dict[tuple[Any, ...], Source] = {}

    @staticmethod
    def _key(path: Path, options: Options) -> tuple[Any, ...]:
        return path.resolve(), options.sep, options.decimal, options.header_row, options.encoding

    def open(self, path: Path, options: Options) -> Source:
        key = self._key(path, options)
        if key not in self.opened:
            source = self.opened[key] = open_table(path.absolute() if str(path) == "-" else path, options, self.cleanup)
            wanted: list[str] = []
            for check in self.checks:
                if not check.options.scheduler and any(self._key(t, check.options) == key for t in check.tables):
                    # A check that names a missing column reports that when its turn comes.
                    with suppress(InputError):
                        keys = [name for name in (check.options.time, check.options.group) if name]
                        lists = [*check.lists.values(), *([keys] if keys else [])]
                        wanted += [name for names in lists for name in source.select(names)]
                        wanted += [] if "--x" in check.lists else source.select(["*"])
            with suppress(InputError):
                source.raw(list(dict.fromkeys(wanted)) or source.names[:1])
        return self.opened[key]


def _as_one(scanned: Results, options: Options) -> Result:
    """A scan counts as its most significant pair among those with enough effect."""
    large = [pair for pair in scanned if pair.effect >= options.min_effect] or list(scanned)
    pair = min(large, key=lambda each: (each.pvalue_adjusted, each.verdict != INCONCLUSIVE))
    values = {item.name: getattr(pair, item.name) for item in fields(Result)}
    details = {
        **pair.details,
        "x": pair.x,
        "y": pair.y,
        "pairs": [each.to_dict() for each in scanned if each.reject],
    }
    if pair.verdict != INCONCLUSIVE:
        details.pop("pvalue_by_rows", None)
    return replace(Result(**values), pvalue=pair.pvalue_adjusted, details=details, warnings=scanned.warnings)


def _run_check(check: Check, tables: _Tables) -> Result | BrokenCheck:
    try:
        sources = [tables.open(path, check.options) for path in check.tables]
        result = run(check.options, sources, check.lists, check.model)
        write_outputs(result, check.options)
        return _as_one(result, check.options) if isinstance(result, Results) else result
    except InputError as error:
        return BrokenCheck(check.name, check.options.test, str(error))
    except Exception as error:
        return BrokenCheck(check.name, check.options.test, f"{type(error).__name__}: {error}")


def run_gate(gate: Gate) -> Results:
    with ExitStack() as cleanup:
        tables = _Tables(gate.checks, cleanup)
        outcomes = [_run_check(check, tables) for check in gate.checks]
    # A broken check still counts in the family, so that the others' verdicts do not loosen.
    adjusted = holm([each.pvalue if isinstance(each, Result) else 1.0 for each in outcomes])
    hopeful = holm([each.least_pvalue if isinstance(each, Result) else 1.0 for each in outcomes])
    results: list[CheckResult | BrokenCheck] = []
    for check, outcome, pvalue, least in zip(gate.checks, outcomes, adjusted, hopeful):
        if isinstance(outcome, BrokenCheck):
            results.append(outcome)
            continue
        values = outcome.corrected(pvalue, least, check.options.fail_if, check.options.min_effect)
        values["settings"] = outcome.settings | {"fail_if": check.options.fail_if}
        results.append(CheckResult(**values, name=check.name))
    statuses = {result.status for result in results}
    return Results(results, next(status for status in (ERROR, INCONCLUSIVE, FAILED, PASSED) if status in statuses))
