"""Checking a batch against its rules: those that its history obeyed, and those that the user states."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kerneltest.data.columns import Array
from kerneltest.history.baseline import Baseline
from kerneltest.history.rules.base import Batch, Rule, Violations, check
from kerneltest.history.rules.learning import LearnedRule
from kerneltest.inference.evidence import Analytic
from kerneltest.methods.baseline.details import PAST_BATCHES, Finding
from kerneltest.methods.drift.details import Description
from kerneltest.support.spelling import counted

# Learned rules have this share of the level.
_RULES_SHARE = 0.35


def _described(rule: Rule, found: Violations, rows: int) -> Description:
    """Describe a broken rule. One that was checked on a share of the keys has its count scaled up to all `rows`."""
    estimated = found.sampled
    count = round(found.count * rows / found.checked) if estimated else found.count
    summary = rule.breach(("about " if estimated else "") + counted(count, "row"))
    if found.examples:
        summary += f" ({', '.join(found.examples[:3])})"
    description = Description(
        summary=f"{summary}, against {rule}", rule=str(rule), violations=count, examples=list(found.examples)
    )
    if len(rule.columns) == 1:
        return description | Description(column=rule.columns[0])
    return description | Description(columns=list(rule.columns)) if rule.columns else description


def stated_findings(rules: Sequence[Rule], found: Sequence[Violations], rows: int) -> list[Finding]:
    """Return a finding for each of the user's rules that any row broke."""
    broken = ((rule, violations) for rule, violations in zip(rules, found) if violations.count)
    return [
        Finding.certain("rule", _described(rule, violations, rows), violations.count) for rule, violations in broken
    ]


def _threshold(learned: LearnedRule, found: Violations, level: float) -> float:
    """Return the most violations that would be no finding at this level."""
    counts = np.unique(np.geomspace(1, found.checked + 1, 200).astype(int)).tolist()
    return next((count for count in counts if learned.pvalue(replace(found, count=count)) <= level), counts[-1]) - 1


def rule_findings(
    baseline: Baseline, batch: Batch, stated: Sequence[Rule], peers: Array, skip: Collection[str]
) -> tuple[list[Finding], list[str]]:
    """Return a finding for each rule that the batch broke, and the rules that were checked.

    `peers` has the indices of the past batches that fell on the same end of a month. What they all did is no fault.
    """
    if "rule" in skip:
        return [], []
    spelt = set(map(str, stated))
    learned = [
        each
        for each in baseline.learned_rules
        if each.rule.kind not in skip
        and str(each.rule) not in spelt
        and each.rule.applies_to(batch.data.sample)
        and not (len(peers) and set(peers.tolist()) <= set(each.incidents))
    ]
    stated = [rule for rule in stated if rule.applies_to(batch.data.sample)]
    rules = [*stated, *(each.rule for each in learned)]
    found = check(rules, batch)
    findings = stated_findings(stated, found, batch.data.n)
    with_exceptions = Counter(each.rule.family for each in learned if each.exceptions)
    for each, violations in zip(learned, found[len(stated) :]):
        if violations.count:
            evidence = Analytic(
                each.pvalue(violations), violations.count, partial(_threshold, each, violations), PAST_BATCHES
            )
            # Most rules will never be broken. Those that have had an exception show how many of a family may be (Good,
            # 1953). The factor e is there because a rate that breaks a rule today would mostly have broken it before.
            weight = _RULES_SHARE * math.e / (1 + with_exceptions[each.rule.family])
            description = _described(each.rule, violations, batch.data.n)
            findings.append(Finding("rule", description, violations.count / violations.checked, evidence, weight))
    return findings, list(map(str, rules))
