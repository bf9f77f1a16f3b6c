"""Reading a gate file: a TOML list of checks, each of which is a test with the outcome that should fail it.

All the checks are validated before any of them runs.
"""

import os
import tomllib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kerneltest.commands import Request
from kerneltest.io.address import Address
from kerneltest.methods import COMMANDS
from kerneltest.methods.graph import is_file
from kerneltest.methods.job import job_for
from kerneltest.models.lookup import model_files
from kerneltest.settings import OutputSettings
from kerneltest.support.errors import InputError, quoted, suggestion

FORMAT_VERSION = 1
# A check may run any command that can fail on its verdict and that tests rows, not whole batches.
_TESTS = [name for name, command in COMMANDS.items() if "fail_if" in command.options and "rows" in command.options]


@dataclass(frozen=True)
class Check:
    """One validated check: its name, the command to run with its options, and its tables' paths or addresses."""

    name: str
    request: Request
    tables: list[Path | str]


@dataclass(frozen=True)
class Gate:
    """A gate file's path and its checks. `inputs` and `outputs` list the files that they read and write."""

    path: Path
    checks: list[Check]

    @property
    def inputs(self) -> list[Path | str]:
        return [
            self.path,
            *(path for check in self.checks for path in job_for(check.request).input_files(check.tables)),
        ]

    @property
    def outputs(self) -> list[str]:
        return [path for check in self.checks for path in job_for(check.request).output_files()]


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
    """Raise an error if a TOML table has a key that is not `known`. `where` names the table in the message."""
    for key in table:
        if key not in known:
            raise InputError(f"{where} takes no key {quoted(key)}. {suggestion(key, known)}")


def _columns(key: str, value: Any) -> list[str]:
    """Return the column names that a key gives, as one name or as a list."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'{key} must list column names, as in {key} = ["a", "b"].')
    return names


def _read_check(entry: dict[str, Any], folder: Path, alpha: Any, count: int) -> Check:
    """Validate one [[check]] of a file that has `count` of them and the level `alpha`, and lies in `folder`."""
    test = entry.get("test")
    if not isinstance(test, str) or test not in _TESTS:
        raise InputError(f"test must be one of {', '.join(_TESTS)}.")
    if "alpha" in entry:
        raise InputError("alpha is set once, at the top, for the whole file.")
    command = COMMANDS[test]
    tables = list(command.tables.values())
    # A command that can do with one table takes it as `data`.
    if command.optional_table and "reference" not in entry and ("batch" in entry or "expect" in entry):
        tables = ["data"]
    # An option whose name is a Python keyword, such as `as_`, has no underscore in the file.
    options = {name.rstrip("_"): name for name in command.options}
    variable_names = [variable.name for variable in command.variables]
    _refuse_unknown(entry, ["name", "test", *command.tables.values(), *variable_names, *options], test)
    for key in ("name", *tables, "fail_if", *(variable.name for variable in command.variables if variable.required)):
        if key not in entry:
            raise InputError(f"the key {key!r} is required.")
    for key in ("name", *tables, "model", *OutputSettings.options()):
        if key in entry and not (isinstance(entry[key], str) and entry[key].strip()):
            raise InputError(f"{key} must be text that is not empty.")

    # The seed comes from the name, so that adding or reordering checks does not change it.
    given = {"seed": zlib.crc32(entry["name"].encode()), "alpha": alpha}
    given |= {name: entry[key] for key, name in options.items() if key in entry}
    files = [*OutputSettings.options(), *(["model"] if model_files(entry.get("model")) else [])]
    files += ["edges"] * is_file(entry.get("edges"))
    given |= {key: os.path.join(folder, entry[key]) for key in files if key in entry}
    variables: dict[str, Any] = {}
    for variable in command.variables:
        if variable.name not in entry:
            continue
        value = entry[variable.name]
        if variable.repeats:
            groups = value if isinstance(value, list) else [value]
            variables[variable.name] = [_columns(variable.name, group) for group in groups]
        else:
            variables[variable.name] = _columns(variable.name, value)
    request = command.request(variables, given, share=1 / count)
    job_for(request).validate()
    paths = [entry[key] if Address.of(entry[key]) else folder / entry[key] for key in tables]
    return Check(entry["name"], request, paths)
