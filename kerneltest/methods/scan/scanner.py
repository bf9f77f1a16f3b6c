"""Testing many pairs of columns, each only as precisely as a false discovery rate needs.

The cutoff is the p-value at which Benjamini and Hochberg's rule rejects. Every pair gets a cheap first look, by the
asymptotic screen or by a few resamples. Further looks, with more resamples, go only to the pairs whose verdict at the
cutoff they could change.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np

from kerneltest.data.columns import Rows
from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import settings_under
from kerneltest.designs.trends import Trend, without_trends
from kerneltest.inference.choose import CLEAR_REJECTION_FRACTION
from kerneltest.inference.corrections import benjamini_hochberg
from kerneltest.inference.stopping import EXCEEDANCES, USUAL_RESAMPLES, next_look
from kerneltest.methods.scan.columns import Encoded
from kerneltest.methods.scan.pairs import Tested, conditional_tests, marginal_tests
from kerneltest.methods.scan.screen import Pair, Screened, screen
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.progress import track

# Up to this many pairs can each afford a null distribution of its own, with the usual number of resamples.
_FEW_PAIRS = 20
# Among more pairs, the first look has only this many resamples.
_FIRST_RESAMPLES = 199
# Past this many rows, a count table for each pair is quicker than the screen's matrix products.
_SCREENED_ROWS = 400_000
# The same holds for a large table with fewer pairs than this for each column.
_PAIRS_A_COLUMN = 4
# Resampling stops once a p-value at the cutoff would give this many resamples as extreme as the data. A pair that has
# none is then clearly below the cutoff.
_EXPECTED_AT_CUTOFF = 4
# A job is a pair, and a design to test it under.
_Job = tuple[Pair, Design]


@dataclass(frozen=True)
class _Look:
    """The latest outcome for one pair under one design."""

    found: Tested | Screened
    # The number of resamples that was asked for. None are drawn under the asymptotic null, and fewer in a short series.
    asked: int = 0
    # The significance level that the test was run for.
    level: float = 0.0

    @property
    def optimistic_pvalue(self) -> float:
        """The p-value, or 0 if it is too small for this many resamples to measure."""
        decision = self.found.evidence.decision
        unmeasured = 0 < decision.resamples == self.asked and decision.pvalue <= EXCEEDANCES / (self.asked + 1)
        return 0 if unmeasured else decision.pvalue

    def next_resamples(self, cutoff: float) -> int:
        """Return the number of resamples for another look, or 0 if none could change the verdict at this cutoff."""
        decision = self.found.evidence.decision
        pvalue, drawn = decision.pvalue, decision.resamples
        if isinstance(self.found, Screened):
            if self.found.settles(cutoff):
                return 0
            return _FIRST_RESAMPLES if pvalue > EXCEEDANCES / _FIRST_RESAMPLES else USUAL_RESAMPLES
        if drawn == self.asked and (count := next_look(pvalue, drawn, cutoff, _EXPECTED_AT_CUTOFF / cutoff)):
            return max(count, USUAL_RESAMPLES)
        # Two cases are tested again if the cutoff is much stricter than the level that they were tested for. The
        # asymptotic null needs more rows for a close call there, and a short series may have too few shifts for it.
        close_asymptotic = not drawn and CLEAR_REJECTION_FRACTION * cutoff < pvalue <= cutoff
        out_of_shifts = 0 < drawn < self.asked and cutoff < pvalue <= 2 / drawn
        if (close_asymptotic or out_of_shifts) and cutoff < self.level / 2:
            return max(self.asked, USUAL_RESAMPLES)
        return 0


class Scanner:
    """Tests pairs of a table's columns, and keeps each one's latest outcome in `looks`.

    `gappy` are the columns that have missing values. The trends that are removed are added to `detrended`.
    """

    def __init__(
        self,
        data: Dataset,
        gappy: set[str],
        given: Sequence[str],
        features: FeatureSettings,
        null: NullSettings,
        detrended: dict[str, Trend],
    ) -> None:
        # A small table's rows are renumbered from 0, so that their positions index the cached features.
        self.data = Dataset.of(Rows(data.sample.columns, np.arange(data.n)), null.seed) if data.whole else data
        self.gappy = gappy
        self.given = given
        self.features = features
        self.null = null
        self.trend = cache(lambda design, name: design.trend(self.data.sample, name))
        self.encoded, self.is_smooth = cache(self._encoded), cache(self._is_smooth)
        self.detrended = detrended
        self.looks: dict[_Job, _Look] = {}

    def _encoded(self, name: str, detrended_by: Design | None, smooth: bool) -> Encoded:
        trend = self.trend(detrended_by, name) if detrended_by else None
        return Encoded.of(self.data, name, trend, smooth, self.features)

    def _is_smooth(self, design: Design, name: str, detrended: bool) -> bool:
        trend, rows = self.trend(design, name), self.data.sample
        return design.is_smooth(without_trends([trend], rows) if trend and detrended else rows, name)

    def _prepared(self, pair: Pair, design: Design) -> tuple[list[Encoded], Design]:
        """Return a pair's encoded columns, without the trends that could mislead, and the design of what is left."""
        design = design.for_variables(self.data.sample, [pair[:1], pair[1:]])
        pair_design, trends = design.with_trends([[self.trend(design, name)] for name in pair])
        self.detrended |= {trend.name: trend for trend in trends}
        smooth = {name: self.is_smooth(design, name, bool(trends)) for name in pair}
        return [self.encoded(name, design if trends else None, smooth[name]) for name in pair], pair_design

    def _design_of(self, design: Design, pair: Pair) -> tuple[Design, bool]:
        """Return a pair's design, and whether one of its columns is the time, which others are regressed on."""
        design = design.for_variables(self.data.sample, [pair[:1], pair[1:]])
        return design, any(trend and trend.fixed for trend in (self.trend(design, name) for name in pair))

    def tested(self, nulls: Mapping[Pair, NullSettings], design: Design) -> Iterator[tuple[Pair, Tested]]:
        """Yield each pair with its test under its own settings."""
        if self.given:
            return conditional_tests(
                self.data,
                nulls,
                self.given,
                self.gappy,
                self.features,
                partial(self._design_of, design),
                self.detrended,
            )
        columns, designs = zip(*(self._prepared(pair, design) for pair in nulls))
        return zip(nulls, marginal_tests(self.data, columns, designs, list(nulls.values())))

    def _look(self, counts: Mapping[_Job, int], level: float, label: str) -> None:
        """Test each job with its number of resamples in `counts`. `label` names the progress bar."""
        for design in dict.fromkeys(design for _, design in counts):
            null = replace(settings_under(design, self.null), share=level / self.null.alpha)
            nulls = {pair: replace(null, resamples=count) for (pair, under), count in counts.items() if under == design}
            for pair, found in track(self.tested(nulls, design), label, len(nulls)):
                self.looks[pair, design] = _Look(found, counts[pair, design], level)

    def _screen(self, jobs: Sequence[_Job], present_counts: Mapping[str, int], strictest: NullSettings) -> None:
        """Take the first look at all pairs of independent rows at once, where that is allowed and quicker."""
        pairs = {pair: design for pair, design in jobs if design.exchangeable}
        names = list(dict.fromkeys(chain(*pairs)))
        data = self.data
        allowed = not (self.given or self.features.exact) and self.null.null == self.null.resamples == "auto"
        quicker = data.whole or (data.n <= _SCREENED_ROWS and len(pairs) >= _PAIRS_A_COLUMN * len(names))
        if allowed and quicker and len(pairs) > _FEW_PAIRS:
            found = screen(
                data, [self.encoded(name, None, False) for name in names], list(pairs), present_counts, strictest
            )
            self.looks |= {(pair, pairs[pair]): _Look(screened) for pair, screened in found.items()}

    def look_at_all(self, jobs: Sequence[_Job], present_counts: Mapping[str, int]) -> None:
        """Take a first look at every job, and then further looks until none could change a verdict.

        `present_counts` has each column's number of rows with a value.
        """
        null = self.null
        # The cutoff is never below Bonferroni's level.
        strictest = replace(null, share=null.share / len(jobs))
        count = _FIRST_RESAMPLES if len(jobs) > _FEW_PAIRS else USUAL_RESAMPLES
        level = null.level
        if isinstance(null.resamples, int):
            strictest.require_enough_resamples(null.resamples)
            count, level = null.resamples, strictest.level
        self._screen([job for job in jobs if job not in self.looks], present_counts, strictest)
        self._look({job: count for job in jobs if job not in self.looks}, level, "Pairs")
        while null.resamples == "auto":
            # This is the step-up rule's cutoff if every pair whose p-value is too small to measure is a discovery.
            adjusted = benjamini_hochberg([self.looks[job].optimistic_pvalue for job in jobs])
            cutoff = strictest.level * max(int(np.sum(adjusted <= null.level)), 1)
            wanted = {job: count for job in jobs if (count := self.looks[job].next_resamples(cutoff))}
            if not wanted:
                return
            self._look(wanted, cutoff, "Close pairs")
