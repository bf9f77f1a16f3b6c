"""Two tables that spell a column differently have not changed. Those with another type or unit have."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kerneltest import InputError, drift, indep

RNG = np.random.default_rng(0)
FLAGS, CODES = RNG.random(200) < 0.4, RNG.integers(1, 6, 200)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=200), "D"))
AMOUNTS = RNG.integers(1000, 9999, 200)


def spelt(yes, no):
    return np.where(FLAGS, yes, no)


def each(form, values):
    return [form.format(value) for value in values]


SAME = {
    "true and 1": (FLAGS, FLAGS * 1),
    "t and Yes": (spelt("t", "f"), spelt("Yes", "No")),
    "Y and 1.0": (spelt("Y", "N"), spelt("1.0", "0.0")),
    "TRUE and a categorical": (spelt("TRUE", "FALSE"), pd.Categorical(FLAGS)),
    "codes with .0": (pd.Categorical(CODES), each("{}.0", CODES)),
    "codes as floats": (pd.Categorical(CODES * 10**13), CODES * 1e13),
    "half precision": ((CODES / 10).astype("f2"), each("0.{}", CODES)),
    "single precision codes": (pd.Categorical(each("0.{}", CODES)), (CODES / 10).astype("f4")),
    "epoch seconds": (DAYS, DAYS.astype("M8[s]").astype("int64")),
    "epoch milliseconds": (DAYS.dt.strftime("%d %b %Y"), DAYS.astype("M8[ms]").astype("int64").astype(str)),
    "epoch nanoseconds": (DAYS.dt.date, DAYS.astype("M8[ns]").astype("int64")),
    "encoded dates": (DAYS.dt.tz_localize("UTC"), pd.Categorical(DAYS.astype(str))),
    "a unit left off": (each("{} kg", AMOUNTS), AMOUNTS),
    "a currency's code": (each("${}", AMOUNTS), each("USD {}", AMOUNTS)),
}


@pytest.mark.parametrize("name", SAME)
def test_a_spelling_is_no_change(name):
    for one, other in (SAME[name], SAME[name][::-1]):
        result = drift({"v": one}, {"v": other}, x="v")
        assert result.statistic < 1e-12 and not result.reject and not result.details["new_categories"]
        values = pd.Series(other)
        assert drift({"v": one}, {"v": values[values == values[0]].tolist()[:1] * 50}, x="v").reject


@pytest.mark.parametrize(
    ("one", "other", "types"),
    [
        (each("{} kg", AMOUNTS), each("{} lb", AMOUNTS), ("number in kg", "number in lb")),
        (each("${}", AMOUNTS), each("{} €", AMOUNTS), ("number in $", "number in €")),
        (FLAGS, np.r_[FLAGS[1:] * 1, 2], ("category", "number")),
        (DAYS, AMOUNTS, ("date", "number")),
        ([[1.0, 2.0]] * 200, [[1.0]] + [[1.0, 2.0]] * 199, ("list of 2 numbers", "unsupported")),
    ],
)
def test_a_type_or_a_unit_is_a_change(one, other, types):
    result = drift({"v": one}, {"v": other})
    assert result.reject and result.details["retyped"] == [{"column": "v", "reference": types[0], "current": types[1]}]


def test_two_currencies_in_one_column():
    with pytest.raises(InputError, match=r"row 200: '€5' is not a number in \$"):
        indep([*each("${}", AMOUNTS[1:]), "€5"], CODES)


def test_one_table_settles_what_the_other_leaves_open():
    german, days = each("{:,}", AMOUNTS), DAYS[DAYS.dt.day <= 12]
    grouped = [text.replace(",", ".") for text in german]
    assert drift({"v": [*grouped[1:], "1.234,5"]}, {"v": grouped}).effect < 0.01
    result = drift({"v": DAYS.dt.strftime("%m/%d/%Y")}, {"v": days.dt.strftime("%m/%d/%Y")}, x="v")
    assert result.statistic == drift({"v": DAYS}, {"v": days}, x="v").statistic
    few = drift({"v": each("{} kg", AMOUNTS)}, {"v": each("{} kg", AMOUNTS[:8])})
    assert few.settings["kinds"] == {"v": "number"}


def test_one_stray_word():
    result = drift({"v": FLAGS}, {"v": ["maybe", *spelt("Yes", "No")[1:]]})
    assert not result.reject and result.details["new_categories"] == {"v": ["maybe"]}
    ids = each("a{}", range(200)), [*each("b{}", range(198)), "unknown", "unknown"]
    result = drift({"id": ids[0], "v": CODES}, {"id": ids[1], "v": CODES})
    assert not result.reject and "id" in result.details["left_out"]


def test_a_text_files_word_for_a_missing_label(write):
    frame = pd.DataFrame({"v": np.where(CODES == 1, None, spelt("red", "blue")), "k": CODES})
    assert drift(frame, write(frame.to_csv(index=False, na_rep="NA"))).statistic < 1e-12
    # Where a format has nulls, the word was put there by a program.
    assert drift(frame, write(frame.fillna("NA"), "t.parquet")).reject


@pytest.mark.parametrize("values", [each("u{}", range(200)), DAYS, np.arange(200.0)], ids=["id", "date", "counter"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_column_that_is_left_out_can_still_go_blank(values, kept):
    frame = pd.DataFrame({"v": values, "k": CODES})
    result = drift(frame, frame.assign(v=frame.v.where(np.random.default_rng(1).permutation(200) < kept)))
    assert result.reject and "v" in {own.get("column") for own in result.details["subtests"] if own["changed"]}
    assert drift(frame, frame).settings["kinds"] == {"k": "number"}


@pytest.mark.parametrize("period", [2, 3, 4])
def test_kinds_are_not_told_from_every_nth_row(period):
    n = 50_000 * period
    x = np.where(np.arange(n) % period, np.arange(n) % 997, -1).astype(str)
    assert indep(np.where(x == "-1", "NA", x), np.random.default_rng(0).random(n), rows="independent").n == n - 50_000


def test_kinds_follow_all_the_rows(rng, monkeypatch):
    monkeypatch.setattr("kerneltest.io.survey._SURVEYED_ROWS", 2000)
    n = 30_000
    columns = {
        "rare": ["NA"] * (n - 6) + list("123456"),
        "names": each("shop {}", rng.integers(5000, size=n)),
        "day": [*each("{}/3/2024", rng.integers(1, 13, n - 1)), "13/3/2024"],
    }
    table = pa.table({**columns, "y": rng.random(n)})
    kinds = indep("rare,names,day", "y", data=table, rows="independent").settings["kinds"]
    assert kinds == {"rare": "number", "names": "category", "day": "date", "y": "number"}
