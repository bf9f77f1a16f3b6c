"""The sentences and tables that present the results of `scan`."""

from collections.abc import Iterable
from typing import Any

from kerneltest.methods.indep.findings import strength
from kerneltest.methods.scan.details import PairResult
from kerneltest.report import words
from kerneltest.report.blocks import (
    Block,
    Blocks,
    Heading,
    Lead,
    Panel,
    Paragraph,
    Plots,
    table,
)
from kerneltest.report.view import ResultsView, ResultView, tone_of
from kerneltest.result import (
    INCONCLUSIVE,
    INCONCLUSIVE_PREFIX,
    REJECTED,
    Results,
)
from kerneltest.support.spelling import counted

# This many lines fill about a screen.
_SHOWN_PAIRS = 30


def _pair_table(results: Results) -> Blocks:
    """Yield a table of the pairs, with the largest effect first."""

    def row(pair: PairResult) -> list[str]:
        spearman = pair.details.get("spearman")
        verdict = {REJECTED: "related", INCONCLUSIVE: "inconclusive"}.get(pair.verdict, "")
        # A monotone relation has an effect of about the squared rank correlation.
        if pair.reject and spearman is not None and pair.effect > 2 * spearman**2 + 0.01:
            verdict = "related, non-linear"
        shown = str(pair.details.get("lag", "")) if spearman is None else f"{spearman:+.2f}"
        return [pair.x, pair.y, words.effect(pair.effect), shown, words.pvalue(pair.pvalue_adjusted), verdict]

    # A finding with a small effect is not crowded out by pairs that show nothing.
    kept = sorted(results, key=lambda pair: not pair.reject)[:_SHOWN_PAIRS]
    kept.sort(key=lambda pair: -pair.effect)
    yield Heading("Pair by pair")
    headings = ["x", "y", "Effect", "Lag" if "lag" in kept[0].details else "Spearman", "Adjusted p", "Finding"]
    yield table(headings, map(row, kept), [2, 3, 4], (pair.reject for pair in kept))
    if len(results) > len(kept):
        yield Paragraph(f"{len(results) - len(kept):,} more are in --json.")


class ScanView(ResultsView):
    """Presents all the pairs of a scan."""

    def body(self) -> Blocks:
        related = [pair for pair in self.result if pair.reject]
        total = counted(len(self.result), "pair")
        reasons = [warning for warning in self.result.warnings if warning.startswith(INCONCLUSIVE_PREFIX)]
        if len(related) == 1:
            text = f"Found: 1 of {total} is related: {related[0].x} and {related[0].y}."
        elif related:
            text = f"Found: {len(related):,} of {total} are related, above all {related[0].x} and {related[0].y}."
        elif reasons:
            text = (
                f"Inconclusive: no pair is clearly related, but not all of the {len(self.result):,} could be settled."
            )
        else:
            text = (
                f"Nothing found: no pair is clearly related, of {len(self.result):,} tested. That does not rule it out."
            )
        yield Lead(text, tone_of(len(related), len(reasons)))
        yield from map(Paragraph, reasons)
        yield Plots(self.result)
        yield from _pair_table(self.result)
        yield Paragraph(f"The p-values are adjusted for a false discovery rate of {self.result[0].alpha:g}.")
        kinds = {name: kind for pair in self.result for name, kind in pair.settings["kinds"].items()}
        yield Paragraph("Columns: " + words.kinds(kinds))

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.scan import plots

        return plots.panels(self.result)


class View(ResultView):
    """Presents one pair. In a gate, the strongest pair stands for a scan, and holds all the pairs as its picture."""

    def ending(self) -> str:
        return strength(self.result.effect)

    def details(self) -> Iterable[Block]:
        return _pair_table(self.result.picture) if isinstance(self.result.picture, Results) else ()

    def frame_row(self) -> dict[str, Any]:
        details = self.result.details
        return super().frame_row() | {key: details[key] for key in ("spearman", "lag") if key in details}

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.scan import plots

        picture = self.result.picture
        return plots.panels(picture) if isinstance(picture, Results) else [plots.data_panel(picture.x, picture.y)]
