"""Results as DataFrames."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from kerneltest.errors import InputError, quoted, suggestion
from kerneltest.report import words
from kerneltest.result import Result, Results

# In the order of a frame's columns. A result has only some of them.
_FIELDS = (
    "name", "batch", "x", "y", "verdict", "pvalue", "pvalue_adjusted", "effect", "statistic", "threshold",
    "n", "n_dropped", "test", "method", "reject", "status", "error",
)  # fmt: skip
_DETAILS = ("spearman", "aic", "rank", "pvalue_against_best")


def _row(result: Any) -> dict[str, Any]:
    details = getattr(result, "details", {})
    return {
        **({"model": details["spec"]} if "spec" in details else {}),
        **{key: getattr(result, key) for key in _FIELDS if hasattr(result, key)},
        **{key: details[key] for key in _DETAILS if key in details},
    }


def _subtest_row(subtest: dict[str, Any]) -> dict[str, Any]:
    keys = ("kind", "changed", "summary", "effect", "pvalue", "pvalue_adjusted")
    return {"column": words.subject(subtest) or None, **{key: subtest[key] for key in keys}}


def _lists(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Result):
        known: Mapping[str, Any] = result.details
    else:
        known = vars(result) if isinstance(result, Results) else result.to_dict()
    return {key: own for key, own in known.items() if isinstance(own, list) and key != "results"}


def frame_of(result: Any, part: str | None) -> pd.DataFrame:
    if part is None and isinstance(result, Results):
        return pd.DataFrame(map(_row, result))
    if part is None and isinstance(result, Result):
        return pd.DataFrame(map(_subtest_row, result.details["subtests"]) if result.test == "drift" else [_row(result)])
    lists, part = _lists(result), part or "batches"
    if part not in lists:
        way_out = suggestion(part, lists) if lists else "Leave it out."
        raise InputError(f"this result has no list {quoted(part)}. {way_out}")
    return pd.json_normalize([own if isinstance(own, dict) else {part: own} for own in lists[part]])
