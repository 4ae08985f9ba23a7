"""The simplex method for kinked losses, made to serve problems that are small enough for CVXPY."""

import numpy as np
import pytest

from solvers.robust import multipliers, pivoting
from tests.fitting.calls import path_models, solve
from tests.fitting.reference import Reference, assert_optimal
from tests.fitting.samples import LOSSES, sample

KINKED = ("absolute", "quantile", "hinge")


@pytest.fixture(autouse=True)
def pivot_on_small_problems(monkeypatch):
    monkeypatch.setattr(multipliers, "_MANY_FEATURES", 1)
    monkeypatch.setattr(pivoting, "_ROOM", 5)


@pytest.fixture
def no_newton_steps(monkeypatch):
    monkeypatch.setattr(multipliers._Solver, "smallest", lambda *_: pytest.fail("the pivots gave up"))


def tied(loss):
    """Whole numbers, repeated rows and repeated columns."""
    data = sample(20, 15, loss)
    return {name: np.tile(np.round(values), (2, 2)[: np.ndim(values)]) for name, values in data.items()}


def assert_path_is_optimal(data, **options):
    result = solve(data, solver={}, penalty="lasso", path_length=12, return_path=True, **options)
    assert result["diagnostics"]["converged"]
    assert result["path"][0]["nonzero"] == 0
    for point, model in list(zip(result["path"], path_models(result), strict=True))[1::3]:
        reference = Reference(data, penalty="lasso", lambda_=point["lambda"], **options)
        assert reference.value_at(*model) == pytest.approx(reference.optimum(), rel=1e-6)


@pytest.mark.usefixtures("no_newton_steps")
@pytest.mark.parametrize("loss", KINKED)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_path_is_optimal(loss, fit_intercept):
    data = sample(30, 45, loss, weights=True, offset=True)
    assert_path_is_optimal(data, **LOSSES[loss], fit_intercept=fit_intercept, penalty_factors=np.linspace(0.5, 2, 45))


@pytest.mark.usefixtures("no_newton_steps")
@pytest.mark.parametrize("loss", KINKED)
def test_ties_do_not_stop_it(loss):
    assert_path_is_optimal(tied(loss), **LOSSES[loss])


@pytest.mark.usefixtures("no_newton_steps")
def test_sparse_rows_are_solved_too(monkeypatch):
    monkeypatch.setattr("solvers.robust.columns._SMALL", 0)
    data, options = sample(40, 60, density=0.15), {"loss": "absolute", "penalty": "lasso", "lambda_": 0.02}
    assert_optimal(data, sparse=True, **options)


def test_newton_steps_take_over_where_the_pivots_give_up(monkeypatch):
    pivot = pivoting.Pivoting._pivot
    monkeypatch.setattr(pivoting.Pivoting, "_pivot", lambda self, goal: self._size < 8 and pivot(self, goal))
    assert_path_is_optimal(sample(30, 45), loss="absolute")
