"""Whether a batch is the one that was due: it has rows, they are new, and no period before it is missing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from kerneltest.history.baseline import Baseline
from kerneltest.history.naming import gaps, periods_after, usually_filled
from kerneltest.history.periods import DAY, period_start
from kerneltest.history.summary import Summary
from kerneltest.history.timeline import most_incidents
from kerneltest.history.upkeep import is_far_ahead
from kerneltest.methods.baseline.details import Finding
from kerneltest.methods.drift.details import Description
from kerneltest.support.errors import listing
from kerneltest.support.spelling import counted

# A stored batch with under this share of the new one's rows had only begun, so the new one is no repeat.
_BEGUN_SHARE = 0.75


@dataclass(frozen=True)
class Freshness:
    """What a batch's date says of it. `baseline` no longer has the batch's own stored copy, if it had one."""

    baseline: Baseline
    findings: list[Finding]
    # Whether the batch's name gives it a place on the calendar.
    placed: bool = False
    notes: list[str] = field(default_factory=list)


def _finding(baseline: Baseline, summary: str) -> Finding:
    column = Description(column=baseline.batch) if baseline.batch else Description()
    return Finding.certain("freshness", column | Description(summary=summary))


def _names(baseline: Baseline) -> list[str]:
    return [batch["name"] for batch in baseline.batches]


def of_empty_batch(baseline: Baseline, due: str) -> Freshness:
    """Judge a batch without rows. It is no finding on a day that never has any. `due` is its name, if that is known."""
    names, every = _names(baseline), baseline.every
    if every and not usually_filled(
        [due] if due else periods_after(names[-1], every, baseline.timezone, 1), names, every
    ):
        return Freshness(baseline, [], notes=[f"The batch has no rows, which is usual for this {every}."])
    usual = round(float(np.median([batch["rows"] for batch in baseline.batches])))
    summary = f"{due or 'the batch'} has no rows; a batch usually has {usual:,}"
    return Freshness(baseline, [Finding.certain("freshness", Description(summary=summary))])


def _misdated(baseline: Baseline, name: str) -> str:
    """Say why a batch of this period cannot be the next one, or return "" if it can."""
    names = _names(baseline)
    if period_start(name) < period_start(names[0]):
        return f"the rows are from {name}, before the whole history, which begins on {names[0]}"
    if is_far_ahead(name, names) and period_start(name).astype(int) > time.time() + DAY:
        return f"the rows are from {name}, which lies in the future"
    return ""


def _repeated(baseline: Baseline, batch: Summary) -> Iterator[str]:
    """Say which stored batch has the same rows, unless batches often repeat, as snapshots of a quiet table do."""
    fingerprints = [past["fingerprint"] for past in baseline.batches]
    if len(fingerprints) - len(set(fingerprints)) <= most_incidents(len(fingerprints)):
        for past in reversed(baseline.batches):
            if batch["fingerprint"] in (past["fingerprint"], *past.get("parts", ())):
                yield f"these are the same rows as in {past['name']}"


def freshness(baseline: Baseline, batch: Summary, due: str, complete: bool) -> Freshness:
    """Judge a batch by its name, which is empty if it has none, and by its fingerprint.

    `due` names the batch that --at expects, if any. `complete` says that the history has every earlier batch that has
    rows, so that a gap before this one is a fault of the table.
    """
    name, every, reasons, notes = batch["name"], baseline.every, [], []
    if due and name and name != due:
        reasons.append(f"the rows are from {name}, and {due} was expected")
    stored = next((past for past in reversed(baseline.batches) if past["name"] == (name or due)), None)
    if stored:
        if not due and stored["rows"] >= _BEGUN_SHARE * batch["rows"]:
            reasons.append(f"the rows are from {name}, which is in the history already. For a rerun, pass --at {name}")
        baseline = replace(baseline, batches=[past for past in baseline.batches if past is not stored])
    misdated = _misdated(baseline, name) if every and name and name != due else ""
    reasons += filter(None, [misdated, *_repeated(baseline, batch)])
    findings = [_finding(baseline, reason) for reason in reasons[:1]]

    names = _names(baseline)
    if every and name and not reasons and (runs := gaps([names[-1], name], every, baseline.timezone, names)):
        missing = f"{counted(len(runs[0]), every)} before {name}: {listing(runs[0], 3)}"
        if not complete:
            notes.append(f"The baseline lacks {missing}.")
        # With --at, each missing period has failed its own run. Gaps that come often are no finding either.
        elif due or len(gaps(names, every, baseline.timezone, names)) > most_incidents(len(names)):
            notes.append(f"There are no rows for {missing}.")
        else:
            findings.append(_finding(baseline, f"there are no rows for {missing}"))
    return Freshness(baseline, findings, bool(every and name and not misdated), notes)
