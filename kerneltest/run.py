"""One run, from a request to a result and its files. The library, the command and the gate file all come here."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from typing import Any

from kerneltest.commands import Request
from kerneltest.data.dataset import Dataset
from kerneltest.errors import InputError, require
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.features.kernels import make_kernel
from kerneltest.features.text import text_kernels
from kerneltest.io.cluster import connect
from kerneltest.io.opening import local_paths, open_table
from kerneltest.io.source import TEXT_OPTIONS, Source
from kerneltest.models.lookup import check_model, model_files
from kerneltest.ordering.ways import in_each_way
from kerneltest.report.writing import check_outputs, write_whole
from kerneltest.result import Result, Results


def validate(request: Request) -> None:
    """All that can be checked before a table is opened."""
    make_kernel(request.features.kernel)
    text_kernels(request.features.text_kernel)
    if request.outputs.plot:
        require("matplotlib", "plot", "--plot")
    if target := request.own_settings.get("target"):
        check_model(target.model, request.variables["x"], "score" in request.variables, request.outputs.save_model)


def input_files(request: Request, tables: Sequence[Any]) -> list[Any]:
    target = request.own_settings.get("target")
    paths = (path for table in tables if isinstance(table, str | os.PathLike) for path in local_paths(table))
    return [*paths, *model_files(target and target.model)]


def output_files(request: Request) -> list[str]:
    return [path for path in (request.outputs.plot, request.outputs.save_model) if path]


def run(request: Request, tables: Mapping[str, Any]) -> Result | Results:
    """Each table is a path, or values in memory that messages will call by their key."""
    validate(request)
    if outputs := output_files(request):
        check_outputs(outputs, input_files(request, list(tables.values())))
    with ExitStack() as cleanup:
        return run_on(request, [open_table(table, request.reading, cleanup, label) for label, table in tables.items()])


def run_on(request: Request, sources: Sequence[Source]) -> Result | Results:
    command, reading = request.command, request.reading
    unused = (name for name in TEXT_OPTIONS if not any(name in source.takes for source in sources))
    reading.refuse("without a CSV file", *unused)
    with ExitStack() as cleanup:
        for source in sources:
            cleanup.callback(source.finish)
        mapper = connect(reading.scheduler, cleanup) if reading.scheduler else None
        loaded = resolve_name(f"kerneltest.io.{command.loader}")(*sources, request.variables, reading, mapper)
        check_settings_fit(loaded["data"], request.features)
        # Imported only now, since start-up counts on small tables.
        method = resolve_name(f"kerneltest.methods.{command.function}")
        method = partial(method, **loaded, **request.own_settings, features=request.features)
        if command.many_results:
            result = method(null=request.null)
        else:
            tables = [value for value in loaded.values() if isinstance(value, Dataset)]
            tested = [names for key, names in loaded.items() if command.tests(key)]
            result = in_each_way(lambda data, null: method(data=data, null=null), tables, tested, request.null)
    result = result.judged(request.gate.fail_if, request.gate.min_effect)
    if path := request.outputs.save_model:
        if "model" not in result.details:
            raise InputError("--save-model has no fit to save, as rows lie outside the model's support.")
        write_whole(path, (json.dumps(result.details["model"], indent=2) + "\n").encode())
    if path := request.outputs.plot:
        from kerneltest.report.plots import render

        write_whole(path, render(result, path.lower()[-3:]))
    return result
