"""Deciding what a column is: number, date, category, text or embedding."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, DATE, EMBEDDING, NUMBER, TEXT
from kerneltest.errors import quoted
from kerneltest.io.dates import guess_date_order
from kerneltest.io.numbers import (
    NumberStyle,
    guess_numbers,
    matches,
    plain_numbers,
    without_missing_words,
)
from kerneltest.settings import ReadSettings

# Kinds that cannot be tested. An empty column can still be compared with a full one.
EMPTY, ID, UNSUPPORTED = "empty", "id", "unsupported"
_UNSPACED_SENTENCE = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}].{5}"
_INFINITE = r"(?i)^[-+]?(inf|infinity|∞)$"


@dataclass(frozen=True)
class Reading:
    """How to turn one column's blocks into values."""

    kind: str
    numbers: NumberStyle = field(default_factory=NumberStyle)
    date_order: str = "dmy"
    # True and false in any letter case, with NA for missing.
    boolean: bool = False
    # Whether the user or the file's own schema said that it is a category.
    declared: bool = False
    labels: tuple[str, ...] = ()
    width: int = 0
    # Why the column cannot be read without a word from the user.
    doubt: str | None = None


def is_string(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def needs_values(kind: pa.DataType) -> bool:
    """Whether the stored type alone leaves the kind open."""
    return is_string(kind) or is_list(kind) or pa.types.is_dictionary(kind)


def as_strings(values: pa.Array) -> pa.Array:
    """Trimmed, with empty strings and NaN missing."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        values = pa.array(values.to_numpy(zero_copy_only=False).astype(float), from_pandas=True)
    trimmed = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def infer(
    stored: pa.DataType, sample: pa.Array | None, asked: str | None, decimal: str | None, settings: ReadSettings
) -> Reading:
    """`sample` holds values from all over the column where `needs_values`; `asked` comes from --as."""
    if is_list(stored) and sample is not None:
        lengths = pc.list_value_length(sample.drop_null())
        if asked or not is_number(stored.value_type):
            return Reading(UNSUPPORTED)
        return Reading(EMBEDDING, width=pc.mode(lengths)[0]["mode"].as_py()) if len(lengths) else Reading(EMPTY)
    if pa.types.is_null(stored):
        return Reading(EMPTY)
    if not (needs_values(stored) or is_number(stored) or pa.types.is_temporal(stored) or pa.types.is_boolean(stored)):
        return Reading(UNSUPPORTED)
    if asked == TEXT:
        return Reading(TEXT)
    if sample is None:
        if asked == CATEGORY or (pa.types.is_boolean(stored) and not asked):
            return Reading(CATEGORY, declared=True)
        return Reading(DATE if pa.types.is_temporal(stored) else NUMBER)
    declared = asked == CATEGORY or (pa.types.is_dictionary(stored) and not asked)
    return _infer_strings(as_strings(sample).drop_null(), asked, declared, decimal, settings)


def _infer_strings(
    strings: pa.Array, asked: str | None, declared: bool, decimal: str | None, settings: ReadSettings
) -> Reading:
    present = without_missing_words(strings).drop_null()
    if not len(present):
        return Reading(CATEGORY if declared else EMPTY)
    if not asked and pc.all(pc.is_in(pc.utf8_lower(present), pa.array(["true", "false"]))).as_py():
        return Reading(CATEGORY, boolean=True, declared=True)
    if declared:
        return Reading(CATEGORY, declared=True)
    if decimal == "." and plain_numbers(present) is not None:
        return Reading(NUMBER)

    tally = pc.value_counts(present)
    distinct, counts = tally.field("values"), tally.field("counts").to_numpy()
    if pc.mean(pc.utf8_length(distinct)).as_py() < 40:
        guess = guess_numbers(distinct, decimal, settings.decimal)
        if asked or _mostly_numbers(guess.readable | matches(distinct, _INFINITE), counts):
            doubt = guess.ambiguous and (
                f"{quoted(guess.ambiguous)} may hold a decimal mark or a thousands mark. "
                "Pass --decimal . or --decimal ,"
            )
            if asked and not guess.readable.any() and (dates := _as_dates(distinct, settings)):
                return dates
            return Reading(NUMBER, guess.style, doubt=doubt)
        if dates := _as_dates(distinct, settings):
            return dates
    return Reading(NUMBER if asked else _kind_of_words(distinct, len(present)))


def _mostly_numbers(readable: np.ndarray, counts: np.ndarray) -> bool:
    """A few stray words leave a column numeric, so that they are reported; many different words do not."""
    words, share = np.count_nonzero(~readable), counts[readable].sum() / counts.sum()
    return bool(share >= 0.9 or (words <= 5 and (share > 0.5 or readable.sum() > 20)))


def _as_dates(distinct: pa.Array, settings: ReadSettings) -> Reading | None:
    guess = guess_date_order(distinct, settings.date_order)
    if guess is None:
        return None
    doubt = guess[1] and f"{quoted(guess[1])} may be day first or month first. Pass --date-order dmy or mdy."
    return Reading(DATE, date_order=guess[0], doubt=doubt)


def _kind_of_words(distinct: pa.Array, rows: int) -> str:
    several_words = (matches(distinct, r"\s") | matches(distinct, _UNSPACED_SENTENCE)).mean() > 0.5
    sentences = len(distinct) > 50 and pc.mean(pc.utf8_length(distinct)).as_py() > 30
    if several_words and (2 * len(distinct) > rows or sentences):
        return TEXT
    return ID if len(distinct) == rows >= 5 else CATEGORY
