"""What a baseline notes of a column, and how it then reads that column in any table."""

from dataclasses import replace

import pyarrow as pa

from kerneltest.data.columns import CATEGORY, CLUSTER, DATE, EMBEDDING, NUMBER, TEXT
from kerneltest.history.summary import GAPS, ColumnSpec
from kerneltest.io.agreement import NULL_WORDS, Surveyed, flag_styles, type_words
from kerneltest.io.kinds import EMPTY, ID, PRESENCE, UNSUPPORTED, Reading, holds_words
from kerneltest.io.load import untestable
from kerneltest.io.survey import Survey


def any_value(survey: Survey, name: str) -> Reading:
    """For a column that only shows gaps and tells rows apart. No value can make it fail."""
    reading, stored = survey.readings[name], survey.raw.schema.field(name).type
    if reading.kind == UNSUPPORTED or pa.types.is_nested(stored):
        return PRESENCE
    exact = reading.kind in (NUMBER, DATE) and not holds_words(stored) and not pa.types.is_floating(stored)
    return reading if exact and not reading.origin else Reading(CLUSTER, missing=NULL_WORDS)


def spec_of(survey: Survey, name: str, named: bool) -> ColumnSpec:
    reading = survey.readings[name]
    if reading.untestable and named:
        raise untestable(name, reading)
    if reading.untestable or reading.kind == DATE:
        return ColumnSpec(kind=GAPS, reason=reading.untestable or "holds dates or times")
    spec = ColumnSpec(kind=reading.kind, origin=reading.origin) if reading.origin else ColumnSpec(kind=reading.kind)
    if reading.numbers.shown_unit or reading.width:
        spec.update({"width": reading.width} if reading.width else {"unit": reading.numbers.shown_unit})
    return {**spec, "flag": True} if reading.kind == CATEGORY and flag_styles(Surveyed(survey, name)) else spec


def reading_for(survey: Survey, name: str, spec: ColumnSpec) -> Reading | None:
    """None if the column has changed type."""
    own, kind = survey.readings[name], spec["kind"]
    if kind == GAPS:
        return any_value(survey, name)
    if kind in (CATEGORY, TEXT):
        # A small batch can make labels look like ids, text or numbers.
        words = own.kind in (CATEGORY, TEXT, ID, EMPTY) or (kind == CATEGORY and own.kind in (NUMBER, DATE))
        return Reading(kind, boolean=spec.get("flag", False)) if words else None
    if own.kind == EMPTY or (kind == EMBEDDING and own.width == spec["width"]):
        return Reading(kind, width=spec.get("width", 0))
    if kind == NUMBER and own.kind in (CATEGORY, TEXT, ID):
        if spec.get("flag") and flag_styles(Surveyed(survey, name)):
            return Reading(NUMBER, boolean=True)
        # Stored as a category, or too few values to show their unit.
        own = Surveyed(survey, name).as_numbers(spec.get("unit", "")) or own
    units = {own.numbers.shown_unit.casefold(), spec.get("unit", "").casefold()} - {""}
    return replace(own, origin=spec.get("origin")) if own.kind == kind == NUMBER and len(units) < 2 else None


def spec_name(spec: ColumnSpec) -> str:
    return type_words(spec["kind"], spec.get("width", 0), spec.get("unit", ""))
