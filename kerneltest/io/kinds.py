"""Deciding a column's kind: number, date, category, text or embedding.

The decision is a `Reading`, which also holds all that is needed to convert the column's stored values.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerneltest.data.columns import CATEGORY, DATE, EMBEDDING, NUMBER, TEXT
from kerneltest.io.arrow_types import is_list, is_number, value_type
from kerneltest.io.dates import guess_date_order
from kerneltest.io.numbers import NumberStyle, guess_numbers, plain_numbers
from kerneltest.io.sampling import Sample
from kerneltest.io.strings import as_flags, as_labels, matches
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import quoted

# These kinds cannot be tested. An empty column can still be compared with a full one.
EMPTY, ID, UNSUPPORTED = "empty", "id", "unsupported"
UNTESTABLE = {
    EMPTY: "has no values",
    ID: "looks like an id, with a different word in each row",
    UNSUPPORTED: "is of a type that cannot be tested",
}
# Up to here, floating point holds every whole number.
EXACT_INTEGERS = 2**53
# As a Reading's `time_suffix`, this leaves the dates among labels spelt as they are stored.
AS_STORED = "as stored"
# This share of distinct whole numbers must stay distinct as floats. A few neighbours may merge, as two trades in one
# microsecond do, without harm to their ranks.
MIN_DISTINCT_SHARE = 0.9
# These scripts put no spaces between words, so a run of six characters is taken for several words.
_UNSPACED_SENTENCE = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}].{5}"
_INFINITE = r"(?i)^[-+]?(inf|infinity|∞)$"


@dataclass(frozen=True)
class Reading:
    """A column's kind, and the rule that turns its stored values into values of that kind."""

    kind: str
    numbers: NumberStyle = field(default_factory=NumberStyle)
    # What is first subtracted from whole numbers that are too large for floating point to hold exactly.
    origin: int | None = None
    # Whether numbers are rounded to half precision, to match a table that stores them so.
    half_precision: bool = False
    date_order: str = "dmy"
    # For dates that are stored as counts since 1970, the counts in a second: 1000 for milliseconds.
    ticks: int = 0
    # For dates that are stored as numbers such as 20240131, the number of digits.
    digits: int = 0
    # Whether dates are stored as a spreadsheet's counts of days.
    serial: bool = False
    # Whether the dates are durations or times of day, which become numbers of seconds.
    as_seconds: bool = False
    # Whether each time is replaced by the offset from UTC that is written after it.
    offsets: bool = False
    # Whether values that cannot be read are taken for labels, so that no value can make it fail.
    lenient: bool = False
    # Whether words among numbers are taken for missing values.
    skip_words: bool = False
    # For dates among labels: None for their standard spelling, AS_STORED, or what is to follow their seconds.
    time_suffix: str | None = None
    # Whether the values are true and false in any spelling, with words such as NA for missing.
    boolean: bool = False
    # Whether the user or the file's own schema said that it is a category.
    declared: bool = False
    # Whether only the presence of a value is read, as a category with one label.
    presence: bool = False
    # With `presence`, whether what is read is instead if a value has spaces around it: 1 if it has, and otherwise 0.
    padding: bool = False
    # Whether a text is given the one spelling that it would have as a label.
    as_label: bool = False
    # Words that stand for a missing label or text.
    missing: tuple[str, ...] = ()
    # A category's labels. Each value is coded as an index into them.
    labels: tuple[str, ...] = ()
    # The length of an embedding's vectors.
    width: int = 0
    # Why the column cannot be read until the user passes an option.
    ambiguity: str | None = None
    # Why it is unsupported, where its type does not say.
    flaw: str = ""

    @property
    def untestable(self) -> str:
        """The reason why the column cannot be tested, or "" if it can be."""
        return self.flaw or UNTESTABLE.get(self.kind, "")


def holds_strings(kind: pa.DataType) -> bool:
    """Whether an Arrow type holds strings or bytes, plain or dictionary-encoded."""
    return value_type(kind) in (pa.string(), pa.binary())


# This reads only whether each value of a column is missing.
PRESENCE = Reading(CATEGORY, presence=True, labels=("present",))


def needs_values(kind: pa.DataType) -> bool:
    """Whether the stored type alone leaves the kind open."""
    return holds_strings(kind) or is_list(kind)


def infer(
    stored: pa.DataType, sample: Sample | None, asked: str | None, decimal: str | None, settings: ReadSettings
) -> Reading:
    """Return how to read a column of this stored type.

    There is a `sample` where `needs_values` is true, and for huge integers. `asked` is the kind that --as gives, and
    `decimal` is the decimal mark that the file shows elsewhere.
    """
    coded = pa.types.is_dictionary(stored)
    stored = value_type(stored)
    if sample and sample.raw_bytes:
        return Reading(UNSUPPORTED, flaw="holds bytes that are not text")
    if sample and (is_list(stored) or (not asked and sample.lengths and _all_lists(sample))):
        if is_list(stored) and (asked or not is_number(stored.value_type)):
            return Reading(UNSUPPORTED)
        return _infer_lists(sample)
    if pa.types.is_null(stored):
        return Reading(EMPTY)
    if not (holds_strings(stored) or is_number(stored) or pa.types.is_temporal(stored) or pa.types.is_boolean(stored)):
        return Reading(UNSUPPORTED)
    if asked == TEXT:
        return Reading(TEXT)
    declared = asked == CATEGORY or (coded and not asked)
    if sample and holds_strings(stored):
        return _infer_strings(sample, asked, declared, decimal, settings)
    if declared or (pa.types.is_boolean(stored) and not asked):
        return Reading(CATEGORY, declared=True, boolean=pa.types.is_boolean(stored))
    if pa.types.is_temporal(stored):
        return Reading(DATE)
    return keep_integers_distinct(Reading(NUMBER), sample.present) if sample else Reading(NUMBER)


def _all_lists(sample: Sample) -> bool:
    return bool(matches(sample.present, r"^[\[{]").all())


def _infer_lists(sample: Sample) -> Reading:
    """Return the reading of a column of lists, which is an embedding if they all have one length."""
    if not any(sample.lengths):
        return Reading(EMPTY)
    width = max(sample.lengths, key=lambda length: (length > 0, sample.lengths[length]))
    if odd := [row for length, row in sample.first_rows.items() if length != width]:
        return Reading(UNSUPPORTED, flaw=f"holds lists of unequal length: row {min(odd)} is not a list of {width}")
    return Reading(EMBEDDING, width=width)


def keep_integers_distinct(reading: Reading, present: pa.Array) -> Reading:
    """Return a reading under which huge whole numbers stay distinct. `present` holds the column's values as text.

    Numbers that floating point would merge are measured from their median, or if that fails, read as labels. Any other
    column keeps the reading that it has.
    """
    if (
        not len(present)
        or not matches(present[:20], r"^-?\d{1,37}$").all()
        or pc.max(pc.binary_length(present)).as_py() < 16
    ):
        return reading
    if not matches(present, r"^-?\d{1,37}$").all():
        return reading
    whole = sorted(set(map(int, present.to_pylist())))
    for origin in (0, whole[len(whole) // 2]):
        if len({float(value - origin) for value in whole}) >= MIN_DISTINCT_SHARE * len(whole):
            return replace(reading, origin=origin if max(whole[-1], -whole[0]) > EXACT_INTEGERS else None)
    return Reading(ID if len(whole) == len(present) else CATEGORY)


def _infer_strings(
    sample: Sample, asked: str | None, declared: bool, decimal: str | None, settings: ReadSettings
) -> Reading:
    """Return the reading of a column of strings. It is tried as true and false, numbers, dates and then words."""
    if not len(present := sample.present):
        return Reading(CATEGORY if declared else EMPTY)
    if decimal == "." and not declared and plain_numbers(present) is not None:
        return keep_integers_distinct(Reading(NUMBER), present)
    tally = pc.value_counts(present)
    distinct, counts = tally.field("values"), tally.field("counts").to_numpy()
    spelt_out = not asked and len(distinct) < 20 and matches(distinct, "(?i)^(true|false)$").any()
    if spelt_out and matches(as_flags(as_labels(distinct)), "^(true|false)$").all():
        return Reading(CATEGORY, boolean=True, declared=True)
    if declared:
        return Reading(CATEGORY, declared=True)
    if pc.mean(pc.utf8_length(distinct)).as_py() < 40:
        guess = guess_numbers(distinct, decimal, settings.decimal)
        if asked or _mostly_numbers(guess.readable | matches(distinct, _INFINITE), counts):
            ambiguity = guess.ambiguous and (
                f"{quoted(guess.ambiguous)} may hold a decimal mark or a thousands mark. "
                "Pass --decimal . or --decimal ,"
            )
            if asked and not guess.readable.any() and (dates := _as_dates(distinct, settings)):
                return dates
            return keep_integers_distinct(Reading(NUMBER, guess.style, ambiguity=ambiguity), present)
        if dates := _as_dates(distinct, settings):
            return dates
    return Reading(NUMBER if asked else kind_of_words(distinct, len(present)))


def _mostly_numbers(readable: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a column is numeric, given which of its distinct values are numbers and how often each occurs.

    A few stray words leave a column numeric, so that they are reported. Many different words do not, and nor do as many
    words as numbers, as in the labels 1, 2-10 and 11-100.
    """
    words = np.count_nonzero(~readable)
    if words >= 2 and 2 * words >= len(readable):
        return False
    share = counts[readable].sum() / counts.sum()
    return bool(share >= 0.9 or (words <= 5 and (share > 0.5 or readable.sum() > 20)))


def _as_dates(distinct: pa.Array, settings: ReadSettings) -> Reading | None:
    guess = guess_date_order(distinct, settings.date_order)
    if guess is None:
        return None
    order, example = guess
    ambiguity = example and f"{quoted(example)} may be day first or month first. Pass --date-order dmy or mdy."
    return Reading(DATE, date_order=order, ambiguity=ambiguity)


def kind_of_words(distinct: pa.Array, rows: int) -> str:
    """Return TEXT, ID or CATEGORY for a column of words, from its distinct values and its number of filled rows."""
    several_words = (matches(distinct, r"\s") | matches(distinct, _UNSPACED_SENTENCE)).mean() > 0.5
    sentences = len(distinct) > 50 and pc.mean(pc.utf8_length(distinct)).as_py() > 30
    if several_words and (2 * len(distinct) > rows or sentences):
        return TEXT
    return ID if len(distinct) == rows >= 5 else CATEGORY
