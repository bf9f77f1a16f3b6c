"""The `fit` command, which ranks models of one column: its variable, options and help."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kerneltest.commands import Command, Variable
from kerneltest.settings import FeatureSettings, Settings, option


@dataclass(frozen=True)
class CandidateSettings(Settings):
    """The option that lists the models to rank."""

    model: Sequence[Any] | None = option(
        None,
        lambda specs: list(specs) if isinstance(specs, list | tuple) else [specs],
        "SPEC",
        "A model to rank, as for gof. Repeat it for each.  [default: every family that suits the column]",
        repeated=True,
    )


COMMAND = Command(
    "fit",
    """Which model fits this column best?

    Ranks models by AIC, tests each one's fit, and says which are really worse than the best.""",
    "sample_data/waits.csv --x minutes",
    [Variable("x", "The column.")],
    without=("save", "period", "lag", "fail_if", "min_effect", "null", *FeatureSettings.options()),
    settings=[CandidateSettings],
    place_in_help=5,
)
