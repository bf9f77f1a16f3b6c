import numpy as np
import pytest

from kerneltest.models import mixture
from kerneltest.models.mixture import Mixture


@pytest.mark.parametrize("fixed", [{}, {"sds": 1}])
def test_many_components_escape_local_optima(fixed, monkeypatch):
    """A fit that is less likely than the truth would have a true model rejected. One start alone often is."""
    monkeypatch.setattr(mixture, "_RESTARTS", 1)
    grid = 6.0 * np.indices((3, 4)).reshape(2, -1).T
    truth = Mixture({"weights": [1 / 12] * 12, "means": grid.tolist(), "sds": 1}, 2)
    for rng in map(np.random.default_rng, range(3)):
        x = truth.sample(rng, 700)
        fitted = Mixture({"k": 12, **fixed}, 2).fit(x, rng)
        assert fitted.log_density(x).sum() > truth.log_density(x).sum()
        assert (fitted.values["covs"] == np.eye(2)).all() == bool(fixed)
