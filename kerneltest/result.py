"""What a test returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

SCHEMA_VERSION = 1
REJECTED, NOT_REJECTED, INCONCLUSIVE = "rejected", "not-rejected", "inconclusive"
PASSED, FAILED, ERROR = "passed", "failed", "error"


def plain(value: Any) -> Any:
    """Built-in types only, and every number finite: jq takes `null < 0.05` as true."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ArithmeticError("a result holds a number that is not finite")
    return value


def gate_status(verdict: str, effect: float, fail_if: str | None, min_effect: float) -> str:
    if fail_if is None:
        return PASSED
    if verdict == INCONCLUSIVE:
        return INCONCLUSIVE
    counts = verdict == REJECTED and effect >= min_effect
    return FAILED if counts == (fail_if == REJECTED) else PASSED


@dataclass(frozen=True, kw_only=True)
class Result:
    """One test. The attributes are the JSON fields; docs/output.md describes them."""

    schema_version: int = SCHEMA_VERSION
    test: str
    method: str
    null_hypothesis: str
    statistic: float
    threshold: float
    pvalue: float
    alpha: float
    reject: bool
    verdict: str
    effect: float
    n: int
    n_dropped: int
    status: str = PASSED
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list)
    # Arrays for --plot, filled only when a plot was asked for.
    picture: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def least_pvalue(self) -> float:
        """The smaller p-value, if the rows were tested both as independent and as a series."""
        return min(self.details.get("pvalue_by_rows", {}).values(), default=self.pvalue)

    def corrected(self, adjusted: float, least: float, fail_if: str | None, min_effect: float) -> dict[str, Any]:
        """The fields, with the verdict that `pvalue` and `least_pvalue` give once adjusted for other tests."""
        unsettled = least <= self.alpha and "pvalue_by_rows" in self.details
        verdict = REJECTED if adjusted <= self.alpha else INCONCLUSIVE if unsettled else NOT_REJECTED
        return {item.name: getattr(self, item.name) for item in fields(Result)} | {
            "pvalue_adjusted": float(adjusted),
            "verdict": verdict,
            "reject": verdict == REJECTED,
            "status": gate_status(verdict, self.effect, fail_if, min_effect),
        }

    def to_dict(self) -> dict[str, Any]:
        return plain({item.name: getattr(self, item.name) for item in fields(self) if item.name != "picture"})


@dataclass(frozen=True, kw_only=True)
class PairResult(Result):
    x: str
    y: str
    pvalue_adjusted: float


@dataclass(frozen=True, kw_only=True)
class CheckResult(Result):
    name: str
    pvalue_adjusted: float


@dataclass(frozen=True)
class BrokenCheck:
    """A check that could not run. It has no numbers."""

    name: str
    test: str
    error: str
    status: str = ERROR

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": SCHEMA_VERSION, **vars(self)}


@dataclass(frozen=True)
class Results:
    """The pairs of `scan`, or the checks of `check`."""

    results: list[Any]
    status: str = PASSED
    warnings: list[str] = field(default_factory=list)
    schema_version: int = SCHEMA_VERSION

    def __iter__(self) -> Iterator[Any]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Any:
        return self.results[index]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": self.schema_version,
            "status": self.status,
            "results": [result.to_dict() for result in self.results],
            "warnings": self.warnings,
        }
