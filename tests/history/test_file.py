"""What a baseline's file reveals, and that every file of a released version still opens."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored

from kerneltest import baseline, drift
from kerneltest.history.baseline import Baseline

REFERENCE = Path(__file__).parent.parent / "reference"


@pytest.mark.parametrize("name", ["dated", "labelled"])
def test_files_of_format_1_keep_judging(name):
    judge, today = partial(drift, REFERENCE / f"baseline-1-{name}.json", ignore="run"), stored.day(21)
    assert not judge(today).reject
    for column, values in {
        "amount": 5 * today.amount,
        "shop": "north",
        "vector": 9 * today.vector,
        "note": "no",
    }.items():
        result = judge(today.assign(**{column: values}))
        assert result.reject and column in {own.get("column") for own in result.details["subtests"] if own["changed"]}


def test_files_of_format_1_gain_rules_as_batches_are_added():
    path = REFERENCE / "baseline-1-labelled.json"
    assert {"not_null(amount)", "unique(id)"} & set(drift(path, stored.day(20)).details["rules"]) == {
        "not_null(amount)"
    }
    assert "unique(id)" in baseline(stored.days(range(20, 30)), extend=Baseline.parse(path.read_bytes(), "")).rules


@pytest.mark.parametrize("name", ["dated", "labelled"])
def test_files_of_format_1_are_extended_whole(tmp_path, name):
    path = Path(shutil.copy(REFERENCE / f"baseline-1-{name}.json", tmp_path))
    before = json.loads(path.read_text())["batches"]
    again = baseline(stored.days(range(10)), extend=path, save=tmp_path / "again.json")
    assert {change["action"] for change in again.changes} == {"unchanged"}
    baseline(stored.days([20, 21]), extend=path)
    after = Baseline.parse(path.read_bytes(), "")
    assert after.format_version == 2 and after.batches[: len(before)] == before
    # The days of New York are still cut in UTC.
    assert [batch["rows"] for batch in after.batches[len(before) :]] == ([38, 48, 10] if name == "dated" else [48, 48])
    assert not drift(path, stored.day(22), ignore="run").reject


@pytest.mark.parametrize(
    "respelt", [lambda dates: dates.astype("M8[us]").astype("category"), lambda dates: dates.astype(str)]
)
def test_dates_among_the_labels_of_format_1_match_in_any_spelling(respelt):
    path, today = REFERENCE / "baseline-1-labelled.json", stored.day(20)
    assert drift(path, today.assign(cohort=respelt(today.cohort))).statistic == drift(path, today).statistic
    assert not drift(path, today).reject


def test_formatting_never_matters(write, tmp_path):
    learned = baseline(stored.days(range(10)), "at", x="change,huge,amount,tax", save=tmp_path / "b.json")
    expected, text = drift(learned, stored.day(20)).statistic, (tmp_path / "b.json").read_text()
    # Formatters hold every number as a float, and write it with or without its point.
    for number in (float, lambda digits: int(value) if (value := float(digits)).is_integer() else value):
        record = json.loads(text, parse_int=number, parse_float=number)
        path = write(json.dumps(record, indent=2, sort_keys=True).replace("\n", "\r\n"), "formatted.json")
        assert drift(path, stored.day(20)).statistic == pytest.approx(expected)
    old = (REFERENCE / "baseline-1-labelled.json").read_text()
    assert "-0.0," in old and not drift(write(old.replace("-0.0,", "-0,"), "jq.json"), stored.day(20)).reject


def test_what_git_leaves_in_a_files_place_is_named(cli, write):
    head, first, *rest = (REFERENCE / "baseline-1-labelled.json").read_text().splitlines(keepends=True)
    conflict = "<<<<<<< HEAD\n{0}=======\n{0}>>>>>>> other\n".format
    today = write(stored.day(20).drop(columns="vector"))
    for content, cause in {
        conflict(head) + first + "".join(rest): "merge conflict",
        head + conflict(first) + "".join(rest): "merge conflict",
        "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n": "git lfs pull",
    }.items():
        assert cli("drift", write(content, "b.json"), today).refused(cause)


def test_ids_stay_out_of_the_file_and_amounts_are_followed(tmp_path, rng):
    n = 3000
    cards = rng.integers(4 * 10**15, 5 * 10**15, 200)
    ids = {
        "a": rng.integers(4 * 10**15, 5 * 10**15, n),
        "b": np.where(rng.random(n) < 0.1, np.nan, rng.choice(cards, n)),
        "PHONENUMBER": rng.integers(2 * 10**9, 10**10, n),
        "d": rng.integers(2**62, 2**63, n),
        "customerId": rng.integers(1, 10**5, n) ** 2 // 10**5,
        "account_no": rng.integers(10**7, 10**8, n),
    }
    amounts = {
        "bytes": rng.lognormal(21, 0.5, n).astype(int),
        "cents": rng.normal(5e9, 1e8, n).astype(int),
        "c": rng.choice(rng.integers(2 * 10**9, 10**10, 15), n),
        "revenue_mobile": rng.lognormal(14, 1, n).astype(int),
        "budget": 1000 * rng.integers(10**5, 10**6, n),
        "page_number": rng.integers(1, 500, n),
        "store_id": rng.integers(1, 20, n),
    }
    spelt = rng.choice([f"4111-1111-1111-{1000 + k}" for k in range(5)], n)
    mail = rng.choice([f"{name}@example.com" for name in "abc"], n)
    table = pd.DataFrame({"day": np.arange(n) // 300, "spelt": spelt, "mail": mail} | ids | amounts)
    learned = baseline(table, "day", save=tmp_path / "b.json")
    assert set(learned.to_dict()["left_out"]) == set(ids)
    text = (tmp_path / "b.json").read_text()
    assert "4111-" not in text and not any(f"{table[name][:300].max():.0f}" in text for name in "abcd")
    assert "example" not in text and not any(str(value) in text for value in table.c.unique())
    assert drift(learned, table[:300].assign(c=table.c // 3), at=0).details["subtests"][0]["column"] == "c"
    assert "not compare the values of a" in drift(learned, table[:300], x="a").warnings[0]
    assert set(drift(table[:1500], table[1500:], ignore="day").details["left_out"]) == set(ids)
    for asked in ({"x": "a,bytes"}, {"as_": "a=number"}):
        assert baseline(table, "day", **asked).columns["a"]["kind"] == "number"


def test_format_1_stops_storing_ids(write, rng):
    today = stored.day(20).assign(gift=rng.integers(4 * 10**15, 5 * 10**15, stored.ROWS))
    extended = baseline(today, extend=REFERENCE / "baseline-1-labelled.json", save=(path := write("", "b.json")))
    assert str(today.gift.max()) not in path.read_text() and "gift, as ids" in extended.warnings[-1]
    assert not drift(path, today, at="run-20").reject
