"""`fsic`: where two variables depend on each other."""

from dataclasses import dataclass

from kerneltest.commands import Command, X, Y
from kerneltest.settings import FRACTION, Settings, option
from kerneltest.support import values


@dataclass(frozen=True)
class LocationSettings(Settings):
    """The options for the test locations, the points (x, y) near which `fsic` looks for dependence."""

    locations: int = option(10, values.whole(1, 50), "J", "Number of test locations.")
    train_fraction: float = option(0.5, FRACTION, "F", "Share of rows that train the locations.")
    no_optimize: bool = option(
        False, values.flag, "", "Use random locations and median bandwidths, and test on all rows."
    )

    def __post_init__(self) -> None:
        if self.no_optimize:
            self.refuse("with --no-optimize", "train_fraction")


COMMAND = Command(
    "fsic",
    """Where do two groups of columns depend on each other?

    Learns a few informative locations on part of the rows, and tests them on the rest.""",
    "sample_data/sinusoid.csv --x x --y y",
    [X, Y],
    without=("save_model", "save", "lag", "kernel", "bandwidth", "exact", "features", "rank"),
    settings=[LocationSettings],
    place_in_help=2,
)
