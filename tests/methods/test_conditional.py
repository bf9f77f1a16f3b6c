import pandas as pd

from kerneltest import indep


def test_given_removes_a_confounder_and_finds_what_is_left(samples, rng):
    table = pd.read_csv(samples / "confounded.csv")
    assert indep(table.ice_cream, table.sunscreen).reject
    assert not indep(table.ice_cream, table.sunscreen, table.temperature).reject
    assert indep(table.ice_cream, table.sunscreen + 0.2 * table.ice_cream, table.temperature).reject
    x, z, noise = rng.standard_normal((3, 300))
    changing = indep(x, x * z + noise, z)
    assert changing.reject and changing.details["varies_with_given"]


def test_given_mixed_conditioners(rng):
    given = pd.DataFrame({"z": rng.standard_normal(600), "shop": rng.choice([f"s{i}" for i in range(40)], 600)})
    mean = given.z**2 + given.shop.str[1:].astype(int) % 5
    x, y = (mean + rng.standard_normal(600) for _ in range(2))
    assert indep(x.rename("x"), y.rename("y"), given).pvalue > 0.01
    assert indep(x.rename("x"), (y + 0.4 * x).rename("y"), given).pvalue == 0.001
