"""Running the test by the finite set independence criterion (Jitkrittum et al., 2017), from a table to a result."""

from collections.abc import Sequence
from functools import partial

from kerneltest.data.parallel import Mapper
from kerneltest.io.load import load_variables
from kerneltest.io.source import Source
from kerneltest.methods.fsic import LocationSettings
from kerneltest.methods.fsic.run import fsic
from kerneltest.methods.job import BaseJob
from kerneltest.result import Result


class Job(BaseJob):
    """Loads x and y, and tests them under each design that may apply."""

    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Result:
        data, columns = load_variables(sources[0], self.request.variables, self.request.reading, mapper)
        x, y = columns["x"], columns["y"]
        test = partial(fsic, x=x, y=y, search=self.request.settings(LocationSettings))
        (data,), candidates = self.recognised(sources[0], [data], [x, y])
        return self.under_each_design(test, data, [x, y], candidates)
