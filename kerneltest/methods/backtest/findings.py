"""The report of `backtest`: the batches that raised an alarm, and the injected faults that were caught."""

from collections.abc import Iterable

from kerneltest.methods.backtest.details import Backtest
from kerneltest.methods.drift.findings import change_words, changes
from kerneltest.report import words
from kerneltest.report.blocks import (
    Blocks,
    Heading,
    Lead,
    Panel,
    Paragraph,
    Plots,
    table,
)
from kerneltest.report.view import ResultsView, tone_of
from kerneltest.support.errors import listing
from kerneltest.support.spelling import counted


class View(ResultsView):
    result: Backtest

    def body(self) -> Blocks:
        alarms = [result for result in self.result if result.reject]
        tested = len(self.result)
        alpha = self.result[0].alpha
        share = f"{len(alarms):,} of {counted(tested, 'batch', 'batches')} ({len(alarms) / tested:.1%})"
        yield Lead(f"{share} raised an alarm. Chance alone gives up to {100 * alpha:g}%.", tone_of(len(alarms)))
        if missing := self.result.missing:
            yield Paragraph(f"There are no rows for {listing(missing, 20)}. With --at, each of those fails the gate.")
        yield Plots(self.result)
        if alarms:
            rows = (
                [alarm.batch, words.pvalue(alarm.pvalue), words.effect(alarm.effect), change_words(changes(alarm)[0])]
                for alarm in alarms
            )
            yield Heading("The alarms")
            yield table(["Alarm", "p-value", "Effect", "Main reason"], rows, [1, 2])
        if self.result.injected:
            caught = sum(fault["caught"] for fault in self.result.injected)
            tried = sum(fault["tried"] for fault in self.result.injected)
            faults = (
                [fault["description"], f"{fault['caught']} of {fault['tried']}", listing(list(fault["missed"]), 3)]
                for fault in self.result.injected
            )
            yield Heading("What the gate would catch")
            yield Paragraph(f"{caught} of {tried} injected faults ({caught / tried:.0%}) were caught.")
            yield table(["Injected fault", "Caught", "Missed in"], faults, [1])

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.backtest import plots

        return plots.panels(self.result)
