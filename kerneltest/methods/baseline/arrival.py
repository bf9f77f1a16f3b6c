"""Loading a new batch, to be tested against a baseline."""

from functools import partial

import numpy as np

from kerneltest.commands import Request
from kerneltest.data.columns import CATEGORY
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.history.baseline import Baseline
from kerneltest.history.naming import period_of
from kerneltest.history.periods import NO_PERIOD, period_name
from kerneltest.history.rules.base import Batch
from kerneltest.history.rules.of_batches import main_period
from kerneltest.history.specs import PERIOD
from kerneltest.history.tally import batch_sizes, tallies
from kerneltest.io.agreement import type_name
from kerneltest.io.kinds import EMPTY, PRESENCE, Reading
from kerneltest.io.source import EmptyTable, Source
from kerneltest.io.survey import Survey
from kerneltest.methods.baseline import HistorySettings
from kerneltest.methods.baseline.cutting import as_one_batch, cut_by_time, times_in
from kerneltest.methods.baseline.judge import Arrival
from kerneltest.methods.baseline.matching import (
    chosen_columns,
    matched,
    stated_rules,
    with_labels_at_hand,
    with_note_on_added,
)
from kerneltest.methods.baseline.readings import any_value, with_helpers
from kerneltest.support.errors import listing
from kerneltest.support.spelling import standard_time


def _tells_rows_apart(data: Dataset, baseline: Baseline, name: str) -> bool:
    """Whether a column tells rows apart about as well as it did. It may have been left out for being broken."""
    past = (batch["columns"][name] for batch in baseline.batches)
    # This is the largest share of any past batch that was missing or had a single value.
    commonest_share = max(
        max(summary["missing"], summary.get("commonest", 0), max(summary.get("counts") or [0]) / max(summary["n"], 1))
        for summary in past
    )
    repeats = np.unique(data.sample[name].values, return_counts=True)[1].max() - 1
    return repeats <= (commonest_share + 0.05) * len(data.sample)


def due_batch(baseline: Baseline, at: str | None) -> str:
    """Return the name of the batch that --at expects, or "" without that option."""
    if at and baseline.every:
        return period_of(at, baseline.every, baseline.timezone)[1]
    return standard_time(at) if at else ""


def rows_by_period(data: Dataset, baseline: Baseline) -> dict[str, int]:
    """Return the number of rows in each period, oldest first. The rows that have no time are under ""."""
    sizes = batch_sizes(data, PERIOD)
    name_of = partial(period_name, str(baseline.every), baseline.timezone)
    return {"" if number == NO_PERIOD else name_of(number): rows for number, rows in sizes.items()}


def _label_of(survey: Survey, batch: str) -> str:
    """Return the label that all of a table's rows have in the column `batch`, or "" if there is no such label."""
    labels = (
        survey.with_labels({batch: Reading(CATEGORY)})[batch].labels if not survey.readings[batch].untestable else ()
    )
    return labels[0] if len(labels) == 1 else ""


def load_arrival(
    whole: Baseline, current: Source | None, request: Request, due: str, mapper: Mapper | None
) -> tuple[Baseline, Arrival, bool]:
    """Load all of `current` as one batch, reading its columns as the baseline did. It is None if its file is empty.

    Return the part of the baseline that it can be compared with, the batch, and whether its duplicate rows can be
    compared. They can only if it has all the columns that told the history's rows apart.
    """
    if current is None:
        return whole, Arrival(None, due), True
    variables, followed = request.variables, Source("the baseline", list(whole.columns))
    baseline = whole.only(chosen_columns(followed, variables, [*whole.ignored, *current.names]))
    # Columns that are not compared still tell rows apart, as they did in the history.
    others = {name: stored for name in whole.columns if name not in baseline.columns and (stored := current.find(name))}
    renamed = request.settings(HistorySettings).batch
    batch = current.column(renamed) if renamed else current.find(whole.batch) if whole.batch else None
    rules, ruled = stated_rules(baseline, current)
    try:
        extra = [*others.values(), *ruled.values(), *filter(None, [batch])]
        survey, readings, schema = matched(current, baseline, extra, request.reading, mapper)
    except EmptyTable:
        return baseline, Arrival(None, due), True
    uncompared = {name: (stored, any_value(survey, stored)) for name, stored in others.items()}
    # If no column is left to read, a placeholder still lets the rows be counted.
    wanted = with_helpers(survey, readings | uncompared, whole.columns, ruled) or {
        "\0any": (current.names[0], PRESENCE)
    }
    baseline = with_labels_at_hand(baseline.only(readings), readings)

    periods, name, notes = {}, "", []
    if batch and whole.every and (times := times_in(survey, batch, True)):
        data, _, _ = cut_by_time(survey, wanted, batch, times, whole, keep_untimed=True)
        periods = rows_by_period(data, whole)
        name = main_period(periods)
    else:
        data = survey.dataset(wanted, [])
        if batch and whole.every:
            found = "no values" if survey.readings[batch].kind == EMPTY else type_name(survey.readings[batch])
            schema["retyped"].append({"column": batch, "reference": "dates", "current": found})
        elif batch:
            name = _label_of(survey, batch)
        elif whole.every:
            notes.append(f"{current.label} has no column {whole.batch}, so the calendar was not used.")
    if unfollowed := [name for name in followed.named(variables.get("x", ())) if name in schema["left_out"]]:
        notes.append(f"The baseline does not compare the values of {listing(unfollowed)}.")
    ignored = [batch, *Source("", schema["added"]).named(variables.get("ignore", ()))]
    schema["added"] = [name for name in schema["added"] if name not in ignored]

    data = as_one_batch(with_note_on_added(data, schema["added"]))
    (tally,) = tallies(data, {0: data.n}, baseline.keys)
    new = Batch(data, baseline.summary_of(name, tally), periods)
    intact = len(readings) + sum(_tells_rows_apart(data, whole, name) for name in uncompared)
    arrival = Arrival(new, due, stated=rules, schema=schema, notes=[*data.notes, *notes])
    return baseline, arrival, intact == len(whole.columns)
