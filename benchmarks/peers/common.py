"""What the Python peers' adapters share."""

from typing import Any

import numpy as np
from joblib import cpu_count
from scipy import sparse

from benchmarks.problem import Problem

CORES = cpu_count()
# Intercepts, coefficients with a row per model, and the position of the first model's lambda.
Models = tuple[Any, Any, int]


class Standardised:
    """The columns that a peer without its own standardising is given, made with one copy."""

    def __init__(self, raw: np.ndarray, order: str = "F") -> None:
        self.means = raw.mean(axis=0)
        self.x = np.subtract(raw, self.means, order=order)
        self.scales = np.sqrt(np.einsum("ij,ij->j", self.x, self.x) / len(raw))
        self.x *= 1 / self.scales

    def in_raw_units(self, intercepts: Any, coefficients: Any, first: int = 0) -> Models:
        if sparse.issparse(coefficients):
            raw = coefficients @ sparse.diags(1 / self.scales)
        else:
            raw = np.atleast_2d(coefficients) / self.scales
        return intercepts - raw @ self.means, raw, first


def halved_elastic_net(problem: Problem) -> tuple[np.ndarray, float]:
    """Strengths and the L1 share, for a peer that halves the squared loss and the L2 term."""
    l1, l2 = problem.alpha, 2 * (1 - problem.alpha)
    return problem.lambdas * (l1 + l2) / (2 if problem.loss == "squared" else 1), l1 / (l1 + l2)
