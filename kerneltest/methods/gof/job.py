"""The job of `gof`: check the request, load the table, run the test, and save the model if asked."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kerneltest.data.columns import KEY
from kerneltest.data.parallel import Mapper
from kerneltest.designs.candidates import keyed_for_a_model
from kerneltest.features.coordinates import check_settings_fit
from kerneltest.io.source import Source
from kerneltest.methods.gof import ModelSettings
from kerneltest.methods.gof.load import load_model
from kerneltest.methods.gof.run import gof
from kerneltest.methods.job import BaseJob
from kerneltest.models.base import Model
from kerneltest.models.lookup import check_model, model_files
from kerneltest.result import Result
from kerneltest.support.errors import InputError
from kerneltest.support.writing import write_whole


def save_model(path: str | None, result: Result) -> None:
    """Write the result's model as JSON, if --save-model gave a path."""
    if not path:
        return
    if "model" not in result.details:
        raise InputError("--save-model has no fit to save, as rows lie outside the model's support.")
    write_whole(path, (json.dumps(result.details["model"], indent=2) + "\n").encode())


class Job(BaseJob):
    def validate(self) -> None:
        super().validate()
        target, variables = self.request.settings(ModelSettings), self.request.variables
        check_model(
            target.model, variables["x"], "score" in variables, target.log_density, self.request.outputs.save_model
        )

    def input_files(self, tables: Sequence[Any]) -> list[Any]:
        return [*super().input_files(tables), *model_files(self.request.settings(ModelSettings).model)]

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Result:
        request, target = self.request, self.request.settings(ModelSettings)
        table = load_model(sources[0], request.variables, request.reading, mapper, target)
        check_settings_fit(table.data, request.features)
        declared, candidates = self.declared_layout(sources[0]), None
        # A sampler's chains form a grid with its draws too, but each is a series.
        if declared.place or (isinstance(table.model, Model) and KEY not in table.data.sample.columns):
            data, candidates = keyed_for_a_model(table.data, table.x, request.null, declared)
            table = replace(table, data=data)
        result = gof(table, target, candidates, method=request.method, features=request.features, null=request.null)
        save_model(request.outputs.save_model, result)
        return result
