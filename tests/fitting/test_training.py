"""Linear models by gradient steps."""

from itertools import pairwise

import numpy as np
import pytest

from service.work.context import Context
from solvers.methods.training import TRAINED_LOSSES, TRAINED_PENALTIES
from solvers.monitor import Monitor
from solvers.selection.folds import Validation, make_folds
from solvers.training.stopping_rows import split_for_stopping
from tests.fitting.calls import NO_VALIDATION, as_sparse, fit, model_of, predict, refusal, solve, warning_codes

OPTIMIZERS = ("gradient_descent", "accelerated", "sgd", "adam")


def rows_for(loss="squared", count=200, width=8):
    random = np.random.default_rng(0)
    z = random.normal(size=(count, width)) * (random.random((count, width)) < 0.6)
    eta, noise = z[:, :3] @ [1, -0.7, 0.5], random.normal(size=count)
    data = {"x": z * np.geomspace(0.5, 2, width), "weights": random.uniform(0.3, 2, count)}
    if loss in ("multinomial", "squared_hinge"):
        return data | {"labels": np.digitize(eta + noise, [-0.5, 0.5]).astype(str)}
    data["offset"] = random.normal(0, 0.2, count)
    if loss in ("logistic", "hinge"):
        return data | {"labels": (eta + noise > 0).astype(str)}
    return data | {"y": random.poisson(np.exp(eta + 1)) if loss == "poisson" else 50 + eta + noise}


def trained(data, training, **options):
    return fit(data, **{"validation": NO_VALIDATION, "training": {"early_stopping": False, **training}, **options})


def column(result, name):
    return np.array([epoch[name] for epoch in result["history"]])


@pytest.mark.parametrize("epochs", [1, 7, 400])
def test_least_squares_follows_the_neumann_series(epochs):
    x, y = np.split(np.random.default_rng(0).normal(size=(30, 5)), [4], axis=1)
    training = {"optimizer": "gradient_descent", "learning_rate": 0.1, "max_epochs": epochs}
    result = trained({"x": x, "y": y[:, 0]}, training, penalty="none", standardize=False, fit_intercept=False)
    contraction = np.eye(4) - 0.2 * x.T @ x / 30
    series = sum(np.linalg.matrix_power(contraction, term) for term in range(epochs))
    np.testing.assert_allclose(result["coefficients"], 0.2 * series @ x.T @ y[:, 0] / 30, rtol=1e-11)
    assert column(result, "epoch").tolist() == list(range(1, epochs + 1))
    assert result["best_epoch"] == epochs
    assert result["diagnostics"]["converged"] == (epochs == 400) == ("not_converged" not in warning_codes(result))


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
@pytest.mark.parametrize("batch_size", [None, 16])
def test_a_step_is_weight_decay_or_a_proximal_step(alpha, batch_size):
    data, rate, strength, random = rows_for(count=64), 0.05, 0.3, np.random.default_rng(5)
    v = data["weights"] / data["weights"].sum()
    centred = data["x"] - v @ data["x"]
    scale, y = np.sqrt(v @ centred**2), data["y"] - data["offset"]
    z, u, intercept = centred / scale, np.zeros(8), v @ y
    for _ in range(6):
        for batch in random.permutation(64).reshape(-1, batch_size or 64):
            slopes = 2 * (z[batch] @ u + intercept - y[batch]) * v[batch] * 64 / len(batch)
            moved, intercept = u - rate * slopes @ z[batch], intercept - rate * slopes.sum()
            shrunk = np.sign(moved) * np.maximum(np.abs(moved) - rate * strength * alpha, 0)
            u = shrunk / (1 + 2 * rate * strength * (1 - alpha)) if alpha else moved - 2 * rate * strength * u
    optimizer = "sgd" if batch_size else "gradient_descent"
    training = {"optimizer": optimizer, "learning_rate": rate, "max_epochs": 6, "batch_size": batch_size}
    penalty = {"penalty": "elastic_net", "alpha": alpha} if alpha else {"penalty": "ridge"}
    result = trained(data, training, lambda_=strength, seed=5, **penalty)
    np.testing.assert_allclose(result["coefficients"], u / scale, atol=1e-12)


def assert_nears_the_exact_solver(data, optimizer, **options):
    exact, result = solve(data, **options)["diagnostics"], trained(data, {"optimizer": optimizer}, **options)
    excess = result["diagnostics"]["objective"] - exact["objective"]
    assert result["diagnostics"]["converged"]
    assert -1e-9 <= excess <= (2e-3 if optimizer in ("sgd", "adam") else 1e-4) * abs(exact["objective"])
    assert excess <= result["diagnostics"].get("duality_gap", np.inf) + 1e-12
    return result


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("loss", TRAINED_LOSSES)
def test_every_loss_nears_its_optimum_at_the_derived_rate(loss, optimizer):
    assert_nears_the_exact_solver(rows_for(loss), optimizer, loss=loss, penalty="elastic_net", lambda_=0.05)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("penalty", TRAINED_PENALTIES)
def test_every_penalty_nears_its_optimum_at_the_derived_rate(penalty, optimizer):
    options = {} if penalty == "none" else {"lambda_": 0.2}
    if "group" in penalty:
        options["feature_groups"] = [{"features": [0, 1, 2]}, {"features": [2, 3]}, {"features": [5, 6, 7]}]
    assert_nears_the_exact_solver(rows_for(), optimizer, penalty=penalty, **options)


@pytest.mark.parametrize("loss", ["multinomial", "squared_hinge"])
@pytest.mark.parametrize("penalty", ["group_lasso", "slope"])
def test_several_classes_are_penalised_as_by_the_exact_solver(loss, penalty):
    assert_nears_the_exact_solver(rows_for(loss), "accelerated", loss=loss, penalty=penalty, lambda_=0.03)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_bounds_and_factors_hold(optimizer):
    options = {"lower_bounds": [-0.1] * 7 + [0.2], "upper_bounds": [0.5] * 8, "penalty_factors": np.arange(8)}
    result = assert_nears_the_exact_solver(rows_for(), optimizer, penalty="ridge", lambda_=0.1, **options)
    assert (np.clip(result["coefficients"], options["lower_bounds"], 0.5) == result["coefficients"]).all()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_sparse_rows_and_other_units_change_nothing(optimizer):
    data, options = rows_for(), {"penalty": "ridge", "lambda_": 0.01, "training": {"optimizer": optimizer}}
    dense = model_of(fit(data, **options))[1]
    np.testing.assert_allclose(model_of(fit(as_sparse(data), **options))[1], dense, atol=1e-6)
    scaled = data | {"x": 1e6 * data["x"] + 1e9, "y": 1e12 * data["y"], "offset": 1e12 * data["offset"]}
    np.testing.assert_allclose(model_of(fit(scaled, **options))[1] / 1e6, dense, atol=1e-6)


def overfitted(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(1100, 70))
    y = x[:, :10].sum(axis=1) + random.normal(0, 3, 1100)
    return {"x": x[:100], "y": y[:100]}, {"x": x[100:], "y": y[100:]}


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_and_weight_decay_each_lower_the_test_error(seed):
    data, test = overfitted(seed)

    def error(training, **options):
        return trained(data, {"optimizer": "gradient_descent", **training}, test=test, **options)["held_out"]["error"]

    unregularised = error({}, penalty="none")
    assert error({"early_stopping": True}, penalty="none") < 0.8 * unregularised
    assert error({}, penalty="ridge", lambda_=0.5) < 0.8 * unregularised


def test_early_stopping_returns_the_best_epoch():
    data, _ = overfitted(0)
    training = {"optimizer": "sgd", "learning_rate": 0.005, "patience": 7}
    result = fit(data, penalty="none", training=training)
    best = result["best_epoch"]
    assert 1 < best == column(result, "validation_error").argmin() + 1 == len(result["history"]) - 7
    assert result["diagnostics"]["converged"]
    errors = (predict(result["model"], {"x": data["x"]})["predictions"] - data["y"]) ** 2
    training_rows, stopping = split_for_stopping(np.arange(100), 100, Validation(), 0.2)
    assert result["history"][best - 1]["validation_error"] == pytest.approx(errors[stopping].mean())
    assert result["history"][best - 1]["train_error"] == pytest.approx(errors[training_rows].mean())


def test_one_set_of_rows_trains_one_stops_and_one_scores():
    data, _ = overfitted(0)
    options = {"penalty": "none", "training": {"optimizer": "gradient_descent", "max_epochs": 30}}
    result = fit(data, **options)
    assert result["held_out"]["method"] == "holdout"
    # The held-out error is that of a fit that never saw the held-out rows.
    scored = make_folds(Validation("holdout"), np.ones(100), chooses=False).partition.rows_of((1,))
    blind = fit(data | {"weights": 1.0 - np.isin(np.arange(100), scored)}, validation=NO_VALIDATION, **options)
    errors = predict(blind["model"], {"x": data["x"][scored]})["predictions"] - data["y"][scored]
    assert result["held_out"]["error"] == pytest.approx(np.mean(errors**2))
    # The rows that stop have no part in any step.
    stopping = np.isin(np.arange(100), split_for_stopping(np.arange(100), 100, Validation(), 0.2)[1])
    spoilt = fit({"x": data["x"] + stopping[:, None], "y": data["y"] + 9 * stopping}, **options)
    np.testing.assert_allclose(column(spoilt, "train_error"), column(result, "train_error"))
    assert not np.allclose(column(spoilt, "validation_error"), column(result, "validation_error"))


@pytest.mark.parametrize("method", ["holdout", "kfold", "time_series"])
def test_lambda_is_chosen_from_a_grid(method):
    validation = {"method": method} | ({} if method == "holdout" else {"folds": 3})
    result = fit(rows_for(count=400), penalty="lasso", training={"patience": 5}, validation=validation, path_length=5)
    assert [entry["nonzero"] for entry in result["path"]][::4] == [0, 8]
    assert result["held_out"]["error"] < 0.7 * result["held_out"]["baseline_error"]


def test_the_seed_decides_and_the_spec_can_be_sent_back():
    data, options = rows_for(), {"penalty": "lasso", "lambda_": 0.05, "training": {"optimizer": "adam"}}
    first, other = fit(data, **options), fit(data, **options, seed=1)
    assert fit(data, **options)["history"] == first["history"] != other["history"]
    assert fit(data, **first["spec"])["coefficients"] == first["coefficients"]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("rate", [30, 1e300])
@pytest.mark.parametrize("more", [{}, {"max_epochs": 2}, {"early_stopping": False, "max_epochs": 5}])
def test_divergence_names_the_learning_rate(optimizer, rate, more):
    training = {"optimizer": optimizer, "learning_rate": rate, **more}
    error = refusal(fit, rows_for(), penalty="lasso", lambda_=0.01, training=training)
    assert (error.field, error.code) == ("training.learning_rate", "diverged")


def test_an_adaptive_schedule_recovers_from_a_rate_that_is_too_high():
    options = {"penalty": "ridge", "lambda_": 0.1, "loss": "poisson"}
    result = trained(rows_for("poisson"), {"learning_rate": 1e6, "schedule": "adaptive"}, **options)
    np.testing.assert_allclose(result["coefficients"], solve(rows_for("poisson"), **options)["coefficients"], atol=1e-3)


class CancelledError(Exception):
    pass


class Watcher(Monitor):
    def __init__(self, stop_at=2.0):
        self.seen, self._stop_at = [0.0], stop_at

    def progress(self, fraction):
        self.seen.append(fraction)

    def checkpoint(self):
        if self.seen[-1] >= self._stop_at:
            raise CancelledError


@pytest.mark.parametrize("network", [None, {"hidden": [4]}])
def test_progress_is_by_epoch_and_training_can_be_cancelled(network):
    training, options = {"learning_rate": 0.01, "max_epochs": 50}, {"penalty": "none", "network": network}
    trained(rows_for(), training, context=Context(monitor=(watcher := Watcher())), **options)
    assert len(set(watcher.seen)) > 50
    assert all(earlier <= later for earlier, later in pairwise(watcher.seen))
    with pytest.raises(CancelledError):
        trained(rows_for(), training, context=Context(monitor=(watcher := Watcher(0.5))), **options)
    assert watcher.seen[-1] < 0.53


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("kernel", {"penalty": "ridge", "kernel": {"name": "rbf"}}),
        ("relax", {"relax": True}),
        ("loss", {"loss": "trimmed"}),
        ("penalty", {"penalty": "laplacian"}),
        ("penalty", {"penalty": "l0"}),
        ("signal", {"penalty": "total_variation", "signal": {"shape": [2, 4]}}),
        ("training", {"penalty": "total_variation", "data": {"y": [1, 2, 3]}}),
        ("data.task_ids", {"data": rows_for() | {"task_ids": ["a", "b"] * 100}}),
        ("select", {"select": "aic"}),
        ("solver.max_iterations", {"solver": {"max_iterations": 5}}),
        ("training.batch_size", {"training": {"optimizer": "accelerated", "batch_size": 8}}),
        ("training.patience", {"training": {"early_stopping": False, "patience": 3}}),
        ("training.early_stopping", {"penalty": "none", "data": {"x": [[1], [2]], "y": [1, 2]}}),
    ],
)
def test_refusals(field, options):
    assert refusal(fit, **{"data": rows_for(), "penalty": "lasso", "training": {}, **options}).field == field
