"""Loading for `drift`: it reads two tables' shared columns in the same way, and records how their schemas differ."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import CATEGORY, DATE, Array, Column, Rows
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.data.ties import with_near_ties_merged
from kerneltest.data.vectors import with_vectors_shortened
from kerneltest.io.agreement import Pair, Surveyed, read_alike, type_name
from kerneltest.io.dates import parse_dates
from kerneltest.io.identifiers import COUNTER, reason_not_to_compare
from kerneltest.io.kinds import EMPTY, PRESENCE, UNSUPPORTED
from kerneltest.io.load import Names, check_kind_options, require_rows, untestable
from kerneltest.io.source import Source
from kerneltest.io.survey import Survey, asked_kinds
from kerneltest.methods.drift.details import Schema
from kerneltest.settings import MIN_BATCHES, ReadSettings
from kerneltest.support.errors import InputError, listing

# The features of a sample of this many columns take some gigabytes.
MAX_DRIFT_COLUMNS = 4000


@dataclass(frozen=True)
class TwoTables:
    """The loaded tables. Both use the reference's names for their columns."""

    reference: Dataset
    current: Dataset
    # The columns to compare.
    x: list[str]
    # The columns to condition on.
    given: list[str]
    schema: Schema


def _wanted(
    reference: Source, current: Source, variables: Names, settings: ReadSettings
) -> tuple[list[str], list[str]]:
    """Return the reference's columns to compare, and the columns that only the current table has."""
    added = [name for name in current.names if not reference.find(name)]
    either = Source(reference.label, reference.names + added)
    # The key is the --time or --group column. It is compared only if --x selects it.
    key = reference.find(settings.key)
    ignored = either.select(variables["ignore"]) if "ignore" in variables else []
    if "x" in variables:
        return [name for name in reference.select(variables["x"]) if name not in ignored], added
    left_out = [key, *ignored]
    names = [reference.column(name) for name in reference.names if name not in left_out]
    return names, [name for name in added if name not in left_out]


def load_comparison(
    reference: Source, current: Source, variables: Names, settings: ReadSettings, mapper: Mapper | None
) -> TwoTables:
    """Load both tables, with each shared column read as the same kind in the two.

    Without --x, the values of dates, ids and row counters are left out, as every new batch has new ones. Where they
    are missing is still compared.
    """
    x = variables.get("x")
    wanted, added = _wanted(reference, current, variables, settings)
    given = reference.select(variables["given"]) if "given" in variables else []
    wanted = list(dict.fromkeys(wanted + given))
    # A column that the user named must be testable, whereas any other is left out with a note.
    named = {*reference.named(x or ()), *given}
    # This maps the reference's name for each column to the current table's.
    shared = {name: other for name in wanted if (other := current.find(name))}
    lost = [name for name in wanted if name not in shared]
    if not any(current.find(name) for name in reference.names):
        raise InputError(f"{reference.label} and {current.label} share no column names.")
    if len(shared) > MAX_DRIFT_COLUMNS:
        raise InputError(f"drift takes at most {MAX_DRIFT_COLUMNS:,} columns. Choose some with --x.")
    check_kind_options([reference, current], [*wanted, *shared.values()], settings)
    before = Survey.of(reference, list(shared), settings, mapper)
    after = Survey.of(current, list(shared.values()), settings, mapper)

    agreed, retyped = _agreed(before, after, shared)
    if unusable := [name for name in given if name not in agreed]:
        raise InputError(f"{current.label} lacks the --given column {listing(unusable)}, or changed its type.")
    for name, pair in agreed.items():
        if pair[0].kind == DATE and Surveyed(before, name).holds_durations:
            agreed[name] = replace(pair[0], as_seconds=True), replace(pair[1], as_seconds=True)
    left_out: dict[str, str] = {}
    for name, pair in agreed.items():
        unreadable = next((reading for reading in pair if reading.untestable), None)
        if unreadable:
            blank_in_one = EMPTY in (before.readings[name].kind, after.readings[shared[name]].kind)
            if name in named and (unreadable.kind == EMPTY or name in given or not blank_in_one):
                raise untestable(name, unreadable)
            left_out[name] = unreadable.untestable
        elif pair[0].kind == DATE and not pair[0].as_seconds and not x and name not in given:
            left_out[name] = "holds dates or times, which every new batch changes"
    _share_cluster_labels(before, after, settings)

    # Any column can go blank, so one that is left out is still read as present or missing. Only empty columns and
    # unsupported types are not read at all.
    used = {
        name: (PRESENCE, PRESENCE) if name in left_out else pair
        for name, pair in agreed.items()
        if pair[0].kind not in (EMPTY, UNSUPPORTED)
    }
    old_readings = {name: (name, replace(first, labels=second.labels)) for name, (first, second) in used.items()}
    new_readings = {name: (shared[name], second) for name, (_, second) in used.items()}
    old = before.dataset(old_readings, [])
    new = after.dataset(new_readings, [], before.raw.rows)
    require_rows(old, reference.label)
    require_rows(new, current.label)

    unnamed = [name for name in used if not x and name not in given and name not in asked_kinds(reference, settings)]
    identifiers = {
        name: why for name in unnamed if (why := reason_not_to_compare(old, name)) and reason_not_to_compare(new, name)
    }
    for name, why in identifiers.items():
        left_out[name] = f"{why}, which every new batch changes" if why == COUNTER else why
    if identifiers:
        old, new = (table.changed(partial(_as_presence, list(identifiers))) for table in (old, new))
    gappy = [
        name for name in used if name in left_out and any(table.sample[name].missing().any() for table in (old, new))
    ]
    left_out |= {name: f"{left_out[name]}; only its gaps are compared" for name in gappy}
    names = [name for name in used if (name not in left_out or name in gappy) and name not in given]
    new_labels = {name: second.labels[len(first.labels) :] for name, (first, second) in used.items()}
    if not names and not lost and not retyped:
        reasons = [f"{name} {why}" for name, why in left_out.items()]
        raise InputError(
            f"no shared column can be compared: {listing(reasons, 3) or 'all are ignored'}. Name columns with --x."
        )

    schema: Schema = {
        "added": added,
        "lost": lost,
        "retyped": retyped,
        "left_out": left_out,
        "new_categories": {name: list(new_labels[name][:10_000]) for name in names if new_labels[name]},
    }
    old, new = with_near_ties_merged(with_vectors_shortened([old, new], names + given), names + given)
    notes = [*old.notes, *new.notes, *_schema_notes(schema, bool(x)), *_baseline_advice(before, after, shared)]
    return TwoTables(replace(old, notes=notes), new, names, given, schema)


def _agreed(before: Survey, after: Survey, shared: Mapping[str, str]) -> tuple[dict[str, Pair], list[dict[str, str]]]:
    """Return how to read each column in the two tables, and the columns whose type changed.

    The current table's labels start with the reference's, so that a label has the same code in both.
    """
    pairs = {name: read_alike(Surveyed(before, name), Surveyed(after, other)) for name, other in shared.items()}
    retyped = [
        {"column": name, "reference": type_name(before.readings[name]), "current": type_name(after.readings[other])}
        for name, other in shared.items()
        if not pairs[name]
    ]
    kept = {name: pair for name, pair in pairs.items() if pair}
    first = before.with_labels({name: pair[0] for name, pair in kept.items()})
    second = after.with_labels(
        {shared[name]: replace(pair[1], labels=first[name].labels) for name, pair in kept.items()}
    )
    return {name: (first[name], second[shared[name]]) for name in kept}, retyped


def _as_presence(names: Sequence[str], rows: Rows) -> Rows:
    """Replace each named column by a category with one label, which keeps only where it is missing."""
    flags = {name: Column(name, CATEGORY, -rows[name].missing().astype(np.int32), PRESENCE.labels) for name in names}
    return Rows(rows.columns | flags, rows.position)


def _share_cluster_labels(before: Survey, after: Survey, settings: ReadSettings) -> None:
    """Make both surveys read the --group column alike, so that a cluster has the same code in the two tables."""
    if not (settings.group and before.key and after.key):
        return
    (old_name, old), (new_name, new) = before.key, after.key
    if old.kind == new.kind == CATEGORY:
        old = new = replace(old, labels=tuple(dict.fromkeys(old.labels + new.labels)))
    elif old.kind != new.kind:
        common = new if old.kind == CATEGORY else old
        old = new = common
    before.key, after.key = (old_name, old), (new_name, new)


def _days(survey: Survey, name: str) -> Array:
    """Return the distinct days among up to 2000 evenly spaced values of a column, or none if it holds no dates."""
    reading = survey.readings[name]
    values = survey.sample([name])[0].present
    if reading.kind != DATE or pa.types.is_duration(survey.raw.schema.field(name).type) or not len(values):
        return np.empty(0)
    seconds = parse_dates(values[:: math.ceil(len(values) / 2000)], reading.date_order)
    return np.unique(seconds[np.isfinite(seconds)] // 86400)


def _baseline_advice(before: Survey, after: Survey, shared: Mapping[str, str]) -> list[str]:
    """Return a note that suggests a baseline, if the reference spans many days and the current table only a few.

    The user's question is then probably another one: whether the new day is unusual, as days go.
    """
    for name in shared:
        if before.readings[name].kind != DATE:
            continue
        past_days = len(_days(before, name))
        enough_for_a_baseline = MIN_BATCHES <= past_days <= before.raw.rows / MIN_ROWS
        if enough_for_a_baseline and 0 < 5 * len(_days(after, shared[name])) <= past_days:
            return [
                f"The reference spans many dates, and days always differ a little. To allow for that, "
                f"pass --batch {name}."
            ]
    return []


def _schema_notes(schema: Schema, x_was_named: bool) -> list[str]:
    notes = [f"Left out {name}: it {why}." for name, why in schema["left_out"].items()]
    if schema["added"] and not x_was_named:
        notes.append(f"Not compared, as only the current table has them: {listing(schema['added'])}.")
    return notes
