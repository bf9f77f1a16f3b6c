"""Models of one column, ranked by AIC.

Each model is also tested for goodness of fit, and for whether it is significantly worse than the best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc, ndtr

from kerneltest.data.columns import LARGEST, NUMBER, Array, Rows
from kerneltest.data.dataset import Dataset
from kerneltest.data.resolution import Rounding
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import ROWS_ADVICE, candidates_for, keyed_for_a_model, under_each_design
from kerneltest.designs.layout import Layout
from kerneltest.designs.recognition import OrderReader
from kerneltest.inference.evidence import SMALLEST_P
from kerneltest.inference.stopping import EXCEEDANCES
from kerneltest.methods.fit.details import Ranking, Unfitted
from kerneltest.methods.gof.column import FittedColumn
from kerneltest.methods.gof.outside import find_outside
from kerneltest.methods.gof.regions import with_curves
from kerneltest.methods.gof.rounding import is_discrete
from kerneltest.methods.gof.rows import fitted_rows
from kerneltest.methods.gof.run import GofTest
from kerneltest.models.base import Model
from kerneltest.models.lookup import FAMILIES, make_model
from kerneltest.result import INCONCLUSIVE, Result
from kerneltest.settings import NullSettings
from kerneltest.support.errors import InputError
from kerneltest.support.progress import track
from kerneltest.support.spelling import number

# A dozen models may each simulate and refit for their null, so they stop at this many, unless the level needs more.
_MOST_REFITS = 199
# This many curves can be told apart in a plot.
_PLOTTED = 4
# Whole numbers may be counts if they start at 0 or 1, or if their median is at most this.
_LARGE_COUNT = 100
# If they start at 0 or 1 and their median is at most this, only families of counts are tried.
_SMALL_COUNT = 10


@dataclass(frozen=True)
class _Candidate:
    """A fitted model, with the name that it is listed under and each row's log likelihood."""

    spec: str
    column: FittedColumn
    log_densities: Array

    @property
    def parameters(self) -> int:
        return self.column.model.parameter_count if self.column.model.free else 0

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * float(self.log_densities.sum())


def _suitable(data: Dataset, rows: Rows, name: str) -> list[Model]:
    """Return every family that suits the column: discrete or continuous as it seems, with a support that holds it."""
    if rows[name].kind != NUMBER:
        raise InputError(
            f"fit ranks models of numbers, and {name!r} is of kind {rows[name].kind}. Use gof with categorical."
        )
    x = rows[name].values
    if x.min() == x.max():
        raise InputError(f"column {name!r} is constant, so there is nothing to fit.")
    rounding = Rounding.fit(x)
    from_zero = rounding.step < 1.5 and 0 <= x.min() <= 1 and not (x % 1).any()
    only_counts = is_discrete(x, rounding) or (from_zero and np.median(x) <= _SMALL_COUNT)
    maybe_counts = from_zero or only_counts or (rounding.step < 1.5 and np.median(x) <= _LARGE_COUNT)
    models = (make_model(family, {}, 1) for family in FAMILIES if family != "categorical")
    of_right_kind = (model for model in models if (maybe_counts if model.discrete else not only_counts))
    suited = [model for model in of_right_kind if not find_outside(data, model, [name])]
    if not suited:
        raise InputError(f"column {name!r} has a few values that are not counts. Use gof with categorical.")
    return suited


def _require_support(data: Dataset, rows: Rows, name: str, model: Model) -> None:
    """Raise InputError if the model cannot give some value of the column."""
    # A categorical model with no labels learns them in this call.
    model.numbers(rows[name])
    if outside := find_outside(data, model, [name]):
        raise InputError(f"it cannot give {number(outside.values[name])}, the value in row {outside.position + 1:,}.")


def _fitted(data: Dataset, rows: Rows, name: str, spec: str, model: Model, seed: int) -> _Candidate:
    """Fit the model, or raise InputError with the reason why its likelihood cannot be ranked."""
    column = FittedColumn.fit(model, rows, name, data.extremes.get(name) if len(rows) < data.n else None, seed)
    if flaw := column.model.at(rows).flaw(len(rows)):
        raise InputError(f"{flaw}.")
    if model.discrete and not model.labels and Rounding.fit(rows[name].values).step > 1.5:
        raise InputError("the values skip whole numbers, so they are no counts.")
    log_densities = column.log_likelihoods()
    if not (np.abs(log_densities) < LARGEST).all():
        raise InputError("its fit gives some rows a probability of 0.")
    return _Candidate(spec, column, log_densities)


def _against(best: _Candidate, other: _Candidate, rows: Rows, design: Design) -> float:
    """Return the p-value of the null that the other model is as close to the truth as the best.

    If the best contains the other, this is the likelihood-ratio test. Otherwise it is the larger of that p-value and
    the one of Vuong (1989).
    """
    gains = best.log_densities - other.log_densities
    extra = best.parameters - other.parameters
    design_effect = design.design_effect(gains[:, None], rows)
    best_model, other_model = best.column.model, other.column.model
    # A mixture's extra parameters mean nothing under the smaller model, which about doubles their worth (Wolfe, 1971).
    regular = (
        best_model.at(rows).regular(best.column.values(rows)[:, None]) and best_model.name not in best_model.contains
    )
    degrees = max(extra, 1) * (1 if regular else 2)
    as_nested = float(chdtrc(degrees, max(2 * gains.sum() / design_effect, 0)))
    if extra > 0 and (other_model.name in best_model.contains or other_model.name == best_model.name):
        return as_nested
    vuong = float(ndtr(-(gains.sum() - extra) / (np.sqrt(design_effect * len(gains)) * gains.std() + 1e-300)))
    # Families that overlap may both hold the truth, and the differences are then not normal, as Vuong's test assumes.
    return max(vuong, as_nested)


def _judged(tester: GofTest, column: FittedColumn, data: Dataset, design: Design, null: NullSettings) -> Result:
    """Test one model's goodness of fit. `data` is there for `under_each_design`, and is not used."""
    return tester.test_by_pit(column, design, null)


def fit(
    data: Dataset, x: Sequence[str], models: Sequence[tuple[str, Model]], *, null: NullSettings, declared: Layout
) -> Ranking:
    """Rank the models of the column `x`. Each comes with its name, and with none, every suitable family is tried."""
    (name,) = x
    data, keyed = keyed_for_a_model(data, x, null, declared)
    rows = fitted_rows(data, null.seed)
    candidates: list[_Candidate] = []
    unfitted: list[Unfitted] = []
    for spec, model in models or [(family.name, family) for family in _suitable(data, rows, name)]:
        try:
            if models:
                _require_support(data, rows, name, model)
            candidates.append(_fitted(data, rows, name, spec, model, null.seed))
        except (InputError, np.linalg.LinAlgError) as error:
            unfitted.append(Unfitted(model=spec, reason=str(error)))
    candidates.sort(key=lambda candidate: candidate.aic)
    # If it is unclear whether the rows are a series, there are two designs, and every test is made under both.
    order = keyed or candidates_for([OrderReader(data)], [x], null, plain=True)
    most_refits = max(_MOST_REFITS, round(EXCEEDANCES / null.level) - 1) if null.resamples == "auto" else 10**9
    tester = GofTest(data, x, most_refits=most_refits)
    ranked: list[_Candidate] = []
    results = []
    for candidate in track(candidates, "Models", len(candidates)):
        try:
            result = under_each_design(partial(_judged, tester, candidate.column), data, [x], null, order)
        except InputError as error:
            unfitted.append(Unfitted(model=candidate.spec, reason=str(error)))
            continue
        # The best was picked from all the models ahead of this one, so the p-value is multiplied by their number.
        by_design = [
            len(ranked) * _against(ranked[0], candidate, rows, design) if ranked else 1 for design in order.designs
        ]
        pvalue = float(np.clip(max(by_design), SMALLEST_P, 1))
        if not ranked:
            rank = "best"
        elif pvalue <= null.alpha:
            rank = "worse"
        elif min(by_design) <= null.alpha:
            rank = "unclear"
        else:
            rank = "no worse"
        figures = {"spec": candidate.spec, "log_likelihood": float(candidate.log_densities.sum()), "aic": candidate.aic}
        compared = {"pvalue_against_best": pvalue, "rank": rank}
        results.append(replace(result, details={**result.details, **figures, **compared}))
        ranked.append(candidate)
    if not results:
        raise InputError(
            "no model could be fitted. "
            + " ".join(f"{failure['model']}: {failure['reason']}" for failure in unfitted[:3])
        )
    sampled = [f"AIC compares the models on {len(rows):,} random rows."] if len(rows) < data.n else []
    # Parameters that stopped at a limit are noted, unless their family contains the best one and so just tends to it.
    fitted = (candidate.column.model.at(rows) for candidate in ranked if candidate.column.model.free)
    limits = [note for model in fitted if ranked[0].column.model.name not in model.contains for note in model.notes()]
    notes = [*data.notes, *sampled, *limits, *([order.note] if order.note else [])]
    if len(order.designs) > 1 and any(
        result.verdict == INCONCLUSIVE or result.details["rank"] == "unclear" for result in results
    ):
        notes.append(f"Neighbouring rows are alike, which leaves some of the answers unclear. {ROWS_ADVICE}")
    picture = with_curves(results[0].picture, {candidate.spec: candidate.column for candidate in ranked[:_PLOTTED]})
    return Ranking(results, warnings=notes, unfitted=unfitted, picture=picture, view="methods.fit.findings:View")
