"""Two samples: the MMD of each part of the tables, as one family of sub-tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import SOURCE, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Units
from kerneltest.data.units import UNITS, KeyRanges
from kerneltest.errors import InputError
from kerneltest.methods.drift.details import DriftDetails, DriftPicture, DriftSubtest, Schema, summaries, typical_rows
from kerneltest.methods.drift.effects import effects, table_samples
from kerneltest.methods.drift.extremes import find_extremes
from kerneltest.methods.drift.parts import SHARES, Part, annotated, fit_parts, table_label
from kerneltest.methods.outcome import conclude, describe_features, named, plotted_rows
from kerneltest.nulls.family import Family
from kerneltest.nulls.pvalues import SMALLEST_P, Decision
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings, SubtestSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each, measure

# A unit's sums are only a vector here, so many can be kept apart: about three years of days.
_MOST_CLUSTERS = 1024
# Extremes get this part of the level on top of the others' whole. Their bound is so far on the safe side that only
# tails as heavy as Pareto(1) spend any of it.
_EXTREMES_SHARE = 0.1


def _missing_counts(names: Sequence[str], rows: Rows) -> Array:
    return np.array([np.count_nonzero(rows[name].missing()) for name in names])


def _units_by_table(ranges: Sequence[KeyRanges], rows: Rows) -> Array:
    return np.where(rows[SOURCE].values, len(ranges[0].starts) + 1 + ranges[1](rows), ranges[0](rows))


def _units(pooled: Dataset, tables: Sequence[Dataset], clusters: bool) -> Units:
    """Each table is cut on its own, so that a small batch has as many stretches as a large reference."""
    keys = [np.unique(table.sample.key()) for table in tables]
    if clusters and len(np.intersect1d(keys[0], keys[1])):
        return KeyRanges.fit(pooled.sample, _MOST_CLUSTERS)
    kept = min(_MOST_CLUSTERS / max(map(len, keys)), 1)
    counts = [max(1, int(kept * len(own))) if clusters else UNITS // 2 for own in keys]
    return partial(_units_by_table, [KeyRanges.fit(table.sample, count) for table, count in zip(tables, counts)])


@dataclass(frozen=True)
class _Found:
    decision: Decision
    row: DriftSubtest
    # The strongest scale, for the settings.
    scale: dict[str, Any]
    # The witness at each table's sampled rows.
    witnesses: Sequence[Array] = ()


def _row(kind: str, pvalue: float, adjusted: float, effect: float, alpha: float) -> DriftSubtest:
    return DriftSubtest(kind=kind, pvalue=pvalue, pvalue_adjusted=adjusted, effect=effect, changed=adjusted <= alpha)


def _kernel_tests(
    pooled: Dataset, tables: Sequence[Dataset], parts: Sequence[Part], null: NullSettings
) -> list[_Found]:
    hypotheses = [
        Hypothesis(index, len(parts), {(*scale, 0): weight for scale, weight in part.weights.items()}, two_sample=True)
        for index, part in enumerate(parts)
    ]
    encode = partial(encode_each, [*parts, partial(table_label, tables[1].n / pooled.n)])
    tests = measure(pooled, encode, hypotheses, null, _units(pooled, tables, null.rows == "clusters"))
    kinds = [part.kind for part in parts]
    family = Family(tests, null, [SHARES[kind] / kinds.count(kind) for kind in kinds])
    samples, (best, scale) = (
        [table_samples(part, pooled, tables) for part in parts],
        family.locate(family.decision.scale),
    )
    figures = zip(family.pvalues(), family.adjusted, effects(parts, tests, samples, tables))
    found = []
    for index, (part, test, own, (pvalue, adjusted, effect)) in enumerate(zip(parts, tests, samples, figures)):
        row = _row(part.kind, pvalue, adjusted, effect, null.alpha)
        row.update({"column": part.column} if part.column else {})
        # Only the strongest stands for the family.
        decision = family.decision if index == best else replace(family.decision, pvalue=np.inf)
        described = part.encoder.scales[test.pairs[scale if index == best else 0][0]].describe()
        found.append(_Found(decision, row, described, [rows.rows(0) @ test.matrices[0][:, 0] for rows in own]))
    return found


def _extreme_values(tables: Sequence[Dataset], names: Sequence[str], null: NullSettings) -> Iterator[_Found]:
    numbers = [name for name in names if tables[0].sample[name].numeric]
    for name in numbers:
        share, shown = _EXTREMES_SHARE / len(numbers), tables[0].sample[name].shown
        if far := find_extremes(tables[0], tables[1], name, null.rows == "independent", null.alpha * share):
            decision = replace(far.decision, pvalue=min(far.decision.pvalue / share, 1)).agreeing(null.alpha)
            row = _row("extremes", far.decision.pvalue, decision.pvalue, far.effect, null.alpha)
            low, high = map(shown, tables[0].extremes[name])
            number = far.position - tables[0].n - tables[0].n_dropped + 1
            row["column"], row["reference"] = name, {"minimum": low, "maximum": high}
            row["current"] = {"count": far.count, "value": shown(far.value), "row": number}
            yield _Found(decision, row, {})


def _schema_changes(schema: Schema, alpha: float) -> Iterator[_Found]:
    """No chance can lose or retype a column."""
    changes = [
        *({"column": name, "reference": "present", "current": "absent"} for name in schema["lost"]),
        *schema["retyped"],
    ]
    for change in changes:
        row = _row("schema", SMALLEST_P, SMALLEST_P, 1.0, alpha)
        row["column"] = change["column"]
        row["reference"], row["current"] = {"type": change["reference"]}, {"type": change["current"]}
        yield _Found(Decision(SMALLEST_P, len(changes), 0.0, 0, "schema"), row, {})


def _saturated(tables: Sequence[Dataset], names: Sequence[str]) -> str:
    """Ranks can show no more than two ranges that lie apart. If that is not enough, nothing would have been."""
    for name in names:
        ranges = [table.extremes.get(name, (-np.inf, np.inf)) for table in tables]
        if ranges[0][1] < ranges[1][0] or ranges[1][1] < ranges[0][0]:
            gap = max(ranges[1][0] - ranges[0][1], ranges[0][0] - ranges[1][1])
            if gap > max(high - low for low, high in ranges):
                return (
                    f"the two tables' values of {name} lie wholly apart, yet the rows hold too few independent "
                    "stretches or clusters to rule out chance. Use a longer reference, or raise --alpha."
                )
    return ""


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
    kinds = {"joint", "schema", *(("values", "missing", "extremes") if method == "all" else ())} - set(
        choice.skip or ()
    )
    missing = np.array([table.sum(partial(_missing_counts, x), "Counting") / table.n for table in (data, current)])
    gaps = dict(zip(x, missing.T))
    gappy = [name for name in x if gaps[name].any()]
    tables = [table.changed(partial(annotated, source, gappy)) for source, table in enumerate((data, current))]
    pooled = replace(tables[0].followed_by(tables[1], null.seed), notes=data.notes)
    parts = fit_parts(pooled, x, gappy, kinds, features)
    found = _kernel_tests(pooled, tables, parts, null) if parts else []
    for row in (each.row for each in found if "column" in each.row):
        row["reference"], row["current"] = summaries([t.sample[row["column"]] for t in tables], gaps[row["column"]])
    found += _extreme_values(tables, x, null) if "extremes" in kinds else []
    found += _schema_changes(schema, null.alpha) if "schema" in kinds else []
    if not found and not (x and kinds - {"joint", "values"}):
        raise InputError("no sub-test is left for these columns. Leave out --skip or --ignore.")

    strongest = min(found, key=lambda each: each.decision.pvalue, default=None)
    decision = strongest.decision if strongest else Decision(1.0, 0.0, 0.0, 0, "none")
    decision = replace(decision, doubt=decision.doubt or (_saturated(tables, x) if "values" in kinds else ""))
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
        hypothesis=f"both tables have the same distribution of {named(x)}"
        if x
        else "both tables have the same columns",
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
