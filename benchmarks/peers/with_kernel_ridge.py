"""scikit-learn's KernelRidge under a grid search. It has no intercept, so the target is centred for it."""

from pathlib import Path

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from benchmarks.peers.common import CORES, Standardised
from benchmarks.problem import Arrays


def fit(arrays: Arrays, setting: str, _: Path) -> np.ndarray:
    """The answer is the chosen lambda, then the fitted values."""
    x, y = Standardised(arrays["x"], order="C").x, arrays["y"]
    search = GridSearchCV(
        KernelRidge(kernel="rbf", gamma=float(arrays["gamma"])),
        {"alpha": len(y) * arrays["lambdas"]},
        scoring="neg_mean_squared_error",
        cv=PredefinedSplit(arrays["folds"]),
        n_jobs=CORES if setting == "parallel folds" else 1,
    )
    model = search.fit(x, y - y.mean()).best_estimator_
    # At the optimum each residual is alpha times its dual coefficient.
    return np.append(model.alpha / len(y), y - model.alpha * model.dual_coef_)
