"""CVXPY, at its solvers' default tolerances. The rows are first reduced to a triangle, which it solves far sooner."""

from pathlib import Path

import cvxpy as cp
import numpy as np

from benchmarks.problem import Arrays


def fit(arrays: Arrays, setting: str, _: Path) -> np.ndarray:
    penalty, solver = setting.split()
    x, y = arrays["x"], arrays["y"]
    scale = x.std(axis=0)
    basis, triangle = np.linalg.qr((x - x.mean(axis=0)) / scale)
    u = cp.Variable((y.shape[1], x.shape[1]))
    if penalty == "nuclear":
        cost = cp.normNuc(u)
    else:
        first, second = np.nonzero(np.triu(arrays["similarity"], 1))
        roots = np.sqrt(2 * arrays["similarity"][first, second])[:, None]
        cost = cp.sum_squares(roots * (np.eye(y.shape[1])[first] - np.eye(y.shape[1])[second]) @ u)
    loss = cp.sum_squares(u @ triangle.T - y.T @ basis) / len(x)
    cp.Problem(cp.Minimize(loss + arrays["lambdas"][0] * cost)).solve(solver=solver)
    return u.value / scale
