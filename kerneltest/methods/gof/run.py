"""The goodness-of-fit test, from a loaded table to a result.

One column is tested by its probability integral transform (PIT), which is uniform if the model is right. Several
columns, and a model that is known only by its score (the gradient of its log density), are tested by Stein's method.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypedDict

import numpy as np

from kerneltest.data.columns import Rows, folded
from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import Candidates, design_named, under_each_design
from kerneltest.designs.independent import Independent
from kerneltest.features.fitting import check_exact_size, fit_encoder
from kerneltest.inference.evidence import impossible
from kerneltest.methods.gof import ModelSettings, chains
from kerneltest.methods.gof.column import ERROR, FittedColumn
from kerneltest.methods.gof.details import ExampleRow, Finding, GofDetails, SupportPicture
from kerneltest.methods.gof.load import Modelled
from kerneltest.methods.gof.outside import Outside, find_outside
from kerneltest.methods.gof.parts import Part, by_bonferroni
from kerneltest.methods.gof.probability import judge_column, tally
from kerneltest.methods.gof.regions import coverage, picture_of, worst_regions
from kerneltest.methods.gof.rows import fitted_rows
from kerneltest.methods.gof.sample import Sample, from_model, from_score
from kerneltest.methods.gof.stein import judge_scores
from kerneltest.methods.gof.support import Support
from kerneltest.methods.outcome import conclude, named, plotted_rows
from kerneltest.methods.scales import HSIC_NAMES, HSIC_SCALES
from kerneltest.models.base import Estimation, Model
from kerneltest.models.lookup import model_record
from kerneltest.result import Result
from kerneltest.settings import MAX_RESAMPLES, FeatureSettings, NullSettings
from kerneltest.statistics.covariance import Hypothesis, encode_each
from kerneltest.support.errors import InputError

# The columns are limited because each row has features for every one of them.
MAX_COLUMNS = 500
# If there are several chains, this share of the level goes to testing whether they agree.
_CHAINS_SHARE = 0.2
# With --given, this share goes to testing whether the errors depend on those columns.
_GIVEN_SHARE = 0.4


class _Statements(TypedDict):
    hypothesis: str
    claim: str


def _declared_bounds(target: ModelSettings, names: Sequence[str]) -> list[tuple[float, float] | None]:
    """Return each column's ends from --bounds, or None for a column that it does not name."""
    spellings = {folded(name): name for name in names}
    bounds = {}
    for written, ends in (target.bounds or {}).items():
        name = written if written in names else spellings.get(folded(written), written)
        if name not in names:
            raise InputError(f"--bounds names {name!r}, which is not in --x.")
        bounds[name] = ends
    return [bounds.get(name) for name in names]


def _in_words(model: Model) -> str:
    if model.free:
        origin = "a fitted"
    elif model.estimation:
        origin = "the saved"
    else:
        origin = "the given"
    return f"{origin} {model.name} model" + (f" with parameters from {named(model.columns)}" if model.columns else "")


def _model_details(model: Model, names: Sequence[str], rows: Rows, design_effect: float) -> GofDetails:
    """Return the model as a file would hold it. A new fit records the effective number of its rows."""
    estimation = Estimation(model.free, max(round(len(rows) / design_effect), 1)) if model.free else model.estimation
    return GofDetails(model=model_record(model, names, estimation), fitted=list(model.free))


@dataclass(frozen=True)
class GofTest:
    """One table and its tested columns, with a method for each way to test a model against them."""

    data: Dataset
    names: Sequence[str]
    given: Sequence[str] = ()
    # The names of a sampler's chains, if there are any.
    chain_labels: Sequence[str] = ()
    # A null distribution that refits the model stops at this many simulations.
    most_refits: int = MAX_RESAMPLES

    @property
    def share(self) -> float:
        """The share of the level that is left for the test of fit itself."""
        share = 1.0
        if len(self.chain_labels) > 1:
            share -= _CHAINS_SHARE
        if self.given:
            share -= _GIVEN_SHARE
        return share

    def _statements(self, model: str) -> _Statements:
        """Return the null hypothesis and what a rejection claims, given the model in words."""
        whatever = f", whatever {named(self.given)}" if self.given else ""
        return {
            "hypothesis": f"{named(self.names)} was drawn from {model}{whatever}",
            "claim": f"{named(self.names)} departs from {model}",
        }

    def _concluded(
        self,
        parts: list[Part],
        rows: Rows,
        model: Model | None,
        design: Design,
        null: NullSettings,
        details: GofDetails,
        **described: Any,
    ) -> Result[GofDetails]:
        """Add the comparison of any chains to the parts, and combine them all into the result."""
        if len(self.chain_labels) > 1:
            parts = parts + chains.agreement(rows, self.names, self.chain_labels, _CHAINS_SHARE)
            details = {**details, "chains": len(self.chain_labels)}
        evidence, effect, findings = by_bonferroni(parts, null.alpha)
        data = replace(self.data, notes=[*self.data.notes, *(model.notes() if model and model.free else ())])
        return conclude(
            "gof", data, evidence, design, null, effect=effect, details={**details, "findings": findings}, **described
        )

    def _errors_depend(self, column: FittedColumn, design: Design, null: NullSettings) -> Part:
        """Test by HSIC whether the errors, which are the model's quantile residuals, depend on the `given` columns."""
        data = self.data.changed(column.without_rows().with_errors)
        settings = null.part(_GIVEN_SHARE)
        encoders = [
            fit_encoder(data, names, FeatureSettings(seed=null.seed), HSIC_NAMES) for names in ([ERROR], self.given)
        ]
        (test,) = design.measure(data, partial(encode_each, encoders), [Hypothesis.of(encoders, HSIC_SCALES)], settings)
        evidence = design.test(test, settings)
        summary = f"the errors depend on {named(self.given)}"
        finding = Finding(kind="given", columns=list(self.given), summary=summary, pvalue=evidence.pvalue)
        return Part(evidence, _GIVEN_SHARE, test.effect(), [finding])

    def test_by_pit(self, column: FittedColumn, design: Design, null: NullSettings) -> Result[GofDetails]:
        """Test one column on its model's probability scale."""
        totals = tally(self.data, column, design.sums_by_unit(null))
        design_effect = design.design_effect(column.pit_values(column.rows)[:, None], column.rows)
        parts = judge_column(column, totals, design, null, self.share, design_effect, self.most_refits)
        details = _model_details(column.model, self.names, column.rows, design_effect)
        details["worst_regions"] = list(worst_regions(column, totals.counts, self.data.n / design_effect))
        if column.model.per_row:
            details["coverage"] = coverage(totals.counts)
        if self.given:
            parts.append(self._errors_depend(column, design, null))
        step = 0.0 if column.model.discrete else column.rounding.step
        return self._concluded(
            parts,
            column.rows,
            column.model.at(column.rows),
            design,
            null,
            details,
            method="probability",
            **self._statements(_in_words(column.model)),
            settings={"rounding_steps": {column.name: step} if step else {}},
            picture=picture_of(column, totals.counts),
        )

    def test_by_stein(
        self, sample: Sample, model: str, method: str, features: FeatureSettings, design: Design, null: NullSettings
    ) -> Result[GofDetails]:
        """Test rows with their scores by Stein's method. `model` is the model in words."""
        parts, name, settings, details, picture = judge_scores(
            self.data, sample, method, features, design, null, self.share
        )
        if sample.reported:
            design_effect = design.design_effect(sample.x, sample.rows)
            details = {**_model_details(sample.reported, self.names, sample.rows, design_effect), **details}
        return self._concluded(
            parts,
            sample.rows,
            sample.reported,
            design,
            null,
            details,
            method=name,
            settings=settings,
            picture=picture,
            **self._statements(model),
        )

    def refuted(self, outside: Outside, ends: Sequence[Any], model: str, null: NullSettings) -> Result[GofDetails]:
        """Return the rejection that rows outside the support force. `ends` are those of the first column's support."""
        column, first = self.data.sample[self.names[0]], outside.values[self.names[0]]
        values = np.append(column.values[plotted_rows(len(column.values))], [] if isinstance(first, str) else first)
        example = ExampleRow(row=outside.position + 1, values=outside.values)
        return conclude(
            "gof",
            self.data,
            impossible(outside.count / self.data.n, "support"),
            Independent() if null.rows == "auto" else design_named(null.rows),
            null,
            method="support",
            **self._statements(model),
            effect=1.0,
            settings={},
            details=GofDetails(outside_support={"count": outside.count, "first": example}),
            picture=SupportPicture(
                self.names[0], values, [float(end) for end in ends if np.ndim(end) == 0 and np.isfinite(end)]
            ),
        )


def _on_the_probability_scale(model: Any, names: Sequence[str], method: str, features: FeatureSettings) -> bool:
    """Whether the probability scale is used: for a family of one column, with the default method and kernel."""
    if not isinstance(model, Model) or len(names) > 1:
        return False
    tuned = (
        features.bandwidth != "auto"
        or features.exact
        or features.rank
        or (features.kernel, features.scale) != ("imq", "standard")
    )
    if (tuned or method != "auto") and (model.discrete or model.per_row):
        raise InputError("counts, labels and parameters from columns need the default --method and kernel options.")
    return method == "auto" and not tuned


def gof(
    table: Modelled,
    target: ModelSettings,
    candidates: Candidates | None,
    *,
    method: str,
    features: FeatureSettings,
    null: NullSettings,
) -> Result[GofDetails]:
    """Test the null that the rows were drawn from the model (Chwialkowski et al., 2016; Liu et al., 2016).

    Without `candidates`, the rows may be independent or a series.
    """
    data, x, model, score, given = table.data, table.x, table.model, table.score, table.given
    if len(x) > MAX_COLUMNS:
        raise InputError(f"gof takes at most {MAX_COLUMNS} columns. Test some of them.")
    if score and len(score) != len(x):
        raise InputError(f"--score names {len(score)} columns and --x {len(x)}. Give one score for each.")
    if features.scale == "normal-scores":
        raise InputError("gof cannot use --scale normal-scores, which hides the shape. Use standard or none.")
    if null.null in ("permutation", "asymptotic"):
        raise InputError(f"gof has no {null.null} null. Leave out --null.")
    if features.exact:
        check_exact_size(data.n)
    uses_pit = _on_the_probability_scale(model, x, method, features)
    bounds = _declared_bounds(target, x)
    if given and not uses_pit:
        raise InputError("--given needs a family of one column, and the default --method.")
    support = Support.of([ends or (-np.inf, np.inf) for ends in bounds])
    if isinstance(model, Model):
        target.refuse(f"with {model.name}, which has its own support", "bounds")
        described = _in_words(model)
    elif method == "mmd":
        raise InputError("--method mmd needs a model that can be sampled, not a bare score.")
    else:
        known = "log density" if model and model.log_density else "score"
        described = f"the model whose {known} is {model.name if model else named(score)}"

    # Clusters are no chains, whose disagreement would be a finding.
    null = replace(null, rows="clusters") if candidates and not candidates.layout.shuffled else null
    data, labels, null = chains.as_chains(data, not isinstance(model, Model), null)
    tester = GofTest(data, x, given, labels)
    # The rows of the fit are collected only when they are first needed.
    rows = cache(lambda: fitted_rows(data, null.seed))
    limits = model if isinstance(model, Model) and len(x) == 1 else support
    if isinstance(model, Model) and model.discrete:
        # A categorical model with no labels learns them in this call, before any row is checked against them.
        model.numbers(rows()[x[0]])
    if outside := find_outside(data, limits, x):
        ends = limits.at(data.sample).support() if isinstance(limits, Model) else (support.low[0], support.high[0])
        return tester.refuted(outside, ends, described, null)

    if uses_pit:
        assert isinstance(model, Model)
        column = FittedColumn.fit(
            model, rows(), x[0], data.extremes.get(x[0]) if len(rows()) < data.n else None, null.seed
        )
        # If the parameters differ by row, it is the errors that may form a series, rather than the values.
        ordered, tested = (data.changed(column.without_rows().with_errors), [ERROR]) if model.per_row else (data, x)
        result = under_each_design(
            lambda _, design, settings: tester.test_by_pit(column, design, settings),
            ordered,
            [tested],
            null,
            candidates,
        )
    else:
        if isinstance(model, Model):
            sample = from_model(rows(), x, model, null.seed)
        else:
            sample = from_score(rows(), x, model or score, support, list(map(bool, bounds)), null.seed)
        result = under_each_design(
            lambda _, design, settings: tester.test_by_stein(sample, described, method, features, design, settings),
            data,
            [x],
            null,
            candidates,
        )
    if table.divergences is None:
        return result
    return replace(result, details={**result.details, "divergences": table.divergences})
