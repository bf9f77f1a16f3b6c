"""`indep`, from a table to a result."""

from collections.abc import Sequence
from functools import partial

from kerneltest.data.parallel import Mapper
from kerneltest.io.load import load_variables
from kerneltest.io.source import Source
from kerneltest.methods.indep.run import indep
from kerneltest.methods.job import BaseJob
from kerneltest.result import Result


class Job(BaseJob):
    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Result:
        data, columns = load_variables(sources[0], self.request.variables, self.request.reading, mapper)
        x, y, given = columns["x"], columns["y"], columns.get("given", [])
        test = partial(indep, x=x, y=y, given=given, method=self.request.method)
        (data,), candidates = self.recognised(sources[0], [data], [x, y])
        return self.under_each_design(test, data, [x, y], candidates, conditional=bool(given))
