"""Two tables' shared columns, read the same way, and how their schemas differ."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from kerneltest.data.columns import CATEGORY, DATE, NUMBER, TEXT
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.data.ties import with_twins_tied
from kerneltest.errors import InputError, listing
from kerneltest.io.kinds import EMPTY, ID, Reading
from kerneltest.io.load import Loaded, Names, check_kind_options, require_rows, untestable
from kerneltest.io.source import Source
from kerneltest.io.survey import UNTESTABLE, Survey
from kerneltest.settings import ReadSettings

# The features of a sample of this many columns take some gigabytes.
MAX_DRIFT_COLUMNS = 4000
_WORDS = (CATEGORY, TEXT, ID)


def _agree(one: Reading, other: Reading) -> tuple[Reading, Reading] | None:
    """Readings of one kind, or None if the column has changed type."""
    if one.kind == other.kind == EMPTY:
        return one, other
    if EMPTY in (one.kind, other.kind):
        full = other if one.kind == EMPTY else one
        return full, full
    if one.kind == other.kind:
        return (one, other) if one.width == other.width else None
    # A small batch can make labels look like ids or text, so the more telling kind serves both.
    if one.kind in _WORDS and other.kind in _WORDS:
        shared = other if one.kind == ID else one
        return shared, shared
    for declared, plain in ((one, other), (other, one)):
        if declared.declared and not declared.boolean and plain.kind == NUMBER:
            return declared, declared
    return None


def _same_codes(before: Survey, name: str, after: Survey, other: str) -> bool:
    """A batch of labels such as 7, 12 and 12b may happen to hold only numbers. That is no change of type."""
    for (words, word), (numbers, number) in (((before, name), (after, other)), ((after, other), (before, name))):
        if words.readings[word].kind == CATEGORY and numbers.readings[number].kind == NUMBER:
            known, seen = (
                own.with_labels({n: Reading(CATEGORY)})[n].labels for own, n in ((words, word), (numbers, number))
            )
            return 2 * len(set(seen) & set(known)) > len(seen)
    return False


def _is_counter(data: Dataset, name: str) -> bool:
    """Whole numbers that never repeat, or clock readings that never fall."""
    column = data.sample[name]
    values = column.values[~column.missing()] if column.kind == NUMBER else np.empty(0)
    if len(values) < 5:
        return False
    steps, span = np.diff(values), float(np.ptp(values)) + 1
    if values.min() > 1e9 and span > 1 and (steps >= 0).all() and re.search(r"(?i)time|date|epoch|_at$|ts$", name):
        return True
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    ordered = (steps > 0).all() or (steps < 0).all()
    too_dense_for_chance = len(values) ** 2 > 20 * span
    return bool(too_dense_for_chance or (ordered and span <= 3 * data.n) or re.search(r"(?i:(^|[_ ])id)$|Id$", name))


def _wanted(
    reference: Source, current: Source, variables: Names, settings: ReadSettings
) -> tuple[list[str], list[str]]:
    """The reference's columns to compare, and the current table's that it lacks."""
    added = [name for name in current.names if not reference.find(name)]
    either = Source(reference.label, reference.names + added)
    left_out = [reference.find(settings.key), *(either.select(variables["ignore"]) if "ignore" in variables else [])]
    if "x" in variables:
        return [name for name in reference.select(variables["x"]) if name not in left_out[1:]], added
    names = [reference.column(name) for name in reference.names if name not in left_out]
    return names, [name for name in added if name not in left_out]


def load_comparison(
    reference: Source, current: Source, variables: Names, settings: ReadSettings, mapper: Mapper | None
) -> Loaded:
    x, (wanted, added) = variables.get("x"), _wanted(reference, current, variables, settings)
    shared = {name: other for name in wanted if (other := current.find(name))}
    lost = [name for name in wanted if name not in shared]
    if not any(current.find(name) for name in reference.names):
        raise InputError(f"{reference.label} and {current.label} share no column names.")
    if len(shared) > MAX_DRIFT_COLUMNS:
        raise InputError(f"drift takes at most {MAX_DRIFT_COLUMNS:,} columns. Choose some with --x.")
    check_kind_options([reference, current], [*wanted, *shared.values()], settings)
    before = Survey.of(reference, list(shared), settings, mapper)
    after = Survey.of(current, list(shared.values()), settings, mapper)

    retyped, left_out = [], {}
    first: dict[str, Reading] = {}
    second: dict[str, Reading] = {}
    for name, other in shared.items():
        kinds = [_kind_name(reading) for reading in (before.readings[name], after.readings[other])]
        agreed = _agree(before.readings[name], after.readings[other])
        if agreed is None and _same_codes(before, name, after, other):
            agreed = (Reading(CATEGORY),) * 2
        if agreed is None:
            retyped.append({"column": name, "reference": kinds[0], "current": kinds[1]})
        elif agreed[0].kind == DATE and not x:
            left_out[name] = "holds dates or times, which every new batch changes"
        else:
            first[name], second[other] = agreed
    first = before.with_labels(first)
    second = after.with_labels({shared[n]: replace(second[shared[n]], labels=r.labels) for n, r in first.items()})
    new_labels = {name: second[shared[name]].labels[len(reading.labels) :] for name, reading in first.items()}
    for name in list(first):
        for kind in {first[name].kind, second[shared[name]].kind} & UNTESTABLE.keys():
            if x and len(shared) == 1 and kind != ID:
                raise untestable(name, kind)
            left_out[name] = UNTESTABLE[kind]
            first.pop(name, None)
    _share_cluster_labels(before, after, settings)

    labelled = {name: (name, replace(reading, labels=second[shared[name]].labels)) for name, reading in first.items()}
    old = before.dataset(labelled, [])
    new = after.dataset({n: (shared[n], second[shared[n]]) for n in first}, [], before.raw.rows)
    require_rows(old, reference.label)
    require_rows(new, current.label)
    for name in first:
        if not x and _is_counter(old, name) and _is_counter(new, name):
            left_out[name] = "counts rows or time, which every new batch changes"
    names = [name for name in first if name not in left_out]
    if not names and not lost and not retyped:
        reasons = [f"{name} {why}" for name, why in left_out.items()]
        raise InputError(
            f"no shared column can be compared: {listing(reasons, 3) or 'all are ignored'}. Name columns with --x."
        )

    schema: dict[str, Any] = {
        "added": added,
        "lost": lost,
        "retyped": retyped,
        "left_out": left_out,
        "new_categories": {name: list(new_labels[name][:10_000]) for name in names if new_labels[name]},
    }
    old, new = with_twins_tied([old, new], names)
    old = replace(old, notes=[*old.notes, *new.notes, *_schema_notes(schema, bool(x))])
    return {"data": old, "current": new, "x": names, "schema": schema}


def _kind_name(reading: Reading) -> str:
    return f"list of {reading.width} numbers" if reading.width else "word" if reading.kind == ID else reading.kind


def _share_cluster_labels(before: Survey, after: Survey, settings: ReadSettings) -> None:
    if not (settings.group and before.key and after.key):
        return
    (old_name, old), (new_name, new) = before.key, after.key
    if old.kind == new.kind == CATEGORY:
        old = new = replace(old, labels=tuple(dict.fromkeys(old.labels + new.labels)))
    elif old.kind != new.kind:
        old = new = new if old.kind == CATEGORY else old
    before.key, after.key = (old_name, old), (new_name, new)


def _schema_notes(schema: dict[str, Any], chosen: bool) -> list[str]:
    notes = [f"Left out {name}: it {why}." for name, why in schema["left_out"].items()]
    added = f"Not compared, as only the current table has them: {listing(schema['added'])}."
    return [*notes, added] if schema["added"] and not chosen else notes
