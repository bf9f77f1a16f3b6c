"""Two samples: the MMD of each part of the tables, as one family of sub-tests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.data.columns import SOURCE, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.moments import Units
from kerneltest.data.order import UNITS, KeyRanges
from kerneltest.errors import InputError
from kerneltest.features.encoder import Features
from kerneltest.methods.drift.details import DriftDetails, DriftPicture, DriftSubtest, Schema, summaries, typical_rows
from kerneltest.methods.drift.parts import SHARES, Part, annotated, fit_parts, table_label
from kerneltest.methods.outcome import conclude, describe_features, named, plotted_rows
from kerneltest.nulls.family import Family
from kerneltest.result import Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.statistics.covariance import CrossCovariance, Hypothesis, encode_each, measure

# A unit's sums are only a vector here, so many can be kept apart: about three years of days.
_MOST_CLUSTERS = 1024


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


def _table_samples(part: Part, pooled: Dataset, tables: Sequence[Dataset]) -> list[Features]:
    if not pooled.whole:
        return [part(table.sample) for table in tables]
    return [part(pooled.sample).take(pooled.sample[SOURCE].values == table) for table in (0, 1)]


def _effect(test: CrossCovariance, samples: Sequence[Features], sizes: Sequence[int]) -> float:
    """Normalised HSIC against the label, as if the tables were the same size."""
    effects = [0.0]
    for (scale, _), matrix in zip(test.pairs, test.matrices):
        gap = matrix[:, 0]
        covariances = [np.atleast_2d(np.cov(features.rows(scale), rowvar=False)) for features in samples]
        unbiased = gap @ gap - sum(np.trace(covariance) / size for covariance, size in zip(covariances, sizes))
        total = np.linalg.norm((covariances[0] + covariances[1]) / 2 + np.outer(gap, gap) / 4)
        effects.append(float(unbiased / (4 * total)) if test.x.trace(scale) > 0 and total > 0 else 0.0)
    return min(max(effects), 1.0)


def drift(
    data: Dataset,
    current: Dataset,
    x: Sequence[str],
    schema: Schema,
    *,
    method: str,
    features: FeatureSettings,
    null: NullSettings,
) -> Result[DriftDetails]:
    """Null: both tables come from one distribution. MMD (Gretton et al., 2012) as HSIC against the table's label."""
    missing = np.array([table.sum(partial(_missing_counts, x), "Counting") / table.n for table in (data, current)])
    gaps = dict(zip(x, missing.T))
    gappy = [name for name in x if gaps[name].any()]
    tables = [table.changed(partial(annotated, source, gappy)) for source, table in enumerate((data, current))]
    pooled = replace(tables[0].followed_by(tables[1], null.seed), notes=data.notes)
    parts = fit_parts(pooled, x, gappy, method, features)
    if not parts:
        raise InputError("the columns to compare hold no values.")
    hypotheses = [
        Hypothesis(index, len(parts), {(*scale, 0): weight for scale, weight in part.weights.items()}, two_sample=True)
        for index, part in enumerate(parts)
    ]
    encode = partial(encode_each, [*parts, partial(table_label, current.n / pooled.n)])
    tests = measure(pooled, encode, hypotheses, null, _units(pooled, tables, null.rows == "clusters"))
    kinds = [part.kind for part in parts]
    family = Family(tests, null, [SHARES[kind] / kinds.count(kind) for kind in kinds])

    samples, listed = [_table_samples(part, pooled, tables) for part in parts], []
    for part, test, own, (pvalue, adjusted) in zip(parts, tests, samples, family.pvalues()):
        effect, changed = _effect(test, own, (data.n, current.n)), adjusted <= null.alpha
        row = DriftSubtest(kind=part.kind, pvalue=pvalue, pvalue_adjusted=adjusted, effect=effect, changed=changed)
        if part.column:
            row["column"] = part.column
            row["reference"], row["current"] = summaries([t.sample[part.column] for t in tables], gaps[part.column])
        listed.append(row)
    ranked = sorted(range(len(parts)), key=lambda i: (not listed[i]["changed"], -listed[i]["effect"]))
    # Whole rows say more than one column, so the joint witness is preferred if it saw the change.
    top = 0 if listed[0]["changed"] else ranked[0]
    witnesses = [own.rows(0) @ tests[top].matrices[0][:, 0] for own in samples[top]]
    leading = list(dict.fromkeys([*(parts[i].column for i in ranked if parts[i].column), *x]))
    best, scale = family.locate(family.outcome.decision.scale)
    described = parts[best].encoder.scales[tests[best].pairs[scale][0]].describe()
    plotted = [table.sample.take(plotted_rows(len(table.sample))) for table in tables]
    return conclude(
        "drift",
        pooled,
        family.outcome,
        method=method,
        hypothesis=f"both tables have the same distribution of {named(x)}",
        effect=max(row["effect"] for row in listed),
        settings={
            **describe_features(features, [described]),
            "strongest": {"kind": parts[best].kind, "column": parts[best].column, **described},
            "kinds": {name: pooled.sample[name].kind for name in x},
        },
        details=DriftDetails(
            n_reference=data.n,
            n_current=current.n,
            subtests=[listed[index] for index in ranked],
            over_represented=typical_rows(tables[1].sample, witnesses[1], leading, data.n + data.n_dropped),
            under_represented=typical_rows(tables[0].sample, -witnesses[0], leading, 0),
            **schema,
        ),
        picture=DriftPicture([[rows[name] for rows in plotted] for name in leading[:3]]),
    )
