"""scikit-learn's gradient steps, for a fixed number of epochs. An answer is each layer's weights, then its biases."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import SGDRegressor
from sklearn.neural_network import MLPRegressor

from benchmarks.problem import Arrays


def fit(arrays: Arrays, setting: str, _: Path) -> np.ndarray:
    epochs, strength = int(arrays["epochs"]), float(arrays["lambda"])
    if setting == "linear":
        model = SGDRegressor(alpha=strength, max_iter=epochs, tol=None, random_state=0).fit(arrays["x"], arrays["y"])
        return np.append(model.coef_, model.intercept_)
    batch_size = int(arrays["batch_size"])
    model = MLPRegressor(
        hidden_layer_sizes=arrays["hidden"].tolist(),
        alpha=strength * batch_size,
        batch_size=batch_size,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    ).fit(arrays["x"].astype(setting, copy=False), arrays["y"].astype(setting, copy=False))
    return np.concatenate([np.append(*layer) for layer in zip(model.coefs_, model.intercepts_, strict=True)])
