"""Basis pursuit, exact and denoising, against CVXPY and HiGHS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from tests.fitting.calls import NO_VALIDATION, fit, predict, refusal, solve, take_rows
from tests.fitting.reference import Reference, assert_optimal, shares
from tests.fitting.samples import sample, shuffled_folds


def sparse_signal():
    x, signal = np.random.default_rng(0).normal(size=(40, 120)), np.zeros(120)
    signal[[3, 50, 77, 101]] = [2, -1, 0.5, 3]
    return x, signal


def test_a_sparse_signal_is_recovered_exactly():
    x, signal = sparse_signal()
    result = fit({"x": x, "y": x @ signal}, penalty="basis_pursuit")
    assert_allclose(result["coefficients"], signal, rtol=1e-10, atol=0)
    assert result["intercept"] == 0
    assert result["held_out"]["error"] < 1e-20
    assert "lambda" not in result
    assert_allclose(predict(result["model"], {"x": x[:3]})["predictions"], x[:3] @ signal)


def test_a_target_that_was_rounded_is_still_met_exactly():
    x, signal = sparse_signal()
    y = (x @ signal).round(6)
    result = fit({"x": x, "y": y}, penalty="basis_pursuit", validation=NO_VALIDATION)
    assert result["diagnostics"]["converged"]
    assert_allclose(x @ result["coefficients"], y, atol=1e-9, rtol=0)
    assert_allclose(result["coefficients"], signal, atol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.01, 3, 1000])
@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"fit_intercept": True, "standardize": True}], ids=str)
def test_the_optimum_is_reached(noise, options):
    assert_optimal(sample(20, 50, density=0.2, offset=True), penalty="basis_pursuit", noise=noise, **options)


@pytest.mark.parametrize("seed", range(8))
def test_dependent_columns_and_ties_reach_the_optimum(seed):
    random = np.random.default_rng(seed)
    x = random.choice([-1.0, 1.0], (6, 60))
    y = x @ random.integers(-1, 2, 60)
    diagnostics = solve({"x": x, "y": y}, penalty="basis_pursuit")["diagnostics"]
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(linprog(np.ones(120), A_eq=np.hstack([x, -x]), b_eq=y).fun)


def test_weights_are_scaled_to_a_mean_of_one():
    data = sample(20, 50, weights=True)
    roots = np.sqrt(20 * shares(data))
    expected = Reference({"x": data["x"] * roots[:, None], "y": data["y"] * roots}, penalty="basis_pursuit", noise=2)
    assert solve(data, penalty="basis_pursuit", noise=2)["diagnostics"]["objective"] == pytest.approx(
        expected.optimum()
    )


def test_a_fold_is_allowed_the_same_error_per_row():
    data, folds, total = sample(24, 50), shuffled_folds(24, 3), 0
    for fold in range(3):
        w = solve(take_rows(data, folds != fold), penalty="basis_pursuit", noise=3 * np.sqrt(2 / 3))["coefficients"]
        total += np.sum((data["y"] - data["x"] @ w)[folds == fold] ** 2)
    result = fit(data, penalty="basis_pursuit", noise=3, validation={"fold_ids": folds})
    assert result["held_out"]["error"] == pytest.approx(total / 24)


@pytest.mark.parametrize("shape", ["tall", "wide with a repeated row"])
def test_an_unreachable_noise_is_answered_with_the_smallest_that_works(shape):
    data = sample(30, 4 if shape == "tall" else 60)
    data["x"][1] = data["x"][0]
    smallest = np.linalg.norm(data["y"] - data["x"] @ np.linalg.lstsq(data["x"], data["y"])[0])
    error = refusal(solve, data, penalty="basis_pursuit", noise=smallest / 2)
    offered = float(error.message.split()[-1].removesuffix("."))
    assert (error.field, error.code) == ("noise", "no_solution")
    assert smallest <= offered <= smallest * (1 + 1e-5)
    # Some folds cannot meet their share of it, which must not fail the fit.
    assert fit(data, penalty="basis_pursuit", noise=offered)["diagnostics"]["converged"]


def test_the_gap_bounds_the_distance_when_the_search_is_cut_short():
    data = sample(20, 50)
    diagnostics = solve(data, penalty="basis_pursuit", solver={"max_iterations": 2})["diagnostics"]
    excess = diagnostics["objective"] - Reference(data, penalty="basis_pursuit").optimum()
    assert not diagnostics["converged"]
    assert 0 < excess <= diagnostics["duality_gap"]


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"lambda_": 1}, "lambda"),
        ({"noise": -1}, "noise"),
        ({"select": "mdl"}, "select"),
        ({"penalty": "lasso", "noise": 1}, "noise"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, field):
    assert refusal(fit, sample(10, 20), **{"penalty": "basis_pursuit", **options}).field == field
