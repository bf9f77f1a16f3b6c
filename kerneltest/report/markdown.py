"""Blocks as Markdown, for a pull request or a CI job's summary."""

import re
from collections.abc import Iterable, Iterator

from kerneltest.methods.outcome import Outcome
from kerneltest.report.blocks import Block, Bullets, Facts, Heading, Lead, OnPages, Paragraph, Section, Table
from kerneltest.report.layout import blocks_of
from kerneltest.report.words import visible

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# What Markdown or a code host takes for a link, a tag, a mention or a formula; and at a line's start, for a list.
_SPECIAL = re.compile(r"[][\\`*_{}|~#!$@<>&]|:(?=\S)|(?<=www)\.|^[-+=](?!\d)")


def _escaped(text: str) -> str:
    plain = _SPECIAL.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), visible(text).strip())
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", plain)


def _table(block: Table) -> Iterator[str]:
    yield "| " + " | ".join(map(_escaped, block.headings)) + " |"
    yield "|" + "".join("--:|" if index in block.numeric else "---|" for index in range(len(block.headings)))
    for index, row in enumerate(block.rows):
        cells = list(map(_escaped, row))
        cells[0] = f"**{cells[0]}**" if index in block.marked else cells[0]
        yield "| " + " | ".join(cells) + " |"


def _paragraphs(blocks: Iterable[Block], depth: int) -> Iterator[str]:
    for block in blocks:
        match block:
            case Lead(text):
                yield f"**{_escaped(text)}**"
            case Paragraph(text):
                yield _escaped(text)
            case Bullets(lines):
                yield "\n".join(f"- {_escaped(line)}" for line in lines)
            case Facts(facts):
                yield "\n".join(f"- {label}: {_escaped(text)}" for label, text in facts.items())
            case Table():
                yield "\n".join(_table(block))
            case Heading(text):
                yield f"{'#' * depth} {text}"
            case OnPages(inner):
                yield from _paragraphs(inner, depth)
            case Section(title, _, inner):
                yield f"{'#' * depth} {_escaped(title)}"
                yield from _paragraphs(inner, depth + 1)


def page(result: Outcome, title: str) -> str:
    # It ends with a blank line, since a job's summary may go on below it.
    return "".join(f"{text}\n\n" for text in [f"## {_escaped(title)}", *_paragraphs(blocks_of(result), 3)])
