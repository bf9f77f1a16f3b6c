"""The text and tables that describe a baseline, and the test of a new batch against one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kerneltest.history.baseline import Baseline, Change
from kerneltest.history.rules.parsing import KINDS, parse_rule
from kerneltest.methods.drift import findings as drift
from kerneltest.methods.drift.details import DriftSubtest
from kerneltest.report import words
from kerneltest.report.blocks import (
    Blocks,
    Bullets,
    Heading,
    Lead,
    OnPages,
    Panel,
    Paragraph,
    Plots,
    table,
)
from kerneltest.report.view import BaseView, notes
from kerneltest.support.errors import listing
from kerneltest.support.spelling import counted

# A table of some fifty columns has this many rules.
_SHOWN_RULES = 200


def _changes(baseline: Baseline) -> list[str]:
    """Return a line for each thing that was done with batches. A new baseline's added batches go without saying."""
    headings = {
        "added": "Added",
        "completed": "Completed",
        "replaced": "Replaced",
        "unchanged": "Already stored",
        "accepted": "Accepted as meant",
        "excluded": "Excluded",
        "forgotten": "Forgotten",
        "left-out": "Left out",
    }
    groups: dict[str, list[Change]] = {}
    for change in sorted(baseline.changes, key=lambda change: list(headings).index(change["action"])):
        reason = f", {change['reason']}" if "reason" in change else ""
        groups.setdefault(headings[change["action"]] + reason, []).append(change)
    if len(groups.get("Added", ())) == len(baseline.batches) and "Forgotten" not in groups:
        del groups["Added"]
    lines = []
    for heading, changes in groups.items():
        names = listing([change["batch"] for change in changes], 3)
        rows = counted(sum(change["rows"] for change in changes), "more row" if heading == "Completed" else "row")
        lines.append(f"{heading}: {names} ({rows})")
    return lines


class BaselineView(BaseView):
    """The report of the `baseline` command."""

    result: Baseline

    def blocks(self) -> Blocks:
        stored = self.result.to_dict()
        names = [batch["name"] for batch in stored["batches"]]
        rows = [batch["rows"] for batch in stored["batches"]]
        sizes = " to ".join(f"{size:,}" for size in sorted({min(rows), max(rows)}))
        yield Lead(f"Learned from {len(names)} batches, {names[0]} to {names[-1]}, of {sizes} rows.")
        if lines := _changes(self.result):
            yield Bullets(lines)
        if self.result.timezone:
            zone = self.result.timezone if self.result.timezone[0].isalpha() else f"UTC{self.result.timezone}"
            yield Paragraph(f"The time zone of its {self.result.every}s is {zone}.")
        yield Plots(self.result)
        yield Paragraph("Columns: " + words.kinds(stored["kinds"]))
        if self.result.pairs:
            yield Paragraph("Related pairs: " + listing([" and ".join(pair) for pair in self.result.pairs]))
        yield from self._rules()
        if incidents := self.result.incidents:
            yield Heading("Incidents")
            yield Paragraph("These batches look like incidents, so they do not vouch for a new one:")
            yield Bullets([f"{name}: {listing(reasons, 4)}" for name, reasons in incidents.items()])
        yield from notes(self.result.warnings)

    def _rules(self) -> Blocks:
        rules = [*map(parse_rule, self.result.expected), *(learned.rule for learned in self.result.learned_rules)]
        rows = list({str(rule): rule.words() for rule in rules}.items())
        if rows:
            yield Heading("Rules")
            yield table(["Rule", "Meaning"], rows[:_SHOWN_RULES])
        if len(rows) > _SHOWN_RULES:
            yield Paragraph(f"{len(rows) - _SHOWN_RULES:,} more are in --json.")
        if self.result.allowed:
            yield Paragraph(f"Switched off: {listing(self.result.allowed, 20)}")

    def brief(self) -> str:
        batches, columns = len(self.result.batches), len(self.result.columns)
        return f"baseline of {counted(batches, 'batch', 'batches')}, {counted(columns, 'column')}"

    def frame_rows(self) -> Iterable[Mapping[str, Any]]:
        return self.lists()["batches"]

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.baseline import plots

        return plots.sizes(self.result)


def _broken_rules(subtests: Sequence[DriftSubtest]) -> Blocks:
    """Yield a table of the rules that any row broke."""
    if broken := [subtest for subtest in subtests if subtest["kind"] == "rule"]:
        rows = ([each["rule"], f"{each['violations']:,}", ", ".join(each["examples"])] for each in broken)
        yield Heading("Broken rules")
        yield table(["Rule", "Rows", "Examples"], rows, [1], (subtest["changed"] for subtest in broken))


class RulesView(drift.View):
    """The report of `drift` on one table with rules and no history."""

    def lead(self) -> Lead:
        rules = counted(len(self.result.details["rules"]), "rule")
        return super().lead() if self.result.reject else Lead(f"Nothing found: no row breaks the {rules}.")

    def facts(self) -> dict[str, str]:
        return {"Rules": listing(self.result.details["rules"], 20), "Rows": f"{self.result.n:,}"}

    def details(self) -> Blocks:
        yield OnPages(list(_broken_rules(self.result.details["subtests"])))

    def panels(self) -> Iterable[Panel]:
        return ()


class BatchView(drift.View):
    """The report of `drift` against a history."""

    def reasons(self) -> list[str]:
        """Return the findings in their own order, without the measures that only repeat a broken rule."""
        changed = drift.changes(self.result)
        ruled = {(KINDS[each["rule"].partition("(")[0]], drift.subject(each)) for each in changed if "rule" in each}
        plain = [each for each in changed if (each["kind"], drift.subject(each)) not in ruled and "segment" not in each]
        segments = map(drift.segment_words, self.result.details["segments"])
        return list(dict.fromkeys([*map(drift.change_words, plain), *segments]))

    def facts(self) -> dict[str, str]:
        details = self.result.details
        broken = sum(subtest["kind"] == "rule" for subtest in details["subtests"])
        return super().facts() | {
            "Rows": f"{self.result.n:,}, against {details['n_reference']:,} in the past batches",
            "Batch": details.get("batch", ""),
            "Rules": f"{len(details['rules']):,} checked, {broken:,} broken" if details["rules"] else "",
        }

    def details(self) -> Blocks:
        """Yield the broken rules, the measures that changed, and the most unusual measure of each column or pair."""
        subtests = self.result.details["subtests"]
        shown, seen = [], set()
        # The sub-tests come with the most unusual first.
        for subtest in (subtest for subtest in subtests if subtest["kind"] != "rule"):
            subject = drift.subject(subtest) or subtest["kind"]
            if subtest["changed"] or subject not in seen:
                shown.append(subtest)
            seen.add(subject)
        measures = drift.column_table(self.result, shown, "This batch") if shown else ()
        yield OnPages([*_broken_rules(subtests), *measures])

    def panels(self) -> Iterable[Panel]:
        from kerneltest.methods.baseline import plots

        return plots.measure_panels(self.result, self.result.picture)
