"""The plots of `indep`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import Array, Column
from kerneltest.methods.indep.details import WitnessPicture
from kerneltest.report.blocks import Panel
from kerneltest.report.plots.axes import (
    BLUE,
    GREY,
    RED,
    correlation,
    data_panel,
    null_panel,
    positions,
    scatter,
)
from kerneltest.result import Result


def _most_related(columns: Sequence[Column], witness: Array) -> Column:
    """Return the column along which the witness function is smoothest."""

    def roughness(column: Column) -> float:
        return np.mean(np.diff(witness[np.argsort(positions(column), kind="stable")]) ** 2)

    return min(columns, key=roughness)


def _draw_lags(result: Result, axes: Any) -> None:
    lags = result.details["lags"]
    colours = [RED if each["pvalue"] <= result.alpha else GREY for each in lags]
    axes.bar([each["lag"] for each in lags], [each["effect"] for each in lags], color=colours)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="rows by which x comes earlier", ylabel="effect")


def panels(result: Result, picture: WitnessPicture) -> Iterator[Panel]:
    """Yield a row of panels for each pair of witnesses f(x) and g(y), the functions that covary most.

    The plot of the data leads the first row, and that of the null distribution leads the second.
    """
    if len(result.details.get("lags", ())) > 1:
        yield Panel("The effect at each lag, in red where it is a finding", partial(_draw_lags, result), wide=True)
    x, y = _most_related(picture.x, picture.f[:, 0]), _most_related(picture.y, picture.g[:, 0])
    leading = (data_panel(x, y), null_panel(result))
    for number, (first, f_values, g_values) in enumerate(zip(leading, picture.f.T, picture.g.T), 1):
        f, g = (f"f{number}(x)", f_values), (f"g{number}(y)", g_values)
        yield first
        for column, witness in ((x, f), (y, g)):
            draw = partial(scatter, x=column, y=witness, colour=BLUE)
            yield Panel(f"Witness {number} of {column.name}", draw, technical=True)
        title = f"Their correlation: {correlation(f_values, g_values):.2f}"
        yield Panel(title, partial(scatter, x=f, y=g, colour=RED), technical=True)
    if min(picture.f.shape[1], picture.g.shape[1]) < 2:
        yield null_panel(result)
