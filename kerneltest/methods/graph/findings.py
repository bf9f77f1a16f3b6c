"""The sentences and tables that present the results of `graph`."""

from collections.abc import Iterable, Sequence
from typing import Any

from kerneltest.methods.graph.details import GraphResults, Mend, StatementResult
from kerneltest.methods.scan import findings as scan
from kerneltest.report import words
from kerneltest.report.blocks import Blocks, Bullets, Heading, Lead, Panel, Paragraph, table
from kerneltest.report.view import TONES
from kerneltest.result import INCONCLUSIVE, NOT_REJECTED, REJECTED
from kerneltest.support.errors import listing
from kerneltest.support.spelling import counted

# This many lines fill about a screen.
_SHOWN_STATEMENTS = 20


def _advice(edge: Mend) -> str:
    added = f"{edge['cause']} -> {edge['effect']}" + ", or the reverse" * edge["either_direction"]
    return f"Add {added}: the graph then no longer implies {counted(edge['mends'], 'broken statement')}"


class GraphView(scan.ScanView):
    """Presents a graph's verdict, the edges that would mend it, and its statements."""

    result: GraphResults

    def lead(self, reasons: Sequence[str]) -> Lead:
        result, total = self.result, counted(len(self.result), "independence")
        if result.verdict == REJECTED:
            broken = sum(each.reject for each in result)
            text = f"Found: the table breaks {broken:,} of the {total} that the graph implies."
        elif result.verdict == INCONCLUSIVE:
            text = "Inconclusive: nothing clearly breaks the graph, but some of what it implies could not be settled."
        else:
            text = f"Nothing found: the table agrees with the {total} that the graph implies. Other graphs may fit too."
        return Lead(text, TONES[result.verdict])

    def tables(self) -> Blocks:
        def row(each: StatementResult) -> list[str]:
            finding = {REJECTED: "broken", NOT_REJECTED: ""}.get(each.verdict, each.verdict)
            given = listing(each.given)
            return [each.x, each.y, given, words.effect(each.effect), words.pvalue(each.pvalue_adjusted), finding]

        if self.result.mends:
            yield Heading("Edges that would mend it")
            yield Bullets(list(map(_advice, self.result.mends)))
        shown = self.result[:_SHOWN_STATEMENTS]
        yield Heading("Statement by statement")
        headings = ["x", "y", "Given", "Effect", "Adjusted p", "Finding"]
        yield table(headings, map(row, shown), [3, 4], (each.reject for each in shown))
        if len(self.result) > len(shown):
            yield Paragraph(f"{len(self.result) - len(shown):,} more are in --json.")

    def correction(self) -> str:
        alpha = self.result[0].alpha
        return f"The p-values are adjusted so that a true graph is found broken with a chance of at most {alpha:g}."

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.graph import plots

        return plots.panels(self.result)


class View(scan.View):
    """Presents one statement. In a gate, the strongest stands for the graph, and holds all of them as its picture."""

    def ending(self) -> str:
        return ", which the graph rules out."

    def reasons(self) -> list[str]:
        picture = self.result.picture
        return list(map(_advice, picture.mends)) if isinstance(picture, GraphResults) else []

    def frame_row(self) -> dict[str, Any]:
        return super().frame_row() | {"given": getattr(self.result, "given", None)}
