"""abess, choosing the size by its default criterion: over every size (`seq`), or by golden section (`gs`)."""

from pathlib import Path

import numpy as np
from abess import LinearRegression

from benchmarks.peers.common import CORES, Models
from benchmarks.problem import Problem


def fit(problem: Problem, search: str, _: Path) -> Models:
    model = LinearRegression(path_type=search, thread=CORES).fit(problem.x, problem.y)
    return np.ravel(model.intercept_), np.atleast_2d(model.coef_), 0
