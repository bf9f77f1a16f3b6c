"""Reading the rules that users type, such as `range(amount, min=0)`."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from kerneltest.history.rules.base import Rule, quoted_if_needed
from kerneltest.history.rules.of_batches import HasFractions, InPeriod, NewKeys, Present
from kerneltest.history.rules.of_rows import (
    Determines,
    NoDuplicates,
    NotNull,
    Numeric,
    Ordered,
    Pattern,
    Range,
    Trimmed,
    Unique,
    Values,
    WellEncoded,
    Whole,
)
from kerneltest.support.errors import InputError, quoted, suggestion

# Each rule that users can state has its number of columns, or None for any, and an example.
_STATED: dict[type[Rule], tuple[int | None, str]] = {
    NotNull: (1, "not_null(amount)"),
    Unique: (None, "unique(id)"),
    NoDuplicates: (0, "no_duplicates()"),
    Range: (1, "range(amount, min=0, max=100)"),
    Whole: (1, "whole(items)"),
    Values: (1, "values(shop, north, south)"),
    Pattern: (1, 'pattern(id, "A-[0-9]+")'),
    WellEncoded: (1, "well_encoded(name)"),
    Trimmed: (1, "trimmed(name)"),
    Ordered: (2, "ordered(start, end)"),
    Determines: (2, "determines(product, department)"),
}
_LEARNED_ONLY: list[type[Rule]] = [Present, HasFractions, NewKeys, InPeriod, Numeric]
_BY_NAME = {kind.name: kind for kind in [*_STATED, *_LEARNED_ONLY]}
# This has, by each rule's name, the kind of sub-test that looks for the same faults.
KINDS = {name: kind.kind for name, kind in _BY_NAME.items()}
# An argument is in quotes, in which a doubled quote stands for one, or else runs to the next comma.
_ARGUMENT = re.compile(r"""\s*(?:"((?:[^"]|"")*)"|'((?:[^']|'')*)'|([^,]*?))\s*(?:,|\Z)""", re.DOTALL)


def _split(text: str) -> tuple[type[Rule], list[str]]:
    """Return a rule's class and its arguments."""
    if not (found := re.fullmatch(r"\s*([\w -]+?)\s*(?:\((.*)\))?\s*", text, re.DOTALL)):
        raise InputError(f"{quoted(text)} is no rule. Write one as in not_null(amount).")
    name = re.sub("[ -]", "_", found[1].lower())
    if name not in _BY_NAME:
        raise InputError(f"there is no rule {quoted(found[1])}. {suggestion(name, list(_BY_NAME))}")
    arguments = (
        (double or "").replace('""', '"') + (single or "").replace("''", "'") + (bare or "")
        for double, single, bare in _ARGUMENT.findall(found[2] or "")
    )
    return _BY_NAME[name], list(filter(None, arguments))


def _range(columns: tuple[str, ...], arguments: Sequence[str]) -> Range:
    """Return the rule for arguments such as `min=0` or `max=2024-12-31`. Raise ValueError for any others."""
    bounds, dated = {}, False
    for argument in arguments:
        key, value = (part.strip(" \"'") for part in argument.split("="))
        if re.match(r"\d{4}-\d\d-\d\d", value):
            time, dated = datetime.fromisoformat(value), True
            # The last day is meant to its end.
            time += timedelta(days=1, microseconds=-1) * (key.lower() == "max" and len(value) == len("2024-12-31"))
            value = str(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
        bounds[key.lower()] = float(value)
    rule = Range(columns, bounds.pop("min", -math.inf), bounds.pop("max", math.inf), dated)
    if bounds or not rule.arguments() or not rule.low <= rule.high:
        raise ValueError
    return rule


def parse_rule(text: str) -> Rule:
    """Return the rule that a user states with --expect."""
    kind, arguments = _split(text)
    if kind not in _STATED:
        raise InputError(f"{kind.name} is learned from a history, and cannot be given with --expect.")
    count, example = _STATED[kind]
    columns = tuple(arguments[:count])
    rest = arguments[len(columns) :]
    try:
        if len(columns) < (1 if count is None else count):
            raise ValueError
        if kind is Range:
            return _range(columns, rest)
        if kind is Pattern and rest:
            return Pattern(columns, re.compile(",".join(rest)).pattern)
        if kind is Values and rest:
            return Values(columns, tuple(rest))
        if rest or kind in (Pattern, Values):
            raise ValueError
        return kind(columns)
    except re.error as error:
        raise InputError(f"the pattern in {quoted(text)} is no regular expression: {error}.") from None
    except ValueError:
        raise InputError(f"cannot read the rule {quoted(text)}. Write it as in {example}.") from None


def with_columns(rule: Rule, spelling: Callable[[str], str]) -> Rule:
    """Return the rule with its columns' names as `spelling` gives them."""
    return replace(rule, columns=tuple(map(spelling, rule.columns)))


@dataclass(frozen=True)
class Allowance:
    """A learned rule that the user switches off with --allow. Without columns, it stands for every rule of its name."""

    name: str
    columns: tuple[str, ...]
    # A column may have several ranges. If bounds such as "min=0" are given, it stands only for the ranges of those.
    bounds: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Allowance":
        kind, arguments = _split(text)
        bounds = parse_rule(text).arguments() if kind is Range and arguments[1:] else []
        return cls(kind.name, tuple(arguments[: _STATED[kind][0] if kind in _STATED else 1]), tuple(bounds))

    def __str__(self) -> str:
        return f"{self.name}({', '.join([*map(quoted_if_needed, self.columns), *self.bounds])})"

    def with_columns(self, spelling: Callable[[str], str]) -> "Allowance":
        return replace(self, columns=tuple(map(spelling, self.columns)))

    def covers(self, name: str, columns: Sequence[str], arguments: Sequence[str] = ()) -> bool:
        same_bounds = not self.bounds or set(arguments) <= set(self.bounds)
        return name == self.name and self.columns in ((), tuple(columns)) and same_bounds
