"""The sentences and tables that present the result of `drift`."""

from collections.abc import Iterable, Iterator
from typing import Any

from kerneltest.methods.drift.details import WHOLE_TABLE_KINDS, DriftSubtest, Segment, TypicalRow
from kerneltest.report import words
from kerneltest.report.blocks import (
    Blocks,
    Heading,
    Panel,
    Paragraph,
    table,
)
from kerneltest.report.view import ResultView
from kerneltest.result import (
    Result,
)
from kerneltest.support.errors import listing
from kerneltest.support.spelling import format_numbers, number

# The opening sentence names at most this many changes, which is as many as it can hold.
_NAMED_CHANGES = 4
# This many lines fill about a screen.
_SHOWN_SUBTESTS = 20


def subject(subtest: DriftSubtest) -> str:
    """Return the name of the column or pair that a sub-test is about, or "" if it is about the whole table."""
    return subtest.get("column") or " and ".join(subtest.get("columns", ()))


def changes(result: Result) -> list[DriftSubtest]:
    """Return the sub-tests that found a change. Those of the whole table count only if no other found one."""
    changed = [subtest for subtest in result.details["subtests"] if subtest["changed"]]
    return [subtest for subtest in changed if subtest["kind"] not in WHOLE_TABLE_KINDS] or changed


def change_words(subtest: DriftSubtest) -> str:
    """Return a sub-test's finding in words, such as `amount: median 33.5 → 41.9`."""
    return ": ".join(filter(None, [subject(subtest), subtest["summary"]]))


def segment_words(segment: Segment) -> str:
    (share,) = format_numbers([segment["share"]], shares=True)
    return f"where {segment['rule']} ({share} of rows): {' and '.join(segment['changed'])}, {segment['summary']}"


def _typical_row_cells(row: TypicalRow) -> list[str]:
    shown = list(row["values"].items())[:4]
    return [f"{row['row']:,}", ", ".join(f"{name} = {number(value)}" for name, value in shown)]


def _changed_word(subtest: DriftSubtest, result: Result) -> str:
    if not subtest["changed"]:
        return "no"
    return "yes" if result.reject else "perhaps"


def column_table(result: Result, subtests: list[DriftSubtest], heading: str) -> Blocks:
    """Yield a table with a line for each sub-test. `heading` stands above their summaries."""
    shown = subtests[:_SHOWN_SUBTESTS]
    rows = (
        [
            subject(subtest) or "(all)",
            subtest["summary"],
            words.effect(subtest["effect"]),
            words.pvalue(subtest["pvalue_adjusted"]),
            _changed_word(subtest, result),
        ]
        for subtest in shown
    )
    yield Heading("Column by column")
    marked = (subtest["changed"] and result.reject for subtest in shown)
    yield table(["Column", heading, "Effect", "Adjusted p", "Changed"], rows, [2, 3], marked)
    if len(subtests) > len(shown):
        yield Paragraph(f"{len(subtests) - len(shown):,} more are in --json.")


class View(ResultView):
    """Presents a comparison of two tables: what changed, in which rows, and the rows most typical of the change."""

    def ending(self) -> str:
        changed = changes(self.result)
        names = list(dict.fromkeys(subtest["column"] for subtest in changed if "column" in subtest))
        pairs = (subtest for subtest in changed if "columns" in subtest and set(names).isdisjoint(subtest["columns"]))
        phrases = [*names, *dict.fromkeys(f"how {subject(pair)} relate" for pair in pairs)]
        if 1 < len(phrases) <= _NAMED_CHANGES:
            return f", in {', '.join(phrases[:-1])} and {phrases[-1]}."
        return f", in {listing(phrases, _NAMED_CHANGES)}." if phrases else "."

    def reasons(self) -> list[str]:
        segments = self.result.details["segments"]
        # A segment says all that the pair of its two columns would.
        covered = [{*segment["columns"], *segment["changed"]} for segment in segments]
        rest = (subtest for subtest in changes(self.result) if set(subtest.get("columns", ())) not in covered)
        return list(dict.fromkeys([*map(segment_words, segments), *map(change_words, rest)]))

    def facts(self) -> dict[str, str]:
        facts, details = super().facts(), self.result.details
        return facts | {"Rows": f"{facts['Rows']} ({details['n_reference']:,} + {details['n_current']:,})"}

    def details(self) -> Blocks:
        details = self.result.details
        if details["subtests"]:
            yield from column_table(self.result, details["subtests"], "Reference → current")
        for name, labels in details["new_categories"].items():
            yield Paragraph(f"New categories in {name}: {listing(labels)}")

    def private_details(self) -> Blocks:
        details = self.result.details
        if not (self.result.reject and details.get("over_represented")):
            return
        if any(subtest["changed"] and subtest["kind"] not in ("schema", "extremes") for subtest in details["subtests"]):
            yield Heading("The rows most typical of the change")
            for key, headings in (
                ("over_represented", ["Current row", "Over-represented"]),
                ("under_represented", ["Reference row", "Under-represented"]),
            ):
                yield table(headings, map(_typical_row_cells, details[key]), [0])

    def frame_rows(self) -> Iterator[dict[str, Any]]:
        keys = ("kind", "changed", "summary", "effect", "pvalue", "pvalue_adjusted")
        for subtest in self.result.details["subtests"]:
            yield {"column": subject(subtest) or None, **{key: subtest[key] for key in keys}}

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.drift import plots

        return plots.panels(self.result, self.result.picture)
