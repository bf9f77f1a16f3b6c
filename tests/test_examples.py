"""What docs/experiments.md says of each example, on fewer datasets."""

import coco_frequency
import fairness_audit
import image_captions
import map_mixtures
import power_against_time
import pytest
import stein_witness


def test_the_stein_witness_finds_where_rows_are_too_many():
    for (mean, sd), excess in (((1, 1), lambda x: x > 0.5), ((0, 1.5), lambda x: abs(x) > 1.2)):
        regions = stein_witness.judged(mean, sd, 3000).details["worst_regions"]
        assert regions and all(excess(own["at"]["x"]) == (own["rows"] == "too many") for own in regions)


def test_two_components_are_too_few_for_the_map():
    assert map_mixtures.judged(map_mixtures.incidents(1200), 2).reject


def test_coco_fades_as_the_frequency_rises():
    slow, fast = (coco_frequency.trials(own, 2, **coco_frequency.ONE_BANDWIDTH) for own in (1, 3))
    assert slow[0] > 3 * fast[0] and coco_frequency.trials(3, 2)[2] == 1


def test_captions_follow_their_images():
    assert image_captions.power(60, 1, repeats=2) == 1


def test_learned_locations_find_the_sinusoid():
    assert power_against_time.trials("NFSIC, optimised", 4000, 1)[0] == 1


def test_the_pc_search_finds_the_collider():
    search = pytest.importorskip("causal_search", reason="needs causal-learn", exc_type=ImportError)
    found = search.arrows(search.observations()[:, :3], "kerneltest")
    assert found == {("a", "c"), ("b", "c")}


def test_the_audit_clears_the_fair_lender_and_catches_the_subtle_one():
    fair, _, subtle = (fairness_audit.flagged(lender, 3) for lender in fairness_audit.LENDERS)
    assert fair[0] == 1 > 0.5 > fair[2] and subtle[2] > 0.5 > subtle[1]
