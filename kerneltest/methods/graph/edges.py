"""Reading a causal graph: from lines such as `a -> b`, from DOT or dagitty's plain edges, or from Python's values."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

from kerneltest.methods.graph import is_file
from kerneltest.support.errors import InputError, quoted

# A graph of this many nodes can imply some 5000 tests.
MOST_NODES = 100
# Such a graph, with every edge and its drawing's attributes, is smaller than this.
_MOST_CHARACTERS = 2_000_000
_TOKEN = re.compile(
    r"""(?P<skipped>[^\S\n]+|(?<!\S)\#.*|//.*|/\*(?s:.*?)\*/)
    |(?P<attributes>\[(?:"[^"]*"|[^\]"])*\])
    |(?P<arrow><-+>|-+>|<-+|→|←)
    |(?P<quoted>"(?:[^"\\\n]|\\.)*"|'[^'\n]*')
    |(?P<name>(?:[^\s"{}\[\];,=<>→←-]|(?<=\S)-(?![->]))+)
    |(?P<other>(?s:.))""",
    re.VERBOSE,
)
# A statement is matched on one letter for each token: n for a name, a for an arrow, and any other token as it is.
_SIDE = r"(?:n|\{[n,;]+\})"
_EDGES = rf"{_SIDE}(?:a{_SIDE})+"
# In DOT and dagitty, h is a word that opens a block, as in `digraph G {`, and d one that takes the drawing's defaults.
_KEYWORDS = dict.fromkeys(("strict", "digraph", "dag", "subgraph"), "h") | dict.fromkeys(("node", "edge", "graph"), "d")
_WRAPPED = re.compile(rf"(?P<skipped>h+n?\{{|n=n|d)|{_EDGES}|n|[{{}};,]")
_PLAIN = re.compile(rf"(?:{_EDGES}|n)(?=;)|;")


class Confounder(NamedTuple):
    """The unobserved common cause that `a <-> b` stands for."""

    first: str
    second: str


class _Token(NamedTuple):
    letter: str
    text: str
    line: int


def _tokens(text: str) -> Iterator[_Token]:
    """Yield the tokens without spaces and comments. A line's end counts as a semicolon."""
    line = 1
    for match in _TOKEN.finditer(text + "\n"):
        kind, word = match.lastgroup or "", match[0]
        if kind == "quoted":
            yield _Token("q", word[1:-1].replace('\\"', '"'), line)
        elif kind != "skipped":
            letter = {"name": "n", "arrow": "a", "attributes": "["}.get(kind, ";" if word == "\n" else word)
            yield _Token(letter, word, line)
        line += word.count("\n")


def _as_wrapped(tokens: Sequence[_Token]) -> Iterator[_Token]:
    """Yield the tokens as DOT and dagitty mean them, without attributes and the ends of lines."""
    for token in tokens:
        if token.letter != "[" and token.text != "\n":
            keyword = _KEYWORDS.get(token.text.lower()) if token.letter == "n" else None
            yield token._replace(letter=keyword or token.letter.replace("q", "n"))


def _as_plain(tokens: Sequence[_Token]) -> Iterator[_Token]:
    """Yield the tokens of plain lines, where words that follow each other are one name, except within braces."""
    in_braces, before = False, ";"
    groups = [(letter, list(group)) for letter, group in groupby(tokens, lambda token: token.letter)]
    for (letter, group), (after, _) in pairwise([*groups, (";", [])]):
        in_braces = letter == "{" or (in_braces and letter != "}")
        # Several words with no arrow beside them are likelier a mistyped edge than a name, so they stay apart.
        if letter == "n" and not in_braces and "a" in (before, after):
            group = [group[0]._replace(text=" ".join(token.text for token in group))]
        if not (letter == "[" and "=" in group[0].text):
            yield from (token._replace(letter=letter.replace("q", "n")) for token in group)
        before = letter


def _add_statement(graph: nx.DiGraph, tokens: Sequence[_Token]) -> None:
    """Add a node, or a chain of nodes and arrows."""
    before, arrow = list[str](), ""
    for is_arrow, group in groupby(tokens, lambda token: token.letter == "a"):
        texts = [token.text for token in group if token.letter in "an"]
        if is_arrow:
            arrow = texts[0]
            continue
        graph.add_nodes_from(texts)
        for left, right in product(before, texts):
            forward, backward = arrow[-1] in ">→", arrow[0] in "<←"
            if forward and backward:
                graph.add_edges_from((Confounder(*sorted((left, right))), end) for end in (left, right))
            else:
                graph.add_edge(*((left, right) if forward else (right, left)))
        before = texts


def _parsed(text: str, label: str) -> nx.DiGraph:
    found = list(_tokens(text))
    wrapped = re.match(r"h+n?\{", "".join(token.letter for token in islice(_as_wrapped(found), 4)))
    tokens, statement = (list(_as_wrapped(found)), _WRAPPED) if wrapped else (list(_as_plain(found)), _PLAIN)
    graph, letters, start = nx.DiGraph(), "".join(token.letter for token in tokens), 0
    while start < len(letters):
        if not (match := statement.match(letters, start)):
            number = tokens[start].line
            line = text.split("\n")[number - 1].strip()
            raise InputError(
                f"{label}, line {number}: cannot read {quoted(line)}. Write each edge as a -> b, "
                "and put a name with unusual characters in double quotes."
            )
        if not match.lastgroup:
            _add_statement(graph, tokens[start : match.end()])
        start = match.end()
    return graph


def _file_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is too long for a graph, which may have {_MOST_CHARACTERS:,} characters.")
    return text


def _of_values(edges: Any) -> nx.DiGraph:
    """Return the graph of a networkx DiGraph, of pairs of names, or of lines."""
    if isinstance(edges, nx.DiGraph):
        return nx.relabel_nodes(nx.DiGraph(edges), str)
    items = list(edges) if isinstance(edges, list | tuple | set | nx.reportviews.OutEdgeView) else [edges]
    if all(isinstance(item, str) for item in items):
        return _parsed("\n".join(items), "the edges")
    if all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        return nx.DiGraph([(str(cause), str(effect)) for cause, effect in items])
    raise InputError('edges must be a file, a directed graph, or a list of pairs such as ("a", "b").')


def require_acyclic(graph: nx.DiGraph) -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [cause for cause, _ in nx.find_cycle(graph)]
        raise InputError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of these edges.")


def read_graph(edges: Any) -> nx.DiGraph:
    """Return the graph that --edges gives. Its nodes are names, and a `Confounder` for each two-headed arrow."""
    if edges is None:
        raise InputError("graph needs --edges, a file with lines such as a -> b.")
    graph = _parsed(_file_text(Path(edges)), os.fspath(edges)) if is_file(edges) else _of_values(edges)
    if not graph:
        raise InputError("the graph is empty. Write each edge on a line, as a -> b.")
    if (count := sum(isinstance(node, str) for node in graph)) > MOST_NODES:
        raise InputError(f"graph takes at most {MOST_NODES} nodes, and this has {count:,}. Test a part of it.")
    require_acyclic(graph)
    return graph
