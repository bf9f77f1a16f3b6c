"""Replaying a history: each batch is tested against those before it, as it is and with faults injected."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kerneltest.commands import Request
from kerneltest.data.columns import Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import stream
from kerneltest.history.baseline import Baseline
from kerneltest.history.damage import FAULTS, REPEAT, Fault, damaged
from kerneltest.history.naming import gaps
from kerneltest.history.rules.base import Batch, Rule
from kerneltest.history.rules.of_batches import main_period
from kerneltest.history.summary import Summary
from kerneltest.history.tally import tally_of
from kerneltest.history.upkeep import is_stray
from kerneltest.methods.backtest import ReplaySettings
from kerneltest.methods.backtest.details import Backtest, BatchResult, Injection
from kerneltest.methods.baseline import HistorySettings
from kerneltest.methods.baseline.arrival import rows_by_period
from kerneltest.methods.baseline.judge import Arrival, judged
from kerneltest.methods.baseline.learn import History
from kerneltest.methods.drift import BASELINE_KINDS, SubtestSettings
from kerneltest.result import Result
from kerneltest.support.progress import track

# This many batches are learned before the first is tested. A month of days shows each weekday four times.
_FIRST_JUDGED = 30
# Each fault is tried this many times, which is enough to tell "always caught" from "mostly caught".
_TRIALS = 10


class _Trial(NamedTuple):
    """One fault that was injected into one batch. The column is empty for a fault of whole rows."""

    fault: str
    column: str
    caught: bool


def _batch(rows: Rows, summary: Summary, baseline: Baseline) -> Batch:
    """Return a batch whose rules are checked on these rows, which are a sample if it is large."""
    data = Dataset((), len(rows), 0, rows, {})
    return Batch(data, summary, rows_by_period(data, baseline) if baseline.every else {})


def _trials(
    baseline: Baseline, batch: Batch, previous: Batch, turn: int, seed: int, test: Callable[[Batch | None], Result]
) -> Iterator[_Trial]:
    """Inject each fault into the batch in turn, and test the result. A large batch is damaged in its sample."""
    assert batch.summary
    yield _Trial(REPEAT.name, "", test(previous).reject)
    for fault in FAULTS:
        if fault is REPEAT or not (
            found := damaged(baseline, batch.data.sample, fault, turn, stream(seed, fault.name, turn))
        ):
            continue
        column, rows = found
        broken = None
        if len(rows):
            summary = baseline.summary_of(batch.summary["name"], tally_of(rows, baseline.keys))
            summary["rows"] = round(summary["rows"] * batch.summary["rows"] / batch.data.n)
            broken = _batch(rows, summary, baseline)
            summary["name"] = main_period(broken.periods) or summary["name"]
        yield _Trial(fault.name, column, test(broken).reject)


def _injection(fault: Fault, trials: Sequence[_Trial]) -> Injection:
    """Count how often one fault's trials were caught, and in which columns they were missed."""
    return Injection(
        fault=fault.name,
        description=fault.description,
        tried=len(trials),
        caught=sum(trial.caught for trial in trials),
        missed=dict(Counter(trial.column for trial in trials if trial.column and not trial.caught)),
    )


def backtest(history: History, stated: Sequence[Rule], request: Request) -> Backtest:
    """Test each batch after the first few against a rolling baseline of the ones before it, and the `stated` rules."""
    settings, null = request.settings(HistorySettings), request.null
    first = min(_FIRST_JUDGED, history.baseline.window)
    skip = request.settings(SubtestSettings).skipped(BASELINE_KINDS, "against a baseline")
    sizes = history.sizes(settings.exclude)
    history.require(sizes, first + 1, "a backtest")
    accepted = history.named(settings.accepted, sizes)
    baseline, named_tallies = history.learned(sizes, first)

    def test(batch: Batch | None, name: str = "") -> Result:
        return judged(baseline, Arrival(batch, follows=True, accepted=name in accepted, stated=stated), skip, null)

    # Faults are injected into evenly spaced batches. `due` counts those reached so far, and `done` those damaged.
    spaced = np.linspace(first, len(sizes) - 1, _TRIALS * request.settings(ReplaySettings).inject)
    chosen, due, done = set(spaced.round().astype(int).tolist()), 0, 0
    results, previous = [], None
    trials: list[_Trial] = []
    for index, (name, tally) in enumerate(track(named_tallies, "Replaying", len(sizes))):
        summary = baseline.summary_of(name, tally)
        batch = _batch(tally.sample, summary, baseline)
        if previous and index >= first:
            results.append(test(batch, name).extended(BatchResult, batch=name))
            due += index in chosen
            # A batch that raises an alarm by itself would inflate the catches, so the next one stands in.
            if due > done and not results[-1].reject:
                trials += _trials(baseline, batch, previous, done, null.seed, test)
                done += 1
        # A batch of a few stray rows is tested, but a baseline would not keep it. The first batches are always kept.
        if index < first or not is_stray(tally.rows, float(np.median([past["rows"] for past in baseline.batches]))):
            kept: Summary = {**summary, "accepted": True} if name in accepted else summary
            baseline, previous = replace(baseline, batches=[*baseline.batches, kept][-baseline.window :]), batch
    injected = [
        _injection(fault, fault_trials)
        for fault in FAULTS
        if (fault_trials := [trial for trial in trials if trial.fault == fault.name])
    ]
    missing = []
    if baseline.every:
        names = list(map(history.name_of, history.sizes(()) if settings.exclude else sizes))
        missing = [name for run in gaps(names, baseline.every, baseline.timezone, names) for name in run]
    view = "methods.backtest.findings:View"
    return Backtest(results, warnings=baseline.warnings, injected=injected, missing=missing, view=view)
