"""The `scan` command, which finds the pairs of columns that are dependent."""

from dataclasses import dataclass

from kerneltest.commands import IGNORE, Command, Variable
from kerneltest.settings import Settings, option
from kerneltest.support import values


@dataclass(frozen=True)
class SelectionSettings(Settings):
    select: bool = option(
        False, values.flag, "", "Choose a small set of columns that carries what they tell about --y."
    )


COMMAND = Command(
    "scan",
    """Which pairs of columns are dependent?

    Ranks the pairs by effect, with --alpha as the false discovery rate.""",
    "sample_data/orders_reference.csv",
    [
        Variable("x", "The columns to pair up.  [default: all]", required=False),
        Variable("y", "Test each column against these only.", required=False),
        IGNORE,
        Variable("given", "Test each pair given these columns.", required=False),
    ],
    settings=[SelectionSettings],
    without=("save_model", "save"),
    place_in_help=6,
)
