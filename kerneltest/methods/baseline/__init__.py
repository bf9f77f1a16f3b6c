"""The `baseline` command, which summarises accepted batches of a table so that `drift` can test a new one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerneltest.commands import IGNORE, Command, Variable
from kerneltest.settings import MAX_BATCHES, MIN_BATCHES, FeatureSettings, Settings, choice, option
from kerneltest.support import values
from kerneltest.support.errors import InputError


@dataclass(frozen=True)
class HistorySettings(Settings):
    """The options that say how a table is cut into batches, and which of them make the history."""

    batch: str | None = option(None, values.text, "COL", "The date or label of each row's batch.")
    every: str | None = choice(None, "hour|day|week|month", "How to cut a --batch column of times.  [default: day]")
    timezone: str | None = option(
        None, values.timezone, "NAME", "Where days begin, such as Europe/London.  [default: the times' own zone]"
    )
    window: int | None = option(
        None, values.whole(MIN_BATCHES, MAX_BATCHES), "N", "The most batches in the history.  [default: 60]"
    )
    exclude: Sequence[str] = option(
        (), values.batch_names, "BATCHES", "Names, or FROM..TO, that are no part of the history.", repeated=True
    )
    accepted: Sequence[str] = option(
        (), values.batch_names, "BATCHES", "Batches whose changes were meant, and are the new usual.", repeated=True
    )


@dataclass(frozen=True)
class RuleSettings(Settings):
    """The options that add rules to the learned ones, or switch some off."""

    expect: Sequence[str] = option(
        (), values.texts, "RULE", "A rule that no row may break, such as 'unique(id)'.", repeated=True
    )
    allow: Sequence[str] = option((), values.texts, "RULE", "Switch off a learned rule.", repeated=True)


@dataclass(frozen=True)
class ExtendSettings(Settings):
    """The options that add batches to a stored baseline."""

    # From Python, this may also be a Baseline.
    extend: str | None = option(
        None, lambda stored: stored, "FILE", "Add the batches to this baseline, and forget its oldest."
    )
    replace: bool = option(False, values.flag, "", "With --extend: replace the stored batches of the same names.")
    accept: bool = option(False, values.flag, "", "With --extend: these batches' changes are meant.")

    def __post_init__(self) -> None:
        if not self.extend:
            self.refuse("without --extend", "replace", "accept")


FOLLOWED = Variable("x", "The columns to follow.  [default: all]", required=False)
# Whole batches are compared, so the options about rows and features do not apply.
ROW_OPTIONS = (
    "rows",
    "time",
    "group",
    "place",
    "period",
    "lag",
    "count",
    "null",
    "resamples",
    "save_model",
    *FeatureSettings.options(),
)


def _require_a_file(typed: Mapping[str, Any]) -> None:
    """Refuse a command line that names no file to write. `typed` holds the options as they were given."""
    if not (typed["save"] or typed["extend"]):
        raise InputError("name the file to write with --save FILE.json, or the one to add to with --extend.")


COMMAND = Command(
    "baseline",
    """Learn the rules and the usual of past batches.

    Writes a small file. `kerneltest drift FILE.json BATCH` then asks whether a new batch is like those. Without
    --batch, each file of a folder is one batch.""",
    "sample_data/deliveries.csv --batch day --save baseline.json",
    [FOLLOWED, IGNORE],
    optional_table="data",
    without=(*ROW_OPTIONS, "alpha", "seed", "fail_if", "min_effect", "plot"),
    settings=[HistorySettings, ExtendSettings, RuleSettings],
    place_in_help=10,
    watches_changes=True,
    check_typed=_require_a_file,
)
