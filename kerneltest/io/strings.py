"""Cells as text: the one spelling of each label, and the words that mean missing, true or false."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import Array
from kerneltest.support.spelling import ISO_TIME, standard_time

# These mean a missing value in a numeric, date or boolean column. In a column of words they are words.
MISSING_WORDS = ("", "na", "n/a", "nan", "-nan", "nat", "null", "none", "nil", "#n/a", "<na>", "\\n", *"-–—?.", "--")
# A flag is a value that means true or false. Each pair is one way to spell it, with true first.
FLAG_SPELLINGS = (("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("1", "0"))
_QUOTES = str.maketrans("‘’“”\u00a0", "''\"\" ")
_LIST = re.compile(r"\s*[\[{][-+\d.eE,\s]*\d[-+\d.eE,\s]*[\]}]\s*")


def matches(strings: pa.Array, pattern: str) -> Array:
    """Return whether the regular expression is found in each string. A missing string gives False."""
    return pc.fill_null(pc.match_substring_regex(strings, pattern), False).to_numpy(zero_copy_only=False)


def without_words(strings: pa.Array, words: tuple[str, ...]) -> pa.Array:
    """Return the strings with these words made missing. Only MISSING_WORDS count in any letter case."""
    if words == MISSING_WORDS:
        return without_missing_words(strings)
    return pc.if_else(pc.is_in(strings, pa.array(words)), None, strings) if words else strings


def without_missing_words(strings: pa.Array) -> pa.Array:
    """Return the strings with MISSING_WORDS, in any letter case, made missing."""
    return pc.if_else(pc.is_in(pc.utf8_lower(strings), pa.array(MISSING_WORDS)), None, strings)


def _numbers_as_strings(values: pa.Array) -> pa.Array:
    """Return floats or decimals as text: whole numbers in full, and others by the fewest digits at their precision."""
    if pa.types.is_decimal(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    numbers = values.to_numpy(zero_copy_only=False)
    text = pa.array(numbers.astype(str)) if numbers.itemsize == 2 else values.cast(pa.string())
    whole = (np.abs(numbers.astype(float)) < 1e18) & (np.floor(numbers) == numbers)
    text = pc.if_else(whole, pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string()), text)
    return pc.if_else(np.isnan(numbers), None, text)


def as_strings(values: pa.Array) -> pa.Array:
    """Return any values as trimmed text, with empty strings and NaN missing."""
    if pa.types.is_dictionary(values.type):
        return as_strings(values.dictionary).take(values.indices)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return _numbers_as_strings(values)
    trimmed = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def as_labels(strings: pa.Array) -> pa.Array:
    """Return each label's one spelling: 7.0 is 7, and the encoding of an accent or a quotation mark is ignored."""
    labels = pc.replace_substring_regex(strings, r"^(-?\d+)\.0+$", r"\1")
    if pc.all(pc.string_is_ascii(labels), min_count=0).as_py():
        return labels
    spelt = (label and unicodedata.normalize("NFC", label).translate(_QUOTES) for label in labels.to_pylist())
    return pa.array(spelt, pa.string())


def with_suffix(label: str, suffix: str | None) -> str:
    """Spell a date in the standard way, or to the second and with this suffix. Other labels stay as they are."""
    standard = standard_time(label)
    if suffix is None or "." in standard or not re.fullmatch(ISO_TIME, standard):
        return standard
    return f"{standard} 00:00:00"[:19] + suffix


def with_times_respelt(labels: pa.Array, suffix: str | None) -> pa.Array:
    """Give each instant one spelling, whatever the unit or the zone that it was stored in."""
    if not matches(labels, r"^\d{4}-\d\d-\d\d|^\d\d:\d\d:").any():
        return labels
    return pa.array((label and with_suffix(label, suffix) for label in labels.to_pylist()), pa.string())


def as_flags(labels: pa.Array) -> pa.Array:
    """Return the labels with each flag spelt "true" or "false", and words such as NA missing. Other words stay."""
    found = pc.index_in(pc.utf8_lower(labels), pa.array([word for pair in FLAG_SPELLINGS for word in pair]))
    return pc.coalesce(pa.array(["true", "false"] * len(FLAG_SPELLINGS)).take(found), without_missing_words(labels))


def as_lists(strings: pa.Array) -> pa.Array | None:
    """Parse strings such as [1, 2] or {1,2} as lists of numbers. Return None unless that is what they all are."""
    # The first value rules out most columns cheaply.
    first = next((text for text in strings[:5].to_pylist() if text), None)
    first = first or next((text for text in as_strings(strings).drop_null()[:1].to_pylist()), "")
    if not _LIST.fullmatch(first) and first.strip().lower() not in MISSING_WORDS:
        return None
    present = without_missing_words(as_strings(strings))
    head = present.drop_null()[:1].to_pylist()
    if not head or not _LIST.fullmatch(head[0]):
        return None
    items = pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(present, ",", " "), "[]{} \n"))
    try:
        return items.cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid:
        return None
