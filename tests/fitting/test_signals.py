"""A target with no features: the exact solutions, the automatic lambda, and the folds."""

import numpy as np
import pytest

import solvers.signals.denoising
from tests.fitting.calls import NO_VALIDATION, along_path, fit, refusal, solve
from tests.fitting.smoothness import assert_solved, steps

PENALTIES = ["total_variation", "fused_lasso", "potts", "tikhonov"]
IMAGE = {"penalty": "total_variation", "signal": {"shape": [6, 10]}}
WEIGHTS = [None, "uneven", "gaps"]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("strength", [0, 0.002, 0.05, 50])
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "total_variation"},
        {"penalty": "fused_lasso", "alpha": 0.2},
        {"penalty": "fused_lasso", "alpha": 1},
        IMAGE,
    ],
    ids=["variation", "fused", "lasso", "image"],
)
def test_matches_cvxpy(options, strength, weights):
    assert_solved(steps(weights=weights)[1], lambda_=strength, **options)


def test_an_offset_is_taken_off_the_signal():
    assert_solved(steps()[1] | {"offset": np.linspace(0, 9, 60)}, penalty="total_variation", lambda_=0.02)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_an_unfinished_image_has_a_true_gap(weights):
    solver = {"max_iterations": 4}
    assert_solved(steps(weights=weights)[1], lambda_=0.02, solver=solver, converged=False, **IMAGE)


@pytest.mark.parametrize("penalty", ["total_variation", "fused_lasso", "potts"])
def test_the_grid_starts_at_the_null_model(penalty):
    result = solve(steps(weights="uneven")[1], penalty=penalty, path_length=30, return_path=True)
    levels = [len(set(entry["values"])) for entry in result["path"]]
    assert levels[0] == (penalty != "fused_lasso")
    assert levels[2] > levels[0] or penalty == "potts"


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_default_cleans_a_signal(penalty):
    truth, data = steps(1000)
    result = fit(data, penalty=penalty)
    assert np.mean((result["coefficients"] - truth) ** 2) < (0.7 if penalty == "fused_lasso" else 0.3) * 0.3**2
    assert result["noise_sd"] == pytest.approx(0.3, rel=0.1)
    assert 0.8 * 0.3**2 < result["held_out"]["error"] < 0.5 * result["held_out"]["baseline_error"]
    assert result["diagnostics"]["converged"]
    assert "model" not in result
    again = fit(data, **result["spec"])
    assert again["coefficients"] == result["coefficients"]


def test_the_default_cleans_an_image_nearly_as_well_as_any_lambda():
    truth = np.kron(np.random.default_rng(0).integers(0, 3, (4, 5)), np.ones((12, 12))).ravel()
    data = {"y": truth + np.random.default_rng(1).normal(0, 0.4, truth.size)}
    result = fit(data, penalty="total_variation", signal={"shape": [48, 60]}, return_path=True)
    errors = [np.mean((entry["values"] - truth) ** 2) for entry in result["path"]]
    assert np.mean((result["coefficients"] - truth) ** 2) < 1.1 * min(errors) < 0.3 * 0.4**2
    assert result["diagnostics"]["converged"]
    assert (result["spec"]["path_length"], result["spec"]["solver"]["tolerance"]) == (20, 1e-4)


def test_sure_is_steins_estimate():
    y = steps()[1]["y"]
    result = solve({"y": y}, penalty="total_variation", signal={"noise_sd": 0.25}, return_path=True)
    fits = along_path(result, "values")
    levels = 1 + np.count_nonzero(np.diff(fits), axis=1)
    sure = ((fits - y) ** 2).mean(axis=1) + 0.25**2 * (2 * levels / len(y) - 1)
    assert along_path(result, "criterion") == pytest.approx(sure)
    assert result["lambda"] == result["path"][sure.argmin()]["lambda"]


@pytest.mark.parametrize("penalty", ["total_variation", "potts"])
def test_a_held_out_point_is_predicted_from_its_neighbours(penalty):
    y, positions, errors = steps()[1]["y"], np.arange(60), []
    for fold in range(4):
        kept = positions % 4 != fold
        cleaned = solve({"y": y[kept]}, penalty=penalty, lambda_=0.02)["coefficients"]
        errors += [*(np.interp(positions[~kept], positions[kept], cleaned) - y[~kept]) ** 2]
    result = fit({"y": y}, penalty=penalty, lambda_=0.02, validation={"folds": 4})
    assert result["held_out"]["error"] == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("options", [*({"penalty": name} for name in PENALTIES), IMAGE])
def test_a_point_with_no_weight_has_no_influence(options):
    data = steps(weights="gaps")[1]
    spoilt = data | {"y": np.where(data["weights"] > 0, data["y"], 1e6)}
    first, second = (fit(each, path_length=5, **options) for each in (data, spoilt))
    assert first["coefficients"] == second["coefficients"]
    assert first["held_out"] == second["held_out"]


@pytest.mark.parametrize("select", [None, "min"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_path_that_lets_its_solutions_go_gives_the_same_result(penalty, select, monkeypatch):
    request = {"penalty": penalty, "path_length": 8, "select": select, "return_path": True}
    held = fit(steps()[1], **request)
    monkeypatch.setattr(solvers.signals.denoising, "MOST_HELD_VALUES", 0)
    released = fit(steps()[1], **request)
    assert all(held[name] == released[name] for name in ("coefficients", "held_out", "path"))


@pytest.mark.parametrize(("level", "unit"), [(1e8, 1), (0, 1e-40), (0, 1e40)])
@pytest.mark.parametrize(
    "options", [{"penalty": "total_variation"}, {"penalty": "potts"}, {"penalty": "tikhonov"}, IMAGE]
)
def test_units_and_level_do_not_matter(options, level, unit):
    y = steps()[1]["y"]
    plain, moved = (fit({"y": each}, validation=NO_VALIDATION, **options) for each in (y, level + unit * y))
    assert (np.array(moved["coefficients"]) - level) / unit == pytest.approx(plain["coefficients"], abs=1e-4)
    assert moved["diagnostics"]["converged"]


@pytest.mark.parametrize("y", [[0.0] * 12, [0.1] * 12, [1.0, 2.0], [0.0] * 6 + [1.0] * 6])
@pytest.mark.parametrize("penalty", [*PENALTIES, "image"])
def test_degenerate_signals(penalty, y):
    image = {"penalty": "total_variation", "signal": {"shape": [2, len(y) // 2]}}
    result = fit({"y": y}, **image if penalty == "image" else {"penalty": penalty})
    assert result["diagnostics"]["converged"]
    if len(y) > 2:
        assert result["coefficients"] == pytest.approx(y, abs=1e-2)


def test_a_table_is_a_signal_when_it_says_so():
    y = steps()[1]["y"]
    table = {"records": [{"year": 1900 + row, "flow": value} for row, value in enumerate(y)], "target": "flow"}
    assert fit(table | {"features": []}, penalty="potts", signal={})["change_points"] == [12, 24, 36, 48]
    assert refusal(fit, table, penalty="potts").field == "data.features"


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("signal.shape", {"penalty": "total_variation", "signal": {"shape": [7, 9]}}),
        ("signal.shape", {"penalty": "potts", "signal": {"shape": [6, 10]}}),
        ("signal.min_segment", {"penalty": "total_variation", "signal": {"min_segment": 2}}),
        ("signal.min_segment", {"penalty": "potts", "signal": {"min_segment": 61}}),
        ("signal.noise_sd", {"penalty": "potts", "lambda_": 1, "signal": {"noise_sd": 1}}),
        ("fit_intercept", {"penalty": "potts", "fit_intercept": True}),
        ("standardize", {"penalty": "tikhonov", "standardize": True}),
        ("loss", {"penalty": "total_variation", "loss": "poisson"}),
        ("select", {"penalty": "total_variation", "select": "bic"}),
        ("test", {"penalty": "potts", "test": {"y": [1, 2]}}),
        ("tikhonov.operator", {"penalty": "tikhonov", "tikhonov": {"operator": [[1, -1]]}}),
    ],
)
def test_refusals(field, options):
    assert refusal(fit, steps()[1], **options).field == field
