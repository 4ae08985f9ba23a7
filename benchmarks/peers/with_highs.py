"""The Dantzig selector as one linear program, solved by HiGHS through scipy."""

from pathlib import Path

import numpy as np
from scipy import optimize, sparse

from benchmarks.peers.common import Models, Standardised
from benchmarks.problem import Problem


def fit(problem: Problem, setting: str, _: Path) -> Models:
    """The variables are the coefficients' positive and negative parts, and under `residuals` the residuals too."""
    columns = Standardised(problem.x)
    x, y = columns.x, problem.y - problem.y.mean()
    rows, count = x.shape
    bound = problem.lambdas[0] / 2
    costs, lowest = np.ones(2 * count), np.zeros(2 * count)
    if setting == "gram":
        gram, correlations = x.T @ x / rows, y @ x / rows
        constraints = (np.hstack([gram, -gram]), correlations - bound, correlations + bound)
    else:
        matrix = sparse.block_array([[np.hstack([x, -x]), sparse.eye_array(rows)], [None, x.T / rows]])
        constraints = (matrix, np.r_[y, np.full(count, -bound)], np.r_[y, np.full(count, bound)])
        costs, lowest = np.r_[costs, np.zeros(rows)], np.r_[lowest, np.full(rows, -np.inf)]
    # Unlike linprog, milp takes two-sided rows, which halves the program. No variable is an integer.
    parts = optimize.milp(costs, constraints=constraints, bounds=(lowest, np.inf), options={"presolve": False}).x
    return columns.in_raw_units(problem.y.mean(), parts[:count] - parts[count : 2 * count])
