"""One run, from a request to a result and its files. The library, the command and the gate file all come here."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from kerneltest.commands import AGAINST_BASELINE, Request
from kerneltest.data.dataset import Dataset
from kerneltest.errors import InputError, require
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.features.kernels import make_kernel
from kerneltest.features.text import text_kernels
from kerneltest.history.baseline import Baseline
from kerneltest.io.address import Address
from kerneltest.io.cluster import connect
from kerneltest.io.opening import local_paths, open_table
from kerneltest.io.source import TEXT_OPTIONS, Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.models.lookup import check_model, model_files
from kerneltest.ordering.ways import in_each_way
from kerneltest.result import Result, Results
from kerneltest.settings import ModelSettings
from kerneltest.writing import check_outputs, write_whole

Outcome = Result | Results | Baseline


def validate(request: Request) -> None:
    """All that can be checked before a table is opened."""
    make_kernel(request.features.kernel)
    text_kernels(request.features.text_kernel)
    if request.outputs.plot:
        require("matplotlib", "plot", "--plot")
    for target in (own for own in request.loader_settings if isinstance(own, ModelSettings)):
        variables, save_as = request.variables, request.outputs.save_model
        check_model(target.model, variables["x"], "score" in variables, target.log_density, save_as)


def input_files(request: Request, tables: Sequence[Any]) -> list[Any]:
    paths = (path for table in tables if isinstance(table, str | os.PathLike) for path in local_paths(table))
    named = (getattr(own, "model", None) for own in request.loader_settings)
    specs = (spec for own in named for spec in (own if isinstance(own, list) else [own]))
    return [*paths, *(path for spec in specs for path in model_files(spec))]


def output_files(request: Request) -> list[str]:
    outputs, extended = request.outputs, getattr(next(iter(request.loader_settings), None), "extend", None)
    saved = outputs.save or (os.fspath(extended) if isinstance(extended, str | os.PathLike) else None)
    if saved and Address.of(saved):
        raise InputError(f"a baseline is written to this machine, not to {saved}. Name a file with --save.")
    return [path for path in (outputs.plot, outputs.save_model, saved) if path]


def run(request: Request, tables: Mapping[str, Any]) -> Outcome:
    """Each table is a path, or values in memory that messages will call by their key."""
    validate(request)
    if outputs := output_files(request):
        check_outputs(outputs, input_files(request, list(tables.values())))
    with ExitStack() as cleanup:
        return run_on(request, [open_table(table, request.reading, cleanup, label) for label, table in tables.items()])


def _on_rows(request: Request, method: Callable[..., Any], loaded: Mapping[str, Any]) -> Any:
    check_settings_fit(loaded["data"], request.features)
    if request.command.reads_order:
        return method()
    tables = [value for value in loaded.values() if isinstance(value, Dataset)]
    tested = [names for key, names in loaded.items() if request.command.tests(key)]
    return in_each_way(lambda data, null: method(data=data, null=null), tables, tested, request.null)


def run_on(request: Request, sources: Sequence[Source]) -> Outcome:
    command, reading = request.command, request.reading
    if command.name == AGAINST_BASELINE.name and isinstance(sources[0], BaselineSource):
        request.features.refuse("with a baseline", *request.features.options())
        command = AGAINST_BASELINE
    unused = (name for name in TEXT_OPTIONS if not any(name in source.takes for source in sources))
    reading.refuse("without a CSV file", *unused)
    with ExitStack() as cleanup:
        for source in sources:
            cleanup.callback(source.finish)
        mapper = connect(reading.scheduler, cleanup) if reading.scheduler else None
        load = resolve_name(f"kerneltest.io.{command.loader}")
        loaded = load(*sources, request.variables, reading, mapper, *request.loader_settings)
        # Imported only now, since start-up counts on small tables.
        function = resolve_name(f"kerneltest.methods.{command.function}")
        shared = {
            name: getattr(request, name) for name in ("features", "null") if name in signature(function).parameters
        }
        method = partial(function, **loaded, **request.own_settings, **shared)
        result = method() if command.on_batches else _on_rows(request, method, loaded)
    if isinstance(result, Baseline):
        for saved in output_files(request):
            result.save(saved)
        return result
    result = result.judged(request.gate.fail_if, request.gate.min_effect)
    if path := request.outputs.save_model:
        details = (result[0] if isinstance(result, Results) else result).details
        if "model" not in details:
            raise InputError("--save-model has no fit to save, as rows lie outside the model's support.")
        write_whole(path, (json.dumps(details["model"], indent=2) + "\n").encode())
    if path := request.outputs.plot:
        from kerneltest.report.plots import render

        write_whole(path, render(result, path.lower()[-3:]))
    return result
