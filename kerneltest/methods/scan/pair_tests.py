"""Pairs of a table's columns, each with its designs, and the results of testing them. `graph` asks these too."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from kerneltest.data.columns import Array
from kerneltest.data.dataset import Dataset
from kerneltest.designs.base import Design
from kerneltest.designs.candidates import Candidates, candidates_for, corrected, merged, settings_under
from kerneltest.designs.clues import frequency_notes
from kerneltest.designs.layout import Layout
from kerneltest.designs.recognition import OrderReader
from kerneltest.designs.trends import Trend, trend_note
from kerneltest.methods.outcome import conclude, describe_features, independence_statements, plotted_rows
from kerneltest.methods.scan.columns import rows_with
from kerneltest.methods.scan.details import PairDetails, PairPicture, PairResult
from kerneltest.methods.scan.pairs import Tested
from kerneltest.methods.scan.scanner import Scanner
from kerneltest.methods.scan.screen import Pair, Screened
from kerneltest.result import INCONCLUSIVE, INCONCLUSIVE_PREFIX, Result
from kerneltest.settings import FeatureSettings, NullSettings
from kerneltest.support.progress import track
from kerneltest.support.spelling import counted


@dataclass
class PairTests:
    """The pairs that may be tested, on a table that has the internal columns of all their designs."""

    data: Dataset
    # A pair has one candidate design, or two if its rows may or may not be a series.
    candidates: dict[Pair, Candidates]
    # These columns have missing values.
    gappy: set[str]
    features: FeatureSettings
    null: NullSettings
    notes: list[str]
    # This has the trends that were removed, by their columns' names.
    detrended: dict[str, Trend] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._plotted = self.data.sample.take(plotted_rows(len(self.data.sample)))

    @classmethod
    def of(
        cls,
        data: Dataset,
        pairs: Sequence[Pair],
        present_counts: Mapping[str, int],
        features: FeatureSettings,
        null: NullSettings,
        declared: Layout,
    ) -> "PairTests":
        """Recognise each pair's designs. `present_counts` has each column's number of rows with a value."""
        readers, gappy = [OrderReader(data)], {name for name, count in present_counts.items() if count < data.n}
        candidates = {pair: candidates_for(readers, [pair[:1], pair[1:]], null, declared) for pair in pairs}
        notes = [*data.notes, *frequency_notes(data, list(present_counts))]
        assumed = Counter(each.note for each in candidates.values() if each.note)
        # A note speaks for all the pairs unless others have another design that matters.
        mixed = len({each.designs for each in candidates.values() if each.note or len(each.designs) > 1}) > 1
        notes += (
            f"For {counted(count, 'pair')}, {note[0].lower()}{note[1:]}" if mixed else note
            for note, count in assumed.items()
        )
        # A row that lacks its unit or its place is dropped, and a panel's time replaces any other key.
        layouts = {found.layout for found in candidates.values()}
        for layout in sorted(layouts, key=lambda each: (not (each.unit and each.time), each.names)):
            data = layout.attached(data)
        return cls(data, candidates, gappy, features, null, notes)

    def scanner(self, given: Sequence[str], data: Dataset | None = None) -> Scanner:
        return Scanner(data or self.data, self.gappy, given, self.features, self.null, self.detrended)

    def result(
        self, pair: Pair, given: Sequence[str], found: Mapping[Design, Tested | Screened], n: int, details: PairDetails
    ) -> Result[PairDetails]:
        """Return a pair's result on its n rows, from what was found under each of its designs."""
        results = {}
        for design in self.candidates[pair].designs:
            outcome = found[design]
            self.notes += outcome.notes if isinstance(outcome, Tested) else ()
            results[design.name] = conclude(
                "scan",
                Dataset.without_rows(n, self.data.n + self.data.n_dropped - n),
                outcome.evidence,
                design,
                self.null,
                method="conditional-hsic" if given else "hsic",
                **independence_statements(pair[:1], pair[1:], given),
                effect=outcome.effect,
                settings={
                    **describe_features(self.features, [outcome.strongest["x"], outcome.strongest["y"]]),
                    **(outcome.more_settings if isinstance(outcome, Tested) else {}),
                    "strongest": outcome.strongest,
                    "design": self.candidates[pair].described(design),
                    "kinds": {name: self.data.sample[name].kind for name in (*pair, *given)},
                },
                details=details,
                picture=PairPicture(self._plotted[pair[0]], self._plotted[pair[1]]),
            )
        return merged(results)

    def one_of(self, count: int) -> NullSettings:
        """Return the settings for one of so many tests, which Holm's method will correct."""
        null = replace(self.null, share=self.null.share / count, weight=self.null.weight / count)
        if isinstance(null.resamples, int):
            null.require_enough_resamples(null.resamples)
        return null

    def answers(self, pairs: Sequence[Pair], given: Sequence[str], null: NullSettings) -> list[Result[PairDetails]]:
        """Return each pair's result given these columns, on the rows that have them, before any correction."""
        names = list(dict.fromkeys([*chain(*pairs), *given]))
        scanner = self.scanner(given, rows_with(self.data, sorted(self.gappy & {*given}), names, null.seed))
        found: dict[Pair, dict[Design, Tested]] = {pair: {} for pair in pairs}
        for design in dict.fromkeys(design for pair in pairs for design in self.candidates[pair].designs):
            nulls = {pair: settings_under(design, null) for pair in pairs if design in self.candidates[pair].designs}
            for pair, tested in track(scanner.tested(nulls, design), "Pairs", len(nulls)):
                found[pair][design] = tested
        return [
            self.result(pair, given, by_design, max(each.n for each in by_design.values()), PairDetails())
            for pair, by_design in found.items()
        ]

    def warnings(self, results: Sequence[PairResult], noun: str) -> list[str]:
        """Return the notes on these results, which are called by this plural noun."""
        warnings = list(dict.fromkeys(self.notes))
        if self.detrended:
            warnings.append(trend_note(list(self.detrended.values())))
        if inconclusive := [pair for pair in results if pair.verdict == INCONCLUSIVE]:
            first = inconclusive[0]
            reason = first.why_inconclusive.reason if first.why_inconclusive else None
            warnings.append(
                f"{INCONCLUSIVE_PREFIX}{len(inconclusive):,} of the {noun}. For {first.x} and {first.y}, {reason}"
            )
        return warnings


def adjusted(
    pairs: Iterable[Pair], results: Sequence[Result], adjust: Callable[[Sequence[float]], Array]
) -> list[PairResult]:
    """Return each pair's result with its adjusted p-value, and the verdict of that."""
    return [
        decided.extended(PairResult, x=pair[0], y=pair[1], pvalue_adjusted=pvalue)
        for pair, (decided, pvalue) in zip(pairs, corrected(results, adjust))
    ]
