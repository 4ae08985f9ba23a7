"""Requests that must be refused by name, and work that must stop."""

import numpy as np
import pytest

from service.limits import Limits
from service.work.context import Context
from solvers.monitor import Monitor
from tests.fitting.calls import fit, refusal, solve, warning_codes
from tests.fitting.samples import sample

DATA = sample(20, 3)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"lambda_": -1}, "lambda"),
        ({"lambdas": [1, -1]}, "lambdas"),
        ({"lambda_": 1, "lambdas": [1, 2]}, "lambda"),
        ({"lambda_": 1, "path_length": 5}, "path_length"),
        ({"path_length": 0}, "path_length"),
        ({"lamda": 1}, "lamda"),
        ({"penalty": "lasoo"}, "penalty"),
        ({"loss": "squares"}, "loss"),
        ({"alpha": 0.5}, "alpha"),
        ({"penalty": "elastic_net", "alpha": 1.5}, "alpha"),
        ({"penalty": "none", "lambda_": 1}, "lambda"),
        ({"penalty": "none", "penalty_factors": [1, 1, 1]}, "penalty_factors"),
        ({"penalty": "ridge", "relax": True}, "relax"),
        ({"penalty_factors": [1, 1]}, "penalty_factors"),
        ({"penalty_factors": [1, -1, 1]}, "penalty_factors"),
        ({"lower_bounds": [0]}, "lower_bounds"),
        ({"upper_bounds": [0, 0, 0, 0]}, "upper_bounds"),
        ({"lower_bounds": [0, 2, 0], "upper_bounds": [1, 1, 1]}, "bounds"),
        ({"nonnegative": True, "upper_bounds": [1, -1, 1]}, "bounds"),
        ({"select": "best"}, "select"),
        ({"select": "one_se", "validation": {"method": "none"}}, "select"),
        ({"validation": {"folds": 1}}, "validation.folds"),
        ({"validation": {"fold_ids": [0, 1]}}, "validation.fold_ids"),
        ({"validation": {"fold_ids": [0] * 20}}, "validation.fold_ids"),
        ({"validation": {"group_ids": [0] * 20}}, "validation"),
        ({"validation": {"group_ids": [0, 1]}}, "validation.group_ids"),
        ({"validation": {"fold_ids": [0, 1] * 10, "group_ids": [0] * 10 + [1] * 10}}, "validation."),
        ({"validation": {"method": "holdout", "fraction": 1}}, "validation.fraction"),
        ({"validation": {"method": "kfold", "fraction": 0.5}}, "validation.fraction"),
        ({"validation": {"method": "kfold", "gap": 2}}, "validation.gap"),
        ({"validation": {"method": "loo", "folds": 5}}, "validation.folds"),
        ({"validation": {"method": "time_series", "gap": 50}}, "validation"),
        ({"validation": {"metric": "auc"}}, "validation.metric"),
        ({"solver": {"tolerance": -1}}, "solver.tolerance"),
        ({"solver": {"max_iterations": 0}}, "solver.max_iterations"),
        ({"solver": {"time_limit": -1}}, "solver.time_limit"),
        ({"seed": -1}, "seed"),
        ({"test": sample(5, 4)}, "test.x"),
        ({"test": {"x": DATA["x"]}}, "test"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_option_is_named(options, field):
    assert field in refusal(fit, DATA, **{"penalty": "lasso", **options}).field


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"x": DATA["x"]}, "data"),
        (DATA | {"y": DATA["y"][:-1]}, "data.y"),
        (DATA | {"weights": -np.ones(20)}, "data.weights"),
        (DATA | {"weights": np.zeros(20)}, "data.weights"),
        (DATA | {"offset": [1]}, "data.offset"),
        (DATA | {"y": DATA["y"] * 1e300}, "data"),
    ],
)
def test_bad_data_is_named(data, field):
    assert refusal(fit, data, penalty="lasso").field.startswith(field)


def test_an_unknown_choice_is_answered_with_the_valid_ones():
    assert "elastic_net" in refusal(fit, DATA, penalty="lasoo").message


@pytest.mark.parametrize(
    ("limit", "value", "within", "beyond"),
    [
        ("max_path_length", 5, {"path_length": 5}, {"path_length": 6}),
        ("max_path_length", 2, {"lambdas": [2, 1]}, {"lambdas": [3, 2, 1]}),
        ("max_folds", 4, {"validation": {"folds": 4}}, {"validation": {"folds": 5}}),
        ("max_folds", 4, {"validation": {"fold_ids": [0, 1] * 20}}, {"validation": {"fold_ids": list(range(40))}}),
        ("max_folds", 10, {}, {"validation": {"method": "loo"}}),
        ("max_fits", 2_000, {"validation": {"nested": False}}, {"validation": {"nested": True}}),
        ("max_reply_bytes", 60_000, {"lambda_": 1}, {"penalty": "ridge", "return_path": True}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_limit_is_named_by_its_setting(limit, value, within, beyond):
    data, context = sample(40, 100), Context(limits=Limits(**{limit: value}))
    assert fit(data, context=context, **{"penalty": "lasso", **within})["diagnostics"]["converged"]
    error = refusal(fit, data, context=context, **{"penalty": "lasso", **beyond})
    assert error.code == "limit_exceeded"
    assert f"REGFIT_{limit.upper()}" in error.message


def test_a_small_request_for_much_memory_is_refused():
    context = Context(limits=Limits(max_memory_bytes=2_000_000))
    error = refusal(fit, sample(20, 2000), context=context, penalty="ridge", path_length=1000)
    assert error.code == "limit_exceeded"
    assert "REGFIT_MAX_MEMORY_BYTES" in error.message


def test_the_time_limit_stops_the_work():
    error = refusal(fit, sample(100, 300), penalty="lasso", solver={"time_limit": 1e-9})
    assert error.field == "solver.time_limit"


def test_a_time_limit_that_is_not_reached_changes_nothing():
    result = fit(DATA, penalty="lasso", solver={"time_limit": 600})
    assert result["coefficients"] == fit(DATA, penalty="lasso")["coefficients"]


def test_too_few_iterations_are_reported():
    result = solve(sample(40, 100), penalty="lasso", lambda_=1e-3, solver={"max_iterations": 1})
    assert not result["diagnostics"]["converged"]
    assert "not_converged" in warning_codes(result)


class Watcher(Monitor):
    def __init__(self, cores=1, checkpoints=np.inf):
        self.fractions, self._cores, self._checkpoints = [], cores, checkpoints

    def checkpoint(self):
        self._checkpoints -= 1
        if self._checkpoints < 0:
            raise InterruptedError

    def progress(self, fraction):
        self.fractions.append(fraction)

    def cores(self):
        return self._cores


@pytest.mark.parametrize("cores", [1, 2])
def test_the_monitor_can_stop_the_work(cores):
    with pytest.raises(InterruptedError):
        fit(sample(100, 300), penalty="lasso", context=Context(monitor=Watcher(cores, checkpoints=3)))


def test_progress_rises_during_a_path():
    watcher = Watcher()
    solve(sample(100, 300), penalty="lasso", context=Context(monitor=watcher))
    assert watcher.fractions == sorted(watcher.fractions)
    assert len({fraction for fraction in watcher.fractions if 0 < fraction < 1}) >= 3
    assert watcher.fractions[-1] <= 1


@pytest.mark.parametrize("shape", [(3000, 60), (100, 1500)], ids=str)
def test_the_number_of_cores_does_not_change_the_result(shape):
    options = {"penalty": "lasso", "path_length": 20, "validation": {"folds": 4}}
    one, two = (fit(sample(*shape), context=Context(monitor=Watcher(cores)), **options) for cores in (1, 2))
    assert one["lambda"] == pytest.approx(two["lambda"])
    assert one["held_out"]["error"] == pytest.approx(two["held_out"]["error"], rel=1e-4)
    np.testing.assert_allclose(one["coefficients"], two["coefficients"], atol=1e-5)
