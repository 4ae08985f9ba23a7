"""Total variation and the fused lasso with a design."""

import numpy as np
import pytest

from tests.fitting.calls import fit, path_models, predict, refusal, solve, warning_codes
from tests.fitting.samples import LOSSES, SMOOTH_LOSSES, sample
from tests.fitting.smoothness import Neighbours, assert_solved, blur, steps

CHAINS = [{"penalty": "total_variation"}, {"penalty": "fused_lasso", "alpha": 0.3}]
IMAGE = {"penalty": "total_variation", "signal": {"shape": [4, 6]}}


@pytest.mark.parametrize("options", [*CHAINS, {"penalty": "fused_lasso", "alpha": 0}, IMAGE])
@pytest.mark.parametrize("strength", [0.01, 0.4, 100])
@pytest.mark.parametrize("rows", [15, 60])
def test_matches_cvxpy(options, strength, rows):
    assert_solved(sample(rows, 24, weights=True, offset=True), lambda_=strength, **options)


@pytest.mark.parametrize("options", [*CHAINS, IMAGE])
@pytest.mark.parametrize("setting", [{"standardize": True}, {"fit_intercept": False}, {"sparse": True}])
def test_settings(options, setting):
    assert_solved(sample(20, 24, density=0.2), lambda_=0.1, **options, **setting)


@pytest.mark.parametrize("options", [*CHAINS, IMAGE])
def test_a_lambda_of_zero_is_no_penalty(options):
    data = sample(12, 24)
    result = solve(data, lambda_=0, **options)
    assert result["coefficients"] == pytest.approx(solve(data, penalty="none", standardize=False)["coefficients"])
    assert result["diagnostics"]["converged"]


@pytest.mark.parametrize("options", CHAINS)
def test_vanishing_lambdas_interpolate_wide_data_without_blowing_up(options):
    result = fit(sample(8, 20), lambdas=[1e-6, 1e-12, 1e-20, 0], return_path=True, **options)
    assert all(np.abs(coefficients).max() < 100 for _, coefficients in path_models(result))
    assert max(entry["validation_error"] for entry in result["path"]) < 1000


@pytest.mark.parametrize("loss", [loss for loss in SMOOTH_LOSSES if loss in LOSSES])
def test_smooth_losses(loss):
    for options in CHAINS[: 1 if loss == "multinomial" else 2]:
        assert_solved(sample(60, 8, loss), lambda_=0.03, **options, **LOSSES[loss])


@pytest.mark.parametrize("options", [*CHAINS, IMAGE])
def test_an_unfinished_fit_has_a_true_gap(options):
    assert_solved(sample(30, 24), lambda_=0.02, solver={"max_iterations": 1}, converged=False, **options)


@pytest.mark.parametrize("options", CHAINS)
def test_a_path_on_smooth_spectra_is_optimal_throughout(options):
    random = np.random.default_rng(0)
    x = random.normal(size=(25, 60)) @ blur(60, 4)
    data = {"x": x, "y": x @ steps()[0] + random.normal(0, 0.1, 25)}
    result = solve(data, path_length=40, return_path=True, **options)
    models = list(path_models(result))
    assert np.ptp(models[0][1]) < 1e-9
    assert np.abs(models[1][1] - models[0][1]).max() > 1e-4
    for index in (5, 20, 38):
        reference = Neighbours(data, lambda_=result["path"][index]["lambda"], standardize=False, **options)
        assert reference.value_at(*models[index]) == pytest.approx(reference.optimum(), rel=1e-6)


@pytest.mark.parametrize("options", [CHAINS[0], IMAGE])
def test_rows_that_add_up_to_one_leave_the_level_to_the_intercept(options):
    x = blur(24, 1.5)
    x /= x.sum(axis=1, keepdims=True)
    result = assert_solved({"x": x, "y": 5 + x @ steps(24)[0]}, lambda_=0.01, **options)
    assert np.mean(result["coefficients"]) == pytest.approx(0, abs=1e-12)
    assert "not_identified" in warning_codes(result)


@pytest.mark.parametrize(("penalty", "error"), [("total_variation", 0.15), ("fused_lasso", 0.2), ("tikhonov", 0.4)])
def test_regularisation_recovers_a_signal_that_least_squares_ruins(penalty, error):
    truth, x = steps(100)[0], blur(100, 2)
    data = {"x": x, "y": x @ truth + np.random.default_rng(0).normal(0, 0.02, 100)}
    plain, result = solve(data, penalty="none", fit_intercept=False), fit(data, penalty=penalty, fit_intercept=False)
    assert np.std(plain["coefficients"] - truth) > 1000
    assert np.sqrt(np.mean((result["coefficients"] - truth) ** 2)) < error
    assert result["diagnostics"]["converged"]
    assert predict(result["model"], {"x": x})["predictions"] == pytest.approx(x @ result["coefficients"])


@pytest.mark.parametrize(
    ("field", "options"),
    [("select", {"select": "sure"}), ("signal.noise_sd", {"signal": {"noise_sd": 1}}), ("signal.shape", IMAGE)],
)
def test_refusals(field, options):
    assert refusal(fit, sample(), **{"penalty": "total_variation", **options}).field == field
