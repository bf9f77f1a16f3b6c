"""One run from options to files: open the tables, test, then write the plot and the model."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from kerneltest.options import Options
from kerneltest.report.files import check_outputs, write_whole
from kerneltest.result import Result, Results
from kerneltest.run import Lists, run, validate
from kerneltest.tables.files import open_table
from kerneltest.tables.source import Source


def open_source(table: Any, label: str, options: Options, cleanup: ExitStack) -> Source:
    if isinstance(table, str | os.PathLike):
        return open_table(table, options, cleanup)
    from kerneltest.tables.frames import FrameSource, columns_of

    options.refuse("without a CSV file", "sep", "header_row", "encoding")
    return FrameSource(label, columns_of(table, "x"))


def flags_for(groups: Mapping[str, Sequence[str]]) -> Lists:
    return {f"--{name}".replace("--var", "--var #"): list(columns) for name, columns in groups.items()}


def name_lists(names: Mapping[str, Any]) -> Lists:
    lists = {key: [value] if isinstance(value, str | int) else value for key, value in names.items()}
    return flags_for({key: [str(name) for name in value] for key, value in lists.items() if value is not None})


def output_files(options: Options) -> list[str]:
    return [path for path in (options.plot, options.save_model) if path]


def model_file(model: Any) -> list[str]:
    return [os.fspath(model).partition(".py:")[0] + ".py" * (".py:" in os.fspath(model))] if _is_text(model) else []


def _is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def execute(
    options: Options, sources: Callable[[], Sequence[Source]], lists: Lists, model: Any, inputs: Sequence[Any]
) -> Result | Results:
    validate(options, lists, model)
    check_outputs(output_files(options), [*inputs, *model_file(model)])
    if options.plot:
        # Before the test, so that a missing matplotlib costs no waiting.
        from kerneltest.report.plots import render

    result = run(options, sources(), lists, model)
    if options.save_model and isinstance(result, Result):
        from kerneltest.models.files import model_json

        write_whole(options.save_model, model_json(result.details["model"]).encode())
    if options.plot:
        write_whole(options.plot, render(result, options.plot.lower()[-3:]))
    return result
