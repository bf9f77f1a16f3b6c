"""`drift --given`: the comparison of two tables, allowing for a changed mix of some conditioning columns.

Each sub-test is a test of conditional independence between some columns and the label that says which table a row is
from. The label's regression also estimates the conditioners' density ratio, current over reference.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from kerneltest.data.columns import CATEGORY, SOURCE, Array, Column, Rows
from kerneltest.data.dataset import MIN_ROWS, Dataset
from kerneltest.data.streams import row_uniforms
from kerneltest.data.units import UNITS
from kerneltest.designs.base import Design
from kerneltest.inference.evidence import Amended, no_evidence
from kerneltest.methods.drift.details import TABLES, Description, gap_name
from kerneltest.methods.drift.found import Branch, Found
from kerneltest.methods.drift.parts import Subject, level_shares
from kerneltest.regression.conditional import FEWEST_ROWS, ConditionalMeasurement, VariablePairs, measure_given
from kerneltest.result import Inconclusive
from kerneltest.settings import FeatureSettings, NullSettings

# This many variables are regressed at a time. At 20,000 rows, their features take about 400 MB.
_AT_A_TIME = 25
# A current row has no counterpart in the reference if its density ratio is above this.
_NO_COUNTERPART = 20
# If more than this share of the current rows have no counterpart, the result gets a note.
_NOTED_SHARE = 0.02
# If more than this share have none, that is a reason for an inconclusive verdict.
_INCONCLUSIVE_SHARE = 0.5


def _random_units(seed: int, rows: Rows) -> Array:
    """Deal independent rows out to the resampling units, so that a small table has about as many as a large one.

    Dealing them in turn would spread a sorted column so evenly that the units hid its variance, so it is random.
    """
    return (UNITS * row_uniforms(rows.position, seed, "units", 1)).astype(int)


def _filled(fills: Mapping[str, float], rows: Rows) -> Rows:
    columns = {
        name: replace(rows[name], values=np.where(rows[name].missing(), fill, rows[name].values))
        for name, fill in fills.items()
    }
    return Rows(rows.columns | columns, rows.position)


def _with_gaps_as_levels(pooled: Dataset, given: Sequence[str]) -> tuple[Callable[[Rows], Rows], list[str]]:
    """Return a function that fills the conditioners' missing numbers, and the conditioners with their flags added.

    A missing number becomes the column's minimum, and the missingness flag tells it from a real one.
    """
    gappy = [name for name in given if gap_name(name) in pooled.sample.columns]
    fills = {name: pooled.extremes.get(name, (0.0,))[0] for name in gappy if pooled.sample[name].numeric}
    return partial(_filled, fills), [*given, *map(gap_name, gappy)]


def _present(name: str, rows: Rows) -> Array:
    return ~rows[name].missing()


def _groups(pooled: Dataset, wanted: Sequence[Subject]) -> Iterator[tuple[str, list[int]]]:
    """Yield the indices of sub-tests that use the same rows, each group after the column that selects those rows.

    A column with missing values is compared alone, where it has values. Groups that use every row come first, with "".
    A large table's pairs have groups of their own, as they are known only for its sample.
    """
    gappy = [
        index
        for index, subject in enumerate(wanted)
        if subject.kind == "values" and gap_name(subject.column) in pooled.sample.columns
    ]
    pairs = [index for index, subject in enumerate(wanted) if subject.kind == "pair" and not pooled.whole]
    for others in ([index for index in range(len(wanted)) if index not in {*gappy, *pairs}], pairs):
        yield from (("", others[start : start + _AT_A_TIME]) for start in range(0, len(others), _AT_A_TIME))
    yield from ((wanted[index].column, [index]) for index in gappy)


def _label_step(attempt: ConditionalMeasurement) -> float:
    """Return the value of the table label's one feature in the current table, less that in the reference."""
    both = Rows({SOURCE: Column(SOURCE, CATEGORY, np.arange(2), TABLES)}, np.arange(2))
    return float(np.diff(attempt.encoders[1](both).rows(0)[:, 0])[0])


def _check_overlap(pooled: Dataset, density_ratios: Array) -> Inconclusive | None:
    """Return a reason for an inconclusive verdict if most current rows have no counterpart, or note a smaller share."""
    share = np.mean(density_ratios > _NO_COUNTERPART)
    if share > _INCONCLUSIVE_SHARE:
        return Inconclusive(
            f"{share:.0%} of the current rows have --given values that the reference lacks. Use fewer such columns."
        )
    if share > _NOTED_SHARE:
        pooled.notes.append(f"{share:.0%} of the current rows have --given values that the reference all but lacks.")
    return None


def _zero_padded(mask: Array, values: Array) -> Array:
    """Return an array that has the values where the mask is true, and 0 elsewhere."""
    padded = np.zeros(len(mask))
    padded[mask] = values
    return padded


def tests_given(
    pooled: Dataset,
    tables: Sequence[Dataset],
    wanted: Sequence[Subject],
    given: Sequence[str],
    features: FeatureSettings,
    design: Design,
    null: NullSettings,
) -> tuple[Branch, Sequence[Array]]:
    """Return the wanted sub-tests, joined by Bonferroni's bound, and the density ratio at each table's sampled rows."""
    fill, conditioners = _with_gaps_as_levels(pooled, given)
    filled = pooled.changed(fill)
    samples = [fill(table.sample) for table in tables]
    current_share = tables[1].n / pooled.n
    units = partial(_random_units, null.seed) if design.exchangeable else design.table_units(pooled, tables)
    shares = level_shares([subject.kind for subject in wanted])
    found: dict[int, Found] = {}
    density_ratios: list[Array] = []
    why_inconclusive = None
    for column, indices in _groups(filled, wanted):
        # The table's label is the last variable, and every other is tested against it.
        variables = [*(wanted[index].columns for index in indices), [SOURCE]]
        data = filled.sampled() if wanted[indices[0]].kind == "pair" else filled
        data = data.with_only([*chain(*variables), *conditioners])
        data = data.where(partial(_present, column)) if column else data
        masks = [_present(column, rows) if column else np.ones(len(rows), bool) for rows in samples]
        if column and (len(data.sample) < FEWEST_ROWS or not all(mask.any() for mask in masks)):
            found[indices[0]] = Found("values", no_evidence(), 0.0, Description(column=column))
            continue
        questions = VariablePairs(variables, [(variable, len(indices)) for variable in range(len(indices))], units)
        least_strict = null.part(shares[indices].max())
        attempts = measure_given(data, questions, conditioners, features, design, least_strict)
        residuals = [attempts[0].encode(rows.take(mask)) for rows, mask in zip(samples, masks)]
        step = _label_step(attempts[0])
        # In each table, these are the 0/1 label less the fitted probability that the row is current.
        label_residuals = [by_variable[-1].rows(0)[:, 0].astype(float) / step for by_variable in residuals]
        # The overlap is 1 for tables of the same size and mix, and 0 if the conditioners tell them apart.
        mean_squares = [np.mean(residual**2) for residual in label_residuals]
        overlap = 4 * np.average(mean_squares, weights=[1 - current_share, current_share])
        for variable, (index, attempt) in enumerate(zip(indices, attempts)):
            subject = wanted[index]
            settings = null.part(shares[index])
            if isinstance(null.resamples, int):
                settings.require_enough_resamples(null.resamples)
            # The effect is rescaled as if the tables were the same size, and alike in their mix.
            raw_effect = attempt.test.effect()
            effect = raw_effect / (raw_effect + overlap * (1 - raw_effect)) if raw_effect else 0.0
            witnesses = [
                _zero_padded(mask, by_variable[variable].times(0, attempt.test.matrices[0][:, 0] / step))
                for mask, by_variable in zip(masks, residuals)
            ]
            scale = attempt.encoders[0].scales[0].describe()
            description = Description(column=subject.column) if subject.column else Description()
            evidence = attempt.evidence(settings)
            if subject.kind == "pair":
                # A pair has very little of the level and is seldom listed, so it may not make the verdict inconclusive.
                evidence = Amended(evidence, None)
            found[index] = Found(subject.kind, evidence, effect, description, scale, witnesses)
        if not density_ratios:
            # By Bayes' rule, the density ratio is the fitted odds of being current over the prior odds.
            fitted = (np.clip(label - residual, 1e-12, 1 - 1e-12) for label, residual in enumerate(label_residuals))
            ratios = [probability / (1 - probability) * (1 - current_share) / current_share for probability in fitted]
            why_inconclusive = _check_overlap(pooled, ratios[1]) or design.too_few_units(tables, least_strict.level)
            # Rows that this group does not use get the ratio 1.
            density_ratios = [np.exp(_zero_padded(mask, np.log(ratio))) for mask, ratio in zip(masks, ratios)]
    branch = Branch.of([found[index] for index in range(len(wanted))], shares.tolist())
    return replace(branch, evidence=branch.evidence.or_inconclusive(why_inconclusive)), density_ratios


def at_a_common_mix(samples: Sequence[Rows], density_ratios: Sequence[Array], seed: int) -> list[Array]:
    """Return a mask over each table's sampled rows, which thins the two to one distribution of the conditioners.

    For a density ratio r, a reference row is kept with probability min(r, 1), and a current row with min(1 / r, 1).
    A table that would be left with too few rows keeps them all.
    """
    masks = [
        row_uniforms(rows.position, seed, "common mix", 1) < probability
        for rows, probability in zip(samples, (density_ratios[0], 1 / density_ratios[1]))
    ]
    return [mask if mask.sum() >= MIN_ROWS else np.ones_like(mask) for mask in masks]
