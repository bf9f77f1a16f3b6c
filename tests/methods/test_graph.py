import json
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textbook import autoregressive

from kerneltest import InputError, graph, indep
from kerneltest.methods.graph.edges import read_graph
from kerneltest.methods.graph.statements import implied

EDGES = [("a", "c"), ("b", "c"), ("c", "d"), ("d", "e"), ("b", "e")]


def table_of(rng, n=400):
    a, b, *noise = rng.standard_normal((5, n))
    c = np.abs(a) + (b > 0) + 0.5 * noise[0]
    d = np.digitize(c + 0.6 * noise[1], [1, 2])
    return pd.DataFrame(
        {"a": a, "b": b > 0, "c": np.exp(c), "d": np.array(list("pqr"))[d], "e": d + (b > 0) + noise[2]}
    )


def test_a_true_graph_is_seldom_broken(rng):
    verdicts = [graph(table_of(rng, 200), edges=EDGES).verdict for _ in range(20)]
    assert verdicts.count("not-rejected") >= 17


@pytest.mark.parametrize("missing", EDGES)
def test_a_missing_edge_is_found_and_named(rng, missing):
    results = graph(table_of(rng), edges=[f"{a} -> {b}" for a, b in EDGES if (a, b) != missing] + list("abcde"))
    (mend,) = results.mends
    assert results.verdict == "rejected" and {mend["cause"], mend["effect"]} == set(missing)
    assert mend["mends"] == sum(each.reject for each in results) == sum(bool(each.mended_by) for each in results)


def test_a_statement_is_the_test_that_indep_makes(rng):
    table = table_of(rng).assign(c=lambda t: t.c.mask(t.index < 30), a=lambda t: t.a.mask(t.index % 10 == 0))
    for each in graph(table, edges=EDGES):
        alone = indep(each.x, each.y, each.given or None, data=table)
        assert (each.n, each.n_dropped, each.null_hypothesis) == (alone.n, alone.n_dropped, alone.null_hypothesis)
        assert each.effect == pytest.approx(alone.effect, abs=0.02)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 2))
def test_the_statements_are_those_of_a_linear_model(seed, hidden):
    """With generic coefficients, a partial correlation vanishes exactly where the graph separates the pair."""
    rng, names = np.random.default_rng(seed), list("abcdef")
    weights = np.triu(rng.uniform(0.5, 1, (6, 6)) * (rng.random((6, 6)) < 0.4), 1)
    dag = nx.relabel_nodes(nx.DiGraph(weights), dict(enumerate(names)))
    mixing, observed = np.linalg.inv(np.eye(6) - weights), list(rng.permutation(names)[hidden:])

    def independent(*nodes):
        index = [names.index(node) for node in nodes]
        return abs(np.linalg.inv((mixing.T @ mixing)[np.ix_(index, index)])[0, 1]) < 1e-9

    def separable(x, y):
        others = [node for node in observed if node not in (x, y)]
        return any(independent(x, y, *some) for size in range(5) for some in combinations(others, size))

    statements = list(implied(dag, observed))
    assert all(independent(x, y, *rest) and set(rest) <= set(observed) for x, y, rest in statements)
    assert {frozenset(each[:2]) for each in statements} == {
        frozenset(pair) for pair in combinations(observed, 2) if separable(*pair)
    }


def test_a_node_that_is_no_column_is_unobserved(rng):
    results = graph(table_of(rng).drop(columns="c"), edges=[(a.upper(), b.upper()) for a, b in EDGES])
    assert results.unobserved == ["C"] and "unobserved" in results.warnings[0]
    assert {(each.x, each.y, *each.given) for each in results} == {("a", "b"), ("a", "e", "b", "d")}


@pytest.mark.parametrize("options", [{"rows": "series"}, {"group": "unit"}])
def test_the_design_is_followed(rng, options):
    def draw():
        if "rows" in options:
            return autoregressive(rng, 400, 0.9)
        return np.repeat(rng.standard_normal(40), 10) + 0.4 * rng.standard_normal(400)

    table = pd.DataFrame({name: draw() for name in "abcd"}).eval("b = a + b").assign(unit=np.arange(400) // 10)
    assert graph(table, edges=["a -> b", "c", "d"], **options).verdict == "not-rejected"
    assert graph(table, edges=["a -> b", "c", "d"], rows="independent").verdict == "rejected"
    assert graph(table, edges=["a -> c", "b", "d"], **options).mends[0]["effect"] in "ab"


@pytest.mark.parametrize(
    "text",
    [
        "a -> c\nb -> c\nc -> d e\n",
        "\ufeff# A comment\r\n\r\na->c<-b ; c → d e  # another\r\n",
        '{a, b} --> c -> "d e"',
        '// drawn\ndigraph "G" {\n rankdir=LR; node [shape=box];\n'
        ' a -> c [label="x -> y;"]\n b -> c -> "d e" /* z */ }\n',
        'dag {\nbb="0,0,1,1"\na [exposure,pos="-1.5,0.2"]\n"d e" [outcome]\na -> c\nc <- b\nc -> "d e"\n}',
        'strict digraph {\n{rank=same; a; b}\nsubgraph cluster_0 { c }\n{a\nb} -> c -> "d e"\n} // the end',
        "{a b} -> 'c'; c; c -> d e [weight=2]",
        'dag { a -> c b -> c c -> "d e" }',
    ],
)
def test_ways_to_write_a_graph(tmp_path, text):
    (tmp_path / "graph.txt").write_bytes(text.encode())
    found = read_graph(tmp_path / "graph.txt")
    assert set(found.edges) == {("a", "c"), ("b", "c"), ("c", "d e")} and len(found) == 4


def test_a_two_headed_arrow_is_a_hidden_cause():
    assert list(implied(read_graph(["a -> b", "b <-> c"]), list("abc"))) == [("a", "c", ())]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (None, "needs --edges"),
        ("nowhere.txt", "cannot read nowhere.txt"),
        ("a -> b\nb -> c\nc -> a", "cycle: a -> b -> c -> a"),
        ("a -> b -> A", "cycle"),
        ([("a", "a")], "cycle: a -> a"),
        ("a -> b\nb c", "line 2: cannot read 'b c'"),
        ("a -> b\n\nb -- c", "line 3"),
        ("a -> b\nb => c", "line 2"),
        ("a -> b\nb,c", "line 2"),
        ("a ->", "line 1"),
        ("a[1] -> b", "line 1"),
        ("a -> b\n- b -> c", "line 2"),
        ("digraph {\na -> b\nb -- c\n}", "line 3"),
        ([], "is empty"),
        ("a -> b", "implies no independence"),
        ("p -> q -> r", "two nodes that are columns"),
        (nx.Graph(EDGES), "directed graph"),
        ([(i, i + 1) for i in range(200)], "at most 100 nodes"),
    ],
)
def test_a_graph_that_cannot_be_tested_is_refused(rng, edges, message):
    with pytest.raises(InputError, match=message):
        graph(table_of(rng), edges=edges)


def test_at_a_shell_and_in_a_gate(cli, write, rng, tmp_path):
    path, edges = write(table_of(rng)), write("a -> c <- b\nc -> d -> e\n", "graph.txt")
    ran = cli("graph", path, "--edges", edges, "--json", "--fail-if", "rejected", "--html", tmp_path / "page.html")
    found = json.loads(ran.out)
    assert ran.code == 1 and found["verdict"] == "rejected" and found["results"][0]["mended_by"] == ["b", "e"]
    assert "would mend it" in (tmp_path / "page.html").read_text()
    assert cli("graph", path, "--edges", edges, "--markdown", edges).code == 2
    check = '[[check]]\nname = "{}"\ntest = "graph"\ndata = "data.csv"\nedges = {}\nfail_if = "rejected"\n'
    gate = write(check.format("file", '"graph.txt"') + check.format("list", json.dumps(EDGES)), "gate.toml")
    ran = cli("check", gate, "--json", "--html", tmp_path / "gate.html")
    assert [each["status"] for each in json.loads(ran.out)["results"]] == ["failed", "passed"]
    assert "Add b -&gt; e" in (tmp_path / "gate.html").read_text()


def test_a_panels_time_is_tested_as_indep_tests_it(rng):
    table = pd.DataFrame({"firm": np.repeat(list("pqrstuvw"), 20), "year": np.tile(range(2000, 2020), 8)})
    table["sales"] = np.concatenate([autoregressive(rng, 20) + rng.normal(0, 2) for _ in range(8)]) + table.year / 3
    (statement,) = graph(table, edges="year -> firm -> sales")
    assert statement.reject and indep("year", "sales", "firm", data=table).reject


def test_a_misspelt_node_gets_a_hint(rng):
    results = graph(table_of(rng).rename(columns={"c": "credit"}), edges="a -> cerdit <- b; e")
    assert "cerdit (did you mean credit?)" in results.warnings[0]
