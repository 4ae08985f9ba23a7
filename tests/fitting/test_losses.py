"""Every convex loss against CVXPY, and its validation against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tests.fitting.brute_force import BruteForce, kfold
from tests.fitting.calls import NO_VALIDATION, along_path, fit, model_of, path_models, solve, take_rows, warning_codes
from tests.fitting.reference import Reference, assert_gap_bounds_the_distance, assert_optimal
from tests.fitting.samples import LOSSES, sample, shuffled_folds, with_column

OTHER_LOSSES = [loss for loss in LOSSES if loss != "squared"]
PENALTIES = {
    "none": {"penalty": "none"},
    "ridge": {"penalty": "ridge", "lambda_": 0.03},
    "lasso": {"penalty": "lasso", "lambda_": 0.03},
    "elastic_net": {"penalty": "elastic_net", "lambda_": 0.03, "alpha": 0.7},
}
OPTIONS = {
    "textbook": {"fit_intercept": False, "standardize": False},
    "free features": {"penalty_factors": [1, 0, 3, 0, 1, 0.2]},
    "nonnegative": {"nonnegative": True},
    "bounds that exclude 0": {"lower_bounds": [-9, 0.1, -9, -9, 0.05, -9], "upper_bounds": [0.1, 9, 9, -0.1, 0.05, 9]},
}
ERRORS = {
    "logistic": ("log_loss", lambda y, eta: np.logaddexp(0, eta) - y * eta),
    "multinomial": ("log_loss", lambda y, eta: -special.log_softmax(eta, axis=1)[np.arange(len(y)), y]),
    "poisson": ("deviance", lambda y, eta: 2 * (special.xlogy(y, y) - y * eta - y + np.exp(eta))),
    "squared_hinge": ("error_rate", lambda y, eta: (eta > 0) != y),
    "hinge": ("error_rate", lambda y, eta: (eta > 0) != y),
    "huber": ("mse", lambda y, eta: (y - eta) ** 2),
    "absolute": (None, lambda y, eta: np.abs(y - eta)),
    "quantile": (None, lambda y, eta: (y - eta) * (0.8 - (y < eta))),
}


def weighted_sample(loss, rows=70, columns=6, **options):
    return sample(rows, columns, loss, weights=True, offset=loss != "multinomial", **options)


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("make", [lambda loss: sample(70, 6, loss), weighted_sample], ids=["plain", "weighted"])
def test_each_penalty_reaches_the_optimum(loss, penalty, make):
    assert_optimal(make(loss), **LOSSES[loss], **PENALTIES[penalty])


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_wide_data_with_twin_columns_reaches_the_optimum(loss, penalty):
    data = weighted_sample(loss, 25, 40)
    assert_optimal(with_column(data, data["x"][:, 0]), **LOSSES[loss], **PENALTIES[penalty])


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_each_option_reaches_the_optimum(loss, option, penalty):
    assert_optimal(weighted_sample(loss), **LOSSES[loss], **PENALTIES[penalty], **OPTIONS[option])


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("solver", [{"tolerance": 0.05}, {"max_iterations": 1}], ids=str)
@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_the_gap_bounds_the_distance_when_the_solver_is_cut_short(loss, solver, penalty):
    options = LOSSES[loss] | PENALTIES[penalty] | OPTIONS["free features"]
    assert_gap_bounds_the_distance(weighted_sample(loss), solver, **options)


@pytest.mark.parametrize("loss", OTHER_LOSSES)
def test_the_path_starts_at_the_null_model_and_every_point_is_solved(loss):
    data, options = weighted_sample(loss), {"penalty": "lasso", **LOSSES[loss]}
    result = fit(data, path_length=6, return_path=True, validation=NO_VALIDATION, **options)
    lambdas = along_path(result, "lambda")
    assert result["path"][0]["nonzero"] == 0
    assert solve(data, lambda_=0.98 * lambdas[0], **options)["diagnostics"]["nonzero"] > 0
    for strength, model in zip(lambdas, path_models(result), strict=True):
        reference = Reference(data, lambda_=strength, **options)
        assert reference.value_at(*model) == pytest.approx(reference.optimum(), rel=1e-6)


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("nested", [False, True])
def test_validation_equals_fitting_each_fold_apart(loss, nested):
    data, folds, options = (
        weighted_sample(loss, seed=4),
        shuffled_folds(70, 3),
        {"penalty": "elastic_net", **LOSSES[loss]},
    )
    metric, error = ERRORS[loss]

    def train(part, strength):
        intercepts, coefficients = model_of(solve(part, lambda_=strength, **options))
        return (intercepts, coefficients) if loss == "multinomial" else (intercepts[0], coefficients[0])

    brute = BruteForce(data, train, error, lambdas=[0.3, 0.05, 0.01])
    result = fit(data, lambdas=brute.lambdas, validation={"fold_ids": folds, "nested": nested}, **options)
    assert_allclose(along_path(result, "validation_error"), brute.curve(kfold(folds))[0], rtol=2e-3)
    assert result["held_out"]["error"] == pytest.approx(brute.held_out_error(folds, nested=nested), rel=2e-3)
    assert metric in (None, result["held_out"]["metric"])


@pytest.mark.parametrize("loss", OTHER_LOSSES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("shape", [(80, 5), (30, 40)], ids=str)
def test_the_default_grid_converges(loss, penalty, shape):
    validation = {"folds": 3, "nested": False}
    result = fit(sample(*shape, loss), penalty=penalty, path_length=20, validation=validation, **LOSSES[loss])
    assert result["diagnostics"]["converged"]
    assert "not_converged" not in warning_codes(result)


@pytest.mark.parametrize("loss", OTHER_LOSSES)
def test_weights_equal_repeated_rows(loss):
    data, counts, options = sample(50, 5, loss), np.arange(50) % 4, LOSSES[loss] | PENALTIES["elastic_net"]
    repeated = solve(take_rows(data, np.repeat(np.arange(50), counts)), **options)
    assert_allclose(model_of(solve(data | {"weights": counts}, **options))[1], model_of(repeated)[1], atol=1e-4)


@pytest.mark.parametrize("loss", OTHER_LOSSES)
def test_a_relaxed_fit_is_the_unpenalised_fit_on_the_chosen_features(loss):
    data, options = weighted_sample(loss), {"penalty": "lasso", "lambda_": 0.08, **LOSSES[loss]}
    chosen = model_of(solve(data, **options))[1] != 0
    intercepts, coefficients = model_of(solve(data, relax=True, **options))
    reference = Reference(data, penalty="none", **LOSSES[loss])
    # With several outputs, a feature is chosen for all of them or for each apart; the fit is no worse than the latter.
    assert not coefficients[:, ~chosen.any(axis=0)].any()
    value = reference.value_at(intercepts, coefficients)
    reference.constraints.append(reference.w[~chosen] == 0)
    assert value <= reference.optimum() + 1e-6
