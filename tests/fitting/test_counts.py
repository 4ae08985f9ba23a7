"""What is particular to the Poisson loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fitting.calls import fit, predict, refusal, solve
from tests.fitting.samples import sample

COUNTS = sample(60, 4, "poisson", offset=True)
POISSON = {"loss": "poisson", "penalty": "lasso", "lambda_": 0.05}


def test_poisson_predicts_the_mean_count():
    result = solve(COUNTS, **POISSON)
    eta = result["intercept"] + COUNTS["offset"] + COUNTS["x"] @ result["coefficients"]
    assert_allclose(
        predict(result["model"], {"x": COUNTS["x"], "offset": COUNTS["offset"]})["predictions"], np.exp(eta)
    )


@pytest.mark.parametrize("y", [np.r_[1, -1, np.ones(58)], np.zeros(60)], ids=["negative", "all zero"])
def test_counts_with_no_solution_are_refused(y):
    assert refusal(solve, COUNTS | {"y": y}, **POISSON).field == "data.y"


def test_huge_counts_and_offsets_only_move_the_intercept():
    plain = solve(COUNTS, **POISSON)
    data = COUNTS | {"y": COUNTS["y"] * 1e12, "offset": COUNTS["offset"] + 800}
    result = fit(data, **POISSON | {"lambda_": 0.05e12})
    assert_allclose(result["coefficients"], plain["coefficients"], atol=1e-4)
    assert result["intercept"] == pytest.approx(plain["intercept"] + np.log(1e12) - 800, abs=1e-3)
