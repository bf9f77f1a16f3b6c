"""Models by name, from a JSON file, or from a user's Python function."""

import json
import os
import runpy
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.errors import InputError, quoted, suggestion
from kerneltest.models.base import Model
from kerneltest.models.elliptical import Normal, StudentT
from kerneltest.models.mixture import Mixture
from kerneltest.models.univariate import Beta, Exponential, Gamma, Laplace, Logistic, Lognormal, Uniform
from kerneltest.result import plain
from kerneltest.specs import model_path, parse_spec

FORMAT_VERSION = 1
# Running a file borrows sys.path and sys.argv, which two threads would hand back wrong.
_LOADING = threading.RLock()
FAMILIES: dict[str, type[Model]] = {
    family.name: family
    for family in (Normal, StudentT, Logistic, Laplace, Lognormal, Exponential, Gamma, Beta, Uniform, Mixture)
}


@dataclass(frozen=True)
class ScoreFunction:
    """A user's gradient of the log density."""

    name: str
    function: Callable[[Array], Any]

    def __call__(self, x: Array) -> Array:
        try:
            score = np.array(self.function(x.copy()), float)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise InputError(f"{self.name} raised {type(error).__name__}: {error}") from error
        score = score[:, None] if score.shape == (len(x),) and x.shape[1] == 1 else score
        if score.shape != x.shape:
            raise InputError(f"{self.name} returned shape {score.shape} for rows of shape {x.shape}; they must match.")
        if not (np.abs(score) < 1e150).all():
            row = x[np.argmin((np.abs(score) < 1e150).all(axis=1))]
            raise InputError(f"{self.name} returned a score that is not finite at {quoted(row.tolist())}.")
        return score


def family(name: str) -> type[Model]:
    if name not in FAMILIES:
        raise InputError(f"unknown model {quoted(name)}. {suggestion(name, FAMILIES)}")
    return FAMILIES[name]


def _from_python(path: str, name: str) -> ScoreFunction:
    if not Path(path).is_file():
        raise InputError(f"cannot read {path}: no such file.")
    with _LOADING:
        sys.path.insert(0, folder := str(Path(path).absolute().parent))
        try:
            namespace = runpy.run_path(path)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise InputError(f"{path} raised {type(error).__name__}: {error}") from error
        finally:
            if folder in sys.path:
                sys.path.remove(folder)
    if not callable(namespace.get(name)):
        raise InputError(f"{path} has no function {quoted(name)}. Write --model {path}:NAME.")
    return ScoreFunction(f"{Path(path).name}:{name}", namespace[name])


def _read_json(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None


def _from_record(record: Any, label: str, columns: Sequence[str]) -> tuple[Model, list[str]]:
    if not isinstance(record, Mapping) or not isinstance(record.get("parameters"), Mapping):
        raise InputError(f'{label} needs "family" and "parameters". --save-model writes an example.')
    if record.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{label} has format version {record['format_version']!r}. Upgrade kerneltest to read it.")
    stored = record.get("columns", list(columns))
    if not isinstance(stored, list) or len(stored) != len(columns):
        raise InputError(f"{label} describes the columns {quoted(stored, 80)}, and --x names {len(columns)}.")
    model = family(str(record.get("family")))(record["parameters"], len(columns))
    if model.free:
        raise InputError(f"{label} lacks the parameter {model.free[0]!r}. A model file fixes all of them.")
    by_name = {name.casefold(): name for name in columns}
    ordered = [by_name.get(str(name).casefold(), "") for name in stored]
    return model, ordered if set(ordered) == set(columns) else list(columns)


def resolve_model(spec: Any, columns: Sequence[str]) -> tuple[Model | ScoreFunction, list[str]]:
    """The model, and the columns in the order that it expects."""
    if callable(spec):
        return ScoreFunction(getattr(spec, "__name__", "the score function"), spec), list(columns)
    if isinstance(spec, Mapping):
        return _from_record(spec, "the model", columns)
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"model must be a name such as 'normal', a file or a function, not {quoted(spec)}.")
    path, function = model_path(os.fspath(spec))
    if path is None:
        name, parameters = parse_spec(os.fspath(spec))
        return family(name)(parameters, len(columns)), list(columns)
    if function is not None:
        return _from_python(path, function), list(columns)
    return _from_record(_read_json(path), path, columns)


def model_files(spec: Any) -> list[str]:
    path = model_path(os.fspath(spec))[0] if isinstance(spec, str | os.PathLike) else None
    return [path] if path else []


def check_model(spec: Any, columns: Sequence[str], has_score: bool, save_as: str | None) -> None:
    """All that can be checked before a file is opened."""
    if (spec is None) != has_score:
        raise InputError("gof needs either --model or --score, and not both.")
    path, function = model_path(os.fspath(spec)) if isinstance(spec, str | os.PathLike) else ("", None)
    if save_as and (has_score or callable(spec) or function is not None):
        raise InputError("--save-model is not used with a bare score. Leave it out.")
    if path is None:
        name, parameters = parse_spec(os.fspath(spec))
        kind = family(name)
        # With globs or commas the number of columns is not known until the table is open.
        if not any(mark in column for column in columns for mark in ",*?["):
            kind(parameters, len(set(columns)))


def model_record(model: Model, columns: Sequence[str]) -> dict[str, Any]:
    return plain(
        {
            "format_version": FORMAT_VERSION,
            "family": model.name,
            "columns": list(columns),
            "parameters": model.describe(),
        }
    )
