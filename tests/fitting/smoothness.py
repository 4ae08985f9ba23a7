"""Signals to clean, and the objectives of the penalties on neighbours restated in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

from tests.fitting.calls import as_sparse, solve
from tests.fitting.reference import Reference


def steps(count=60, *, seed=0, noise=0.3, weights=None):
    """The noiseless signal, and data. `weights` is None, "uneven" or "gaps"."""
    random = np.random.default_rng(seed)
    truth = np.array([0.0, 2, 0, -1.5, 1])[np.arange(count) * 5 // count]
    data = {"y": truth + noise * random.normal(size=count)}
    if weights:
        data["weights"] = random.lognormal(0, 1, count)
    if weights == "gaps":
        data["weights"][random.random(count) < 0.25] = 0
        data["weights"][[0, 1, -1]] = 0
    return truth, data


def blur(count, width):
    kernel = np.exp(-0.5 * ((np.arange(count) - np.arange(count)[:, None]) / width) ** 2)
    return kernel / (width * np.sqrt(2 * np.pi))


class Neighbours(Reference):
    def _penalty(self):
        u, options = self.u, self.options
        if self.penalty == "tikhonov":
            given = options["tikhonov"]
            differences = np.diff(np.eye(u.shape[1]), given.get("order", 0), axis=0)
            return cp.sum_squares(given.get("operator", differences) @ u.T)
        if shape := options.get("signal", {}).get("shape"):
            pixels = np.eye(u.shape[1]).reshape(*shape, -1)
            slopes = [np.diff(pixels, axis=axis, append=pixels.take([-1], axis)) for axis in (0, 1)]
            return cp.sum(cp.norm(cp.vstack([slope.reshape(u.shape[1], -1) @ u[0] for slope in slopes]), axis=0))
        alpha = options.get("alpha", 0.5) if self.penalty == "fused_lasso" else 0
        return alpha * cp.sum(cp.abs(u)) + (1 - alpha) * cp.sum(cp.abs(u[:, 1:] - u[:, :-1]))


def assert_solved(data, *, sparse=False, converged=True, solver=None, **options):
    """The objective is that of the model, and the gap bounds its distance from CVXPY's."""
    result = solve(as_sparse(data) if sparse else data, solver=solver or {"tolerance": 1e-8}, **options)
    implied = {"standardize": False} | ({} if "x" in data else {"fit_intercept": False})
    reference = Neighbours({"x": np.eye(len(data["y"])), **data}, **implied | options)
    coefficients = np.array(result.get("coefficient_matrix") or [result["coefficients"]])
    value = reference.value_at(np.array(result.get("intercepts") or [result["intercept"]]), coefficients)
    diagnostics = result["diagnostics"]
    assert diagnostics["converged"] == converged
    assert diagnostics["objective"] == pytest.approx(value, rel=1e-8, abs=1e-10)
    assert value - reference.optimum() <= diagnostics["duality_gap"] + 1e-9
    return result
