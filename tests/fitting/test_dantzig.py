"""The Dantzig selector against CVXPY and HiGHS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from tests.fitting.brute_force import BruteForce, kfold, ridge
from tests.fitting.calls import NO_VALIDATION, along_path, as_sparse, fit, path_models, predict, refusal, solve
from tests.fitting.reference import Reference, assert_optimal, scales, shares
from tests.fitting.samples import sample, shuffled_folds, with_column

DATA = {
    "weighted": sample(weights=True, offset=True),
    "wide": sample(20, 40),
    "nearly collinear": sample(correlation=0.999),
    "twin columns": with_column(sample(columns=7), sample(columns=7)["x"][:, 1]),
}


def linear_program(data, strength):
    """The least ‖u‖₁, with the residuals as variables so that wide data stays small."""
    v = shares(data)
    x, y = (data["x"] - v @ data["x"]) / scales(data), data["y"] - v @ data["y"]
    rows, count = x.shape
    limits = np.hstack([np.zeros((count, 2 * count)), 2 * x.T * v])
    costs, bounds = np.r_[np.ones(2 * count), np.zeros(rows)], [(0, None)] * (2 * count) + [(None, None)] * rows
    fitted = np.hstack([x, -x, np.eye(rows)])
    return linprog(costs, np.vstack([limits, -limits]), np.full(2 * count, strength), fitted, y, bounds).fun


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("strength", [0.3, 0.01])
def test_each_kind_of_data_reaches_the_optimum(name, strength):
    assert_optimal(DATA[name], penalty="dantzig", lambda_=strength)


@pytest.mark.parametrize("options", [{"sparse": True}, {"fit_intercept": False, "standardize": False}], ids=str)
def test_sparse_input_and_the_textbook_form_reach_the_optimum(options):
    assert_optimal(sample(density=0.4, weights=True), penalty="dantzig", lambda_=0.1, **options)


@pytest.mark.parametrize("form", [dict, as_sparse])
def test_a_working_set_gives_the_optimum_over_every_feature(form):
    data = sample(40, 700, density=0.15, weights=True, correlation=0.1)
    result = solve(form(data), penalty="dantzig", lambdas=[1.0, 0.2, 0.03], return_path=True)
    for strength, (_, w) in zip(along_path(result, "lambda"), path_models(result), strict=True):
        assert np.abs(w[0]) @ scales(data) == pytest.approx(linear_program(data, strength), rel=1e-7)
    assert result["diagnostics"]["converged"]


@pytest.mark.parametrize("seed", range(10))
def test_ties_do_not_stall_the_simplex_method(seed):
    random = np.random.default_rng(seed)
    x = np.vstack([np.zeros(25), np.ones(25), random.integers(0, 2, (8, 25))])
    data = {"x": x, "y": x[:, :3].sum(axis=1)}
    diagnostics = solve(data, penalty="dantzig", lambda_=0.05)["diagnostics"]
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(linear_program(data, 0.05), rel=1e-7)


def test_no_lambda_is_least_squares():
    result = solve(DATA["weighted"], penalty="dantzig", lambda_=0)
    assert_allclose(result["coefficients"], ridge(DATA["weighted"], 0)[1], rtol=1e-9)


def test_the_path_starts_at_the_null_model_and_every_point_is_solved():
    data = DATA["weighted"]
    result = fit(data, penalty="dantzig", path_length=5, return_path=True, validation=NO_VALIDATION)
    lambdas = along_path(result, "lambda")
    assert result["path"][0]["nonzero"] == 0
    assert solve(data, penalty="dantzig", lambda_=0.99 * lambdas[0])["diagnostics"]["nonzero"] > 0
    for strength, model in zip(lambdas, path_models(result), strict=True):
        reference = Reference(data, penalty="dantzig", lambda_=strength)
        assert reference.value_at(*model) == pytest.approx(reference.optimum(), rel=1e-6, abs=1e-8)


def test_the_automatic_grid_stops_short_of_interpolation():
    result = fit(sample(300, 900, correlation=0), penalty="dantzig", path_length=10, validation=NO_VALIDATION)
    assert 150 < result["path"][-1]["nonzero"] < 250


def test_validation_equals_fitting_each_fold_apart():
    data, folds = DATA["weighted"], shuffled_folds(60, 3)

    def train(part, strength):
        result = solve(part, penalty="dantzig", lambda_=strength)
        return result["intercept"], np.array(result["coefficients"])

    brute = BruteForce(data, train, lambdas=[0.6, 0.15, 0.02])
    result = fit(data, penalty="dantzig", lambdas=brute.lambdas, validation={"fold_ids": folds})
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(folds))[0], rtol=1e-6)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds, nested=True))
    predictions = predict(result["model"], {"x": data["x"], "offset": data["offset"]})["predictions"]
    assert_allclose(predictions, result["intercept"] + data["offset"] + data["x"] @ result["coefficients"])


def test_degrees_of_freedom_are_the_divergence_of_the_fit():
    data = sample(20, 6)

    def fitted(y):
        result = solve(data | {"y": y}, penalty="dantzig", lambda_=0.4)
        return result["intercept"] + data["x"] @ result["coefficients"], result["diagnostics"]["degrees_of_freedom"]

    base, claimed = fitted(data["y"])
    divergence = sum((fitted(data["y"] + 1e-6 * unit)[0] - base) @ unit / 1e-6 for unit in np.eye(20))
    assert 1 < claimed < 7
    assert claimed == pytest.approx(divergence, abs=1e-4)


def test_a_search_that_is_cut_short_claims_no_gap():
    diagnostics = solve(DATA["wide"], penalty="dantzig", lambda_=0.01, solver={"max_iterations": 2})["diagnostics"]
    assert not diagnostics["converged"]
    assert "duality_gap" not in diagnostics


def test_only_the_squared_loss_is_taken():
    assert refusal(fit, sample(loss="logistic"), penalty="dantzig", loss="logistic").field == "loss"
