"""adelie, at its default tolerances, kept from ending the path early."""

from pathlib import Path

import adelie
import numpy as np
from joblib import Parallel, delayed

from benchmarks.peers.common import CORES, Models, Standardised, halved_elastic_net
from benchmarks.problem import Problem


def fit(problem: Problem, setting: str, _: Path) -> Models:
    if not len(problem.folds):
        return _path(problem, slice(None), setting)
    # adelie's own cross-validation takes neither folds nor lambdas, and runs one fold at a time.
    tasks = [delayed(_held_out_errors)(problem, *split, setting) for split in problem.splits()]
    return Parallel(n_jobs=CORES)([delayed(_path)(problem, slice(None), setting), *tasks])[0]


def _held_out_errors(problem: Problem, training: np.ndarray, held_out: np.ndarray, setting: str) -> np.ndarray:
    intercepts, coefficients, _ = _path(problem, training, setting)
    eta, y = intercepts[:, None] + coefficients @ problem.x[held_out].T, problem.y[held_out]
    return np.sum((y - eta) ** 2 if problem.loss == "squared" else np.logaddexp(0, eta) - y * eta, axis=1)


def _path(problem: Problem, rows: slice | np.ndarray, setting: str) -> Models:
    # Taking rows of the transpose's columns keeps the matrix in column order.
    columns = Standardised(problem.x if isinstance(rows, slice) else problem.x.T.take(rows, axis=1).T)
    x, y = columns.x, np.array(problem.y[rows])
    strengths, share = halved_elastic_net(problem)
    options = {
        "lmda_path": strengths,
        "alpha": share,
        "groups": np.arange(0, x.shape[1], problem.group_size),
        "n_threads": CORES if setting == "threads" else 1,
        "early_exit": False,
        "progress_bar": False,
    }
    if setting == "covariance":
        state = adelie.solver.gaussian_cov((x.T @ x / len(y)).T, (y - y.mean()) @ x / len(y), rdev_tol=0, **options)
        return columns.in_raw_units(y.mean(), state.betas)
    family = adelie.glm.gaussian(y) if problem.loss == "squared" else adelie.glm.binomial(y)
    state = adelie.grpnet(x, family, **options)
    return columns.in_raw_units(state.intercepts, state.betas)
