"""scikit-learn's multitask lasso path, at its default tolerance."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import lasso_path

from benchmarks.problem import Arrays


def fit(arrays: Arrays, _setting: str, _: Path) -> np.ndarray:
    x, y = arrays["x"], arrays["y"]
    scale = x.std(axis=0)
    columns = np.divide(x - x.mean(axis=0), scale, order="F")
    coefficients = lasso_path(columns, y - y.mean(axis=0), alphas=arrays["lambdas"] / 2, copy_X=False)[1]
    return np.moveaxis(coefficients, 2, 0) / scale
