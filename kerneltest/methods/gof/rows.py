"""The rows that a model is fitted on, and how much they tell."""

from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.streams import row_uniforms
from kerneltest.data.units import UNITS, KeyRanges
from kerneltest.models.base import Model
from kerneltest.settings import NullSettings

# A fit holds its rows in memory. What is left of its error on so many is projected out of the others' sums.
_FITTED_ROWS, _FITTED_CELLS = 1_000_000, 6_000_000
# A series is cut into so many stretches to see what its memory costs.
_STRETCHES = 24


def _chosen(share: float, seed: int, rows: Rows) -> Array:
    return row_uniforms(rows.position, seed, "fitted rows") < share


def fitted_rows(data: Dataset, seed: int) -> Rows:
    """Every row, up to a million."""
    share = min(_FITTED_ROWS, max(_FITTED_CELLS // len(data.sample.columns), 30_000)) / data.n
    return data.collect() if share >= 1 else data.where(partial(_chosen, share, seed)).collect()


def rows_behind(model: Model, effective_rows: float) -> float:
    """Those that its parameters were estimated from: a saved fit's, this table's, or no end of them if it is fixed."""
    return model.estimation.rows if model.estimation else effective_rows if model.free else np.inf


def unit_sums(values: Array, rows: Rows, null: NullSettings) -> tuple[Array, Array]:
    """Of rows by values, and the rows' count, in each cluster or long stretch."""
    unit = KeyRanges.fit(rows, _STRETCHES if null.rows == "series" else UNITS)(rows)
    return np.column_stack([np.bincount(unit, column) for column in values.T]), np.bincount(unit)


def design_effect(values: Array, rows: Rows, null: NullSettings) -> float:
    """How many times more the values' mean varies than it would over independent rows."""
    if null.rows == "independent":
        return 1.0
    centred = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
    sums, counts = unit_sums(centred, rows, null)
    return max(
        float(np.mean(np.sum(sums**2, axis=0))) / len(values) / max(1 - counts @ counts / len(values) ** 2, 0.1), 1.0
    )
