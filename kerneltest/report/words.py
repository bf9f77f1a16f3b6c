"""Results in words, for every kind of report."""

import unicodedata
from typing import Any

from kerneltest.commands import COMMANDS
from kerneltest.errors import listing
from kerneltest.result import DOUBTED, INCONCLUSIVE, REJECTED, BrokenCheck, Result, Results
from kerneltest.spelling import number, spelt

_DIRECTION_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def visible(text: object) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or break a report."""
    return "".join(
        char.encode("unicode_escape").decode()
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _DIRECTION_OVERRIDES
        else char
        for char in str(text)
    )


def pvalue(value: float) -> str:
    return "<1e-99" if value < 1e-99 else f"{value:.1e}" if value < 1e-4 else f"{value:.3g}"


def effect(value: float) -> str:
    return f"{value:.3f}" if value >= 0.01 else f"{value:.2g}" if value >= 1e-4 or not value else f"{value:.0e}"


def parameters(model: dict[str, Any], digits: int = 4) -> str:
    values = (f"{name} = {number(value, digits)}" for name, value in model["parameters"].items())
    return listing([value for value in values if len(value) < 90], 8)


def ranking(results: Results) -> str:
    best = results[0]
    name = f"For {listing(list(best.settings['kinds']), 4)}, {best.details['spec']}"
    level = [own.details["spec"] for own in results[1:] if own.details["rank"] == "no worse"]
    tied = f" The data cannot tell it from {listing(level, 4)}." if level else ""
    if not best.reject:
        return f"{name} is the best, and {'it fits' if best.verdict != INCONCLUSIVE else 'its fit is unclear'}.{tied}"
    cause = best.details["findings"][0]["summary"] if best.details["findings"] else "the shape differs"
    return f"{name} is the best, but it does not fit: {cause} (effect {effect(best.effect)}).{tied}"


def span(low: Any, high: Any) -> str:
    """Two ends with enough digits to tell them apart."""
    if low == high:
        return f"= {number(low)}"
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


def subject(subtest: dict[str, Any]) -> str:
    """The column or the pair that one of drift's sub-tests is about, if any."""
    return subtest.get("column") or " and ".join(subtest.get("columns", ()))


def findings(result: Result) -> list[str]:
    """What `drift` found changed."""
    changed = (own for own in result.details["subtests"] if own["changed"])
    return list(dict.fromkeys(": ".join(filter(None, [subject(own), own["summary"]])) for own in changed))


def segment(found: dict[str, Any]) -> str:
    (share,) = spelt([found["share"]], shares=True)
    return f"{found['rule']} ({share} of rows): {' and '.join(found['changed'])}, {found['summary']}"


def segments(result: Result) -> list[str]:
    return [f"where {segment(own)}" for own in result.details["segments"]]


def check_summary(check: Any) -> str:
    """One line on why a check came out as it did."""
    if isinstance(check, BrokenCheck):
        return check.error
    changed = [*segments(check), *findings(check)] if check.test == "drift" and check.reject else []
    what = f" Changed: {'; '.join(changed[:5])}." if changed else ""
    if check.reject and check.details.get("findings"):
        what = f" Found: {'; '.join(own['summary'] for own in check.details['findings'])}."
    return f"Null: {check.null_hypothesis}. {verdict(check)}{what}"
