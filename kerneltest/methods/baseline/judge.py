"""Testing a new batch against a history: its freshness, its schema, its rules, and its measures.

Each sub-test has a share of the level, and any one of them can reject.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.data.dataset import Dataset
from kerneltest.history.baseline import Baseline
from kerneltest.history.rules.base import Batch, Rule
from kerneltest.history.specs import GAPS
from kerneltest.history.summary import Summary
from kerneltest.history.timeline import Timeline
from kerneltest.inference.evidence import AnyOf, Evidence, no_evidence
from kerneltest.methods.baseline.details import PAST_BATCHES, Finding, HistoryDetails, HistoryPicture
from kerneltest.methods.baseline.freshness import freshness, of_empty_batch
from kerneltest.methods.baseline.measures import measure_findings
from kerneltest.methods.baseline.ranking import causes_first
from kerneltest.methods.baseline.rules import rule_findings
from kerneltest.methods.baseline.segments import find_segments
from kerneltest.methods.drift.details import DRAWN_FINDINGS, Schema, schema_descriptions
from kerneltest.methods.outcome import conclude
from kerneltest.result import Result
from kerneltest.settings import NullSettings
from kerneltest.support.errors import InputError, listing


def same_schema() -> Schema:
    return Schema(added=[], lost=[], retyped=[], left_out={}, new_categories={})


@dataclass(frozen=True)
class Arrival:
    """A batch that is to be judged, with all that is known of it. It is None if it has no rows."""

    batch: Batch | None
    # This names the batch that --at expects, if any.
    due: str = ""
    # Whether the batch is known to come next after the history's last, as it is when both come from one table.
    follows: bool = False
    # Whether the history has every earlier batch that has rows, so that a gap before this one is a fault of the table.
    complete: bool = False
    # Whether the user has said that its changes are meant, so that only their own rules are checked.
    accepted: bool = False
    # These are the user's own rules.
    stated: Sequence[Rule] = ()
    schema: Schema = field(default_factory=same_schema)
    notes: Sequence[str] = ()


def _notes_on_first_values(baseline: Baseline, batch: Summary) -> list[str]:
    filled = (name for name, column in batch["columns"].items() if column["n"])
    new = [name for name in filled if not any(past["columns"][name]["n"] for past in baseline.batches)]
    return [f"Not compared, as no earlier batch has a value: {listing(new)}."] if new else []


def _findings(
    baseline: Baseline, arrival: Arrival, skip: Collection[str], level: float
) -> tuple[Baseline, list[Finding], list[str], list[str]]:
    """Return the history by which the batch was judged, every sub-test, the rules that were checked, and notes."""
    batch = arrival.batch
    if not (batch and batch.summary):
        fresh = of_empty_batch(baseline, arrival.due)
        return baseline, fresh.findings, [], fresh.notes
    fresh = freshness(baseline, batch.summary, arrival.due, arrival.complete)
    baseline, names = fresh.baseline, [past["name"] for past in fresh.baseline.batches]
    timeline = None
    if fresh.placed:
        timeline = Timeline.dated([*names, batch.summary["name"]], str(baseline.every))
    elif arrival.follows and not baseline.every:
        timeline = baseline.timeline()
    peers = np.flatnonzero(timeline.peers) if timeline else np.empty(0, int)
    if arrival.accepted:
        of_rules, checked = rule_findings(replace(baseline, batches=[]), batch, arrival.stated, peers, skip)
        return (
            baseline,
            fresh.findings + of_rules,
            checked,
            ["This batch's changes are accepted, so it was not compared."],
        )
    of_rules, checked = rule_findings(baseline, batch, arrival.stated, peers, skip)
    of_measures = measure_findings(baseline, batch.summary, timeline, skip, level)
    if not (of_measures or checked):
        raise InputError("no sub-test is left for these columns. Leave out --skip or --ignore.")
    of_schema = [Finding.certain("schema", change) for change in schema_descriptions(arrival.schema)]
    notes = [*fresh.notes, *_notes_on_first_values(baseline, batch.summary)]
    return baseline, [*of_schema, *fresh.findings, *of_rules, *of_measures], checked, notes


def evidence_of(findings: Sequence[Finding]) -> Evidence:
    leaves, weights = [finding.evidence for finding in findings], [finding.weight for finding in findings]
    return AnyOf(leaves, weights) if findings else no_evidence(PAST_BATCHES)


def judged(baseline: Baseline, arrival: Arrival, skip: Collection[str], null: NullSettings) -> Result[HistoryDetails]:
    """Test the new batch against the baseline's past ones, leaving out the kinds of sub-test in `skip`."""
    baseline, findings, checked, notes = _findings(baseline, arrival, skip, null.level)
    reported = [(finding, finding.subtest(null.alpha)) for finding in findings if finding.kind not in skip]
    order = causes_first([subtest for _, subtest in reported])
    reported = [reported[index] for index in order]
    subtests = [subtest for _, subtest in reported]
    changed = [subtest for subtest in subtests if subtest["changed"]]
    bands = [(subtest, finding.band) for finding, subtest in reported if finding.band]
    # Without a finding, the two measures that came closest are drawn.
    drawn = [(subtest, band) for subtest, band in bands if subtest["changed"]][:DRAWN_FINDINGS] or bands[:2]

    summary = arrival.batch.summary if arrival.batch else None
    name, rows = (summary["name"], summary["rows"]) if summary else (arrival.due, 0)
    details = HistoryDetails(
        batches=len(baseline.batches),
        n_reference=sum(past["rows"] for past in baseline.batches),
        n_current=rows,
        subtests=subtests,
        segments=find_segments([*baseline.batches, summary], subtests) if summary else [],
        rules=checked,
        **arrival.schema,
    )
    if name:
        details["batch"] = name
    subject, others = f"batch {name}" if name else "this batch", f"the {len(baseline.batches)} before it"
    result = conclude(
        "drift",
        Dataset.without_rows(rows),
        evidence_of([finding for finding, _ in reported]),
        None,
        null,
        method="baseline",
        hypothesis=f"this batch is like {others}",
        claim=f"{subject} is unlike {others}",
        effect=max((subtest["effect"] for subtest in changed or subtests[:1]), default=0.0),
        settings={"kinds": {name: spec["kind"] for name, spec in baseline.columns.items() if spec["kind"] != GAPS}},
        details=details,
        picture=HistoryPicture([*(past["name"] for past in baseline.batches), name or "new"], drawn),
    )
    return replace(result, view="methods.baseline.findings:BatchView", warnings=[*arrival.notes, *notes])
