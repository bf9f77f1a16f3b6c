"""Checking the rules of --expect where there is no history: on one table alone, or beside a test of two."""

from collections.abc import Sequence
from dataclasses import replace

from kerneltest.commands import Request
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.history.rules.base import Batch, check
from kerneltest.history.rules.of_rows import NoDuplicates
from kerneltest.history.rules.parsing import parse_rule, with_columns
from kerneltest.io.source import Source
from kerneltest.io.survey import Survey
from kerneltest.methods.baseline import RuleSettings
from kerneltest.methods.baseline.details import Finding, HistoryDetails
from kerneltest.methods.baseline.judge import evidence_of, same_schema
from kerneltest.methods.baseline.readings import any_value, with_helpers
from kerneltest.methods.baseline.rules import stated_findings
from kerneltest.methods.outcome import conclude
from kerneltest.result import Result, plain
from kerneltest.support.spelling import counted


def _checked(table: Source, request: Request, mapper: Mapper | None) -> tuple[list[Finding], list[str], Dataset]:
    """Return a finding for each rule that the table breaks, all the rules, and the table's rows."""
    rules = [with_columns(parse_rule(text), table.column) for text in request.settings(RuleSettings).expect]
    ruled = {name: name for rule in rules for name in rule.columns}
    whole_rows = table.names if any(isinstance(rule, NoDuplicates) for rule in rules) else []
    reading = replace(request.reading, time=None, group=None)
    survey = Survey.of(table, list(dict.fromkeys([*ruled, *whole_rows])), reading, mapper)
    readings = {name: (name, any_value(survey, name)) for name in whole_rows}
    data = survey.dataset(with_helpers(survey, readings, {}, ruled), [])
    rules = [rule for rule in rules if rule.applies_to(data.sample)]
    return stated_findings(rules, check(rules, Batch(data)), data.n), list(map(str, rules)), data


def rules_alone(table: Source, request: Request, mapper: Mapper | None) -> Result[HistoryDetails]:
    """Return the result of checking one table against the user's rules."""
    findings, rules, data = _checked(table, request, mapper)
    subtests = [finding.subtest(request.null.alpha) for finding in findings]
    details = HistoryDetails(
        batches=0, n_reference=0, n_current=data.n, subtests=subtests, segments=[], rules=rules, **same_schema()
    )
    result = conclude(
        "drift",
        replace(Dataset.without_rows(data.n), notes=data.notes),
        evidence_of(findings),
        None,
        request.null,
        method="rules",
        hypothesis=f"every row obeys the {counted(len(rules), 'rule')}",
        claim="some rows break a rule",
        effect=float(bool(findings)),
        settings={"null": "none"},
        details=details,
    )
    return replace(result, view="methods.baseline.findings:RulesView")


def with_rules(result: Result, table: Source, request: Request, mapper: Mapper | None) -> Result:
    """Return the result of a test of two tables, rejected if the current one breaks any of the user's rules."""
    findings: Sequence[Finding] = _checked(table, request, mapper)[0]
    if not findings:
        return result
    decision = evidence_of(findings).decide(result.alpha)
    subtests = plain([finding.subtest(result.alpha) for finding in findings])
    return replace(
        result,
        pvalue=decision.pvalue,
        statistic=float(decision.statistic),
        threshold=decision.threshold,
        effect=1.0,
        details={**result.details, "subtests": [*subtests, *result.details["subtests"]]},
        null_distribution=decision.draws,
    ).decided()
