"""A gate from day to day: the calendar, reruns, meant changes and updates."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import stored

from kerneltest import InputError, backtest, baseline, drift

TABLE = stored.orders(47, 300)
DATES = TABLE["at"].dt.strftime("%m-%d")
# The ninth of February is a Friday.
HISTORY, TODAY = TABLE[DATES < "02-09"], TABLE[DATES == "02-09"]


@pytest.fixture(scope="module")
def usual():
    return baseline(HISTORY, "at")


def first(result):
    subtest = result.details["subtests"][0]
    return f"{subtest['kind']}: {subtest['summary']}" if result.reject else "passed"


def later(rows, **by):
    return rows.assign(at=rows["at"] + pd.Timedelta(**by))


FAULTS = {
    "freshness: the rows are from 2024-02-08, which is in the history": TABLE[DATES == "02-08"],
    "freshness: these are the same rows as in 2024-02-08": later(TABLE[DATES == "02-08"], days=1),
    "freshness: the batch has no rows": TODAY[:0],
    "freshness: the rows are from 1970": later(TODAY, days=-19_700),
    "freshness: last hour of the day": TODAY[TODAY["at"].dt.hour < 19],
    "freshness: median hour of the day": TODAY.assign(at=TODAY["at"].dt.normalize()),
    "rule: outside the batch's period": later(TODAY, hours=8),
    "rows: ": TODAY[::2],
}


@pytest.mark.parametrize("finding", FAULTS)
def test_a_stale_short_or_misdated_batch(usual, finding):
    found = first(drift(usual, FAULTS[finding]))
    assert found.startswith(finding) or ("hour of the day" in finding and "hour of the day" in found)


def test_a_half_load_is_usual_on_saturday_and_without_a_date(usual):
    assert first(drift(usual, later(TODAY[::2], days=1))) == "passed"
    undated = drift(usual, TODAY[::2].drop(columns="at"))
    assert not undated.reject and "calendar was not used" in undated.warnings[0]


def test_an_empty_file_is_a_finding_with_a_report(cli, write, tmp_path, usual):
    usual.save(tmp_path / "b.json")
    for content in ("", ",".join(TODAY)):
        ran = cli("drift", tmp_path / "b.json", write(content), "--fail-if", "rejected", "--html", tmp_path / "r.html")
        assert ran.code == 1 and "has no rows" in (tmp_path / "r.html").read_text()


def test_one_table_is_judged_as_a_baseline_would(usual):
    doubled = TODAY.assign(amount=2 * TODAY.amount)
    expected = drift(usual, doubled)
    for result in (
        drift(pd.concat([HISTORY, doubled]), batch="at"),
        drift(pd.concat([HISTORY, doubled, TABLE[DATES > "02-09"]]), batch="at", at="2024-02-09"),
        drift(HISTORY, doubled, batch="at"),
    ):
        assert result.details["batch"] == "2024-02-09" and first(result) == first(expected)
        assert result.pvalue == pytest.approx(expected.pvalue)


def test_an_outage_fails_on_its_day_and_not_after():
    table = TABLE[DATES != "02-15"]
    assert "2024-02-15 has no rows" in first(drift(table, batch="at", at="2024-02-15"))
    assert "has no rows" in first(drift(table, batch="at", at="yesterday"))
    assert first(drift(table, batch="at", at="2024-02-16")) == "passed"
    assert "no rows for 1 day" in first(drift(table, batch="at"))
    assert first(drift(table, batch="at", exclude="2024-02-15")) == "passed"
    assert backtest(table, "at").missing == ["2024-02-15"]


def test_a_day_that_never_has_rows_is_no_outage():
    table = TABLE[TABLE["at"].dt.day_of_week < 6]
    assert [drift(table, batch="at", at=at).reject for at in ("2024-02-11", "2024-02-12")] == [False, False]


def changed(table):
    return table.assign(amount=3 * table.amount, shop=table.shop.replace("north", "North"))


def test_a_meant_change_is_the_new_usual(usual):
    table, monday = pd.concat([HISTORY, changed(TABLE[DATES >= "02-09"])]), TABLE[DATES == "02-12"]
    assert drift(table, batch="at", at="2024-02-10").reject
    assert not any(
        drift(table, batch="at", at=f"2024-02-{day:02}", accepted="2024-02-09").reject for day in (9, 10, 12)
    )
    accepted = baseline(changed(TODAY), extend=usual, accept=True)
    assert not drift(accepted, changed(monday)).reject and drift(accepted, monday).reject


def test_a_long_incident_is_excluded():
    table = TABLE.assign(amount=TABLE.amount.mask(DATES.between("02-01", "02-08") | (DATES == "02-16")))
    rules = drift(table, batch="at", exclude="2024-02-01..2024-02-08").details["rules"]
    assert "not_null(amount)" in set(rules) - set(drift(table, batch="at").details["rules"])
    learned = baseline(table, "at")
    assert len(baseline(extend=learned, exclude=["2024-02-01..2024-02-08"]).batches) == len(learned.batches) - 8
    with pytest.raises(InputError, match="none of the stored"):
        baseline(extend=learned, exclude="2023-01-01")


def test_only_a_batch_that_passes_is_added_and_a_rerun_replaces_it(cli, write, tmp_path, usual):
    usual.save(path := tmp_path / "b.json")
    before, update = path.read_bytes(), ("--update", "--fail-if", "rejected")
    ran = cli("drift", path, write(changed(TODAY)), *update)
    assert ran.code == 1 and "--accept" in ran.err and path.read_bytes() == before
    assert cli("drift", path, write(TODAY), *update).code == 0
    assert cli("drift", path, write(TODAY), *update).code == 1
    assert cli("drift", path, write(TODAY[:-3]), *update, "--at", "2024-02-09").code == 0
    assert baseline(extend=path).to_dict()["batches"][-1] == {"name": "2024-02-09", "rows": len(TODAY) - 3}
    assert cli("drift", write(TABLE), "--batch", "at", "--update").refused("--update")


def test_a_gate_of_fifty_tables_still_finds_a_few_rows(cli, write, tmp_path, usual):
    usual.save(tmp_path / "b.json")
    (
        write(TODAY, "today.csv"),
        write(TABLE.assign(items=TABLE["items"].mask(TABLE.index.isin(TODAY.index[:3]))), "t.csv"),
    )
    check = '[[check]]\nname="{}"\ntest="drift"\nfail_if="rejected"\n{}\n'.format
    checks = [check("table", 'data="t.csv"\nbatch="at"'), check("file", 'reference="b.json"\ndata="today.csv"')]
    checks += [check(number, 'data="today.csv"\nexpect=["unique(id)"]') for number in range(48)]
    ran = cli("check", write("".join(checks), "gate.toml"), "--at", "2024-02-09", "--update", "--json")
    assert [own["name"] for own in ran.json["results"] if own["status"] != "passed"] == ["table"]
    assert baseline(extend=tmp_path / "b.json").batches[-1]["name"] == "2024-02-09"


def test_a_change_within_one_label_is_a_finding_of_its_own(rng):
    day = np.repeat(np.arange(31), 4000)
    branch = np.array(list("abcdefghij"))[rng.integers(10, size=len(day))]
    amount = rng.lognormal(3, 0.8, len(day)) * np.exp(0.1 * rng.standard_normal(31))[day]
    table = pd.DataFrame(
        {"day": day, "branch": branch, "amount": amount * np.where((day == 30) & (branch == "c"), 1.6, 1)}
    )
    result = drift(table, batch="day")
    assert "where branch = c" in first(result) and result.details["segments"][0]["rule"] == "branch = c"


def test_a_creep_is_reported_with_its_start_and_not_every_day():
    table = stored.orders(90, 300)[["at", "amount"]]
    table["amount"] *= 1.015 ** (table["at"] - pd.Timestamp("2024-02-29")).dt.days.clip(lower=0)
    subtests = (own for result in backtest(table, "at") for own in result.details["subtests"])
    starts = [pd.Timestamp(own["since"]) for own in subtests if own["kind"] == "creep" and own["changed"]]
    assert 1 <= len(starts) <= 3 and abs(starts[0] - pd.Timestamp("2024-03-01")).days <= 7


def test_no_figure_comes_from_a_storage_cut_off(usual):
    found = drift(usual, TODAY.assign(refund=TODAY.refund.mask(TODAY.index % 3 == 0, 1.11))).details["subtests"]
    (repeats,) = (own for own in found if own["changed"] and own["kind"] == "repeats")
    assert "1.11 fills 33" in repeats["summary"] and "expected under" in repeats["summary"]
    assert "value" not in repeats["reference"]


def test_a_word_among_numbers_fails_its_own_day_and_no_other(write):
    words = TABLE["items"].astype(str).mask(TABLE.index == TODAY.index[5], "unknown").mask(TABLE.index % 50 == 0, "NA")
    judge = partial(drift, write(TABLE.assign(items=words)), batch="at")
    assert first(judge(at="2024-02-09")).startswith("rule: not a number in 1 row (unknown)")
    assert not any(judge(at=at).reject for at in ("2024-02-08", "2024-02-10"))
    assert not judge(at="2024-02-09", allow="numeric(items)").reject


def test_rows_without_a_time_break_a_stated_rule():
    table = TABLE.assign(at=TABLE["at"].mask(TABLE.index % 1000 == 1))
    assert not drift(table, batch="at").reject
    assert "missing in 13 rows" in first(drift(table, batch="at", expect="not_null(at)"))


def test_a_column_that_gets_its_first_values_is_only_a_note(rng):
    table = TABLE.assign(score=np.where(DATES >= "02-09", rng.random(len(TABLE)), np.nan))
    results = [drift(table, batch="at", at=f"2024-02-{day:02}") for day in range(9, 17)]
    assert (
        not any(result.reject for result in results)
        and "no earlier batch has a value: score" in results[0].warnings[-1]
    )


def test_an_accepted_change_is_still_guarded(usual):
    def scaled(rows, factor):
        return rows.assign(amount=factor * rows.amount, shop=rows.shop.replace("north", "North"))

    accepted, monday = baseline(scaled(TODAY, 1.6), extend=usual, accept=True), TABLE[DATES == "02-12"]
    assert drift(accepted, scaled(monday, 1.6**2)).reject
    assert "(north)" in first(drift(accepted, monday.assign(amount=1.6 * monday.amount), alpha=0.001))
    assert not drift(usual, TODAY.drop(columns="refund"), accepted="2024-02-09").reject


def test_weekly_batches_follow_the_time_of_day():
    table = stored.orders(140, 30)
    cut = table.assign(at=table["at"].mask(table["at"] >= "2024-05-13", table["at"].dt.normalize()))
    assert [drift(own, batch="at", every="week").reject for own in (table, cut)] == [False, True]
