"""What is particular to SLOPE."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.isotonic import isotonic_regression

from tests.fitting.calls import NO_VALIDATION, fit, path_models, solve
from tests.fitting.reference import scales
from tests.fitting.samples import sample


@pytest.mark.parametrize(
    "y", [[1, -8, 3, 6, -0.2], [4, -4, 4, 1, -1], [0, 0, 5, -5.1, 0.1], [2.5, 2.4, -2.3, 2.2, 2.1]]
)
def test_slope_on_the_identity_is_the_proximal_operator(y):
    y, weights = np.array(y, float), np.array([3, 2.5, 1, 1, 0.5])
    order, expected = np.argsort(-np.abs(y)), np.zeros(5)
    expected[order] = isotonic_regression(np.abs(y)[order] - weights, increasing=False, y_min=0)
    options = {"slope": {"weights": weights}, "fit_intercept": False, "standardize": False}
    result = solve({"x": np.eye(5), "y": y}, penalty="slope", lambda_=2 / 5, **options)
    assert_allclose(result["coefficients"], np.sign(y) * expected, atol=1e-8)


def test_slope_holds_its_false_discovery_rate_on_an_orthogonal_design():
    random, count, true_count, fdr = np.random.default_rng(0), 60, 10, 0.2
    x = np.linalg.qr(random.normal(size=(count, count)))[0]
    # With columns of unit length and noise of unit variance, this lambda gives the Benjamini-Hochberg thresholds.
    options = {"lambda_": 2 / count, "slope": {"fdr": fdr}, "fit_intercept": False, "standardize": False}
    false_shares, powers = [], []
    for _ in range(200):
        y = 5 * x[:, :true_count].sum(axis=1) + random.normal(size=count)
        found = np.array(solve({"x": x, "y": y}, penalty="slope", **options)["coefficients"]) != 0
        false_shares.append(found[true_count:].sum() / max(1, found.sum()))
        powers.append(found[:true_count].mean())
    bound, standard_error = fdr * (count - true_count) / count, np.std(false_shares) / np.sqrt(200)
    assert bound / 2 < np.mean(false_shares) <= bound + 2 * standard_error
    assert np.mean(powers) > 0.95


def test_a_path_with_hundreds_of_clusters_is_solved():
    data = sample(220, 400, correlation=0.1)
    result = fit(data, penalty="slope", path_length=30, return_path=True, validation=NO_VALIDATION)
    assert result["diagnostics"]["converged"]
    assert result["diagnostics"]["degrees_of_freedom"] > 160
    strength, ((intercept,), (coefficients,)) = result["path"][-2]["lambda"], list(path_models(result))[-2]
    sizes, weights = np.sort(np.abs(coefficients * scales(data)))[::-1], stats.norm.isf(np.arange(1, 401) * 0.1 / 800)
    value = np.mean((data["y"] - intercept - data["x"] @ coefficients) ** 2) + strength * sizes @ weights
    assert value == pytest.approx(solve(data, penalty="slope", lambda_=strength)["diagnostics"]["objective"], rel=1e-6)
