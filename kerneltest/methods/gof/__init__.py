"""The `gof` command, which tests goodness of fit: its variables, options and help."""

from collections.abc import Mapping
from dataclasses import dataclass

from kerneltest.commands import Command, Variable
from kerneltest.settings import Settings, option
from kerneltest.support import values

_BOUNDS = values.per_column("COL=LOW:HIGH with LOW below HIGH; leave an open end empty", values.interval)


@dataclass(frozen=True)
class ModelSettings(Settings):
    """The options that say which model is tested."""

    model: str | None = option(
        None, lambda spec: spec, "SPEC", "A family, scipy:NAME, FILE.json, or FILE.py:function for a score."
    )
    log_density: bool = option(False, values.flag, "", "The --model function returns the log density, not the score.")
    bounds: Mapping[str, tuple[float, float]] | None = option(
        None,
        _BOUNDS,
        "COL=LOW:HIGH",
        "The support, for --score or a Python model. Leave an open end empty.",
        repeated=True,
    )


COMMAND = Command(
    "gof",
    """Do these columns follow a model?

    Families: normal, t, logistic, laplace, gumbel, gev, uniform, gmm(k=2), lognormal, exponential, gamma, weibull,
    pareto, beta, poisson, negbinom, binomial, geometric, categorical(a=0.3,b=0.7), and scipy:NAME.

    Parameters that you give are fixed, as in "t(df=5)", or come from a column, as in "normal(mean=@forecast)".
    The others are fitted.""",
    "sample_data/waits.csv --x minutes --model gamma",
    [
        Variable("x", "The columns that the model describes."),
        Variable("score", "Columns that hold the gradient of the log density.", required=False),
        Variable("given", "Also ask whether the errors depend on these columns.", required=False),
    ],
    methods=("auto", "ksd", "mmd"),
    takes_chains=True,
    without=("save", "period", "lag", "text_kernel", "features"),
    defaults={"kernel": "imq", "scale": "standard"},
    settings=[ModelSettings],
    place_in_help=4,
)
