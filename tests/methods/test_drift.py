import numpy as np
import pandas as pd
import pytest

from kerneltest import InputError, drift


def test_drift_ranks_what_changed(samples):
    result = drift(samples / "orders_reference.csv", samples / "orders_today.csv")
    changed = {(test["kind"], test.get("column")) for test in result.details["subtests"] if test["changed"]}
    assert changed == {("missing", "rating"), ("values", "amount"), ("joint", None)}
    assert list(result.details["left_out"]) == ["order"]


def test_drift_finds_columns_shuffled_apart(rng):
    reference, current = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (2, 1000))
    result = drift(reference, rng.permuted(current, axis=0))
    assert [test["kind"] for test in result.details["subtests"] if test["changed"]] == ["joint"]
    assert all(row["values"]["x0"] * row["values"]["x1"] < 0 for row in result.details["over_represented"])


def test_drift_effect_gates_on_size_not_on_rows(rng):
    reference, gate = rng.standard_normal(1_000_000), {"fail_if": "rejected", "min_effect": 0.001}
    slight = drift(reference, rng.standard_normal(1_000_000) + 0.01, **gate)
    assert (slight.verdict, slight.status) == ("rejected", "passed")
    large = [drift(reference, rng.standard_normal(n) + 0.5, **gate) for n in (1_000_000, 1000, 60)]
    assert [result.status for result in large] == ["failed"] * 3
    assert large[1].effect == pytest.approx(large[0].effect, rel=0.3)


def test_drift_finds_one_odd_day(rng):
    day = np.repeat(np.arange(61), 30)
    table = pd.DataFrame({"day": day, "value": 0.3 * rng.standard_normal(61)[day] + rng.standard_normal(len(day))})
    table.loc[day == 60, "value"] += 3
    assert drift(table[day < 60], table[day == 60], group="day").reject
    with pytest.raises(InputError, match="too few"):
        drift(table[day < 5], table[day == 60], group="day")


def test_drift_lists_schema_changes(rng):
    reference = pd.DataFrame({"a": rng.random(50), "gone": 1.0, "code": rng.random(50), "kind": ["p", "q"] * 25})
    current = pd.DataFrame({"A": rng.random(50), "new": 1.0, "code": ["u", "v"] * 25, "kind": ["r", "p"] * 25})
    details = drift(reference, current, rows="independent").details
    assert (details["added"], details["lost"], details["new_categories"]) == (
        ["new"],
        ["gone"],
        {"kind": ["r"]},
    )
    assert details["retyped"] == [{"column": "code", "reference": "number", "current": "category"}]
    assert details["subtests"][0]["column"] == "kind"
