"""The public functions. Each option is a keyword named after its flag, with the same default.

Variables are NumPy arrays, Series or DataFrames, paired by position. With `data=` (a DataFrame, or the path
of a table of any size) they are column names instead. Bad input raises `InputError`.
"""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from kerneltest.errors import InputError
from kerneltest.options import Options, make_options
from kerneltest.result import Result, Results
from kerneltest.session import execute, flags_for, name_lists, open_source
from kerneltest.tables.source import Source


def indep(x: Any, y: Any, given: Any = None, *, data: Any = None, **options: Any) -> Result:
    """Test the null that x is independent of y, or independent of y given `given`.

    HSIC (Gretton et al., 2005, 2007); with `given`, HSIC of regression residuals (Strobl et al., 2019).
    """
    return _on_variables("indep", {"x": x, "y": y} | ({} if given is None else {"given": given}), data, options)


def fsic(x: Any, y: Any, *, data: Any = None, **options: Any) -> Result:
    """Test the null that x is independent of y, and say where they depend (Jitkrittum et al., 2017)."""
    return _on_variables("fsic", {"x": x, "y": y}, data, options)


def interaction(x: Any, y: Any, z: Any, *more: Any, data: Any = None, **options: Any) -> Result:
    """Test the null that the variables split into two independent groups (Sejdinovic et al., 2013)."""
    others = {f"var{number}": value for number, value in enumerate(more, 4)}
    return _on_variables("interaction", {"x": x, "y": y, "z": z, **others}, data, options)


def gof(x: Any, model: Any = None, score: Any = None, *, data: Any = None, **options: Any) -> Result:
    """Test the null that the rows were drawn from a model (Chwialkowski et al., 2016; Liu et al., 2016).

    `model` is a spelling such as "normal" or "t(df=5)", or a file. `score` is the gradient of the log
    density: its values at the rows, or a function from an (n, d) array to them.
    """
    if callable(score) and model is None:
        model, score = score, None
    elif callable(score):
        raise InputError("gof needs either model or score, and not both.")
    return _on_variables("gof", {"x": x} | ({} if score is None else {"score": score}), data, options, model)


def drift(reference: Any, current: Any, x: Any = None, **options: Any) -> Result:
    """Test the null that two tables come from one distribution (Gretton et al., 2012).

    Each is a path, a DataFrame or an array; `x` names the columns to compare. `time` and `group` name columns.
    """
    return _on_tables("drift", {"the reference": reference, "the current table": current}, {"x": x}, options)


def scan(frame: Any, x: Any = None, y: Any = None, **options: Any) -> Results:
    """Test every pair of columns for independence, or every column against `y`, at a false discovery rate."""
    return _on_tables("scan", {"the data": frame}, {"x": x, "y": y}, options)


def check(gate_file: str | os.PathLike[str]) -> Results:
    """Run every check of a gate file."""
    from kerneltest.gate import read_gate, run_gate

    return run_gate(read_gate(gate_file))


def _options(test: str, keywords: Mapping[str, Any]) -> Options:
    given = dict(keywords)
    if isinstance(given.get("optimize"), bool):
        given["no_optimize"] = not given.pop("optimize")
    return make_options(test, given)


def _on_tables(
    test: str,
    tables: Mapping[str, Any],
    names: Mapping[str, Any],
    keywords: Mapping[str, Any],
    model: Any = None,
) -> Any:
    options = _options(test, keywords)
    with ExitStack() as cleanup:

        def sources() -> list[Source]:
            return [open_source(table, label, options, cleanup) for label, table in tables.items()]

        paths = [table for table in tables.values() if isinstance(table, str | os.PathLike)]
        return execute(options, sources, name_lists(names), model, paths)


def _on_variables(
    test: str, variables: Mapping[str, Any], data: Any, keywords: Mapping[str, Any], model: Any = None
) -> Any:
    for name, value in variables.items():
        if value is None:
            raise InputError(f"{test} needs {name}.")
    if data is not None:
        return _on_tables(test, {"the data": data}, variables, keywords, model)
    from kerneltest.tables.frames import gather

    keys = {key: keywords[key] for key in ("time", "group") if keywords.get(key) is not None}
    source, groups = gather({**variables, **{key: value for key, value in keys.items() if not isinstance(value, str)}})
    for key, value in keys.items():
        if isinstance(value, str):
            # A column of a frame that orders or groups the rows is not itself tested.
            groups = {stem: [n for n in names if n != value] or names for stem, names in groups.items()}
        elif len(groups[key]) > 1:
            raise InputError(f"{key} must be one column.")
        else:
            keys[key] = groups.pop(key)[0]
    return execute(_options(test, {**keywords, **keys}), lambda: [source], flags_for(groups), model, [])
