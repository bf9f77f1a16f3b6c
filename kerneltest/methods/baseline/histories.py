"""The ways in which `drift` uses a history: a baseline and a batch, one table's latest batch, and two tables."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.commands import Request
from kerneltest.data.columns import Array, Rows
from kerneltest.data.parallel import Mapper
from kerneltest.history.baseline import DEFAULT_WINDOW, Baseline
from kerneltest.history.naming import named_batches, parse_time, period_of, periods_after
from kerneltest.history.periods import DAY, PERIOD_SECONDS
from kerneltest.history.rules.base import Batch
from kerneltest.history.specs import BATCH
from kerneltest.history.tally import tallies
from kerneltest.history.upkeep import is_far_ahead
from kerneltest.io.source import Source
from kerneltest.methods.baseline import ExtendSettings, HistorySettings, RuleSettings
from kerneltest.methods.baseline.arrival import due_batch, load_arrival
from kerneltest.methods.baseline.cutting import as_one_batch
from kerneltest.methods.baseline.judge import Arrival, judged
from kerneltest.methods.baseline.learn import History, amended, learn
from kerneltest.methods.baseline.load import load_new
from kerneltest.methods.baseline.matching import baseline_in, stated_rules, with_rule_options
from kerneltest.methods.drift import BASELINE_KINDS, ArrivalSettings, SubtestSettings
from kerneltest.result import Result
from kerneltest.settings import MIN_BATCHES, Recent
from kerneltest.support.errors import InputError

# This many more periods than the window's are read: the latest, stray ones, and the oldest, which is cut short.
_SPARE_PERIODS = 5
# Wrongly dated rows fall in at most this many periods. More, after a long pause, mean that the table went on.
_MISDATED_PERIODS = 3


def _skipped(request: Request) -> Collection[str]:
    """Return the kinds of sub-test to leave out, after refusing the options that only two plain tables can use."""
    context = "with a history of batches"
    request.features.refuse(context, *request.features.options())
    request.reading.refuse(context, "time", "group", "place", "count")
    request.null.refuse(context, "null", "resamples", "rows")
    if request.method != "all":
        raise InputError(f"--method is not used {context}. Leave out kinds of sub-test with --skip.")
    if "given" in request.variables:
        raise InputError(f"--given is not used {context}, which keeps no rows. Leave it out.")
    return request.settings(SubtestSettings).skipped(BASELINE_KINDS, "against a baseline")


def _is_accepted(name: str, baseline: Baseline, request: Request) -> bool:
    texts = request.settings(HistorySettings).accepted
    return bool(name and named_batches(texts, [name], baseline.every, baseline.timezone))


def _against(baseline: Baseline, current: Source | None, request: Request, mapper: Mapper | None) -> Result:
    skip = _skipped(request)
    baseline = amended(baseline, request.settings(HistorySettings))
    due = due_batch(baseline, request.settings(ArrivalSettings).at)
    baseline, arrival, duplicates_comparable = load_arrival(baseline, current, request, due, mapper)
    if arrival.batch and arrival.batch.summary:
        arrival = replace(arrival, accepted=_is_accepted(arrival.batch.summary["name"], baseline, request))
    return judged(baseline, arrival, skip if duplicates_comparable else [*skip, "duplicates"], request.null)


def against_baseline(reference: Source, current: Source | None, request: Request, mapper: Mapper | None) -> Result:
    """Judge all of `current`, which is None if its file is empty, by a stored baseline."""
    settings = request.settings(HistorySettings)
    settings.refuse("with a baseline, which has settled it", "every", "timezone", "window")
    baseline = with_rule_options(baseline_in(reference), request.settings(RuleSettings), current)
    if not baseline.batch:
        settings.refuse("with a baseline of files", "batch")
    return _against(baseline, current, request, mapper)


def against_table(reference: Source, current: Source | None, request: Request, mapper: Mapper | None) -> Result:
    """Judge all of `current` by the batches of another table."""
    _skipped(request)
    history = load_new(reference, request, mapper)
    baseline = learn(history, history.sizes(request.settings(HistorySettings).exclude), ExtendSettings())
    # The history has settled the kinds, and the new batch may lack its column.
    plain = replace(request.settings(HistorySettings), batch=None)
    request = replace(
        request, reading=replace(request.reading, as_=None), groups={**request.groups, HistorySettings: plain}
    )
    result = _against(baseline, current, request, mapper)
    return replace(result, warnings=[*baseline.warnings, *result.warnings])


def window_of(request: Request) -> Recent:
    """Return the part of a table that a test of its latest batch needs."""
    settings, at = request.settings(HistorySettings), request.settings(ArrivalSettings).at
    seconds = 31 * DAY if settings.every == "month" else PERIOD_SECONDS[settings.every or "day"]

    def start(text: str) -> float:
        return float(parse_time(text, settings.timezone)[0].astype("M8[s]").astype(int))

    periods, until = (settings.window or DEFAULT_WINDOW) + _SPARE_PERIODS, math.inf
    # A batch's name may be a label. A date's zone is not known yet, so its end is a generous one.
    with suppress(InputError):
        until = start(at) + seconds + 2 * DAY if at else until
        for first, _, last in (text.partition("..") for text in settings.exclude):
            periods += math.ceil((max(start(last or first) - start(first), 0) + DAY) / seconds)
    return Recent(str(settings.batch), periods + math.ceil(3 * DAY / seconds), seconds, until)


def _in_batches(numbers: Collection[int], rows: Rows) -> Array:
    return np.isin(rows[BATCH].values, list(numbers))


def _newest(history: History, sizes: dict[int, int], at: str | None) -> tuple[int, list[int]]:
    """Return the number of the batch to judge, and those of the batches whose rows are judged with it.

    Rows that are dated far beyond all others are no batch of their own, but a fault of the latest.
    """
    baseline, numbers = history.baseline, list(sizes)
    if at and baseline.every:
        number = period_of(at, baseline.every, baseline.timezone)[0]
    elif at:
        due = due_batch(baseline, at)
        number = next((number for number in numbers if history.name_of(number) == due), max(numbers, default=0) + 1)
    else:
        count = len(numbers)
        if baseline.every:
            names = list(map(history.name_of, numbers))
            ahead = (
                i
                for i in range(MIN_BATCHES + 1, count)
                if is_far_ahead(names[i], names[max(i - baseline.window, 0) : i])
            )
            count = next((index for index in ahead if count - index <= _MISDATED_PERIODS), count)
        return numbers[count - 1], numbers[count - 1 :]
    return number, [number] * (number in sizes)


def latest_batch(table: Source, request: Request, mapper: Mapper | None) -> Result:
    """Judge a table's latest batch, or the one that --at names, by the batches before it."""
    skip, settings, at = _skipped(request), request.settings(HistorySettings), request.settings(ArrivalSettings).at
    history = load_new(table, request, mapper, to_judge=True)
    sizes = history.sizes(settings.exclude)
    history.require(sizes, MIN_BATCHES + (not at), "a test of the latest")
    number, judged_with = _newest(history, sizes, at)
    due, notes = due_batch(history.baseline, at), history.data.notes
    if due and named_batches(settings.exclude, [due], history.baseline.every, history.baseline.timezone):
        raise InputError(f"--at asks for {due}, which --exclude leaves out.")
    earlier = {each: rows for each, rows in sizes.items() if each < number}
    if at and len(earlier) < MIN_BATCHES:
        raise InputError(f"a history needs {MIN_BATCHES} batches, and the table has {len(earlier)} before {due}.")
    baseline = amended(learn(history, earlier, ExtendSettings()), settings)
    if not judged_with:
        return judged(baseline, Arrival(None, due, notes=notes), skip, request.null)

    name = history.name_of(number)
    data = as_one_batch(history.data.where(partial(_in_batches, judged_with)).counted())
    (tally,) = tallies(data, {0: data.n}, baseline.keys)
    periods = {history.name_of(each): sizes[each] for each in judged_with} if baseline.every else {}
    # A period that was excluded is missing on purpose.
    last = baseline.batches[-1]["name"]
    just_before = periods_after(last, baseline.every, baseline.timezone, 1) if baseline.every else []
    arrival = Arrival(
        Batch(data, baseline.summary_of(name, tally), periods, {str(baseline.batch): history.data.n_dropped}),
        due,
        follows=True,
        complete=not named_batches(settings.exclude, just_before, baseline.every, baseline.timezone),
        accepted=_is_accepted(name, baseline, request),
        stated=[*stated_rules(baseline, table)[0], *history.numeric_rules],
        notes=notes,
    )
    return judged(baseline, arrival, skip, request.null)
