"""scikit-learn, at its default tolerances."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import ElasticNetCV, QuantileRegressor, RidgeCV, enet_path
from sklearn.svm import LinearSVC

from benchmarks.peers.common import CORES, Models, Standardised, halved_elastic_net
from benchmarks.problem import Problem


def fit(problem: Problem, setting: str, _: Path) -> Models:
    columns = Standardised(problem.x, order="C" if problem.loss == "hinge" else "F")
    rows, position = len(problem.y), 0
    if problem.loss == "hinge":
        model = LinearSVC(loss="hinge", C=1 / (2 * rows * problem.lambdas[0]), random_state=0).fit(columns.x, problem.y)
    elif problem.loss in ("absolute", "quantile"):
        strength = problem.lambdas[0] / (2 if problem.loss == "absolute" else 1)
        model = QuantileRegressor(quantile=problem.quantile, alpha=strength, solver=setting).fit(columns.x, problem.y)
    elif problem.penalty == "ridge":
        strengths = rows * problem.lambdas
        model = RidgeCV(alphas=strengths).fit(columns.x, problem.y)
        position = np.argmin(np.abs(strengths - model.alpha_))
    elif len(problem.folds):
        strengths, share = halved_elastic_net(problem)
        jobs = CORES if setting == "parallel folds" else 1
        model = ElasticNetCV(alphas=strengths, l1_ratio=share, cv=problem.splits(), n_jobs=jobs)
        position = np.argmin(np.abs(strengths - model.fit(columns.x, problem.y).alpha_))
    else:
        return _path(problem, columns, precompute=setting == "precompute")
    return columns.in_raw_units(model.intercept_, model.coef_, position)


def _path(problem: Problem, columns: Standardised, precompute: bool) -> Models:
    strengths, share = halved_elastic_net(problem)
    x, y = columns.x, problem.y - problem.y.mean()
    gram = {"precompute": x.T @ x, "Xy": y @ x} if precompute else {"precompute": False}
    _, coefficients, _ = enet_path(x, y, alphas=strengths, l1_ratio=share, copy_X=False, check_input=False, **gram)
    return columns.in_raw_units(problem.y.mean(), coefficients.T)
