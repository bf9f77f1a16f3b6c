import numpy as np
import pytest
from textbook import gaussian

import kerneltest
from kerneltest.features.points import Points
from kerneltest.methods.fsic.search import gaussian_locations, objective
from kerneltest.statistics.nfsic import nfsic_with_gradients


def test_nfsic_gradients_match_finite_differences(rng):
    sides = [Points.of(rng.standard_normal((60, d))) for d in (2, 1)]

    def at(theta):
        probes = [gaussian_locations(Points.of(theta[:6].reshape(3, 2)), np.exp(theta[6]))]
        return objective(sides, [*probes, gaussian_locations(Points.of(theta[7:10, None]), np.exp(theta[10]))], 0.1)

    theta = 0.5 * rng.standard_normal(11)
    numeric = [(at(theta + step)[0] - at(theta - step)[0]) / 2e-6 for step in 1e-6 * np.eye(11)]
    assert np.concatenate([np.ravel(part) for part in at(theta)[1]]) == pytest.approx(numeric, rel=1e-5, abs=1e-7)


def test_fsic_reports_nfsic_at_its_locations(rng):
    x, y = rng.standard_normal((2, 200))
    result = kerneltest.fsic(x, x * y, no_optimize=True, scale="none", locations=4)
    values = [
        gaussian(
            own,
            result.settings["bandwidths"][side],
            [place[side][side] for place in result.details["locations"]],
        )
        for own, side in ((x, "x"), (x * y, "y"))
    ]
    assert result.statistic == pytest.approx(nfsic_with_gradients(*values, result.settings["regulariser"])[0], rel=1e-7)
