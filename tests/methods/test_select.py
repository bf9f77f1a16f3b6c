import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textbook import autoregressive

from kerneltest import InputError, scan


def chosen(results):
    return [each.x for each in results if each.details["selected"]]


def table_of(rng, n=400, names="abcdef"):
    return pd.DataFrame(rng.standard_normal((n, len(names))), columns=list(names))


def test_causes_are_chosen_in_order_and_cover_their_proxies(rng):
    table = table_of(rng).eval("c = a + 0.7 * c").assign(twin=lambda t: 2 * t.b)
    results = scan(table, y=1.5 * table.a + np.abs(table.b) + 0.7 * rng.standard_normal(400), select=True)
    first, second = chosen(results)
    covered = {each.x: each.details["covered_by"] for each in results if "covered_by" in each.details}
    assert first == "a" and covered == {"c": "a", ({"b", "twin"} - {second}).pop(): second}
    assert [each.reject for each in results] == [True] * 2 + [False] * 5
    assert results[0].null_hypothesis == f"a is independent of y given {second}"
    assert results.to_frame().selected.sum() == 2


def test_two_columns_that_matter_only_together(rng):
    table = table_of(rng)
    y = (table.b * table.e > 0) ^ (rng.random(400) < 0.15)
    assert sorted(chosen(scan(table, y=y, select=True))) == ["b", "e"]


def test_the_best_single_column_gives_way_to_its_parts(rng):
    table = table_of(rng).eval("c = a + b + 0.5 * c")
    assert sorted(chosen(scan(table, y=table.a + table.b + 0.7 * rng.standard_normal(400), select=True))) == ["a", "b"]


def test_noise_is_seldom_chosen(rng):
    assert sum(bool(chosen(scan(table_of(rng, 100, "abcdefy"), y="y", select=True))) for _ in range(20)) <= 3


def test_a_gap_is_a_value_and_costs_no_rows(rng):
    table = table_of(rng, names="abcy").assign(kind=rng.choice(["p", "q", None], 400))
    table = table.assign(a=table.a.mask(gap := rng.random(400) < 0.3), b=table.b.mask(rng.random(400) < 0.5))
    table["y"] = (table.y + 1.5 * gap + 1.2 * table.kind.isna()).mask(table.index < 10)
    results = scan(table, y="y", select=True)
    assert sorted(chosen(results)) == ["a", "kind"] and {(each.n, each.n_dropped) for each in results} == {(390, 10)}


def test_a_column_that_is_one_or_blank_is_a_flag(rng):
    table = table_of(rng, 200, "ay").assign(mark=np.where(rng.random(200) < 0.4, 1, np.nan))
    assert chosen(scan(table.assign(y=table.y + table.mark.notna()), y="y", select=True)) == ["mark"]


def test_an_inconclusive_column_is_neither_a_finding_nor_unrelated(rng):
    wave = np.sin(np.linspace(0, 3 * np.pi, 200) + np.pi / 4)
    table = pd.DataFrame({name: wave + autoregressive(rng, 200, 0.7) for name in "ay"}).assign(b=rng.random(200))
    results = scan(table, y="y", select=True)
    assert chosen(results) == ["a"] and str(results).startswith("Inconclusive") and "--rows" in results.warnings[-1]


def test_given_columns_are_allowed_for_and_not_chosen(rng):
    table = table_of(rng, names="abcy").eval("c = a + 0.5 * c").eval("y = a + b + y")
    assert chosen(scan(table, y="y", given="a", select=True)) == ["b"]


def test_a_shared_trend_is_not_chosen(rng):
    table = pd.DataFrame({name: autoregressive(rng, 300, 0.7) + np.linspace(0, 5, 300) for name in "abcy"})
    assert chosen(scan(table.eval("y = y + 0.7 * b"), y="y", select=True, rows="series")) == ["b"]


def test_a_faint_column_of_a_large_table_joins_on_all_the_rows(rng):
    table = table_of(rng, 120_000, "bcy").assign(a=rng.integers(3, size=120_000))
    assert chosen(scan(table.eval("y = y + a + 0.016 * c"), y="y", select=True)) == ["a", "c"]


def test_a_full_selection_says_what_it_left_out(rng, monkeypatch):
    monkeypatch.setattr("kerneltest.methods.scan.search.MOST_SELECTED", 2)
    results = scan(table_of(rng, names="abcy").eval("y = 3 * a + 2 * b + c + y"), y="y", select=True)
    assert chosen(results) == ["a", "b"] and results.warnings[-1].startswith("c would add more")
    assert "carry clear information about y" in str(results)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.permutations("abcd"), st.floats(-5, 5))
def test_units_and_column_order_do_not_change_the_choice(order, power):
    table = table_of(np.random.default_rng(0), 200, "abcdy").eval("y = y + 2 * a + d ** 2")
    assert sorted(chosen(scan((table[[*order, "y"]] + 3) * 10**power, y="y", select=True))) == ["a", "d"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs the target"), ({"y": ["a", "b"]}, "one target"), ({"y": "a", "lag": 1}, "--lag")],
)
def test_refusals(rng, options, message):
    with pytest.raises(InputError, match=message):
        scan(table_of(rng), select=True, **options)


def test_at_a_shell_and_in_a_gate(cli, write, rng, tmp_path):
    path = write(table_of(rng, 200, "abcy").eval("y = y + a"))
    ran = cli("scan", path, "--y", "y", "--select", "--json", "--html", tmp_path / "page.html")
    assert [each["details"]["selected"] for each in json.loads(ran.out)["results"]] == [True, False, False]
    assert "What each selected column adds" in (tmp_path / "page.html").read_text()
    gate = '[[check]]\nname = "leak"\ntest = "scan"\ndata = "data.csv"\ny = "y"\nselect = true\nfail_if = "rejected"\n'
    assert cli("check", write(gate, "gate.toml")).code == 1


def test_a_strong_column_is_not_dropped_for_want_of_clusters(rng):
    """Nine clusters show the effect, so the p-value is about 2 / 2⁹. That passes the scan's cut, and not Holm's."""
    table = table_of(rng, 560, "abcdefghijklmnopqrsty").assign(shop=np.arange(560) // 40)
    table = table.eval("b = 2 * a").eval("c = 3 * a").eval("y = y + 3 * a * (shop < 9)")
    results = scan(table, y="y", select=True, group="shop")
    assert len(chosen(results)) == 1 and results[0].verdict == "inconclusive"
    assert "too few independent blocks to confirm" in results.warnings[-1]
