"""Results in words, for every kind of report."""

import unicodedata
from typing import Any

from kerneltest.commands import COMMANDS
from kerneltest.result import DOUBTED, INCONCLUSIVE, REJECTED, BrokenCheck, Result

_DIRECTION_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def visible(text: object) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or break a report."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _DIRECTION_OVERRIDES
        else char
        for char in str(text)
    )


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "[" + ", ".join(number(item, digits) for item in value) + "]"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def pvalue(value: float) -> str:
    return "<1e-99" if value < 1e-99 else f"{value:.1e}" if value < 1e-4 else f"{value:.3g}"


def effect(value: float) -> str:
    return f"{value:.3f}" if value >= 0.01 else f"{value:.2g}" if value >= 1e-4 or not value else f"{value:.0e}"


def span(low: float, high: float) -> str:
    """Two ends with enough digits to tell them apart."""
    digits = next((d for d in range(3, 16) if abs(high - low) > 10.0 ** (2 - d) * max(abs(low), abs(high))), 16)
    return f"{number(low, digits)} to {number(high, digits)}"


def split(groups: list[list[str]]) -> str:
    return " | ".join(", ".join(group) for group in groups)


def verdict(result: Result) -> str:
    command = COMMANDS[result.test]
    if result.verdict == INCONCLUSIVE:
        return DOUBTED + result.doubt
    if result.verdict == REJECTED:
        least = result.settings.get("min_effect", 0)
        small = f" The effect is below --min-effect {least:g}." if result.effect < least else ""
        return f"Rejected at level {result.alpha:g}: {command.finding}.{small}"
    sentence = f"Not rejected at level {result.alpha:g}: these rows give no clear evidence of {command.sought}."
    return f"{sentence} That does not rule it out."


def change(subtest: dict[str, Any]) -> str:
    """What one of drift's sub-tests saw."""
    if "summary" in subtest:
        return subtest["summary"]
    if subtest["kind"] == "joint":
        return "the columns together"
    old, new = subtest["reference"], subtest["current"]
    if subtest["kind"] == "schema":
        return "the column is gone" if new["type"] == "absent" else f"{old['type']} → {new['type']}"
    if subtest["kind"] == "extremes":
        usual = f"{number(old['minimum'])} to {number(old['maximum'])}"
        return f"{new['count']:,} far outside {usual}, as {number(new['value'])} in row {new['row']:,}"
    if subtest["kind"] == "missing":
        return f"missing {old['missing']:.1%} → {new['missing']:.1%}"
    if "label" in old:
        return f"{old['label'][:20]}: {old['share']:.1%} → {new['share']:.1%}"
    if "median" not in old or "median" not in new:
        return "values"
    keys = ("median", "lower_quartile", "upper_quartile")
    numeric = not isinstance(old["median"], str)
    key = max(keys, key=lambda k: abs(new[k] - old[k]) * (2 if k == "median" else 1)) if numeric else "median"
    return f"{key.replace('_', ' ')} {number(old[key], 3)} → {number(new[key], 3)}"


def subject(subtest: dict[str, Any]) -> str:
    """The column or the pair that one of drift's sub-tests is about, if any."""
    return subtest.get("column") or " and ".join(subtest.get("columns", ()))


def findings(result: Result) -> list[str]:
    changed = (own for own in result.details["subtests"] if own["changed"])
    return [f"{subject(own)}: {change(own)}" if subject(own) else change(own) for own in changed]


def check_summary(check: Any) -> str:
    """One line on why a check came out as it did."""
    if isinstance(check, BrokenCheck):
        return check.error
    subtests = check.details.get("subtests", []) if check.test == "drift" and check.reject else []
    changed = [f"{subject(s)} ({change(s)})" if subject(s) else change(s) for s in subtests if s["changed"]]
    what = f" Changed: {'; '.join(changed[:5])}." if changed else ""
    return f"Null: {check.null_hypothesis}. {verdict(check)}{what}"
