"""Two samples: the MMD of each part of the tables, their extremes and their schema, as one test."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.data.columns import Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.errors import InputError
from kerneltest.methods.drift.details import DriftDetails, DriftPicture, Schema, summaries, typical_rows
from kerneltest.methods.drift.parts import annotated, fit_parts
from kerneltest.methods.drift.subtests import extreme_values, kernel_tests, saturated, schema_changes
from kerneltest.methods.outcome import conclude, describe_features, named, plotted_rows
from kerneltest.nulls.pvalues import Decision
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings, SubtestSettings

_KINDS = {"all": ("joint", "values", "missing", "extremes", "schema"), "joint": ("joint", "schema")}


def _missing_counts(names: Sequence[str], rows: Rows) -> Array:
    return np.array([np.count_nonzero(rows[name].missing()) for name in names])


def drift(
    data: Dataset,
    current: Dataset,
    x: Sequence[str],
    schema: Schema,
    *,
    method: str,
    choice: SubtestSettings,
    features: FeatureSettings,
    null: NullSettings,
) -> Result[DriftDetails]:
    """Null: both tables come from one distribution. MMD (Gretton et al., 2012) as HSIC against the table's label."""
    kinds = set(_KINDS[method]) - set(choice.skip or ())
    missing = np.array([table.sum(partial(_missing_counts, x), "Counting") / table.n for table in (data, current)])
    gaps = dict(zip(x, missing.T))
    gappy = [name for name in x if gaps[name].any()]
    tables = [table.changed(partial(annotated, source, gappy)) for source, table in enumerate((data, current))]
    pooled = replace(tables[0].followed_by(tables[1], null.seed), notes=data.notes)
    parts = fit_parts(pooled, x, gappy, kinds, features, null.rows == "clusters")
    found = kernel_tests(pooled, tables, parts, null) if parts else []
    for row in (each.row for each in found if "column" in each.row):
        row["reference"], row["current"] = summaries([t.sample[row["column"]] for t in tables], gaps[row["column"]])
    found += extreme_values(tables, x, null) if "extremes" in kinds else []
    found += schema_changes(schema, null.alpha) if "schema" in kinds else []
    if not found and not (x and kinds & {"missing", "extremes"}) and kinds != {"schema"}:
        raise InputError("no sub-test is left for these columns. Leave out --skip or --ignore.")

    strongest = min(found, key=lambda each: each.decision.pvalue, default=None)
    decision = strongest.decision if strongest else Decision(1.0, 0.0, 0.0, 0, "none")
    doubts = [*(each.decision.doubt for each in found), saturated(tables, x) if "values" in kinds else ""]
    decision = replace(decision, doubt=next(filter(None, doubts), ""))
    ranked = sorted(found, key=lambda each: (not each.row["changed"], -each.row["effect"]))
    # The effect belongs to what changed. With no change, a value far out in a heavy tail is not an effect.
    sized = [each for each in found if each.row["changed"]] or found[: len(parts)]
    # Whole rows say more than one column, so the joint witness is preferred if it saw the change.
    seen = [each for each in (*found[:1], *ranked) if each.witnesses and each.row["changed"]] or found[: len(parts)]
    witnesses = seen[0].witnesses if seen else [np.empty(0)] * 2
    leading = list(dict.fromkeys([*(each.row["column"] for each in ranked if each.row.get("column") in gaps), *x]))
    plotted = [table.sample.take(plotted_rows(len(table.sample))) for table in tables]
    settings = describe_features(features, [each.scale for each in found if each.scale and each.decision.pvalue <= 1])
    if strongest:
        settings["strongest"] = {
            "kind": strongest.row["kind"],
            "column": strongest.row.get("column", ""),
            **strongest.scale,
        }
    return conclude(
        "drift",
        pooled,
        decision,
        null,
        method=method,
        hypothesis="both tables have the same " + (f"distribution of {named(x)}" if x else "columns"),
        effect=max((each.row["effect"] for each in sized), default=0.0),
        settings=settings | {"kinds": {name: pooled.sample[name].kind for name in x}},
        details=DriftDetails(
            n_reference=data.n,
            n_current=current.n,
            subtests=[each.row for each in ranked],
            over_represented=typical_rows(tables[1].sample, witnesses[1], leading, data.n + data.n_dropped),
            under_represented=typical_rows(tables[0].sample, -witnesses[0], leading, 0),
            **schema,
        ),
        picture=DriftPicture([[rows[name] for rows in plotted] for name in leading[:3]]),
    )
