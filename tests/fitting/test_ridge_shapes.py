"""Ridge takes a different way for each shape, loss and number of lambdas. All must end at the same optimum."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from tests.fitting.calls import model_of, path_models, solve
from tests.fitting.reference import assert_optimal
from tests.fitting.samples import sample, with_column


@pytest.mark.parametrize(("rows", "columns"), [(90, 70), (70, 90), (5, 1), (2, 6)])
@pytest.mark.parametrize("lambdas", [[0.5], [2, 0.1], np.geomspace(10, 1e-3, 12), np.geomspace(10, 1e-13, 12)])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_closed_form_agrees_with_the_svd(rows, columns, lambdas, fit_intercept):
    data = sample(rows, columns, weights=True)
    data = with_column(data, data["x"][:, 0])
    shares = data["weights"] / data["weights"].sum()
    x, y = ((data[name] - fit_intercept * (shares @ data[name])).T * np.sqrt(shares) for name in ("x", "y"))
    left, values, right = np.linalg.svd(x.T, full_matrices=False)
    values *= values > 1e-12
    options = {"standardize": False, "fit_intercept": fit_intercept, "return_path": True}
    result = solve(data, penalty="ridge", lambdas=lambdas, **options)
    for strength, (_, coefficients) in zip(lambdas, path_models(result), strict=True):
        expected = y @ left * values / (values**2 + strength) @ right
        assert coefficients[0] == pytest.approx(expected, abs=1e-8 + 1e-14 / strength)
    size = fit_intercept + np.sum(values**2 / (values**2 + lambdas[-1]))
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(size)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "squared_hinge"])
@pytest.mark.parametrize("free", [0, 1])
def test_wide_ridge_is_optimal_under_every_loss(loss, free):
    data = sample(30, 50, loss, weights=True, offset=loss == "poisson")
    factors = np.linspace(0.5, 2, 50) * (np.arange(50) < 50 - free)
    assert_optimal(data, loss=loss, penalty="ridge", lambda_=0.05, penalty_factors=factors)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("logistic", LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_with_no_penalty_copies_of_a_column_share_its_effect(loss, peer):
    data = sample(80, 3, loss)
    result = solve(with_column(data, 2 * data["x"][:, 2]), loss=loss, penalty="none", standardize=False)
    first, second, third = peer.fit(data["x"], data["y"]).coef_.ravel()
    assert model_of(result)[1][0] == pytest.approx([first, second, third / 5, 2 * third / 5], rel=1e-5)
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(4)
