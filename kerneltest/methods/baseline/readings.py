"""What a baseline records about a column, and how it then reads that column in any table.

The record is a `ColumnSpec`. A `Reading` says how to parse one table's stored column, and a `Survey` holds the readings
that the table suggests by itself. In a column of the kind `GAPS`, only missing values and repeats count.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, NUMBER, TEXT
from kerneltest.history.hashing import LABEL_BITS, label_hashes
from kerneltest.history.specs import (
    FOLLOWS_THE_BATCH,
    GAPS,
    HOLDS_DATES,
    PADDING,
    SPELLING,
    UNFOLLOWED,
    WRITTEN,
    ColumnSpec,
    is_id,
)
from kerneltest.history.summary import ColumnSummary
from kerneltest.io.agreement import NULL_WORDS, Surveyed, flag_styles, type_words
from kerneltest.io.arrow_types import value_type
from kerneltest.io.identifiers import IDENTIFIER
from kerneltest.io.kinds import AS_STORED, EMPTY, ID, PRESENCE, UNSUPPORTED, Reading, holds_strings
from kerneltest.io.load import untestable
from kerneltest.io.strings import MISSING_WORDS, with_suffix
from kerneltest.io.survey import Survey
from kerneltest.support.spelling import ISO_TIME

# Arrow writes one of these after a time's seconds, depending on its unit and on whether it has no zone or is in UTC.
_ARROW_SUFFIXES = [fraction + zone for fraction in ("", ".000", ".000000", ".000000000") for zone in ("", "Z")]


AS_WRITTEN = Reading(TEXT, missing=MISSING_WORDS, as_label=True)

# This maps each column's name in the baseline to its name in the table and the way to read it.
Readings = Mapping[str, tuple[str, Reading]]


def any_value(survey: Survey, name: str) -> Reading:
    """Return a reading that no value can make fail, for a column that only shows gaps and tells rows apart."""
    reading = survey.readings[name]
    if reading.kind == UNSUPPORTED or pa.types.is_nested(survey.raw.schema.field(name).type):
        return PRESENCE
    # Numbers and dates are parsed, so that a batch's rows have the same hashes in every file format.
    if reading.kind in (NUMBER, DATE) and not reading.origin and not reading.ambiguity:
        return replace(reading, lenient=True)
    return Reading(CLUSTER, missing=NULL_WORDS, time_suffix=AS_STORED)


def spec_of(survey: Survey, name: str, named: bool) -> ColumnSpec:
    """Return what a new baseline records about a column. `named` says whether the user asked for it by name."""
    reading = survey.readings[name]
    if reading.untestable and named:
        raise untestable(name, reading)
    if Surveyed(survey, name).holds_durations:
        return ColumnSpec(kind=NUMBER)
    if reading.untestable or reading.kind == DATE:
        return ColumnSpec(kind=GAPS, reason=reading.untestable or HOLDS_DATES)
    if reading.origin and not named:
        return ColumnSpec(kind=GAPS, reason=IDENTIFIER)
    spec = ColumnSpec(kind=reading.kind)
    if reading.origin:
        spec["origin"] = reading.origin
    if reading.width:
        spec["width"] = reading.width
    elif reading.numbers.shown_unit:
        spec["unit"] = reading.numbers.shown_unit
    if reading.kind == CATEGORY and flag_styles(Surveyed(survey, name)):
        spec["flag"] = True
    return spec


def reading_for(survey: Survey, name: str, spec: ColumnSpec) -> Reading | None:
    """Return how to read a table's column as the baseline's `spec` says, or None if its type or unit has changed."""
    reading, kind = survey.readings[name], spec["kind"]
    if kind == GAPS:
        # Such labels were read as a category when the baseline was learned, and must give the same hashes.
        was_category = spec["reason"] == FOLLOWS_THE_BATCH and reading.kind == CATEGORY
        return reading if was_category else any_value(survey, name)
    if kind == NUMBER and Surveyed(survey, name).holds_durations:
        return replace(reading, as_seconds=True)
    if kind in (CATEGORY, TEXT):
        # A small batch can make labels look like ids, text or numbers.
        compatible = reading.kind in (CATEGORY, TEXT, ID, EMPTY) or (
            kind == CATEGORY and reading.kind in (NUMBER, DATE)
        )
        return Reading(kind, boolean=spec.get("flag", False)) if compatible else None
    if reading.kind == EMPTY or (kind == EMBEDDING and reading.width == spec["width"]):
        return Reading(kind, width=spec.get("width", 0))
    if kind == NUMBER and reading.kind in (CATEGORY, TEXT, ID):
        if spec.get("flag") and flag_styles(Surveyed(survey, name)):
            return Reading(NUMBER, boolean=True)
        # The numbers may be stored as a category, or be too few to show their unit.
        reading = Surveyed(survey, name).as_numbers(spec.get("unit", "")) or reading
    units = {reading.numbers.shown_unit.casefold(), spec.get("unit", "").casefold()} - {""}
    return replace(reading, origin=spec.get("origin")) if reading.kind == kind == NUMBER and len(units) < 2 else None


def with_helpers(
    survey: Survey, readings: Readings, specs: Mapping[str, ColumnSpec], ruled: Mapping[str, str]
) -> dict[str, tuple[str, Reading]]:
    """Return the readings together with those of the helper columns that rules need.

    `ruled` maps each column of the user's own rules to its name in the table. The baseline need not follow them.
    """
    unfollowed = {name: (stored, any_value(survey, stored)) for name, stored in ruled.items() if name not in readings}
    helpers = {
        UNFOLLOWED + name: (stored, replace(reading, lenient=False)) for name, (stored, reading) in unfollowed.items()
    }
    for name, (stored, reading) in {**readings, **unfollowed}.items():
        strings = holds_strings(survey.raw.schema.field(stored).type) and not reading.presence
        an_id = name in specs and is_id(specs[name])
        if (an_id or name in ruled) and (reading.kind == CLUSTER or (an_id and strings)):
            helpers[SPELLING + name] = (stored, Reading(TEXT, missing=NULL_WORDS, as_label=True))
        if name in ruled and reading.boolean and strings:
            helpers[WRITTEN + name] = (stored, AS_WRITTEN)
        # In a CSV file, spaces around a cell are only layout.
        if strings and reading.kind in (CATEGORY, TEXT, CLUSTER) and "sep" not in survey.source.takes:
            helpers[PADDING + name] = (stored, replace(PRESENCE, padding=True))
    return {**readings, **helpers}


def spelt_as_stored(survey: Survey, name: str, reading: Reading, past: Sequence[ColumnSummary]) -> Reading:
    """Return the reading that spells the dates among a category's labels as its `past` summaries did.

    File format 1 had no standard spelling. The summaries keep most labels only as hashes, so each spelling is tried
    against those.
    """
    timed = pa.types.is_temporal(value_type(survey.raw.schema.field(name).type))
    if not (timed or any(re.fullmatch(ISO_TIME, label) for label in reading.labels)):
        return reading
    as_stored = survey.with_labels({name: replace(reading, labels=(), time_suffix=AS_STORED)})[name]

    def matches(candidate: Reading) -> int:
        hashes = label_hashes(candidate.labels, LABEL_BITS)
        return sum(
            np.isin(hashes >> (LABEL_BITS - summary["bits"]), summary["hashes"]).sum()
            for summary in past
            if summary["n"]
        )

    respelt = (
        replace(reading, time_suffix=suffix, labels=tuple(with_suffix(label, suffix) for label in reading.labels))
        for suffix in _ARROW_SUFFIXES
    )
    return max([reading, as_stored, *respelt], key=matches)


def spec_name(spec: ColumnSpec) -> str:
    """Return the column's type in words, for a message."""
    return type_words(spec["kind"], spec.get("width", 0), spec.get("unit", ""))
