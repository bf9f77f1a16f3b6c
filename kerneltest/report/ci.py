"""A gate's results as JUnit XML and as Markdown."""

import re
from xml.etree import ElementTree

from kerneltest.report import words
from kerneltest.result import DOUBTED, ERROR, FAILED, INCONCLUSIVE, PASSED, BrokenCheck, Results

_ELEMENTS = {FAILED: "failure", ERROR: "error", INCONCLUSIVE: "error"}


def junit(results: Results, title: str) -> bytes:
    elements = [_ELEMENTS.get(check.status) for check in results]
    counts = {"tests": len(results), "failures": elements.count("failure"), "errors": elements.count("error")}
    totals = {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=words.visible(title), skipped="0")
    for check, element in zip(results, elements):
        case = ElementTree.SubElement(
            suite, "testcase", name=words.visible(check.name), classname=f"kerneltest.{check.test}"
        )
        summary = words.visible(words.check_summary(check))
        if element:
            ElementTree.SubElement(case, element, message=summary, type=check.status).text = summary
        if not isinstance(check, BrokenCheck):
            numbers = f"adjusted p = {check.pvalue_adjusted:.4g}, effect = {check.effect:.4g}, rows = {check.n}"
            ElementTree.SubElement(case, "system-out").text = "\n".join([numbers, *map(words.visible, check.warnings)])
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _escaped(text: str) -> str:
    """Nothing that Markdown, or a code host, would take for a link, a tag, a mention or a formula."""
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return re.sub(
        r"[][\\`*_{}|~#!$@<>&]|:(?=\S)|(?<=www)\.",
        lambda m: entities.get(m[0], "\\" + m[0]),
        words.visible(text),
    )


def markdown(results: Results, title: str) -> bytes:
    passed = sum(check.status == PASSED for check in results)
    lines = [f"## {_escaped(title)}: {passed} of {len(results)} checks passed", ""]
    lines += ["| Check | Test | Status | Adjusted p | Effect | Rows |", "|---|---|---|--:|--:|--:|"]
    notes = []
    for check in results:
        numbers = ["", "", ""]
        if not isinstance(check, BrokenCheck):
            numbers = [
                _escaped(words.pvalue(check.pvalue_adjusted)),
                words.effect(check.effect),
                f"{check.n:,}",
            ]
        status = check.status if check.status == PASSED else f"**{check.status}**"
        lines.append("| " + " | ".join([_escaped(check.name), check.test, status, *numbers]) + " |")
        remarks = [words.check_summary(check)] * (check.status != PASSED)
        remarks += [warning for warning in getattr(check, "warnings", []) if not warning.startswith(DOUBTED)]
        notes += [f"- **{_escaped(check.name.strip())}**: {_escaped(remark)}" for remark in remarks]
    return "\n".join([*lines, "", *notes, ""]).encode()
