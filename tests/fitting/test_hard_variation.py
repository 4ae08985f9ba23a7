"""Total variation on columns that make its sums of columns nearly the same."""

import numpy as np
import pytest

from tests.fitting.calls import solve
from tests.fitting.samples import sample


@pytest.mark.parametrize("loss", ["squared", "poisson", "huber"])
@pytest.mark.parametrize(("correlation", "decades"), [(0.99999, 0), (0.3, 5)], ids=["collinear", "badly scaled"])
def test_the_default_path_ends_converged(loss, correlation, decades):
    data = sample(300, 20, loss, correlation=correlation)
    powers = np.random.default_rng(2).integers(-decades, decades + 1, 20)
    data["x"] = data["x"] / data["x"].std(axis=0) * 10.0**powers
    assert solve(data, loss=loss, penalty="total_variation", solver={})["diagnostics"]["converged"]
