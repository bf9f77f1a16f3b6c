"""Two samples: MMD on the columns jointly, on each column, and on missingness, as one test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kerneltest.core.columns import CATEGORY, SOURCE, Array, Column, Rows
from kerneltest.core.dataset import Dataset
from kerneltest.core.pairing import Pairing, measure
from kerneltest.core.serial import plainly_serial
from kerneltest.core.sums import Problem
from kerneltest.core.views import CURVE, TREND, Role, Side, Variable, fit_variable, view_sets
from kerneltest.errors import InputError
from kerneltest.methods.indep import Sides, plotted_rows
from kerneltest.methods.outcome import conclude, feature_settings, named, settle
from kerneltest.methods.two_sample import Combined, table_units
from kerneltest.options import Options
from kerneltest.result import Result

_JOINT_SCALES: dict[tuple[Role, ...], float] = {(1,): 4, (CURVE,): 3, (1 / 2,): 2, (1 / 4,): 1}
_COLUMN_SCALES: dict[tuple[Role, ...], float] = {
    (1,): 2,
    (TREND,): 2,
    (CURVE,): 2,
    (1 / 4,): 1,
    (1 / 16,): 0.5,
}
# With many columns, the narrow scales would cost most of the time for a sliver of the level.
_MANY_COLUMNS = 50
_LEAN_SCALES: dict[tuple[Role, ...], float] = {(1,): 1, (TREND,): 1, (CURVE,): 1}
# Shares of the level.
_SHARES = {"joint": 0.35, "values": 0.5, "missing": 0.15}
_GAP = "\0missing "
_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 6


@dataclass(frozen=True)
class _Label:
    """The table that a row is from, scaled so that its covariance with a feature is the difference in means."""

    current_share: float

    def __call__(self, rows: Rows) -> Side:
        contrast = np.array([[-1 / (1 - self.current_share)], [1 / self.current_share]])
        return Side([contrast], rows[SOURCE].values)


@dataclass(frozen=True)
class _WhenPresent:
    """A column's features with missing rows at the mean, so that gaps count as missingness alone."""

    variable: Variable
    name: str
    means: list[Array]

    @classmethod
    def fit(cls, variable: Variable, name: str, sample: Rows) -> "_WhenPresent":
        side, missing = variable(sample), sample[name].missing()
        means = [side.rows(view)[~missing].mean(axis=0) for view in range(len(side.views))]
        return cls(variable, name, means)

    def __call__(self, rows: Rows) -> Side:
        side, missing = self.variable(rows), rows[self.name].missing()
        if side.codes is None:
            return Side([np.where(missing[:, None], 0, view - mean) for view, mean in zip(side.views, self.means)])
        views = [np.vstack([view - mean, np.zeros(len(mean))]) for view, mean in zip(side.views, self.means)]
        return Side(views, np.where(missing, len(side.views[0]), side.codes))


@dataclass(frozen=True)
class _Subtest:
    kind: str
    column: str
    variable: Variable
    encode: Variable | _WhenPresent
    scales: dict[tuple[int, ...], float]


def _annotated(source: int, gappy: Sequence[str], rows: Rows) -> Rows:
    gaps = {_GAP + n: Column(_GAP + n, CATEGORY, rows[n].missing().astype(np.int8), ("", "missing")) for n in gappy}
    label = Column(SOURCE, CATEGORY, np.full(len(rows), source, np.int8), ("reference", "current"))
    return Rows(rows.columns | gaps | {SOURCE: label}, rows.position)


def _missing_counts(names: Sequence[str], rows: Rows) -> Array:
    return np.array([np.count_nonzero(rows[name].missing()) for name in names])


def _subtests(data: Dataset, names: Sequence[str], gappy: Sequence[str], options: Options) -> list[_Subtest]:
    def subtest(kind: str, column: str, columns: list[str], scales: dict[tuple[Role, ...], float]) -> _Subtest:
        variable = fit_variable(data, columns, options, [roles[0] for roles in scales], binned=data.n > 5000)
        masked = kind == "values" and column in gappy
        encode = _WhenPresent.fit(variable, column, data.sample) if masked else variable
        return _Subtest(kind, column, variable, encode, view_sets([variable], scales))

    found = []
    if options.method == "joint" or len(names) > 1:
        scales = _JOINT_SCALES if len(names) > 1 else _COLUMN_SCALES
        found.append(subtest("joint", "", [*names, *(_GAP + name for name in gappy)], scales))
    if options.method == "all":
        scales = _COLUMN_SCALES if len(names) <= _MANY_COLUMNS else _LEAN_SCALES
        found += [subtest("values", n, [n], scales) for n in names if not data.sample[n].missing().all()]
        found += [subtest("missing", name, [_GAP + name], {(1,): 1}) for name in gappy]
    return found


def _looks_serial(side: Side, source: Array) -> bool:
    """Inside the tables, since a real change between them is a step along the joined rows."""
    features = Side([side.views[0][:, :8]], side.codes).rows(0).astype(float)
    for table in np.unique(source):
        features[source == table] -= features[source == table].mean(axis=0)
    return plainly_serial(features, alone=True)


def _effect(pairing: Pairing, samples: Sequence[Side], sizes: Sequence[int]) -> float:
    """Normalised HSIC against the label, as if the tables were the same size."""
    effects = [0.0]
    for (view, _), cross in zip(pairing.pairs, pairing.cross):
        gap = cross[:, 0]
        covariances = [np.atleast_2d(np.cov(side.rows(view), rowvar=False)) for side in samples]
        unbiased = gap @ gap - sum(np.trace(covariance) / size for covariance, size in zip(covariances, sizes))
        total = np.linalg.norm((covariances[0] + covariances[1]) / 2 + np.outer(gap, gap) / 4)
        effects.append(float(unbiased / (4 * total)) if pairing.x.trace(view) > 0 and total > 0 else 0.0)
    return min(max(effects), 1.0)


def _table_samples(subtest: _Subtest, pooled: Dataset, tables: Sequence[Dataset]) -> list[Side]:
    if not pooled.whole:
        return [subtest.encode(table.sample) for table in tables]
    side, source = subtest.encode(pooled.sample), pooled.sample[SOURCE].values
    return [Side([side.rows(view)[source == table] for view in range(len(side.views))]) for table in (0, 1)]


def _summary(column: Column, missing: float) -> dict[str, Any]:
    present = column.values[~column.missing()]
    summary: dict[str, Any] = {"missing": missing}
    if len(present) and column.numeric:
        quartiles = np.quantile(present, [0.25, 0.5, 0.75])
        summary |= dict(zip(("lower_quartile", "median", "upper_quartile"), map(column.shown, quartiles)))
    return summary


def _label_shares(columns: Sequence[Column]) -> list[dict[str, Any]]:
    """For a category, the label whose share moved most."""
    if columns[0].kind != CATEGORY or not columns[1].labels:
        return [{}, {}]
    counts = [np.bincount(c.values[c.values >= 0], minlength=len(columns[1].labels)) for c in columns]
    shares = [count / max(count.sum(), 1) for count in counts]
    moved = int(np.argmax(np.abs(shares[1] - shares[0])))
    return [{"label": columns[1].labels[moved], "share": share[moved]} for share in shares]


def _extreme_rows(rows: Rows, witness: Array, names: Sequence[str], offset: int) -> list[dict[str, Any]]:
    return [
        {
            "row": rows.position[index] - offset + 1,
            "witness": witness[index],
            "values": {name: rows[name].shown(rows[name].values[index]) for name in names},
        }
        for index in np.argsort(-witness, kind="stable")[:_SHOWN_ROWS]
    ]


def drift(
    reference: Dataset,
    current: Dataset,
    names: Sequence[str],
    schema: dict[str, Any],
    notes: Sequence[str],
    options: Options,
) -> Result:
    """Null: both tables come from one distribution. MMD (Gretton et al., 2012) as HSIC against the table's label."""
    missing = [table.sum(partial(_missing_counts, names), "Counting") / table.n for table in (reference, current)]
    gappy = [name for name, share in zip(names, missing[0] + missing[1]) if share]
    tables = [table.changed(partial(_annotated, source, gappy)) for source, table in enumerate((reference, current))]
    pooled = replace(tables[0].followed_by(tables[1], options.seed), notes=list(notes))
    subtests = _subtests(pooled, names, gappy, options)
    if not subtests:
        raise InputError("the columns to compare hold no values.")
    kinds = [subtest.kind for subtest in subtests]
    shares = np.array([_SHARES[kind] / kinds.count(kind) for kind in kinds])

    label = len(subtests)
    problems = [
        Problem(index, label, [(view, 0) for (view,) in subtest.scales], np.array(list(subtest.scales.values())))
        for index, subtest in enumerate(subtests)
    ]
    source = pooled.sample[SOURCE].values
    serial = options.row_mode == "auto" and any(_looks_serial(s.encode(pooled.sample), source) for s in subtests)
    encode = Sides([*(subtest.encode for subtest in subtests), _Label(current.n / pooled.n)])
    units = table_units(pooled, tables, serial, options)
    measured = measure(pooled, encode, problems, options, units, [serial] * label)
    pairings = [replace(pairing, labelled=True) for pairing in measured]
    combined = Combined(pairings, shares / shares.sum(), pooled.whole, options)
    outcome = settle(combined.decide, serial, options)

    # Under `auto`, the ranking follows whichever null found the change.
    pvalues = combined.subtest_pvalues(min(outcome.both, key=outcome.both.__getitem__, default=outcome.mode))
    samples = [_table_samples(subtest, pooled, tables) for subtest in subtests]
    effects = [_effect(pairing, own, (reference.n, current.n)) for pairing, own in zip(pairings, samples)]
    ranked = sorted(range(label), key=lambda i: (pvalues[i][1] > options.alpha, -effects[i]))
    listed = []
    for index in ranked:
        subtest, (pvalue, adjusted) = subtests[index], pvalues[index]
        row = {"kind": subtest.kind, "pvalue": pvalue, "pvalue_adjusted": adjusted, "effect": effects[index]}
        if subtest.column:
            columns = [table.sample[subtest.column] for table in tables]
            for key, column, gaps, extra in zip(("reference", "current"), columns, missing, _label_shares(columns)):
                row[key] = _summary(column, gaps[names.index(subtest.column)]) | extra
            row["column"] = subtest.column
        listed.append(row | {"changed": adjusted <= options.alpha})

    # Whole rows say more than one column, so the joint witness is preferred if it saw the change.
    top = 0 if pvalues[0][1] <= options.alpha else ranked[0]
    witnesses = [side.rows(0) @ pairings[top].cross[0][:, 0] for side in samples[top]]
    leading = list(dict.fromkeys([*(subtests[i].column for i in ranked if subtests[i].column), *names]))
    offset = reference.n + reference.n_dropped
    details = {
        "n_reference": reference.n,
        "n_current": current.n,
        "subtests": listed,
        "over_represented": _extreme_rows(tables[1].sample, witnesses[1], leading[:_SHOWN_COLUMNS], offset),
        "under_represented": _extreme_rows(tables[0].sample, -witnesses[0], leading[:_SHOWN_COLUMNS], 0),
        **schema,
    }
    strongest, view = combined.locate(outcome.decision.scale)
    described = subtests[strongest].variable.views[view].describe()
    plotted = [table.sample.take(plotted_rows(len(table.sample))) for table in tables] if options.plot else []
    return conclude(
        pooled,
        options,
        outcome,
        method=options.method,
        hypothesis=f"both tables have the same distribution of {named(names)}",
        effect=max(effects),
        settings={
            **feature_settings(options, [described]),
            "strongest": {
                "kind": subtests[strongest].kind,
                "column": subtests[strongest].column,
                **described,
            },
            "kinds": {name: pooled.sample[name].kind for name in names},
        },
        details=details,
        picture={"columns": [[rows[name] for rows in plotted] for name in leading[:3]]} if plotted else None,
    )
