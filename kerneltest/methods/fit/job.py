"""The job of `fit`: resolve the models, load the column, rank them, and save the best if asked."""

from collections.abc import Sequence
from typing import Any

from kerneltest.data.parallel import Mapper
from kerneltest.io.source import Source
from kerneltest.methods.fit import CandidateSettings
from kerneltest.methods.fit.details import Ranking
from kerneltest.methods.fit.run import fit
from kerneltest.methods.gof.job import save_model
from kerneltest.methods.gof.load import load_described
from kerneltest.methods.job import BaseJob
from kerneltest.models.base import Model
from kerneltest.models.lookup import model_files, resolve_model
from kerneltest.support.errors import InputError


class Job(BaseJob):
    @property
    def _specs(self) -> Sequence[Any]:
        return self.request.settings(CandidateSettings).model or ()

    def input_files(self, tables: Sequence[Any]) -> list[Any]:
        return [*super().input_files(tables), *(path for spec in self._specs for path in model_files(spec))]

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Ranking:
        request, source = self.request, sources[0]
        x = source.select(request.variables["x"])
        if len(x) > 1:
            raise InputError(f"fit takes one column, and --x names {len(x)}. Run it for each.")
        models = []
        for spec in self._specs:
            model = resolve_model(spec, x)[0]
            if not isinstance(model, Model):
                raise InputError(
                    f"fit needs each model's likelihood, which {model.name} does not give. Judge it with gof."
                )
            models.append((spec if isinstance(spec, str) else model.name, model))
        data = load_described(source, {"x": x}, [model for _, model in models], [], request.reading, mapper)
        ranking = fit(data, x, models, null=request.null, declared=self.declared_layout(source))
        save_model(request.outputs.save_model, ranking[0])
        return ranking
