"""The sentences and tables that present the results of `scan`."""

from collections.abc import Iterable, Sequence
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
from kerneltest.report.view import ResultsView, ResultView, tone_of, view_of
from kerneltest.result import (
    INCONCLUSIVE,
    INCONCLUSIVE_PREFIX,
    NOT_REJECTED,
    REJECTED,
    Results,
)
from kerneltest.support.errors import listing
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

    def tables(self) -> Blocks:
        return _pair_table(self.result)

    def correction(self) -> str:
        return f"The p-values are adjusted for a false discovery rate of {self.result[0].alpha:g}."

    def lead(self, reasons: Sequence[str]) -> Lead:
        """Return the first sentence. `reasons` say why some results are inconclusive."""
        related = [pair for pair in self.result if pair.reject]
        total = counted(len(self.result), "pair")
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
        return Lead(text, tone_of(len(related), len(reasons)))

    def body(self) -> Blocks:
        reasons = [warning for warning in self.result.warnings if warning.startswith(INCONCLUSIVE_PREFIX)]
        yield self.lead(reasons)
        yield from map(Paragraph, reasons)
        yield Plots(self.result)
        yield from self.tables()
        yield Paragraph(self.correction())
        kinds = {name: kind for pair in self.result for name, kind in pair.settings["kinds"].items()}
        yield Paragraph("Columns: " + words.kinds(kinds))

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.scan import plots

        return plots.panels(self.result)


class SelectionView(ScanView):
    """Presents the columns that --select chose."""

    @property
    def _chosen(self) -> list[PairResult]:
        return [each for each in self.result if each.details["selected"]]

    def lead(self, reasons: Sequence[str]) -> Lead:
        chosen, target, total = self._chosen, self.result[0].y, counted(len(self.result), "column")
        if found := [each.x for each in chosen if each.reject]:
            carries = "carries" if len(found) == 1 else "carry"
            complete = all(each.verdict == NOT_REJECTED for each in self.result if each.x not in found)
            what = f"what the table clearly tells about {target}" if complete else f"clear information about {target}"
            text = f"Found: {len(found)} of {total} {carries} {what}: {listing(found, 8)}."
        elif reasons:
            text = f"Inconclusive: no column clearly tells about {target}, but not all could be settled."
        else:
            text = f"Nothing found: none of {total} clearly tells about {target}. That does not rule it out."
        return Lead(text, tone_of(len(found), len(reasons)))

    def tables(self) -> Blocks:
        def row(place: int, chosen: PairResult) -> list[object]:
            covered = [each.x for each in self.result if each.details.get("covered_by") == chosen.x]
            pvalue = words.pvalue(chosen.pvalue_adjusted) + ("" if chosen.reject else ", inconclusive")
            return [place, chosen.x, words.effect(chosen.effect), pvalue, listing(covered)]

        if chosen := self._chosen:
            yield Heading("The selected columns")
            rows = (row(*numbered) for numbered in enumerate(chosen, 1))
            yield table(["", "Column", "Added effect", "Adjusted p", "Covers"], rows, [0, 2, 3])
        rest = [each for each in self.result[len(chosen) :] if "covered_by" not in each.details]
        for verdict, opening in (
            (INCONCLUSIVE, "Could not be settled"),
            (NOT_REJECTED, "No clear relation, alone or beside these"),
        ):
            if chosen and (names := [each.x for each in rest if each.verdict == verdict]):
                yield Paragraph(f"{opening}: {listing(names, 10)}.")

    def correction(self) -> str:
        return "The p-values allow for the choice among all the columns."

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.scan import plots

        return plots.selection_panels(self._chosen)


class View(ResultView):
    """Presents one pair. In a gate, the strongest pair stands for a scan, and holds all the pairs as its picture."""

    def ending(self) -> str:
        return strength(self.result.effect)

    def details(self) -> Iterable[Block]:
        return view_of(self.result.picture).tables() if isinstance(self.result.picture, Results) else ()

    def frame_row(self) -> dict[str, Any]:
        details = self.result.details
        return super().frame_row() | {
            key: details[key] for key in ("spearman", "lag", "selected", "covered_by") if key in details
        }

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.scan import plots

        picture = self.result.picture
        return view_of(picture).panels() if isinstance(picture, Results) else [plots.data_panel(picture.x, picture.y)]
