"""sortedl1, at its default tolerance, kept from ending the path early."""

from pathlib import Path

import numpy as np
from sortedl1 import Slope

from benchmarks.peers.common import Models
from benchmarks.problem import SLOPE_FDR, Problem


def fit(problem: Problem, _setting: str, _: Path) -> Models:
    path = Slope(q=SLOPE_FDR, centering="mean", scaling="sd").path(
        problem.x,
        problem.y,
        alphas=problem.lambdas / 2,
        tol_dev_change=0.0,
        tol_dev_ratio=1.0,
        max_clusters=problem.x.shape[1] + 1,
    )
    return np.ravel(path.intercepts), np.asarray(path.coefs)[:, 0, :].T, 0
