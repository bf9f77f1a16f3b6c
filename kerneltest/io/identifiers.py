"""Telling whole numbers that name or count rows from those that measure something."""

import re

import numpy as np

from kerneltest.data.columns import NUMBER, folded
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.io.dates import epoch_ticks
from kerneltest.io.kinds import MIN_DISTINCT_SHARE

# These are the reasons for not comparing a column's values, as notes give them.
COUNTER = "counts rows or time"
IDENTIFIER = "looks like an id or a time stamp"
# A column whose name ends like this is very likely an id.
_KEY_NAME = re.compile(r"(^| |account|client|customer|member|order|patient|product|session|user)(id|key)$")
# These endings are weaker evidence, as they also end the names of amounts, such as revenue_mobile.
_NUMBER_NAME = re.compile(
    r"(^| )(card|pan|account|acct|iban|(tele)?phone|mobile|msisdn|tel|ssn|ean|imei) ?(no|nr|num|number)?$"
    r"| (no|nr|num|number)$"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|_at$|(^|_)ts$")
# Up to this many distinct ids are as good as labels, such as those of a chain's shops.
_FEW_IDS = 100
# Under a name that matches _KEY_NAME, this many digits make an id, however few values there are.
_KEY_DIGITS = 5
# Under a name that matches _NUMBER_NAME, this many digits do, if the values are equally long.
_NUMBER_DIGITS = 7
# Otherwise an id needs as many digits as a card number has.
_CARD_DIGITS = 15
# Values count as equally long if this share of them are. Ids are, apart from a few wrong ones, but amounts are not.
_EQUALLY_LONG = 0.95


def is_identifier(data: Dataset, name: str) -> bool:
    """Whether a column holds whole numbers that name things, such as cards or customers. They may repeat."""
    column = data.sample[name]
    distinct = np.unique(column.values[~column.missing()]) if column.kind == NUMBER else np.empty(0)
    # No id has more than 64 bits. Any larger float is whole, whatever it measures.
    if not len(distinct) or (distinct % 1).any() or np.abs(distinct).max() > 2**64:
        return False
    # customerID and CustomerId become "customer id".
    words = folded(re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", " ", name))
    digits = np.floor(np.log10(np.maximum(np.abs(distinct), 1))) + 1
    usual_digits = np.median(digits)
    if _KEY_NAME.search(words):
        return bool(len(distinct) > _FEW_IDS or usual_digits >= _KEY_DIGITS)
    if _TIME_NAME.search(name) and epoch_ticks(distinct):
        return True
    equally_long = np.mean(digits == usual_digits) >= _EQUALLY_LONG
    if _NUMBER_NAME.search(words):
        return bool(usual_digits >= (_NUMBER_DIGITS if equally_long else _CARD_DIGITS))
    # Large amounts are mostly rounded, so values that all end in 0 are not taken for ids.
    return bool(equally_long and usual_digits >= _CARD_DIGITS and (distinct % 10).any())


def _is_counter(data: Dataset, name: str) -> bool:
    """Whether a column holds whole numbers that hardly ever repeat, or clock readings that never fall."""
    column = data.sample[name]
    values = column.values[~column.missing()] if column.kind == NUMBER else np.empty(0)
    if len(values) < MIN_ROWS:
        return False
    steps = np.diff(values)
    span = float(np.ptp(values)) + 1
    if values.min() > 1e9 and span > 1 and (steps >= 0).all() and _TIME_NAME.search(name):
        return True
    # A few may repeat, as they do after a load that ran twice, or where floating point merges huge ones.
    ties = len(values) - len(np.unique(values))
    if (values % 1).any() or ties > (1 - MIN_DISTINCT_SHARE) * len(values):
        return False
    ordered = max(np.mean(steps > 0), np.mean(steps < 0)) >= MIN_DISTINCT_SHARE
    # Among n uniform draws from `span` values, about n² / (2 span) pairs are tied. Here far fewer are.
    too_dense_for_chance = len(values) ** 2 / (2 * span) > 10 + 3 * ties
    return bool(too_dense_for_chance or (ordered and span <= 3 * data.n) or re.search(r"(?i:(^|[_ ])id)$|Id$", name))


def reason_not_to_compare(data: Dataset, name: str) -> str:
    """Return COUNTER or IDENTIFIER for a column whose values should not be compared, and otherwise ""."""
    if _is_counter(data, name):
        return COUNTER
    return IDENTIFIER if is_identifier(data, name) else ""
