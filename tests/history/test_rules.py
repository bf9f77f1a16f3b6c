"""Rules: how they are spelt, learned, checked and switched off."""

import numpy as np
import pandas as pd
import pytest
import stored
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kerneltest import InputError, baseline, drift
from kerneltest.history.relations import conflicts
from kerneltest.history.rules import base
from kerneltest.history.rules.base import Violations
from kerneltest.history.rules.learning import LearnedRule
from kerneltest.history.rules.of_rows import NotNull, Values
from kerneltest.history.rules.parsing import parse_rule
from kerneltest.io import source

TABLE = stored.orders(40)
PAST = TABLE["at"] < "2024-02-09"
HISTORY, TODAY = TABLE[PAST], TABLE[~PAST].reset_index(drop=True)
FEW = TODAY.index.isin([3, 20, 50, 77])


@pytest.fixture(scope="module")
def usual():
    return baseline(HISTORY, "at")


def with_few(table, column, values):
    return table.assign(**{column: table[column].mask(np.isin(np.arange(len(table)), [3, 20, 50, 77]), values)})


def broken(result):
    return {own["rule"]: own for own in result.details["subtests"] if own["kind"] == "rule" and own["changed"]}


FAULTS = {
    "not_null(amount)": (lambda day: with_few(day, "amount", np.nan), f"id {TODAY.id[3]}"),
    "unique(id)": (lambda day: with_few(day, "id", day.id.shift()), TODAY.id[2]),
    "no_duplicates()": (lambda day: pd.concat([day, day[:4]]), f"id {TODAY.id[0]}"),
    "range(refund, min=0)": (lambda day: with_few(day, "refund", -1.5), "-1.5"),
    "range(items, max=5)": (lambda day: with_few(day, "items", 6), "6"),
    "whole(items)": (lambda day: with_few(day.astype({"items": float}), "items", 2.5), "2.5"),
    "values(shop, Zürich, north, south)": (lambda day: with_few(day, "shop", "ZÃ¼rich"), "ZÃ¼rich"),
    'pattern(id, "[A-Z]+-[0-9]+")': (lambda day: with_few(day, "id", day.id.str[2:]), TODAY.id[3][2:]),
    "trimmed(shop)": (lambda day: with_few(day, "shop", day.shop + " "), TODAY.shop[3]),
    "ordered(refund, amount)": (lambda day: with_few(day, "refund", day.amount + 1), " / "),
    "determines(product, department)": (
        lambda day: with_few(day, "department", np.where(day.department == "food", "drink", "food")),
        TODAY["product"][3],
    ),
    "in_period(at)": (lambda day: with_few(day, "at", pd.Timestamp("2099-01-01 12:00")), "2099-01-01"),
}


@pytest.mark.parametrize("rule", FAULTS)
def test_four_rows_break_a_learned_rule_at_a_strict_level(usual, rule):
    damage, example = FAULTS[rule]
    assert rule in usual.rules
    result = drift(usual, damage(TODAY), alpha=0.001)
    assert result.reject and broken(result)[rule]["violations"] == 4 and example in broken(result)[rule]["examples"][0]
    assert rule not in broken(drift(usual, damage(TODAY), allow=rule))


def test_an_ordinary_day_breaks_none(usual):
    result = drift(usual, TODAY)
    assert not result.reject and result.details["rules"] == usual.rules and usual.suspect == []


def test_a_vanished_label_and_old_keys_are_named(usual):
    assert broken(drift(usual, TODAY[TODAY.shop != "north"]))["present(shop)"]["examples"] == ["north"]
    assert "in 2024-01-01" in broken(drift(usual, TODAY.assign(id=HISTORY.id[: len(TODAY)])))["new_keys(id)"]["summary"]


@pytest.mark.parametrize("rule", ["not_null(amount)", "unique(id)", "values(shop, Zürich, north, south)"])
def test_incidents_are_listed_and_do_not_vouch(rule):
    days, damage = [rows for _, rows in HISTORY.groupby(HISTORY["at"].dt.date)], FAULTS[rule][0]
    usual = baseline(pd.concat(damage(day) if k in (9, 22, 23) else day for k, day in enumerate(days)), "at")
    assert usual.suspect == ["2024-01-10", "2024-01-23", "2024-01-24"]
    assert rule in broken(drift(usual, damage(TODAY), alpha=0.001))


def test_what_often_happens_is_no_rule(rng):
    def dressed(table):
        rare = rng.random(len(table)) < 0.01
        return table.assign(amount=table.amount.mask(rare), shop=table.shop.mask(rare, "pop-up " + table.id))

    rules = baseline(dressed(HISTORY), "at").rules
    assert "not_null(amount)" not in rules and not any(rule.startswith("values(shop") for rule in rules)


@pytest.mark.parametrize(("past", "today"), [(0, 1), (0, 3), (2, 1), (2, 7)])
def test_the_pvalue_is_the_conditional_test_of_two_rates(past, today):
    learned = LearnedRule(NotNull(("x",)), 6000, past, [])
    expected = stats.binomtest(today, today + past, 100 / 6100, alternative="greater").pvalue
    assert learned.pvalue(Violations(today, 100)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), max_size=40))
def test_conflicts_are_the_rows_outside_each_keys_commonest_value(pairs):
    table = pd.DataFrame(pairs, columns=["key", "value"], dtype=int)
    kept = sum(rows.value.value_counts().max() for _, rows in table.groupby("key"))
    assert conflicts(table.key.to_numpy(), table.value.to_numpy()).sum() == len(table) - kept


def test_a_stated_rule_needs_no_history_and_one_row_breaks_it(cli, write):
    rules = ["unique(ID)", "range(at, max=2024-02-10)", 'Pattern(id, "A-\\d{4,}")', "unique(shop, id)"]
    assert not drift(TODAY, expect=rules).reject
    twice = pd.concat([TODAY, TODAY[:1]])
    assert set(broken(drift(twice, expect=rules, alpha=1e-9))) == {"unique(id)", "unique(shop, id)"}
    assert "unique(id)" in broken(drift(TODAY, twice, expect="unique(id)"))
    ran = cli("drift", write(TODAY), "--expect", "values(shop, north, south)", "--fail-if", "rejected")
    assert ran.code == 1 and "Zürich" in ran.out


def test_a_baseline_stores_added_and_switched_off_rules(tmp_path):
    path, gaps = tmp_path / "b.json", FAULTS["not_null(amount)"][0](TODAY)
    baseline(HISTORY, "at", expect="range(amount, max=20)", allow="not_null", save=path)
    assert set(broken(drift(path, gaps))) == {"range(amount, max=20)"}
    baseline(extend=path, allow="range(amount)")
    assert not drift(path, gaps).reject


def test_blocks_change_no_count_and_sampled_keys_are_close(monkeypatch, write):
    table = pd.DataFrame({"key": np.arange(50_000) % 40_000, "v": np.where(np.arange(50_000) % 999, 1, -1)})
    table.to_parquet(path := write("", "t.parquet"), row_group_size=7000)
    monkeypatch.setattr(source, "MEMORY_BYTES", 1)
    monkeypatch.setattr("kerneltest.io.sources.parquet.BLOCK_ROWS", 7000)
    found = broken(drift(path, expect=["unique(key)", "range(v, min=0)"]))
    assert [found[rule]["violations"] for rule in sorted(found)] == [51, 10_000]
    monkeypatch.setattr(base, "_COMPARED_KEYS", 10_000)
    sampled = broken(drift(path, expect="unique(key)"))["unique(key)"]
    assert "about" in sampled["summary"] and sampled["violations"] == pytest.approx(10_000, rel=0.1)


@given(st.lists(st.text(min_size=1), min_size=2, max_size=4))
def test_any_name_or_label_survives_the_spelling(texts):
    rule = Values((texts[0],), tuple(texts[1:]))
    assert parse_rule(str(rule)) == rule


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("uniq(id)", "unique"),
        ("range(amount)", "min=0"),
        ("range(amount, min=5, max=1)", "cannot read"),
        ('pattern(id, "[")', "regular expression"),
        ("present(shop)", "learned"),
        ("not_null(amont)", "no column"),
        ("whole(shop)", "needs numbers"),
        ("amount > 0", "is no rule"),
    ],
)
def test_a_rule_that_cannot_be_checked_is_refused(rule, words):
    with pytest.raises(InputError, match=words):
        drift(TODAY, expect=rule)


def test_what_only_happens_to_hold_is_no_rule(rng):
    """A temperature that falls towards zero, and a number that is mostly well below another."""
    days = (HISTORY["at"] - HISTORY["at"].min()).dt.days
    noise = rng.uniform(-1, 1, (2, len(HISTORY))) ** 3
    table = HISTORY.assign(degrees=24 - days / 2 + 3 * noise[0], quiet=HISTORY.amount * (0.6 + 0.2 * noise[1]))
    usual = baseline(table, "at")
    assert not {"range(degrees, min=0)", "ordered(quiet, amount)"} & set(usual.rules)
    cold, absurd = (with_few(TODAY.assign(degrees=3.0, quiet=1.0), "degrees", value) for value in (-2, -999))
    assert [any("range(degrees" in rule for rule in broken(drift(usual, day))) for day in (cold, absurd)] == [
        False,
        True,
    ]


def test_rounding_breaks_a_rule(usual):
    assert "has_fractions(amount)" in broken(drift(usual, TODAY.round({"amount": 0}), alpha=0.001))


def test_one_bound_is_switched_off_and_the_others_stay(usual):
    assert "range(items, min=0)" in broken(drift(usual, with_few(TODAY, "items", -1), allow="range(items, max=5)"))


@pytest.mark.parametrize("rule", ["values(gift, YES, NO)", "values(gift, true, false)", 'pattern(gift, "YES|NO")'])
def test_a_flag_obeys_a_rule_as_it_is_written(rule):
    table = TABLE.assign(gift=np.where(TABLE["items"] > 3, "YES", "NO"))
    assert not drift(table, batch="at", expect=rule).reject
    assert broken(drift(table, batch="at", expect="values(gift, NO)"))["values(gift, NO)"]["examples"] == ["YES"]


def test_a_last_day_is_meant_to_its_end():
    assert [drift(TODAY, expect=f"range(at, max=2024-02-0{day})").reject for day in (8, 9)] == [True, False]
