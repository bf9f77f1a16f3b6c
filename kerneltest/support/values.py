"""Parsers that turn an option's value, typed at a shell or passed from Python, into its checked form.

Each raises ValueError with the words that complete "--option must be ...".
"""

import codecs
import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

Parser = Callable[[Any], Any]


# Each lag is a test of its own, and this many cover a year of days in both directions.
_MOST_LAGS = 1000


def number(wanted: str, accept: Callable[[float], bool]) -> Parser:
    """Return a parser of the finite numbers that pass `accept`. `wanted` describes them in the error."""

    def parse(value: Any) -> float:
        try:
            parsed = float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        if isinstance(value, bool) or not math.isfinite(parsed) or not accept(parsed):
            raise ValueError(wanted)
        return parsed

    return parse


def whole(low: int, high: int) -> Parser:
    """Return a parser of the whole numbers from `low` to `high`, inclusive."""

    def parse(value: Any) -> int:
        readable = isinstance(value, numbers.Integral) or (isinstance(value, str) and value.isdecimal())
        if isinstance(value, bool) or not readable or not low <= int(value) <= high:
            raise ValueError(f"a whole number from {low} to {high:,}")
        return int(value)

    return parse


def choice(*words: str, otherwise: Parser | None = None) -> Parser:
    """Return a parser of one of the words, in any letter case. Any other value goes to `otherwise`, if it is given."""

    def parse(value: Any) -> Any:
        if isinstance(value, str) and value.lower() in words:
            return value.lower()
        if otherwise is None:
            raise ValueError("one of " + ", ".join(words))
        try:
            return otherwise(value)
        except ValueError as error:
            raise ValueError(f"{', '.join(words)} or {error}") from None

    return parse


def choices(*words: str) -> Parser:
    """Return a parser of any number of the words, with commas between them or in a list."""

    def parse(value: Any) -> list[str]:
        items = value if isinstance(value, list | tuple | set) else [value]
        return [choice(*words)(word.strip()) for item in items for word in str(item).split(",")]

    return parse


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("text that is not empty")
    return os.fspath(value)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def picture_file(value: Any) -> str:
    if not text(value).lower().endswith((".png", ".svg")):
        raise ValueError("a file name that ends in .png or .svg")
    return text(value)


def encoding(value: Any) -> str:
    try:
        "".encode(text(value))
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("an encoding such as utf-8, cp1252 or utf-16") from None


def timezone(value: Any) -> str:
    """Return the zone's name in its official letter case, or an offset as it is."""
    from zoneinfo import available_timezones

    name = getattr(value, "key", None) or str(value).strip()
    if re.fullmatch(r"[-+](0\d|1[0-4]):(00|15|30|45)", name):
        return name
    # "localtime" would mean another zone on each machine.
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if name.lower() not in known:
        raise ValueError("a zone such as Europe/London or UTC, or an offset such as +05:30")
    return known[name.lower()]


def separator(value: Any) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text(value), value)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise ValueError("one character, or tab")
    return mark


def per_column(form: str, parse_value: Parser) -> Parser:
    """Return a parser of `COL=VALUE` strings, or of a mapping from column to value. `form` describes them in errors."""

    def parse(value: Any) -> dict[str, Any]:
        try:
            if isinstance(value, Mapping):
                pairs: list[Any] = list(value.items())
            else:
                pairs = [item.rsplit("=", 1) for item in ([value] if isinstance(value, str) else value)]
            return {str(name): parse_value(item) for name, item in pairs}
        except (ValueError, TypeError, AttributeError):
            raise ValueError(form) from None

    return parse


def interval(value: Any) -> tuple[float, float]:
    """Return the ends of "LOW:HIGH" or of a pair. An end that is left out is infinite."""
    low, high = value.split(":") if isinstance(value, str) else value
    ends = (-math.inf if low in ("", None) else float(low), math.inf if high in ("", None) else float(high))
    if not ends[0] < ends[1]:
        raise ValueError("LOW below HIGH")
    return ends


def texts(value: Any) -> list[str]:
    """Return one text, or a list of them, as a list."""
    return [text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def batch_name(value: Any) -> str:
    """Return a batch's name. From Python or TOML, it may come as a date or a number."""
    return text(str(value) if isinstance(value, date | numbers.Integral) else value).strip()


def batch_names(value: Any) -> list[str]:
    """Return batches' names, which may come in a list or with commas between them."""
    items = value if isinstance(value, list | tuple) else [value]
    return [batch_name(piece) for item in items for piece in batch_name(item).split(",")]


def column_pair(value: Any) -> str:
    """Return two names, which may come as a list, with a comma between."""
    return ",".join(map(text, value)) if isinstance(value, list | tuple) else text(value)


def lags(value: Any) -> tuple[int, int]:
    """Return the least and the greatest lag of K, A:B, a pair or a range."""
    if isinstance(value, range) and len(value) and value.step == 1:
        value = value[0], value[-1]
    ends = [str(end).strip() for end in (value if isinstance(value, list | tuple) else str(value).split(":"))]
    if len(ends) in (1, 2) and all(re.fullmatch(r"[-+]?\d{1,9}", end) for end in ends):
        first, last = int(ends[0]), int(ends[-1])
        if 0 <= last - first < _MOST_LAGS:
            return first, last
    raise ValueError(f"a whole number, or a range such as -5:5 of at most {_MOST_LAGS} lags")
