"""Loading a table of past batches, for a new baseline or for one that is extended.

A baseline follows some columns, and records each one's kind in a `ColumnSpec`. Later tables are read to match.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.commands import Request
from kerneltest.data.columns import NUMBER
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.history.baseline import DEFAULT_WINDOW, Baseline
from kerneltest.history.specs import GAPS, UNFOLLOWED, WRITTEN, ColumnSpec
from kerneltest.history.summary import digits_to_store
from kerneltest.io.convert import UnreadableValue
from kerneltest.io.identifiers import IDENTIFIER, is_identifier, reason_not_to_compare
from kerneltest.io.kinds import ID, Reading
from kerneltest.io.load import Names, check_kind_options
from kerneltest.io.opening import open_table
from kerneltest.io.source import Source
from kerneltest.io.survey import Survey, asked_kinds
from kerneltest.methods.baseline import ExtendSettings, HistorySettings, RuleSettings
from kerneltest.methods.baseline.cutting import (
    cut_by_file,
    cut_by_label,
    cut_by_time,
    times_in,
)
from kerneltest.methods.baseline.learn import History
from kerneltest.methods.baseline.matching import (
    baseline_in,
    chosen_columns,
    matched,
    stated_rules,
    with_labels_at_hand,
    with_note_on_added,
    with_rule_options,
)
from kerneltest.methods.baseline.readings import (
    AS_WRITTEN,
    Readings,
    reading_for,
    spec_of,
    with_helpers,
)
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, listing, quoted

# The columns are limited because each takes up to 60 KB of the baseline's file.
MAX_BASELINE_COLUMNS = 1000
# So few labels are no ids, however short the table.
_FEWEST_IDS = 100


def open_baseline(extend: Any) -> Baseline:
    with ExitStack() as cleanup:
        return baseline_in(open_table(extend, ReadSettings(), cleanup))


def _named(source: Source, variables: Names, settings: ReadSettings) -> set[str]:
    """Return the columns that the user asked for by name. They are followed even if they look like ids."""
    numbers = (name for name, kind in asked_kinds(source, settings).items() if kind == NUMBER)
    return {*source.named(variables.get("x", ())), *numbers}


def _cut(survey: Survey, readings: Readings, batch: str | None, times: Reading | None, baseline: Baseline) -> History:
    """Cut the table into batches: by the times or the labels in the column `batch`, or without one, by file."""
    if batch and times:
        data, name_of, baseline = cut_by_time(survey, readings, batch, times, baseline)
    elif batch:
        data, name_of = cut_by_label(survey, readings, batch)
    else:
        data, name_of = cut_by_file(survey, readings)
    return History(data, name_of, with_labels_at_hand(baseline, readings))


def _with_words_as_missing(cut: Callable[[Readings], History], readings: Readings) -> History:
    """Cut the table. A column of numbers that turns out to hold words is read again, with its text beside it."""
    try:
        return cut(readings)
    except UnreadableValue as error:
        name, (stored, reading) = error.column, readings.get(error.column, ("", AS_WRITTEN))
        if reading.kind != NUMBER or reading.skip_words or name.startswith(UNFOLLOWED):
            raise
    again = {name: (stored, replace(reading, skip_words=True)), WRITTEN + name: (stored, AS_WRITTEN)}
    history = _with_words_as_missing(cut, {**readings, **again})
    data = replace(
        history.data, notes=[*history.data.notes, f"The words among the numbers of {name} count as missing."]
    )
    return replace(history, data=data, with_words=(name, *history.with_words))


def _with_numbers_settled(specs: Mapping[str, ColumnSpec], data: Dataset, named: set[str]) -> dict[str, ColumnSpec]:
    """Return the specs with these numeric columns marked: ids and counters, 0/1 flags, and long whole numbers."""
    settled = dict(specs)
    for name, spec in specs.items():
        if spec["kind"] != NUMBER:
            continue
        values = data.sample[name].values[~data.sample[name].missing()]
        if name not in named and (reason := reason_not_to_compare(data, name)):
            settled[name] = ColumnSpec(kind=GAPS, reason=reason)
        elif np.isin(values, (0, 1)).all():
            settled[name] = {**spec, "flag": True}
        elif digits := digits_to_store(values):
            settled[name] = {**spec, "digits": digits}
    return settled


def load_new(source: Source, request: Request, mapper: Mapper | None, to_judge: bool = False) -> History:
    """Load a table for a new baseline, whose columns and their kinds are settled here.

    With `to_judge`, the table's own batches are to be judged. Its rows then get the columns that the user's rules need,
    and a word among its numbers is a fault of one batch, which must not keep the others from being read.
    """
    variables, settings, history = request.variables, request.reading, request.settings(HistorySettings)
    batch = source.column(history.batch) if history.batch else None
    names = [source.column(name) for name in chosen_columns(source, variables, ()) if name != batch]
    if not 0 < len(names) <= MAX_BASELINE_COLUMNS:
        raise InputError(
            f"a baseline takes 1 to {MAX_BASELINE_COLUMNS:,} columns, not {len(names):,}. Choose with --x."
        )
    ignored = list(dict.fromkeys(name for name in source.names if name not in names))
    baseline = Baseline(batch, None, history.window or DEFAULT_WINDOW, {}, [*ignored, *names], [], [])
    baseline = with_rule_options(baseline, request.settings(RuleSettings), source)
    ruled = stated_rules(baseline, source)[1] if to_judge else {}
    wanted = [*names, *filter(None, [batch])]
    check_kind_options([source], wanted, settings)
    survey = Survey.of(source, list(dict.fromkeys([*wanted, *ruled.values()])), settings, mapper)
    needs_times = bool(history.every or history.timezone)
    times = times_in(survey, batch, needs_times) if batch else None
    if needs_times and not times:
        flag = "--every" if history.every else "--timezone"
        if batch:
            raise InputError(f"{flag} cuts dates or times, and {quoted(batch)} holds labels. Leave it out.")
        raise InputError(f"{flag} cuts a column of dates or times. Name one with --batch.")
    named = _named(source, variables, settings)
    # A category that turns out to have too many labels in the whole table is taken for an id. So is one that has a new
    # label in most rows, since a key that came twice makes ids look like labels.
    for name, reading in survey.with_labels({name: survey.readings[name] for name in names}).items():
        mostly_new = len(reading.labels) > max(survey.raw.rows / 2, _FEWEST_IDS)
        if reading.kind == ID or (mostly_new and name not in named and not reading.declared):
            survey.readings[name] = Reading(ID)
    specs = {name: spec_of(survey, name, name in named) for name in names}
    baseline = replace(
        baseline,
        every=(history.every or "day") if times else None,
        columns=specs,
        ignored=ignored,
        timezone=history.timezone,
        timezone_given=bool(history.timezone),
    )
    readings = {name: reading_for(survey, name, spec) or survey.readings[name] for name, spec in specs.items()}
    labelled = {name: (name, reading) for name, reading in survey.with_labels(readings).items()}
    cut = partial(_cut, survey, batch=batch, times=times, baseline=baseline)
    helped = with_helpers(survey, labelled, specs, ruled)
    loaded = _with_words_as_missing(cut, helped) if to_judge else cut(helped)
    specs = _with_numbers_settled(specs, loaded.data, named)
    ids = [name for name, spec in specs.items() if spec.get("reason") == IDENTIFIER]
    notes = [f"Took {listing(ids)} for ids. To follow the values of one, pass --as COL=number."] if ids else []
    data = replace(loaded.data, notes=[*loaded.data.notes, *notes])
    return replace(loaded, data=data, baseline=replace(loaded.baseline, columns=specs))


def _without_stored_ids(baseline: Baseline, data: Dataset) -> tuple[Baseline, list[str]]:
    """Return the baseline with its id columns changed to the kind `GAPS`, and a note if there are any.

    File format 1 followed ids as numbers, and so stored some of them. No more are to be stored.
    """
    numbers = [name for name, spec in baseline.columns.items() if spec["kind"] == NUMBER]
    ids = [name for name in numbers if baseline.format_version == 1 and is_identifier(data, name)]
    if not ids:
        return baseline, []
    others = baseline.only([name for name in baseline.columns if name not in ids])
    batches = [{**kept, "columns": whole["columns"]} for kept, whole in zip(others.batches, baseline.batches)]
    columns = baseline.columns | {name: ColumnSpec(kind=GAPS, reason=IDENTIFIER) for name in ids}
    note = (
        f"From now on only gaps and repeats are followed in {listing(ids)}, as ids. The stored batches hold some of "
        "their values until they are forgotten; --ignore removes them at once."
    )
    return replace(others, columns=columns, ignored=baseline.ignored, batches=batches), [note]  # type: ignore[arg-type]


def stored_baseline(request: Request, table: Source | None) -> Baseline:
    """Return the baseline that --extend names, with the columns, the window and the rules that the options give it."""
    variables, history = request.variables, request.settings(HistorySettings)
    stored = open_baseline(request.settings(ExtendSettings).extend)
    if "x" in variables or history.every not in (None, stored.every):
        raise InputError(
            "--extend keeps the baseline's columns and --every. Drop a column with --ignore, or learn anew."
        )
    if history.timezone not in (None, stored.timezone):
        cut = f"in {stored.timezone}" if stored.timezone else "with no time zone"
        raise InputError(f"this baseline was cut {cut}, and --extend keeps that. Leave out --timezone, or learn anew.")
    if history.batch and not stored.batch:
        raise InputError("this baseline takes each file for a batch. Leave out --batch.")
    kept = chosen_columns(Source("the baseline", list(stored.columns)), variables, table.names if table else ())
    baseline = replace(stored.only(kept), window=history.window or stored.window, warnings=[], changes=[])
    return with_rule_options(baseline, request.settings(RuleSettings), table)


def load_extension(source: Source, baseline: Baseline, request: Request, mapper: Mapper | None) -> History:
    """Load a table whose batches are to be added to a stored baseline, reading and cutting it as that one did."""
    batch = source.column(request.settings(HistorySettings).batch or baseline.batch) if baseline.batch else None
    survey, readings, schema = matched(source, baseline, list(filter(None, [batch])), request.reading, mapper)
    notes = []
    if changed := [*schema["lost"], *(change["column"] for change in schema["retyped"])]:
        if not request.settings(ExtendSettings).accept:
            raise InputError(
                f"{source.label} lacks {listing(changed)}, or changed its type. If that is meant, pass --accept."
            )
        baseline = baseline.only(readings)
        notes.append(f"No longer followed, as lost or of another type: {listing(changed)}. Learn anew to follow one.")
    times = times_in(survey, batch, True) if batch and baseline.every else None
    if baseline.every and not times:
        raise InputError(f"the baseline's batches are dated, and {quoted(batch)} holds no dates.")
    loaded = _cut(survey, with_helpers(survey, readings, baseline.columns, {}), batch, times, baseline)
    data = with_note_on_added(loaded.data, schema["added"])
    baseline, id_notes = _without_stored_ids(loaded.baseline, data)
    return History(replace(data, notes=[*data.notes, *notes, *id_notes]), loaded.name_of, baseline)
