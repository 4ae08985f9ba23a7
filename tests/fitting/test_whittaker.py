"""Tikhonov on a bare signal, against dense algebra."""

import numpy as np
import pytest
from scipy import linalg, stats

from tests.fitting.calls import along_path, solve, warning_codes
from tests.fitting.smoothness import steps

COUNT = 40
IDENTITY = np.eye(COUNT)
OPERATORS = {
    **{f"order {order}": ({"order": order}, np.diff(IDENTITY, order, axis=0)) for order in range(5)},
    **{
        name: ({"operator": operator}, operator)
        for name, operator in {
            "banded": np.vstack([np.diff(IDENTITY, 2, axis=0), 0.5 * np.diff(IDENTITY, axis=0), 0 * IDENTITY[:1]]),
            "periodic": IDENTITY - np.roll(IDENTITY, 1, axis=1),
            "dense": np.random.default_rng(0).normal(size=(25, COUNT)),
        }.items()
    },
}


@pytest.mark.parametrize("weights", [None, "uneven", "gaps"])
@pytest.mark.parametrize("name", OPERATORS)
def test_the_solution_and_its_posterior(name, weights):
    (option, operator), data, strength = OPERATORS[name], steps(COUNT, weights=weights)[1], 0.07
    y, shares = data["y"], data.get("weights", np.ones(COUNT)) / data.get("weights", np.ones(COUNT)).sum()
    kept, prior = shares > 0, strength * operator.T @ operator
    rows, inverse = kept.sum(), np.linalg.inv(np.diag(shares) + prior)
    result = solve(data, penalty="tikhonov", tikhonov=option, lambda_=strength, posterior=True, signal={"noise_sd": 2})
    assert result["coefficients"] == pytest.approx(inverse @ (shares * y), abs=1e-9)
    assert result["coefficient_sd"] == pytest.approx(2 * np.sqrt(inverse.diagonal() / rows))
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(inverse.diagonal() @ shares)
    assert result["diagnostics"]["converged"]

    # The density of the whitened target's contrasts, which the unpenalised directions do not reach.
    whitener = np.diag(np.sqrt(rows * shares))[kept]
    flat = whitener @ linalg.null_space(operator)
    contrasts = (linalg.null_space(flat.T).T if flat.size else np.eye(rows)) @ whitener
    spread = contrasts @ np.linalg.pinv(operator) / np.sqrt(rows * strength)
    density = stats.multivariate_normal(cov=4 * (np.eye(len(spread)) + spread @ spread.T)).logpdf(contrasts @ y)
    assert result["log_evidence"] == pytest.approx(density + np.log(rows * shares[kept]).sum() / 2)


@pytest.mark.parametrize("name", ["order 2", "periodic"])
def test_the_l_curve_criterion_is_the_curvature_of_the_paths_norms(name):
    lambdas = np.geomspace(1, 1e-3, 400)
    result = solve(steps(COUNT)[1], penalty="tikhonov", tikhonov=OPERATORS[name][0], lambdas=lambdas, select="l_curve")
    across, up = (np.gradient(np.log(along_path(result, norm))) for norm in ("residual_norm", "penalty_norm"))
    curvature = (across * np.gradient(up) - up * np.gradient(across)) / np.hypot(across, up) ** 3
    assert along_path(result, "criterion")[2:-2] == pytest.approx(curvature[2:-2], abs=1e-3)


@pytest.mark.parametrize("select", ["sure", "gcv", "evidence"])
def test_each_criterion_finds_a_smooth_curve(select):
    truth = np.sin(np.linspace(0, 12, 3000))
    data = {"y": np.random.default_rng(0).normal(truth, 0.5)}
    result = solve(data, penalty="tikhonov", tikhonov={"order": 2}, select=select)
    assert np.sqrt(np.mean((result["coefficients"] - truth) ** 2)) < 0.06


def test_a_grid_that_rounding_cuts_short_is_reported():
    data = {"y": np.random.default_rng(0).normal(size=2000)}
    assert "lambda_at_grid_edge" in warning_codes(solve(data, penalty="tikhonov", tikhonov={"order": 8}, solver={}))


def test_smoothing_too_stiff_for_the_normal_equations():
    """The condition number is 1e20, and the solution is all but the least-squares parabola."""
    positions = np.linspace(-1, 1, 500)
    y = np.random.default_rng(0).normal(positions**2)
    result = solve({"y": y}, penalty="tikhonov", tikhonov={"order": 3}, lambda_=1e20 / 64 / 500, solver={})
    assert result["coefficients"] == pytest.approx(np.polyval(np.polyfit(positions, y, 2), positions), abs=1e-6)
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(3, abs=1e-5)
    assert result["diagnostics"]["converged"]
