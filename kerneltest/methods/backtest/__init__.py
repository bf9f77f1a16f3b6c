"""The `backtest` command, which tests each batch of a table against a baseline of the batches before it."""

from dataclasses import dataclass

from kerneltest.commands import IGNORE, Command
from kerneltest.methods.baseline import FOLLOWED, ROW_OPTIONS, HistorySettings, RuleSettings
from kerneltest.methods.drift import SubtestSettings
from kerneltest.settings import Settings, option
from kerneltest.support import values


@dataclass(frozen=True)
class ReplaySettings(Settings):
    inject: bool = option(False, values.flag, "", "Also damage some batches, and count the catches.")


COMMAND = Command(
    "backtest",
    """What would a baseline have said of these batches?

    Judges each batch by the ones before it. With --inject, also shows which faults it would catch.""",
    "sample_data/deliveries.csv --batch day",
    [FOLLOWED, IGNORE],
    without=(*ROW_OPTIONS, "save"),
    settings=[HistorySettings, RuleSettings, ReplaySettings, SubtestSettings],
    place_in_help=9,
    watches_changes=True,
)
