"""Running `backtest`: loading a table of batches, and testing each against the ones before it."""

from collections.abc import Sequence

from kerneltest.data.parallel import Mapper
from kerneltest.io.source import Source
from kerneltest.methods.backtest.details import Backtest
from kerneltest.methods.backtest.run import backtest
from kerneltest.methods.baseline.load import load_new
from kerneltest.methods.baseline.matching import stated_rules
from kerneltest.methods.job import BaseJob


class Job(BaseJob):
    def run(self, sources: Sequence[Source], mapper: Mapper | None) -> Backtest:
        history = load_new(sources[0], self.request, mapper, to_judge=True)
        return backtest(history, [*stated_rules(history.baseline, sources[0])[0], *history.numeric_rules], self.request)
