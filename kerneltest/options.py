"""Every option, defined once for the library, the command and the gate file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from kerneltest import values
from kerneltest.errors import InputError, quoted, suggestion

METHODS = {
    "indep": ("hsic", "coco", "rdc"),
    "fsic": ("nfsic",),
    "interaction": ("auto", "factorisation"),
    "gof": ("auto", "ksd", "mmd"),
    "drift": ("all", "joint"),
    "scan": ("hsic",),
}
TESTS = tuple(METHODS)
DEFAULT_RESAMPLES = 999
MAX_RESAMPLES = 1_000_000
_GOF_DEFAULTS = {"kernel": "imq", "scale": "standard"}
_ENGINE = ("indep", "interaction", "drift", "scan")


@dataclass(frozen=True)
class Option:
    parse: values.Parser
    metavar: str
    help: str
    tests: tuple[str, ...]
    repeated: bool


def _option(
    default: Any,
    parse: values.Parser,
    metavar: str,
    help: str,
    tests: tuple[str, ...] = TESTS,
    repeated: bool = False,
) -> Any:
    return field(default=default, metadata={"option": Option(parse, metavar, help, tests, repeated)})


def _but(*tests: str) -> tuple[str, ...]:
    return tuple(test for test in TESTS if test not in tests)


_FRACTION = values.number("a number between 0 and 1", lambda value: 0 < value < 1)
_KIND = values.per_column("COL=number, COL=category or COL=text", values.choice("number", "category", "text"))


@dataclass(frozen=True)
class Options:
    test: str
    # The level that the p-value will be held to after a correction for other tests; alpha if there is none.
    level: float

    alpha: float = _option(0.05, _FRACTION, "P", "Level: the accepted chance of a false rejection.")
    fail_if: str | None = _option(
        None, values.choice("rejected", "not-rejected"), "rejected|not-rejected", "Exit 1 on this outcome."
    )
    min_effect: float = _option(
        0.0,
        values.number("a number from 0 to 1", lambda value: 0 <= value <= 1),
        "E",
        "A rejection counts for --fail-if only at an effect of E or more.",
    )
    plot: str | None = _option(None, values.picture_file, "FILE", "Draw what the test found (PNG or SVG).")
    rows: str = _option(
        "auto",
        values.choice("auto", "independent", "series"),
        "auto|independent|series",
        "Whether neighbouring rows depend on each other.",
    )
    time: str | None = _option(None, values.text, "COL", "The rows are a series, ordered by this column.")
    group: str | None = _option(None, values.text, "COL", "Rows that share this column's value are a cluster.")
    seed: int = _option(0, values.whole(0, 2**63 - 1), "N", "Drives every random choice.")
    method: str = _option("", values.text, "NAME", "The statistic.", _but("fsic", "scan"))
    locations: int = _option(10, values.whole(1, 50), "J", "Number of test locations.", ("fsic",))
    train_fraction: float = _option(0.5, _FRACTION, "F", "Share of rows that train the locations.", ("fsic",))
    no_optimize: bool = _option(
        False, values.flag, "", "Use random locations and median bandwidths, and test on all rows.", ("fsic",)
    )
    bounds: Mapping[str, tuple[float, float]] | None = _option(
        None,
        values.per_column("COL=LOW:HIGH with LOW below HIGH; leave an open end empty", values.interval),
        "COL=LOW:HIGH",
        "The support, for --score or a Python model. Leave an open end empty.",
        ("gof",),
        repeated=True,
    )
    save_model: str | None = _option(None, values.text, "FILE", "Write the fitted model as JSON.", ("gof",))
    kernel: str = _option(
        "gaussian",
        values.text,
        "NAME",
        "gaussian, imq, imq(beta=-0.3), laplace, distance or linear.",
        _but("fsic"),
    )
    bandwidth: str | float = _option(
        "auto",
        values.choice("auto", "median", otherwise=values.number("a positive number", lambda v: 1e-100 < v < 1e100)),
        "auto|median|S",
        "auto tests several scales with one valid p-value.",
        _but("fsic"),
    )
    scale: str = _option(
        "normal-scores",
        values.choice("normal-scores", "standard", "none"),
        "normal-scores|standard|none",
        "How numeric columns are scaled.",
    )
    text_kernel: str = _option("auto", values.text, "NAME", "auto, spectrum(k=10) or words.", _but("gof"))
    null: str = _option(
        "auto",
        values.choice("auto", "permutation", "bootstrap", "asymptotic"),
        "NAME",
        "auto, permutation, bootstrap or asymptotic.",
    )
    resamples: str | int = _option(
        "auto",
        values.choice("auto", otherwise=values.whole(1, MAX_RESAMPLES)),
        "B",
        "auto is 999, or more where the level needs it.",
    )
    exact: bool = _option(False, values.flag, "", "The textbook statistic, with no approximation.", _but("fsic"))
    features: str = _option(
        "auto",
        values.choice("auto", "cholesky", "nystrom", "fourier"),
        "NAME",
        "auto, cholesky, nystrom or fourier.",
        _ENGINE,
    )
    rank: int | None = _option(None, values.whole(1, 2000), "R", "Most features a scale.", _but("fsic"))
    scheduler: str | None = _option(
        None, values.text, "ADDRESS", "Run on this Dask cluster (Parquet only).", _but("gof", "scan")
    )
    as_: Mapping[str, str] | None = _option(
        None, _KIND, "COL=KIND", "Take a column for a number, category or text.", repeated=True
    )
    sep: str | None = _option(None, values.separator, "CHAR", "CSV separator, if it is not found.")
    decimal: str | None = _option(None, values.choice(".", ","), ".|,", "Decimal mark, where it is ambiguous.")
    date_order: str | None = _option(
        None, values.choice("dmy", "mdy"), "dmy|mdy", "How to read 01/02/2024, where it is ambiguous."
    )
    header_row: int | None = _option(
        None, values.whole(1, 1000), "N", "CSV line that holds the column names, if it is not found."
    )
    encoding: str = _option("utf-8", values.encoding, "NAME", "Text encoding of a CSV file.")

    @property
    def row_mode(self) -> str:
        return "clusters" if self.group else "series" if self.time else self.rows

    def resample_count(self, share: float = 1.0, must_reach: bool = True) -> int:
        """Resamples for a p-value that is held to `share` of the level."""
        level = self.level * share
        if isinstance(self.resamples, str):
            count = min(max(DEFAULT_RESAMPLES, math.ceil(10 / level - 1e-9) - 1), MAX_RESAMPLES)
        else:
            count = self.resamples
        if must_reach and 1 / (count + 1) > level:
            needed = math.ceil(1 / level - 1e-9) - 1
            way_out = f"Use --resamples {needed} or more" if needed <= MAX_RESAMPLES else "Raise --alpha"
            raise InputError(f"{count:,} resamples cannot reach the level {level:.3g}. {way_out}.")
        return count

    def refuse(self, context: str, *names: str) -> None:
        """An option that would be ignored is an error."""
        for name in names:
            if getattr(self, name) != default_of(name, self.test):
                raise InputError(f"{flag_of(name)} is not used {context}. Leave it out.")


OPTIONS: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Options) if item.metadata}


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def default_of(name: str, test: str) -> Any:
    if name == "method":
        return METHODS[test][0]
    if test == "gof" and name in _GOF_DEFAULTS:
        return _GOF_DEFAULTS[name]
    return getattr(Options, name)


def options_of(test: str) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if test in option.tests}


def make_options(test: str, given: Mapping[str, Any]) -> Options:
    """Check the options given for a test, and fill in the rest."""
    chosen = {name: default_of(name, test) for name in OPTIONS}
    for key, value in given.items():
        name = "as_" if key == "as" else key.replace("-", "_")
        if name not in OPTIONS:
            raise InputError(f"unknown option {key!r}. {suggestion(key, options_of(test))}")
        if value is None:
            continue
        if test not in OPTIONS[name].tests:
            raise InputError(f"{flag_of(name)} is not used by {test}. Leave it out.")
        parse = values.choice(*METHODS[test]) if name == "method" else OPTIONS[name].parse
        try:
            chosen[name] = parse(value)
        except ValueError as error:
            raise InputError(f"{flag_of(name)} must be {error}, not {quoted(value)}.") from None
    options = Options(test, chosen["alpha"], **chosen)
    _check_combinations(options)
    return options


def _check_combinations(options: Options) -> None:
    if options.exact:
        options.refuse("with --exact", "features", "rank", "scheduler")
    if options.no_optimize:
        options.refuse("with --no-optimize", "train_fraction")
    if options.group:
        options.refuse("with --group, which allows for any dependence inside a cluster", "time", "rows")
    if options.time and options.rows == "independent":
        raise InputError("--time makes the rows a series, against --rows independent. Give one of them.")
    if options.row_mode in ("series", "clusters") and options.null in ("permutation", "asymptotic"):
        raise InputError(f"--null {options.null} needs independent rows. Leave it out for a series or clusters.")
    if options.null == "asymptotic" and options.method not in ("coco", "rdc"):
        options.refuse("with --null asymptotic", "resamples")
    if options.resamples != "auto":
        options.resample_count()
