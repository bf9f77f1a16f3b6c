import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from textbook import UNSCALED

import kerneltest
from kerneltest.features.points import Points
from kerneltest.methods.fsic.search import gaussian_locations, objective

REFERENCE = Path(__file__).parent.parent / "reference"
VALUES = json.loads((REFERENCE / "values.json").read_text())


@pytest.mark.parametrize("case", VALUES["commands"], ids=lambda case: case["command"].split(" --kernel")[0])
def test_reference_commands(cli, monkeypatch, case):
    monkeypatch.chdir(REFERENCE)
    assert cli(*case["command"].split()[1:], "--json").json["statistic"] == pytest.approx(case["statistic"], rel=1e-9)


def test_reference_singular_values():
    result = kerneltest.indep("a,b", "c", data=REFERENCE / "points.csv", method="coco", **UNSCALED)
    assert result.details["singular_values"][:3] == pytest.approx(VALUES["coco_singular_values"]["values"], rel=1e-9)


def test_reference_nfsic():
    table, case = pd.read_csv(REFERENCE / "points.csv"), VALUES["nfsic"]
    sides = [Points.of(table[case[side].split(",")].to_numpy()) for side in "xy"]
    probes = [
        gaussian_locations(Points.of(np.array(case[f"locations_{side}"])), case[f"bandwidth_{side}"]) for side in "xy"
    ]
    assert objective(sides, probes, case["regulariser"])[0] == pytest.approx(case["statistic"], rel=1e-9)
