"""The documented objective, restated in CVXPY."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

from tests.fitting.calls import as_sparse, model_of, solve
from tests.fitting.samples import BINARY_LOSSES


def shares(data):
    weights = np.asarray(data.get("weights", np.ones(len(data["x"]))), dtype=float)
    return weights / weights.sum()


def scales(data, fit_intercept=True):
    x, v = data["x"], shares(data)
    return np.sqrt(v @ (x - (v @ x if fit_intercept else 0)) ** 2)


class Reference:
    """A convex request at one lambda. Classes are numbered from 0 in `y`."""

    def __init__(self, data, **options):
        self.data, self.options = data, options
        x, self.loss = data["x"], options.get("loss", "squared")
        self.penalty = options["penalty"]
        has_intercept = options.get("fit_intercept", self.penalty != "basis_pursuit")
        standardize = options.get("standardize", self.penalty != "basis_pursuit")
        self.scales = scales(data, has_intercept) if standardize else np.ones(x.shape[1])
        outputs = len(np.unique(data["y"])) if self.loss == "multinomial" else 1
        self.w, self.b = cp.Variable((outputs, x.shape[1])), cp.Variable(outputs)
        self.etas = [x @ self.w[k] + self.b[k] + data.get("offset", 0) for k in range(outputs)]
        self.u = cp.multiply(self.w, np.tile(self.scales, (outputs, 1)))
        self.lower = np.zeros(x.shape[1]) if options.get("nonnegative") else options.get("lower_bounds")
        self.upper = options.get("upper_bounds")
        self.constraints = [] if has_intercept else [self.b == 0]
        self.constraints += [row >= self.lower for row in self.w if self.lower is not None]
        self.constraints += [row <= self.upper for row in self.w if self.upper is not None]
        self.objective = self._objective(has_intercept)

    def optimum(self):
        """The objective at CVXPY's solution."""
        _minimise(self.objective, self.constraints)
        return float(self.objective.value)

    def value_at(self, intercepts, coefficients):
        """The objective of a model, which must meet the constraints."""
        if self.penalty == "latent_group_lasso":
            return _minimise(self.objective, [*self.constraints, self.w == coefficients, self.b == intercepts])
        self.b.value, self.w.value = intercepts, coefficients
        assert all(np.max(constraint.violation()) <= 1e-8 for constraint in self.constraints)
        return float(self.objective.value)

    def _objective(self, has_intercept):
        v, residuals = shares(self.data), self.data["y"] - self.etas[0]
        if self.penalty == "dantzig":
            correlations = 2 * (self.data["x"] / self.scales).T @ cp.multiply(v, residuals)
            self.constraints.append(cp.abs(correlations) <= self.options["lambda_"])
            self.constraints += [v @ residuals == 0] if has_intercept else []
        elif self.penalty == "basis_pursuit":
            noise = self.options.get("noise", 0)
            residuals = cp.multiply(np.sqrt(v * np.count_nonzero(v)), residuals)
            self.constraints.append(cp.norm2(residuals) <= noise if noise else residuals == 0)
        else:
            penalty = 0 if self.penalty == "none" else self.options["lambda_"] * self._penalty()
            return v @ self._losses() + penalty
        return cp.sum(cp.abs(self.u))

    def _losses(self):
        y, eta = self.data["y"], self.etas[0]
        if self.loss == "multinomial":
            own = sum(cp.multiply(y == k, eta) for k, eta in enumerate(self.etas))
            return cp.log_sum_exp(cp.vstack(self.etas), axis=0) - own
        if self.loss in BINARY_LOSSES:
            margin = cp.multiply(2 * y - 1, eta)
            hinge = cp.pos(1 - margin)
            return {"logistic": cp.logistic(-margin), "hinge": hinge, "squared_hinge": cp.square(hinge)}[self.loss]
        residual, tau = y - eta, self.options.get("quantile", 0.5)
        return {
            "squared": cp.square(residual),
            "absolute": cp.abs(residual),
            "quantile": cp.maximum(tau * residual, (tau - 1) * residual),
            "huber": cp.huber(residual, self.options.get("huber_delta", 1)),
            "poisson": cp.exp(eta) - cp.multiply(y, eta),
        }[self.loss]

    def _penalty(self):
        u, alpha = self.u, self.options.get("alpha", 0.5)
        match self.penalty:
            case "group_lasso":
                return self._group_norms()
            case "sparse_group_lasso":
                return alpha * cp.sum(cp.abs(u)) + (1 - alpha) * self._group_norms()
            case "latent_group_lasso":
                return self._latent_norms()
            case "slope":
                return self._sorted_norm()
        alpha = {"ridge": 0, "lasso": 1}.get(self.penalty, alpha)
        factors = np.asarray(self.options.get("penalty_factors", np.ones(u.shape[1])), dtype=float)
        return cp.sum((alpha * cp.abs(u) + (1 - alpha) * cp.square(u)) @ factors)

    def _groups(self):
        given = self.options["feature_groups"]
        grouped = {feature for group in given for feature in group["features"]}
        every = given + [{"features": [j]} for j in range(self.u.shape[1]) if j not in grouped]
        return [(group["features"], group.get("weight", np.sqrt(len(group["features"])))) for group in every]

    def _group_norms(self):
        return sum(weight * cp.norm(self.u[:, features], "fro") for features, weight in self._groups())

    def _latent_norms(self):
        outputs, count = self.u.shape
        parts = [(cp.Variable((outputs, len(features))), features, weight) for features, weight in self._groups()]
        self.constraints.append(self.u == sum(part @ np.eye(count)[features] for part, features, _ in parts))
        return sum(weight * cp.norm(part, "fro") for part, _, weight in parts)

    def _sorted_norm(self):
        slope, count = self.options.get("slope", {}), self.u.size
        default = stats.norm.ppf(1 - np.arange(1, count + 1) * slope.get("fdr", 0.1) / (2 * count))
        return cp.dotsort(cp.abs(self.u), np.asarray(slope.get("weights", default), dtype=float))


def _minimise(objective, constraints):
    with warnings.catch_warnings():
        # These tolerances are tighter than Clarabel always reaches, and it says so.
        warnings.simplefilter("ignore")
        problem = cp.Problem(cp.Minimize(objective), constraints)
        return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


def assert_optimal(data, *, sparse=False, **options):
    """Fits at the default tolerance, and holds the model and its diagnostics against CVXPY."""
    result = solve(as_sparse(data) if sparse else data, solver={}, **options)
    reference, diagnostics = Reference(data, **options), result["diagnostics"]
    value = reference.value_at(*model_of(result))
    assert diagnostics["converged"]
    assert diagnostics["objective"] == pytest.approx(value, rel=1e-8, abs=1e-9)
    optimum = reference.optimum()
    assert value == pytest.approx(optimum, rel=1e-6, abs=1e-7)
    assert value - optimum <= diagnostics["duality_gap"] + 1e-8 * max(1, abs(optimum))
    return result


def assert_gap_bounds_the_distance(data, solver, **options):
    """Whether or not the solver was let finish."""
    result = solve(data, solver=solver, **options)
    reference = Reference(data, **options)
    value = reference.value_at(*model_of(result))
    assert result["diagnostics"]["objective"] == pytest.approx(value, rel=1e-7)
    assert value - reference.optimum() <= result["diagnostics"]["duality_gap"] + 1e-8
    return result
