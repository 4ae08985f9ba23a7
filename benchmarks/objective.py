"""The objective, written apart from the solvers, by which every side's answer is judged."""

from typing import Any

import numpy as np
from scipy import sparse, special, stats

from benchmarks.problem import SLOPE_FDR, Problem

# How far above a peer's objective regfit's may be, and how far outside its constraint a Dantzig solution.
SLACK = 1e-6


def column_scales(x: Any) -> np.ndarray:
    if sparse.issparse(x):
        return np.sqrt(x.power(2).mean(axis=0) - x.mean(axis=0) ** 2)
    return x.std(axis=0)


def slope_weights(count: int) -> np.ndarray:
    return stats.norm.ppf(1 - np.arange(1, count + 1) * SLOPE_FDR / (2 * count))


def largest_lambda(problem: Problem) -> float:
    """The smallest lambda that gives the null model."""
    y = problem.y
    match problem.loss:
        case "multinomial":
            indicators = np.eye(problem.outputs)[y.astype(int)]
            slopes = indicators - indicators.mean(axis=0)
        case "absolute":
            slopes = np.sign(y - np.median(y))
        case "quantile":
            slopes = problem.quantile - (y < np.quantile(y, problem.quantile))
        case loss:
            slopes = (y - y.mean()) * (2 if loss == "squared" else 1)
    scales = column_scales(problem.x)
    gradient = np.abs(slopes.T @ problem.x) / len(y) / np.where(scales > 0, scales, np.inf)
    match problem.penalty:
        case "group_lasso":
            return np.linalg.norm(gradient.reshape(-1, problem.group_size), axis=1).max() / np.sqrt(problem.group_size)
        case "slope":
            return (np.cumsum(np.sort(gradient)[::-1]) / np.cumsum(slope_weights(len(gradient)))).max()
    return gradient.max() / problem.alpha


def mean_loss(problem: Problem, eta: np.ndarray) -> float:
    """`eta` has a row per output."""
    y = problem.y
    if problem.loss == "multinomial":
        return np.mean(special.logsumexp(eta, axis=0) - eta[y.astype(int), np.arange(len(y))])
    residual, margin = y - eta[0], (2 * y - 1) * eta[0]
    losses = {
        "squared": lambda: residual**2,
        "absolute": lambda: np.abs(residual),
        "quantile": lambda: residual * (problem.quantile - (residual < 0)),
        "logistic": lambda: np.logaddexp(0, -margin),
        "hinge": lambda: np.maximum(0, 1 - margin),
        "poisson": lambda: np.exp(eta[0]) - y * eta[0],
    }
    return np.mean(losses[problem.loss]())


def objectives(problem: Problem, entries: np.ndarray) -> np.ndarray:
    """The objective at each lambda of a solution (see `solution_entries`); NaN where it has no model."""
    outputs, (rows, columns) = problem.outputs, problem.x.shape
    models, positions = entries[:, :2].T.astype(int)
    matrix = sparse.csr_array((entries[:, 2], (models, positions)), shape=(len(problem.lambdas) * outputs, columns + 1))
    intercepts, coefficients = matrix[:, [0]].toarray(), matrix[:, 1:]
    used = np.unique(coefficients.indices)
    etas = intercepts + coefficients[:, used].toarray() @ problem.x[:, used].T
    scales = column_scales(problem.x)
    values = np.full(len(problem.lambdas), np.nan)
    for position in np.unique(models // outputs):
        block = slice(position * outputs, (position + 1) * outputs)
        u, lam, loss = (
            coefficients[block].toarray() * scales,
            problem.lambdas[position],
            mean_loss(problem, etas[block]),
        )
        if problem.penalty == "l0":
            size = np.count_nonzero(u)
            choices = special.gammaln(columns + 1) - special.gammaln(size + 1) - special.gammaln(columns - size + 1)
            values[position] = rows * np.log(loss) + (size + 1) * np.log(rows) + 2 * choices
        elif problem.penalty == "dantzig":
            correlations = 2 * (problem.y - etas[position]) @ problem.x / rows / scales
            values[position] = np.abs(u).sum() if np.abs(correlations).max() <= lam * (1 + SLACK) else np.inf
        else:
            values[position] = loss + lam * _penalty(problem, u.ravel())
    return values


def _penalty(problem: Problem, u: np.ndarray) -> float:
    match problem.penalty:
        case "ridge":
            return u @ u
        case "group_lasso":
            return np.sqrt(problem.group_size) * np.linalg.norm(u.reshape(-1, problem.group_size), axis=1).sum()
        case "slope":
            return np.sort(np.abs(u))[::-1] @ slope_weights(len(u))
    return problem.alpha * np.abs(u).sum() + (1 - problem.alpha) * (u @ u)


def largest_excess(values: np.ndarray, reference: np.ndarray) -> float:
    """How far `values` rise above `reference`, relative to it, at worst; infinite if they lack one of its models."""
    known = np.isfinite(reference)
    excess = (values[known] - reference[known]) / np.abs(reference[known])
    return float(np.where(np.isnan(excess), np.inf, excess).max(initial=-np.inf))
