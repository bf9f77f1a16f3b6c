"""Each kind of sub-test that `drift` runs, with its line in the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.data.columns import SOURCE, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Units
from kerneltest.data.units import UNITS, KeyRanges
from kerneltest.methods.drift.details import DriftSubtest, Schema
from kerneltest.methods.drift.effects import effects, table_samples
from kerneltest.methods.drift.extremes import find_extremes
from kerneltest.methods.drift.parts import SHARES, Part, table_label
from kerneltest.nulls.family import Family
from kerneltest.nulls.pvalues import SMALLEST_P, Decision
from kerneltest.settings import NullSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each, measure

# A unit's sums are only a vector here, so many can be kept apart: about three years of days.
_MOST_CLUSTERS = 1024
# Extremes get this part of the level on top of the others' whole. Their bound is so far on the safe side that only
# tails as heavy as Pareto(1) spend any of it.
_EXTREMES_SHARE = 0.1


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
class Found:
    decision: Decision
    row: DriftSubtest
    # The strongest scale, for the settings.
    scale: dict[str, Any]
    # The witness at each table's sampled rows.
    witnesses: Sequence[Array] = ()


def _row(kind: str, pvalue: float, adjusted: float, effect: float, alpha: float) -> DriftSubtest:
    return DriftSubtest(kind=kind, pvalue=pvalue, pvalue_adjusted=adjusted, effect=effect, changed=adjusted <= alpha)


def kernel_tests(pooled: Dataset, tables: Sequence[Dataset], parts: Sequence[Part], null: NullSettings) -> list[Found]:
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
        found.append(Found(decision, row, described, [rows.rows(0) @ test.matrices[0][:, 0] for rows in own]))
    return found


def extreme_values(tables: Sequence[Dataset], names: Sequence[str], null: NullSettings) -> Iterator[Found]:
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
            yield Found(decision, row, {})


def schema_changes(schema: Schema, alpha: float) -> Iterator[Found]:
    """No chance can lose or retype a column."""
    changes = [
        *({"column": name, "reference": "present", "current": "absent"} for name in schema["lost"]),
        *schema["retyped"],
    ]
    for change in changes:
        row = _row("schema", SMALLEST_P, SMALLEST_P, 1.0, alpha)
        row["column"] = change["column"]
        row["reference"], row["current"] = {"type": change["reference"]}, {"type": change["current"]}
        yield Found(Decision(SMALLEST_P, len(changes), 0.0, 0, "schema"), row, {})


def saturated(tables: Sequence[Dataset], names: Sequence[str]) -> str:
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
