"""What a test returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Generic, NotRequired, Self, TypedDict, TypeVar

from kerneltest.support.errors import require_finite
from kerneltest.support.viewing import Viewable

SCHEMA_VERSION = 1
REJECTED, NOT_REJECTED, INCONCLUSIVE = "rejected", "not-rejected", "inconclusive"
# This opens the warning that gives the reason for an inconclusive verdict.
INCONCLUSIVE_PREFIX = "Inconclusive: "
# A verdict is what the test found. A status is what --fail-if or a gate makes of it, and may also be INCONCLUSIVE.
PASSED, FAILED, ERROR = "passed", "failed", "error"


class Details(TypedDict):
    """The details that any test may have. Each command extends them in its `details.py`."""

    # This holds both p-values, if the rows were tested both as `independent` and as a `series`.
    pvalue_by_rows: NotRequired[dict[str, float]]


Extended = TypeVar("Extended", bound="Result")
DetailsT = TypeVar("DetailsT", bound=Details)


def plain(value: Any) -> Any:
    """Return the value in built-in types only, for JSON, without the dataclass fields that have `compare=False`.

    A number that is not finite is an error. It could only be written as null, and jq takes `null < 0.05` as true.
    """
    if type(value) in (str, int, bool):
        return value
    if is_dataclass(value):
        value = {item.name: getattr(value, item.name) for item in fields(value) if item.compare}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        require_finite(value)
    return value


@dataclass(frozen=True)
class Inconclusive:
    """The reason for an inconclusive verdict: why "not rejected" would be no answer."""

    # The text ends with what the user can do about it.
    reason: str
    # This is what the p-value might be but for that reason, or 0 if the test could not have rejected at all.
    pvalue: float = 0.0


def verdict_of(pvalue: float, alpha: float, why_inconclusive: Inconclusive | None) -> str:
    """Return the verdict at level alpha. It is inconclusive only if the given reason could have hidden a rejection."""
    if pvalue <= alpha:
        return REJECTED
    if why_inconclusive and why_inconclusive.pvalue <= alpha:
        return INCONCLUSIVE
    return NOT_REJECTED


def _status(results: Sequence["Result"], fail_if: str | None, min_effect: float) -> str:
    """Return the status of some tests, given `fail_if`, the verdict that counts as a failure.

    Together they count as rejected if any one is rejected with an effect of at least `min_effect`.
    """
    if fail_if is None:
        return PASSED
    verdicts = {result.verdict for result in results if result.effect >= min_effect}
    if REJECTED not in verdicts and INCONCLUSIVE in verdicts:
        return INCONCLUSIVE
    return FAILED if (REJECTED in verdicts) == (fail_if == REJECTED) else PASSED


@dataclass(frozen=True, kw_only=True, repr=False)
class _Json:
    schema_version: int = SCHEMA_VERSION

    def to_dict(self) -> dict[str, Any]:
        return plain(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(_Json, Viewable, Generic[DetailsT]):
    """One test. The attributes are the JSON fields; docs/output.md describes them."""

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
    settings: dict[str, Any] = field(default_factory=dict)
    details: DetailsT
    warnings: list[str] = field(default_factory=list)
    # The fields from here on are not in the JSON. This one holds draws of the statistic under the null, for plots.
    null_distribution: Any = field(default=(), compare=False)
    # This holds whatever else the method's plots need.
    picture: Any = field(default=None, compare=False)
    # The claim is what a rejection shows, in plain words: "x and y are related".
    claim: str = field(default="", compare=False)
    why_inconclusive: Inconclusive | None = field(default=None, compare=False)
    view: str = field(default="report.view:ResultView", compare=False)

    def __post_init__(self) -> None:
        require_finite(self.statistic, self.threshold, self.pvalue, self.effect)

    def decided(self, pvalue: float | None = None) -> Self:
        """Return a copy with the verdict that its p-value gives, or that the given adjusted p-value does."""
        verdict = verdict_of(pvalue or self.pvalue, self.alpha, self.why_inconclusive)
        warnings = [warning for warning in self.warnings if not warning.startswith(INCONCLUSIVE_PREFIX)]
        if self.why_inconclusive and verdict == INCONCLUSIVE:
            warnings.append(INCONCLUSIVE_PREFIX + self.why_inconclusive.reason)
        return replace(self, reject=verdict == REJECTED, verdict=verdict, warnings=warnings)

    def extended(self, kind: "type[Extended]", **more: Any) -> "Extended":
        """Return a copy as the subclass `kind`, with `more` fields added or replaced."""
        return kind(**{item.name: getattr(self, item.name) for item in fields(Result)} | more)

    def judged(self, fail_if: str | None, min_effect: float) -> Self:
        """Return a copy with the status that --fail-if and --min-effect give it."""
        settings = self.settings | ({"min_effect": min_effect} if min_effect else {})
        return replace(self, status=_status([self], fail_if, min_effect), settings=settings)


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckResult(Result):
    """One named check of a gate file, with its p-value adjusted for the other checks."""

    name: str
    pvalue_adjusted: float


@dataclass(frozen=True)
class BrokenCheck(_Json):
    """A check that could not run. It has no numbers."""

    name: str
    test: str
    error: str
    status: str = ERROR


@dataclass(frozen=True, repr=False)
class Results(_Json, Viewable, Sequence[Any]):
    """Several tests, such as the pairs of `scan` or the checks of `check`."""

    results: list[Any]
    status: str = PASSED
    warnings: list[str] = field(default_factory=list)
    view: str = field(kw_only=True, compare=False)
    # This is what any rejection among them shows, in plain words.
    claim: str = field(default="some of the columns are related", kw_only=True, compare=False)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int | slice) -> Any:
        return self.results[index]

    def judged(self, fail_if: str | None, min_effect: float) -> Self:
        """Return a copy with the statuses that --fail-if and --min-effect give each test and the whole."""
        results = [result.judged(fail_if, min_effect) for result in self.results]
        return replace(self, results=results, status=_status(results, fail_if, min_effect))
