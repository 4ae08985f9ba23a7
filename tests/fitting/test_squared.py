"""The squared loss with no penalty, ridge, the lasso and the elastic net, against independent solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, lars_path

from tests.fitting.calls import NO_VALIDATION, along_path, fit, path_models, solve, warning_codes
from tests.fitting.reference import Reference, assert_gap_bounds_the_distance, assert_optimal, scales, shares
from tests.fitting.samples import sample, with_column

PLAIN = sample()
DATA = {
    "plain": PLAIN,
    "weights": sample(weights=True),
    "offset": sample(offset=True),
    "zero weights": PLAIN | {"weights": np.arange(60) % 3},
    "wide": sample(20, 50, weights=True, offset=True),
    "square": sample(20, 20),
    "one column": sample(columns=1),
    "nearly collinear": sample(correlation=0.9999),
    "twin columns": with_column(PLAIN, PLAIN["x"][:, 0]),
    "dependent column": with_column(PLAIN, PLAIN["x"][:, 0] - 2 * PLAIN["x"][:, 1]),
}
PENALTIES = {
    "ridge": {"penalty": "ridge"},
    "lasso": {"penalty": "lasso"},
    "elastic_net": {"penalty": "elastic_net", "alpha": 0.7},
}
OPTIONS = {
    "no intercept": lambda count: {"fit_intercept": False},
    "no standardising": lambda count: {"standardize": False},
    "textbook": lambda count: {"fit_intercept": False, "standardize": False},
    "factors": lambda count: {"penalty_factors": np.resize([2, 0.1, 1, 7], count)},
    "free features": lambda count: {"penalty_factors": np.r_[1, 0, 3, 0, np.ones(count - 4)]},
    "nonnegative": lambda count: {"nonnegative": True},
    "box": lambda count: {"lower_bounds": np.full(count, -0.1), "upper_bounds": np.full(count, 0.2)},
    "bounds that exclude 0": lambda count: {
        "lower_bounds": np.r_[-9, 0.3, -9, -9, 0.05, np.full(count - 5, -9)],
        "upper_bounds": np.r_[-0.1, 9, 9, 9, 0.05, np.full(count - 5, 9)],
    },
    "free and bounded": lambda count: {"penalty_factors": np.r_[0, 0, np.ones(count - 2)], "nonnegative": True},
}


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("strength", [0.3, 0.002])
def test_each_kind_of_data_reaches_the_optimum(name, penalty, strength):
    assert_optimal(DATA[name], lambda_=strength, **PENALTIES[penalty])


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("name", ["weights", "wide"])
def test_each_option_reaches_the_optimum(name, option, penalty):
    data = DATA[name]
    assert_optimal(data, lambda_=0.2, **PENALTIES[penalty], **OPTIONS[option](data["x"].shape[1]))


@pytest.mark.parametrize("solver", [{"tolerance": 0.1}, {"max_iterations": 1}, {"max_iterations": 3}], ids=str)
@pytest.mark.parametrize("option", ["factors", "free features", "bounds that exclude 0", "free and bounded"])
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_the_gap_bounds_the_distance_when_the_solver_is_cut_short(solver, option, penalty):
    data = DATA["wide"]
    options = {"lambda_": 0.02, **PENALTIES[penalty], **OPTIONS[option](50)}
    result = assert_gap_bounds_the_distance(data, solver, **options)
    assert result["diagnostics"]["converged"] == ("not_converged" not in warning_codes(result))


@pytest.mark.parametrize("solver", [{}, {"tolerance": 0.01}, {"max_iterations": 1}], ids=str)
def test_converged_means_that_the_gap_is_within_the_tolerance(solver):
    data = sample(30, 100)
    diagnostics = solve(data, penalty="lasso", lambda_=0.01, solver=solver)["diagnostics"]
    allowed = solver.get("tolerance", 1e-8) * data["y"].var()
    assert diagnostics["duality_gap"] >= 0
    assert diagnostics["converged"] == (diagnostics["duality_gap"] <= allowed)


def test_least_squares_equals_scikit_learn():
    data = sample(weights=True, offset=True)
    peer = LinearRegression().fit(data["x"], data["y"] - data["offset"], sample_weight=data["weights"])
    result = solve(data, penalty="none")
    assert_allclose([result["intercept"], *result["coefficients"]], [peer.intercept_, *peer.coef_], rtol=1e-9)


@pytest.mark.parametrize("name", ["wide", "twin columns", "dependent column"])
def test_least_squares_takes_the_smallest_of_many_solutions(name):
    data = DATA[name]
    v, y = shares(data), data["y"] - data.get("offset", 0)
    x = np.sqrt(v)[:, None] * (data["x"] - v @ data["x"])
    expected = np.linalg.pinv(x, rcond=1e-10) @ (np.sqrt(v) * (y - v @ y))
    assert_allclose(solve(data, penalty="none", standardize=False)["coefficients"], expected, atol=1e-8)


def test_least_squares_keeps_its_digits_on_an_ill_conditioned_polynomial():
    x = np.arange(21.0)[:, None] ** np.arange(1, 7)
    result = solve({"x": x, "y": 1 + x.sum(axis=1)}, penalty="none")
    assert_allclose([result["intercept"], *result["coefficients"]], 1, rtol=1e-6)


@pytest.mark.parametrize("name", ["weights", "wide"])
def test_ridge_and_its_degrees_of_freedom_equal_the_closed_form(name):
    data = DATA[name]
    v, s, y = shares(data), scales(data), data["y"] - data.get("offset", 0)
    z = (data["x"] - v @ data["x"]) / s
    gram = z.T @ (v[:, None] * z)
    inverse = np.linalg.inv(gram + 0.3 * np.eye(len(s)))
    result = solve(data, penalty="ridge", lambda_=0.3)
    assert_allclose(result["coefficients"], inverse @ z.T @ (v * y) / s, rtol=1e-8)
    assert result["diagnostics"]["degrees_of_freedom"] == pytest.approx(1 + np.trace(inverse @ gram))


@pytest.mark.parametrize("shape", [(200, 30), (40, 300), (150, 140)], ids=str)
def test_every_point_of_the_default_path_is_as_good_as_the_exact_homotopy(shape):
    data = sample(*shape, correlation=0.8)
    x, y, s = data["x"], data["y"], scales(data)
    z = (x - x.mean(axis=0)) / s
    result = fit(data, penalty="lasso", validation=NO_VALIDATION, return_path=True)
    lambdas = along_path(result, "lambda")
    knots, _, corners = lars_path(z, y - y.mean(), method="lasso", alpha_min=lambdas[-1] / 4, max_iter=5000)
    assert len(lambdas) == 100
    for strength, count, (intercept, w) in zip(
        lambdas, along_path(result, "nonzero"), path_models(result), strict=True
    ):
        u = np.array([np.interp(strength / 2, knots[::-1], corner[::-1]) for corner in corners])
        best = np.mean((y - y.mean() - z @ u) ** 2) + strength * np.abs(u).sum()
        assert np.mean((y - intercept - x @ w[0]) ** 2) + strength * np.abs(w[0]) @ s == pytest.approx(best, rel=1e-6)
        assert count == np.count_nonzero(w)


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
@pytest.mark.parametrize("option", ["no intercept", "no standardising", "factors", "free features", "nonnegative"])
def test_the_grid_starts_at_the_smallest_lambda_that_gives_the_null_model(penalty, option):
    data, options = sample(weights=True, offset=True), PENALTIES[penalty] | OPTIONS[option](8)
    penalised = np.asarray(options.get("penalty_factors", np.ones(8))) > 0
    result = solve(data, path_length=7, return_path=True, **options)
    lambdas = along_path(result, "lambda")
    assert len(lambdas) == 7
    assert np.all(np.diff(lambdas) < 0)
    assert not next(path_models(result))[1][0, penalised].any()
    assert np.array(solve(data, lambda_=0.999 * lambdas[0], **options)["coefficients"])[penalised].any()


def test_given_lambdas_come_back_largest_first_and_each_is_solved():
    result = solve(PLAIN, penalty="elastic_net", lambdas=[0.01, 2, 0, 0.3], return_path=True)
    assert along_path(result, "lambda").tolist() == [2, 0.3, 0.01, 0]
    assert result["lambda"] == 0
    assert "held_out" not in result
    for strength, model in zip([2, 0.3, 0.01, 0], path_models(result), strict=True):
        reference = Reference(PLAIN, penalty="elastic_net", lambda_=strength)
        assert reference.value_at(*model) == pytest.approx(reference.optimum(), rel=1e-6)


@pytest.mark.parametrize("name", ["weights", "wide"])
def test_a_relaxed_fit_is_least_squares_on_the_chosen_features(name):
    data = DATA[name]
    chosen = np.flatnonzero(solve(data, penalty="lasso", lambda_=0.5)["coefficients"])
    peer = LinearRegression().fit(data["x"][:, chosen], data["y"] - data.get("offset", 0), data["weights"])
    result = solve(data, penalty="lasso", lambda_=0.5, relax=True)
    assert np.flatnonzero(result["coefficients"]).tolist() == chosen.tolist()
    assert_allclose(np.array(result["coefficients"])[chosen], peer.coef_, rtol=1e-7)
    assert result["intercept"] == pytest.approx(peer.intercept_)


def test_a_relaxed_fit_keeps_its_bounds():
    result = solve(PLAIN, penalty="lasso", lambda_=0.3, relax=True, **OPTIONS["box"](8))
    assert min(result["coefficients"]) >= -0.1
    assert max(result["coefficients"]) <= 0.2


@pytest.mark.parametrize("options", [{"penalty": "none"}, *({"lambda_": 0.1, **each} for each in PENALTIES.values())])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9 / 3])
def test_a_constant_column_gets_zero_and_a_warning(options, constant):
    data = DATA["weights"]
    result = solve(with_column(data, constant), **options)
    assert result["coefficients"][-1] == 0
    assert_allclose(result["coefficients"][:-1], solve(data, **options)["coefficients"], atol=1e-6)
    assert "constant_column" in warning_codes(result)


def test_without_an_intercept_a_constant_column_is_a_feature():
    result = assert_optimal(with_column(PLAIN, 1.0), penalty="lasso", lambda_=0.01, fit_intercept=False)
    assert result["coefficients"][-1] != 0


def test_a_large_lambda_gives_the_weighted_mean_and_a_warning():
    data = DATA["weights"]
    result = solve(data, penalty="lasso", lambda_=1e6)
    assert result["coefficients"] == [0] * 8
    assert result["intercept"] == pytest.approx(shares(data) @ data["y"])
    assert "all_zero" in warning_codes(result)


@pytest.mark.parametrize("penalty", ["none", *PENALTIES])
@pytest.mark.parametrize(
    "data",
    [
        PLAIN | {"y": np.full(60, 2.5)},
        PLAIN | {"y": PLAIN["x"] @ np.arange(8)},
        PLAIN | {"x": np.ones((60, 2))},
        PLAIN | {"x": PLAIN["x"] * 1e120, "y": PLAIN["y"] * 1e-120},
        sample(3, 5),
    ],
    ids=["constant target", "perfect fit", "only constants", "extreme units", "three rows"],
)
def test_degenerate_data_converges_under_the_defaults(data, penalty):
    assert fit(data, penalty=penalty)["diagnostics"]["converged"]


def test_the_diagnostics_follow_their_definitions():
    result = solve(PLAIN, penalty="lasso", lambda_=0.3)
    mse = np.mean((PLAIN["y"] - result["intercept"] - PLAIN["x"] @ result["coefficients"]) ** 2)
    count = np.count_nonzero(result["coefficients"])
    expected = {
        "nonzero": count,
        "degrees_of_freedom": count + 1,
        "train_error": mse,
        "aic": 60 * np.log(mse) + 2 * (count + 1),
        "bic": 60 * np.log(mse) + np.log(60) * (count + 1),
    }
    assert {name: result["diagnostics"][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("penalty", ["none", *PENALTIES])
def test_the_returned_spec_repeats_the_fit(penalty):
    result = fit(PLAIN, penalty=penalty)
    assert "data" not in result["spec"]
    assert result["spec"]["solver"]["tolerance"] == 1e-8
    again = fit(PLAIN, **result["spec"])
    assert_allclose(again["coefficients"], result["coefficients"], atol=1e-9)
    assert again["held_out"]["error"] == pytest.approx(result["held_out"]["error"])
