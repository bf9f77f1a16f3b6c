"""One run from options to files: open the tables, test, then write the plot and the model."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from kerneltest.options import Options
from kerneltest.report.files import check_outputs, write_whole
from kerneltest.result import Result, Results
from kerneltest.run import Lists, run, validate
from kerneltest.specs import model_path
from kerneltest.tables.files import open_table
from kerneltest.tables.source import Source


def open_source(table: Any, label: str, options: Options, cleanup: ExitStack) -> Source:
    if isinstance(table, str | os.PathLike):
        return open_table(table, options, cleanup)
    from kerneltest.tables.frames import FrameSource, columns_of

    return FrameSource(label, columns_of(table, "x"))


def flags_for(groups: Mapping[str, Sequence[str]]) -> Lists:
    return {f"--{name}".replace("--var", "--var #"): list(columns) for name, columns in groups.items()}


def name_lists(names: Mapping[str, Any]) -> Lists:
    lists = {key: [value] if isinstance(value, str | int) else value for key, value in names.items()}
    return flags_for({key: [str(name) for name in value] for key, value in lists.items() if value is not None})


def output_files(options: Options) -> list[str]:
    return [path for path in (options.plot, options.save_model) if path]


def model_file(model: Any) -> list[str]:
    path = model_path(os.fspath(model))[0] if isinstance(model, str | os.PathLike) else None
    return [path] if path else []


def write_outputs(result: Result | Results, options: Options) -> None:
    if options.save_model and isinstance(result, Result):
        write_whole(options.save_model, (json.dumps(result.details["model"], indent=2) + "\n").encode())
    if options.plot:
        from kerneltest.report.plots import render

        write_whole(options.plot, render(result, options.plot.lower()[-3:]))


def execute(
    options: Options, sources: Callable[[], Sequence[Source]], lists: Lists, model: Any, inputs: Sequence[Any]
) -> Result | Results:
    validate(options, lists, model)
    check_outputs(output_files(options), [*inputs, *model_file(model)])
    result = run(options, sources(), lists, model)
    write_outputs(result, options)
    return result
