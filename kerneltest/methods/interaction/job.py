"""`interaction`, from a table to a result."""

from collections.abc import Sequence
from functools import partial

from kerneltest.data.parallel import Mapper
from kerneltest.io.load import load_variables
from kerneltest.io.source import Source
from kerneltest.methods.interaction.run import interaction
from kerneltest.methods.job import BaseJob
from kerneltest.result import Result


class Job(BaseJob):
    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Result:
        data, columns = load_variables(sources[0], self.request.variables, self.request.reading, mapper)
        groups = list(columns.values())
        (data,), candidates = self.recognised(sources[0], [data], groups)
        return self.under_each_design(
            partial(interaction, groups=groups, method=self.request.method), data, groups, candidates
        )
