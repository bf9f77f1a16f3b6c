import numpy as np
import pytest

from kerneltest import InputError, interaction


def test_v_structure_that_every_pair_misses(samples):
    result = interaction("x", "y", "z", data=samples / "v_structure.csv")
    assert result.reject and result.details["possible_splits"] == []
    assert [pair["verdict"] for pair in result.details["pairwise"]] == ["not-rejected"] * 3
    assert "cannot tell which" in result.details["v_structure"]["summary"]


def test_v_structure_names_the_collider(rng):
    x, y, noise = rng.standard_normal((3, 500))
    found = interaction(x, y, x + y + x * y + 0.3 * noise, alpha=0.01).details["v_structure"]
    assert found["candidates"] == [{"parents": ["x", "y"], "collider": "z"}] and "does not prove" in found["summary"]


def test_default_finds_what_the_measure_is_blind_to(rng):
    cells = rng.choice(8, 2000, p=[0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.2])
    bits = [(cells >> bit) & 1 for bit in range(3)]
    assert interaction(*bits, method="factorisation").pvalue < 1e-4 and interaction(*bits).pvalue < 1e-4
    assert not interaction(*bits, bandwidth="median", alpha=0.01).reject


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_straight_chain_has_no_split(rng, count):
    assert interaction(*rng.standard_normal((count, 200)).cumsum(axis=0), resamples=99).reject


def test_two_triples_that_share_a_variable_have_no_split(rng):
    a, b, c = rng.choice([-1, 1], (3, 300))
    assert interaction(a, b, c, a * b, a * c, resamples=99).reject


def test_four_way_parity_and_a_remaining_split(rng):
    a, b, c, d = rng.standard_normal((4, 300))
    assert interaction(a, b, c, np.abs(d) * np.sign(a * b * c), resamples=99).reject
    result = interaction(a, a + b, c, c + d, resamples=199, alpha=0.01)
    assert [["x", "y"], ["z", "var4"]] in result.details["possible_splits"]
    with pytest.raises(InputError, match="at most 6"):
        interaction(*rng.standard_normal((7, 30)))
