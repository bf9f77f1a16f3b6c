"""Matching a table's columns to those of a baseline, and to the rules that the user states."""

from collections.abc import Sequence
from dataclasses import replace

from kerneltest.data.columns import CATEGORY, folded
from kerneltest.data.dataset import Dataset
from kerneltest.data.parallel import Mapper
from kerneltest.history.baseline import Baseline
from kerneltest.history.labels import by_hash
from kerneltest.history.rules.base import Rule
from kerneltest.history.rules.parsing import Allowance, parse_rule, with_columns
from kerneltest.history.specs import GAPS
from kerneltest.io.agreement import type_name
from kerneltest.io.kinds import ID, Reading
from kerneltest.io.load import Names
from kerneltest.io.source import Source
from kerneltest.io.sources.baseline import BaselineSource
from kerneltest.io.survey import Survey
from kerneltest.methods.baseline import RuleSettings
from kerneltest.methods.baseline.readings import Readings, reading_for, spec_name, spelt_as_stored
from kerneltest.methods.drift.details import Schema
from kerneltest.settings import ReadSettings
from kerneltest.support.errors import InputError, listing


def baseline_in(source: Source) -> Baseline:
    """Return the baseline that the source holds, or raise an error if it holds something else."""
    content = source.content if isinstance(source, BaselineSource) else None
    if not isinstance(content, bytes | Baseline):
        raise InputError(f"{source.label} is no baseline. Write one with `kerneltest baseline --save`.")
    return content if isinstance(content, Baseline) else Baseline.parse(content, source.label)


def chosen_columns(source: Source, variables: Names, known: Sequence[str]) -> list[str]:
    """Return the source's columns that --x and --ignore leave. --ignore may also name one of `known`."""
    others = {folded(name): name for name in known if not source.find(name)}
    either = Source(source.label, [*source.names, *others.values()])
    ignored = either.select(variables["ignore"]) if "ignore" in variables else []
    selected = source.select(variables["x"]) if "x" in variables else source.names
    return [name for name in selected if name not in ignored]


def matched(
    source: Source, baseline: Baseline, extra: Sequence[str], settings: ReadSettings, mapper: Mapper | None
) -> tuple[Survey, dict[str, tuple[str, Reading]], Schema]:
    """Match a table's columns to the baseline's. Return its survey, how to read them, and how its schema differs.

    The readings leave out lost and retyped columns. `extra` names other columns of the table to survey.
    """
    settings.refuse("with a baseline, which has settled the kinds", "as_")
    table_names = {name: table_name for name in baseline.columns if (table_name := source.find(name))}
    if not table_names and len(baseline.columns) > 1:
        raise InputError(f"{source.label} and the baseline share no column names.")
    survey = Survey.of(source, list(dict.fromkeys([*table_names.values(), *extra])), settings, mapper)
    readings = {
        name: reading_for(survey, table_name, baseline.columns[name]) for name, table_name in table_names.items()
    }
    labelled = survey.with_labels({table_names[name]: reading for name, reading in readings.items() if reading})
    for name, table_name in table_names.items():
        if baseline.columns[name].get("any_spelling") and readings[name] and labelled[table_name].kind == CATEGORY:
            past = [batch["columns"][name] for batch in baseline.batches]
            labelled[table_name] = spelt_as_stored(survey, table_name, labelled[table_name], past)
    known = Source("", [*baseline.columns, *baseline.ignored])
    schema: Schema = {
        "added": [name for name in source.names if not known.find(name)],
        "lost": [name for name in baseline.columns if name not in table_names],
        "retyped": [
            {
                "column": name,
                "reference": spec_name(baseline.columns[name]),
                "current": type_name(labelled.get(table_name, survey.readings[table_name])),
            }
            for name, table_name in table_names.items()
            if not readings[name] or labelled[table_name].kind == ID
        ],
        "left_out": {name: spec["reason"] for name, spec in baseline.columns.items() if spec["kind"] == GAPS},
        "new_categories": {},
    }
    usable = {
        name: (table_name, labelled[table_name])
        for name, table_name in table_names.items()
        if readings[name] and labelled[table_name].kind != ID
    }
    return survey, usable, schema


def with_note_on_added(data: Dataset, added: Sequence[str]) -> Dataset:
    note = f"Not compared, as the baseline lacks them: {listing(added)}."
    return replace(data, notes=[*data.notes, note]) if added else data


def check_spelling(options: RuleSettings) -> None:
    """Refuse a rule that cannot be read, before any table is opened."""
    for text in options.expect:
        parse_rule(text)
    for text in options.allow:
        Allowance.parse(text)


def with_rule_options(baseline: Baseline, options: RuleSettings, table: Source | None) -> Baseline:
    """Return the baseline with the rules of --expect added, and those of --allow switched off.

    --allow also removes a rule that an earlier --expect added. A rule's columns must be in the baseline or the `table`.
    """
    known = Source("the baseline", [*baseline.columns, *baseline.ignored])

    def spelling(name: str) -> str:
        return known.find(name) or (table or known).column(name)

    expected = [with_columns(parse_rule(text), spelling) for text in options.expect]
    allowed = [Allowance.parse(text).with_columns(spelling) for text in options.allow]

    def covered(rule: Rule, allowances: Sequence[Allowance]) -> bool:
        return any(allowance.covers(rule.name, rule.columns, rule.arguments()) for allowance in allowances)

    kept = [text for text in baseline.expected if not covered(parse_rule(text), allowed)]
    return replace(
        baseline,
        expected=list(dict.fromkeys([*kept, *map(str, expected)])),
        allowed=list(dict.fromkeys([*baseline.allowed, *map(str, allowed)])),
    )


def stated_rules(baseline: Baseline, table: Source) -> tuple[list[Rule], dict[str, str]]:
    """Return the user's rules, and the table's name for each of their columns.

    A rule is left out if the baseline's schema reports one of its columns as lost.
    """
    rules = [parse_rule(text) for text in baseline.expected]
    rules = [rule for rule in rules if all(table.find(name) or name not in baseline.columns for name in rule.columns)]
    return rules, {name: table.column(name) for rule in rules for name in rule.columns}


def with_labels_at_hand(baseline: Baseline, readings: Readings) -> Baseline:
    """Return the baseline knowing the names of the labels in the table that these readings are for."""
    labels = {name: reading.labels for name, (_, reading) in readings.items() if name in baseline.columns}
    return replace(baseline, labels_at_hand={name: by_hash(each) for name, each in labels.items() if each})
