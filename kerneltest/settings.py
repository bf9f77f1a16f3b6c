"""Every option, defined once for the library, the command and the gate file, in small groups by who needs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from kerneltest.support import values
from kerneltest.support.errors import InputError

USUAL_ALPHA = 0.05
# A million resamples take minutes on a small table, and reach a level of one in a million.
MAX_RESAMPLES = 1_000_000
# A baseline of fewer past batches shows too little of how they vary.
MIN_BATCHES = 10
# Comparing more batches than this takes long.
MAX_BATCHES = 1000
# These are the ways in which rows can depend on each other, each with its class in `kerneltest.designs`.
DESIGNS = {
    "independent": "independent:Independent",
    "series": "series:Series",
    "clusters": "clusters:Clusters",
    "panel": "panels:Panel",
    "map": "maps:Map",
}
# These need columns, so they are asked for with --group, --time and --place, and not with --rows.
_WITH_COLUMNS = ("clusters", "panel", "map")
_ROWS = "|".join(name for name in ("auto", *DESIGNS) if name not in _WITH_COLUMNS)


def _period(value: Any) -> float:
    if str(value).lower() == "none":
        return 0.0
    return values.number("a number of rows from 2 up, or none", lambda rows: 2 <= rows < 1e15)(value)


FRACTION = values.number("a number between 0 and 1", lambda value: 0 < value < 1)
_EFFECT = values.number("a number from 0 to 1", lambda value: 0 <= value <= 1)
# The square of a bandwidth has to fit in floating point.
_BANDWIDTH = values.number("a positive number", lambda value: 1e-100 < value < 1e100)
_KINDS = values.per_column("COL=number, COL=category or COL=text", values.choice("number", "category", "text"))


@dataclass(frozen=True)
class Option:
    """One option's default, its parser, and how --help shows it. A `repeated` one may be given several times."""

    default: Any
    parse: values.Parser
    metavar: str
    help: str
    repeated: bool = False


def option(default: Any, parse: values.Parser, metavar: str, help: str, repeated: bool = False) -> Any:
    """Return a dataclass field that users can set as an option."""
    return field(default=default, metadata={"option": Option(default, parse, metavar, help, repeated)})


def choice(default: str | None, words: str, help: str) -> Any:
    """Return the field of an option that takes one of the `words`, which are written as "a|b|c"."""
    return option(default, values.choice(*words.split("|")), words, help)


def flag_of(name: str) -> str:
    """Return an option's flag: --fail-if for `fail_if`, and --as for `as_`."""
    return "--" + name.rstrip("_").replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """A group of options. Fields made by `option` or `choice` are the user's to set, and the others are internal."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {item.name: item.metadata["option"] for item in fields(cls) if item.metadata}

    def refuse(self, context: str, *names: str) -> None:
        """Raise an InputError if any of the named options is set, since it would be ignored in this `context`."""
        for name in names:
            if getattr(self, name) != getattr(type(self), name):
                raise InputError(f"{flag_of(name)} is not used {context}. Leave it out.")


@dataclass(frozen=True)
class GateSettings(Settings):
    """The options that turn a verdict into a pass or a failure."""

    fail_if: str | None = choice(None, "rejected|not-rejected", "Exit 1 on this outcome.")
    min_effect: float = option(0.0, _EFFECT, "E", "A rejection counts for --fail-if only at an effect of E or more.")


@dataclass(frozen=True)
class NullSettings(Settings):
    """The level of a test, and how its null distribution is obtained."""

    alpha: float = option(USUAL_ALPHA, FRACTION, "P", "Level: the accepted chance of a false rejection.")
    # The options that name columns set this to their design.
    rows: str = choice("auto", _ROWS, "Whether neighbouring rows depend on each other.")
    # This is 0 for none.
    period: float | None = option(None, _period, "N", "The length of a season in rows, or none.  [default: found]")
    # These are the least and the greatest lag.
    lag: tuple[int, int] | None = option(
        None, values.lags, "K|A:B", "Test x, K rows earlier, against y. Write --lag=-5:5 for both directions."
    )
    seed: int = option(0, values.whole(0, 2**63 - 1), "N", "Drives every random choice.")
    null: str = choice("auto", "auto|permutation|bootstrap|asymptotic", "The null distribution.")
    resamples: str | int = option(
        "auto",
        values.choice("auto", otherwise=values.whole(1, MAX_RESAMPLES)),
        "B",
        "auto is 999; fewer once the verdict is plain, more where the level needs it.",
    )
    # Among several results, as in a gate or a scan, this p-value is compared with this fraction of alpha.
    share: float = 1.0
    # A sub-test has this weight within its result. `alpha` has already been multiplied by it.
    weight: float = 1.0

    @property
    def level(self) -> float:
        """The level that the p-value must be precise enough for."""
        return self.alpha * self.share

    @property
    def usual_level(self) -> float:
        """The level at which choices between tests are made, so that --alpha cannot change them."""
        return USUAL_ALPHA * self.weight

    def part(self, weight: float) -> Self:
        """Return the settings for a sub-test that has this share of the level."""
        return replace(self, alpha=self.alpha * float(weight), weight=self.weight * float(weight))

    def at_usual_level(self) -> Self:
        """Return settings whose p-value is the same for every level up to the usual one."""
        return replace(self, alpha=self.usual_level, share=1.0) if self.level < 0.999 * self.usual_level else self

    def require_enough_resamples(self, resamples: int) -> None:
        """Raise an InputError if the smallest possible p-value, 1 / (resamples + 1), is above the level."""
        if 1 / (resamples + 1) > self.level:
            advice = "Raise --alpha"
            if self.level * (MAX_RESAMPLES + 1) >= 1:
                enough = int(1 / self.level - 1e-9)
                # Rounding can leave the level just under 1 / (enough + 1).
                if 1 / (enough + 1) > self.level:
                    enough += 1
                advice = f"Use --resamples {enough} or more"
            raise InputError(f"{resamples:,} resamples cannot reach the level {self.level:.3g}. {advice}.")

    def __post_init__(self) -> None:
        if self.rows not in ("auto", "independent") and self.null in ("permutation", "asymptotic"):
            raise InputError(f"--null {self.null} needs independent rows. Leave it out for a series or clusters.")


@dataclass(frozen=True)
class FeatureSettings(Settings):
    """The kernel, and how it is approximated by features."""

    kernel: str = option("gaussian", values.text, "NAME", "gaussian, imq, imq(beta=-0.3), laplace, distance or linear.")
    bandwidth: str | float = option(
        "auto",
        values.choice("auto", "median", otherwise=_BANDWIDTH),
        "auto|median|S",
        "auto tests several scales with one valid p-value.",
    )
    scale: str = choice("normal-scores", "normal-scores|standard|none", "How numeric columns are scaled.")
    text_kernel: str = option("auto", values.text, "NAME", "auto, spectrum(k=10) or words.")
    exact: bool = option(False, values.flag, "", "The textbook statistic, with no approximation.")
    features: str = choice("auto", "auto|cholesky|nystrom|fourier", "How the kernel is approximated.")
    rank: int | None = option(None, values.whole(1, 2000), "R", "The most features for each scale.")
    seed: int = 0
    # These columns hold the features of a user's Gram matrix.
    grams: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.exact:
            self.refuse("with --exact", "features", "rank")


@dataclass(frozen=True)
class Recent:
    """A wish for only the latest rows of a table. A source that can leave the others unread may do so."""

    # This column holds each row's time.
    column: str
    # The rows of at least this many periods are wanted, none of which lasts longer than this many seconds.
    periods: int
    seconds: int
    # No row after this instant is wanted, in seconds since 1970.
    until: float = float("inf")


@dataclass(frozen=True)
class ReadSettings(Settings):
    """How a table is read, and which column orders or groups its rows."""

    time: str | None = option(None, values.text, "COL", "The rows are a series, ordered by this column.")
    group: str | None = option(
        None, values.text, "COL", "Rows that share this value are a cluster, or with --time, a panel's unit."
    )
    place: str | None = option(None, values.column_pair, "X,Y", "The rows are places on a map, at these coordinates.")
    count: str | None = option(None, values.text, "COL", "Each row stands for this many.")
    scheduler: str | None = option(None, values.text, "ADDRESS", "Run on this Dask cluster (Parquet and Delta only).")
    as_: Mapping[str, str] | None = option(
        None, _KINDS, "COL=KIND", "Take a column for a number, category or text.", repeated=True
    )
    sep: str | None = option(None, values.separator, "CHAR", "CSV separator, if it is not found.")
    decimal: str | None = choice(None, ".|,", "Decimal mark, where it is ambiguous.")
    date_order: str | None = choice(None, "dmy|mdy", "How to read 01/02/2024, where it is ambiguous.")
    header_row: int | None = option(
        None, values.whole(1, 1000), "N", "CSV line that holds the column names, if it is not found."
    )
    encoding: str = option("utf-8", values.encoding, "NAME", "Text encoding of a CSV or JSON Lines file.")
    quoting: str = choice("auto", "auto|on|off", "Whether quotes enclose CSV cells. auto stops if they swallow rows.")
    seed: int = 0
    recent: Recent | None = None

    @property
    def key(self) -> str:
        """The column that orders or groups the rows, or "" if there is none."""
        return self.time or self.group or ""


@dataclass(frozen=True)
class OutputSettings(Settings):
    plot: str | None = option(None, values.picture_file, "FILE", "Draw what the test found (PNG or SVG).")
    html: str | None = option(None, values.text, "FILE", "Write a report: one page, with plots, that can be sent.")
    markdown: str | None = option(None, values.text, "FILE", "Write the report as Markdown.")
    save_model: str | None = option(None, values.text, "FILE", "Write the fitted model as JSON.")
    save: str | None = option(None, values.text, "FILE", "Write the baseline here.")
